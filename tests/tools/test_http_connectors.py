"""An `http` connector gives the tool `call_<id>`, confined to its base URL and endpoints."""

import base64

import pytest

from tests.support.client import ok, refusal
from tests.support.scripts import script, use

pytestmark = pytest.mark.once


def connect(tenant, **config):
    config = {"baseUrl": tenant.tool_url("bank"), **config}
    tenant.save("connectors", type="http", id="bank", name="Bank", config=config)
    tenant.skill(connectorIds=["bank"])


def call_bank(tenant, path, method="GET", **more):
    return tenant.chat.say(script(use("call_bank", method=method, path=path, **more)))


def test_a_get_goes_to_the_path_under_the_base_url(tenant):
    connect(tenant, description="Our core banking system.")
    [call] = call_bank(tenant, "/accounts/7", query={"full": "yes"})["tool_calls"]
    assert call["output"]["tool"] == f"{tenant.marker}/bank/accounts/7"
    assert tenant.tool_calls()[0]["query"] == {"full": "yes"}
    assert "Our core banking system." in tenant.last_request()
    assert "call_bank" in [tool["name"] for tool in tenant.admin.list("/v1/tools")]


def test_any_other_method_waits_for_approval(tenant):
    connect(tenant)
    reply = call_bank(tenant, "/payments", "POST", body={"amount": 5})
    assert (reply["finish_reason"], tenant.tool_calls()) == ("tool_calls", [])
    ok(tenant.admin.approve(reply["run_id"]))
    tenant.chat.wait(reply["run_id"], "done")
    assert tenant.tool_bodies("bank/payments") == [{"amount": 5}]


@pytest.mark.parametrize(
    ("auth", "header", "value"),
    [
        ({"type": "bearer", "token": "s3cret-1"}, "authorization", "Bearer s3cret-1"),
        (
            {"type": "basic", "token": "ann:s3cret-2"},
            "authorization",
            "Basic " + base64.b64encode(b"ann:s3cret-2").decode(),
        ),
        ({"type": "header", "extraHeaders": {"X-Key": "s3cret-3"}}, "x-key", "s3cret-3"),
        ({"type": "none"}, "authorization", None),
    ],
    ids=["bearer", "basic", "header", "none"],
)
def test_each_kind_of_auth_is_sent(tenant, auth, header, value):
    connect(tenant, auth=auth)
    call_bank(tenant, "/accounts")
    assert tenant.tool_calls()[0]["headers"].get(header) == value


@pytest.mark.parametrize(
    "path",
    ["/../other", "../other", "/%2e%2e/other", "/a/../../other", "/..%2fother", "-other", "{url}"],
)
def test_no_path_leaves_the_base_url(tenant, path):
    connect(tenant)
    [call] = call_bank(tenant, path.format(url=tenant.tool_url("other")))["tool_calls"]
    reached = [sent["name"].removeprefix(tenant.marker) for sent in tenant.tool_calls()]
    assert len(reached) == (0 if call["is_error"] else 1)
    assert all(name.startswith("/bank/") and ".." not in name for name in reached)


def test_a_redirect_does_not_leave_the_base_url(tenant):
    connect(tenant)
    call_bank(tenant, "/moved", query={"redirect": tenant.tool_url("other")})
    assert (len(tenant.tool_calls("bank/moved")), tenant.tool_calls("other")) == (1, [])


@pytest.mark.parametrize(
    ("method", "path", "allowed"),
    [
        ("GET", "/accounts/7", True),
        ("GET", "/accounts/7/secrets", False),
        ("GET", "/accounts/7%2Fsecrets", False),
        ("GET", "/staff", False),
        ("DELETE", "/accounts/7", False),
    ],
)
def test_listed_endpoints_are_the_only_ones(tenant, method, path, allowed):
    connect(tenant, endpoints=[{"method": "GET", "path": "/accounts/{id}", "summary": "One."}])
    reply = call_bank(tenant, path, method)
    assert (reply["tool_calls"][0]["is_error"], reply["pending_approvals"]) == (not allowed, [])
    assert len(tenant.tool_calls()) == allowed
    assert "/accounts/{id}" in tenant.model_requests()[0]


@pytest.mark.parametrize(
    "auth",
    [
        {"type": "bearer", "tokenEnv": "HOME"},
        {"type": "bearer", "token": "${HOME}"},
        {"type": "header", "extraHeaders": {"X-Key": "${HOME}"}},
    ],
)
def test_a_tenant_cannot_read_the_hosts_environment(tenant, auth):
    config = {"baseUrl": tenant.tool_url("bank"), "auth": auth}
    body = {"type": "http", "id": "bank", "name": "Bank", "config": config}
    response = tenant.admin.post("/v1/connectors", body)
    assert refusal(response) == (400, "invalid_body")
    assert "environment" in response.text
