"""A backtest says what a proposed policy would have done to the stored calls."""

import asyncio
import itertools
import json

import pytest

from relay_site.admin.base.rendering import url_of
from runs_app.models import ToolCall
from skills_app.tools import checks
from tests.support.client import ok, refusal
from tests.support.configs import SPEC
from tests.support.pages import Visitor
from tests.support.scripts import script, use
from tests.support.waiting import until

SCHEMA = {"type": "object", "properties": {"order": {}, "amount": {"type": "number"}}}
LOOKUPS = {"order": {"tool": "get_order", "input": {"order": "input.order"}}}
sessions = itertools.count()


@pytest.fixture
def refund(tenant):
    """Every order is Ann's. Refunds of over 20 wait for a reviewer."""
    order = {"raw": json.dumps({"owner": "ann"}).encode().hex()}
    tenant.tool("get_order", input_schema=SCHEMA, behave=order)
    settings = {"approval_rule": "input.amount > 20", "lookups": LOOKUPS}
    return tenant.tool("refund", "POST", input_schema=SCHEMA, **settings)["id"]


def ask(tenant, amount, user="ann", tool="refund", **fields):
    prompt = script(use(tool, order="1", amount=amount))
    return tenant.chat.say(prompt, f"s{next(sessions)}", user_id=user, **fields)["run_id"]


def backtest(tenant, tool, **policy):
    result = ok(tenant.admin.post(f"/v1/tools/{tool}/backtest", policy))
    assert result["status"] == "done"
    return result


def runs_in(groups, by):
    return {each[by]: [call["run_id"] for call in each["calls"]] for each in groups}


def test_it_uses_the_stored_facts_and_claims_and_calls_no_tool(tenant, refund):
    good = {"claims": {"verified": True}}
    ask(tenant, 5, **good)
    stranger, spared = ask(tenant, 6, "bob", **good), ask(tenant, 30, **good)
    unverified, invalid = ask(tenant, 7, claims={"verified": False}), ask(tenant, "x")
    ask(tenant, 900, **good)
    erased = ask(tenant, 8, "eve")
    ToolCall.objects.filter(run=erased).update(input={}, evaluation=None)
    tenant.row.runs.filter(pk=erased).update(is_erased=True)  # as retention leaves it
    sent, saved = tenant.tool_calls(), ok(tenant.admin.get(f"/v1/tools/{refund}"))
    rules = [
        {"when": "facts.order.owner != user.id", "then": "deny"},
        {"when": "!claims.verified", "then": "confirm"},
    ]
    result = backtest(tenant, refund, rules=rules, approval_rule="input.amount > 100")
    assert result["summary"] == (
        "Of the last 7 calls, it would have denied this one, spared reviewers this one and "
        "asked the user to confirm this one. It cannot judge 2."
    )
    assert runs_in(result["differences"], "kind") == {
        "denied": [stranger],
        "spared_reviewers": [spared],
        "sent_to_user": [unverified],
    }
    assert result["outcomes"] == {"allow": 2, "confirm": 1, "review": 1, "deny": 1}
    assert list(runs_in(result["not_judged"], "reason").values()) == [[invalid], [erased]]
    assert (tenant.tool_calls(), ok(tenant.admin.get(f"/v1/tools/{refund}"))) == (sent, saved)


@pytest.mark.once
def test_the_saved_policy_gives_the_decisions_that_were_made(tenant, refund):
    limits = [{"sum": "input.amount", "max": 50}, {"max": 5, "per": "tenant", "then": "confirm"}]
    tenant.save("tools", name="refund", limits=limits)
    edit = {"order": "1", "amount": 21}
    for decide in tenant.admin.reject, lambda run: tenant.admin.approve(run, input=edit):
        ok(decide(run := ask(tenant, 40)))
        tenant.chat.wait(run)
    for amount, user in (19.9, "ann"), (9.2, "ann"), (9.1, "ann"), *[(1, "bob")] * 3, (-1, "cy"):
        ask(tenant, amount, user)
    result = backtest(tenant, refund)
    assert (result["differences"], result["not_judged"]) == ([], [])
    assert result["outcomes"] == {"allow": 4, "confirm": 1, "review": 2, "deny": 2}


def test_limits_slide_with_the_stored_times_and_count_earlier_calls(tenant, refund):
    runs = [ask(tenant, 10) for _ in range(4)]
    for run, hour in zip(runs, (1, 2, 3, 9), strict=True):
        call = ToolCall.objects.get(run=run)
        call.evaluation["asked_at"] = f"2020-01-01T0{hour}:00:00Z"
        call.save()
    limits = [{"sum": "input.amount", "max": 20, "window_s": 3 * 3600}]
    rules = [{"when": "now.getHours() == 9", "then": "confirm"}]
    result = backtest(tenant, refund, limits=limits, rules=rules, last=2)
    assert result["calls"] == 2 and result["has_exact_totals"]
    assert runs_in(result["differences"], "kind") == {
        "denied": [runs[2]],
        "sent_to_user": [runs[3]],
    }


@pytest.mark.once
def test_it_does_not_guess_what_was_not_stored(tenant, refund):
    small, large = ask(tenant, 1), ask(tenant, 15)
    too_large = {"when": "input.amount > 10", "then": "deny"}
    other_lookup = {"order": {"tool": "get_order", "input": {"order": "user.id"}}}
    for word, policy in {
        "lookup": {"lookups": other_lookup, "rules": [too_large]},
        "profile": {"rules": [too_large, {"when": "user.tier != 'gold'", "then": "deny"}]},
    }.items():
        result = backtest(tenant, refund, **policy)
        [(reason, runs)] = runs_in(result["not_judged"], "reason").items()
        assert word in reason and runs == [small]
        assert runs_in(result["differences"], "kind") == {"denied": [large]}


@pytest.mark.once
def test_it_runs_in_the_background_for_a_connectors_tool_and_its_results(tenant, outsider):
    tenant.save("connectors", id="co", type="http", config={"baseUrl": tenant.tool_url("co")})
    tenant.skill(connectorIds=["co"])
    run = tenant.chat.say(script(use("call_co", method="GET", path="/a")))["run_id"]
    body = {"rules": [{"when": "output.ok", "then": "deny"}], "background": True}
    route = f"/v1/backtests/{ok(tenant.admin.post('/v1/tools/call_co/backtest', body), 202)['id']}"
    until(lambda: ok(tenant.admin.get(route))["status"] != "running")
    result = ok(tenant.admin.get(route))
    assert (result["done"], runs_in(result["differences"], "kind")) == (1, {"denied": [run]})
    assert refusal(outsider.admin.get(route)) == (404, "backtest_not_found")


@pytest.mark.once
def test_a_policy_that_could_not_be_saved_is_refused(tenant, refund):
    for body in {"rule": []}, {"rules": [{"when": "input.amout > 1", "then": "deny"}]}, {"last": 0}:
        response = tenant.admin.post(f"/v1/tools/{refund}/backtest", body)
        assert refusal(response) == (400, "invalid_body")
        assert list(response.json()["error"]["details"]) == list(body)


@pytest.mark.once
def test_the_editor_backtests_a_connector_and_a_discovered_tool(tenant):
    config = {"baseUrl": tenant.tool_url("co"), "openApiUrl": tenant.tool_url("s", raw=SPEC.hex())}
    tenant.save("connectors", id="co", type="http", config=config)
    tenant.skill(connectorIds=["co"])
    for day in "1", "2":
        tenant.chat.say(script(use("co_rates", day=day)), day)
    tenant.chat.say(script(use("call_co", method="GET", path="/a")))
    admin, address = Visitor.member(tenant), url_of(tenant.row.connectors.get(), "backtest")
    for query, count in ("", 3), ("?name=co_rates", 2):
        url = admin.post(address + query, requires_approval="True").response.json()["url"]
        until(lambda url=url: not admin.get(url).soup.select("[data-running]"))
        assert f"sent these {count} to reviewers" in admin.get(url)


@pytest.mark.once
def test_a_backtest_leaves_to_a_child_only_the_loops_that_may_explode(monkeypatch):
    async def in_child(*job, otherwise):
        return ["child"]

    async def value_of(expression, *, is_alone=True):
        checks.is_alone.set(is_alone)
        return (await checks.values_of([expression], {"input": [1, 2]}, 0))[0]

    monkeypatch.setattr(checks, "_in_child", in_child)
    assert asyncio.run(value_of("input.exists(x, x == 2)")) is True
    assert asyncio.run(value_of("input.exists(x, x == 2)", is_alone=False)) == "child"
    for costly in "input.all(x, input.all(y, x > y))", "input.map(x, input) == []":
        assert asyncio.run(value_of(costly)) == "child"
