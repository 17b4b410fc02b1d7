"""Each of Relay's sessions has an MCP session of its own, which any process can continue."""

import httpx
import pytest
from django.utils import timezone

from skills_app.models import McpSession
from skills_app.tools.connectors.mcp import SESSION_LOST
from skills_app.tools.mcp_sessions import IDLE, MAX_PER_CONNECTOR
from tests.support.connectors import connect
from tests.support.scripts import script, together, use
from tests.support.waiting import until

RENEWED = {"_notice": SESSION_LOST, "body": "call 1"}


def connect_plain(tenant, mcp, query="", **settings):
    url = mcp.url.replace("servers", "plain") + query
    connect(tenant, "mcp", {"url": url}, requires_approval=False, **settings)
    return url


def send(chat, session, input=None, **fields):
    reply = chat.say(script(use("co_send", **input or {})), session, **fields)
    return reply["tool_calls"][0]["output"]


def calls_of(mcp):
    return [each for each in mcp.calls if "input" in each]


def closed(mcp):
    """The closed sessions that had a call. Discovery opens and closes others."""
    return {each["closed"] for each in mcp.calls if each.get("calls")}


def test_a_server_remembers_within_a_session_and_never_across_them(tenant, outsider, mcp):
    for each in (tenant, outsider):
        connect_plain(each, mcp)
    assert [send(tenant.chat, name) for name in "aaba"] == ["call 1", "call 2", "call 1", "call 3"]
    assert send(outsider.chat, "a") == "call 1"


@pytest.mark.once
def test_another_user_token_gets_another_session(tenant, mcp):
    connect_plain(tenant, mcp, user_token="shop")
    tokens = ["anns-token", "bobs-token", "anns-token"]
    outputs = [send(tenant.chat, "a", user_tokens={"shop": each}) for each in tokens]
    assert outputs == ["call 1", "call 1", "call 2"]


@pytest.mark.parametrize("path", ["older", "plain"])
def test_parallel_calls_share_one_session(tenant, mcp, path):
    connect(tenant, "mcp", {"url": mcp.url.replace("servers", path)}, requires_approval=False)
    step = together(*(use("co_send", n=n, sleep=0.1) for n in range(5)))
    assert [each["is_error"] for each in tenant.chat.say(script(step))["tool_calls"]] == [False] * 5
    sessions = {each.get("session") or each["headers"]["mcp-session-id"] for each in calls_of(mcp)}
    assert len(sessions) == 1


@pytest.mark.once
@pytest.mark.parametrize("status", [404, 400])
def test_a_session_that_the_server_forgot_is_renewed_before_the_call(tenant, mcp, status):
    url = connect_plain(tenant, mcp, f"?unknown={status}")
    send(tenant.chat, "a")
    named = {"Mcp-Session-Id": calls_of(mcp)[0]["session"], "Mcp-Protocol-Version": "2025-11-25"}
    httpx.delete(url, headers=named, trust_env=False).raise_for_status()
    assert [send(tenant.chat, "a") for _ in range(2)] == [RENEWED, "call 2"]
    assert len(calls_of(mcp)) == 3


@pytest.mark.once
def test_a_call_that_loses_its_session_is_not_sent_again(tenant, mcp):
    connect_plain(tenant, mcp)
    assert "HTTP 404" in send(tenant.chat, "a", {"forget": True})["error"]
    assert len(calls_of(mcp)) == 1
    assert send(tenant.chat, "a") == RENEWED


def test_past_the_limit_the_session_that_was_used_longest_ago_is_closed(tenant, mcp):
    connect_plain(tenant, mcp)
    send(tenant.chat, "a")
    rows = McpSession.objects.filter(tenant=tenant.row)
    same = rows.values("tenant_id", "connector_id", "session_id", "handshake").get()
    rows.bulk_create(McpSession(owner=str(n), **same) for n in range(MAX_PER_CONNECTOR - 1))
    send(tenant.chat, "b")
    assert until(lambda: closed(mcp)) == {calls_of(mcp)[0]["session"]}
    assert rows.count() == MAX_PER_CONNECTOR


@pytest.mark.once
def test_a_new_process_continues_sessions_and_closes_idle_and_erased_ones(site, mcp):
    server = site.server().start()
    tenant = site.tenant(server, private_hosts="127.0.0.1")
    connect_plain(tenant, mcp)
    names = ("idle", "erased", "waiting", "busy")
    for name in names:
        send(tenant.chat, name)
    tenant.tool("pay", "POST")
    assert tenant.chat.say(script(use("pay")), "waiting")["pending_approvals"]
    rows = McpSession.objects.filter(tenant=tenant.row)
    rows.filter(session__name__in=("idle", "waiting")).update(used_at=timezone.now() - IDLE)
    tenant.admin.delete("/v1/sessions/erased").raise_for_status()
    server.restart()
    until(lambda: len(closed(mcp)) == 2, "two sessions to close")
    assert send(tenant.chat, "busy") == "call 2"
    assert closed(mcp) == {each["session"] for each in calls_of(mcp)[:2]}
    assert set(rows.values_list("session__name", flat=True)) == {"waiting", "busy"}
