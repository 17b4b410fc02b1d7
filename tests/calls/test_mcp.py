"""A skill as an MCP server, driven by the official Python client and by plain requests."""

import asyncio
import contextlib
import json
import random

import httpx
import httpx2
import mcp
import pytest
from mcp.client.streamable_http import streamable_http_client
from mcp.types import ElicitResult, Implementation

from tests.fuzz import mcp_messages
from tests.support.client import Client, ok, refusal
from tests.support.pages import Visitor
from tests.support.policies import CONFIRM, client_token, paid, refund_tool
from tests.support.waiting import in_background, until

PATH = "/v1/mcp/helper"
META = "io.modelcontextprotocol/"
AT_ONCE = {"Prefer": "wait=0"}
ANN = {"Relay-User-Id": "ann"}
both_eras = pytest.mark.parametrize("mode", ["legacy", "auto"])


@pytest.fixture
def agent(tenant):
    return tenant.key("planner", scopes=["call"])


@contextlib.asynccontextmanager
async def connect(caller, mode, headers=None, **options):
    headers = {"Authorization": f"Bearer {caller.key}", **(headers or {})}
    async with httpx2.AsyncClient(headers=headers, timeout=30, trust_env=False) as http:
        transport = streamable_http_client(caller.url + PATH, http_client=http)
        info = Implementation(name="Desk <b>", version="7")
        async with mcp.Client(transport, mode=mode, client_info=info, **options) as client:
            yield client


def use(caller, mode, tool, input=None, headers=None, **options):
    """One call on a connection of its own, which is how some frameworks make every call."""

    async def once():
        async with connect(caller, mode, headers, **options) as client:
            return await client.call_tool(tool, input or {})

    return asyncio.run(once())


def post(caller, method, headers=None, capabilities=None, **params):
    """A request of the stateless version."""
    meta = {f"{META}protocolVersion": "2026-07-28", f"{META}clientCapabilities": capabilities or {}}
    named = params.get("name") or params.get("taskId")
    routing = {"MCP-Protocol-Version": "2026-07-28", "Mcp-Method": method, "Mcp-Name": named or ""}
    body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params | {"_meta": meta}}
    return caller.post(PATH, body, headers=routing | (headers or {}))


def result(*args, **params):
    return ok(post(*args, **params))["result"]


def pay(caller, headers=None, amount=1, **params):
    asked = {"name": "refund", "arguments": {"amount": amount}, **params}
    return result(caller, "tools/call", AT_ONCE | (headers or {}), **asked)


def waiting_run(tenant):
    [approval] = until(lambda: tenant.admin.list("/v1/approvals", status="pending"), "an approval")
    return approval["run_id"]


@both_eras
def test_a_client_lists_and_calls_the_tools_for_the_backends_user(tenant, agent, mode):
    rule = {"when": "input.amount > claims.most", "then": "deny", "message": "Too much."}
    refund_tool(tenant, bind={"customer_id": "user.id"}, rules=[rule])
    own = {"name": "open_map", "description": "In the app.", "input_schema": {"type": "object"}}
    tenant.skill(collections=["notes"], client_tools=[own])

    async def work():
        async with connect(agent, mode, ANN | {"Relay-Claims": '{"most": 9}'}) as client:
            tools = {tool.name: tool for tool in (await client.list_tools()).tools}
            assert tools.keys() == {"refund", "search_knowledge"}
            assert tools["refund"].input_schema["properties"].keys() == {"order_id", "amount"}
            done = await client.call_tool("refund", {"amount": 5, "customer_id": "bob"})
            assert not done.is_error and done.structured_content["ok"]
            denied = await client.call_tool("refund", {"amount": 10})
            assert denied.is_error and "Too much." in denied.content[0].text
            found = await client.call_tool("search_knowledge", {"query": "refunds"})
            assert found.structured_content["passages"] == []
            with pytest.raises(mcp.MCPError, match="no tool"):
                await client.call_tool("open_map", {})

    asyncio.run(work())
    assert tenant.tool_bodies() == [{"amount": 5, "customer_id": "ann"}]


@both_eras
def test_a_gated_call_waits_with_progress_for_its_reviewer(tenant, agent, mode):
    tenant.tool("pay", "POST")
    told = []

    async def approve(progress, total, message):
        told.append(message)
        if len(told) == 1:
            [approval] = tenant.admin.list("/v1/approvals")
            assert approval["asked_by"]["client_name"] == "Desk <b> 7"
            ok(tenant.admin.approve(approval["run_id"], input={"n": 2}))

    async def work():
        async with connect(agent, mode) as client:
            return await client.call_tool("pay", {"n": 1}, progress_callback=approve)

    done = asyncio.run(work())
    assert not done.is_error and 'input to {"n":2}' in done.content[1].text
    assert "reviewer" in told[0] and tenant.tool_bodies() == [{"n": 2}]


@both_eras
def test_asking_again_joins_the_call_until_its_outcome_is_delivered(tenant, agent, mode):
    refund_tool(tenant, requires_approval=True)

    def ask(**headers):
        return use(agent, mode, "refund", {"amount": 1}, AT_ONCE | ANN | headers).structured_content

    first = ask()
    assert first["status"] == "pending" and ask() == first
    ok(tenant.admin.approve(first["run_id"]))
    agent.wait(first["run_id"])
    assert ask(**{"Relay-User-Id": "bob"})["status"] == "pending"
    assert ask()["ok"]
    assert ask()["run_id"] != first["run_id"]
    assert paid(tenant) == [1]


def test_a_waiting_call_can_be_joined_after_its_tool_has_left_the_skill(tenant, agent):
    refund_tool(tenant, requires_approval=True)
    first = pay(agent)["structuredContent"]
    tenant.skill(toolNames=[])
    assert pay(agent)["structuredContent"] == first
    ok(tenant.admin.approve(first["run_id"]))
    assert pay(agent, {"Prefer": "wait=20"})["structuredContent"]["ok"]
    another = post(agent, "tools/call", name="refund", arguments={"amount": 2})
    assert "no tool" in ok(another)["error"]["message"] and paid(tenant) == [1]


def test_equal_calls_in_parallel_share_one_approval_and_its_outcome(tenant, agent):
    refund_tool(tenant, requires_approval=True)
    calls = [in_background(pay, agent) for _ in range(6)]
    assert {each.result()["structuredContent"]["run_id"] for each in calls} == {waiting_run(tenant)}
    ok(tenant.admin.reject(waiting_run(tenant), reason="No."))
    assert "rejected" in pay(agent, {"Prefer": "wait=9"})["content"][0]["text"]


def test_equal_writes_whose_clients_all_wait_are_all_made(tenant, agent, gate):
    refund_tool(tenant, behave={"hold": gate.name})
    calls = [in_background(pay, agent, {"Prefer": "wait=20"}) for _ in range(3)]
    until(lambda: len(paid(tenant)) == 3, "three refunds")
    gate.open()
    assert [each.result()["isError"] for each in calls] == [False] * 3


@both_eras
def test_a_retry_after_the_clients_time_out_is_not_a_second_write(tenant, agent, gate, mode):
    refund_tool(tenant, behave={"hold": gate.name})

    async def work():
        async with connect(agent, mode) as client:
            with pytest.raises(mcp.MCPError):
                await client.call_tool("refund", {"amount": 1}, read_timeout_seconds=0.5)
            await asyncio.sleep(0.3)
            gate.open()
            agent.wait(agent.list("/v1/runs")[0]["id"])
            again = await client.call_tool("refund", {"amount": 1})
            assert "made only once" in again.content[1].text and paid(tenant) == [1]
            await client.call_tool("refund", {"amount": 1})

    asyncio.run(work())
    assert paid(tenant) == [1, 1]


def test_a_call_and_its_client_outlive_a_crash(site, gate):
    server = site.server().start()
    tenant = site.tenant(server, private_hosts="127.0.0.1")
    refund_tool(tenant, behave={"hold": gate.name})
    tenant.tool("pay", "POST")
    agent = tenant.key(scopes=["call"])
    gated = result(agent, "tools/call", AT_ONCE, name="pay")["structuredContent"]
    cut_off = in_background(pay, agent, {"Prefer": "wait=20"})
    gate.wait_arrived()
    server.kill()
    with pytest.raises(httpx.HTTPError):
        cut_off.result()
    server = site.server().start()
    agent, admin, patient = agent.on(server), tenant.admin.on(server), {"Prefer": "wait=20"}
    assert pay(agent, patient)["structuredContent"]["outcome"] == "unknown"
    ok(admin.approve(gated["run_id"]))
    assert result(agent, "tools/call", patient, name="pay")["structuredContent"]["ok"]
    assert len(tenant.tool_calls()) == 2


@both_eras
@pytest.mark.parametrize(
    ("action", "content", "expected"),
    [
        ("accept", {"confirm": True}, '"ok":true'),
        ("accept", {"confirm": False}, "declined"),
        ("decline", None, "declined"),
        ("cancel", None, "pending"),
    ],
)
@pytest.mark.once
def test_the_user_confirms_in_the_client(tenant, mode, action, content, expected):
    refund_tool(tenant, rules=[CONFIRM])
    questions = []

    async def ask_user(context, params):
        questions.append(params.message)
        return ElicitResult(action=action, content=content)

    token, wait = client_token(tenant, "s", scopes=["call"]), 1 if action == "cancel" else 20
    input, headers = {"amount": 60, "order_id": "a\u202eb"}, {"Prefer": f"wait={wait}"}
    done = use(token, mode, "refund", input, headers, elicitation_callback=ask_user)
    assert expected in done.content[0].text
    assert len(questions) == 1 and "60" in questions[0] and "a\\u202eb" in questions[0]
    assert paid(tenant) == ([60] if "ok" in expected else [])


def test_nothing_that_the_model_sees_or_writes_confirms_a_call(tenant, agent):
    refund_tool(tenant, rules=[CONFIRM])
    waiting = pay(agent, amount=60)["structuredContent"]
    assert waiting["needs"] == ["confirm"]
    yes = {"confirm": {"action": "accept", "content": {"confirm": True}}}
    assert pay(agent, amount=60, inputResponses=yes)["structuredContent"] == waiting
    other = tenant.key("other", scopes=["call"])
    theirs = pay(other, amount=60, capabilities={"elicitation": {}})["requestState"]
    for ticket in waiting["run_id"], waiting["tool_call_id"], theirs, 7:
        forged = post(agent, "tools/call", name="refund", inputResponses=yes, requestState=ticket)
        assert ok(forged)["error"]["code"] == -32602
    assert paid(tenant) == []


def test_a_client_with_tasks_polls_for_the_outcome(tenant, agent):
    refund_tool(tenant, requires_approval=True)
    tasks = {"capabilities": {"extensions": {f"{META}tasks": {}}}}
    id = pay(agent, ANN, **tasks)["taskId"]
    assert result(agent, "tasks/get", ANN, taskId=id, **tasks)["status"] == "working"
    for stranger in (agent, {"Relay-User-Id": "bob"}), (tenant.key("other", scopes=["call"]), ANN):
        for method in "tasks/get", "tasks/cancel":
            assert "error" in ok(post(stranger[0], method, stranger[1], taskId=id, **tasks))
    ok(tenant.admin.approve(id))
    agent.wait(id)
    done = result(agent, "tasks/get", ANN, taskId=id, **tasks)
    assert done["status"] == "completed" and done["result"]["structuredContent"]["ok"]
    second = until(lambda: pay(agent, ANN, **tasks).get("taskId"), "a new call")
    result(agent, "tasks/cancel", ANN, taskId=second, **tasks)
    assert result(agent, "tasks/get", ANN, taskId=second, **tasks)["status"] == "cancelled"
    assert paid(tenant) == [1]


def test_a_task_of_the_version_with_a_handshake_has_a_result_to_wait_for(tenant, agent):
    refund_tool(tenant, requires_approval=True)

    def rpc(method, **params):
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return ok(agent.post(PATH, body))["result"]

    id = rpc("tools/call", name="refund", arguments={"amount": 1}, task={})["task"]["taskId"]
    outcome = in_background(rpc, "tasks/result", taskId=id)
    ok(tenant.admin.approve(id))
    assert outcome.result()["structuredContent"]["ok"]
    assert rpc("tasks/get", taskId=id)["status"] == "completed"


def test_a_refusal_by_a_limit_is_a_result_that_the_model_can_read(tenant, agent):
    refund_tool(tenant)
    tenant.configure(rate_limit_per_minute=1)
    assert [pay(agent)["structuredContent"].get("code") for _ in "ab"] == [None, "rate_limited"]


@pytest.mark.once
def test_only_the_right_caller_from_the_right_page_gets_in(tenant, outsider, agent):
    refund_tool(tenant)
    tenant.skill("theirs")
    token, listing = client_token(tenant, "s", scopes=["call"]), {"method": "tools/list"}
    assert refusal(post(Client(tenant.url, None), **listing))[0] == 401
    assert refusal(post(tenant.chat, **listing))[0] == 403
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    assert refusal(token.post("/v1/mcp/theirs", ping))[0] == 403
    assert result(outsider.admin, **listing)["tools"] == []
    assert refusal(post(token, "tools/call", {"Relay-User-Id": "bob"}, name="refund"))[0] == 403
    rebound = {"Origin": "http://evil.example", "Host": "evil.example"}
    for headers in rebound, {"Origin": "http://evil.example"}, {"Origin": "null"}:
        assert refusal(post(agent, headers=headers, **listing))[0] == 403
    tenant.save("apps", name="default", allowed_origins=["https://shop.example"])
    for origin in tenant.url, "https://shop.example":
        assert result(agent, headers={"Origin": origin}, **listing)["tools"]
    assert agent.get(PATH).status_code == token.get(PATH).status_code == 405


@pytest.mark.once
def test_a_malformed_message_gets_the_protocols_error(tenant, agent):
    ping = {"jsonrpc": "2.0", "id": 1, "method": "ping"}
    refund_tool(tenant)
    for response, status, code in [
        (agent.post(PATH, b"{"), 400, -32700),
        (agent.post(PATH, [ping]), 400, -32600),
        (agent.post(PATH, ping | {"id": None}), 400, -32600),
        (agent.post(PATH, ping | {"params": []}), 400, -32600),
        (agent.post(PATH, ping, headers={"Mcp-Session-Id": "x"}), 404, -32600),
        (agent.post(PATH, ping, headers={"MCP-Protocol-Version": "1999"}), 400, -32022),
        (agent.post(PATH, ping, headers={"MCP-Protocol-Version": "2026-07-28"}), 400, -32602),
        (post(agent, "tools/call", {"Mcp-Name": "other"}, name="refund"), 400, -32020),
        (post(agent, "tools/call", name="refund", arguments=[]), 200, -32602),
        (post(agent, "tasks/get", taskId="x"), 400, -32021),
        (post(agent, "prompts/list"), 404, -32601),
    ]:
        assert ok(response, status)["error"]["code"] == code
    claims = {"Relay-Claims": json.dumps([1])}
    assert refusal(post(agent, "tools/call", claims, name="refund")) == (400, "invalid_body")


@pytest.mark.once
def test_a_skills_page_shows_its_address(tenant):
    skill = tenant.row.skills.get(name="helper")
    page = Visitor.member(tenant, "admin").get(f"/admin/skills_app/skill/{skill.pk}/mcp/")
    assert page.html.count(tenant.url + PATH) == 5


@pytest.mark.once
def test_mangled_messages_are_answered_or_refused(tenant):
    outcomes = {case() for case in mcp_messages.cases(tenant, random.Random(1), 150)}
    assert {"accepted", "-32600", "-32602"} <= outcomes
