"""Control characters, unusual Unicode and odd numbers are stored and framed safely."""

import json

import pytest

from tests.support.client import ok, refusal
from tests.support.scripts import script, use
from tests.support.sse import payloads, shown_text

UNUSUAL = (
    "a\r\nb\n\ndata: c\x1b[0m\x7f\x85\u2028\u2029\ufeff\u202e\U0001f9ee e\u0301 \\u0000 \uffff."
)
TEXTS = {
    "unusual": (UNUSUAL, UNUSUAL),
    "nul": ("a\x00b", "a\ufffdb"),
    "lone surrogates": ("a\ud83d b\udc00", "a\ufffd b\ufffd"),
}
odd_texts = pytest.mark.parametrize(("sent", "kept"), TEXTS.values(), ids=TEXTS)


def replayed(tenant, run_id):
    """The run's events from storage, once its session has shown that it still works."""
    assert tenant.chat.say(script({}))["finish_reason"] == "stop"
    assert tenant.chat.messages()
    assert tenant.chat.run(run_id)["status"] == "done"
    return tenant.chat.follow(run_id).finish()


@odd_texts
def test_odd_text_in_a_prompt_reaches_the_model_and_the_transcript(tenant, sent, kept):
    tenant.chat.say(sent)
    assert kept in tenant.last_request().texts("user")[0]
    assert tenant.chat.messages()[0]["content"][-1]["text"] == kept


@odd_texts
def test_odd_text_from_the_model_is_streamed_and_replayed(tenant, sent, kept):
    stream = tenant.chat.stream(script({"text": sent}))
    for events in stream.finish(), replayed(tenant, stream.run_id):
        assert shown_text(events) == payloads(events, "text")[0]["text"] == kept


@odd_texts
def test_odd_text_in_a_tools_input_and_result_is_kept(tenant, sent, kept):
    tenant.tool("lookup", behave={"raw": json.dumps({sent: sent}).encode().hex()})
    stream = tenant.chat.stream(script(use("lookup", note=sent)))
    for events in stream.finish(), replayed(tenant, stream.run_id):
        assert payloads(events, "tool_call")[0]["input"] == {"note": kept}
        assert payloads(events, "tool_result")[0]["output"] == {kept: kept}
    assert tenant.tool_calls()[0]["query"]["note"] == kept


@pytest.mark.parametrize(
    "body",
    [
        b'{"n": NaN, "m": -Infinity}',
        b'{"n": 1e999}',
        b'{"n": ' + b"9" * 400 + b"}",
        b"\xff\xfe\x00binary\x80",
        b"[" * 300 + b"]" * 300,
        b"",
    ],
    ids=lambda body: repr(body[:12]),
)
def test_a_tool_result_that_is_barely_json_does_not_fail_the_turn(tenant, body):
    tenant.tool("lookup", behave={"raw": body.hex()})
    stream = tenant.chat.stream(script(use("lookup"), {"text": "Read."}))
    for events in stream.finish(), replayed(tenant, stream.run_id):
        assert len(payloads(events, "tool_result")) == 1
        assert shown_text(events) == "Read."


def test_numbers_reach_a_tool_exactly_as_they_were_approved(tenant):
    tenant.tool("pay", "POST")
    numbers = {"big": 2**64 + 1, "tenth": 0.1, "huge": 1e300, "tiny": 5e-324, "whole": 3}
    reply = tenant.chat.say(script(use("pay", **numbers)))
    assert tenant.admin.list("/v1/approvals")[0]["input"] == numbers
    ok(tenant.admin.approve(reply["run_id"]))
    tenant.chat.wait(reply["run_id"], "done")
    assert tenant.tool_bodies() == [numbers]


@pytest.mark.parametrize("raw", ['{"n": NaN}', '{"n": 1e999}', '{"n": ', "[1]"])
def test_a_tool_input_that_is_barely_json_does_not_spoil_the_session(tenant, raw):
    tenant.tool("lookup")
    response = tenant.chat.send(script({"tools": [{"name": "lookup", "raw": raw}]}))
    assert response.status_code in {200, 502}
    assert tenant.chat.say(script({}))["finish_reason"] == "stop"
    assert len(tenant.chat.list("/v1/runs")) == 2


@pytest.mark.parametrize("path", ["/v1/runs/%00", "/v1/skills/%00", "/v1/sessions/%00"])
def test_a_nul_in_an_address_is_not_a_server_error(tenant, path):
    assert refusal(tenant.admin.get(path))[0] in {400, 404}


@pytest.mark.parametrize("field", ["user_id", "modelKey", "agent"])
def test_a_nul_in_a_name_is_not_a_server_error(tenant, field):
    assert tenant.chat.send("Hello", **{field: "a\x00\ud800"}).status_code in {200, 400, 404}
