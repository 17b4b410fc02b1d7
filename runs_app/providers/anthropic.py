"""Anthropic's Messages API, through its SDK."""

import asyncio
import importlib
import logging
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from aiohttp import ClientSession

from runs_app.providers.base import Answer, PromptTooLong, Provider, ProviderError, Request, Stop
from sessions_app import jsontext
from sessions_app.jsontext import Json
from skills_app.network.sse import EventReader

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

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
_LASTING = (
    "invalid_request_error",
    "authentication_error",
    "permission_error",
    "not_found_error",
    "billing_error",
)

logger = logging.getLogger(__name__)


class Anthropic(Provider):
    def __init__(self, api_key: str, base_url: str, session: Callable[[], ClientSession]) -> None:
        self._api_key, self._base_url, self._session = api_key, base_url, session
        self._client: AsyncAnthropic | None = None

    async def warm(self) -> None:
        if self._client is None:
            await asyncio.to_thread(importlib.import_module, "anthropic")  # takes a second
            self._client = self._client or self._connect()

    def _connect(self) -> "AsyncAnthropic":
        import anthropic
        import httpx2

        from skills_app.network.transport import AiohttpTransport

        client = anthropic.AsyncAnthropic(
            api_key=self._api_key,
            base_url=self._base_url,
            max_retries=0,
            timeout=httpx2.Timeout(SILENCE_SECONDS, connect=10),
            open_telemetry=False,
            http_client=httpx2.AsyncClient(transport=AiohttpTransport(self._session())),
        )
        client._custom_headers = {}  # the SDK fills them from the host's environment
        return client

    async def stream(self, request: Request, answer: Answer, say: Callable[[str], None]) -> None:
        await self.warm()
        import anthropic

        try:
            await self._read(request, _Assembly(answer, say))
        except anthropic.APIStatusError as error:
            wait = error.response.headers.get("retry-after", "")
            raise _failure(error.status_code, error.type, error.message, wait) from None
        except anthropic.APIConnectionError:
            message = "The connection to the model provider failed."
            raise ProviderError(message, passing=True) from None
        except (LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError):
            raise ProviderError(
                "The model provider's answer was malformed.", passing=True
            ) from None
        if answer.stop is None:
            raise ProviderError("The model provider's answer broke off.", passing=True)

    async def _read(self, request: Request, assembly: "_Assembly") -> None:
        """The SDK's typed stream builds an object for each event, at several times the CPU."""
        import httpx2

        assert self._client
        response: Any = await self._client.post(
            "/v1/messages",
            content=jsontext.encode(_body(request)),
            cast_to=httpx2.Response,
            stream=True,
        )
        reader = EventReader()
        try:
            async for chunk in response.stream:
                for event in reader.feed(chunk):
                    assembly.add(event)
        finally:
            await response.aclose()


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
            case "error":
                raise _failure(200, event["error"]["type"], event["error"].get("message", ""))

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


def _failure(status: int, kind: str | None, message: str, wait: str = "") -> ProviderError:
    if status == 413 or "prompt is too long" in message:
        return PromptTooLong()
    kind = kind if kind in (*_PASSING, *_LASTING) else f"HTTP {status}"
    logger.warning("The model provider answered with %s", kind)
    return ProviderError(
        f"The model provider failed: {kind}.",
        passing=status in (408, 409, 429) or status >= 500 or kind in _PASSING,
        retry_after=float(wait) if wait.isdecimal() else 0,
    )
