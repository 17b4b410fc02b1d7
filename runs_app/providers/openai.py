"""OpenAI's Chat Completions API, which Gemini, OpenRouter, Ollama, vLLM and others also speak."""

import hashlib
import re
import string
from abc import abstractmethod
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from typing import Any, ClassVar

import msgspec

from runs_app.providers.base import (
    OPAQUE,
    Answer,
    ProviderError,
    Request,
    likely_tokens,
)
from runs_app.providers.common.chat_replies import ChatAssembly, ChatChunk
from runs_app.providers.common.structured_output import openai_format
from runs_app.providers.remote import Endpoint, Remote, vendor_at
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from sessions_app.parts import FILE_TYPES, text_block

TOKENS_PER_FILE = 1600

# These vendors' newer models need `max_completion_tokens`. Ollama reads only `max_tokens`.
_RENAMED_LIMIT = ("openai", "azure")
# Other servers refuse a response format beside tools, or then never call a tool.
_FORMAT_WITH_TOOLS = ("openai", "azure")
# Mistral takes only ids of this form, and every other server takes them too.
_PORTABLE_ID = re.compile(r"[a-zA-Z0-9]{9}")
_ID_CHARACTERS = string.ascii_letters + string.digits
# Google documents this signature for calls that Gemini did not make.
_UNSIGNED_CALL = {
    "extra_content": {"google": {"thought_signature": "skip_thought_signature_validator"}}
}


class OpenAIStyle(Remote):
    """What Chat Completions and Responses have in common."""

    home_url = "https://api.openai.com/v1"
    # Fields of a request that some servers or models refuse, and the words that they refuse in.
    optional_fields: ClassVar[Json]
    refusal_of_optional: ClassVar[str]

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._models_without_optional: set[str] = set()

    async def stream(self, request: Request, answer: Answer, say: Callable[[str], None]) -> None:
        body = self._body(request)
        if request.model not in self._models_without_optional:
            try:
                return await self._stream(body | self.optional_fields, answer, say)
            except ProviderError as error:
                if answer.has_prompt_count or self.refusal_of_optional not in error.detail:
                    raise
        await self._stream(body, answer, say)
        self._models_without_optional.add(request.model)
        return None

    @abstractmethod
    def _body(self, request: Request) -> Json: ...

    @abstractmethod
    async def _stream(self, body: Json, answer: Answer, say: Callable[[str], None]) -> None: ...

    @asynccontextmanager
    async def call(
        self, path: str, body: Json, answer: Answer, on_done: Callable[[], None] | None = None
    ) -> AsyncIterator[AsyncIterator[Any]]:
        key, data = self.endpoint.api_key, jsontext.encode(body)
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        if key and "api-version=" in self.endpoint.base_url:  # Azure's dated APIs read this one.
            headers["api-key"] = key
        async with self.post(path, headers, data, on_done) as events:
            # Usage arrives last, so without an estimate an interrupted call would be free.
            answer.tokens_in = _likely_tokens_of(body, len(data))
            yield events


class OpenAI(OpenAIStyle):
    type = "openai"
    label = "OpenAI-compatible"
    optional_fields = {"stream_options": {"include_usage": True}}
    refusal_of_optional = "stream_options"

    async def _stream(self, body: Json, answer: Answer, say: Callable[[str], None]) -> None:
        assembly = ChatAssembly(answer, say)
        async with self.call("/chat/completions", body, answer, assembly.note_done) as events:
            async for event in events:
                assembly.add(msgspec.convert(event, ChatChunk))
            assembly.finish()

    def placeholder_for(self, complaint: str, is_missing: bool) -> Json:
        if re.search(r"thought.signature", complaint, re.IGNORECASE):
            return {"call_fields": [_UNSIGNED_CALL]}
        if is_missing and "reasoning_content" in complaint:
            return {"reasoning_content": " "}  # Some servers take an empty text for none.
        return {}

    def _body(self, request: Request) -> Json:
        is_renamed = vendor_at(self.endpoint.base_url) in _RENAMED_LIMIT
        messages = list(_messages(request))
        if request.model.lstrip("~").startswith("anthropic/"):  # Claude, as gateways name it
            _add_cache_breakpoints(messages)
        body = {
            "model": request.model,
            "messages": messages,
            "max_completion_tokens" if is_renamed else "max_tokens": request.max_tokens,
            "stream": True,
        }
        tools = [{"type": "function", "function": function_of(tool)} for tool in request.tools]
        if format := openai_format(request.output_schema):
            takes_both = vendor_at(self.endpoint.base_url) in _FORMAT_WITH_TOOLS
            if request.is_correction and not takes_both:
                tools = []
            if takes_both or not tools:
                kind = format.pop("type")
                body["response_format"] = {"type": kind, kind: format} if format else {"type": kind}
        return body | {"tools": tools} if tools else body


class ChatOnly(OpenAI):
    """Uses Chat Completions even at addresses where the type `openai` uses the Responses API."""

    type = "openai_chat"
    label = "OpenAI Chat Completions"


def _likely_tokens_of(body: Json, size: int) -> int:
    """A file's base64 is far longer than the text of as many tokens."""
    contents = (each.get("content") for each in body.get("messages") or body.get("input", ()))
    parts = [part for content in contents if isinstance(content, list) for part in content]
    files = [len(jsontext.encode(part)) for part in parts if "text" not in part]
    return likely_tokens(size - sum(files)) + len(files) * TOKENS_PER_FILE


def data_url(block: Json) -> str:
    return f"data:{block['source']['media_type']};base64,{block['source']['data']}"


def pdf_fields(block: Json) -> Json:
    """The server goes by the name's extension."""
    return {"filename": f"{block['title'].removesuffix('.pdf')}.pdf", "file_data": data_url(block)}


def function_of(tool: Json) -> Json:
    parameters = {"properties": {}, **tool["input_schema"]}
    return {"name": tool["name"], "description": tool["description"], "parameters": parameters}


def result_text(block: Json) -> str:
    return f"Error: {block['content']}" if block.get("is_error") else block["content"]


def _messages(request: Request) -> Iterator[Json]:
    if request.system:
        yield {"role": "system", "content": request.system}
    ids = _CallIds()
    for role, blocks in _turns(request.messages):
        yield from _users_turn(blocks, ids) if role == "user" else [_assistants_turn(blocks, ids)]


def _add_cache_breakpoints(messages: list[Json]) -> None:
    """Claude caches only up to a breakpoint. Set one after the system prompt and one at the end."""
    for at, message in enumerate(messages, start=1):
        if message["role"] == "system" or at == len(messages):
            cache_control = {"cache_control": {"type": "ephemeral"}}
            content = message["content"]
            *others, last = [text_block(content)] if isinstance(content, str) else content
            message["content"] = [*others, last | cache_control]


def _turns(messages: list[Json]) -> list[tuple[str, list[Json]]]:
    """Joins consecutive messages of one role, since many chat templates need roles to alternate."""
    turns: list[tuple[str, list[Json]]] = []
    for message in messages:
        if not turns or turns[-1][0] != message["role"]:
            turns.append((message["role"], []))
        turns[-1][1].extend(message["content"])
    return turns


class _CallIds:
    """A server gets back the ids that it chose itself. Other calls get ids that suit any server."""

    def __init__(self) -> None:
        self.sent: dict[str, str] = {}  # by the id in the transcript
        self._taken: set[str] = set()

    def choose(self, id: str, servers_own: str) -> str:
        chosen = servers_own or (id if _PORTABLE_ID.fullmatch(id) else "")
        while not chosen or chosen in self._taken:
            digest = hashlib.sha256(f"{id}{chosen}".encode()).digest()
            chosen = "".join(_ID_CHARACTERS[byte % len(_ID_CHARACTERS)] for byte in digest[:9])
        self._taken.add(chosen)
        self.sent[id] = chosen
        return chosen


def _users_turn(blocks: list[Json], ids: _CallIds) -> Iterator[Json]:
    for block in blocks:
        if block["type"] == "tool_result":
            id = ids.sent[block["tool_use_id"]]
            yield {"role": "tool", "tool_call_id": id, "content": result_text(block)}
    if any(block["type"] in FILE_TYPES for block in blocks):
        parts = [_content_part(block) for block in blocks if block["type"] != "tool_result"]
        yield {"role": "user", "content": parts}
    elif text := _joined(blocks, "text"):
        yield {"role": "user", "content": text}


def _content_part(block: Json) -> Json:
    if block["type"] == "image":
        return {"type": "image_url", "image_url": {"url": data_url(block)}}
    if block["type"] == "document":
        return {"type": "file", "file": pdf_fields(block)}
    return text_block(block["text"])


def _assistants_turn(blocks: list[Json], ids: _CallIds) -> Json:
    """Restores from opaque blocks the server's own fields: the message's, and each call's."""
    state: Json = {}
    for block in blocks:
        if block["type"] == OPAQUE:
            state |= block["data"]
        elif block["type"] == "thinking":  # as the first release stored it
            state["reasoning_content"] = block["thinking"]
    own_ids, fields = iter(state.pop("call_ids", ())), iter(state.pop("call_fields", ()))
    calls = [
        _call(block, ids.choose(block["id"], next(own_ids, ""))) | next(fields, {})
        for block in blocks
        if block["type"] == "tool_use"
    ]
    message = {"role": "assistant", "content": _joined(blocks, "text") or None, **state}
    return message | {"tool_calls": calls} if calls else message


def _call(block: Json, id: str) -> Json:
    function = {"name": block["name"], "arguments": jsontext.dumps(block["input"])}
    return {"id": id, "type": "function", "function": function}


def _joined(blocks: list[Json], kind: str) -> str:
    return "\n\n".join(block[kind] for block in blocks if block["type"] == kind)
