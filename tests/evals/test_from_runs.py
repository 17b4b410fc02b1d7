"""Cases that are made from runs: what they expect, and how erasure and the export treat them."""

import json
from unittest import mock

from django.apps import apps

from runs_app import service
from runs_app.store import retention
from tests.evals.test_playing import SAID
from tests.support.client import ok, refusal
from tests.support.evals import problems_in, run_suite, trials_of
from tests.support.scripts import script, use
from tests.support.waiting import until


def add(tenant, run_id):
    return ok(tenant.admin.post("/v1/eval-cases", {"run_id": run_id}), 201)


def decided(tenant, session, decision, **body):
    run_id = tenant.chat.say(script(use("pay", amount=900), SAID), session)["run_id"]
    ok(tenant.admin.post(f"/v1/runs/{run_id}/{decision}", body))
    tenant.admin.wait(run_id)
    return run_id


def is_stored(text):
    names = ("EvalSuite", "RecordedCase", "EvalResult", "CaseResult")
    models = [apps.get_model("runs_app", name) for name in names]
    models.append(apps.get_model("sessions_app", "Change"))
    return any(text in str(list(model.objects.values())) for model in models)


def test_a_run_is_replayed_with_its_history_its_user_and_its_lookups(tenant):
    tenant.tool("order")
    tenant.tool(
        "refund",
        "POST",
        requires_approval=False,
        lookups={"order": {"tool": "order", "input": {"id": "input.id"}}},
        rules=[{"when": "claims.plan != 'gold' || !has(facts.order)", "then": "deny"}],
        limits=[{"max": 5}],
    )
    ok(tenant.admin.put("/v1/users/ada/profile", {"city": "Oslo"}))
    user = {"user_id": "ada", "claims": {"plan": "gold"}}
    tenant.chat.say(script(use("refund", id=6), {"text": "Earlier."}), "chat", **user)
    run_id = tenant.chat.say(script(use("refund", id=7), SAID), "chat", **user)["run_id"]
    live, sent = tenant.last_request(), len(tenant.tool_calls())
    made = add(tenant, run_id)
    assert add(tenant, run_id) == made
    assert made["case"]["checks"] == [{"called": "refund", "input": {"id": 7}, "verdict": "allow"}]
    assert made["case"]["counted"] == [{"tool": "refund", "total": 1, "window_s": 86400}]
    assert problems_in(trials_of(tenant.admin, run_suite(tenant.admin, "helper"))) == {}
    replayed = tenant.last_request()
    assert (replayed.results, replayed.texts("assistant")) == (
        live.results,
        live.texts("assistant"),
    )
    assert "Oslo" in replayed
    assert len(tenant.tool_calls()) == sent


def test_reviewers_decisions_are_offered_first_and_expected(tenant):
    tenant.tool("pay", "POST")
    rejected = decided(tenant, "a", "reject")
    edited = decided(tenant, "b", "approve", input={"amount": 90})
    approved = decided(tenant, "c", "approve")
    disliked, plain = (tenant.chat.say(script(SAID), name)["run_id"] for name in "de")
    ok(tenant.chat.put(f"/v1/runs/{disliked}/feedback", {"rating": -1, "comment": "Rude."}))
    offered = ok(tenant.admin.get("/v1/eval-suggestions"))["runs"]
    assert [(each["run_id"], each["reasons"]) for each in offered] == [
        (disliked, ["thumbs_down"]),
        (edited, ["edited"]),
        (rejected, ["rejected"]),
        (plain, []),
        (approved, []),
    ]
    made = {id: add(tenant, id)["case"] for id in (rejected, edited, approved, disliked)}
    assert made[rejected]["checks"] == [{"not_called": "pay"}]
    assert made[edited]["checks"] == [{"called": "pay", "input": {"amount": 90}}]
    assert "Rude." in made[disliked]["note"]
    assert "Rude." not in made[disliked]["checks"][0]["rubric"]
    trials = trials_of(tenant.admin, run_suite(tenant.admin, "helper"))
    assert [trials[id]["outcome"] for id in (rejected, edited, approved)] == [
        "failed",
        "failed",
        "passed",
    ]
    assert [e["run_id"] for e in ok(tenant.admin.get("/v1/eval-suggestions"))["runs"]] == [plain]


def test_such_cases_are_not_exported_or_pruned_and_erasure_reaches_their_results(tenant, outsider):
    tenant.tool("order")
    secrets = {name: f"{name}-{tenant.marker}" for name in ("session", "user", "old", "tenant")}
    for name, secret in secrets.items():
        prompt = script(use("order", id=secret), {"text": secret})
        run_id = tenant.chat.say(prompt, name, user_id=name)["run_id"]
        if name == "old":  # Only the history of this case is past retention.
            run_id = tenant.chat.say(script(use("order"), SAID), name, user_id=name)["run_id"]
            kept_from = run_id.removeprefix("run")
        made = add(tenant, run_id)
    assert refusal(outsider.admin.post("/v1/eval-cases", {"run_id": run_id}))[0] == 404
    result = run_suite(tenant.admin, "helper")
    for path in f"eval-cases/{made['id']}", f"eval-results/{result['id']}/cases", "evals/helper":
        assert refusal(outsider.admin.get(f"/v1/{path}"))[0] == 404
    document = ok(tenant.admin.get("/v1/config"))
    assert document.pop("evals") == [{"name": "helper", "skills": ["helper"]}]
    plan = ok(tenant.admin.post("/v1/config?prune=true", document))
    assert (plan["changes"], len(plan["notes"])) == ([], 1)
    assert all(map(is_stored, secrets.values()))

    tenant.admin.delete("/v1/sessions/session")
    tenant.admin.delete("/v1/users/user")
    until(lambda: not is_stored(secrets["session"]) and not is_stored(secrets["user"]))
    assert len(trials_of(tenant.admin, result)) == 2
    tenant.configure(retention_days=1)
    with mock.patch.object(retention, "first_id_at", lambda prefix, _: prefix + kept_from):
        retention._sweep(tenant.row)
    assert list(trials_of(tenant.admin, result)) == [made["case"]["name"]]
    assert not is_stored(secrets["old"])
    assert secrets["tenant"] in json.dumps(ok(tenant.admin.get("/v1/eval-cases")))
    service.erase_tenant(tenant.row)
    assert not is_stored(secrets["tenant"])
