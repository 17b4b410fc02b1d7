"""The sockets that connected agents have open to this process, and the events sent over them."""

import asyncio
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Protocol

from runs_app.engine.execution import Execution
from runs_app.envelopes import Ending, Envelope, agent_failure
from runs_app.events.types import RunEvent
from runs_app.models import Run
from sessions_app.lib.jsontext import Json
from skills_app.models import Agent

MAX_ANSWER_CHARACTERS = 1_000_000

# A tenant's id, and an agent's `agent_id`.
Address = tuple[int, str]


class Wire(Protocol):
    """How the engine writes to an agent's socket. Neither call may block."""

    def send_event(self, run: Run, app: str, envelope: Envelope, tools: list[Json]) -> None: ...

    def send_cancel(self, run_id: str) -> None: ...


@dataclass(eq=False)
class Link:
    """One socket of an agent."""

    agent: Agent
    wire: Wire
    exchanges: set["Exchange"] = field(default_factory=set)

    def __post_init__(self) -> None:
        self.address: Address = (self.agent.tenant_id, self.agent.agent_id)


class Exchange:
    """One event between Relay and its agent, and what the agent has said about it."""

    def __init__(self, execution: Execution) -> None:
        self.execution = execution
        self.address: Address = (execution.run.tenant_id, execution.run.agent)
        self.link: Link | None = None
        self.heard_at = time.monotonic()
        self.reports: list[str] = []  # For each usage frame that was counted, its id's digest.
        # What the agent has said since its last tool call, without the execution's present text.
        self._earlier_text = ""
        self._earlier_length = 0  # Of all that it said before the execution's present text.
        loop = asyncio.get_running_loop()
        self.ending: asyncio.Future[Ending] = loop.create_future()
        # False if the run left this process before its end was stored.
        self.is_stored: asyncio.Future[bool] = loop.create_future()

    def move_to(self, link: Link | None) -> None:
        if self.link:
            self.link.exchanges.discard(self)
        if link:
            link.exchanges.add(self)
        self.link = link

    def say(self, token: str) -> None:
        self.heard_at = time.monotonic()
        if self._earlier_length + self.execution.text_length + len(token) > MAX_ANSWER_CHARACTERS:
            limit = f"{MAX_ANSWER_CHARACTERS:,} characters"
            self.end(agent_failure("AGENT_ERROR", f"The agent's tokens are over {limit}."))
        elif token and not self.ending.done():
            self.execution.say(token)

    @property
    def text(self) -> str:
        """What the agent has said since its last tool call."""
        return self._earlier_text + self.execution.text

    def begin_text(self, earlier: str) -> None:
        """Call this after an event is emitted, because readers place text after the last event."""
        self._earlier_length += self.execution.text_length
        self._earlier_text = earlier
        self.execution.begin_text()

    def restore_text(self, text: str, total_length: int) -> None:
        self._earlier_text, self._earlier_length = text, total_length

    def tell(self, events: list[RunEvent]) -> None:
        """Emit the events of the agent's tool calls."""
        for event in events:
            self.execution.journal.emit(event)
            self.begin_text("" if event["type"] == "tool_call" else self.text)

    def end(self, ending: Ending) -> None:
        if not self.ending.done():
            self.ending.set_result(ending)


class Links:
    def __init__(self) -> None:
        self.open: dict[Address, list[Link]] = {}
        self.exchanges: dict[str, Exchange] = {}  # by run id

    def add(self, link: Link) -> None:
        self.open.setdefault(link.address, []).append(link)

    def remove(self, link: Link) -> None:
        self.open[link.address].remove(link)
        if not self.open[link.address]:
            del self.open[link.address]
        for exchange in list(link.exchanges):
            exchange.move_to(None)
            exchange.execution.store_text_now()  # the agent may come back at another process

    def choose(self, address: Address) -> Link | None:
        """The agent's least busy link. Equals take turns."""
        if not (own := self.open.get(address)):
            return None
        link = min(own, key=lambda each: len(each.exchanges))
        own.remove(link)
        own.append(link)
        return link

    @contextmanager
    def exchange_for(self, execution: Execution) -> Iterator[Exchange]:
        exchange = Exchange(execution)
        try:
            yield exchange
        finally:
            exchange.move_to(None)
            self.stop_listening(exchange)
            if not exchange.is_stored.done():
                exchange.is_stored.set_result(False)

    def listen(self, exchange: Exchange, link: Link | None) -> None:
        """From now on, pass the agent's frames about this event to the exchange."""
        exchange.execution.begin_text()
        exchange.move_to(link)
        exchange.heard_at = time.monotonic()
        self.exchanges[exchange.execution.run.id] = exchange

    def stop_listening(self, exchange: Exchange) -> None:
        if self.exchanges.get(run_id := exchange.execution.run.id) is exchange:
            del self.exchanges[run_id]  # Otherwise the run is back already, with a new exchange.


links = Links()
