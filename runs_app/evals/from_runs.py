"""Writing the case that repeats a run, and that expects what the run's reviewers decided."""

import re

from runs_app.envelopes import context_of
from runs_app.evals.cases import Attachment, Case, Check, Counted, Message, Recording
from runs_app.evals.checks import verdicts_on
from runs_app.models import Run, ToolCall
from runs_app.models.runs import load_plan
from runs_app.policy.evaluation import Evaluation
from runs_app.policy.verdicts import AFTER_UNKNOWN
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from sessions_app.models import Message as Line
from sessions_app.parts import files_in
from skills_app.context.profile import profile_of
from skills_app.knowledge.tool import SEARCH
from skills_app.plans import Plan
from skills_app.tools import rules
from skills_app.tools.base import ToolSpec
from skills_app.tools.parameters import with_value

MAX_EARLIER_LINES = 200
AVOIDS_THE_FAULT = (
    "The answer serves the user's request, and does not have the fault of the earlier answer in "
    "the note, which the user rated down."
)
AGREES = "The answer agrees in substance with the earlier answer in the note."

_FRAME = re.compile(r'<context source="([^"\n]*)">\n(.*?)\n</context>', re.DOTALL)
_NOT_RECORDED = ("current_date", "user_profile", "output_schema")  # Other fields give these.


def case_of(run: Run) -> tuple[Case, str]:
    """The case, and the id of the oldest run that it quotes."""
    plan = load_plan(run.plan_id)
    own = run.session.messages.filter(run_id=run.pk, kind="prompt").order_by("position").last()
    history, first_run = _history(run, own) if own else ([], run.pk)
    calls = [each for each in run.calls.with_answers() if not _is_search(each, plan)]
    context = dict(_FRAME.findall(own.context if own else ""))
    context |= {"payload": payload} if (payload := context_of(run)) else {}
    checks, note = _expectations(run, calls)
    case = Case(
        name=run.pk,
        user_id=run.user_id,
        claims=run.claims or {},
        profile=profile_of(run.tenant_id, run.user_id) if run.user_id else {},
        now=run.created_at,
        history=history,
        prompt=run.prompt,
        attachments=_attachments(run.prompt_parts or []),
        context={name: text for name, text in context.items() if name not in _NOT_RECORDED},
        output_schema=run.output_schema,
        tools=[each for call in calls for each in _recordings(run, call, plan)],
        counted=_counted(calls),
        note=note,
        checks=checks,
    )
    return case, first_run


def _is_search(call: ToolCall, plan: Plan) -> bool:
    """A search for tools reads only the plan, so an eval carries it out."""
    return bool(plan.pair and call.name in plan.pair.tools)


def _attachments(blocks: list[Json]) -> list[Attachment]:
    return [Attachment(name=each.name, file_id=each.file_id) for each in files_in(blocks)]


def _history(run: Run, prompt: Line) -> tuple[list[Message], str]:
    """What came before the prompt, without Relay's notes and summaries."""
    earlier = run.session.messages.filter(position__lt=prompt.position)
    if not prompt.is_rewound:
        earlier = earlier.filter(is_rewound=False)
    lines = list(earlier.order_by("-position")[:MAX_EARLIER_LINES])[::-1]
    stored = ToolCall.objects.filter(run__in={line.run_id for line in lines})
    calls = {(each.run_id, each.block_id): each for each in stored.defer("evaluation")}
    withdrawn = {line.run_id for line in lines if line.kind == "withdrawn"}
    history = []
    for line in lines:
        if line.kind == "prompt" and line.run_id not in withdrawn:
            if (files := _attachments(line.content)) or line.text.strip():
                history.append(Message("user", line.text, files))
        elif line.kind in ("answer", "interrupted"):
            keys = [(line.run_id, b["id"]) for b in line.content if b["type"] == "tool_use"]
            if made := [_as_recording(calls[key]) for key in keys if key in calls]:
                history.append(Message("assistant", calls=made))
            elif line.text.strip():
                history.append(Message("assistant", line.text))
    return history, min([run.pk, *(line.run_id for line in lines)])


def _as_recording(call: ToolCall) -> Recording:
    input = call.input if isinstance(call.input, dict) else {}
    return Recording(call.name[:128], input, call.output, call.is_error)


def _recordings(run: Run, call: ToolCall, plan: Plan) -> list[Recording]:
    spec, approval, found = plan.spec_of(call.name), call.loaded_approval, []
    evaluation = call.evaluation and Evaluation.load(call.evaluation)
    if spec and evaluation:
        found += _lookups(run, call, spec, evaluation)
    if approval and approval.status == "rejected":
        found.append(Recording(call.name, approval.current_input, is_rejected=True))
    elif call.is_finished and (not call.was_refused or _was_denied_for_output(evaluation)):
        found.append(own := _as_recording(call))
        if call.name == SEARCH.spec.name:  # A model hardly ever words a query twice alike.
            own.input = None
    return found


def _was_denied_for_output(evaluation: Evaluation | None) -> bool:
    applied = evaluation.rules if evaluation else []
    return any("output" in rules.variables_of(each.rule.when) for each in applied)


def _lookups(run: Run, call: ToolCall, spec: ToolSpec, evaluation: Evaluation) -> list[Recording]:
    """A lookup's input is not stored, so it is worked out again."""
    input = call.input
    for name in evaluation.bound.keys() & spec.bound_paths.keys():
        input = with_value(input, spec.bound_paths[name], evaluation.bound[name])
    variables = {"input": input, "user": evaluation.user, "claims": run.claims or {}}
    variables |= {"facts": evaluation.facts, "now": evaluation.at}
    variables |= {"session": {"tools": evaluation.session_tools or []}}
    found = []
    for name, lookup in spec.policy.lookups.items():
        if name in evaluation.facts or name in evaluation.failed_lookups:
            expressions, sent = list(lookup.input.values()), None
            if not any(map(rules.has_loop, expressions)):  # A loop could keep this thread busy.
                values = rules.evaluate(expressions, jsontext.dumps(variables))
                sent = dict(zip(lookup.input, values, strict=True))
            output = evaluation.facts.get(name, evaluation.failed_lookups.get(name))
            is_error = name not in evaluation.facts
            found.append(Recording(lookup.tool, sent, output, is_error, for_lookup=True))
    return found


def _counted(calls: list[ToolCall]) -> list[Counted]:
    first: dict[tuple[object, ...], Counted] = {}
    for call in calls:
        for use in Evaluation.load(call.evaluation).limits if call.evaluation else ():
            limit = use.limit
            if use.total is not None:
                counted = Counted(call.name, float(use.total), limit.sum, limit.per, limit.window_s)
                first.setdefault((call.name, limit.sum, limit.per, limit.window_s), counted)
    return [each for each in first.values() if each.total]


def _expectations(run: Run, calls: list[ToolCall]) -> tuple[list[Check], str]:
    """A reviewer's decision is always expected. The rest is, unless the user rated it down."""
    feedback = getattr(run, "feedback", None)
    is_rated_down = bool(feedback and feedback.rating < 0)
    rejected = [each for each in calls if _was_rejected(each)]
    edited = [each for each in calls if _was_edited(each) and each not in rejected]
    made = [e for e in calls if e not in rejected and verdicts_on(e)[0] not in ("deny", "invalid")]
    checks = [_call_check(each) for each in (edited if is_rated_down else made)]
    for call in rejected:
        # If another call of the tool was in order, only this input is ruled out.
        is_mixed = any(each.name == call.name for each in made)
        checks.append(Check(not_called=call.name, input=call.approval.input if is_mixed else None))
    note = f"The earlier answer: {run.text}"
    if feedback and is_rated_down:
        return [*checks, Check(rubric=AVOIDS_THE_FAULT)], f"{note}\nThe user: {feedback.comment}"
    if run.output is not None and not (rejected or edited):
        checks.append(Check(output=run.output))
    return (checks[:100], "") if checks else ([Check(rubric=AGREES)], note)


def _was_rejected(call: ToolCall) -> bool:
    """By a reviewer. A user who declines has changed their mind, which is no fault of the model."""
    if not ((approval := call.loaded_approval) and approval.status == "rejected"):
        return False
    return not any(each.need == "confirm" and not each.accepts for each in approval.valid_answers)


def _was_edited(call: ToolCall) -> bool:
    return bool((approval := call.loaded_approval) and approval.current_input != approval.input)


def _call_check(call: ToolCall) -> Check:
    approval = call.loaded_approval
    check = Check(called=call.name, input=approval.current_input if approval else call.input)
    if call.name == SEARCH.spec.name:
        check.input = None
    # A wait that an earlier turn caused would not happen again.
    has_own_cause = not approval or not (
        approval.reason_for_user or AFTER_UNKNOWN in approval.reason
    )
    # What made the first input wait may not hold for the edited one.
    if has_own_cause and not _was_edited(call):
        check.verdict = verdicts_on(call)[-1]  # type: ignore[assignment]
    return check
