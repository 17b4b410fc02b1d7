"""Requests that are refused up front, and the one envelope that every error wears."""

import pytest

from tests.support.client import Client, refusal

PATH = "/v1/sessions/main/messages"
MEBIBYTE = 2**20


@pytest.mark.parametrize(
    ("field", "value"),
    [
        ("prompt", None),
        ("prompt", ""),
        ("prompt", " \n\t\u00a0"),
        ("prompt", 7),
        ("prompt", ["Hello"]),
        ("skills", "helper"),
        ("skills", [7]),
        ("stream", "perhaps"),
        ("modelKey", {}),
        ("on_busy", "shout"),
        ("on_disconnect", "shrug"),
        ("user_id", ["ann"]),
    ],
)
def test_a_bad_field_is_named(tenant, field, value):
    response = tenant.chat.post(PATH, {"prompt": "Hello", "skills": ["helper"], field: value})
    assert refusal(response) == (400, "invalid_body")
    assert response.json()["error"]["type"] == "invalid_request_error"
    assert field in str(response.json()["error"]["details"])
    assert tenant.chat.list("/v1/runs") == []


@pytest.mark.parametrize(
    "body",
    [b"", b"{", b"{}", b"[]", b"null", b'"Hello"', b'{"prompt": "\xff"}', b"[" * 100_000],
    ids=lambda body: repr(body[:16]),
)
def test_a_body_that_is_not_a_message_is_a_400(tenant, body):
    assert refusal(tenant.chat.post(PATH, body)) == (400, "invalid_body")


@pytest.mark.both_servers
def test_a_body_over_a_mebibyte_is_a_413(tenant):
    assert refusal(tenant.chat.send("x" * MEBIBYTE)) == (413, "body_too_large")


@pytest.mark.both_servers
def test_a_body_without_a_length_is_limited_too(tenant):
    chunks = [b'{"skills": ["helper"], "prompt": "', b"x" * MEBIBYTE, b'"}']
    json_type = {"Content-Type": "application/json"}
    response = tenant.chat.http.post(PATH, content=iter(chunks), headers=json_type)
    assert refusal(response) == (413, "body_too_large")


@pytest.mark.both_servers
def test_a_small_body_without_a_length_is_read(tenant):
    chunks = [b'{"skills": ["helper"], ', b'"prompt": "Hello"}']
    json_type = {"Content-Type": "application/json"}
    assert tenant.chat.http.post(PATH, content=iter(chunks), headers=json_type).status_code == 200


@pytest.mark.provider_refuses
def test_a_prompt_beyond_the_context_window_is_a_400_and_does_not_spoil_the_session(tenant):
    assert refusal(tenant.chat.send("word " * 190_000)) == (400, "prompt_too_long")
    assert tenant.chat.say("Hello")["finish_reason"] == "stop"


@pytest.mark.both_servers
@pytest.mark.parametrize("stream", [False, True])
def test_an_unknown_skill_is_a_404_also_for_a_stream(tenant, stream):
    response = tenant.chat.send("Hello", skills=["helper", "juggler"], stream=stream)
    assert refusal(response) == (404, "skill_not_found")
    assert response.json()["error"]["type"] == "not_found_error"


@pytest.mark.parametrize("accept", ["*/*", "text/html", "text/event-stream", "application/xml"])
def test_errors_are_json_whatever_the_client_accepts(server, tenant, accept):
    headers = {"Accept": accept}
    assert refusal(tenant.chat.get("/v1/nothing/here", headers=headers))[0] == 404
    assert refusal(tenant.chat.get("/v1/runs/run_0", headers=headers)) == (404, "run_not_found")
    assert refusal(tenant.chat.send("", headers=headers)) == (400, "invalid_body")
    nobody = Client(server.url, None)
    assert refusal(nobody.send("Hello", headers=headers)) == (401, "unauthorized")


def test_a_wrong_method_gets_the_envelope(tenant):
    assert refusal(tenant.admin.delete("/v1/usage"))[0] == 405


def test_a_form_in_place_of_json_gets_the_envelope(tenant):
    assert refusal(tenant.chat.http.post(PATH, data={"prompt": "Hello"}))[0] in {400, 415}


@pytest.mark.both_servers
def test_health_needs_no_key_and_each_response_has_its_own_request_id(server):
    first, second = (Client(server.url, None).get("/health") for _ in range(2))
    assert first.status_code == second.status_code == 200
    assert first.headers["X-Request-Id"] != second.headers["X-Request-Id"]
