"""Reading the JSON events of a model's stream, which may come from a tenant's own server."""

import json
from typing import Any

import msgspec

from sessions_app import jsontext

MAX_LINE_BYTES = 2**21
MAX_STREAM_BYTES = 2**25
MAX_EVENTS = 200_000


class StreamTooLong(ValueError):
    pass


class EventReader:
    """Model APIs put each event on one `data:` line. Raises ValueError past its limits."""

    def __init__(self) -> None:
        self._unfinished = bytearray()
        self._size = self._count = 0

    def feed(self, chunk: bytes) -> list[Any]:
        """The events that this chunk completes."""
        self._size += len(chunk)
        lines = chunk.split(b"\n")
        rest = lines.pop()
        if lines and self._unfinished:
            lines[0], self._unfinished = bytes(self._unfinished) + lines[0], bytearray()
        self._unfinished += rest
        if self._size > MAX_STREAM_BYTES or len(self._unfinished) > MAX_LINE_BYTES:
            raise StreamTooLong("The stream is too long.")
        events = [_event(line[5:]) for line in lines if line.startswith((b"data: {", b"data:{"))]
        self._count += len(events)
        if self._count > MAX_EVENTS:
            raise StreamTooLong("The stream has too many events.")
        return events


def _event(data: bytes) -> Any:
    try:
        return jsontext.decode(data)
    except msgspec.DecodeError:  # it is ten times faster, but refuses lone surrogates and NaN
        return json.loads(data)
