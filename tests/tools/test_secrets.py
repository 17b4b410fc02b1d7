"""A tool's secrets reach its server, and no model, event, log, listing or table."""

import secrets

import pytest

from tests.support.scripts import script, use
from tests.support.stand_in import API_KEY, StandIn
from tests.support.storage import stored_text


@pytest.fixture
def secret():
    return f"sk-{secrets.token_hex(12)}"


def everything_visible(server, tenant, stream):
    routes = ["tools", "connectors", "skills", "runs", "approvals"]
    seen = [
        stream.finish(),
        tenant.admin.run(stream.run_id),
        tenant.chat.messages(),
        tenant.model_requests(),
        [tenant.admin.list(f"/v1/{route}") for route in routes],
    ]
    return f"{seen} {server.output} {stored_text()}"


@pytest.mark.parametrize("status", [200, 401])
def test_a_tools_header_stays_secret_though_its_server_echoes_it(server, tenant, secret, status):
    headers = {"Authorization": f"Bearer {secret}"}
    saved = tenant.tool("lookup", headers=headers, behave={"echo": 1, "status": status})
    visible = everything_visible(server, tenant, tenant.chat.stream(script(use("lookup"))))
    assert tenant.tool_calls()[0]["headers"]["authorization"] == f"Bearer {secret}"
    assert secret not in f"{saved} {visible}"


def test_a_connectors_secrets_stay_secret_though_its_server_echoes_them(server, tenant, secret):
    auth = {"type": "bearer", "token": f"{secret}-a", "extraHeaders": {"X-Key": f"{secret}-b"}}
    config = {"baseUrl": tenant.tool_url("bank"), "auth": auth}
    saved = tenant.save("connectors", type="http", id="bank", name="Bank", config=config)
    tenant.skill(connectorIds=["bank"])
    stream = tenant.chat.stream(
        script(use("call_bank", method="GET", path="/a", query={"echo": 1}))
    )
    visible = everything_visible(server, tenant, stream)
    assert tenant.tool_calls()[0]["headers"]["x-key"] == f"{secret}-b"
    assert secret not in f"{saved} {visible}"


def test_an_update_that_leaves_the_secret_out_keeps_it(tenant, secret):
    tenant.tool("lookup", headers={"X-Key": secret})
    tenant.save("tools", name="lookup", description="Reworded.")
    tenant.chat.say(script(use("lookup")))
    assert tenant.tool_calls()[0]["headers"]["x-key"] == secret


def test_a_redirect_to_another_server_carries_no_secret(tenant, secret):
    with StandIn() as other:
        moved = {"redirect": other.tool_url("landing")}
        tenant.tool("lookup", headers={"X-Key": secret}, behave=moved)
        tenant.chat.say(script(use("lookup")))
        assert secret in str(tenant.tool_calls())
        assert secret not in str(other.tool_calls())


def test_a_tool_gets_neither_the_operators_key_nor_the_callers(tenant):
    tenant.tool("lookup")
    tenant.chat.say(script(use("lookup")))
    [sent] = tenant.tool_calls()
    assert API_KEY not in str(sent)
    assert tenant.chat.key not in str(sent)
    assert not [name for name in sent["headers"] if "anthropic" in name]


def test_a_secret_does_not_follow_its_tool_to_another_server(tenant, secret):
    tenant.tool("lookup", headers={"X-Key": secret})
    with StandIn() as other:
        http = {"method": "GET", "url": other.tool_url("landing")}
        assert tenant.admin.post("/v1/tools", {"name": "lookup", "http": http}).status_code < 500
        tenant.chat.say(script(use("lookup")))
        assert secret not in str(other.tool_calls())


def test_a_basic_password_stays_secret_in_its_encoded_form_too(server, tenant, secret):
    config = {"baseUrl": tenant.tool_url("bank"), "auth": {"type": "basic", "token": f"a:{secret}"}}
    tenant.save("connectors", type="http", id="bank", name="Bank", config=config)
    tenant.skill(connectorIds=["bank"])
    echo = use("call_bank", method="GET", path="/a", query={"echo": 1})
    visible = everything_visible(server, tenant, tenant.chat.stream(script(echo)))
    encoded = tenant.tool_calls()[0]["headers"]["authorization"].removeprefix("Basic ")
    assert encoded not in visible
