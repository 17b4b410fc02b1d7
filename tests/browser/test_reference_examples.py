"""The examples on `/docs` succeed as they are."""

import pytest
from playwright.sync_api import expect

from tests.support.reviewing import ask
from tests.support.scripts import script, use

pytestmark = pytest.mark.once


def test_the_first_example_is_answered_with_nothing_changed(page, tenant):
    page.goto("/docs")
    page.get_by_role("button", name="Authorize").click()
    page.get_by_label("auth-bearer-value").fill(tenant.chat.key)
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close", exact=True).last.click()
    page.get_by_text("sendMessage").click()
    page.get_by_role("button", name="Try it out").click()
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table .response .response-col_status")).to_have_text("200")


def test_every_json_body_has_an_example_that_succeeds(tenant):
    caller, statuses = tenant.key(scopes=["chat", "call", "approve", "manage"]), {}
    tenant.tool("get_balance")
    tenant.skill("financial-advisor", toolNames=["get_balance"])
    # These routes need a row to exist. The agent is the one that an earlier example saves.
    ids = {"approveCall": ask(tenant).run_id, "rejectCall": ask(tenant).run_id}
    tenant.tool("order", rules=[{"when": "true", "then": "confirm"}])
    ids["confirmCall"] = tenant.chat.say(script(use("order")), "ordering")["run_id"]
    ids |= {"rotateAgentToken": "example", "setProfile": "carol", "sendMcpMessage": "helper"}
    ids |= {"backtestTool": "get_balance", "backtestConnector": "example"}
    tenant.skill("locating", client_tools=[{"name": "locate"}])
    waiting = tenant.chat.say(script(use("locate")), "locating", skills=["locating"])
    ids |= {"sendToolResult": waiting["run_id"], "setFeedback": tenant.chat.say("Hi")["run_id"]}
    made = caller.post("/v1/eval-cases", {"run_id": ids["setFeedback"]}).json()
    ids |= {"changeEvalCase": str(made["id"]), "estimateEval": "helper", "startEval": "helper"}
    operations = [
        (path, method, operation)
        for path, methods in caller.get("/openapi.json").json()["paths"].items()
        for method, operation in methods.items()
        if "application/json" in operation.get("requestBody", {}).get("content", {})
    ]
    for path, method, operation in operations:
        name = operation["operationId"]
        body = operation["requestBody"]["content"]["application/json"]["example"]
        if name == "sendToolResult":
            body["tool_call_id"] = waiting["pending_approvals"][0]["tool_call_id"]
        if name == "addEvalCase":
            body["run_id"] = ids["setFeedback"]
        path = path.replace("{id}", ids.get(name, "my-first-session"))
        answer = caller.http.request(method, path, json=body)
        statuses[name] = answer.is_success or answer.text
        if name in ("approveCall", "rejectCall", "confirmCall", "sendToolResult", "queueRun"):
            caller.wait(answer.json()["id"])  # before a later example changes the provider
    assert len(statuses) > 15 and statuses == dict.fromkeys(statuses, True)
