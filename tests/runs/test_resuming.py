"""Following a run and resuming after `Last-Event-ID`, with no gap and no repeat."""

import pytest

from tests.support.client import refusal
from tests.support.scripts import script, use, words
from tests.support.sse import names, payloads, shown_text


def told(events):
    """The events with neighbouring deltas joined, since a replay may batch them differently."""
    joined = []
    for event in events:
        if event.name != "text_delta":
            joined.append(event.data)
        elif joined and isinstance(joined[-1], str):
            joined[-1] += event.data["delta"]
        else:
            joined.append(event.data["delta"])
    return joined


@pytest.mark.both_servers
def test_a_finished_run_replays_what_is_due_after_any_cursor_and_closes(tenant):
    tenant.tool("lookup")
    first = {**use("lookup"), "text": "Let 🧮 me löok. ", "delay_ms": 5}
    stream = tenant.chat.stream(script(first, {"words": 6, "delay_ms": 5}))
    events = stream.finish()
    assert told(tenant.chat.follow(stream.run_id).finish()) == told(events)
    for at, event in enumerate(events, start=1):
        rest = tenant.chat.follow(stream.run_id, after=event.id).finish()
        assert told(rest) == told(events[at:]), event


@pytest.mark.both_servers
def test_a_client_resumes_mid_sentence_while_the_model_is_answering(tenant, gate):
    prompt = script({"words": 12, "hold": gate.name, "hold_after": 5})
    with tenant.chat.stream(prompt, on_disconnect="continue") as first:
        first.until_text(words(5))
    second = tenant.chat.follow(first.run_id, after=first.last_id)
    gate.open()
    events = first.events + second.finish()
    assert shown_text(events) == words(12)
    assert names(events) == ["thinking", "context_resolved", "thinking", "usage", "text", "done"]


def test_a_late_follower_catches_up_with_the_sentence_in_progress(tenant, gate):
    run_id = tenant.chat.queue(script({"words": 12, "hold": gate.name, "hold_after": 5}))
    gate.wait_arrived()
    followers = [tenant.chat.follow(run_id) for _ in range(3)]
    for follower in followers:
        follower.until_text(words(5))
    gate.open()
    assert [shown_text(follower.finish()) for follower in followers] == [words(12)] * 3


def test_a_client_that_reconnects_after_every_frame_misses_nothing(tenant):
    run_id = tenant.chat.queue(script({"words": 60, "delay_ms": 5}))
    events = []
    while not payloads(events, "done"):
        with tenant.chat.follow(run_id, after=events[-1].id if events else None) as stream:
            assert stream.read_until(lambda: stream.events)
            events += stream.events
    assert shown_text(events) == words(60)
    assert told(events) == told(tenant.chat.follow(run_id).finish())


def test_a_cursor_from_an_abandoned_attempt_gets_a_reset(tenant, gate):
    step = {"words": 9, "hold": gate.name, "hold_after": 3, "drop_after": 4}
    with tenant.chat.stream(script(step), on_disconnect="continue") as first:
        first.until_text(words(3))
    gate.open()
    tenant.chat.wait(first.run_id, "done")
    rest = tenant.chat.follow(first.run_id, after=first.last_id).finish()
    assert "text_reset" in names(rest)
    assert shown_text(first.events + rest) == words(9)


def test_a_failed_run_replays_up_to_its_error(tenant):
    run_id = tenant.chat.queue(script({"fail": {"status": 400}}))
    tenant.chat.wait(run_id, "failed")
    assert tenant.chat.follow(run_id).finish()[-1].data["code"] == "provider_failure"


@pytest.mark.parametrize("cursor", ["nonsense", "-1", "9" * 40, "1.2.3.4", "1:", "999-999-999"])
def test_a_made_up_cursor_is_refused_or_ends_but_never_hangs(tenant, cursor):
    run_id = tenant.chat.say("Hello")["run_id"]
    response = tenant.chat.get(f"/v1/runs/{run_id}/events", headers={"Last-Event-ID": cursor})
    assert response.status_code == 200 or refusal(response) == (400, "invalid_body")
