"""The stand-in model refuses what the real API refuses: the other tests rely on that."""

import json

import pytest

HELLO = {"role": "user", "content": "Hello"}
CALL = {"type": "tool_use", "id": "toolu_1", "name": "a", "input": {}}
RESULT = {"type": "tool_result", "tool_use_id": "toolu_1", "content": "ok"}
FORGED = {"type": "thinking", "thinking": "Hmm.", "signature": "forged"}


def history(answer, then):
    turns = [{"role": "assistant", "content": answer}, {"role": "user", "content": then}]
    return {"messages": [HELLO, *turns]}


def send(stand_in, fields):
    body = {"model": "any", "max_tokens": 10, "messages": [HELLO], **fields}
    return stand_in.http.post("/v1/messages", content=json.dumps(body))


def test_a_sound_history_is_accepted(stand_in):
    assert send(stand_in, history([CALL], [RESULT])).status_code == 200


@pytest.mark.parametrize(
    ("fields", "why"),
    [
        (history([CALL], "Hello"), "one tool_result"),
        (history([CALL], [RESULT, RESULT]), "one tool_result"),
        (history("Hi", [RESULT]), "one tool_result"),
        (history(" ", "Hello"), "non-whitespace"),
        (history([FORGED], "Hello"), "signature"),
        (history("\ud800", "Hello"), "surrogate"),
        (history([{**CALL, "input": {"n": float("nan")}}], [RESULT]), "NaN"),
        ({"tools": [{"name": "a.b", "input_schema": {"type": "object"}}]}, "bad name"),
        ({"tools": [{"name": "a", "input_schema": {"anyOf": []}}]}, "plain object"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_unsound_request_is_refused(stand_in, fields, why):
    response = send(stand_in, fields)
    assert response.status_code == 400
    assert why in response.json()["error"]["message"]
