"""assistant-ui makes up its thread's id, and gives an edited message a new id.

The requests here are those that `AssistantChatTransport` of @assistant-ui/react-ai-sdk 1.4 sends.
"""

import secrets

import pytest

from tests.support.client import refusal


def send(browser, earlier, text, thread="__LOCALID_yt6hc24", trigger="submit-message"):
    """Returns the response, and the thread's messages after it."""
    asked = {"id": secrets.token_hex(8), "role": "user", "parts": [{"type": "text", "text": text}]}
    body = {"tools": {}, "id": thread, "messages": [*earlier, asked], "metadata": {}}
    response = browser.post("/v1/ui/chat", body | {"trigger": trigger})
    id = response.headers.get("X-Run-Id", "").replace("run_", "msg_")
    return response, [*earlier, asked, {"id": id, "role": "assistant", "parts": []}]


@pytest.mark.parametrize("all_sessions", [False, True])
def test_a_thread_is_continued_and_edited_with_a_client_token(tenant, mint, all_sessions):
    browser = mint(all_sessions=all_sessions, session_id=None)
    _, first = send(browser, [], "apples")
    _, old_branch = send(browser, first, "pears")
    _, edited = send(browser, first, "figs")
    send(browser, edited, "dates")
    assert tenant.last_request().texts("user") == ["apples", "figs", "dates"]
    assert len(browser.list("/v1/ui/chat/__LOCALID_yt6hc24/messages")) == 6
    assert refusal(send(browser, old_branch, "plums")[0]) == (409, "already_replaced")

    send(browser, [], "limes", thread="__LOCALID_SmsbAtQ")
    assert len(tenant.last_request().texts("user")) == (1 if all_sessions else 4)
    assert len(browser.list("/v1/sessions")) == (2 if all_sessions else 1)


def test_the_constant_id_of_older_versions_is_each_tokens_own_session(tenant, mint):
    for user in "ada", "bob":
        browser = mint(user_id=user, session_id=user)
        send(browser, [], f"I am {user}.", thread="DEFAULT_THREAD_ID")
        assert tenant.last_request().texts("user") == [f"I am {user}."]
    assert refusal(send(browser, [], "Hello", thread="ada")[0]) == (403, "forbidden")
