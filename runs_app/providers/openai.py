"""OpenAI's Chat Completions API, which OpenRouter, Ollama, vLLM and llama.cpp also speak."""

import hashlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Any

import msgspec

from runs_app.providers import failures
from runs_app.providers.base import Answer, Request, Stop, likely_tokens
from runs_app.providers.prices import vendor_at
from runs_app.providers.remote import Remote
from runs_app.providers.vetting import MAX_BLOCKS, Room
from sessions_app import jsontext
from sessions_app.jsontext import Json

MAX_ID_LENGTH = 40

# Any other reason means that the answer was cut short.
_STOPS: dict[str, Stop] = {
    "stop": "stop",
    "eos": "stop",
    "tool_calls": "stop",  # whether there are calls decides, as servers differ on the word
    "content_filter": "content_filter",
}
# These refuse `max_tokens` for their newer models. Ollama ignores the name that they want instead.
_RENAMED_LIMIT = ("openai", "azure")


class OpenAI(Remote):
    type = "openai"
    label = "OpenAI-compatible"
    home_url = "https://api.openai.com/v1"

    async def stream(self, request: Request, answer: Answer, say: Callable[[str], None]) -> None:
        key, assembly = self.endpoint.api_key, _Assembly(answer, say)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        body = jsontext.encode(self._body(request))
        async with self.post("/chat/completions", headers, body) as events:
            # The true count comes last, so a call that is cut off would otherwise be free.
            answer.tokens_in = likely_tokens(len(body))
            async for event in events:
                assembly.add(msgspec.convert(event, _Chunk))
            assembly.finish()

    def _body(self, request: Request) -> Json:
        is_renamed = vendor_at(self.endpoint.base_url) in _RENAMED_LIMIT
        body = {
            "model": request.model,
            "messages": list(_messages(request)),
            "max_completion_tokens" if is_renamed else "max_tokens": request.max_tokens,
            "stream": True,
            "stream_options": {"include_usage": True},
        }
        return body | {"tools": list(map(_tool, request.tools))} if request.tools else body


# The request


def _tool(tool: Json) -> Json:
    parameters = {"properties": {}, **tool["input_schema"]}
    function = {"name": tool["name"], "description": tool["description"], "parameters": parameters}
    return {"type": "function", "function": function}


def _messages(request: Request) -> Iterator[Json]:
    if request.system:
        yield {"role": "system", "content": request.system}
    for role, blocks in _turns(request.messages):
        yield from _users_turn(blocks) if role == "user" else [_assistants_turn(blocks)]


def _turns(messages: list[Json]) -> list[tuple[str, list[Json]]]:
    """Neighbours of one role are joined, since many chat templates insist on alternation."""
    turns: list[tuple[str, list[Json]]] = []
    for message in messages:
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(message["content"])
    return turns


def _users_turn(blocks: list[Json]) -> Iterator[Json]:
    for block in blocks:
        if block["type"] == "tool_result":
            content = f"Error: {block['content']}" if block.get("is_error") else block["content"]
            yield {"role": "tool", "tool_call_id": _id(block["tool_use_id"]), "content": content}
    if text := _joined(blocks, "text"):
        yield {"role": "user", "content": text}


def _assistants_turn(blocks: list[Json]) -> Json:
    message: Json = {"role": "assistant", "content": _joined(blocks, "text") or None}
    if calls := [_call(block) for block in blocks if block["type"] == "tool_use"]:
        message["tool_calls"] = calls
        if reasoning := _joined(blocks, "thinking"):  # only ever this server's own
            message["reasoning_content"] = reasoning
    return message


def _call(block: Json) -> Json:
    function = {"name": block["name"], "arguments": jsontext.dumps(block["input"])}
    return {"id": _id(block["id"]), "type": "function", "function": function}


def _id(id: str) -> str:
    is_short = len(id) <= MAX_ID_LENGTH
    return id if is_short else hashlib.sha256(id.encode()).hexdigest()[:MAX_ID_LENGTH]


def _joined(blocks: list[Json], kind: str) -> str:
    return "\n\n".join(block[kind] for block in blocks if block["type"] == kind)


# The answer


class _Function(msgspec.Struct):
    name: str | None = None
    arguments: str | None = None


class _CallDelta(msgspec.Struct):
    index: int | None = None
    id: str | None = None
    function: _Function | None = None


class _Delta(msgspec.Struct):
    content: str | None = None
    refusal: str | None = None
    reasoning_content: str | None = None
    tool_calls: Annotated[list[_CallDelta], msgspec.Meta(max_length=MAX_BLOCKS)] | None = None


class _Choice(msgspec.Struct):
    delta: _Delta | None = None
    finish_reason: str | None = None


class _PromptDetails(msgspec.Struct):
    cached_tokens: int | None = None
    cache_write_tokens: int | None = None


class _Usage(msgspec.Struct):
    prompt_tokens: int | None = None
    completion_tokens: int | None = None
    total_tokens: int | None = None
    prompt_tokens_details: _PromptDetails | None = None


class _Chunk(msgspec.Struct):
    choices: Annotated[list[_Choice], msgspec.Meta(max_length=1)] | None = None
    usage: _Usage | None = None
    error: Any = None


@dataclass
class _Call:
    id: str
    name: str = ""
    arguments: list[str] = field(default_factory=list)


class _Assembly:
    """Builds an answer from the stream's chunks."""

    def __init__(self, answer: Answer, say: Callable[[str], None]) -> None:
        self._answer, self._say = answer, say
        self._text: list[str] = []
        self._reasoning: list[str] = []
        self._calls: list[_Call] = []
        self._open: dict[int | None, _Call] = {}
        self._reason = ""
        self._room = Room()

    def add(self, chunk: _Chunk) -> None:
        if chunk.usage:
            self._count(chunk.usage)
        if chunk.error:
            raise failures.refusal(500, str(chunk.error))
        for choice in chunk.choices or []:
            self._reason = choice.finish_reason or self._reason
            if choice.delta:
                self._add_delta(choice.delta)

    def finish(self) -> None:
        if self._reason in ("", "error"):
            raise failures.broke_off()
        stop, blocks = _STOPS.get(self._reason, "length"), []
        if self._reasoning:
            blocks.append({"type": "thinking", "thinking": "".join(self._reasoning)})
        if self._text:
            blocks.append({"type": "text", "text": "".join(self._text)})
        if self._calls and stop == "stop":
            stop, blocks = "tool_use", [*blocks, *map(_tool_use, self._calls)]
        self._answer.blocks, self._answer.stop = jsontext.clean(blocks), stop

    def _add_delta(self, delta: _Delta) -> None:
        if text := delta.content or delta.refusal:
            self._say(jsontext.clean_text(text))
            self._text.append(text)
        if delta.reasoning_content:
            self._room.take(len(delta.reasoning_content))
            self._reasoning.append(delta.reasoning_content)
        for piece in delta.tool_calls or []:
            self._add_to_call(piece)

    def _add_to_call(self, piece: _CallDelta) -> None:
        call, function = self._open.get(piece.index), piece.function or _Function()
        # Some servers give every call the index 0, or none. Then a new id starts a new call.
        if call is None or (function.name and piece.id and piece.id != call.id):
            if len(self._calls) >= MAX_BLOCKS:
                raise failures.too_large()
            call = self._open[piece.index] = _Call(piece.id or "")
            self._calls.append(call)
        self._room.take(len(function.arguments or ""))
        call.name = call.name or function.name or ""
        call.arguments.append(function.arguments or "")

    def _count(self, usage: _Usage) -> None:
        answer, details = self._answer, usage.prompt_tokens_details or _PromptDetails()
        if (prompt := usage.prompt_tokens or 0) > 0:  # the cached tokens are a part of these
            read = answer.cache_read_tokens = _within(details.cached_tokens, prompt)
            answer.cache_write_tokens = _within(details.cache_write_tokens, prompt - read)
            answer.tokens_in = prompt - read - answer.cache_write_tokens
            # Some count reasoning in the total alone, and bill it as output all the same.
            answer.tokens_out = (usage.total_tokens or 0) - prompt
        answer.tokens_out = max(answer.tokens_out, usage.completion_tokens or 0)


def _within(count: int | None, most: int) -> int:
    return min(max(count or 0, 0), most)


def _tool_use(call: _Call) -> Json:
    input = "".join(call.arguments).strip() or "{}"
    with suppress(ValueError):  # as text, the gate refuses it, and the model may try again
        input = jsontext.parse(input)
    return {"type": "tool_use", "id": call.id, "name": call.name, "input": input}
