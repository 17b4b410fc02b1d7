"""Queuing, reading and listing runs."""

from tests.support.client import ok, refusal
from tests.support.scripts import script, use


def test_a_queued_run_is_stored_before_it_is_acknowledged_and_finishes_alone(tenant, gate):
    tenant.tool("lookup")
    prompt = script({**use("lookup"), "hold": gate.name}, {"text": "Found."})
    body = {"prompt": prompt, "skills": ["helper"], "session_id": "mine"}
    accepted = ok(tenant.chat.post("/v1/runs", body), 202)
    assert accepted["status"] in {"queued", "running"}
    assert tenant.chat.run(accepted["id"])["session_id"] == "mine"
    gate.wait_arrived()
    assert tenant.chat.run(accepted["id"])["status"] == "running"
    gate.open()
    run = tenant.chat.wait(accepted["id"], "done")
    assert (run["text"], run["finish_reason"], run["error"]) == ("Found.", "stop", None)
    assert [call["name"] for call in run["tool_calls"]] == ["lookup"]
    assert run["usage"]["cost_usd"] > 0


def test_runs_without_a_session_id_get_a_session_each(tenant):
    runs = [tenant.chat.wait(tenant.chat.queue("Hello"), "done") for _ in range(2)]
    assert runs[0]["session_id"] != runs[1]["session_id"]
    assert len(tenant.chat.messages(runs[1]["session_id"])) == 2


def test_a_run_is_refused_as_a_message_is(tenant):
    assert refusal(tenant.chat.post("/v1/runs", {"prompt": ""})) == (400, "invalid_body")
    unknown = {"prompt": "Hello", "skills": ["juggler"]}
    assert refusal(tenant.chat.post("/v1/runs", unknown)) == (404, "skill_not_found")
    assert tenant.chat.list("/v1/runs") == []


def test_steps_are_the_audit_log_with_no_row_per_token(tenant):
    tenant.tool("lookup")
    run_id = tenant.chat.say(script(use("lookup"), {"words": 500}))["run_id"]
    steps = tenant.chat.run(run_id)["steps"]
    kinds = [step["type"] for step in steps]
    assert kinds.count("model_call") == 2
    assert kinds.index("tool_call") < kinds.index("tool_result") < kinds.index("done")
    assert len(steps) < 20
    assert [step["at"] for step in steps] == sorted(step["at"] for step in steps)


def test_the_list_is_paged_newest_first_with_no_gap_or_repeat(tenant):
    made = [tenant.chat.say("Hello", f"s{n}")["run_id"] for n in range(7)]
    page = ok(tenant.chat.get("/v1/runs", limit=3))
    assert [run["id"] for run in page["data"]] == made[:-4:-1]
    assert "steps" not in page["data"][0]
    tenant.chat.say("A newer one")
    rest = tenant.chat.list("/v1/runs", limit=3, cursor=page["next_cursor"])
    assert [run["id"] for run in rest] == made[-4::-1]


def test_a_broken_page_cursor_is_a_400(tenant):
    assert refusal(tenant.chat.get("/v1/runs", cursor="nonsense\x00"))[0] == 400


def test_every_route_of_an_unknown_run_is_a_404(tenant):
    admin = tenant.admin
    for response in (
        admin.get("/v1/runs/run_0"),
        admin.get("/v1/runs/run_0/events"),
        admin.approve("run_0"),
        admin.reject("run_0"),
        admin.cancel("run_0"),
    ):
        assert refusal(response) == (404, "run_not_found")
