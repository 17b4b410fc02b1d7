"""The driver for connected agents: hands an event over once, and waits for the answer.

A run moves to the process that has its agent's socket, so what an agent says never depends on the
bus, or on a second process staying alive.
"""

import asyncio
import time

from cachetools import TTLCache
from django.conf import settings

from runs_app import topics
from runs_app.engine.execution import Cancelled, Execution
from runs_app.engine.links import Address, Answer, Ending, Exchange, Link, agent_failure, links
from runs_app.engine.tool_calls import load_calls
from runs_app.engine.transcript import Kind, Line, Transcript, load_last, text_block
from runs_app.envelopes import Envelope
from runs_app.models import Run, ToolCall
from runs_app.store import handover, presence
from runs_app.store.steps import Fenced
from sessions_app.bus import PROCESS, bus
from sessions_app.database import patiently
from sessions_app.errors import RelayError
from sessions_app.jsontext import clean_text
from sessions_app.models import App
from skills_app.plans import Plan

OFFER_SECONDS = 0.1
TICK_SECONDS = 0.5

# Saves a query for each of an agent's many waiting events.
_seen_elsewhere: TTLCache[Address, bool] = TTLCache(10_000, TICK_SECONDS)


async def drive(execution: Execution, plan: Plan | None, in_new_session: bool) -> None:
    delivery = Delivery(execution, in_new_session)
    with bus.listening(topics.moved(execution.run.id), delivery.notice_move):
        try:
            await delivery.work()
        finally:
            delivery.close()


class Delivery:
    _transcript: Transcript | None = None

    def __init__(self, execution: Execution, in_new_session: bool) -> None:
        self._execution, self._run = execution, execution.run
        self._in_new_session = in_new_session
        self._exchange = Exchange(execution)
        self._seen_at = time.monotonic()  # when the agent was last known to be online
        self._said_elsewhere: str | None = None

    async def work(self) -> None:
        ending: Ending | None
        try:
            await (self._carry_on() if self._run.rounds else self._hand_over())
            ending = await self._await_ending()
        except Cancelled:
            ending = None
        except RelayError as error:
            ending = error
        await self._record(ending)
        self._exchange.is_stored.set_result(True)
        if self._run.rounds and not isinstance(ending, Answer) and not _is_agents_own(ending):
            self._call_off()

    def notice_move(self, process: str) -> None:
        if process != PROCESS:
            self._execution.release()  # so that no more is stored
            self._execution.cancel()

    def close(self) -> None:
        exchange = self._exchange
        exchange.move_to(None)
        if links.exchanges.get(self._run.id) is exchange:
            del links.exchanges[self._run.id]
        if not exchange.is_stored.done():
            exchange.is_stored.set_result(False)

    # Before the agent has the event

    async def _hand_over(self) -> None:
        execution, run = self._execution, self._run
        app = execution.catalog.apps[run.app_id]
        await self._find_link(app)
        envelope = await self._await_turn(app.name)
        await self._record_handover()
        if not (link := links.choose(self._exchange.address)):
            run.rounds = 0  # it left during the commit, so the event may be sent again
            raise _offline()
        self._listen(link)
        link.wire.send_event(run.id, app.name, envelope)

    async def _find_link(self, app: App) -> None:
        """Returns once the agent has a socket here. If it has one elsewhere, the run goes there."""
        run, wait = self._run, OFFER_SECONDS
        self._execution.stop_if_cancelled()
        agent = self._execution.catalog.agents.get(run.agent)
        if not agent or not agent.allows(app):
            raise agent_failure(
                "NOT_ALLOWED" if agent else "AGENT_NOT_FOUND", "The agent was withdrawn."
            )
        while self._exchange.address not in links.open:
            bus.publish(topics.OFFER, (run.tenant_id, run.agent, run.id, PROCESS))
            await self._pause(wait)
            is_late = time.monotonic() - self._seen_at > settings.RELAY_AGENT_GRACE_SECONDS
            if is_late or not await self._is_online():
                raise _offline()
            wait = TICK_SECONDS

    async def _await_turn(self, app: str) -> Envelope:
        while not (found := await patiently(self._read_turn, app)):
            await self._pause(OFFER_SECONDS)
        return found

    def _read_turn(self, app: str) -> Envelope | None:
        """A REST session and a socket's thread of the same name are one thread to the agent."""
        run = self._run
        envelope = Envelope.of(run)
        twin = envelope.thread if run.payload else envelope.session_name(run.agent, app)
        if clean_text(twin) == twin and handover.is_behind(run, twin):
            return None
        return envelope

    async def _record_handover(self) -> None:
        """Stored before the event is sent, so that no other process will ever send it again."""
        execution = self._execution
        transcript, calls = await self._open_transcript()
        execution.stop_if_cancelled()
        transcript.report(calls)
        transcript.add_prompt()
        self._run.rounds = 1
        execution.emit({"type": "delivered"})
        await execution.commit()

    # Once it has

    async def _carry_on(self) -> None:
        execution = self._execution
        self._said_elsewhere = await patiently(handover.stored_text, self._run)
        if not self._run.crashes:  # else the worker has said so
            execution.emit({"type": "recovered"})
        await execution.commit()
        self._listen(links.choose(self._exchange.address))

    def _listen(self, link: Link | None) -> None:
        self._execution.begin_text()
        self._exchange.move_to(link)
        self._exchange.heard_at = self._seen_at = time.monotonic()
        links.exchanges[self._run.id] = self._exchange

    async def _await_ending(self) -> Ending:
        exchange = self._exchange
        while not await self._pause(TICK_SECONDS):
            limit = settings.RELAY_AGENT_TIMEOUT_SECONDS
            if time.monotonic() - exchange.heard_at > limit:
                exchange.end(
                    agent_failure("AGENT_TIMEOUT", f"The agent said nothing for {limit:g} s.")
                )
            elif await self._is_gone():
                exchange.end(_offline())
        return exchange.ending.result()

    async def _is_gone(self) -> bool:
        if await self._is_online():
            self._seen_at = time.monotonic()
            return False
        if time.monotonic() - self._seen_at > settings.RELAY_AGENT_GRACE_SECONDS:
            return True
        return not await patiently(presence.exists, *self._exchange.address)

    async def _is_online(self) -> bool:
        address = self._exchange.address
        if address in links.open or address in _seen_elsewhere:
            return True
        if await patiently(presence.is_online_elsewhere, *address):
            _seen_elsewhere[address] = True
            return True
        return address in links.open

    async def _pause(self, seconds: float) -> bool:
        """Returns whether the exchange has ended."""
        exchange = self._exchange
        if is_leaving := links.is_draining and exchange.address not in links.open:
            await self._execution.commit()
        if not exchange.ending.done():
            if is_leaving:
                raise Fenced  # the agent's next process will finish it
            async with self._execution.interruptible():
                await asyncio.wait([exchange.ending], timeout=seconds)
        return exchange.ending.done()

    # The end

    async def _record(self, ending: Ending | None) -> None:
        """With no ending, the run was cancelled."""
        execution, run = self._execution, self._run
        self._exchange.ending.cancel()  # whatever the agent says now is too late
        said = (self._said_elsewhere or "") + execution.text
        if run.rounds or self._transcript:
            await self._transcribe(ending, said)
        if isinstance(ending, Answer):
            self._mend_tokens(said, ending.text)
            run.text, run.model = ending.text, ending.metadata.get("model") or ""
            execution.finish("stop", metadata=ending.metadata)
        elif ending:
            execution.fail(ending)
        else:
            run.text = said
            execution.finish("cancelled")
        await execution.commit()

    async def _transcribe(self, ending: Ending | None, said: str) -> None:
        transcript = self._transcript or (await self._open_transcript())[0]
        if isinstance(ending, Answer):
            transcript.add(Kind.ANSWER, [text_block(ending.text)])
        elif ending:
            transcript.add(Kind.WITHDRAWN, [])
        elif said:
            transcript.add(Kind.INTERRUPTED, [text_block(said)])

    async def _open_transcript(self) -> tuple[Transcript, list[ToolCall]]:
        is_empty = self._in_new_session
        last, calls = ([], []) if is_empty else await patiently(_load_tail, self._run)
        self._transcript = Transcript(self._execution, last)
        return self._transcript, calls

    def _mend_tokens(self, said: str, text: str) -> None:
        """Tokens that the run's last process had not stored would leave a hole in its log."""
        if self._said_elsewhere is not None and said and said != text:
            self._execution.emit({"type": "text_reset"})
            attempt = self._run.seq
            self._execution.emit(
                {"type": "text_delta", "delta": text, "attempt": attempt, "offset": 0}
            )

    def _call_off(self) -> None:
        if link := self._exchange.link:
            link.wire.send_cancel(self._run.id)
        else:
            bus.publish(topics.CALL_OFF, (*self._exchange.address, self._run.id))


def _is_agents_own(ending: Ending | None) -> bool:
    return isinstance(ending, RelayError) and "agent_code" in (ending.details or {})


def _load_tail(run: Run) -> tuple[list[Line], list[ToolCall]]:
    """The agent keeps its own memory, so the last message is all that is needed to add more."""
    last = load_last(run.session_id)
    return last, load_calls(last[0].owed) if last and last[0].owed else []


def _offline() -> RelayError:
    return agent_failure("AGENT_OFFLINE", "Agent not connected")
