"""The run of one tool call from outside: there is no model, and the tool's usual policy holds."""

from runs_app.engine.execution import Cancelled, Execution
from runs_app.engine.tool_calls import ToolCalls
from runs_app.models import ToolCall
from runs_app.policy.verdicts import Wait
from runs_app.store.call_repeats import MAX_WAITING, TooManyWaiting, begin_wait
from sessions_app.database import retry_db

# Nobody watches a call as they watch an answer, so its events can wait for a commit that it needs.
EVENT_SECONDS = 0.5
TOO_MANY = (
    f"The call did not run: {MAX_WAITING} calls of this session are already waiting for a person. "
    "Ask again when some of them have been answered."
)


class _OneCall(ToolCalls):
    same_as = ""  # The run of an equal call that was the first to wait.

    async def wait(self, call: ToolCall, verdict: Wait) -> bool:
        """Of equal calls that arrived together, only one asks people for an answer."""
        journal = self._execution.journal
        if self._run.fingerprint and not call.loaded_approval:
            try:
                self.same_as = await retry_db(begin_wait, self._run)
            except TooManyWaiting:
                journal.fail_call(call, TOO_MANY)
                return True
        if not self.same_as:
            return await super().wait(call, verdict)
        journal.fail_call(call, f"The same call is waiting in {self.same_as}.")
        return True


async def drive(execution: Execution) -> None:
    is_new = execution.transcript_version is not None
    stored: list[ToolCall] = (
        [] if is_new else await retry_db(list, execution.run.calls.with_answers())
    )
    calls = _OneCall(execution, stored)
    execution.journal.before_event = lambda: execution.commit_within(EVENT_SECONDS)
    try:
        await _make_call(execution, calls)
    except Cancelled:
        execution.journal.finish("cancelled", calls.open)
    await execution.commit()


async def _make_call(execution: Execution, calls: _OneCall) -> None:
    execution.stop_if_cancelled()
    run, journal = execution.run, execution.journal
    if not calls.all:
        # This needs no commit of its own. After a crash, the stored run makes the same request.
        asked = run.payload or {}
        calls.request({"id": run.id, "name": asked["tool"], "input": asked["input"]})
    await calls.advance()
    if calls.open:
        journal.pause()
    elif calls.same_as:
        journal.finish("duplicate", metadata={"same_as": calls.same_as})
    else:
        journal.finish("stop")
