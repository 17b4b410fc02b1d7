"""The conversation goes on while a call waits for its reviewer."""

import pytest

from tests.support.client import ok
from tests.support.scripts import script, together, use


@pytest.mark.parametrize("on_busy", ["queue", "reject", "interrupt"])
def test_a_new_message_is_answered_and_the_model_knows_the_call_is_pending(tenant, paused, on_busy):
    reply = tenant.chat.say(script({"text": "Not yet."}), on_busy=on_busy)
    assert reply["content"][0]["text"] == "Not yet."
    assert "has not run" in tenant.last_request().results[0]
    assert tenant.chat.run(paused)["status"] == "awaiting_approval"


def test_the_same_call_is_not_queued_twice(tenant, paused):
    reply = tenant.chat.say(script(use("pay", amount=500), {"text": "Already asked."}))
    assert reply["content"][0]["text"] == "Already asked."
    assert [approval["run_id"] for approval in tenant.admin.list("/v1/approvals")] == [paused]
    ok(tenant.admin.approve(paused))
    tenant.chat.wait(paused, "done")
    assert tenant.tool_bodies() == [{"amount": 500}]


def test_a_different_call_is_queued_and_the_two_can_be_decided_in_any_order(tenant, paused):
    second = tenant.chat.say(script(use("pay", amount=7)))["run_id"]
    for run_id in second, paused:
        ok(tenant.admin.approve(run_id))
        tenant.chat.wait(run_id, "done")
    assert tenant.tool_bodies() == [{"amount": 7}, {"amount": 500}]
    assert tenant.chat.say(script({}))["finish_reason"] == "stop"


def test_an_overtaken_run_reports_its_outcome_at_the_end_of_the_session(tenant, paused):
    tenant.chat.say(script({"text": "Not yet.", "thinking": "It waits."}))
    before = tenant.chat.messages()
    ok(tenant.admin.approve(paused))
    tenant.chat.wait(paused, "done")
    assert f"{tenant.marker}/pay" in tenant.last_request().texts("user")[-1]
    after = tenant.chat.messages()
    assert after[: len(before)] == before
    assert (after[-1]["role"], after[-1]["run_id"]) == ("assistant", paused)
    assert tenant.chat.say(script({}))["finish_reason"] == "stop"


def test_an_overtaken_rejection_is_reported_too(tenant, paused):
    tenant.chat.say(script({}))
    ok(tenant.admin.reject(paused, reason="Too generous."))
    tenant.chat.wait(paused, "done")
    assert "Too generous." in tenant.last_request().texts("user")[-1]


def test_the_model_does_not_go_on_believing_that_a_cancelled_call_is_pending(tenant, paused):
    tenant.chat.say(script({}))
    ok(tenant.chat.cancel(paused))
    tenant.chat.say(script({}))
    assert "cancelled" in tenant.last_request()


def test_a_decided_run_waits_for_the_turn_that_is_running(tenant, paused, gate):
    second = tenant.chat.queue(script({"text": "Slow.", "hold": gate.name}), session_id="main")
    gate.wait_arrived()
    assert ok(tenant.admin.approve(paused))["status"] == "queued"
    gate.open()
    tenant.chat.wait(second, "done")
    tenant.chat.wait(paused, "done")
    assert tenant.last_request().texts("assistant")[-1] == "Slow."


def test_a_free_calls_result_is_kept_when_its_round_is_overtaken(tenant):
    tenant.tool("lookup")
    tenant.tool("pay", "POST")
    run_id = tenant.chat.say(script(together(use("lookup"), use("pay"))))["run_id"]
    tenant.chat.say(script({}))
    free, gated = tenant.last_request().results
    assert f"{tenant.marker}/lookup" in free
    assert "has not run" in gated
    ok(tenant.admin.approve(run_id))
    tenant.chat.wait(run_id, "done")
    assert len(tenant.tool_calls("lookup")) == len(tenant.tool_calls("pay")) == 1


def test_a_run_resumes_on_its_own_skill_after_another_skill_has_thought(tenant):
    tenant.tool("pay", "POST")
    tenant.skill("other", "Be different.")
    run_id = tenant.chat.say(script({**use("pay"), "thinking": "Pay."}))["run_id"]
    tenant.chat.say(script({"thinking": "Chat."}), skills=["other"])
    ok(tenant.admin.approve(run_id))
    tenant.chat.wait(run_id, "done")
    assert "Be helpful." in tenant.last_request().system
    assert tenant.chat.say(script({}), skills=["other"])["finish_reason"] == "stop"


def test_the_same_call_is_not_queued_again_while_its_approved_twin_waits_its_turn(
    tenant, paused, gate
):
    again = script({**use("pay", amount=500), "hold": gate.name})
    second = tenant.chat.queue(again, session_id="main")
    gate.wait_arrived()
    ok(tenant.admin.approve(paused))
    gate.open()
    tenant.chat.wait(second, "done")
    tenant.chat.wait(paused, "done")
    assert len(tenant.tool_calls()) == len(tenant.admin.list("/v1/approvals")) == 1
