"""What callers see when the model's provider fails."""

import pytest

from tests.support.client import refusal
from tests.support.scripts import script, use, words
from tests.support.sse import names, payloads, shown_text
from tests.support.stand_in import API_KEY


@pytest.mark.parametrize("status", [429, 500, 529])
def test_a_passing_failure_is_retried(tenant, status):
    fail = {"status": status, "times": 1, "retry_after": 0}
    reply = tenant.chat.say(script({"text": "At last.", "fail": fail}))
    assert reply["content"][0]["text"] == "At last."
    assert len(tenant.model_requests()) == 2


def test_retries_are_bounded_and_end_in_a_502(tenant):
    response = tenant.chat.send(script({"fail": {"status": 529, "retry_after": 0}}))
    assert refusal(response) == (502, "provider_failure")
    assert response.json()["error"]["type"] == "provider_error"
    assert 2 <= len(tenant.model_requests()) <= 6
    [run] = tenant.chat.list("/v1/runs")
    assert (run["status"], run["error"]["code"]) == ("failed", "provider_failure")


@pytest.mark.parametrize("status", [400, 401])
def test_a_lasting_failure_is_not_retried_and_the_session_goes_on(tenant, status):
    assert refusal(tenant.chat.send(script({"fail": {"status": status}})))[1] == "provider_failure"
    assert len(tenant.model_requests()) == 1
    assert tenant.chat.say(script({"text": "Better."}))["content"][0]["text"] == "Better."


def test_the_operators_key_is_not_passed_on_in_the_providers_error(tenant):
    fail = {"status": 401, "message": f"invalid x-api-key: {API_KEY}"}
    response = tenant.chat.send(script({"fail": fail}))
    assert refusal(response) == (502, "provider_failure")
    assert API_KEY not in response.text + str(tenant.chat.list("/v1/runs"))


@pytest.mark.both_servers
def test_a_failed_stream_ends_with_error_in_place_of_done(tenant):
    events = tenant.chat.stream(script({"fail": {"status": 400}})).finish()
    assert "done" not in names(events)
    assert events[-1].name == "error"
    assert events[-1].data["code"] == "provider_failure"
    assert events[-1].data["message"]


@pytest.mark.parametrize("fault", ["error_after", "drop_after", "stop_after"])
def test_a_stream_that_breaks_is_reset_retried_and_paid_for_twice(tenant, gate, fault):
    usage = {"input_tokens": 1000, "output_tokens": 50}
    step = {"words": 10, "hold": gate.name, "hold_after": 3, fault: 5, "usage": usage}
    stream = tenant.chat.stream(script(step))
    stream.until_text(words(3))
    gate.open()
    events = stream.finish()
    assert names(events).count("text_reset") == 1
    assert shown_text(events) == payloads(events, "text")[0]["text"] == words(10)
    assert events[-1].data["usage"]["tokens_in"] == 2000
    assert events[-1].data["usage"]["tokens_out"] > 50


def test_a_call_in_a_broken_stream_runs_only_from_the_retry(tenant):
    tenant.tool("send", "POST", requires_approval=False)
    reply = tenant.chat.say(script({**use("send", to="ann"), "stop_after": 2}))
    assert len(reply["tool_calls"]) == 1
    assert tenant.tool_bodies() == [{"to": "ann"}]


def test_a_failure_after_a_tool_call_keeps_the_call_in_the_session(tenant):
    tenant.tool("lookup")
    assert tenant.chat.send(script(use("lookup"), {"fail": {"status": 400}})).status_code == 502
    tenant.chat.say(script({}))
    assert len(tenant.last_request().results) == 1
