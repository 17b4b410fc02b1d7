"""Every way into Relay, each as a request that can be repeated, and whose reply is checked."""

import contextlib
import json
import time
import uuid
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial

from aiohttp import ClientWebSocketResponse

from tests.support.scripts import script

from ..caller import SKILL, BadReplyError, Caller, Json, Reply, repeat
from ..load import BALANCE
from ..rig import Relay
from ..shell import shell
from .approvals import TRANSFER

Door = Callable[[], Awaitable[Reply]]

AGENT, KEPT = "teller", "kept"
LISTS = ["runs", "sessions", "approvals", "skills", "tools", "models", "usage"]
PAGE = 50


@dataclass(frozen=True)
class Message:
    """What goes through each door. The model calls a tool, then answers in that many words."""

    padding: str = ""
    words: int = 20
    history: list[Json] = field(default_factory=list)  # each a `role` and its `content`

    @property
    def steps(self) -> list[Json]:
        return [BALANCE, {"words": self.words}]

    @property
    def last_word(self) -> str:
        return f"w{self.words - 1} "

    def chat(self) -> list[Json]:
        return [*self.history, {"role": "user", "content": self.padding + script(*self.steps)}]


@contextlib.asynccontextmanager
async def open_doors(relay: Relay, message: Message) -> AsyncIterator[dict[str, Door]]:
    async with relay.admin() as caller, caller.http.ws_connect("/v1/ws/app") as socket:
        yield await _Doors(caller, socket, message).open(relay)


class _Doors:
    def __init__(self, caller: Caller, socket: ClientWebSocketResponse, message: Message) -> None:
        self.caller, self.socket, self.message = caller, socket, message
        self.get = partial(caller.fetch, "GET")

    async def open(self, relay: Relay) -> dict[str, Door]:
        relay.tenant.save("agents", agent_id=AGENT, kind="hosted", skills=[SKILL])
        run_id = await self.fill_lists()
        reading = self.reading(run_id) | self.lists(relay) | self.pages(relay, run_id)
        return reading | await self.sending()

    async def fill_lists(self) -> str:
        """Gives each list a full page, and the kept session the history. Returns its last run."""
        pause = partial(self.caller.turn, TRANSFER, padding=self.message.padding)
        await repeat(partial(pause, expect='"tool_call_id"'), PAGE, 8)
        await repeat(self.turn, PAGE, 8)
        small_talk = partial(self.caller.turn, self.message.steps[-1:], KEPT)
        await repeat(small_talk, len(self.message.history) // 2)
        return (await self.turn(KEPT)).run_id

    def reading(self, run_id: str) -> dict[str, Door]:
        read = partial(self.get, expect=self.message.last_word)
        chat, message_id = f"/v1/ui/chat/{KEPT}", run_id.replace("run_", "msg_")
        return {
            "replay, SSE": partial(read, f"/v1/runs/{run_id}/events"),
            "replay, AI SDK": partial(read, f"{chat}/stream?message_id={message_id}"),
            "one run": partial(read, f"/v1/runs/{run_id}"),
            "transcript": partial(read, f"/v1/sessions/{KEPT}/messages"),
            "transcript, AI SDK": partial(read, f"{chat}/messages"),
        }

    def lists(self, relay: Relay) -> dict[str, Door]:
        (quiet := relay.tenant.key(app="quiet")).say("Hello", skills=[SKILL])
        as_quiet = {"Authorization": f"Bearer {quiet.key}"}
        rows = partial(self.get, expect='"data":[{')
        return {
            **{f"list of {name}": partial(rows, f"/v1/{name}") for name in LISTS},
            "list of one session's runs": partial(rows, f"/v1/runs?session_id={KEPT}"),
            "list of a quiet app's sessions": partial(rows, "/v1/sessions", headers=as_quiet),
            "list of a quiet app's runs": partial(rows, "/v1/runs", headers=as_quiet),
        }

    def pages(self, relay: Relay, run_id: str) -> dict[str, Door]:
        visit = partial(self.get, allow_redirects=False)
        return {
            name: partial(visit, address, "</html>", headers={"Cookie": cookie})
            for name, address, cookie in shell(relay.site, "scale.populate", "pages", run_id)
        }

    async def sending(self) -> dict[str, Door]:
        """These come last, because the faster of two servers would get the longer lists."""
        event_id = (await self.event()).run_id.replace("run_", "evt_")
        return {
            "message, JSON": self.turn,
            "message, SSE": partial(self.turn, stream=True),
            "message, queued and followed": self.queued,
            "message, AI SDK": self.ui_chat,
            "message, OpenAI": self.completion,
            "message, OpenAI stream": partial(self.completion, stream=True),
            "message, app socket": self.event,
            "replay, app socket": partial(self.exchange, type="resume", event_id=event_id),
            "opening a session": self.open_session,
        }

    async def turn(self, session: str | None = None, *, stream: bool = False) -> Reply:
        steps, padding = self.message.steps, self.message.padding
        return await self.caller.turn(steps, session, stream=stream, padding=padding)

    async def open_session(self) -> Reply:
        path = f"/v1/sessions/{uuid.uuid4().hex}"
        return await self.caller.fetch("PUT", path, '"id"', json={"skills": [SKILL]})

    async def queued(self) -> Reply:
        body = {"prompt": self.message.chat()[-1]["content"], "skills": [SKILL]}
        run_id = (await self.caller.fetch("POST", "/v1/runs", '"id"', json=body)).run_id
        return await self.get(f"/v1/runs/{run_id}/events", self.message.last_word)

    async def ui_chat(self) -> Reply:
        messages = [
            {
                "id": str(at),
                "role": each["role"],
                "parts": [{"type": "text", "text": each["content"]}],
            }
            for at, each in enumerate(self.message.chat())
        ]
        body = {"id": uuid.uuid4().hex, "skills": [SKILL], "messages": messages}
        return await self.caller.fetch("POST", "/v1/ui/chat", self.message.last_word, json=body)

    async def completion(self, *, stream: bool = False) -> Reply:
        body = {"model": SKILL, "messages": self.message.chat(), "stream": stream}
        path = "/v1/chat/completions"
        return await self.caller.fetch("POST", path, self.message.last_word, json=body)

    async def event(self) -> Reply:
        """A payload has at most 64 KiB, so it takes a tenth of the padding."""
        prompt = self.message.padding[::10] + script(*self.message.steps)
        thread, payload = uuid.uuid4().hex, {"message": prompt}
        return await self.exchange(type="event", agent_id=AGENT, thread_id=thread, payload=payload)

    async def exchange(self, **frame: object) -> Reply:
        started = time.perf_counter()
        await self.socket.send_json(frame)
        while (last := json.loads(await self.socket.receive_str()))["type"] != "reply":
            if last["type"] == "error":
                raise BadReplyError(f"The app socket: {last}")
        if self.message.last_word not in last["reply"]:
            raise BadReplyError(f"The app socket: {last['reply'][-300:]!r}")
        elapsed = (time.perf_counter() - started) * 1000
        return Reply(elapsed, elapsed, last["event_id"].replace("evt_", "run_"))
