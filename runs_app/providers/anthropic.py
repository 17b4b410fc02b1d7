"""Anthropic's Messages API, through its SDK."""

import asyncio
import importlib
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from runs_app.providers.base import Answer, PromptTooLong, Provider, ProviderError, Request, Stop
from sessions_app import jsontext
from sessions_app.jsontext import Json

if TYPE_CHECKING:
    from anthropic import APIStatusError, AsyncAnthropic

SILENCE_SECONDS = 300

_CACHE = {"type": "ephemeral"}
# Any other reason means that the answer was cut short.
_STOPS: dict[str, Stop] = {
    "end_turn": "stop",
    "stop_sequence": "stop",
    "tool_use": "tool_use",
    "refusal": "content_filter",
}
_COUNTS = {
    "input_tokens": "tokens_in",
    "output_tokens": "tokens_out",
    "cache_read_input_tokens": "cache_read_tokens",
    "cache_creation_input_tokens": "cache_write_tokens",
}
_DELTA_KEYS = {
    "text_delta": "text",
    "thinking_delta": "thinking",
    "signature_delta": "signature",
    "input_json_delta": "partial_json",
}
_PASSING = ("overloaded_error", "api_error", "rate_limit_error", "timeout_error")

logger = logging.getLogger(__name__)


class Anthropic(Provider):
    def __init__(self, api_key: str, base_url: str) -> None:
        self._api_key, self._base_url = api_key, base_url
        self._client: AsyncAnthropic | None = None

    async def warm(self) -> None:
        if self._client is None:
            sdk = await asyncio.to_thread(importlib.import_module, "anthropic")  # takes a second
            self._client = self._client or self._connect(sdk)

    async def close(self) -> None:
        if self._client:
            await self._client.close()

    def _connect(self, sdk: Any) -> "AsyncAnthropic":
        import httpx2

        limits = httpx2.Limits(max_connections=0, keepalive_expiry=30)  # aiohttp's "no limit"
        return sdk.AsyncAnthropic(
            api_key=self._api_key,
            base_url=self._base_url,
            max_retries=0,
            timeout=httpx2.Timeout(SILENCE_SECONDS, connect=10),
            open_telemetry=False,
            http_client=sdk.DefaultAioHttpClient(limits=limits, follow_redirects=False),
        )

    async def stream(self, request: Request, answer: Answer, say: Callable[[str], None]) -> None:
        await self.warm()
        import anthropic

        assert self._client
        assembly = _Assembly(answer, say)
        try:
            # The typed `messages.stream()` builds a model for every event, at twice the CPU.
            events = await self._client.post(
                "/v1/messages",
                content=jsontext.encode(_body(request)),
                cast_to=object,
                stream=True,
                stream_cls=anthropic.AsyncStream[object],
            )
            async with events:
                async for event in events:
                    assembly.add(event)
        except anthropic.APIStatusError as error:
            raise _failure(error) from None
        except anthropic.APIConnectionError:
            raise ProviderError(
                "The connection to the model provider failed.", passing=True
            ) from None
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError):
            raise ProviderError(
                "The model provider's answer was malformed.", passing=True
            ) from None
        if answer.stop is None:
            raise ProviderError("The model provider's answer broke off.", passing=True)


def _body(request: Request) -> Json:
    body: Json = {
        "model": request.model,
        "max_tokens": request.max_tokens,
        "messages": request.messages,
        "stream": True,
        "cache_control": _CACHE,  # up to the last message, for this session's next call
    }
    if request.system:  # and up to here, for other sessions with the same skills
        body["system"] = [{"type": "text", "text": request.system, "cache_control": _CACHE}]
    if request.tools:
        body["tools"] = request.tools
    return body


class _Assembly:
    """Builds an answer from the stream's events."""

    def __init__(self, answer: Answer, say: Callable[[str], None]) -> None:
        self._answer, self._say = answer, say
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = {}
        self._stop_reason = ""

    def add(self, event: Any) -> None:
        match event["type"]:
            case "content_block_delta":
                if key := _DELTA_KEYS.get(event["delta"]["type"]):
                    self._add_piece(event["index"], key, event["delta"][key])
            case "content_block_start":
                block = self._blocks[event["index"]] = jsontext.clean(event["content_block"])
                if block["type"] == "text":
                    self._add_piece(event["index"], "text", block["text"])
            case "message_start":
                self._count(event["message"]["usage"])
            case "message_delta":
                self._count(event.get("usage") or {})
                self._stop_reason = event["delta"].get("stop_reason") or self._stop_reason
            case "message_stop":
                self._finish()

    def _add_piece(self, index: int, key: str, piece: str) -> None:
        piece = jsontext.clean_text(piece)
        self._pieces.setdefault((index, key), []).append(piece)
        if key == "text" and piece:
            self._say(piece)

    def _count(self, usage: Json) -> None:
        for theirs, ours in _COUNTS.items():
            if usage.get(theirs) is not None:
                setattr(self._answer, ours, min(max(int(usage[theirs]), 0), 10**9))

    def _finish(self) -> None:
        stop = _STOPS.get(self._stop_reason, "length")
        for (index, key), pieces in self._pieces.items():
            if key != "partial_json":
                self._blocks[index][key] = "".join(pieces)
            elif stop == "tool_use":
                self._blocks[index]["input"] = jsontext.parse("".join(pieces) or "{}")
        self._answer.blocks, self._answer.stop = list(self._blocks.values()), stop


def _failure(error: "APIStatusError") -> ProviderError:
    status, kind = error.status_code, error.type
    if status == 413 or (status == 400 and "prompt is too long" in error.message):
        return PromptTooLong()
    logger.warning(
        "The model provider answered %s (%s), request %s", status, kind, error.request_id
    )
    wait = error.response.headers.get("retry-after", "")
    return ProviderError(
        f"The model provider failed: {str(kind or status)[:40]}.",
        # An error inside a stream has the status 200.
        passing=status in (408, 409, 429) or status >= 500 or kind in _PASSING,
        retry_after=float(wait) if wait.isdecimal() else 0,
    )
