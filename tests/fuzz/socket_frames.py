"""Mangled frames for both kinds of socket, and frames on either side of each limit.

A case is a call that returns what came of its frame, and raises if that was a fault. The clients
hang up on a frame over 1 MiB, as the `websockets` library does by default.
"""

import contextlib
import json
import threading
from functools import partial

from websockets.exceptions import ConnectionClosed
from websockets.frames import Frame, Opcode

from tests.fuzz import mangling
from tests.fuzz.mangling import MAX_DEPTH, MIB, nested, padded, with_text
from tests.support.sockets import ENDINGS, Agent, App

# Both kinds of socket refuse one of these by its id, which marks the end of a case's answers.
MARK = "the end"
TOO_LARGE, INVALID = "PAYLOAD_TOO_LARGE", "INVALID_MESSAGE"
EVENT = {"type": "event", "agent_id": "echo", "thread_id": "t", "payload": {"message": "Hi"}}
# An agent's frame is about whichever event is open when it is sent.
OPEN = "<open>"
TOKEN = {"type": "token", "event_id": OPEN, "token": "Hi"}
METADATA = {"tokens_used": 5, "model": "mine", "latency_ms": 2.5, "own": {"a": ["b"]}}
REPLY = {"type": "reply", "event_id": OPEN, "content": "Hi", "done": True, "metadata": METADATA}
ERROR = {"type": "error", "event_id": OPEN, "error": "It broke", "code": "BROKE"}
CALL = {"type": "tool_call", "event_id": OPEN, "call_id": "c", "name": "look", "input": {"a": [1]}}
USAGE = {"type": "usage", "event_id": OPEN, "model": "gpt-5", "tokens_in": 9, "tokens_out": 1}
USAGE |= {"cache_read_tokens": 2, "usage_id": "u"}


def text_of(frame, **fields):
    return json.dumps(frame | fields, ensure_ascii=False)


class Sockets:
    """An app and its agents: the hosted `athena`, `echo`, which answers at once, and `bot`."""

    def __init__(self, tenant):
        self.tenant = tenant
        tenant.save("agents", agent_id="athena", kind="hosted", skills=["helper"])
        http = {"method": "GET", "url": tenant.tool_url("look")}
        tenant.save("tools", name="look", http=http, input_schema={"type": "object"})
        tenant.skill("looking", toolNames=["look"])
        skills = {"echo": [], "bot": ["looking"]}
        self.tokens = {
            name: tenant.save("agents", agent_id=name, kind="connected", skills=skills[name])[
                "token"
            ]
            for name in ("echo", "bot")
        }
        self.dial()
        self.ended = self.app.event("echo")
        self.app.finish()

    def dial(self):
        dial = partial(Agent, self.tenant.url, max_size=MIB)
        self.echo, self.bot = dial(self.tokens["echo"]), dial(self.tokens["bot"])
        self.app = App(self.tenant.url, self.tenant.chat.key, max_size=MIB)
        threading.Thread(target=echo, args=[self.echo], daemon=True).start()

    def close(self):
        for socket in self.app, self.echo, self.bot:
            socket.close()

    @contextlib.contextmanager
    def anew_after_a_fault(self):
        try:
            yield
        except Exception:
            self.close()
            self.dial()
            raise

    def from_app(self, frame, expected=None):
        """The frame gets at most one answer and, if it is accepted, exactly one ending."""
        with self.anew_after_a_fault():
            self.app.wire.send(frame)
            self.app.send("resume", event_id=MARK)
            frames = [each for each in before_mark(self.app) if not self.is_replay(each)]
            if frames and frames[0]["type"] == "accepted":
                self.check_ending(frames)
            else:
                assert len(frames) <= 1, frames
            return checked(frames[0] if frames else None, expected)

    def is_replay(self, frame):
        return frame.get("event_id") == self.ended and frame["type"] != "error"

    def check_ending(self, frames):
        while frames[-1]["type"] not in ENDINGS:
            if not self.is_replay(frame := self.app.next()):
                frames.append(frame)
        assert {each["event_id"] for each in frames} == {frames[0]["event_id"]}, frames
        assert sum(each["type"] in ENDINGS for each in frames) == 1, frames
        assert frames[-1].get("code") in (None, TOO_LARGE), frames[-1]

    def from_agent(self, frame, expected=None):
        """Whatever the frame does to the event, that ends once, and replays to the same ending."""
        with self.anew_after_a_fault():
            event_id = self.open_event()
            self.bot.wire.send(frame.replace(OPEN, event_id) if isinstance(frame, str) else frame)
            self.bot.send("token", event_id=MARK)
            answers = before_mark(self.bot)
            assert all(each.get("refused") != "internal" for each in answers), answers
            refusals = [each for each in answers if each["type"] == "error"]
            self.bot.send("error", event_id=event_id, code="STILL_OPEN")
            ending = self.app.ending()
            self.app.send("resume", event_id=event_id)
            assert self.app.ending() | {"metadata": 0} == ending | {"metadata": 0}
            assert len(refusals) <= 1 and self.app.unread() == []
            is_open = ending.get("agent_code") == "STILL_OPEN"
            return checked(next(iter(refusals), None if is_open else ending), expected)

    def open_event(self):
        self.app.send(**EVENT | {"agent_id": "bot"})
        event_id = self.app.until("accepted")[-1]["event_id"]
        assert self.bot.take()["event_id"] == event_id
        return event_id

    def cut_off(self, kind, frame, code):
        """A frame that the WebSocket protocol itself refuses closes the socket, with a code."""
        token = self.tenant.chat.key if kind is App else self.tokens["bot"]
        with contextlib.closing(kind(self.tenant.url, token)) as socket:
            socket.wire.socket.sendall(frame)
            assert (found := socket.close_code()) == code, found
        return f"closed with {code}"

    def mangled(self, dice, count):
        """That many cases for each kind of socket."""
        about = {"event_id": self.ended}
        others = [{"type": "resume", **about}, {"type": "cancel", **about}, {"type": "discover"}]
        for number in range(count):
            event = EVENT | {"thread_id": f"t{number % 7}", "client_id": f"c{number}"}
            event["payload"] = {"message": "Hi", "task": {"id": 7, "tags": ["a"]}}
            frame = dice.choice([event, event | {"agent_id": "athena"}] * 3 + others)
            yield partial(self.from_app, odd_frame(frame, dice))
            frame = dice.choice([TOKEN, REPLY, REPLY, ERROR, CALL, USAGE])
            yield partial(self.from_agent, odd_frame(frame, dice))

    def at_limits(self):
        for socket, table in (self.from_app, apps_limits()), (self.from_agent, agents_limits()):
            for frame, most, within, past in table:
                yield partial(socket, frame(most), within)
                yield partial(socket, frame(most + 1), past)

    def extremes(self):
        """Each value of each frame as large as a frame allows, and frames that close a socket."""
        for frame in EVENT, TOKEN, REPLY, ERROR, CALL, USAGE:
            send = self.from_app if frame is EVENT else self.from_agent
            for path, text in mangling.swollen(frame):
                yield partial(send, with_text(frame, path, text))
        yield partial(self.from_app, padded("{}", 16 * MIB), TOO_LARGE)
        for kind in App, Agent:
            # Only its header: a client that is still sending sees a reset, and not the code.
            yield partial(self.cut_off, kind, on_the_wire(b" " * (16 * MIB + 1))[:14], 1009)
            yield partial(self.cut_off, kind, on_the_wire(b'"\xed\xa0\x80"'), 1007)


def apps_limits():
    """A frame by size, the largest size allowed, and what comes of that and of the next."""
    room = 1_000_000 - 2 * len('"t"')
    return [
        (partial(padded, text_of(EVENT, note="é" * 1000)), MIB, "accepted", TOO_LARGE),
        (lambda n: text_of(EVENT, payload=of_size(n)), 65_536, "accepted", TOO_LARGE),
        (
            lambda n: with_text(EVENT, ["payload"], "{".ljust(n - 1) + "}"),
            room,
            "accepted",
            TOO_LARGE,
        ),
        (lambda n: text_of(EVENT, thread_id="é" * n), 65_536, "accepted", INVALID),
        (lambda n: text_of(EVENT, client_id="😀" * n), 200, "accepted", INVALID),
        (lambda n: with_text(EVENT, ["payload"], nested(n - 1)), MAX_DEPTH, "accepted", INVALID),
    ]


def agents_limits():
    long, grown = text_of(REPLY, content="語" * 300_000), len("evt_") + 32 - len(OPEN)
    return [
        (lambda n: padded(long, n - grown), MIB, "reply with metadata", TOO_LARGE),
        (lambda n: text_of(TOKEN, token="x" * n), 1_000_000, "ignored", "AGENT_ERROR"),
        (lambda n: text_of(CALL, call_id="é" * n), 200, "ignored", INVALID),
        (lambda n: text_of(USAGE, tokens_out=n, model="unknown"), 2_000_000, "ignored", INVALID),
        (lambda n: text_of(REPLY, metadata=of_size(n)), 65_536, "reply with metadata", "reply"),
        (lambda n: with_text(REPLY, ["metadata"], nested(n - 1)), MAX_DEPTH, "reply", INVALID),
    ]


def of_size(size):
    return {"own": "x" * (size - len('{"own":""}'))}


def odd_frame(frame, dice):
    text, luck = mangling.mangled(frame, dice), dice.random()
    if luck < 0.02:
        return text.encode()
    return mangling.broken(text.encode(), dice).decode(errors="replace") if luck < 0.1 else text


def on_the_wire(text):
    return Frame(Opcode.TEXT, text).serialize(mask=True)


def echo(agent):
    with contextlib.suppress(ConnectionClosed):
        for text in agent.wire:
            if (frame := json.loads(text))["type"] == "event":
                agent.reply(frame["event_id"], frame["thread_id"][:100])


def before_mark(socket):
    frames = []
    while (frame := socket.next()).get("event_id") != MARK:
        frames.append(frame)
    return frames


def checked(frame, expected):
    """The frame's code or type. A refusal must name its cause, which is never Relay's own fault."""
    outcome = frame.get("code", frame["type"]) if frame else "ignored"
    if frame and "own" in frame.get("metadata", ()):
        outcome += " with metadata"
    if frame and frame["type"] == "error":
        assert frame["error"] and frame["cause"] != "internal", frame
    assert outcome == (expected or outcome), f"{outcome}, not {expected}"
    return outcome
