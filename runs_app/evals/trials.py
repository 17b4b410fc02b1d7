"""A trial: playing a case once, and checking what happened."""

from typing import Literal

import msgspec

from runs_app.engine.execution import Cancelled
from runs_app.evals import checks
from runs_app.evals.cases import Case
from runs_app.evals.conversation import Conversation
from runs_app.evals.judge import judge
from runs_app.evals.stage import Stage
from runs_app.models import ToolCall
from sessions_app.errors import RelayError
from sessions_app.lib import clock, jsontext
from sessions_app.lib.jsontext import Json

MAX_KEPT_CHARACTERS = 20_000  # of the text, and of the calls
TOO_SLOW = "The model took too long."


class Trial(msgspec.Struct):
    outcome: Literal["passed", "failed", "error"] = "error"
    problems: list[str] = []
    text: str = ""
    calls: list[Json] = []
    unrecorded: list[Json] = []
    checks: list[Json] = []
    cost: int = 0  # This and the next leave out the judge.
    ms: int = 0


async def play(stage: Stage, case: Case) -> Trial:
    try:
        with clock.stopped_at(case.now):
            return await _play(stage, case)
    except RelayError as error:
        return Trial(problems=[error.message])
    except Cancelled:
        return Trial(problems=[TOO_SLOW])


async def _play(stage: Stage, case: Case) -> Trial:
    conversation = Conversation(stage, case)
    await conversation.play()
    store, run = conversation.store, conversation.runs[-1]
    calls = list(map(checks.shown_call, store.player.calls))
    trial = Trial(
        text=run.text[:MAX_KEPT_CHARACTERS],
        calls=_shortened(calls),
        unrecorded=_shortened(
            [*store.player.unrecorded, *_unexpected_waits(case, store.player.calls)]
        ),
        cost=sum(each.cost for each in conversation.runs),
        ms=store.ms,
    )
    if run.status in ("failed", "cancelled"):
        trial.problems = [run.error["message"] if run.error else TOO_SLOW]
        if run.error and run.error["code"] == "invalid_output":  # The model is at fault.
            trial.outcome, trial.problems = "failed", ["No answer fitted the output schema."]
        return trial
    seen = {
        "text": run.text,
        "output": run.output,
        "has_output": run.output_schema is not None and run.status == "done",
        "calls": calls,
        "status": str(run.status),
        "user": await store.load_user(run),
        "claims": case.claims,
    }
    for check in case.checks:
        if check.rubric:
            material = _material(case, conversation)
            found = await judge(store, stage.result.judge_model, check.rubric, material)
        elif check.not_called and not stage.knows_tool(check.not_called):
            found = checks.Finding("error", "There is no such tool, so this check could not fail.")
        else:
            found = await checks.apply(check, seen, run.tenant_id)
        sentence = checks.sentence_for(check)
        trial.checks.append(
            {"check": sentence, "is_model_judged": bool(check.rubric), **found._asdict()}
        )
        if found.outcome != "passed":
            trial.problems.append(f"{sentence}. {found.detail}")
    for each in () if case.allow_unrecorded else trial.unrecorded:
        trial.problems.append(f"No recording: {each['tool']} with {checks.quoted(each['input'])}.")
    has_error = any(each["outcome"] == "error" for each in trial.checks)
    trial.outcome = "error" if has_error else "failed" if trial.problems else "passed"
    return trial


def _unexpected_waits(case: Case, calls: list[ToolCall]) -> list[Json]:
    """A call that still waits for a person has no recording, and needs none if it is expected."""
    return [
        {"tool": call.name, "input": call.input, "for_lookup": False}
        for call in calls
        if call.state == "waiting" and call.approval.status == "pending"
        if not call.approval.is_for_client
        if not any(checks.expects(each, checks.shown_call(call)) for each in case.checks)
    ]


def _material(case: Case, conversation: Conversation) -> Json:
    prompts, calls = [case.prompt, *case.follow_ups], conversation.store.player.calls
    turns = [
        {
            "user": prompt,
            "tool_calls": [
                checks.shown_call(call) | {"output": call.output}
                for call in calls
                if call.run_id == run.id
            ],
            "assistant": run.text,
        }
        for prompt, run in zip(prompts, conversation.runs, strict=True)
    ]
    earlier = [{each.role: each.text} for each in case.history if each.text]
    return {"note": case.note, "context": case.context, "earlier": earlier, "to_grade": turns}


def _shortened(calls: list[Json]) -> list[Json]:
    if len(jsontext.encode(calls)) <= MAX_KEPT_CHARACTERS:
        return calls
    return [each | {"input": checks.quoted(each["input"])} for each in calls[:60]]
