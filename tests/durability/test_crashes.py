"""After `kill -9`, a restarted server finishes every accepted run by itself.

One crash catches a run at each delicate moment, and each test looks at one of them.
"""

from types import SimpleNamespace

import pytest

from runs_app.models import Run, Spend
from tests.support.client import ok
from tests.support.scripts import script, together, use, words
from tests.support.sse import names, shown_text
from tests.support.tool_search import many_tools, through

LEASE = {"RELAY_LEASE_SECONDS": 2}
TOOLS = {
    "read_only": {},
    "idempotent": {"method": "PUT", "requires_approval": False, "idempotent": True},
    "side_effects": {"method": "POST", "requires_approval": False},
    "approved": {"method": "POST"},
}


def start_runs(site, server, gate):
    """Leaves a run held at each moment, each in the session `main` of a tenant of its own."""
    held, cases = {"hold": gate.name}, {}

    def case(name, *steps, tool=None, skill=None, **fields):
        tenant = cases[name] = site.tenant(server, **fields)
        if skill:
            tenant.skill(**skill)
        tenant.tool("quick", "POST", requires_approval=False)
        tenant.tool("slow", behave=held, **tool or {})
        tenant.run_id = tenant.chat.queue(script(*steps), session_id="main")
        return tenant

    for name, tool in TOOLS.items():
        case(name, together(use("quick"), use("slow")), {"text": "After."}, tool=tool)
    case("asks_again", use("slow", n=1), use("slow", n=1), tool=TOOLS["side_effects"])
    case("paused", use("slow"), {"text": "After."}, tool=TOOLS["approved"])
    case("cancelled", use("slow"), tool=TOOLS["side_effects"])
    case("client", use("locate"), {"text": "After."}, skill={"client_tools": [{"name": "locate"}]})
    tries = ({"text": "No list."}, {"text": "[1]", **held})
    case("typed", use("quick"), *tries, skill={"output_schema": {"type": "array"}})
    searching = cases["searching"] = site.tenant(server)
    many_tools(searching, **held)
    steps = use("search_tools", query="report"), through("co_report1"), {"text": "After."}
    searching.run_id = searching.chat.queue(script(*steps), session_id="main")
    answering = case("answering", use("quick"), {"words": 9, "hold_after": 4, **held})
    answering.waiting_id = answering.chat.queue(script({"text": "Next."}), session_id="main")

    for tenant in cases["approved"], cases["paused"], cases["client"]:
        tenant.chat.wait(tenant.run_id, "awaiting_approval")
    ok(cases["approved"].admin.approve(cases["approved"].run_id))
    with answering.chat.follow(answering.run_id) as answering.stream:
        answering.stream.until_text(words(4))
    gate.wait_arrived(len(cases) - 2)
    for name in TOOLS:
        with cases[name].chat.follow(cases[name].run_id) as stream:
            stream.until("tool_result")
    ok(cases["cancelled"].chat.cancel(cases["cancelled"].run_id))
    return SimpleNamespace(**cases)


@pytest.fixture(scope="module")
def crashed(new_site, stand_in):
    with new_site() as site:
        server, gate = site.server(**LEASE).start(), stand_in.gate()
        cases = start_runs(site, server, gate)
        server.kill()
        gate.open()
        server.start()
        with site.orm():
            yield cases


def finished(tenant, status="done"):
    """The run, once it has ended and its session has taken another message."""
    run = tenant.chat.wait(tenant.run_id, status)
    assert tenant.chat.say(script({}))["finish_reason"] == "stop"
    return run


@pytest.mark.parametrize("kind", ["read_only", "idempotent"])
def test_a_started_call_that_is_safe_to_repeat_is_repeated_under_the_same_key(crashed, kind):
    tenant = getattr(crashed, kind)
    run = finished(tenant)
    assert (run["text"], run["tool_calls"][1]["is_error"]) == ("After.", False)
    keys = [call["headers"]["idempotency-key"] for call in tenant.tool_calls("slow")]
    assert keys == [run["tool_calls"][1]["tool_call_id"]] * 2
    assert len(tenant.tool_calls("quick")) == 1


def test_a_tool_that_was_called_by_way_of_a_search_is_the_one_that_is_repeated(crashed):
    run = finished(tenant := crashed.searching)
    assert [call["name"] for call in run["tool_calls"]] == ["search_tools", "co_report1"]
    assert (run["text"], len(tenant.tool_calls("v1/r1"))) == ("After.", 2)
    assert tenant.last_request().blocks("tool_use")[1]["name"] == "call_tool"


@pytest.mark.parametrize("kind", ["side_effects", "approved"])
def test_any_other_started_call_is_not_repeated_and_its_outcome_is_unknown(crashed, kind):
    tenant = getattr(crashed, kind)
    run = finished(tenant)
    assert len(tenant.tool_calls("slow")) == len(tenant.tool_calls("quick")) == 1
    quick, slow = [step for step in run["steps"] if step["type"] == "tool_result"]
    assert (quick["output"]["ok"], slow["output"]["outcome"]) == (True, "unknown")
    assert "recovered" in [step["type"] for step in run["steps"]]
    assert "unknown" in tenant.last_request().results[1]


def test_asking_for_that_call_again_needs_approval(crashed):
    tenant = crashed.asks_again
    tenant.chat.wait(tenant.run_id, "awaiting_approval")
    assert "may have taken effect" in tenant.admin.list("/v1/approvals")[0]["reason"]
    assert len(tenant.tool_calls()) == 1


def test_a_pause_survives(crashed):
    tenant = crashed.paused
    assert tenant.tool_calls() == []
    ok(tenant.admin.approve(tenant.run_id))
    assert finished(tenant)["text"] == "After."
    assert len(tenant.tool_calls()) == 1


def test_a_client_tools_call_survives(crashed):
    tenant = crashed.client
    [call] = tenant.chat.run(tenant.run_id)["pending_approvals"]
    result = {"tool_call_id": call["tool_call_id"], "output": "Oslo"}
    ok(tenant.chat.post(f"/v1/runs/{tenant.run_id}/tool-results", result))
    assert finished(tenant)["text"] == "After."


def test_typed_output_keeps_its_schema_and_its_count_of_retries(crashed):
    tenant = crashed.typed
    assert tenant.chat.wait(tenant.run_id, "done")["output"] == [1]
    assert Run.objects.get(pk=tenant.run_id).output_retries == 2
    assert len(tenant.tool_calls("quick")) == 1


def test_a_cancellation_survives(crashed):
    run = finished(crashed.cancelled, "cancelled")
    assert run["tool_calls"][0]["output"]["outcome"] == "unknown"
    assert len(crashed.cancelled.tool_calls()) == 1


def test_an_answer_in_progress_starts_over_and_its_reader_is_told(crashed):
    tenant = crashed.answering
    rest = tenant.chat.follow(tenant.run_id, after=tenant.stream.last_id).finish()
    assert names(rest) == ["text_reset", "usage", "text", "done"]
    assert shown_text(tenant.stream.events + rest) == words(9)
    assert len(tenant.tool_calls("quick")) == 1


def test_a_message_that_was_waiting_follows_and_no_finished_step_is_redone(crashed):
    tenant = crashed.answering
    assert tenant.chat.wait(tenant.waiting_id, "done")["text"] == "Next."
    assert [len(request.turns) for request in tenant.model_requests()] == [1, 3, 3, 5]


def test_the_call_that_died_is_charged_for_and_holds_no_money(crashed):
    tenant = crashed.answering
    runs = [tenant.chat.wait(run_id, "done") for run_id in (tenant.run_id, tenant.waiting_id)]
    assert [step["type"] for step in runs[0]["steps"]].count("model_call") == 3
    [row] = tenant.admin.list("/v1/usage")
    assert row["cost_usd"] == pytest.approx(sum(run["usage"]["cost_usd"] for run in runs))
    assert {spend.reserved for spend in Spend.objects.filter(tenant=tenant.row)} == {0}
