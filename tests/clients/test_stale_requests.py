"""Requests that come late or twice are refused with their reason."""

from runs_app.store.erasure import erase_runs
from tests.support.client import ok, refusal
from tests.support.scripts import script, use


def test_an_idempotency_key_does_not_mint_a_token_for_an_unknown_skill(tenant):
    body, headers = {"skills": ["none-such"]}, {"Idempotency-Key": "once"}
    response = tenant.chat.post("/v1/client-tokens", body, headers=headers)
    assert refusal(response) == (404, "skill_not_found")


def test_an_approval_that_retention_has_erased_is_not_found(tenant):
    tenant.tool("pay", "POST")
    paused = tenant.chat.say(script(use("pay"), {"text": "Paid."}))
    ok(tenant.admin.approve(paused["run_id"]))
    tenant.chat.wait(paused["run_id"], "done")
    erase_runs(tenant.row.runs.all())
    approval = {"id": paused["pending_approvals"][0]["tool_call_id"], "approved": True}
    answer = {"role": "assistant", "parts": [{"state": "approval-responded", "approval": approval}]}
    response = tenant.admin.post("/v1/ui/chat", {"id": "main", "messages": [answer]})
    assert refusal(response) == (404, "approval_not_found")
