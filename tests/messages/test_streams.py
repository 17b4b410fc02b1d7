"""The event stream of a message: names, order, payloads and framing."""

import pytest

from tests.support.scripts import script, use, words
from tests.support.sse import names, payloads, shown_text

OPENING = ["thinking", "context_resolved", "thinking"]
CLOSING = ["usage", "text", "done"]


@pytest.mark.both_servers
def test_a_plain_answer_gives_six_events_and_its_deltas(tenant):
    events = tenant.chat.stream(script({"words": 30})).finish()
    assert names(events) == OPENING + CLOSING
    assert shown_text(events) == words(30)
    assert payloads(events, "text") == [{"type": "text", "text": words(30)}]


@pytest.mark.both_servers
def test_one_tool_call_gives_exactly_eight_events(tenant):
    tenant.tool("lookup")
    events = tenant.chat.stream(script(use("lookup", city="Oslo"), {"text": "Cold."})).finish()
    assert names(events) == [*OPENING, "tool_call", "tool_result", *CLOSING]
    first, context, second, call, result, usage, _, done = (
        event.data for event in events if event.name != "text_delta"
    )
    assert (first["step"], second["step"]) == ("resolving_context", "calling_model")
    assert context == {"type": "context_resolved", "sources": [], "tokenEstimate": 0}
    assert (call["name"], call["input"]) == ("lookup", {"city": "Oslo"})
    assert (result["tool_call_id"], result["name"]) == (call["tool_call_id"], "lookup")
    assert result["output"]["ok"] is True
    assert not result.get("is_error")
    assert usage["model"] == "claude-sonnet-5-6"
    assert usage["usage"]["cost_usd"] > 0
    assert done == {"type": "done", "usage": usage["usage"], "finish_reason": "stop"}


def test_every_frame_has_a_type_and_an_id_and_only_text_has_text(tenant):
    tenant.tool("lookup")
    prompt = script({**use("lookup", text="x"), "text": "Looking."}, {"text": "Found it."})
    events = tenant.chat.stream(prompt).finish()
    assert [event.data["type"] for event in events] == [event.name for event in events]
    assert all(event.id for event in events)
    assert [event.data["text"] for event in events if "text" in event.data] == ["Found it."]


@pytest.mark.both_servers
def test_tokens_arrive_while_the_model_is_still_answering(tenant, gate):
    stream = tenant.chat.stream(script({"words": 9, "hold": gate.name, "hold_after": 4}))
    stream.until_text(words(4))
    gate.open()
    assert shown_text(stream.finish()) == words(9)


@pytest.mark.both_servers
def test_a_stream_is_neither_compressed_nor_cached(tenant):
    headers = {"Accept": "text/event-stream", "Accept-Encoding": "gzip, br"}
    stream = tenant.chat.stream(script({"words": 500}), headers=headers)
    stream.finish()
    assert "Content-Encoding" not in stream.response.headers
    assert "no-" in stream.response.headers["Cache-Control"]
    assert stream.response.headers["X-Request-Id"]
    assert tenant.chat.run(stream.run_id)["status"] == "done"


def test_a_call_is_announced_while_its_tool_is_still_working(tenant, gate):
    tenant.tool("lookup", behave={"hold": gate.name})
    stream = tenant.chat.stream(script(use("lookup")))
    stream.until("tool_call")
    gate.open()
    assert names(stream.finish())[-4:] == ["tool_result", *CLOSING]


def test_the_models_thinking_is_not_streamed(tenant):
    events = tenant.chat.stream(script({"thinking": "A private thought", "text": "Yes."})).finish()
    assert shown_text(events) == "Yes."
    assert "private thought" not in str(events)


def test_the_answer_is_stored_before_done_is_sent(tenant):
    with tenant.chat.stream(script({"text": "Kept."})) as stream:
        stream.until("done")
        run = tenant.chat.run(stream.run_id)
    assert (run["status"], run["text"]) == ("done", "Kept.")
