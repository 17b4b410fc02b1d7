"""API keys: their form, their scopes and their revocation."""

import pytest

from tests.support.client import Client, ok, refusal
from tests.support.scripts import script, use, words
from tests.support.sse import shown_text
from tests.support.storage import stored_text
from tests.support.waiting import in_background, until

FORBIDDEN = (403, "forbidden")


def test_a_key_is_shown_once_and_stored_hashed(server, tenant):
    created = ok(tenant.admin.post("/v1/api-keys", {"name": "shop", "app": "web_shop"}), 201)
    assert created["key"].startswith("rlk_web_shop_")
    assert created["scopes"] == ["chat"]
    assert Client(server.url, created["key"]).say("Hello", skills=["helper"])["run_id"]
    listed = tenant.admin.list("/v1/api-keys")
    assert "shop" in [key["name"] for key in listed]
    assert created["key"][-20:] not in f"{listed} {stored_text()} {server.output}"


@pytest.mark.parametrize(
    "header",
    ["", "Bearer", "Bearer rlk_default_nope", "Bearer {key}x", "Basic {key}", "{key}", "Bearer é"],
)
def test_a_missing_or_wrong_key_is_a_401(server, tenant, header):
    headers = {"Authorization": header.format(key=tenant.chat.key).encode()}
    response = Client(server.url, None).get("/v1/runs", headers=headers)
    assert refusal(response) == (401, "unauthorized")
    assert response.json()["error"]["type"] == "authentication_error"


def test_a_chat_key_can_neither_configure_nor_decide(tenant):
    tenant.tool("pay", "POST")
    chat = tenant.chat
    run_id = chat.say(script(use("pay")))["run_id"]
    for route in "skills", "tools", "connectors", "api-keys":
        assert refusal(chat.post(f"/v1/{route}", {"name": "x"})) == FORBIDDEN
    for route in "tools", "connectors", "api-keys", "approvals", "usage":
        assert refusal(chat.get(f"/v1/{route}")) == FORBIDDEN
    assert refusal(chat.put("/v1/users/ann/profile", {})) == FORBIDDEN
    assert refusal(chat.approve(run_id)) == refusal(chat.reject(run_id)) == FORBIDDEN
    assert chat.approve(run_id).json()["error"]["type"] == "permission_error"


def test_an_approve_key_decides_for_every_app_and_does_nothing_else(tenant):
    tenant.tool("pay", "POST")
    run_id = tenant.chat.say(script(use("pay")))["run_id"]
    reviewer = tenant.key(app="desk", scopes=["approve"])
    assert refusal(reviewer.send("Hello")) == refusal(reviewer.get("/v1/tools")) == FORBIDDEN
    assert [approval["run_id"] for approval in reviewer.list("/v1/approvals")] == [run_id]
    ok(reviewer.approve(run_id))


def test_a_manage_key_sees_all_runs_but_cannot_chat_or_decide(tenant):
    tenant.tool("pay", "POST")
    run_id = tenant.chat.say(script(use("pay")))["run_id"]
    manager = tenant.key(app="ops", scopes=["manage"])
    assert [run["id"] for run in manager.list("/v1/runs")] == [run_id]
    assert refusal(manager.send("Hello")) == refusal(manager.approve(run_id)) == FORBIDDEN


def test_no_key_grants_a_scope_that_it_lacks(tenant):
    manager = tenant.key("manager", scopes=["manage"])
    for body in {"name": "new", "scopes": ["approve"]}, {"name": "new"}:
        assert refusal(manager.post("/v1/api-keys", body)) == FORBIDDEN
    raised = {"name": "manager", "scopes": ["manage", "approve"]}
    assert refusal(manager.post("/v1/api-keys", raised)) == FORBIDDEN
    assert manager.post("/v1/api-keys", {"name": "new", "scopes": ["manage"]}).status_code == 201


def test_an_unknown_scope_is_refused(tenant):
    body = {"name": "new", "scopes": ["root"]}
    assert refusal(tenant.admin.post("/v1/api-keys", body)) == (400, "invalid_body")


def test_a_revoked_key_stops_working_and_its_streams_close(tenant, gate):
    caller = tenant.key()
    prompt = script({"words": 9, "hold": gate.name, "hold_after": 2})
    message = caller.stream(prompt, on_disconnect="continue")
    follower = caller.follow(message.run_id)
    follower.until_text(words(2))

    ok(tenant.admin.delete(f"/v1/api-keys/{caller.key_id}"), 204)

    until(lambda: caller.get("/v1/runs").status_code == 401, "the key to stop working")
    assert shown_text(message.finish()) == shown_text(follower.finish()) == words(2)
    assert tenant.chat.get("/v1/runs").status_code == 200


def test_apps_of_one_tenant_keep_their_sessions_and_runs_apart(tenant):
    mobile = tenant.key(app="mobile")
    run_id = tenant.chat.say("My PIN is 1234.", "demo")["run_id"]
    assert mobile.list("/v1/runs") == mobile.list("/v1/sessions") == []
    for response in (
        mobile.get(f"/v1/runs/{run_id}"),
        mobile.get(f"/v1/runs/{run_id}/events"),
        mobile.cancel(run_id),
        mobile.get("/v1/sessions/demo/messages"),
        mobile.delete("/v1/sessions/demo"),
    ):
        assert refusal(response)[0] == 404
    mobile.say("What is my PIN?", "demo")
    assert tenant.last_request().texts("user") == ["What is my PIN?"]


def test_a_skill_for_some_apps_is_closed_to_the_others_on_every_route(tenant):
    mobile = tenant.key(app="mobile")
    tenant.skill(allowed_apps=["mobile"])
    body = {"prompt": "Hello", "skills": ["helper"]}
    assert refusal(tenant.chat.send("Hello")) == FORBIDDEN
    assert refusal(tenant.chat.post("/v1/runs", body)) == FORBIDDEN
    assert refusal(tenant.chat.put("/v1/sessions/new", {"skills": ["helper"]})) == FORBIDDEN
    assert mobile.send("Hello").status_code == 200
    tenant.skill(allowed_apps=[])
    assert refusal(mobile.send("Hello")) == FORBIDDEN
    tenant.skill(allowed_apps=None)
    assert tenant.chat.send("Hello").status_code == 200


def test_a_revoked_key_does_not_get_the_json_reply_that_it_was_waiting_for(tenant, gate):
    caller = tenant.key()
    waiting = in_background(caller.send, script({"hold": gate.name}))
    gate.wait_arrived()
    ok(tenant.admin.delete(f"/v1/api-keys/{caller.key_id}"), 204)
    assert refusal(waiting.result()) == (401, "unauthorized")
