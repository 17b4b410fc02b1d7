"""A window is the part of a transcript that the model still sees. This loads and caches windows.

Messages are escaped and shortened only in the window. What is stored is never changed.
"""

from contextlib import suppress

import msgspec
from cachetools import TTLCache

from runs_app.journal import TranscriptVersion
from sessions_app.database import bulk
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from sessions_app.parts import FILE_TYPES, blocks_of, files_in, size_of_files
from skills_app.context.markers import CLIENT_INSTRUCTIONS, NOTE, escaped, escaped_inside

CACHE_BYTES = 2**24
CACHE_SECONDS = 600
MESSAGE_OVERHEAD_BYTES = 1000
PARSED_JSON_FACTOR = 25  # the most that a tool call's input grows by in memory
MIN_RESULT_CHARACTERS = 250
WITHOUT_FILES = 0  # In place of a limit on results, this leaves out a message's images and PDFs.
CUT = f"\n{NOTE}This result was shortened to fit the context window."


class WindowMessage(msgspec.Struct, gc=False):
    """A `Message` in memory. A turn reads hundreds, and model instances would triple its cost.

    In a window, its text is as the model is shown it: escaped once, and perhaps shortened. Its size
    then also counts the files that it refers to.
    """

    content: list[Json]
    unreported_calls: list[str] | None
    result_limits: list[list[int]] | None
    position: int
    kind: str
    run_id: str
    context: str
    size: int
    signed_for: str
    window_start: int

    @property
    def results(self) -> list[str]:
        return [text for block in self.content if (text := _result_in(self.kind, block))]

    @property
    def has_files(self) -> bool:
        return self.kind != "answer" and any(block["type"] in FILE_TYPES for block in self.content)

    def escape(self) -> None:
        if self.has_files:
            self.size += size_of_files(self.content)
        content = [_without_imitations(self.kind, block) for block in self.content]
        self.replace_content(content, self.context and escaped_inside(self.context))

    def replace_content(self, content: list[Json], context: str) -> None:
        if (content, context) != (self.content, self.context):
            self.content, self.context = content, context
            self.size = len(jsontext.encode([content, context])) + size_of_files(content)


Window = list[WindowMessage]


def shorten(window: Window, position: int, limit: int) -> None:
    """Cut each result of one message. The thinking that came after it is then no longer valid."""
    for message in window:
        if message.position == position:
            message.replace_content(
                [_shortened(message.kind, b, limit) for b in message.content], message.context
            )
        elif message.position > position and message.signed_for:
            message.signed_for = "stale"


def _without_imitations(kind: str, block: Json) -> Json:
    """Escapes forged markers in the block, and leaves Relay's own markers as they are."""
    if block["type"] == "tool_result":
        return _result_without_imitations(block)
    if block["type"] != "text":
        return block | {"name": escaped(block["name"])} if block["type"] in FILE_TYPES else block
    text, labels = block["text"], (NOTE, CLIENT_INSTRUCTIONS) if kind in ("note", "summary") else ()
    label = next((each for each in labels if text.startswith(each)), "")
    return block | {"text": label + escaped(text.removeprefix(label))}


def _result_without_imitations(block: Json) -> Json:
    """Relay's note on a result is stored at its end. It is shown first, where no cut reaches it."""
    shown = dict(block)
    if note := shown.pop("note", ""):
        output = block["content"].removesuffix(f"\n{note}")
        return shown | {"content": f"{NOTE}{escaped(note)}\n{escaped(output)}"}
    return shown | {"content": escaped(block["content"])}


def _result_in(kind: str, block: Json) -> str:
    """The text of a tool's result, or of a note, which may hold a late result."""
    if block["type"] == "tool_result":
        return block["content"]
    return block["text"] if kind == "note" and block.get("text", "").startswith(NOTE) else ""


def _shortened(kind: str, block: Json, limit: int) -> Json:
    """Cutting twice gives the same text as cutting once, to the lower limit."""
    if limit == WITHOUT_FILES:
        return blocks_of([files[0].unsent()])[0] if (files := files_in([block])) else block
    if len(text := _result_in(kind, block)) <= limit:
        return block
    return block | {"content" if "content" in block else "text": text[: limit - len(CUT)] + CUT}


_SELECT = f"SELECT {', '.join(WindowMessage.__struct_fields__)} FROM sessions_app_message"
_LAST = f"{_SELECT} WHERE session_id = %s ORDER BY position DESC LIMIT 1"
_WINDOW = f"""
    {_SELECT} WHERE session_id = %s AND NOT is_rewound AND position >= (
        SELECT window_start FROM sessions_app_message
        WHERE session_id = %s ORDER BY position DESC LIMIT 1
    ) ORDER BY position
"""


def load_window(session_id: str) -> Window:
    """Loads the messages that no summary has replaced, and no edit has rewound."""
    return _load(_WINDOW, session_id, session_id)


def load_last(session_id: str) -> Window:
    """Loads only the last message. That is enough for adding messages, but not for a model call."""
    window = _load(_LAST, session_id)
    # The calls of the message before a rewind may still need their results.
    return load_window(session_id) if window and window[0].kind == "rewind" else window


def _load(sql: str, *params: str) -> Window:
    window: Window = []
    decode = jsontext.decode
    for content, calls, limits, *rest in bulk.select(sql, *params):
        message = WindowMessage(
            decode(content), calls and decode(calls), limits and decode(limits), *rest
        )
        message.escape()
        for position, limit in message.result_limits or ():
            shorten(window, position, limit)
        window.append(message)
    return window


def _bytes_of(window: Window) -> int:
    sizes = [
        message.size * PARSED_JSON_FACTOR if message.unreported_calls else message.size
        for message in window
    ]
    return sum(sizes) + len(window) * MESSAGE_OVERHEAD_BYTES


_cache: TTLCache[tuple[str, TranscriptVersion], Window] = TTLCache(
    CACHE_BYTES, CACHE_SECONDS, getsizeof=_bytes_of
)


def take(session_id: str, transcript_version: TranscriptVersion | None) -> Window | None:
    """The window for the session's running run to add to, or None if it must be loaded."""
    if transcript_version is None:
        return None
    return _cache.pop((session_id, transcript_version), None) if transcript_version.length else []


def keep(session_id: str, transcript_version: TranscriptVersion | None, window: Window) -> None:
    """Cache a window that was taken at this version. Call this once all of it is committed."""
    if transcript_version and window:
        with suppress(ValueError):  # it is larger than the cache
            _cache[
                session_id, TranscriptVersion(transcript_version.trims, window[-1].position + 1)
            ] = window


async def forget_old() -> None:
    """Drop expired windows now. The cache would keep them, even if erased, until its next use."""
    _cache.expire()
