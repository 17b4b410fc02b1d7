"""Long sessions compact: old turns become a summary, recent ones stay, the rows are kept."""

import pytest

from tests.support.scripts import script, use

SUMMARY = "They talked at length."


def is_summary_call(request):
    return "Be helpful." not in request.system


def summarise_as(tenant, step):
    """Summary calls hold the session's text, but not the skill's prompt."""
    tenant.stand_in.override(f"{tenant.marker}-turn", step, lacks="Be helpful.")


def turn(tenant, number, padding=0):
    steps = {**use("lookup", n=number), "thinking": "Hmm."}, {"text": f"Answer {number}."}
    prompt = f"{tenant.marker}-turn {number}. {'lorem ' * (padding // 6)} {script(*steps)}"
    reply = tenant.chat.say(prompt)
    assert reply["content"][0]["text"] == f"Answer {number}."
    return reply


def compactions(tenant, replies):
    runs = [tenant.chat.run(reply["run_id"]) for reply in replies]
    return [run for run in runs if "compacted" in [step["type"] for step in run["steps"]]]


def test_a_session_of_many_turns_is_summarised_between_turns_and_keeps_its_rows(tenant):
    tenant.tool("lookup")
    summarise_as(tenant, {"text": SUMMARY})
    replies = [turn(tenant, number) for number in range(104)]
    request = tenant.last_request()
    assert SUMMARY in request.texts("user")[0]
    assert "-turn 0." not in request
    assert "Answer 102." in request
    assert len(request.turns) < 300
    [compacted] = compactions(tenant, replies[95:])
    assert [step["type"] for step in compacted["steps"]].count("model_call") == 3
    stored = str(tenant.chat.messages())
    assert all(f"Answer {number}." in stored for number in range(104))


def test_a_session_of_large_turns_outgrows_the_context_window_and_goes_on(tenant):
    tenant.tool("lookup")
    summarise_as(tenant, {"text": SUMMARY})
    replies = [turn(tenant, number, padding=150_000) for number in range(9)]
    assert len(compactions(tenant, replies)) >= 2
    assert SUMMARY in tenant.last_request()
    summaries = [request for request in tenant.model_requests() if is_summary_call(request)]
    assert SUMMARY in summaries[-1]


def test_a_call_that_waited_through_a_compaction_still_reports_its_outcome(tenant):
    tenant.tool("lookup")
    tenant.tool("pay", "POST")
    summarise_as(tenant, {"text": SUMMARY})
    paused = tenant.chat.say(script(use("pay", amount=5)))["run_id"]
    for number in range(5):
        turn(tenant, number, padding=150_000)
    assert SUMMARY in tenant.last_request()
    tenant.admin.approve(paused)
    tenant.chat.wait(paused, "done")
    assert f"{tenant.marker}/pay" in tenant.last_request().texts("user")[-1]


def test_a_failed_summary_drops_nothing_and_is_tried_again(tenant):
    tenant.tool("lookup")
    summarise_as(tenant, {"fail": {"status": 400}})
    for number in range(5):
        turn(tenant, number, padding=150_000)
    assert any(is_summary_call(request) for request in tenant.model_requests())
    assert "Answer 0." in tenant.last_request()
    summarise_as(tenant, {"text": SUMMARY})
    turn(tenant, 5)
    assert SUMMARY in tenant.last_request()
    assert "Answer 0." in str(tenant.chat.messages())


@pytest.mark.provider_refuses
def test_a_turn_that_the_provider_finds_too_long_compacts_and_goes_on(tenant):
    tenant.tool("lookup")
    summarise_as(tenant, {"text": SUMMARY, "fail": {"status": 400, "times": 1}})
    turn(tenant, 0, padding=450_000)
    turn(tenant, 1, padding=450_000)
    assert "too long" in tenant.stand_in.rejections(tenant.marker)[0]
    assert SUMMARY in tenant.last_request()


@pytest.mark.provider_refuses
def test_a_session_goes_on_though_the_model_will_not_summarise_it(tenant):
    tenant.tool("lookup")
    summarise_as(tenant, {"text": "No.", "stop_reason": "refusal"})
    turn(tenant, 0, padding=450_000)
    turn(tenant, 1, padding=450_000)
    assert "no longer fit" in tenant.last_request()
    assert "Answer 0." in str(tenant.chat.messages())


def test_a_refused_prompt_is_not_summarised_either(tenant):
    tenant.tool("lookup")
    summarise_as(tenant, {"text": SUMMARY})
    tenant.chat.say("unspeakable " + script({"text": "No.", "stop_reason": "refusal"}))
    for number in range(5):
        turn(tenant, number, padding=150_000)
    [summary_call] = filter(is_summary_call, tenant.model_requests())
    assert "unspeakable" not in summary_call
