"""The JSON reply to a message: its shape, its finish reason, its model and its cost."""

import pytest

from tests.support.client import ok, refusal
from tests.support.scripts import script, use
from tests.support.stand_in import API_KEY

USAGE = {
    "input_tokens": 2000,
    "output_tokens": 300,
    "cache_read_input_tokens": 10_000,
    "cache_creation_input_tokens": 4000,
}


@pytest.mark.both_servers
def test_a_message_gets_the_models_answer(tenant):
    response = tenant.chat.send(script({"text": "Good morning."}), "demo")
    reply = ok(response)
    assert reply["id"].startswith("msg_")
    assert reply["run_id"] == response.headers["X-Run-Id"]
    assert response.headers["X-Request-Id"]
    assert (reply["session_id"], reply["role"]) == ("demo", "assistant")
    assert reply["content"] == [{"type": "text", "text": "Good morning."}]
    assert reply["finish_reason"] == "stop"
    assert reply["tool_calls"] == reply["pending_approvals"] == []
    assert reply["context"] == {"sources": []}


@pytest.mark.both_servers
def test_a_reply_lists_its_tool_calls(tenant):
    tenant.tool("lookup")
    reply = tenant.chat.say(script(use("lookup", city="Oslo"), {"text": "Cold."}))
    [call] = reply["tool_calls"]
    assert call["tool_call_id"].startswith("tc_")
    assert (call["name"], call["input"], call["is_error"]) == ("lookup", {"city": "Oslo"}, False)
    assert call["output"] == {"ok": True, "tool": f"{tenant.marker}/lookup", "padding": ""}
    assert reply["content"][0]["text"] == "Cold."
    assert f"{tenant.marker}/lookup" in tenant.last_request().results[0]


def test_usage_sums_the_turns_calls_at_real_prices(tenant):
    tenant.tool("lookup")
    prompt = script({**use("lookup"), "usage": USAGE}, {"usage": USAGE})
    reply = tenant.chat.say(prompt, modelKey="claude-sonnet-4-6")
    one_call = (2000 * 3 + 300 * 15 + 10_000 * 0.3 + 4000 * 3.75) / 1e6
    assert reply["usage"] == {
        "tokens_in": 4000,
        "tokens_out": 600,
        "cache_read_tokens": 20_000,
        "cache_write_tokens": 8000,
        "cost_usd": pytest.approx(2 * one_call),
    }


@pytest.mark.parametrize(
    ("tier", "model"),
    [
        ("fast", "claude-haiku-5-5"),
        ("balanced", "claude-sonnet-5-6"),
        ("premium", "claude-opus-5-6"),
    ],
)
def test_the_skills_tier_picks_the_model(tenant, tier, model):
    tenant.skill(preferredTier=tier)
    assert tenant.chat.say("Hello")["model"] == model
    assert tenant.last_request().body["model"] == model


def test_model_key_overrides_the_tier(tenant):
    assert tenant.chat.say("Hello", modelKey="claude-sonnet-4-6")["model"] == "claude-sonnet-4-6"
    assert tenant.last_request().body["model"] == "claude-sonnet-4-6"


@pytest.mark.parametrize("model", ["no-such-model", "demo", "gpt-4o"])
def test_a_model_that_the_tenant_may_not_use_is_refused(tenant, model):
    assert refusal(tenant.chat.send("Hello", modelKey=model)) == (400, "unknown_model")
    assert tenant.model_requests() == []


def test_several_skills_join_their_prompts_and_tools_and_the_first_picks_the_model(tenant):
    tenant.tool("shared")
    tenant.tool("extra")
    tenant.skill("first", "Speak French.", toolNames=["shared"], preferredTier="fast")
    tenant.skill("second", "Be brief.", toolNames=["shared", "extra"], preferredTier="premium")
    assert tenant.chat.say("Hello", skills=["first", "second"])["model"] == "claude-haiku-5-5"
    request = tenant.last_request()
    assert request.system.index("Speak French.") < request.system.index("Be brief.")
    assert set(request.tools) == {"shared", "extra"}


def test_a_skills_examples_reach_the_model(tenant):
    tenant.skill(examples=[{"input": "Knock knock", "output": "Who is there?"}])
    tenant.chat.say("Hello")
    assert "Knock knock" in tenant.last_request()
    assert "Who is there?" in tenant.last_request()


def test_the_provider_gets_the_operators_key_and_no_setting_that_some_model_refuses(tenant):
    tenant.tool("lookup")
    tenant.chat.say("Hello")
    request = tenant.last_request()
    assert request.headers["authorization"] == f"Bearer {API_KEY}"
    assert not {"temperature", "top_p", "top_k", "thinking"} & set(request.body)
    assert request.body.get("tool_choice", {"type": "auto"})["type"] == "auto"


@pytest.mark.parametrize(
    ("stop_reason", "finish_reason"),
    [
        ("end_turn", "stop"),
        ("stop_sequence", "stop"),
        ("max_tokens", "length"),
        ("model_context_window_exceeded", "length"),
        ("refusal", "content_filter"),
    ],
)
def test_the_stop_reason_becomes_a_finish_reason(tenant, stop_reason, finish_reason):
    reply = tenant.chat.say(script({"text": "So far", "stop_reason": stop_reason}))
    assert reply["finish_reason"] == finish_reason


@pytest.mark.parametrize(
    "stop_reason", ["end_turn", "refusal", "pause_turn", "schema_enforcement_failed", "brand_new"]
)
def test_tools_run_only_when_the_model_stopped_to_use_them(tenant, stop_reason):
    tenant.tool("lookup")
    tenant.chat.send(script({**use("lookup"), "stop_reason": stop_reason}))
    assert tenant.tool_calls() == []
    assert tenant.chat.say(script({"text": "Still here."}))["finish_reason"] == "stop"


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_a_call_cut_off_by_max_tokens_is_neither_run_nor_offered(tenant, method):
    tenant.tool("pay", method)
    reply = tenant.chat.say(script({**use("pay", to="x" * 60), "stop_reason": "max_tokens"}))
    assert (reply["finish_reason"], reply["pending_approvals"]) == ("length", [])
    assert tenant.tool_calls() == tenant.admin.list("/v1/approvals") == []
    assert tenant.chat.say(script({"text": "Still here."}))["finish_reason"] == "stop"


@pytest.mark.parametrize(("skill", "rounds"), [({}, 8), ({"max_steps": 2}, 2)])
def test_a_turn_ends_with_length_after_its_tool_rounds(tenant, skill, rounds):
    tenant.tool("lookup")
    tenant.skill(**skill)
    reply = tenant.chat.say(script(*(use("lookup", n=n) for n in range(12))))
    assert reply["finish_reason"] == "length"
    assert len(tenant.tool_calls()) == rounds
    assert tenant.chat.say(script({"text": "Still here."}))["finish_reason"] == "stop"


@pytest.mark.parametrize("text", ["", " \n "])
def test_a_blank_answer_is_one_text_block_and_is_not_replayed(tenant, text):
    [block] = tenant.chat.say(script({"text": text}))["content"]
    assert (block["type"], block["text"].strip()) == ("text", "")
    assert tenant.chat.say(script({"text": "Still here."}))["content"][0]["text"] == "Still here."


def test_blank_text_before_a_tool_call_is_not_replayed(tenant):
    tenant.tool("lookup")
    reply = tenant.chat.say(script({**use("lookup"), "text": "\n\n"}, {"text": "Found."}))
    assert reply["content"][0]["text"] == "Found."


def test_unknown_fields_of_a_message_are_ignored(tenant):
    assert tenant.chat.say("Hello", temperature=2, colour={"a": 1})["finish_reason"] == "stop"
