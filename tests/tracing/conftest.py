"""In this folder, `server` and `tenant` are on a server that exports traces to `collector`."""

import contextlib

import pytest

from tests.support.collector import Collector

SETTINGS = {
    "OTEL_BSP_SCHEDULE_DELAY": 10,
    "RELAY_TOOL_MODULES": "tests.tracing.tools",
}


@pytest.fixture(scope="package")
def collector():
    with contextlib.closing(Collector()) as running:
        yield running


@pytest.fixture(scope="package")
def traced_server(new_site, collector):
    named = {
        "OTEL_SERVICE_NAME": "desk",
        "OTEL_RESOURCE_ATTRIBUTES": "deployment.environment.name=staging",
        "OTEL_EXPORTER_OTLP_HEADERS": "x-team=blue",
    }
    with new_site() as site:
        yield site.server(**SETTINGS, **collector.settings, **named).start()


@pytest.fixture
def server(traced_server):
    logged = len(traced_server.output)
    with traced_server.site.orm():
        yield traced_server
    assert '"level":"ERROR"' not in (log := traced_server.output[logged:]), log
