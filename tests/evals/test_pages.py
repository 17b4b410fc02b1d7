"""The admin's pages for suites, cases and results."""

import pytest
from django.contrib.admin.utils import quote

from runs_app.models import EvalSuite
from tests.evals.test_playing import ORDER, SAID
from tests.support.client import ok
from tests.support.evals import case, ended, run_suite
from tests.support.pages import Visitor
from tests.support.scripts import script, use

pytestmark = pytest.mark.once


def test_a_run_becomes_a_case_and_two_results_are_set_side_by_side(tenant):
    tenant.tool("order")
    admin, auditor = Visitor.member(tenant), Visitor.member(tenant, "auditor")
    run_id = tenant.chat.say(script(use("order", id="<i>7</i>"), SAID))["run_id"]
    assert "Make a case" in admin.get("/admin/eval-suggestions/")
    button = f'action="/admin/runs_app/run/{quote(run_id)}/case/"'
    assert button in admin.get(f"/admin/runs_app/run/{run_id}/change/").html
    assert auditor.post(f"/admin/runs_app/run/{run_id}/case/").status == 403
    assert "is a case of the suite helper" in admin.post(f"/admin/runs_app/run/{run_id}/case/")
    suite = f"/admin/runs_app/evalsuite/{EvalSuite.objects.get(tenant=tenant.row).pk}"
    start = admin.get(f"{suite}/run/").soup.select_one("[name=start]")["value"]
    assert "nothing has started" in admin.post(f"{suite}/run/", start=start, repeats=2)
    admin.post(f"{suite}/run/", start=start, repeats=1)
    [first] = ok(tenant.admin.get("/v1/eval-results"))["data"]
    assert ended(tenant.admin, first)["ok"]

    tenant.tool("order", rules=[{"when": "true", "then": "deny"}])
    address = f"/admin/runs_app/evalresult/{run_suite(tenant.admin, 'helper')['id']}"
    page = auditor.get(f"{address}/change/")
    assert page.texts("#verdict") == ["Cases that regressed: 1."]
    assert {"100.0% of 1", "0.0% of 1"} <= set(page.texts("#figures td"))
    assert page.texts(".r-diff .good") == ['+ order {"id":"<i>7</i>"} (deny)']
    assert "It was called with" in auditor.get(f"{address}/trials/", name=run_id)
    assert auditor.post(f"{address}/accept/").status == 403


def test_a_case_with_a_reserved_call_is_shown_only_to_that_calls_reviewers(tenant):
    named, other = Visitor.member(tenant), Visitor.member(tenant)
    tenant.tool("pay", "POST", reviewers=[named.user.username])
    # The prompt is not reserved, so it spells the input in a way that the search will not find.
    prompt = script(use("pay", to="IBAN-77"), SAID).replace("IBAN", "\\u0049BAN")
    run_id = tenant.chat.say(prompt)["run_id"]
    ok(tenant.chat.cancel(run_id))
    tenant.chat.wait(run_id, "cancelled")
    named.post(f"/admin/runs_app/run/{run_id}/case/")
    tenant.tool("pay", "POST", rules=[{"when": "true", "then": "deny"}])
    suite = f"/admin/runs_app/evalsuite/{EvalSuite.objects.get(tenant=tenant.row).pk}"
    result = f"/admin/runs_app/evalresult/{run_suite(tenant.admin, 'helper')['id']}"
    for path in f"{suite}/cases/", f"{suite}/case/", f"{result}/change/", f"{result}/trials/":
        shown, hidden = named.get(path, name=run_id), other.get(path, name=run_id)
        assert ("IBAN-77" in shown.html, "IBAN-77" in hidden.html) == (True, False), path
        assert hidden.status == 200


def test_a_case_is_edited_in_tables_and_what_is_left_alone_stays_exact(tenant):
    written = case(
        "one",
        SAID,
        claims={"id": "007", "yes": "no"},
        now="2026-03-01T09:00:00Z",
        history=[{"role": "assistant", "text": " Hi. ", "calls": [ORDER]}],
        tools=[ORDER | {"input": {}, "for_lookup": True}, {"tool": "b", "output": "a: b\n\nc "}],
        counted=[{"tool": "b", "total": 2.5}],
        checks=[{"output": None}, {"called": "b", "input": {"n": "1"}, "verdict": "deny"}],
    )
    tenant.save("evals", name="main", cases=[written])
    admin, suite = Visitor.member(tenant), EvalSuite.objects.get(tenant=tenant.row)
    form = f"/admin/runs_app/evalsuite/{suite.pk}/case/"
    stale = admin.get(f"{form}?name=one").form_values()
    assert "was saved" in admin.submit(f"{form}?name=one", note="New.")
    assert "Someone changed this" in admin.post(f"{form}?name=one", **stale)
    cells = {"checks-kind": "called", "checks-value": "b", "checks-input": "n: 1\nto: ada"}
    assert "cannot be read" in admin.submit(form, name="two", prompt="Hi", claims="{a", **cells)
    admin.submit(form, name="two", prompt="Hi", **cells)
    added = {
        "name": "two",
        "prompt": "Hi",
        "checks": [{"called": "b", "input": {"n": 1, "to": "ada"}}],
    }
    assert ok(tenant.admin.get("/v1/evals/main"))["cases"] == [written | {"note": "New."}, added]
    admin.submit(f"{form}?name=one", _delete="")
    assert ok(tenant.admin.get("/v1/evals/main"))["cases"] == [added]
