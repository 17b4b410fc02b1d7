"""The run that tests a tool: one call with a given input, through the same gate as a model's."""

from runs_app.engine.execution import Cancelled, Execution
from runs_app.engine.tool_calls import ToolCalls
from runs_app.models import Run, ToolCall
from runs_app.models.plans import load_plan
from sessions_app.database import patiently
from skills_app.plans import Plan


async def drive(execution: Execution, plan: Plan | None, in_new_session: bool) -> None:
    run = execution.run
    calls = ToolCalls(execution, *await patiently(_load, run))
    try:
        execution.stop_if_cancelled()
        if not calls.all:
            asked = run.payload or {}
            calls.request({"id": run.id, "name": asked["tool"], "input": asked["input"]})
            await execution.commit()
        await calls.advance()
    except Cancelled:
        return execution.finish("cancelled", calls.open)
    return execution.pause() if calls.open else execution.finish("stop")


def _load(run: Run) -> tuple[Plan, list[ToolCall]]:
    plan = load_plan(run.plan_id)
    return plan, list(run.calls.select_related("approval"))
