"""Reads server-sent events as strictly as the pickiest client would."""

import json
import time
from typing import NamedTuple

from .waiting import DEADLINE


class Event(NamedTuple):
    name: str
    data: dict
    id: str | None


def strict_json(text):
    """Parses JSON without Python's leniency about NaN and Infinity."""

    def refuse(constant):
        raise ValueError(f"{constant} is not JSON")

    return json.loads(text, parse_constant=refuse)


def parse_frame(frame):
    """The frame's event, or None if it holds only comments."""
    fields = {}
    # splitlines() also breaks at U+2028 and its kin, as some clients' line readers do.
    for line in frame.decode().splitlines():
        name, _, value = line.partition(":")
        if name and (name in fields or name not in {"event", "data", "id", "retry"}):
            raise ValueError(f"Malformed frame: {frame[:200]!r}")
        fields[name] = value.removeprefix(" ")
    if "data" not in fields:
        return None
    return Event(fields["event"], strict_json(fields["data"]), fields.get("id"))


def names(events):
    """The events' names, without the deltas."""
    return [event.name for event in events if event.name != "text_delta"]


def payloads(events, name):
    return [event.data for event in events if event.name == name]


def shown_text(events):
    """What a client shows of the last model call, going by deltas and resets alone."""
    text = ""
    for event in events:
        if event.name == "text_delta":
            text += event.data["delta"]
        elif event.name in {"text_reset", "tool_result"}:
            text = ""
    return text


class Stream:
    """An open event stream. `events` holds all that has been read so far."""

    # Kept until the test ends: the collector could close one inside httpx's own lock, and hang.
    opened = []

    def __init__(self, response):
        self.opened.append(self)
        self.response = response
        self.events = []
        self.comments = 0
        self.frames = self.read_frames()

    @property
    def run_id(self):
        return self.response.headers["X-Run-Id"]

    @property
    def last_id(self):
        return next(event.id for event in reversed(self.events) if event.id)

    def read_frames(self):
        rest = bytearray()
        for chunk in self.response.iter_bytes():
            rest += chunk
            if b"\n" in chunk:
                *frames, rest = rest.split(b"\n\n")
                yield from frames
        if rest:
            raise ValueError(f"The stream ended inside a frame: {rest[:200]!r}")

    def read_until(self, condition):
        """Reads until `condition()` holds or the stream ends, and says whether it holds."""
        end = time.monotonic() + DEADLINE  # heartbeats keep the socket's own timeout from firing
        while not condition():
            if time.monotonic() > end:
                raise TimeoutError(f"Still waiting after {names(self.events)}")
            if (frame := next(self.frames, None)) is None:
                return False
            if event := parse_frame(frame):
                self.events.append(event)
            else:
                self.comments += 1
        return True

    def until(self, name):
        """Reads to the next event of that name, and returns its payload."""
        seen = len(self.events)
        if not self.read_until(lambda: len(self.events) > seen and self.events[-1].name == name):
            raise AssertionError(f"No {name} event in {self.events[seen:]}")
        return self.events[-1].data

    def until_text(self, text):
        """Reads until the deltas spell `text`, however they were batched."""
        if not self.read_until(lambda: shown_text(self.events) == text):
            raise AssertionError(f"The deltas never spelt {text!r}: {self.events}")

    def finish(self):
        """Reads until the server closes the stream, and returns all of its events."""
        self.read_until(lambda: False)
        return self.events

    def close(self):
        self.response.close()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()
