"""Every private or undocumented API of a dependency that Relay uses, and why it has to.

An override of a method that the library has renamed is silently never called. These tests fail
when such a name or its parameters change, and say which of our files to look at.
"""

import inspect
import pkgutil

import pytest
from django.contrib.admin import AdminSite
from django.contrib.auth.models import Group, User

pytestmark = pytest.mark.once

# For each of our files: the library's object, and the parameters of each callable that we use.
USES = {
    # One round trip for a batch of writes. psycopg's public pipeline flushes every statement.
    "sessions_app/database/pipeline.py": {
        "psycopg.generators": {"execute": "pgconn", "send": "pgconn", "fetch_many": "pgconn"},
        "psycopg.errors": {"error_from_result": "result encoding"},
        "psycopg.adapt:Transformer": {
            "dump_sequence": "params formats",
            "set_pgresult": "result set_loaders format",
            "load_rows": "row0 row1 make_row",
        },
    },
    # A deadline for a database that hangs. No public option limits the wait for an answer.
    "sessions_app/database/backends/postgresql/base.py": {
        "psycopg:Connection": {"wait": "gen interval timeout"},
    },
    # Pages are limited in bytes, which needs the columns that a queryset really loads.
    "sessions_app/database/sizes.py": {"django.db.models.sql:Query": {"get_select_mask": ""}},
    # Neither server can limit slow clients. tests/limits/test_slow_clients.py tests the effect.
    "relay_site/server/connections/uvicorn.py": {
        "uvicorn.protocols.http.httptools_impl:HttpToolsProtocol": {
            "handle_websocket_upgrade": "",
            "send_400_response": "msg",
            "on_message_begin": "",
            "on_headers_complete": "",
            "on_body": "body",
            "on_message_complete": "",
            "on_response_complete": "",
        },
    },
    "relay_site/server/connections/daphne.py": {
        "daphne.server:Server": {"listen_success": "port", "handle_reply": "protocol message"},
        "twisted.web.http:HTTPChannel": {
            "rawDataReceived": "data",
            "allContentReceived": "",
            "requestDone": "request",
        },
    },
    # Tasks run on threads of the serving process. The library only offers a separate command.
    "relay_site/server/tasks.py": {
        "django_tasks_db.management.commands.db_worker:Worker": {
            "__init__": "queue_names interval batch backend_name startup_delay max_tasks "
            "worker_id excluded_queue_names",
            "run_task": "db_task_result",
        },
        "django_tasks_db.models:DBTaskResult": {"claim": "worker_id"},
        "django_tasks_db.models:DBTaskResultQuerySet": {"ready": "", "get_locked": ""},
    },
    # Django's ASGI handler would keep a thread for each request that waits.
    "relay_site/server/handler.py": {
        "django.core.handlers.base:BaseHandler": {
            "load_middleware": "is_async",
            "get_response": "request",
        },
    },
    # A model's rules must be checked once the form has filled it in, and there is no public hook.
    "relay_site/admin/base/forms.py": {
        "django.forms:BaseModelForm": {"_post_clean": "", "_update_errors": "errors"},
    },
    # Conversations that share an MCP session need distinct request ids, and no option sets them.
    # tests/connectors/test_mcp_sessions.py tests the effect.
    "skills_app/tools/mcp_client.py": {
        "mcp.shared.jsonrpc_dispatcher:JSONRPCDispatcher": {"_allocate_id": ""},
    },
    # Client generators need these corrections. tests/clients/test_openapi.py tests the effect.
    "relay_site/api/openapi/inspector.py": {
        "drf_spectacular.openapi:AutoSchema": {
            "_is_list_view": "serializer",
            "_get_serializer_name": "serializer direction bypass_extensions",
            "_map_basic_serializer": "serializer direction",
            "_map_serializer_field": "field direction bypass_extensions",
            "_map_model_field": "model_field direction",
            "_insert_field_validators": "field schema",
        },
    },
}


def parameters_of(function):
    return " ".join(name for name in inspect.signature(function).parameters if name != "self")


@pytest.mark.parametrize("our_file", USES)
def test_the_private_api_is_as_we_know_it(our_file):
    for path, expected in USES[our_file].items():
        owner = pkgutil.resolve_name(path)
        assert {name: parameters_of(getattr(owner, name)) for name in expected} == expected


def test_the_admin_site_keeps_its_registry_in_order_of_registration():
    """relay_site/admin/site.py builds the sidebar from it, and no public method lists it."""
    site = AdminSite(name="private-apis")
    site.register([User, Group])
    assert list(site._registry) == [User, Group]


def test_the_anthropic_client_keeps_the_hosts_headers_where_we_replace_them(monkeypatch):
    """runs_app/providers/anthropic.py must not send them to a tenant's URL, and no option helps."""
    import anthropic

    monkeypatch.setenv("ANTHROPIC_CUSTOM_HEADERS", "X-Gateway: host-secret")
    client = anthropic.AsyncAnthropic(api_key="none", base_url="http://127.0.0.1:9")
    assert client.default_headers["X-Gateway"] == "host-secret"
    client._custom_headers = {}
    assert "X-Gateway" not in client.default_headers
