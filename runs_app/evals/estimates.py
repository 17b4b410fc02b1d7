"""Guessing what a case will cost, before any model is called."""

from runs_app.evals import judge
from runs_app.evals.cases import Case
from runs_app.providers.base import Answer, Model, likely_tokens
from sessions_app.lib import jsontext
from sessions_app.parts import USUAL_BYTES_PER_TOKEN
from skills_app.plans import Plan

ANSWER_TOKENS = 300
FILE_TOKENS = 1600  # for a file whose text is not in the case


def cost_of(case: Case, plan: Plan, model: Model, judge_model: Model | None) -> int:
    """For one trial. It assumes a round for each recorded call, and no help from a prompt cache."""
    earlier = [(each.text, each.calls) for each in case.history]
    size = len(jsontext.encode([earlier, case.prompt, case.context, case.profile]))
    for each in case.all_attachments:
        size += len(each.text) or FILE_TOKENS * USUAL_BYTES_PER_TOKEN
    results = [len(jsontext.encode(each.output)) for each in case.tools if not each.for_lookup]
    searches = [0] if plan.pair and results else []
    cost = 0
    for added in (0, *searches, *results[: plan.max_steps], *map(len, case.follow_ups)):
        size += added
        cost += _call_cost(model, plan.size + size)
        size += ANSWER_TOKENS * USUAL_BYTES_PER_TOKEN
    for check in case.checks:
        if check.rubric and judge_model:
            own = len(judge.SYSTEM) + len(check.rubric) + len(case.note)
            cost += _call_cost(judge_model, size + own)
    return cost


def _call_cost(model: Model, size: int) -> int:
    return model.cost_of(Answer(tokens_in=likely_tokens(size), tokens_out=ANSWER_TOKENS))
