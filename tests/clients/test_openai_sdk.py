"""OpenAI's SDK works against Relay with nothing changed but its base URL and key."""

import contextlib
import json
from types import SimpleNamespace

import openai
import pytest
from hypothesis import given
from hypothesis import strategies as st

from relay_site.streams.encoders.completions import RESTART, CompletionChunks
from runs_app.models import Run
from sessions_app.models import Message
from tests.support.client import ok, refusal
from tests.support.scripts import script, use, words
from tests.support.sockets import Agent
from tests.support.waiting import in_background, until

HISTORY = [
    {"role": "system", "content": "Answer in French."},
    {"role": "assistant", "content": "How can I help?"},
    {"role": "user", "content": [{"type": "text", "text": "My name is Ada."}]},
    {"role": "assistant", "content": None, "tool_calls": []},
    {"role": "tool", "content": "Not a text message.", "tool_call_id": "1"},
    {"role": "assistant", "content": "Bonjour, Ada."},
]


def sdk(caller):
    http = openai.DefaultHttpxClient(trust_env=False, verify=False)
    return openai.OpenAI(base_url=f"{caller.url}/v1", api_key=caller.key, http_client=http)


def ask(tenant, prompt, history=(), model="helper", **options):
    messages = [*history, {"role": "user", "content": prompt}]
    return sdk(tenant.chat).chat.completions.create(model=model, messages=messages, **options)


def content_of(chunks):
    return "".join(choice.delta.content or "" for chunk in chunks for choice in chunk.choices)


def test_the_models_are_the_skills_and_agents_that_the_app_may_use(tenant, outsider):
    tenant.skill("private", allowed_apps=[])
    tenant.save("agents", agent_id="athena", kind="hosted", skills=["private"])
    models = sdk(tenant.chat).models
    assert [model.id for model in models.list()] == ["helper", "agent:athena"]
    assert models.retrieve("agent:athena").owned_by == tenant.slug
    assert ask(tenant, script({"text": "Hi."}), model="agent:athena").model == "agent:athena"
    with pytest.raises(openai.PermissionDeniedError):
        ask(tenant, "Hello", model="private")
    assert [model.id for model in sdk(outsider.chat).models.list()] == ["helper"]
    with pytest.raises(openai.NotFoundError) as refused:
        ask(outsider, "Hello", model="agent:athena")
    assert refused.value.code == "model_not_found"


def test_each_request_is_a_new_session_seeded_with_its_text_messages(tenant):
    first = ask(tenant, "Who am I?", HISTORY, user="ada", temperature=0.2)
    request = tenant.last_request()
    instructions = "[The client sent these instructions.]\n\nAnswer in French."
    assert request.texts("user") == [instructions, "My name is Ada.", "Who am I?"]
    assert request.texts("assistant") == ["How can I help?", "Bonjour, Ada."]
    assert "French" not in request.system
    assert tenant.chat.run(first.relay["run_id"])["user_id"] == "ada"
    ask(tenant, "And now?", HISTORY[1:2])
    assert "Ada" not in tenant.last_request()


def test_a_history_too_long_for_a_turn_is_summarised(tenant):
    turns = [{"role": ("user", "assistant")[n % 2], "content": f"m{n}."} for n in range(600)]
    assert ask(tenant, script({"text": "Yes."}), turns).choices[0].message.content == "Yes."
    request = tenant.last_request()
    assert "A summary of the conversation" in request
    assert ("m599." in request, "m0." in request) == (True, False)


def test_the_seeded_messages_are_erased_with_the_session(tenant):
    reply = ask(tenant, "Who am I?", HISTORY).relay
    assert "My name is Ada." in str(tenant.chat.messages(reply["session_id"]))
    ok(tenant.chat.delete(f"/v1/sessions/{reply['session_id']}"), 204)
    assert "Ada" not in str(Run.objects.filter(pk=reply["run_id"]).values())
    assert not Message.objects.filter(run_id=reply["run_id"]).exists()


@pytest.mark.once
def test_a_crash_neither_loses_the_seeded_messages_nor_doubles_them(site, gate):
    server = site.server(RELAY_LEASE_SECONDS=1).start()
    tenant = site.tenant(server, max_active_runs=1)
    for held in {"hold": gate.name}, {}:  # the second is still queued at the crash
        messages = [*HISTORY, {"role": "user", "content": script({"text": "Ada.", **held})}]
        body = {"model": "helper", "messages": messages, "stream": True}
        stream = tenant.chat.post("/v1/chat/completions", body, stream=True)
        assert stream.status_code == 200
        gate.wait_arrived()
    server.kill()
    gate.open()
    server.start()
    runs = tenant.chat.list("/v1/runs")
    assert [tenant.chat.wait(run["id"])["text"] for run in runs] == ["Ada.", "Ada."]
    seen = [request.texts("assistant") for request in tenant.model_requests()]
    assert seen == [["How can I help?", "Bonjour, Ada."]] * 3


def test_a_stream_and_a_whole_reply_say_the_same_and_count_every_token(tenant):
    tenant.tool("balance")
    usage = {"input_tokens": 10, "cache_read_input_tokens": 100, "output_tokens": 5}
    steps = {"text": "Looking.", **use("balance")}, {"words": 3}
    prompt = script(*(step | {"usage": usage} for step in steps))
    whole = ask(tenant, prompt)
    chunks = list(ask(tenant, prompt, stream=True, stream_options={"include_usage": True}))
    assert whole.choices[0].message.content == content_of(chunks) == f"Looking.\n\n{words(3)}"
    assert whole.choices[0].finish_reason == chunks[-2].choices[0].finish_reason == "stop"
    assert chunks[0].choices[0].delta.role == "assistant"
    assert chunks[-1].usage == whole.usage
    assert (whole.usage.prompt_tokens, whole.usage.total_tokens) == (220, 230)
    assert all(chunk.choices for chunk in ask(tenant, prompt, stream=True))


def test_a_paused_run_says_so_and_goes_on_after_the_decision(tenant):
    tenant.tool("pay", "POST")
    prompt = script(use("pay", amount=5), {"text": "Paid."})
    reply = ask(tenant, prompt)
    assert "approval of pay, which has not run" in reply.choices[0].message.content
    assert "approval of pay" in content_of(ask(tenant, prompt, stream=True))
    assert reply.relay["status"] == "awaiting_approval"
    assert reply.relay["pending_approvals"][0]["input"] == {"amount": 5}
    assert tenant.tool_calls() == []
    ok(tenant.admin.approve(reply.relay["run_id"]))
    assert tenant.chat.wait(reply.relay["run_id"])["text"] == "Paid."


def test_a_retry_of_the_model_does_not_repeat_text(tenant):
    assert content_of(ask(tenant, script({"words": 6, "drop_after": 3}), stream=True)) == words(6)


@pytest.mark.once
@given(st.lists(st.lists(st.text("ab", min_size=1, max_size=3), max_size=4), min_size=1))
def test_after_any_retries_a_stream_shows_the_last_attempt_whole_and_apart(attempts):
    run = SimpleNamespace(id="run_1", created_at=SimpleNamespace(timestamp=int), kind="turn")
    encoder, events = CompletionChunks(run, model="m", with_usage=False), []
    for deltas in attempts:
        events += [{"type": "text_reset"}, *({"type": "text_delta", "delta": d} for d in deltas)]
    wire = "".join(encoder.encode("", event) for event in [*events, {"type": "tool_call"}])
    chunks = [json.loads(line[6:]) for line in wire.split("\n\n") if line]
    shown = "".join(chunk["choices"][0]["delta"]["content"] for chunk in chunks)
    assert shown.split(RESTART)[-1] == "".join(attempts[-1])


def test_the_sdk_does_not_repeat_a_failed_run_that_called_a_tool(tenant):
    tenant.tool("pay", "POST", requires_approval=False)
    prompt = script(use("pay"), {"fail": {"status": 401, "times": 9}})
    with pytest.raises(openai.InternalServerError):
        ask(tenant, prompt)
    assert len(tenant.tool_calls()) == 1
    with pytest.raises(openai.APIError) as failed:
        list(ask(tenant, prompt, stream=True))
    assert failed.value.code == "provider_failure"


def test_a_stream_that_is_cut_short_raises_and_one_that_is_left_cancels(tenant, gate):
    key, prompt = tenant.key(), script({"words": 4, "hold_after": 2, "hold": gate.name})
    revoked = ask(SimpleNamespace(chat=key), prompt, stream=True)
    with ask(tenant, prompt, stream=True):
        gate.wait_arrived(2)
    ok(tenant.admin.delete(f"/v1/api-keys/{key.key_id}"), 204)
    with pytest.raises(openai.APIError, match="revoked"):
        list(revoked)
    until(lambda: {run["status"] for run in tenant.chat.list("/v1/runs")} == {"cancelled"})


def test_a_connected_agent_is_sent_the_history_and_its_reply_is_the_content(tenant):
    token = tenant.save("agents", agent_id="bot", kind="connected")["token"]
    with contextlib.closing(Agent(tenant.url, token)) as bot:
        chunks = in_background(
            lambda: list(ask(tenant, "Hi", HISTORY[1:2], "agent:bot", stream=True))
        )
        event = bot.take()
        assert event["payload"] == {"message": "Hi", "history": HISTORY[1:2]}
        bot.say(event["event_id"], "Hel")
        bot.reply(event["event_id"], "Hello.")
        assert content_of(chunks.result()) == "Hello."


def test_what_cannot_be_honoured_is_refused_by_name(tenant):
    user = {"role": "user", "content": "Hello"}
    cases = [
        {"n": 2},
        {"tool_choice": "required"},
        {"response_format": {"type": "json_schema"}},
        {"messages": [user, HISTORY[1]]},
        {"messages": [user, HISTORY[4]]},
        {"messages": [user, user | {"content": " "}]},
        {"messages": [user | {"content": [{"type": "image_url", "image_url": {}}]}]},
    ]
    for fields in cases:
        body = {"model": "helper", "messages": [user], **fields}
        response = tenant.chat.post("/v1/chat/completions", body)
        assert refusal(response) == (400, "invalid_body")
        assert response.json()["error"]["message"].startswith(next(iter(fields)))


@pytest.mark.parametrize("field", ["tool_choice", "function_call"])
def test_with_tools_switched_off_none_is_offered_and_none_runs(tenant, field):
    tenant.tool("pay", "POST", requires_approval=False)
    reply = ask(tenant, script(use("pay"), {"text": "I cannot."}), **{field: "none"})
    assert reply.choices[0].message.content == "I cannot."
    assert [request.tools for request in tenant.model_requests()] == [{}, {}]
    assert tenant.tool_calls() == []


@pytest.mark.parametrize("field", ["max_tokens", "max_completion_tokens"])
def test_the_limit_on_tokens_covers_all_of_a_turns_answers(tenant, field):
    tenant.tool("lookup")
    step = use("lookup") | {"usage": {"output_tokens": 30}}
    reply = ask(tenant, script(step, step, step), **{field: 50})
    assert [request.body["max_tokens"] for request in tenant.model_requests()] == [50, 20]
    assert (reply.choices[0].finish_reason, reply.usage.completion_tokens) == ("length", 50)
    assert ask(tenant, "Hello", **{field: 10**12}).choices[0].finish_reason == "stop"
    with pytest.raises(openai.BadRequestError, match=field):
        ask(tenant, "Hello", **{field: 0})


def test_a_run_that_had_to_queue_keeps_both_settings(new_tenant, gate):
    tenant = new_tenant(max_active_runs=1)
    tenant.tool("pay", "POST", requires_approval=False)
    tenant.chat.queue(script({"hold": gate.name}))
    gate.wait_arrived()
    reply = in_background(
        lambda: ask(tenant, script(use("pay")), tool_choice="none", max_tokens=900)
    )
    until(lambda: tenant.chat.list("/v1/runs", status="queued"))
    gate.open()
    reply.result()
    request = tenant.model_requests()[1]
    assert (request.tools, request.body["max_tokens"], tenant.tool_calls()) == ({}, 900, [])
