"""`POST /v1/calls`, and what holds for a call from outside through any door."""

from datetime import timedelta

import httpx
import pytest
from django.utils import timezone

from runs_app.models import Run
from runs_app.store.call_repeats import MAX_WAITING
from tests.support.client import ok, refusal
from tests.support.pages import Visitor
from tests.support.policies import CONFIRM, client_token, paid, refund_tool
from tests.support.waiting import in_background, until

FORBIDDEN = (403, "forbidden")


def send(caller, tool, input=None, key=None, **fields):
    body = {"skill": "helper", "tool": tool, "input": input or {}, **fields}
    return caller.post("/v1/calls", body, headers={"Idempotency-Key": key} if key else None)


def call(*args, **fields):
    return ok(send(*args, **fields))


def output(run):
    return run["tool_calls"][0]["output"]


@pytest.fixture
def agent(tenant):
    return tenant.key("planner", scopes=["call"])


def test_a_call_runs_under_its_policy_and_is_in_the_audit_log(tenant, agent):
    rule = {"when": "input.amount > claims.most", "then": "deny", "message": "Too much."}
    refund_tool(tenant, bind={"customer_id": "user.id"}, rules=[rule])
    who = {"user_id": "ann", "claims": {"most": 10}}
    run = call(agent, "refund", {"amount": 5, "customer_id": "bob"}, **who)
    assert (run["status"], output(run)["ok"]) == ("done", True)
    assert [step["type"] for step in run["steps"]][:2] == ["tool_call", "tool_result"]
    denied = call(agent, "refund", {"amount": 11}, **who)
    assert output(denied) == {"error": "Too much.", "denied": True}
    assert tenant.tool_bodies() == [{"amount": 5, "customer_id": "ann"}]
    assert tenant.model_requests() == []


def test_each_scope_opens_its_own_door_only(tenant, agent):
    refund_tool(tenant, rules=[CONFIRM])
    tenant.skill("other")
    assert refusal(send(tenant.chat, "refund")) == refusal(agent.send("Hello")) == FORBIDDEN
    assert refusal(send(agent, "refund", skill="other")) == (404, "tool_not_found")
    assert refusal(send(agent, "refund", userId="ann")) == (400, "invalid_body")
    tenant.chat.say("Hello")
    id = call(agent, "refund", {"amount": 60})["id"]
    assert [run["id"] for run in agent.list("/v1/runs")] == [id]
    assert refusal(agent.approve(id)) == FORBIDDEN
    assert refusal(agent.post(f"/v1/runs/{id}/confirm", {"accept": True})) == FORBIDDEN
    ok(tenant.chat.post(f"/v1/runs/{id}/confirm", {"accept": True}))
    assert output(agent.wait(id))["ok"]


def test_a_client_token_calls_as_its_own_user_in_its_own_skills(tenant):
    refund_tool(tenant, bind={"customer_id": "user.id"})
    tenant.skill("other", toolNames=["refund"])
    assert refusal(send(client_token(tenant, "s"), "refund")) == FORBIDDEN
    token = client_token(tenant, "s", scopes=["call"])
    for other in {"user_id": "bob"}, {"session_id": "t"}, {"skill": "other"}, {"claims": {"a": 1}}:
        assert refusal(send(token, "refund", {"amount": 1}, **other)) == FORBIDDEN
    assert call(token, "refund", {"amount": 1})["session_id"] == "s"
    assert tenant.tool_bodies() == [{"amount": 1, "customer_id": "ann"}]
    assert refusal(tenant.chat.post("/v1/client-tokens", {"scopes": ["call"]})) == FORBIDDEN


def test_calls_and_messages_of_one_session_do_not_hold_each_other_up(tenant, agent, gate):
    tenant.tool("slow", behave={"hold": gate.name})
    tenant.tool("pay", "POST")
    waiting = call(agent, "pay", session_id="main")
    assert waiting["status"] == "awaiting_approval"
    slow = [in_background(call, agent, "slow", {"n": n}, session_id="main") for n in range(3)]
    until(lambda: len(tenant.tool_calls("slow")) == 3, "three calls at once")
    tenant.chat.say("Hello", on_busy="reject")
    ok(tenant.admin.approve(waiting["id"]))
    assert output(agent.wait(waiting["id"]))["ok"]
    gate.open()
    assert [each.result()["status"] for each in slow] == ["done"] * 3


@pytest.mark.parametrize("session", [{}, {"session_id": "s"}], ids=["default", "named"])
def test_a_session_remembers_what_was_read_and_spent(tenant, agent, session):
    tenant.tool("read_mail")
    refund_tool(
        tenant,
        rules=[{"when": "'read_mail' in session.tools", "then": "review"}],
        limits=[{"max": 3, "per": "session"}],
    )
    ann, bob = {"user_id": "ann", **session}, {"user_id": "bob"}
    calls = [in_background(call, agent, "refund", {"amount": n}, **ann) for n in range(6)]
    assert sum("denied" in output(each.result()) for each in calls) == len(paid(tenant)) == 3
    assert call(agent, "refund", {"amount": 1}, **bob)["status"] == "done"
    call(agent, "read_mail", **bob)
    assert call(agent, "refund", {"amount": 1}, **bob)["status"] == "awaiting_approval"


def test_an_idempotency_key_gives_one_effect(tenant, agent):
    refund_tool(tenant)
    calls = [in_background(call, agent, "refund", {"amount": 1}, key="a") for _ in range(4)]
    assert len({each.result()["id"] for each in calls}) == 1
    assert refusal(send(agent, "refund", {"amount": 2}, key="a"))[0] == 409
    call(agent, "refund", {"amount": 1}, key="b")
    tenant.skill(toolNames=[])
    assert call(agent, "refund", {"amount": 1}, key="a")["id"] == calls[0].result()["id"]
    assert paid(tenant) == [1, 1]


def test_equal_calls_wait_as_one_and_a_later_one_is_new(tenant, agent):
    tenant.tool("pay", "POST")
    calls = [in_background(call, agent, "pay", user_id="ann") for _ in range(6)]
    [id] = {each.result()["id"] for each in calls}
    others = [call(agent, "pay", user_id="bob"), call(agent, "pay", user_id="ann", key="own")]
    assert len(tenant.admin.list("/v1/approvals")) == len({id, *(r["id"] for r in others)}) == 3
    ok(tenant.admin.approve(id))
    agent.wait(id)
    assert call(agent, "pay", user_id="ann")["status"] == "awaiting_approval"
    assert len(tenant.tool_calls()) == 1


def test_a_retry_after_a_time_out_gets_the_first_calls_outcome(tenant, agent, gate):
    refund_tool(tenant, behave={"hold": gate.name})
    body = {"skill": "helper", "tool": "refund", "input": {"amount": 1}}
    with pytest.raises(httpx.ReadTimeout):
        agent.http.post("/v1/calls", json=body, timeout=httpx.Timeout(10, read=0.3))
    gate.wait_arrived()
    [first] = agent.list("/v1/runs")
    gate.open()
    agent.wait(first["id"])
    assert call(agent, "refund", {"amount": 1})["id"] == first["id"]
    assert paid(tenant) == [1]
    assert call(agent, "refund", {"amount": 1})["id"] != first["id"]
    assert paid(tenant) == [1, 1]


def test_a_waiting_call_ends_when_its_key_loses_the_scope(tenant):
    tenant.tool("pay", "POST")
    both = tenant.key("both", scopes=["chat", "call"])
    id = call(both, "pay")["id"]
    tenant.save("api-keys", name="both", scopes=["chat"])
    assert tenant.admin.wait(id)["status"] == "cancelled"


def test_the_reviewer_sees_who_asked_and_what_came_before(tenant, agent):
    tenant.tool("read_mail")
    tenant.tool("pay", "POST")
    tenant.chat.say("Please pay my bill.")
    call(agent, "read_mail", {"folder": "bills-of-may"}, session_id="main")
    run = call(agent, "pay", session_id="main")
    Run.objects.filter(pk=run["id"]).update(client_name="<b>Boss</b>")
    page = Visitor.member(tenant, "reviewer").get(
        f"/review/{run['tool_calls'][0]['tool_call_id']}/"
    )
    for text in "planner", "&lt;b&gt;Boss", "Please pay my bill.", "bills-of-may":
        assert text in page.html
    [approval] = tenant.admin.list("/v1/approvals")
    assert approval["asked_by"]["key"] == "planner"


def test_a_key_reaches_only_its_own_calls(tenant, agent):
    tenant.tool("pay", "POST")
    other, asked = tenant.key("other", scopes=["call"]), {"key": "a", "session_id": "s"}
    id = call(agent, "pay", **asked)["id"]
    assert other.list("/v1/runs") == []
    for response in other.get(f"/v1/runs/{id}"), other.post(f"/v1/runs/{id}/cancel"):
        assert refusal(response) == (404, "run_not_found")
    assert call(other, "pay", **asked)["id"] == id  # A retry is recognised after a change of keys.


def test_sessions_with_only_calls_are_not_listed_as_chats(tenant, agent):
    tenant.tool("read_mail")
    for session in None, "calls", "both":
        call(agent, "read_mail", session_id=session, user_id="ann")
    tenant.chat.say("Hello", "both", user_id="ann")
    ok(tenant.chat.put("/v1/sessions/unused", {}), 201)
    assert [each["id"] for each in tenant.chat.list("/v1/sessions")] == ["unused", "both"]
    assert ok(tenant.chat.get("/v1/sessions/calls"))["user_id"] == "ann"


def test_a_value_for_a_bound_parameter_does_not_make_a_second_call(tenant, agent):
    refund_tool(tenant, requires_approval=True, bind={"customer_id": "user.id"})
    inputs = [{"amount": 1}, {"amount": 1, "customer_id": "ann"}, {"customer_id": 7, "amount": 1}]
    assert len({call(agent, "refund", each, user_id="ann")["id"] for each in inputs}) == 1


def test_an_idempotency_key_outlasts_a_wait_of_days(tenant, agent):
    tenant.tool("pay", "POST")
    id, long_ago = call(agent, "pay", key="a")["id"], timezone.now() - timedelta(days=3)
    Run.objects.filter(pk=id).update(created_at=long_ago)
    assert call(agent, "pay", key="a")["id"] == id
    ok(tenant.admin.approve(id))
    agent.wait(id)
    assert output(call(agent, "pay", key="a"))["ok"]
    Run.objects.filter(pk=id).update(finished_at=long_ago)
    assert call(agent, "pay", key="a")["id"] != id


@pytest.mark.once
def test_one_session_cannot_fill_the_inbox(tenant, agent):
    tenant.tool("pay", "POST")
    tenant.configure(rate_limit_per_minute=1000)
    ids = [call(agent, "pay", {"n": n})["id"] for n in range(MAX_WAITING)]
    assert "already waiting" in output(call(agent, "pay"))["error"]
    assert call(agent, "pay", {"n": 0})["id"] == ids[0]
    assert call(agent, "pay", user_id="ann")["status"] == "awaiting_approval"
    ok(tenant.admin.reject(ids[0]))
    agent.wait(ids[0])
    assert call(agent, "pay")["status"] == "awaiting_approval"


@pytest.mark.once
def test_no_spelling_of_a_bound_parameter_reaches_the_tool(tenant, agent):
    fields = {"amount": {}, "customer_id": {}, "payer": {"properties": {"id": {}, "name": {}}}}
    schema = {"type": "object", "properties": fields}
    refund_tool(tenant, input_schema=schema, bind={"customer_id": "user.id", "payer.id": "user.id"})
    spellings = {f"customer_id.{n}": "bob" for n in range(10_000)}
    input = {"amount": 1, "payer": {"ID": "bob", "id": "bob", "name": "B"}, **spellings}
    call(agent, "refund", input, user_id="ann")
    payer = {"id": "ann", "name": "B"}
    assert tenant.tool_bodies() == [{"amount": 1, "customer_id": "ann", "payer": payer}]
