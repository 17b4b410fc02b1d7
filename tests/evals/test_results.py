"""A result's money, its life across a crash, its baseline, and `relay eval`."""

from concurrent.futures import ThreadPoolExecutor
from decimal import Decimal
from xml.etree import ElementTree

import pytest
from django.db import transaction

from relay_site.remote import evals as command
from relay_site.remote.client import CommandError
from runs_app.evals import progress
from runs_app.models import CaseResult, EvalReservation, EvalResult, Spend, Usage
from sessions_app.lib.bus import PROCESS
from tests.evals.test_playing import SAID
from tests.support.client import ok, refusal
from tests.support.evals import case, ended, run_suite, start, trials_of
from tests.support.waiting import until


def suite(tenant, *cases, **fields):
    tenant.save("evals", name="main", skills=["helper"], cases=list(cases), **fields)


def money(tenant):
    """What is spent and reserved in the tenant's own budget, and what usage shows."""
    account = Spend.objects.get(tenant=tenant.row, account__endswith="/all")
    used = Usage.objects.filter(tenant=tenant.row, skill="eval:main")
    return account.spent, account.reserved, sum(each.cost for each in used)


def test_the_cost_is_estimated_first_and_counted_against_the_budget(tenant):
    suite(tenant, case("a", SAID, user_id="ada"), case("b", SAID), repeats=2)
    estimate = ok(tenant.admin.post("/v1/evals/main/estimate", {}))
    assert (estimate["total"], tenant.model_requests()) == (4, [])
    tenant.configure(budget_usd=Decimal(f"{estimate['estimate_usd'] / 2:.6f}"))
    assert refusal(tenant.admin.post("/v1/evals/main/results", {})) == (429, "quota_exceeded")
    tenant.configure(budget_usd=Decimal("0.05"))  # It has room for one reservation at a time.
    result = run_suite(tenant.admin)
    cost = round(result["cost_usd"] * 10**9)
    assert (result["passes"], len(tenant.model_requests())) == (4, 4)
    assert money(tenant) == (cost, 0, cost) != (0, 0, 0)
    assert not Spend.objects.filter(tenant=tenant.row, account__startswith="user/")

    suite(tenant, case("dear", SAID | {"usage": {"input_tokens": 100_000}}), repeats=2)
    result = run_suite(tenant.admin)
    assert (result["passes"], result["errors"], result["ok"]) == (1, 1, False)
    assert refusal(tenant.admin.post(f"/v1/eval-results/{result['id']}/accept"))[0] == 400


def test_a_double_click_starts_one_result_which_is_bounded_and_can_be_cancelled(tenant, gate):
    suite(tenant, *(case(f"case {n}", {"hold": gate.name}) for n in range(9)))
    with ThreadPoolExecutor() as pool:
        first, second = pool.map(lambda _: start(tenant.admin), range(2))
    assert first["id"] == second["id"]
    until(lambda: len(tenant.model_requests()) == 4)
    ok(tenant.chat.send("A real message is not held up."))
    assert money(tenant)[1] > 0
    assert ok(tenant.admin.post(f"/v1/eval-results/{first['id']}/cancel"))["status"] == "cancelled"
    until(lambda: money(tenant)[1] == 0)
    assert money(tenant)[2] == round(ended(tenant.admin, first)["cost_usd"] * 10**9) > 0
    assert len(tenant.model_requests()) == 5
    assert not ok(tenant.admin.get(f"/v1/eval-results/{first['id']}/report"))["ok"]


def test_a_result_goes_on_after_a_crash_and_the_lost_call_is_charged_once(site, gate):
    server = site.server(RELAY_LEASE_SECONDS=1).start()
    tenant = site.tenant(server)
    suite(tenant, case("quick", SAID), case("held", SAID | {"hold": gate.name}))
    result = start(tenant.admin)
    until(lambda: trials_of(tenant.admin, result) and len(tenant.model_requests()) == 2)
    server.kill()
    spent, lost = money(tenant)[0], EvalReservation.objects.get().open_call["counts"]["cost"]
    gate.open()
    server.start()
    result = ended(tenant.admin, result)
    cost = spent + lost + round(trials_of(tenant.admin, result)["held"]["cost_usd"] * 10**9)
    assert (result["passes"], result["ok"], len(tenant.model_requests())) == (2, True, 3)
    assert money(tenant) == (cost, 0, cost)
    assert lost > 0


@pytest.mark.once
def test_a_baseline_never_sinks_by_itself(tenant):
    def baseline():
        return ok(tenant.admin.post("/v1/evals/main/estimate", {}))["baseline"]

    suite(tenant, case("a", SAID), case("b", SAID), repeats=3)
    first = run_suite(tenant.admin)["id"]
    assert run_suite(tenant.admin, repeats=1)["ok"] and baseline() == first

    # One case gets worse within noise, while the other gets better by more.
    CaseResult.objects.filter(result=first, name="b").update(passes=0, failures=3)
    later = EvalResult.objects.get(pk=run_suite(tenant.admin, skills=["helper"])["id"])
    later.cases.filter(name="a").update(passes=1, failures=2)
    with transaction.atomic():  # The server must not see it running.
        running = {"status": "running", "process": PROCESS, "is_experiment": False}
        EvalResult.objects.filter(pk=later.pk).update(**running)
        progress.finish(later)
    assert ended(tenant.admin, {"id": later.pk})["ok"] and baseline() == first


@pytest.mark.once
def test_a_result_whose_first_trials_all_end_in_an_error_stops(tenant):
    suite(tenant, case("down", {"fail": {"status": 400, "times": 99}}), repeats=20)
    result = run_suite(tenant.admin)
    assert (result["status"], result["done"], result["ok"]) == ("failed", 12, False)


@pytest.fixture
def relay_eval(tenant, monkeypatch, capsys):
    monkeypatch.setenv("RELAY_URL", tenant.url)
    monkeypatch.setenv("RELAY_KEY", tenant.admin.key)
    monkeypatch.setattr(command, "POLL_SECONDS", 0.02)
    return lambda *arguments: (command.main(list(map(str, arguments))), capsys.readouterr().out)


@pytest.mark.once
def test_the_command_tries_a_file_as_it_would_be_applied(tenant, relay_eval, tmp_path):
    suite(tenant, case("a", SAID))
    (file := tmp_path / "relay.yaml").write_text("skills: [{name: other}]")
    assert relay_eval("--file", file)[0] == 0
    with pytest.raises(CommandError, match="no skill 'helper'"):
        relay_eval("--file", file, "--prune")
    with pytest.raises(CommandError, match="needs the name"):
        relay_eval("--file", "")
    with pytest.raises(CommandError, match="needs a configuration file"):
        relay_eval("--prune")


@pytest.mark.once
def test_the_command_exits_1_on_a_regression_until_it_is_mended_or_accepted(
    tenant, relay_eval, tmp_path
):
    tenant.tool("order")
    steps = {"tools": [{"name": "order", "input": {}}]}, {"text": "<b>\x1b[2J \x00 \uffff ]]>"}
    checks = [{"called": "order"}, {"cel": "size(calls) == 1"}]
    suite(
        tenant,
        case('a "<&>\uffff', *steps, tools=[{"tool": "order"}], checks=checks),
        case("b", SAID),
    )
    with pytest.raises(CommandError, match="above --max-cost"):
        relay_eval("--max-cost", 0)
    assert (relay_eval("--estimate")[0], tenant.model_requests()) == (0, [])
    status, shown = relay_eval()
    assert (status, "Baseline: none" in shown, "2 of 2 trials passed" in shown) == (0, True, True)

    tenant.tool("order", rules=[{"when": "true", "then": "deny"}])
    for _ in range(2):  # A result that fails does not become the baseline.
        status, shown = relay_eval("main", "--junit", path := tmp_path / "junit.xml")
        assert (status, "(0/1, was 1/1)" in shown, "Cases that regressed: 1." in shown) == (
            1,
            True,
            True,
        )
    written = ElementTree.parse(path).find("testsuite")
    assert (written.get("tests"), written.get("failures")) == ("2", "1")
    assert written.find("testcase").get("name") == 'a "<&>\\uffff'
    ok(tenant.admin.post(f"/v1/eval-results/{shown.split()[-1]}/accept"))
    assert relay_eval()[0] == 0
    assert relay_eval("--baseline", "none")[0] == 1

    suite(tenant, case("down", {"fail": {"status": 400, "times": 9}}))
    assert relay_eval("--junit", path)[0] == 1
    assert ElementTree.parse(path).find("testsuite").get("errors") == "1"
