"""A session remembers its conversation, keeps the prompt cache warm, and can be erased."""

import time
from datetime import timedelta

import pytest
from django.utils import timezone

from runs_app.store import retention
from tests.support.client import ok, refusal, session_path
from tests.support.scripts import script, use
from tests.support.storage import stored_text
from tests.support.waiting import in_background


def test_the_model_sees_earlier_turns_with_their_tool_calls(tenant):
    tenant.tool("lookup")
    first = script(use("lookup", city="Oslo"), {"text": "It is cold."})
    tenant.chat.say(first)
    tenant.chat.say("And tomorrow?")
    request = tenant.last_request()
    assert request.texts("user") == [first, "", "And tomorrow?"]
    assert request.texts("assistant")[-1] == "It is cold."
    assert request.blocks("tool_use")[0]["input"] == {"city": "Oslo"}
    assert len(request.results) == 1


def test_sessions_do_not_share_a_history(tenant):
    tenant.chat.say("My name is Ann.", "one")
    tenant.chat.say("Who am I?", "two")
    assert tenant.last_request().texts("user") == ["Who am I?"]


def test_the_transcript_lists_each_message_with_its_run(tenant):
    prompt = script({"text": "Hello, Ann."})
    run_id = tenant.chat.say(prompt)["run_id"]
    question, answer = tenant.chat.messages()
    assert (question["role"], question["content"][0]["text"]) == ("user", prompt)
    assert (answer["role"], answer["content"][0]["text"]) == ("assistant", "Hello, Ann.")
    assert question["run_id"] == answer["run_id"] == run_id
    assert answer["interrupted"] is False
    assert question["created_at"] <= answer["created_at"]


@pytest.mark.both_servers
@pytest.mark.parametrize(
    "session", ["a/b", "a/messages", "Ünï 会话 🧮", "50%25 ?#&", "a\nb", "x" * 256], ids=repr
)
def test_a_session_id_is_any_text(tenant, session):
    assert tenant.chat.say("Hello", session)["session_id"] == session
    assert ok(tenant.chat.get(session_path(session)))["id"] == session
    assert len(tenant.chat.messages(session)) == 2


def test_a_session_id_over_256_characters_is_refused(tenant):
    assert refusal(tenant.chat.send("Hello", "x" * 257)) == (400, "invalid_body")


def test_a_session_stays_with_its_first_user(tenant):
    tenant.chat.say("Hello", user_id="ann")
    assert refusal(tenant.chat.send("Hello", user_id="bob")) == (403, "forbidden")
    assert refusal(tenant.chat.put("/v1/sessions/main", {"user_id": "bob"})) == (403, "forbidden")
    assert tenant.chat.say("Hello", user_id="ann")["finish_reason"] == "stop"


def test_put_creates_a_session_without_calling_the_model(tenant):
    body = {"skills": ["helper"], "user_id": "ann"}
    assert tenant.chat.put("/v1/sessions/warm", body).is_success
    assert tenant.chat.put("/v1/sessions/warm", body).is_success
    assert [(s["id"], s["user_id"]) for s in tenant.chat.list("/v1/sessions")] == [("warm", "ann")]
    assert tenant.chat.messages("warm") == tenant.model_requests() == []


def test_an_unknown_session_is_a_404(tenant):
    for response in (
        tenant.chat.get("/v1/sessions/none"),
        tenant.chat.get("/v1/sessions/none/messages"),
        tenant.chat.delete("/v1/sessions/none"),
    ):
        assert refusal(response) == (404, "session_not_found")


def test_later_turns_read_the_prompt_from_the_cache_though_the_context_changes(tenant):
    tenant.tool("lookup")
    tenant.skill(prompt="Mind the house rules. " * 400, guardrails=["Be kind."])
    first = tenant.chat.say("Read this. " * 800, user_id="ann")["usage"]
    ok(tenant.admin.put("/v1/users/ann/profile", {"mood": "changed"}))
    second = tenant.chat.say("Thanks", user_id="ann")["usage"]
    assert first["cache_read_tokens"] == 0
    assert second["cache_read_tokens"] >= first["cache_write_tokens"] > 4000
    assert tenant.chat.say("Hello", "other")["usage"]["cache_read_tokens"] > 2000


def test_thinking_is_passed_back_untouched(tenant):
    tenant.tool("lookup")
    tenant.chat.say(script({**use("lookup"), "thinking": "First."}, {"thinking": "Second."}))
    tenant.chat.say(script({}))
    thoughts = [block["thinking"] for block in tenant.last_request().blocks("thinking")]
    assert thoughts == ["First.", "Second."]


@pytest.mark.parametrize("change", ["other skill", "edited skill", "new tool", "other model"])
def test_thinking_does_not_break_the_next_turn_after_a_change(tenant, change):
    tenant.tool("lookup")
    tenant.skill("other", "Be different.", toolNames=["lookup"])
    turn = [{**use("lookup"), "thinking": "Hmm."}, {"thinking": "Aha.", "text": "Done."}]
    tenant.chat.say(script(*turn))
    if change == "edited skill":
        tenant.skill(prompt="Be edited.")
    if change == "new tool":
        tenant.tool("extra")
    fields = {"other skill": {"skills": ["other"]}, "other model": {"modelKey": "claude-opus-5-6"}}
    assert tenant.chat.say(script(*turn), **fields.get(change, {}))["finish_reason"] == "stop"
    assert tenant.chat.say(script(*turn))["finish_reason"] == "stop"


def test_dropped_thinking_stays_dropped_when_the_first_skill_returns(tenant):
    tenant.skill("other", "Be different.")
    tenant.chat.say(script({"thinking": "Long ago."}))
    tenant.chat.say(script({}), skills=["other"])
    tenant.chat.say(script({}))
    assert tenant.last_request().blocks("thinking") == []


def test_deleting_a_session_erases_its_content_everywhere_but_keeps_the_usage(tenant):
    secret = f"private-{tenant.marker}"
    tenant.tool("lookup", behave={"raw": f'"{secret}"'.encode().hex()})
    tenant.tool("pay", "POST")
    prompt = script(use("lookup", note=secret), {**use("pay", to=secret), "text": secret})
    paused = tenant.chat.say(prompt, headers={"Idempotency-Key": "once"})
    tenant.chat.say("Keep me", "other")
    usage = tenant.admin.list("/v1/usage")
    assert secret in stored_text()

    ok(tenant.chat.delete("/v1/sessions/main"), 204)

    assert secret not in stored_text()
    assert tenant.admin.list("/v1/usage") == usage
    assert refusal(tenant.admin.approve(paused["run_id"]))[0] in {404, 409}
    assert len(tenant.chat.messages("other")) == 2
    tenant.chat.say("Who am I?")
    assert tenant.last_request().texts("user") == ["Who am I?"]


def test_the_model_is_not_sent_turns_that_retention_erased(tenant, monkeypatch):
    tenant.chat.say("The old secret")
    time.sleep(1 - time.time() % 1)  # retention counts in whole seconds
    boundary = timezone.now()
    tenant.chat.say("The recent news")
    tenant.configure(retention_days=1)
    monkeypatch.setattr(timezone, "now", lambda: boundary + timedelta(days=1))
    retention.sweep()
    tenant.chat.say("Hello")
    assert "The recent news" in tenant.last_request()
    assert "The old secret" not in tenant.last_request()


def test_a_run_cannot_write_into_a_session_that_was_deleted_under_it(tenant, gate):
    secret = f"private-{tenant.marker}"
    stream = tenant.chat.stream(
        script({"text": f"{secret} b c", "hold": gate.name, "hold_after": 1})
    )
    stream.until("text_delta")
    ok(tenant.chat.delete("/v1/sessions/main"), 204)
    gate.open()
    stream.finish()
    assert secret not in stored_text()


def test_a_tool_that_finishes_after_its_session_was_deleted_stores_nothing(tenant, gate):
    secret = f"private-{tenant.marker}"
    behave = {"hold": gate.name, "raw": f'"{secret}"'.encode().hex()}
    tenant.tool("send", "POST", behave=behave, requires_approval=False)
    stream = tenant.chat.stream(script(use("send")))
    gate.wait_arrived()
    ok(tenant.chat.delete("/v1/sessions/main"), 204)
    gate.open()
    stream.finish()
    assert tenant.chat.say("Hello")["finish_reason"] == "stop"
    assert secret not in stored_text()


def test_a_caller_waiting_for_json_is_answered_when_its_session_is_deleted(tenant, gate):
    waiting = in_background(tenant.chat.say, script({"hold": gate.name}))
    gate.wait_arrived()
    ok(tenant.chat.delete("/v1/sessions/main"), 204)
    assert waiting.result()["finish_reason"] == "cancelled"
    gate.wait_abandoned()
