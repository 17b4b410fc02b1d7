"""`/v1/ws/app`: an app sends events to agents, and is sent their tokens and replies."""

import asyncio
import json
from contextlib import ExitStack

from relay_site.streams.sockets import frames
from relay_site.streams.sockets.base import STOPPING, Socket
from relay_site.streams.sockets.replies import Replies
from runs_app import service
from runs_app.envelopes import Envelope
from runs_app.events.follow import Follower
from runs_app.events.types import LAST
from runs_app.files.service import MAX_ATTACHMENTS, parts_for
from runs_app.models import Run
from sessions_app.auth.callers import Caller, authenticate
from sessions_app.database import in_thread
from sessions_app.errors import RelayError, invalid, not_found
from sessions_app.lib import jsontext
from sessions_app.lib.background import spawn
from sessions_app.lib.jsontext import Json
from sessions_app.models.sessions import MAX_NAME_LENGTH

MAX_PAYLOAD_BYTES = 65_536
MAX_THREAD_ID = 65_536
# This is under the frame limit by enough for the ids.
MAX_FORWARDED_BYTES = 1_000_000
MAX_ID = 200
MAX_OPEN_EVENTS = 2000


class AppSocket(Socket[Caller]):
    def __init__(self) -> None:
        self._following: dict[str, asyncio.Task[None]] = {}  # by run id

    def authenticate(self) -> Caller:
        caller = authenticate(self.token)
        caller.require("chat")
        return caller

    async def serve(self) -> None:
        try:
            await super().serve()
        finally:
            for task in self._following.values():
                task.cancel()  # Only the following stops. The runs continue.

    async def handle(self, text: str) -> None:
        frame = await frames.parse(text)
        try:
            await self._act(frame, text)
        except Exception as error:
            self.refuse(error, **_subject_of(frame))

    async def _act(self, frame: Json, text: str) -> None:
        match frame.get("type"):
            case "event":
                await self._start(frame, text)
            case "resume":
                self._resume(await in_thread(self._find, frame))
            case "cancel":
                await self._cancel(frame)
            case "tool_result":
                await in_thread(self._answer_call, frame)
            case "discover":
                agents = await in_thread(lambda: service.discover(self.authenticate()))
                self.outbox.put(frames.write({"type": "agents", "agents": agents}))
            case "ping":
                self.outbox.put(frames.PONG)
            case "pong":
                pass
            case _:
                raise invalid(
                    "type", "Choose one of: event, discover, ping, resume, cancel, tool_result."
                )

    async def _start(self, frame: Json, text: str) -> None:
        agent_id, client_id = _id_in(frame, "agent_id"), frame.get("client_id")
        key = None if client_id is None else _id_in(frame, "client_id")
        self._check_open_events()

        def prepare() -> service.PreparedRun:
            caller, envelope = self.authenticate(), _envelope_in(frame, text)
            files = parts_for(caller, _attachments_in(frame))
            return service.prepare_event(
                caller, agent_id, envelope, key, files, **_options_in(frame)
            )

        run = await service.start(await in_thread(prepare), frame)
        replies = Replies(run, self.caller.app.name)
        if run.id not in self._following:
            self._follow(replies)
        self.outbox.put(replies.accepted(client_id))

    def _resume(self, run: Run) -> None:
        replies = Replies(run, self.caller.app.name)
        if earlier := self._following.pop(run.id, None):
            earlier.cancel()
            self.outbox.put(replies.reset())
        self._check_open_events()
        self._follow(replies)

    async def _cancel(self, frame: Json) -> None:
        # Check this before the lookup, during which the event may end and stop being followed.
        is_followed = frames.run_id_of(_id_in(frame, "event_id")) in self._following
        run = await in_thread(self._find, frame)
        if not (is_followed or run.is_final):
            self._check_open_events()
            self._follow(Replies(run, self.caller.app.name), after=str(run.seq))
        await in_thread(service.cancel, run.tenant_id, run.id)

    def _answer_call(self, frame: Json) -> None:
        if "output" not in frame:
            raise invalid("output", "This field is required.")
        if not isinstance(is_error := frame.get("is_error", False), bool):
            raise invalid("is_error", "It must be true or false.")
        caller, id = self.authenticate(), _id_in(frame, "tool_call_id")
        decision = service.Decision.with_result(caller, id, frame["output"], is_error=is_error)
        service.decide_as(caller, self._find(frame).id, decision)

    def _find(self, frame: Json) -> Run:
        event_id = _id_in(frame, "event_id")
        runs = service.events_of(self.authenticate())
        if run := runs.filter(pk=frames.run_id_of(event_id)).first():
            return run
        raise not_found("event", event_id)

    def _check_open_events(self) -> None:
        if len(self._following) >= MAX_OPEN_EVENTS:
            message = f"A socket may have {MAX_OPEN_EVENTS:,} unanswered events."
            raise RelayError("rate_limited", message, retry_after=1)

    def _follow(self, replies: Replies, after: str = "") -> None:
        following = ExitStack()
        follower = following.enter_context(service.follow(replies.run.id, after))
        self._following[follower.run_id] = task = spawn(self._relay(follower, replies))
        task.add_done_callback(lambda _: following.close())

    async def _relay(self, follower: Follower, replies: Replies) -> None:
        async for batch in follower:
            self.outbox.put(*[text for _, event in batch for text in replies.encode(event)])
            if batch and batch[-1][1]["type"] in LAST:
                del self._following[follower.run_id]
                return
        self.hang_up(STOPPING)  # The run continues, and the app can resume it at another process.


def _id_in(frame: Json, field: str) -> str:
    if not (value := frames.text_in(frame, field, MAX_ID)):
        raise invalid(field, "This field may not be blank.")
    return value


def _attachments_in(frame: Json) -> list[str]:
    if (ids := frame.get("attachments")) is None:
        return []
    if isinstance(ids, list) and len(ids) <= MAX_ATTACHMENTS and {*map(type, ids)} <= {str}:
        return [id[:MAX_ID] for id in ids]
    raise invalid("attachments", f"Give a list of at most {MAX_ATTACHMENTS} ids of files.")


def _options_in(frame: Json) -> Json:
    names = ("user_id", "claims", "user_tokens", "output_schema")
    given = {name: frame[name] for name in names if frame.get(name) is not None}
    if "user_id" in given:
        frames.text_in(frame, "user_id", MAX_NAME_LENGTH)
    if frame.get("replaces") is not None:  # It is the id of an event, or of its run.
        replaces = _id_in(frame, "replaces")
        given["replaces"] = frames.run_id_of(replaces) or replaces
    return given


def _envelope_in(frame: Json, text: str) -> Envelope:
    exact = frames.members(text)
    # Parse the thread id again, because `parse` replaces invalid characters and turns a number such
    # as 1e999 into text.
    thread = {"thread_id": json.loads(exact.get("thread_id", "null"))}
    thread_id = frames.text_in(thread, "thread_id", MAX_THREAD_ID)
    if not isinstance(frame.get("payload"), dict):
        raise invalid("payload", "This field is required, and must be an object.")
    if (size := len(jsontext.encode(frame["payload"]))) > MAX_PAYLOAD_BYTES:
        message = f"The payload has {size:,} bytes. The limit is {MAX_PAYLOAD_BYTES:,}."
        raise RelayError("body_too_large", message)
    envelope = Envelope(thread_id, exact["payload"])
    # The agent is sent the thread twice: by itself, and in the session key.
    if len((envelope.payload + 2 * frames.write(envelope.thread)).encode()) > MAX_FORWARDED_BYTES:
        message = f"The agent would be sent over {MAX_FORWARDED_BYTES:,} bytes for this event."
        raise RelayError("body_too_large", message)
    return envelope


def _subject_of(frame: Json) -> dict[str, str]:
    """The ids by which the app can tell what was refused."""
    names_event = frame.get("type") in ("resume", "cancel")
    fields = ("event_id",) if names_event else ("agent_id", "client_id")
    if frame.get("type") == "tool_result":  # An error with an `event_id` would end the event.
        return {"tool_call_id": str(frame.get("tool_call_id"))[:MAX_ID]}
    return {name: frame[name][:MAX_ID] for name in fields if isinstance(frame.get(name), str)}
