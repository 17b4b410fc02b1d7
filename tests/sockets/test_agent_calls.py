"""A connected agent's tool calls, and the usage that it reports."""

import json

import pytest

from runs_app.models import Run
from runs_app.store.agent_calls import MAX_CALLS
from tests.support.client import Client, ok, refusal
from tests.support.pages import Visitor
from tests.support.policies import CONFIRM, client_token, confirm, paid, refund_tool
from tests.support.sockets import Agent, run_id, tokens
from tests.support.sse import shown_text
from tests.support.waiting import in_background, until

REVIEW = {"when": "input.amount > 500", "then": "review"}
MILLION = {"tokens_in": 1_000_000, "tokens_out": 0}


@pytest.fixture
def token(tenant):
    refund_tool(tenant, rules=[CONFIRM, REVIEW])
    return tenant.save("agents", agent_id="bot", kind="connected", skills=["helper"])["token"]


def begin(app, bot, thread="t", **fields):
    event_id = app.event(thread_id=thread, **fields)
    assert bot.take()["event_id"] == event_id
    return event_id


def pause(tenant, app, bot, thread="t", amount=60, **fields):
    """An event whose call waits for its user, as a reply that `confirm` takes."""
    bot.call(event_id := begin(app, bot, thread, **fields), "a", "refund", amount=amount)
    assert app.until("awaiting_approval")[-1]["needs"][0] == "confirm"
    run = tenant.chat.wait(run_id(event_id), "awaiting_approval")
    return event_id, run | {"run_id": run["id"]}


def test_a_call_is_for_the_events_user_whatever_the_frame_says(tenant, app, bot):
    deny = {"when": "input.amount > claims.most", "then": "deny", "message": "Too much."}
    refund_tool(tenant, bind={"customer_id": "user.id"}, rules=[deny], user_token="shop")
    app.event(user_id="ann", claims={"most": 10}, user_tokens={"shop": "anns-own-token"})
    event = bot.take()
    [tool] = event["tools"]
    assert (event["user_id"], tool["name"]) == ("ann", "refund")
    assert "customer_id" not in tool["input_schema"]["properties"]
    forged = {"user_id": "bob", "claims": {"most": 99}, "user_tokens": {"shop": "bobs-own-token"}}
    asked = {"event_id": event["event_id"], "name": "refund", **forged}
    bot.send("tool_call", **asked, call_id="a", input={"amount": 11})
    assert bot.result()["output"] == {"error": "Too much.", "denied": True}
    bot.send("tool_call", **asked, call_id="b", input={"amount": 5, "customer_id": "bob"})
    result = bot.result()
    assert (result["call_id"], result["is_error"]) == ("b", False)
    assert tenant.tool_bodies() == [{"amount": 5, "customer_id": "ann"}]
    assert "anns-own-token" in json.dumps(tenant.tool_calls())
    assert not any(secret in json.dumps([event, result]) for secret in ("anns-own", "most"))


def test_a_call_id_has_one_effect_and_one_input(dial, tenant, token, app, bot):
    event_id, run = pause(tenant, app, bot)
    bot.call(event_id, "a", "refund", amount=61)
    assert bot.result()["refused"] == "idempotency_conflict"
    bot.close()
    Run.objects.filter(parent=run["id"]).update(created_at="2020-01-01T00:00Z")
    ok(confirm(tenant.chat, run))
    again = dial(Agent, tenant.url, token)
    first = again.result()
    again.call(event_id, "a", "refund", amount=60)
    assert again.result() == first and first["output"]["ok"]
    again.reply(event_id)
    assert app.ending()["reply"] == "Done."
    assert paid(tenant) == [60]


def test_the_user_confirms_on_their_own_run_and_then_staff_decide(tenant, bot):
    body = {"session_id": "s", "user_id": "ann", "agent": "bot"}
    ann = Client(tenant.url, ok(tenant.admin.post("/v1/client-tokens", body), 201)["token"])
    sending = in_background(ann.post, "/v1/sessions/s/messages", {"prompt": "My kettle broke."})
    bot.say(event_id := bot.take()["event_id"], "One moment. ")
    bot.call(event_id, "a", "refund", amount=600)
    reply = ok(sending.result())
    [pending] = reply["pending_approvals"]
    assert (reply["finish_reason"], pending["needs"]) == ("tool_calls", ["confirm", "review"])
    assert refusal(confirm(client_token(tenant, "t", "bob"), reply))[0] == 404
    ok(confirm(ann, reply, tool_call_id=pending["tool_call_id"]))
    assert ann.wait(reply["run_id"], "awaiting_approval")["pending_approvals"][0]["needs"] == [
        "review"
    ]
    page = Visitor.member(tenant, "reviewer").get(f"/review/{pending['tool_call_id']}/")
    assert "My kettle broke." in page.html and "<dd>bot</dd>" in page.html
    ok(tenant.admin.approve(reply["run_id"], input={"amount": 40}))
    assert bot.result()["is_edited"]
    bot.say(event_id, "Paid.")
    bot.reply(event_id, "Paid.")
    events = ann.follow(reply["run_id"]).finish()
    assert [each.name for each in events if each.name != "tool_awaiting_approval"][:5] == [
        *("text_delta", "tool_call", "approval_decided", "tool_result", "text_delta")
    ]
    assert shown_text(events) == "Paid."
    assert ann.run(reply["run_id"])["tool_calls"][0]["output"]["ok"] and paid(tenant) == [40]


def test_a_queued_run_shows_its_agents_calls(tenant, bot):
    body, key = {"prompt": "Hello", "agent": "bot"}, {"Idempotency-Key": "k"}
    assert ok(tenant.chat.post("/v1/runs", body, headers=key), 202)["tool_calls"] == []
    bot.call(bot.take()["event_id"], "a", "refund", amount=1)
    output = bot.result()["output"]
    again = ok(tenant.chat.post("/v1/runs", body, headers=key), 202)
    assert [each["output"] for each in again["tool_calls"]] == [output]


def test_use_chat_answers_the_call_and_gets_the_rest(tenant, bot):
    def post(message):
        body = {"id": "chat", "agent": "bot", "messages": [message]}
        lines = tenant.chat.http.post("/v1/ui/chat", json=body).text.splitlines()
        return [json.loads(line[6:]) for line in lines if line.startswith("data: {")]

    asking = in_background(post, {"role": "user", "parts": [{"type": "text", "text": "Hi"}]})
    bot.call(event_id := bot.take()["event_id"], "a", "refund", amount=60)
    [request] = [each for each in asking.result() if each["type"] == "tool-approval-request"]
    approval = {"id": request["approvalId"], "approved": True}
    part = {"type": "tool-refund", "state": "approval-responded", "approval": approval}
    answering = in_background(post, {"role": "assistant", "parts": [part]})
    assert bot.result()["output"]["ok"]
    bot.reply(event_id)
    chunks = answering.result()
    assert "tool-output-available" in [each["type"] for each in chunks]
    assert [each["delta"] for each in chunks if "delta" in each] == ["Done."]


def test_a_waiting_event_holds_neither_its_thread_nor_a_slot(tenant, app, bot):
    tenant.configure(max_active_runs=1)
    first, run = pause(tenant, app, bot)
    second = begin(app, bot)
    bot.say(first, "Still ", "here.")  # These wait for the thread, and must not block the socket.
    bot.call(second, "a", "refund", amount=1)
    assert bot.result()["event_id"] == second
    ok(confirm(tenant.chat, run))
    until(lambda: paid(tenant) == [1, 60], "a call with no free slot")
    assert bot.unread() == []
    bot.reply(second)
    assert bot.result()["event_id"] == first
    assert tokens(app.until("token")) == ["Still here."]
    bot.reply(first, "Paid.")
    assert app.ending()["reply"] == "Paid."


@pytest.mark.parametrize("how", ["cancel", "edit", "reply", "erase"])
def test_an_events_end_cancels_its_waiting_call(tenant, app, bot, how):
    event_id, run = pause(tenant, app, bot)
    if how == "cancel":
        app.send("cancel", event_id=event_id)
    elif how == "edit":
        app.offer(replaces=event_id)
    elif how == "reply":
        bot.reply(event_id)
    else:
        tenant.admin.request("DELETE", f"/v1/sessions/{run['session_id']}")
    assert tenant.admin.wait(run["id"])["pending_approvals"] == []
    assert Run.objects.get(parent=run["id"]).status == "cancelled"
    assert bot.result()["is_error"]
    assert refusal(confirm(tenant.admin, run))[0] == 409
    bot.call(event_id, "b", "refund", amount=1)
    assert bot.result()["refused"] == "event_not_found" and paid(tenant) == []


def test_an_edit_leaves_the_calls_of_earlier_events_alone(tenant, app, bot):
    first, run = pause(tenant, app, bot)
    bot.reply(second := begin(app, bot))
    app.ending()
    bot.call(first, "b", "refund", amount=70)
    app.until("awaiting_approval")
    app.event(replaces=second)
    assert len(tenant.chat.run(run["id"])["pending_approvals"]) == 2


def test_a_deleted_agents_call_never_runs(tenant, app, bot):
    _, run = pause(tenant, app, bot)
    tenant.admin.request("DELETE", "/v1/agents/bot")
    confirm(tenant.chat, run)
    assert app.ending()["code"] == "AGENT_OFFLINE" and paid(tenant) == []


def test_nobody_else_can_call_or_report_for_an_event(dial, tenant, outsider, app, bot):
    event_id = begin(app, bot)
    for owner, name in (tenant, "rival"), (outsider, "bot"):
        refund_tool(owner)
        made = owner.save("agents", agent_id=name, kind="connected", skills=["helper"])
        other = dial(Agent, tenant.url, made["token"])
        other.call(event_id, "a", "refund", amount=1)
        assert other.result()["refused"] == "event_not_found"
        other.send("usage", event_id=event_id, model="gpt-5", **MILLION)
        assert other.next()["cause"] == "event_not_found"
    tenant.save("tools", name="other", http={"method": "GET", "url": tenant.tool_url("other")})
    bot.call(event_id, "a", "other")
    assert bot.result()["output"] == {"error": "There is no tool named other."}
    assert tenant.tool_calls() == outsider.tool_calls() == tenant.admin.list("/v1/usage") == []


@pytest.mark.once
def test_one_event_makes_a_bounded_number_of_calls(tenant, app, bot):
    bot.call(event_id := begin(app, bot), "a", "refund", amount=1)
    bot.result()
    copy = vars(Run.objects.get(parent=run_id(event_id))) | {"idempotency_key": None}
    fields = {name: value for name, value in copy.items() if name[0] != "_"}
    Run.objects.bulk_create(Run(**fields | {"id": f"{copy['id']}{n}"}) for n in range(1, MAX_CALLS))
    bot.call(event_id, "b", "refund", amount=2)
    assert bot.result()["refused"] == "rate_limited"
    bot.call(event_id, "a", "refund", amount=1)
    assert bot.result()["output"]["ok"] and paid(tenant) == [1]


def test_reported_usage_is_priced_once_and_uses_up_the_budget(tenant, app, bot):
    tenant.configure(budget_usd=2)
    event_id, run = pause(tenant, app, bot)
    report = {"event_id": event_id, "model": "openai:gpt-5", **MILLION}
    for _ in range(2):
        bot.send("usage", **report, usage_id="one")
    bot.say(event_id, "Hi")
    bot.send("usage", **report | {"model": "home-made"})
    bot.reply(event_id, "Hi")
    assert app.ending()["metadata"]["tokens_used"] == 2_000_000
    usage = tenant.chat.run(run["id"])["usage"]
    assert (usage["cost_usd"], usage["reported"]) == (1.25, True)
    assert bot.result()["is_error"]
    for id in "one", "two":  # The event has ended, and the first is a repeat.
        bot.send("usage", **report, usage_id=id)
    assert bot.unread() == []
    rows = {row["model"]: row for row in tenant.admin.list("/v1/usage")}
    assert rows["openai:gpt-5"]["reported_cost_usd"] == rows["openai:gpt-5"]["cost_usd"] == 2.5
    assert rows["home-made"]["unpriced_tokens"] == 1_000_000
    assert app.offer()["cause"] == "quota_exceeded"
    admin = Visitor.member(tenant, "admin")
    assert "no price is known" in admin.get(f"/admin/runs_app/run/{run['id']}/change/").html
    assert "1,000,000 tokens with no price" in admin.get("/admin/usage/").html


def test_tokens_around_a_usage_frame_all_arrive(app, bot):
    bot.say(event_id := begin(app, bot), "One ")
    bot.send("usage", event_id=event_id, model="gpt-5", tokens_in=1, tokens_out=1)
    bot.say(event_id, "two")
    bot.reply(event_id, "One two")
    assert "".join(tokens(app.finish())) == "One two"


@pytest.mark.once
def test_a_bad_usage_frame_is_refused_by_its_field(tenant, app, bot):
    report = {"event_id": begin(app, bot), "model": "gpt-5", **MILLION}
    bad = [("tokens_in", each) for each in (-1, 1.5, True, "1", None, 10**30)]
    for field, value in [*bad, ("model", ""), ("model", "a b"), ("usage_id", 5)]:
        bot.send("usage", **report | {field: value})
        assert field in bot.next()["error"]
    assert tenant.admin.list("/v1/usage") == []
