"""Cancelling a run, by request or by leaving."""

import json
import socket

import pytest

from tests.support.client import ok
from tests.support.scripts import script, together, use, words
from tests.support.sse import payloads


def test_cancel_stops_the_model_and_keeps_the_text_as_interrupted(tenant, gate):
    stream = tenant.chat.stream(script({"hold": gate.name, "hold_after": 4}))
    stream.until_text(words(4))
    ok(tenant.chat.cancel(stream.run_id))
    done = stream.finish()[-1]
    assert (done.name, done.data["finish_reason"]) == ("done", "cancelled")
    assert done.data["usage"]["tokens_in"] > 0
    gate.wait_abandoned()
    run = tenant.chat.run(stream.run_id)
    assert (run["status"], run["text"]) == ("cancelled", words(4))
    answer = tenant.chat.messages()[-1]
    assert (answer["content"][0]["text"], answer["interrupted"]) == (words(4), True)
    tenant.chat.say(script({}))
    assert words(4).strip() in tenant.last_request().texts("assistant")[0]


@pytest.mark.both_servers
def test_leaving_a_stream_cancels_its_run(tenant, gate):
    with tenant.chat.stream(script({"hold": gate.name, "hold_after": 2})) as stream:
        stream.until_text(words(2))
    gate.wait_abandoned()
    assert tenant.chat.wait(stream.run_id, "cancelled")["finish_reason"] == "cancelled"


@pytest.mark.both_servers
def test_leaving_before_a_json_reply_cancels_its_run(server, tenant, gate):
    body = json.dumps({"prompt": script({"hold": gate.name}), "skills": ["helper"]})
    head = [
        "POST /v1/sessions/main/messages HTTP/1.1",
        "Host: 127.0.0.1",
        f"Authorization: Bearer {tenant.chat.key}",
        "Content-Type: application/json",
        f"Content-Length: {len(body)}",
    ]
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        connection.sendall("\r\n".join([*head, "", body]).encode())
        gate.wait_arrived()
    gate.wait_abandoned()
    [run] = tenant.chat.list("/v1/runs")
    tenant.chat.wait(run["id"], "cancelled")
    assert tenant.chat.say(script({}))["finish_reason"] == "stop"


@pytest.mark.both_servers
@pytest.mark.parametrize(
    ("fields", "status"),
    [
        ({"on_disconnect": "continue"}, "done"),
        ({"headers": {"Idempotency-Key": "k"}}, "done"),
        ({"headers": {"Idempotency-Key": "k"}, "on_disconnect": "cancel"}, "cancelled"),
    ],
    ids=["continue", "key", "key and cancel"],
)
def test_on_disconnect_and_an_idempotency_key_decide_whether_it_goes_on(
    tenant, gate, fields, status
):
    with tenant.chat.stream(script({"hold": gate.name}), **fields) as stream:
        gate.wait_arrived()
    tenant.chat.say("By this reply, the server has seen the first client leave.", "other")
    if status == "done":
        gate.open()
    assert tenant.chat.wait(stream.run_id)["status"] == status


def test_a_follower_that_leaves_cancels_nothing(tenant, gate):
    run_id = tenant.chat.queue(script({"hold": gate.name}))
    with tenant.chat.follow(run_id) as follower:
        follower.until("context_resolved")
    tenant.chat.say("By this reply, the server has seen the follower leave.")
    gate.open()
    assert tenant.chat.wait(run_id)["status"] == "done"


def test_cancel_stops_a_read_only_tool_but_lets_one_with_side_effects_finish(tenant, new_gate):
    reading, writing = new_gate(), new_gate()
    tenant.tool("read", behave={"hold": reading.name})
    tenant.tool("write", "POST", behave={"hold": writing.name}, requires_approval=False)
    stream = tenant.chat.stream(script(together(use("read"), use("write"))))
    reading.wait_arrived()
    writing.wait_arrived()
    ok(tenant.chat.cancel(stream.run_id))
    reading.wait_abandoned()
    writing.open()
    events = stream.finish()
    assert events[-1].data["finish_reason"] == "cancelled"
    results = {result["name"]: result for result in payloads(events, "tool_result")}
    assert results["write"]["output"]["ok"] is True
    assert (writing.abandoned, len(tenant.model_requests())) == (0, 1)
    tenant.chat.say(script({}))
    assert f"{tenant.marker}/write" in tenant.last_request().results[1]


def test_cancel_in_the_middle_of_a_tools_input_runs_nothing(tenant, gate):
    tenant.tool("write", "POST", requires_approval=False)
    step = {**use("write", note="x" * 80), "hold": gate.name, "hold_after": 3}
    run_id = tenant.chat.queue(script(step), session_id="main")
    gate.wait_arrived()
    ok(tenant.chat.cancel(run_id))
    tenant.chat.wait(run_id, "cancelled")
    assert tenant.chat.say(script({}))["finish_reason"] == "stop"
    assert tenant.tool_calls() == []


def test_cancelling_a_finished_run_changes_nothing(tenant):
    run_id = tenant.chat.say("Hello")["run_id"]
    before = tenant.chat.run(run_id)
    assert ok(tenant.chat.cancel(run_id))["status"] == "done"
    assert tenant.chat.run(run_id) == before


def test_a_call_cancelled_before_the_model_responds_is_charged_for_its_prompt(tenant, gate):
    run_id = tenant.chat.queue("word " * 800 + script({"hold": gate.name}))
    gate.wait_arrived()
    ok(tenant.chat.cancel(run_id))
    usage = tenant.chat.wait(run_id, "cancelled")["usage"]
    assert 1000 < usage["tokens_in"] < 1200 and usage["cost_usd"] > 0
