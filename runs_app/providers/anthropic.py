"""Anthropic's Messages API, through its SDK."""

import asyncio
import functools
import gc
import importlib
from collections import defaultdict
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from runs_app.providers.base import Answer, Request, Stop
from runs_app.providers.common import failures
from runs_app.providers.common.structured_output import anthropic_format
from runs_app.providers.common.validation import SizeLimit
from runs_app.providers.remote import CONNECT_SECONDS, SILENCE_SECONDS, Endpoint, Remote
from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.network.sse import events_in

if TYPE_CHECKING:
    from anthropic import AsyncAnthropic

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
# The HTTP status to assume for each retryable error that arrives inside a stream.
_STATUSES = {
    "rate_limit_error": 429,
    "api_error": 500,
    "timeout_error": 504,
    "overloaded_error": 529,
}


class Anthropic(Remote):
    type = vendor = "anthropic"
    label = "Anthropic"
    home_url = "https://api.anthropic.com"
    default_tiers = {
        "fast": "claude-haiku-5-5",
        "balanced": "claude-sonnet-5-6",
        "premium": "claude-opus-5-6",
    }

    def __init__(self, endpoint: Endpoint) -> None:
        super().__init__(endpoint)
        self._client: AsyncAnthropic | None = None

    async def warm(self) -> None:
        if self._client is None:
            await asyncio.to_thread(_import_sdk)
            self._client = self._client or self._connect()

    def _connect(self) -> "AsyncAnthropic":
        import anthropic
        import httpx2

        from skills_app.network.transport import AiohttpTransport

        client = anthropic.AsyncAnthropic(
            api_key=self.endpoint.api_key or "none",
            base_url=self.endpoint.base_url,
            max_retries=0,
            timeout=httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS),
            open_telemetry=False,
            http_client=httpx2.AsyncClient(transport=AiohttpTransport(self.endpoint.session())),
        )
        client._custom_headers = dict(self.endpoint.headers)  # Drops the environment's headers.
        return client

    async def stream(self, request: Request, answer: Answer, say: Callable[[str], None]) -> None:
        await self.warm()
        import anthropic
        import httpx2

        try:
            with failures.explained():
                await self._read(request, _Assembly(answer, say))
        except anthropic.APIStatusError as error:
            raise failures.refusal(error.status_code, error.body, error.response.headers) from None
        except (anthropic.APIConnectionError, httpx2.InvalidURL) as error:
            raise failures.unreachable(error) from None
        if answer.stop is None:
            raise failures.broke_off()

    async def _read(self, request: Request, assembly: "_Assembly") -> None:
        """Reads the raw events, because the SDK's typed stream takes several times the CPU."""
        import httpx2

        assert self._client
        response: Any = await self._client.post(
            self.endpoint.url("/v1/messages"),
            content=jsontext.encode(_body(request)),
            cast_to=httpx2.Response,
            stream=True,
        )
        try:
            async for event in events_in(response.extensions["aiohttp"]):
                assembly.add(event)
        finally:
            await response.aclose()


@functools.cache
def _import_sdk() -> None:
    """It has thousands of modules. Unless they are frozen, each full collection takes 0.1 s."""
    importlib.import_module("anthropic")
    gc.freeze()


def _body(request: Request) -> Json:
    body: Json = {
        "model": request.model,
        "max_tokens": request.max_tokens,
        "messages": request.messages,
        "stream": True,
        "cache_control": _CACHE,  # Caches the whole conversation for this session's next call.
    }
    if request.system:  # It is also cached alone, for other sessions with the same skills.
        body["system"] = [{"type": "text", "text": request.system, "cache_control": _CACHE}]
    if request.tools:
        body["tools"] = request.tools
    if format := anthropic_format(request.output_schema):
        body["output_config"] = {"format": format}
    return body


class _Assembly:
    """Builds an answer from the stream's events."""

    def __init__(self, answer: Answer, say: Callable[[str], None]) -> None:
        self._answer, self._say = answer, say
        self._blocks: dict[int, Json] = {}
        self._pieces: dict[tuple[int, str], list[str]] = defaultdict(list)
        self._stop_reason = ""
        self._size_limit = SizeLimit(answer)

    def add(self, event: Any) -> None:
        match event["type"]:
            case "content_block_delta":
                if key := _DELTA_KEYS.get(event["delta"]["type"]):
                    self._add_piece(event["index"], key, event["delta"][key])
            case "content_block_start":
                block = self._blocks[event["index"]] = jsontext.clean(event["content_block"])
                self._size_limit.count(len(jsontext.encode(block)))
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
                raise failures.refusal(_STATUSES.get(event["error"]["type"], 400), event)

    def _add_piece(self, index: int, key: str, piece: str) -> None:
        piece = jsontext.clean_text(piece)
        self._pieces[index, key].append(piece)
        if key == "signature":
            self._size_limit.count(len(piece))
        elif key != "text":
            self._size_limit.count_unseen(len(piece))
        elif piece:
            self._say(piece)

    def _count(self, usage: Json) -> None:
        for theirs, ours in _COUNTS.items():
            if usage.get(theirs) is not None:
                setattr(self._answer, ours, int(usage[theirs]))

    def _finish(self) -> None:
        stop = _STOPS.get(self._stop_reason, "length")
        for (index, key), pieces in self._pieces.items():
            if key != "partial_json":
                self._blocks[index][key] = "".join(pieces)
            elif stop == "tool_use":
                self._blocks[index]["input"] = jsontext.parse("".join(pieces) or "{}", exact=True)
        self._answer.blocks, self._answer.stop = list(self._blocks.values()), stop
