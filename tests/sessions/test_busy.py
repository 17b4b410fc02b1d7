"""A session runs one turn at a time; `on_busy` says what a second message does."""

from functools import partial

from tests.support.client import refusal
from tests.support.scripts import script, words
from tests.support.waiting import at_once


def test_a_second_message_waits_its_turn_and_sees_the_first_answer(tenant, gate):
    first = tenant.chat.stream(script({"text": "First.", "hold": gate.name}))
    gate.wait_arrived()
    later = [tenant.chat.queue(script({"text": t}), session_id="main") for t in ("2nd.", "3rd.")]
    assert tenant.chat.say("Elsewhere", "other")["finish_reason"] == "stop"
    assert [tenant.chat.run(run_id)["status"] for run_id in later] == ["queued", "queued"]
    gate.open()
    first.finish()
    tenant.chat.wait(later[-1], "done")
    assert tenant.last_request().texts("assistant") == ["First.", "2nd."]


def test_messages_sent_at_once_are_all_kept_each_followed_by_its_answer(tenant):
    prompts = {script({"text": f"Answer {n}"}): f"Answer {n}" for n in range(8)}
    replies = at_once(*(partial(tenant.chat.say, prompt) for prompt in prompts))
    assert [reply["content"][0]["text"] for reply in replies] == list(prompts.values())
    texts = [message["content"][-1]["text"] for message in tenant.chat.messages()]
    assert len(texts) == 16
    assert dict(zip(texts[::2], texts[1::2], strict=True)) == prompts


def test_reject_refuses_only_while_a_run_is_running(tenant, gate):
    first = tenant.chat.stream(script({"hold": gate.name}))
    gate.wait_arrived()
    for stream in False, True:
        response = tenant.chat.send("Me too", on_busy="reject", stream=stream)
        assert refusal(response) == (409, "session_busy")
    gate.open()
    first.finish()
    assert tenant.chat.say("Now?", on_busy="reject")["finish_reason"] == "stop"
    assert "Me too" not in tenant.last_request()


def test_interrupt_cancels_the_running_turn_and_keeps_what_it_had_said(tenant, gate):
    first = tenant.chat.stream(script({"hold": gate.name, "hold_after": 3}))
    first.until_text(words(3))
    reply = tenant.chat.say(script({"text": "Instead."}), on_busy="interrupt")
    assert reply["content"][0]["text"] == "Instead."
    assert first.finish()[-1].data["finish_reason"] == "cancelled"
    assert words(3).strip() in tenant.last_request().texts("assistant")[0]


def test_a_cancelled_message_does_not_hold_up_those_behind_it(tenant, gate):
    tenant.chat.queue(script({"hold": gate.name}), session_id="main")
    gate.wait_arrived()
    second = tenant.chat.queue("Never mind", session_id="main")
    third = tenant.chat.queue(script({}), session_id="main")
    assert tenant.chat.cancel(second).json()["status"] == "cancelled"
    gate.open()
    tenant.chat.wait(third, "done")
    assert len(tenant.model_requests()) == 2
