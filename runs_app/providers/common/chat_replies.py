"""Builds an answer from the chunks of a Chat Completions stream, in each server's dialect."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from runs_app.providers.base import (
    Answer,
    Stop,
    opaque,
)
from runs_app.providers.common import failures
from runs_app.providers.common.think_tags import ThinkTags
from runs_app.providers.common.validation import MAX_BLOCKS, SizeLimit
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json

_DETAIL_BYTES = 100  # the memory that even an empty item of `reasoning_details` takes

# Any other reason means that the answer was cut short.
_STOPS: dict[str, Stop] = {
    "stop": "stop",
    "eos": "stop",
    "tool_calls": "stop",  # Servers use this word unreliably, so `finish` looks for calls itself.
    "content_filter": "content_filter",
}


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | Json | None = None


class _CallDelta(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None
    extra_content: Json | None = None


class _Part(msgspec.Struct):
    type: str = "text"
    text: str | None = None
    thinking: "str | list[_Part] | None" = None


class _Delta(msgspec.Struct):
    content: str | list[_Part] | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    reasoning: str | None = None
    reasoning_details: list[Json] | None = None
    extra_content: Json | None = None
    tool_calls: Annotated[list[_CallDelta], msgspec.Meta(max_length=MAX_BLOCKS)] | None = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: Json | None = None


class _Groq(msgspec.Struct):
    usage: _Usage | None = None


class ChatChunk(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(max_length=1)] | None = None
    usage: _Usage | None = None
    x_groq: _Groq | None = None
    system_fingerprint: Any = None
    error: Any = None


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)
    fields: Json = field(default_factory=dict)


class _Reasoning:
    """Collects the fields of a message that go back to its server under the same names."""

    def __init__(self, size_limit: SizeLimit) -> None:
        self._size_limit = size_limit
        self._texts: dict[str, list[str]] = {}
        self._details: list[tuple[Json, list[str]]] = []
        self._fields: Json = {}

    def add(self, delta: _Delta) -> None:
        # A server that uses more than one of these fields repeats the same text in each.
        length = sum(map(self._add_detail, delta.reasoning_details or ()))
        if delta.reasoning_content is not None:
            self._texts.setdefault("reasoning_content", []).append(delta.reasoning_content)
        if delta.reasoning:
            self._texts.setdefault("reasoning", []).append(delta.reasoning)
        self._size_limit.count_unseen(
            max(length, len(delta.reasoning_content or ""), len(delta.reasoning or ""))
        )
        if delta.extra_content:
            self._fields["extra_content"] = delta.extra_content

    def fields(self) -> Json:
        fields = self._fields | {name: "".join(pieces) for name, pieces in self._texts.items()}
        if self._details:
            fields["reasoning_details"] = [
                detail | {_text_key(detail): "".join(pieces)} if pieces else detail
                for detail, pieces in self._details
            ]
        if self._details or fields.get("reasoning_content"):
            fields.pop("reasoning", None)
        return fields

    def _add_detail(self, piece: Json) -> int:
        """Joins a detail's pieces, since one signature covers all. Returns the added length."""
        key = _text_key(piece)
        detail, pieces = self._details[-1] if self._details else ({}, [])
        is_same = all(piece.get(name) == detail.get(name) for name in ("type", "index"))
        if "data" in piece or not (detail and is_same) or detail.get("signature"):
            detail, pieces = {}, []
            self._details.append((detail, pieces))
            self._size_limit.count(_DETAIL_BYTES)
        new_fields = {
            name: each for name, each in piece.items() if name != key and not detail.get(name)
        }
        if new_fields := {
            name: each for name, each in new_fields.items() if detail.get(name, ()) != each
        }:
            self._size_limit.count(len(jsontext.encode(jsontext.clean(new_fields))))
            detail |= new_fields
        if isinstance(text := piece.get(key), str):
            pieces.append(text)
            return len(text)
        return 0


def _text_key(detail: Json) -> str:
    return "summary" if detail.get("type") == "reasoning.summary" else "text"


class ChatAssembly:
    """Builds an answer from the stream's chunks."""

    def __init__(self, answer: Answer, say: Callable[[str], None]) -> None:
        self._answer, self._say = answer, say
        self._text: list[str] = []
        self._calls: list[_Call] = []
        self._open: dict[int | None, _Call] = {}
        self._reason = ""
        self._size_limit = SizeLimit(answer)
        self._reasoning = _Reasoning(self._size_limit)
        self._tags = ThinkTags(self._add_text, self._think)

    def add(self, chunk: ChatChunk) -> None:
        if usage := chunk.usage or (chunk.x_groq.usage if chunk.x_groq else None):
            self._count(usage)
            self._answer.is_from_ollama = chunk.system_fingerprint == "fp_ollama"
        if chunk.error:
            code = chunk.error.get("code", 0) if isinstance(chunk.error, dict) else 0
            raise failures.refusal(code if code in range(400, 600) else 500, chunk.error)
        for choice in chunk.choices or []:
            self._reason = choice.finish_reason or self._reason
            if choice.delta:
                self._add_delta(choice.delta)

    def note_done(self) -> None:
        """Some servers give no finish reason, and only `[DONE]` shows that the answer is whole."""
        if not self._reason and (self._text or self._calls):
            self._reason = "stop"

    def finish(self) -> None:
        if self._reason in ("", "error"):
            raise failures.broke_off()
        self._tags.finish()
        stop, state = _STOPS.get(self._reason, "length"), self._reasoning.fields()
        blocks = [{"type": "text", "text": "".join(self._text)}] if self._text else []
        if self._calls and stop == "stop":
            stop = "tool_use"
            blocks += [
                tool_use(each.id, each.name, "".join(each.arguments)) for each in self._calls
            ]
            state["call_ids"] = [call.id for call in self._calls]
            if any(call.fields for call in self._calls):
                state["call_fields"] = [call.fields for call in self._calls]
        self._answer.blocks = jsontext.clean([opaque(state), *blocks] if state else blocks)
        self._answer.stop = stop

    def _add_delta(self, delta: _Delta) -> None:
        if isinstance(content := delta.content or delta.refusal, str):
            self._tags.add(content)
        elif content:
            self._add_parts(content)
        has_text = delta.reasoning or delta.reasoning_content is not None
        if has_text or delta.reasoning_details or delta.extra_content:
            self._reasoning.add(delta)
        for piece in delta.tool_calls or []:
            self._add_to_call(piece)

    def _add_parts(self, parts: list[_Part]) -> None:
        for part in parts:
            if part.type == "text" and part.text:
                self._tags.add(part.text)
            elif isinstance(part.thinking, list):
                self._think("".join(each.text or "" for each in part.thinking))
            else:
                self._think(part.thinking or "")

    def _add_text(self, text: str) -> None:
        if text:
            self._say(jsontext.clean_text(text))
            self._text.append(text)

    def _think(self, text: str) -> None:
        """Reasoning inside the content is charged but not kept, since no server requires it."""
        self._size_limit.count_unseen(len(text))

    def _add_to_call(self, piece: _CallDelta) -> None:
        call, function = self._open.get(piece.index), piece.function or _Function()
        arguments = function.arguments or ""
        if isinstance(arguments, dict):
            arguments = jsontext.dumps(arguments)
        if call is None or (function.name and self._has_ended(call, piece.id, function.name)):
            if len(self._calls) >= MAX_BLOCKS:
                raise failures.too_large()
            call = self._open[piece.index] = _Call(piece.id or "")
            self._calls.append(call)
        call.name = call.name or function.name or ""
        if arguments:
            self._size_limit.count_unseen(len(arguments))
            call.arguments.append(arguments)
        if piece.extra_content:
            self._size_limit.count(len(jsontext.encode(piece.extra_content)))
            call.fields["extra_content"] = piece.extra_content

    def _has_ended(self, call: _Call, id: str | None, name: str) -> bool:
        """Whether a piece with this id and name starts another call under the same index.

        Some servers give every call the index 0 and no id. Others repeat the name in each piece.
        """
        if id or name != call.name:
            return bool(id and id != call.id) or call.name not in ("", name)
        if not (call.arguments and call.arguments[-1].rstrip().endswith("}")):
            return False
        with suppress(ValueError):
            jsontext.parse("".join(call.arguments))
            return True
        self._size_limit.count(
            sum(map(len, call.arguments))
        )  # This bounds the time spent in parsing.
        return False

    def _count(self, usage: _Usage) -> None:
        prompt, output = usage.prompt_tokens or 0, usage.completion_tokens or 0
        if prompt > 0:  # Some servers bill reasoning tokens, but include them only in the total.
            output = max(output, (usage.total_tokens or 0) - prompt)
        count_usage(self._answer, prompt, output, usage.prompt_tokens_details or {})


def count_usage(answer: Answer, prompt: int, output: int, details: Json) -> None:
    """In OpenAI's APIs, the cached tokens that `details` lists are a part of the prompt's."""
    if (prompt := int(prompt)) > 0:
        read = answer.cache_read_tokens = _within(details.get("cached_tokens"), prompt)
        answer.cache_write_tokens = _within(details.get("cache_write_tokens"), prompt - read)
        answer.tokens_in = prompt - read - answer.cache_write_tokens
    answer.tokens_out = max(answer.tokens_out, int(output))


def _within(count: int | None, most: int) -> int:
    return min(max(int(count or 0), 0), most)


def tool_use(id: str, name: str, arguments: str) -> Json:
    input = arguments.strip() or "{}"
    with suppress(
        ValueError
    ):  # Invalid JSON stays text. The call is refused, and the model may retry.
        input = jsontext.parse(input, exact=True)
    return {"type": "tool_use", "id": id, "name": name, "input": input}
