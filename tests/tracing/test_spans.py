"""What a run's trace holds, and how it joins the traces of callers, tools and agents."""

import contextlib
import json

import pytest

from runs_app.models import Approval, Run
from tests.connectors.conftest import mcp, remote  # noqa: F401 (fixtures)
from tests.support.client import ok
from tests.support.collector import Parent
from tests.support.connectors import connect
from tests.support.policies import answering, client_token, lookup_tool, refund_tool
from tests.support.providers import LLAMA, add_openai, set_policy, take_down
from tests.support.scripts import script, together, use
from tests.support.sockets import Agent, App, run_id

DONE = {"text": "Over and out."}
LOOKUPS = {"order": {"tool": "get_order"}}


def test_a_turn_has_a_span_for_each_step_and_no_content(tenant, collector):
    lookup_tool(tenant, behave=answering({"owner": "fact-marker"}))
    rules = [{"when": "input.amount > 50", "then": "deny", "message": "rule-marker"}]
    refund_tool(tenant, lookups=LOOKUPS, rules=rules, behave={"key": "query-marker"})
    tenant.tool("broken", behave={"status": 404})
    calls = together(
        use("refund", amount=5, order_id="input-marker"),
        use("refund", amount=99),
        use("broken"),
        use("name-marker"),
    )
    parent = Parent()
    headers = parent.headers | {"tracestate": "shop=1", "baggage": "a=baggage-marker"}
    prompt = script(calls, {"text": "answer-marker"})
    reply = tenant.chat.say(prompt, "session-marker", user_id="user-marker", headers=headers)

    trace = collector.trace(reply["run_id"])
    root, chats, usage = trace.root, trace.all("chat "), reply["usage"]
    assert "-marker" not in trace and tenant.marker not in trace
    assert (root.name, root.state) == ("invoke_agent helper", "shop=1") and parent.is_parent_of(
        root
    )
    assert {span["relay.tenant"] for span in trace.spans} == {tenant.slug}
    assert root.resource["service.name"] == "desk" and collector.headers["x-team"] == "blue"
    assert root.resource["deployment.environment.name"] == "staging"
    assert [span["gen_ai.response.finish_reasons"] for span in chats] == [["tool_call"], ["stop"]]
    assert (chats[0].name, chats[0].kind) == (f"chat {reply['model']}", "CLIENT")
    assert chats[0]["gen_ai.provider.name"] == "anthropic"
    assert sum(span["gen_ai.usage.output_tokens"] for span in chats) == usage["tokens_out"] > 0
    assert root["relay.cost_usd"] == usage["cost_usd"] > 0

    tools = [span for span in trace.all("execute_tool") if span.parent == root.id]
    assert [(s.name, s["relay.policy.verdict"], s.get("error.type")) for s in tools] == [
        ("execute_tool refund", "allow", None),
        ("execute_tool refund", "deny", "denied"),
        ("execute_tool broken", "allow", "404"),
        ("execute_tool unknown", "refuse", "refused"),
    ]
    lookups = trace.all("execute_tool get_order")
    assert {span.parent for span in lookups} == {tools[0].id, tools[1].id}
    looked_up = {call["headers"]["traceparent"] for call in tenant.tool_calls("get_order")}
    assert looked_up == {span.traceparent for span in lookups}
    [sent] = [call["headers"] for call in tenant.tool_calls("refund")]
    assert (sent["traceparent"], sent["tracestate"]) == (tools[0].traceparent, "shop=1")
    assert "baggage" not in sent
    assert "get_order" not in str(tenant.chat.run(reply["run_id"]))


@pytest.mark.once
def test_each_retry_and_fallback_has_its_own_span(tenant, collector):
    add_openai(tenant, models=[LLAMA, LLAMA | {"name": "spare"}])
    set_policy(tenant, fallback="spare")
    take_down(tenant, "llama")
    reply = tenant.chat.say("Hi")
    chats = collector.trace(reply["run_id"]).all("chat ")
    facts = ("gen_ai.request.model", "relay.model.attempt", "relay.model.is_fallback")
    assert [(span.is_error, *map(span.get, facts)) for span in chats] == [
        (True, "llama", 1, False),
        (True, "llama", 2, False),
        (False, "spare", 3, True),
    ]
    assert {span["gen_ai.provider.name"] for span in chats} == {"openai"}


@pytest.mark.once
def test_every_http_door_continues_the_callers_trace(tenant, collector):
    tenant.tool("stock")
    caller, said = tenant.key(scopes=["chat", "call"]), {"role": "user", "content": "Hi"}
    shown = {"id": "m", "role": "user", "parts": [{"type": "text", "text": "Hi"}]}
    rpc = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "stock"}}
    bodies = {
        "/v1/runs": {"prompt": "Hi"},
        "/v1/chat/completions": {"model": "helper", "messages": [said]},
        "/v1/ui/chat": {"id": "chat", "messages": [shown]},
        "/v1/calls": {"skill": "helper", "tool": "stock", "input": {}},
        "/v1/mcp/helper": rpc,
    }
    parent = Parent()  # One for all, because the runs of one trace must not share ids either.
    replies = [caller.post(path, body, headers=parent.headers) for path, body in bodies.items()]
    assert [each.text for each in replies if not each.is_success] == []
    traces = [collector.trace(each.headers["X-Run-Id"]) for each in replies]
    assert all(parent.is_parent_of(trace.root) for trace in traces)
    ids = [span.id for trace in traces for span in trace.spans]
    assert len(set(ids)) == len(ids)
    assert [span.name for span in traces[-1].spans] == ["call stock", "execute_tool stock"]

    inner = Parent()
    rpc["params"]["_meta"] = inner.headers
    reply = caller.post("/v1/mcp/helper", rpc, headers=parent.headers)
    assert inner.is_parent_of(collector.trace(reply.headers["X-Run-Id"]).root)


@pytest.mark.once
def test_a_socket_event_passes_its_trace_to_a_connected_agent(tenant, collector):
    token, parent = tenant.save("agents", agent_id="bot", kind="connected")["token"], Parent()
    with (
        contextlib.closing(Agent(tenant.url, token)) as bot,
        contextlib.closing(App(tenant.url, tenant.chat.key)) as app,
    ):
        app.event(**parent.headers)
        event = bot.take()
        bot.send("error", event_id=event["event_id"], error="said-marker", code="code-marker")
        app.ending()
        app.event(traceparent=[1], tracestate={})
        assert parent.trace_id not in bot.take()["traceparent"]
    trace = collector.trace(run_id(event["event_id"]))
    assert parent.is_parent_of(trace.root) and event["traceparent"] == trace.root.traceparent
    assert (trace.root.name, trace.root.is_error) == ("invoke_agent bot", True)
    assert "-marker" not in trace


@pytest.mark.once
def test_a_connected_agents_calls_are_children_of_its_event(tenant, collector):
    lookup_tool(tenant, behave=answering({"owner": "fact-marker"}))
    refund_tool(tenant, lookups=LOOKUPS, rules=[{"when": "input.amount > 50", "then": "review"}])
    token = tenant.save("agents", agent_id="bot", kind="connected", skills=["helper"])["token"]
    with (
        contextlib.closing(Agent(tenant.url, token)) as bot,
        contextlib.closing(App(tenant.url, tenant.chat.key)) as app,
    ):
        id = app.event(user_id="user-marker", **(parent := Parent()).headers)
        bot.take()
        bot.call(id, "id-marker", "refund", amount=60, order_id="input-marker")
        tenant.chat.wait(run_id(id), "awaiting_approval")
        ok(tenant.admin.approve(run_id(id)))
        assert not bot.result()["is_error"]
        bot.send("usage", event_id=id, model="model-marker", tokens_in=7, tokens_out=3)
        bot.reply(id, "answer-marker")
        app.ending()
    event = collector.trace(run_id(id))
    call = collector.trace(Run.objects.get(parent=run_id(id)).pk)
    assert parent.is_parent_of(event.root) and event.all("execute_tool") == []
    assert (call.root.trace_id, call.root.parent) == (parent.trace_id, event.root.id)
    tool = call.one("execute_tool refund")
    assert {span.parent for span in (*call.all("execute_tool get"), call.one("wait app"))} == {
        tool.id
    }
    assert tenant.tool_calls("refund")[0]["headers"]["traceparent"] == tool.traceparent
    assert event.root["gen_ai.usage.input_tokens"] == 7
    assert "-marker" not in event and "-marker" not in call


@pytest.mark.once
def test_mcp_openapi_and_python_tools_get_their_calls_span(tenant, collector, mcp, remote):  # noqa: F811
    operation = {"get": {"operationId": "stock", "responses": {"200": {"description": "Stock"}}}}
    spec = {"openapi": "3.1.0", "info": {"title": "A", "version": "1"}, "paths": {"/x": operation}}
    api = {"baseUrl": tenant.tool_url("api"), "openApiUrl": remote.file(json.dumps(spec))}
    tenant.save("connectors", type="http", id="api", config=api)
    connect(tenant, "mcp", {"url": mcp.url}, requires_approval=False)
    tenant.save("skills", name="helper", connectorIds=["co", "api"], toolNames=["whereabouts"])
    calls = together(use("whereabouts"), use("co_send"), use("api_stock"))
    reply = tenant.chat.say(script(calls, DONE))
    python, over_mcp, over_http = collector.trace(reply["run_id"]).all("execute_tool")
    seen, [sent] = reply["tool_calls"][0]["output"], mcp.calls
    assert (seen["headers"], seen["current"]) == ({"traceparent": python.traceparent}, python.id)
    assert sent["headers"]["traceparent"] == sent["meta"]["traceparent"] == over_mcp.traceparent
    assert tenant.tool_calls("api/x")[0]["headers"]["traceparent"] == over_http.traceparent


def test_a_wait_lasts_until_its_end_however_that_comes(tenant, collector):
    tenant.tool("refund", "POST")
    tenant.tool("hurry", "POST", approval_ttl_s=1)
    tools = {"rejected": "refund", "cancelled": "refund", "erased": "refund", "expired": "hurry"}
    runs = {
        how: tenant.chat.say(script(use(tool), DONE), how)["run_id"] for how, tool in tools.items()
    }
    ok(tenant.admin.reject(runs["rejected"]))
    ok(tenant.chat.cancel(runs["cancelled"]))
    assert tenant.chat.delete("/v1/sessions/erased").is_success
    for how, id in runs.items():
        trace = collector.trace(id)
        wait, approval = trace.one("wait approval"), Approval.objects.get(run=id)
        assert wait.parent == trace.one("execute_tool").id and wait["relay.wait.for"] == ["review"]
        assert wait["relay.wait.outcome"] == how.replace("erased", "cancelled")
        assert wait.start == pytest.approx(approval.created_at.timestamp(), abs=1e-5)
        if how in ("rejected", "expired"):
            assert wait.end == pytest.approx(approval.decided_at.timestamp(), abs=1e-5)
        else:
            assert trace.root["relay.run.status"] == "cancelled"


@pytest.mark.once
def test_the_queue_is_a_wait_too(tenant, collector, gate):
    tenant.chat.queue(script({"hold": gate.name}), session_id="main")
    gate.wait_arrived()
    parent = Parent()
    second, third = (tenant.chat.queue("Hi", parent.headers, session_id="main") for _ in range(2))
    ok(tenant.chat.cancel(third))
    gate.open()
    trace = collector.trace(second)
    assert (
        parent.is_parent_of(trace.root) and trace.one("wait queue").end <= trace.one("chat").start
    )
    assert {span.name for span in collector.trace(third).spans} == {trace.root.name, "wait queue"}


@pytest.mark.once
def test_a_client_tool_waits_and_a_search_of_documents_is_a_retrieval(tenant, collector):
    tenant.skill(client_tools=[{"name": "locate"}], collections=["help"])
    reply = tenant.chat.say(script(use("locate"), DONE))
    result = {"tool_call_id": reply["tool_calls"][0]["tool_call_id"], "output": "result-marker"}
    ok(tenant.chat.post(f"/v1/runs/{reply['run_id']}/tool-results", result))
    trace = collector.trace(reply["run_id"])
    tool = trace.one("execute_tool locate")
    assert (trace.one("wait client").parent, tool["gen_ai.tool.type"]) == (tool.id, "function")
    assert trace.one("retrieval")["relay.collections"] == ["help"] and "-marker" not in trace


@pytest.mark.once
def test_a_malformed_traceparent_is_ignored(tenant, collector):
    id, span = "ab" * 16, "cd" * 8
    values = [
        "x",
        f"ff-{id}-{span}-01",
        f"00-{id}-{'0' * 16}-01",
        f"00-{id}-{span}-01-x",
        "0" * 999,
    ]
    for run in [tenant.chat.queue("Hi", {"traceparent": each}) for each in values]:
        root = collector.trace(run).root
        assert root.parent == "" and root.trace_id != id


@pytest.mark.once
def test_a_browser_may_send_the_header_but_only_a_key_decides_on_sampling(tenant, collector):
    tenant.tool("stock")
    unsampled, prompt = Parent("00"), script(use("stock"), DONE)
    headers = unsampled.headers | {"tracestate": "shop=1"}
    by_key = tenant.chat.say(prompt, headers=headers)
    by_token = client_token(tenant, "chat").say(prompt, "chat", headers=headers)
    root = collector.trace(by_token["run_id"]).root
    assert unsampled.is_parent_of(root) and root.state == ""
    assert collector.of_run(by_key["run_id"]) == []
    sent = [call["headers"] for call in tenant.tool_calls()]
    flags = [(each["traceparent"][-2:], each.get("tracestate")) for each in sent]
    assert flags == [("00", "shop=1"), ("01", None)]

    app = tenant.row.apps.first()
    app.allowed_origins = ["https://shop.example"]
    app.save()
    asked = {
        "Origin": "https://shop.example",
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "traceparent",
    }
    allowed = tenant.chat.request("OPTIONS", "/v1/runs", headers=asked).headers
    assert "traceparent" in allowed["Access-Control-Allow-Headers"]
