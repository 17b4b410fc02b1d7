"""OpenAI's Responses API, which its newer models need for tools. Nothing is stored at OpenAI."""

import re
from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import Any

from yarl import URL

from runs_app.providers.base import OPAQUE, Answer, ProviderError, Request, Stop, opaque
from runs_app.providers.common import failures
from runs_app.providers.common.chat_replies import count_usage, tool_use
from runs_app.providers.common.structured_output import openai_format
from runs_app.providers.common.validation import MAX_BLOCKS, SizeLimit
from runs_app.providers.openai import OpenAIStyle, data_url, function_of, pdf_fields, result_text
from runs_app.providers.remote import Endpoint, vendor_at
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json

MIN_OUTPUT_TOKENS = 16

_HOST = re.compile(r"(^|\.)api\.openai\.com$")
_AZURE_HOST = re.compile(r"\.openai\.azure\.(com|us|cn)$")
# Azure's other hosts also serve other makers' models, under other paths.
_AZURE_PATH = re.compile(r"(/api/projects/[^/]+)?/openai")
_AZURE_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)")
# The HTTP status to assume for an error code inside a stream. Any other code counts as a 400.
_STATUSES = {None: 500, "server_error": 500, "server_is_overloaded": 503}
_STATUSES |= dict.fromkeys(("rate_limit_exceeded", "too_many_requests", "slow_down"), 429)


def is_served_at(base_url: str) -> bool:
    """Whether this is an address of OpenAI's own models, at OpenAI or at Azure."""
    url = URL(base_url)
    is_azure = vendor_at(base_url) == "azure" and _AZURE_PATH.match(url.path)
    return bool(is_azure or _AZURE_HOST.search(url.host or "") or _HOST.search(url.host or ""))


def deployment_in(base_url: str) -> str:
    """The name of the Azure deployment that this address leads to, if it leads to one."""
    found = _AZURE_DEPLOYMENT.match(URL(base_url).path)
    return found[1] if found else ""


class Responses(OpenAIStyle):
    type = "openai_responses"
    label = "OpenAI Responses"
    optional_fields = {"include": ["reasoning.encrypted_content"]}
    refusal_of_optional = "Encrypted content is not supported"

    def __init__(self, endpoint: Endpoint) -> None:
        url = URL(endpoint.base_url.replace("/chat/completions", ""))
        # A deployment's URL serves only Chat Completions, so its name is sent as the model.
        self._deployment = deployment_in(endpoint.base_url)
        if self._deployment or (url.path == "/" and _AZURE_HOST.search(url.host or "")):
            url = url.with_path("/openai/v1")
        super().__init__(replace(endpoint, base_url=str(url)))

    async def _stream(self, body: Json, answer: Answer, say: Callable[[str], None]) -> None:
        assembly = _Assembly(answer, say)
        async with self.call("/responses", body, answer) as events:
            async for event in events:
                assembly.add(event)
        if answer.stop is None:
            raise failures.broke_off()

    def _body(self, request: Request) -> Json:
        body: Json = {
            "model": self._deployment or request.model,
            "input": [item for message in request.messages for item in _items(message)],
            "max_output_tokens": max(request.max_tokens, MIN_OUTPUT_TOKENS),
            "stream": True,
            "store": False,
        }
        if request.system:
            body["instructions"] = request.system
        if request.tools:  # Strict mode is the default here, and makes every property required.
            body["tools"] = [
                {"type": "function", **function_of(tool), "strict": False} for tool in request.tools
            ]
        if format := openai_format(request.output_schema):
            body["text"] = {"format": format}
        return body


def _items(message: Json) -> Iterator[Json]:
    """An opaque block is a whole reasoning item, or else more fields for the text that follows."""
    fields: Json = {}
    for block in message["content"]:
        if block["type"] == OPAQUE and "type" in block["data"]:
            yield block["data"]
        elif block["type"] == OPAQUE:
            fields = block["data"]
        elif block["type"] == "text":
            yield {"role": message["role"], "content": block["text"], **fields}
            fields = {}
        elif block["type"] == "image":
            image = {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
            yield {"role": "user", "content": [image]}
        elif block["type"] == "document":
            yield {"role": "user", "content": [{"type": "input_file", **pdf_fields(block)}]}
        elif block["type"] == "tool_use":
            call = {"name": block["name"], "arguments": jsontext.dumps(block["input"])}
            yield {"type": "function_call", "call_id": block["id"], **call}
        elif block["type"] == "tool_result":
            result = {"call_id": block["tool_use_id"], "output": result_text(block)}
            yield {"type": "function_call_output", **result}


class _Assembly:
    """Builds an answer from the stream's events."""

    def __init__(self, answer: Answer, say: Callable[[str], None]) -> None:
        self._answer, self._say = answer, say
        self._items: dict[int, Json] = {}
        self._texts: dict[int, list[str]] = {}
        self._size_limit = SizeLimit(answer)

    def add(self, event: Any) -> None:
        match event["type"]:
            case "response.output_text.delta" | "response.refusal.delta":
                self._add_text(event["output_index"], event["delta"])
            case (
                "response.function_call_arguments.delta"
                | "response.reasoning_text.delta"
                | "response.reasoning_summary_text.delta"
            ):
                self._size_limit.count_unseen(len(event["delta"]))
            case "response.output_item.done":
                self._add_item(event.get("output_index", len(self._items)), event["item"])
            case "response.completed":
                self._finish(event["response"], "stop")
            case "response.incomplete":
                reason = (event["response"].get("incomplete_details") or {}).get("reason")
                self._finish(event["response"], reason if reason == "content_filter" else "length")
            case "response.failed":
                self._count(event["response"])
                raise _failure(event["response"].get("error") or {})
            case "error":
                raise _failure(event.get("error") or event)

    def _add_text(self, index: int, piece: str) -> None:
        if piece := jsontext.clean_text(piece):
            self._say(piece)
            self._texts.setdefault(index, []).append(piece)

    def _add_item(self, index: int, item: Json) -> None:
        self._size_limit.count(len(jsontext.encode(item := jsontext.clean(item))))
        self._items[index] = item
        if len(self._items) > MAX_BLOCKS:
            raise failures.too_large()
        if item["type"] == "message" and index not in self._texts:  # It came with no deltas.
            for part in item["content"]:
                self._add_text(index, part.get("text") or part.get("refusal") or "")

    def _finish(self, response: Json, stop: Stop) -> None:
        self._count(response)
        blocks = [each for at in sorted({*self._items, *self._texts}) for each in self._blocks(at)]
        has_calls = any(block["type"] == "tool_use" for block in blocks)
        self._answer.blocks = blocks
        self._answer.stop = "tool_use" if has_calls and stop == "stop" else stop

    def _blocks(self, index: int) -> Iterator[Json]:
        item = self._items.get(index, {})
        if index in self._texts:
            if item.get("phase"):
                yield opaque({"phase": item["phase"]})
            yield {"type": "text", "text": "".join(self._texts[index])}
        elif item["type"] == "function_call":
            yield tool_use(item["call_id"], item["name"], item["arguments"])
        # Without its encrypted content, the item would have to be looked up at the server.
        elif item["type"] == "reasoning" and item.get("encrypted_content"):
            kept = {key: item[key] for key in ("type", "id", "encrypted_content")}
            yield opaque(kept | {"summary": item.get("summary") or []})

    def _count(self, response: Json) -> None:
        if usage := response.get("usage"):
            details = usage.get("input_tokens_details") or {}
            count_usage(self._answer, usage["input_tokens"], usage["output_tokens"], details)


def _failure(error: Json) -> ProviderError:
    return failures.refusal(_STATUSES.get(error.get("code"), 400), error)
