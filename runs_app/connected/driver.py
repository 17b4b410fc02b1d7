"""Runs an event for a connected agent: it is sent once, and the agent's answer is awaited."""

from runs_app.connected.handover import stored_text
from runs_app.connected.links import Exchange, links
from runs_app.connected.progress import Progress
from runs_app.connected.usage import Reports
from runs_app.connected.waiting import Paused, Wait, offline
from runs_app.engine.execution import Cancelled, Execution
from runs_app.engine.transcript import Kind, Transcript, open_transcript
from runs_app.envelopes import AgentReply, Ending, agent_failure
from runs_app.events import topics
from runs_app.models import ToolCall
from sessions_app.database import retry_db
from sessions_app.errors import RelayError
from sessions_app.lib.bus import PROCESS, bus
from sessions_app.models import App
from sessions_app.parts import text_block


async def drive(execution: Execution) -> None:
    def on_move(process: str) -> None:
        if process != PROCESS:
            execution.release()  # This process must store nothing more.
            execution.cancel()

    with (
        bus.listening(topics.moved(execution.run.id), on_move),
        links.exchange_for(execution) as exchange,
    ):
        progress = Progress(exchange)
        with bus.listening(topics.calls(execution.run.id), progress.note_hint):
            await AgentRun(exchange, Record(exchange), progress).work()


class Record:
    """Writes the run's events and its session's transcript."""

    def __init__(self, exchange: Exchange) -> None:
        self._exchange = exchange
        self._execution, self._run = exchange.execution, exchange.execution.run
        self._transcript: Transcript | None = None
        self._may_lack_text = False  # The run came from a process that may not have stored all.

    async def handover(self) -> None:
        """Store the delivery before the event is sent, so that no process will send it again."""
        transcript, calls = await self._open_transcript()
        self._execution.stop_if_cancelled()
        transcript.report(calls)
        transcript.add_prompt()
        self._run.is_delivered = True
        self._execution.journal.emit({"type": "delivered"})
        await self._execution.commit()

    async def recovery(self) -> None:
        said = await retry_db(stored_text, self._run)
        self._exchange.restore_text(said.text, said.total_length)
        self._exchange.reports = await retry_db(Reports.stored, self._run)
        self._may_lack_text = not said.is_whole
        # After a crash, the worker has already emitted this event.
        if self._may_lack_text and not self._run.crashes:
            self._execution.journal.emit({"type": "recovered"})
        await self._execution.commit()

    async def pause(self) -> None:
        self._run.text, self._run.crashes = self._exchange.text, 0
        self._execution.journal.pause()
        await self._execution.commit()

    async def ending(self, ending: Ending | None) -> None:
        """Store the run's end. An `ending` of None means that the run was cancelled."""
        execution, run = self._execution, self._run
        said = self._exchange.text
        if run.is_delivered or self._transcript:
            await self._transcribe(ending, said)
        if isinstance(ending, AgentReply):
            self._mend_tokens(said, ending.text)
            run.text, run.model = ending.text, ending.metadata.get("model") or ""
            execution.journal.finish("stop", metadata=ending.metadata)
        elif ending:
            execution.journal.fail(ending)
        else:
            run.text = said
            execution.journal.finish("cancelled")
        await execution.commit()

    async def _transcribe(self, ending: Ending | None, said: str) -> None:
        transcript = self._transcript or (await self._open_transcript())[0]
        if isinstance(ending, AgentReply):
            transcript.add(Kind.ANSWER, [text_block(ending.text)])
        elif ending:
            transcript.add(Kind.WITHDRAWN, [])
        elif said:
            transcript.add(Kind.INTERRUPTED, [text_block(said)])

    async def _open_transcript(self) -> tuple[Transcript, list[ToolCall]]:
        """The agent keeps its own memory, so the last message is all that is needed to add more."""
        self._transcript, calls = await open_transcript(self._execution, last_only=True)
        return self._transcript, calls

    def _mend_tokens(self, said: str, text: str) -> None:
        """Replace the streamed text if the run's last process did not store all of it."""
        if self._may_lack_text and said and said != text:
            emit = self._execution.journal.emit
            emit({"type": "text_reset"})
            emit({"type": "text_delta", "delta": text, "attempt": self._run.seq, "offset": 0})


class AgentRun:
    def __init__(self, exchange: Exchange, record: Record, progress: Progress) -> None:
        self._exchange, self._record, self._progress = exchange, record, progress
        self._wait = Wait(exchange, progress)
        self._execution, self._run = exchange.execution, exchange.execution.run

    async def work(self) -> None:
        try:
            ending = await self._reach_ending()
        except Paused:
            links.stop_listening(self._exchange)  # The agent's next frame resumes the run.
            await self._record.pause()
            return
        self._exchange.ending.cancel()  # Whatever the agent says from now on is ignored.
        await self._progress.close()
        await self._record.ending(ending)
        self._exchange.is_stored.set_result(True)
        if self._run.is_delivered and not _is_agents_own(ending):
            self._cancel_at_agent()

    async def _reach_ending(self) -> Ending | None:
        """Returns the agent's reply or an error, or None if the run was cancelled."""
        try:
            await (self._carry_on() if self._run.is_delivered else self._hand_over())
            return await self._wait.for_ending()
        except Cancelled:
            return None
        except RelayError as error:
            return error

    async def _hand_over(self) -> None:
        self._execution.stop_if_cancelled()
        app = self._allowed_app()
        await self._wait.for_link()
        envelope = await self._wait.for_turn(app.name)
        await self._record.handover()
        if not (link := links.choose(self._exchange.address)):
            self._run.is_delivered = False  # The agent left during the commit, and got nothing.
            raise offline()
        links.listen(self._exchange, link)
        tools = self._execution.plan.offered if self._run.plan_id else []
        link.wire.send_event(self._run, app.name, envelope, tools)

    async def _carry_on(self) -> None:
        await self._progress.restore()
        await self._record.recovery()
        links.listen(self._exchange, links.choose(self._exchange.address))

    def _allowed_app(self) -> App:
        """The run's app, unless its agent was withdrawn while the run was queued."""
        catalog = self._execution.catalog
        app, agent = catalog.apps[self._run.app_id], catalog.agents.get(self._run.agent)
        if agent and agent.allows(app):
            return app
        reason = "NOT_ALLOWED" if agent else "AGENT_NOT_FOUND"
        raise agent_failure(reason, "The agent was withdrawn.")

    def _cancel_at_agent(self) -> None:
        if link := self._exchange.link:
            link.wire.send_cancel(self._run.id)
        else:
            bus.publish(topics.CANCEL_EVENT, (*self._exchange.address, self._run.id))


def _is_agents_own(ending: Ending | None) -> bool:
    if isinstance(ending, RelayError):
        return "agent_code" in (ending.details or {})
    return ending is not None
