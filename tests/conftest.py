"""The fixtures that all tests build on.

Most tests take `tenant`: a new tenant on a server that the pytest process shares, with the ORM
pointed at that server's database. A test that kills or configures a server takes `site`, and one
that needs several processes takes `cluster`.
"""

import atexit
import contextlib
import functools
import os
import shutil
import tempfile

import django
import pytest
from django.conf import settings
from hypothesis import settings as hypothesis_settings

from tests.support.installations import SECRET_KEY, Installation
from tests.support.processes import is_host_setting
from tests.support.services import Postgres, missing_programs
from tests.support.sse import Stream
from tests.support.stand_in import StandIn

MARKERS = [
    "both_servers: runs once on uvicorn and once on Daphne",
    "logs_an_error: the shared server is expected to log an error",
    "once: the database makes no difference to it, so --postgres leaves it out",
    "provider_refuses: the stand-in model is expected to answer 400",
]
# These go first, so that no worker is left with a long file when the others have finished.
SLOW_FOLDERS = ("browser", "upgrades", "durability", "commands")
SHARED_SETTINGS = {
    "RELAY_ALLOW_PRIVATE_HOSTS": None,  # granted per tenant, so that a tenant can go without
    "RELAY_TOOL_MODULES": "tests.support.operator_tools",
}

hypothesis_settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
hypothesis_settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption(
        "--postgres", action="store_true", help="run on a throwaway PostgreSQL and Redis"
    )


def pytest_configure(config):
    for marker in MARKERS:
        config.addinivalue_line("markers", marker)
    config.option.reportchars += "s"  # say what was skipped, and why
    if config.getoption("postgres") and (missing := missing_programs()):
        raise pytest.UsageError(f"--postgres needs {' and '.join(missing)} to be installed.")


def set_up_django():
    """Loads the project's settings over an empty directory, out of reach of the developer's own."""
    if settings.configured:
        raise pytest.UsageError("Unset DJANGO_SETTINGS_MODULE: the tests must not load your data.")
    for name in [name for name in os.environ if is_host_setting(name)]:
        del os.environ[name]
    data_dir = tempfile.mkdtemp(prefix="relay-tests-")
    atexit.register(shutil.rmtree, data_dir)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DJANGO_SETTINGS_MODULE", "relay_site.settings")
        patch.setenv("RELAY_DATA_DIR", data_dir)
        patch.setenv("RELAY_SECRET_KEY", SECRET_KEY)
        django.setup()


set_up_django()  # Now, because the conftest of a folder that is named on the command line is next.


def pytest_collection_modifyitems(config, items):
    if config.getoption("postgres"):
        items[:] = [item for item in items if not is_same_on_both(item)]
    items.sort(key=lambda item: item.path.parent.name not in SLOW_FOLDERS)


def is_same_on_both(test):
    return test.get_closest_marker("once") or "cluster" in test.fixturenames


def pytest_generate_tests(metafunc):
    if metafunc.definition.get_closest_marker("both_servers"):
        metafunc.parametrize("server", ["uvicorn", "daphne"], indirect=True)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return fail_skips_in_ci((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return fail_skips_in_ci((yield))


def fail_skips_in_ci(report):
    if report.skipped and os.environ.get("CI") and not hasattr(report, "wasxfail"):
        report.outcome = "failed"
        report.longrepr = f"In CI a skip is a failure. {report.longrepr[2]}"
    return report


@pytest.fixture(autouse=True)
def close_streams():
    shared = len(Stream.opened)  # by fixtures that outlast the test
    yield
    while len(Stream.opened) > shared:
        Stream.opened.pop().close()


@pytest.fixture(scope="session")
def stand_in():
    """The model and tool server."""
    with StandIn() as running:
        yield running


@pytest.fixture(scope="session")
def services():
    """Skips the test unless PostgreSQL and Redis are installed."""
    if missing := missing_programs():
        pytest.skip(f"Needs {' and '.join(missing)} to be installed.")


@pytest.fixture(scope="session")
def postgres(services):
    """A PostgreSQL server that tests share, and so must not stop."""
    with Postgres(durable=False, max_connections=200) as running:
        yield running


@pytest.fixture(scope="session")
def new_site(request, stand_in, tmp_path_factory, django_db_blocker):
    """Makes a migrated, empty installation, on the suite's database unless told otherwise."""

    @functools.cache
    def template(postgres):
        folder = tmp_path_factory.mktemp("template")
        if postgres:
            postgres.create_database("migrated")
        with Installation(folder, stand_in, postgres, "migrated") as empty:
            return empty.migrate(request.config.cache.mkdir("migrated"))

    def make(postgres=None):
        if not postgres and request.config.getoption("postgres"):
            postgres = request.getfixturevalue("postgres")
        return template(postgres).copy(tmp_path_factory.mktemp("site"))

    with django_db_blocker.unblock():
        yield make


@pytest.fixture
def site(new_site):
    """An installation of the test's own, with no server yet."""
    with new_site() as installation, installation.orm():
        yield installation


@pytest.fixture
def cluster(new_site, postgres):
    """Like `site`, but always on PostgreSQL and Redis."""
    with new_site(postgres) as installation, installation.orm():
        yield installation


@pytest.fixture(scope="session")
def shared_server(new_site):
    """Gives the shared server of a kind, started on first use."""
    with contextlib.ExitStack() as stack:

        @functools.cache
        def start(kind):
            site = stack.enter_context(new_site())
            return site.server("--server", kind, **SHARED_SETTINGS).start()

        yield start


@pytest.fixture
def server(request, shared_server):
    """The shared server. The test fails if the server logs an error meanwhile."""
    running = shared_server(getattr(request, "param", "uvicorn"))
    logged = len(running.output)
    with running.site.orm():
        yield running
    log = running.output[logged:]
    print(log, end="")
    if not request.node.get_closest_marker("logs_an_error"):
        assert '"level":"ERROR"' not in log and "Traceback" not in log, log


@pytest.fixture
def new_tenant(request, server, stand_in):
    """Makes tenants on the shared server, and fails the test if the model refused any of them."""
    made = []

    def make(**fields):
        made.append(server.site.tenant(server, **{"private_hosts": "127.0.0.1", **fields}))
        return made[-1]

    yield make
    if not request.node.get_closest_marker("provider_refuses"):
        assert [why for tenant in made for why in stand_in.rejections(tenant.marker)] == []


@pytest.fixture
def tenant(new_tenant):
    return new_tenant()


@pytest.fixture
def outsider(new_tenant):
    """A second tenant."""
    return new_tenant()


@pytest.fixture
def new_gate(stand_in):
    """Makes gates, and opens them after the test so that no call stays held."""
    with contextlib.ExitStack() as stack:

        def make():
            made = stand_in.gate()
            stack.callback(made.open)
            return made

        yield make


@pytest.fixture
def gate(new_gate):
    return new_gate()
