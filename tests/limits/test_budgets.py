"""Monthly budgets, reserved before each model call and settled after it, and the usage report."""

from datetime import UTC, datetime
from decimal import Decimal
from functools import partial

import pytest
from django.db.models import Value
from django.db.models.functions import Replace

from runs_app.models import Spend
from tests.support.client import ok, refusal
from tests.support.scripts import script, use
from tests.support.waiting import at_once, until

OUTPUT_PRICE = Decimal(10) / 10**6
LONGEST = {"usage": {"output_tokens": 10**9}}  # the stand-in lowers this to the call's max_tokens


@pytest.fixture
def one_call(new_tenant):
    """A budget that one answer of the greatest length uses up."""
    probe = new_tenant()
    probe.chat.say("Hello")
    return probe.last_request().body["max_tokens"] * OUTPUT_PRICE


def spent(tenant):
    return sum(row["cost_usd"] for row in tenant.admin.list("/v1/usage"))


@pytest.mark.parametrize("cap", ["budget_usd", "operator_budget_usd", "key"])
def test_eight_requests_with_budget_left_for_one_do_not_overspend(new_tenant, one_call, cap):
    tenant = new_tenant(**{} if cap == "key" else {cap: one_call})
    caller = tenant.key(budget_usd=float(one_call)) if cap == "key" else tenant.chat
    responses = at_once(*(partial(caller.send, script(LONGEST), f"s{n}") for n in range(8)))
    refused = [response for response in responses if not response.is_success]
    assert [refusal(response) for response in refused] == [(429, "quota_exceeded")] * 7
    assert refused[0].json()["error"]["type"] == "tenant_quota_error"
    assert len(tenant.model_requests()) == 1
    assert 0 < spent(tenant) <= one_call


def test_calls_wait_for_a_reservation_that_settles_cheaply(new_tenant, one_call):
    tenant = new_tenant(budget_usd=one_call)
    replies = at_once(*(partial(tenant.chat.say, "Hello", f"s{n}") for n in range(5)))
    assert [reply["finish_reason"] for reply in replies] == ["stop"] * 5


def test_the_budget_is_checked_before_each_call_of_a_turn(new_tenant, one_call):
    tenant = new_tenant(budget_usd=one_call)
    tenant.tool("lookup")
    run = tenant.chat.wait(tenant.chat.queue(script({**use("lookup"), **LONGEST}, LONGEST)))
    assert (run["status"], run["error"]["code"]) == ("failed", "quota_exceeded")
    assert len(tenant.model_requests()) == 1


def test_failed_and_cancelled_calls_give_their_reservation_back(new_tenant, one_call, gate):
    tenant = new_tenant(budget_usd=one_call)
    assert tenant.chat.send(script({"fail": {"status": 400}}), "failed").status_code == 502
    run_id = tenant.chat.queue(script({"hold": gate.name, "hold_after": 1}))
    gate.wait_arrived()
    ok(tenant.chat.cancel(run_id))
    assert tenant.chat.say("Hello")["finish_reason"] == "stop"


def test_a_stream_with_no_budget_at_all_is_refused_up_front(new_tenant):
    tenant = new_tenant(budget_usd=0)
    assert refusal(tenant.chat.send("Hello", stream=True)) == (429, "quota_exceeded")
    assert tenant.model_requests() == []


def test_last_months_spending_does_not_count(new_tenant, one_call):
    tenant = new_tenant(budget_usd=one_call)
    tenant.chat.say(script(LONGEST), "a")
    assert refusal(tenant.chat.send("Hello", "b")) == (429, "quota_exceeded")
    this_month = Value(f"{datetime.now(UTC):%Y-%m}")
    long_ago = Replace("account", this_month, Value("2001-01"))
    Spend.objects.filter(tenant=tenant.row).update(account=long_ago)
    assert tenant.chat.say("Hello", "c")["finish_reason"] == "stop"


def test_a_tenants_own_budget_cannot_lift_the_operators(new_tenant):
    tenant = new_tenant(budget_usd=1000, operator_budget_usd=0)
    assert refusal(tenant.chat.send("Hello")) == (429, "quota_exceeded")


def test_one_keys_budget_does_not_stop_another_key(tenant):
    assert refusal(tenant.key(budget_usd=0).send("Hello")) == (429, "quota_exceeded")
    assert tenant.chat.say("Hello")["finish_reason"] == "stop"


def test_usage_is_summed_by_day_model_skill_and_app(tenant, outsider):
    tenant.skill("other")
    step = {"usage": {"input_tokens": 1000, "output_tokens": 100}}
    began = datetime.now(UTC).date().isoformat()
    tenant.chat.say(script(step), "a")
    tenant.chat.say(script(step), "b")
    tenant.chat.say(script(step), "c", modelKey="claude-sonnet-4-6")
    tenant.key(app="mobile").say(script(step), skills=["other"])
    rows = tenant.admin.list("/v1/usage")
    assert {row["day"] for row in rows} <= {began, datetime.now(UTC).date().isoformat()}
    fields = ("model", "skill", "app", "tokens_in", "tokens_out", "cost_usd")
    assert sorted(tuple(row[field] for field in fields) for row in rows) == [
        ("claude-sonnet-4-6", "helper", "default", 1000, 100, pytest.approx(0.0045)),
        ("claude-sonnet-5-6", "helper", "default", 2000, 200, pytest.approx(0.006)),
        ("claude-sonnet-5-6", "other", "mobile", 1000, 100, pytest.approx(0.003)),
    ]
    assert outsider.admin.list("/v1/usage") == []


@pytest.fixture
def crowded(new_tenant, one_call, gate):
    """A tenant with two slots, and a key whose one call holds its budget while five runs wait."""
    tenant = new_tenant(max_active_runs=2)
    tenant.poor = tenant.key(budget_usd=float(one_call))
    tenant.poor.queue(script({"hold": gate.name}))
    gate.wait_arrived()
    tenant.waiting = [tenant.poor.queue(script({}), session_id=f"s{n}") for n in range(5)]
    until(lambda: tenant.row.runs.exclude(awaited_account="").count() == 5)
    return tenant


def test_runs_that_wait_for_budget_hold_no_slot(crowded, gate):
    assert len(crowded.chat.list("/v1/runs", status="running")) == 1
    assert crowded.chat.say("Hello")["finish_reason"] == "stop"
    gate.open()
    for run_id in crowded.waiting:
        steps = [step["type"] for step in crowded.chat.wait(run_id, "done")["steps"]]
        assert (steps.count("context_resolved"), steps.count("model_call")) == (1, 1)
    assert [message["kind"] for message in crowded.chat.messages("s0")] == ["prompt", "answer"]


def test_a_wait_for_budget_ends_on_a_cancel_an_interruption_or_a_higher_budget(crowded):
    cancelled, interrupted, *others = crowded.waiting
    ok(crowded.poor.cancel(cancelled))
    crowded.chat.say("Never mind", "s1", on_busy="interrupt")
    for run_id in cancelled, interrupted:
        crowded.chat.wait(run_id, "cancelled")
    crowded.save("api-keys", name="extra", budget_usd=100)
    for run_id in others:
        crowded.chat.wait(run_id, "done")


def test_a_call_keeps_only_what_it_needs_of_the_advance_that_admission_made(new_tenant, gate):
    tenant = new_tenant(budget_usd=100)
    account = Spend.objects.filter(tenant=tenant.row, account__endswith="/all")
    run_id = tenant.chat.queue(script({"hold": gate.name}))
    gate.wait_arrived()
    longest_answer = tenant.last_request().body["max_tokens"] * OUTPUT_PRICE * 10**9
    until(lambda: longest_answer < account.get().reserved < longest_answer * Decimal("1.05"))
    gate.open()
    tenant.chat.wait(run_id, "done")
    # The session's user has an account that admission did not know of, so this advance is unused.
    tenant.chat.say("Hello", "known", user_id="ada")
    tenant.chat.say("Again", "known")
    assert {each.reserved for each in Spend.objects.filter(tenant=tenant.row)} == {0}
    assert account.get().spent == pytest.approx(spent(tenant) * 10**9)
