"""Trims a long reply to an MCP tool call, before the SDK builds objects for all of it."""

import contextlib
from collections.abc import AsyncIterator
from typing import Any

import httpx2
import msgspec

from sessions_app.lib import jsontext
from skills_app.tools.results import MAX_CHARACTERS, value_of

MAX_BLOCKS = 1000
# The key in a result's `_meta` that holds structured content which is too long to parse.
LONG_CONTENT = "relay/longContent"

# These read one level, and leave what is below it as text.
_fields_of = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode
_items_of = msgspec.json.Decoder(list[msgspec.Raw]).decode


class TrimmedReply(httpx2.AsyncByteStream):
    """The body of a reply: one JSON-RPC message, or server-sent events that each hold one."""

    def __init__(self, response: httpx2.Response) -> None:
        self._stream: Any = response.stream
        self._has_events = "event-stream" in response.headers.get("content-type", "").lower()

    async def __aiter__(self) -> AsyncIterator[bytes]:
        pending: list[bytes] = []
        async for chunk in self._stream:
            end = max(chunk.rfind(b"\n"), chunk.rfind(b"\r")) + 1 if self._has_events else 0
            if end:
                lines = b"".join([*pending, chunk[:end]]).split(b"\n")
                yield b"\n".join(map(_line, lines))
                pending.clear()
            pending.append(chunk[end:])
        yield _message(b"".join(pending))

    async def aclose(self) -> None:
        await self._stream.aclose()


def _line(line: bytes) -> bytes:
    return b"data:" + _message(line[5:]) if line.startswith(b"data:") else line


def _message(data: bytes) -> bytes:
    """Trims a long result. Any other message is passed on unchanged for the SDK to validate."""
    if len(data) > MAX_CHARACTERS:
        with contextlib.suppress(ValueError, KeyError, RecursionError):
            message = _fields_of(data)
            return jsontext.encode({**message, "result": _result(_fields_of(message["result"]))})
    return data


def _result(result: dict[str, Any]) -> dict[str, Any]:
    blocks: list[Any] = _items_of(result.get("content", b"[]"))
    if len(blocks) > MAX_BLOCKS:
        blocks[MAX_BLOCKS:] = [_text(f"[{len(blocks) - MAX_BLOCKS} more blocks, not shown]")]
    structured = bytes(result.get("structuredContent", b"null"))
    if len(structured) > MAX_CHARACTERS and isinstance(text := value_of(structured.decode()), str):
        del result["structuredContent"]
        result["_meta"] = {LONG_CONTENT: text}
    return result | {"content": blocks}


def _text(text: str) -> jsontext.Json:
    return {"type": "text", "text": text}
