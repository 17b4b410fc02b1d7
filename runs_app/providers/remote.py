"""The base of each model API. A new one is a subclass, in a new file of this package."""

import functools
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar

import aiohttp

from runs_app.providers import failures
from runs_app.providers.base import Provider
from sessions_app.plugins import kinds_in
from skills_app.network import guard
from skills_app.network.policy import Grants
from skills_app.network.sse import EventReader

CONNECT_SECONDS = 10
SILENCE_SECONDS = 300


@dataclass(frozen=True)
class Endpoint:
    base_url: str
    api_key: str = field(repr=False)
    headers: tuple[tuple[str, str], ...] = field(repr=False)
    grants: Grants | None  # None for the operator's, which may be anywhere

    def session(self) -> aiohttp.ClientSession:
        return guard.operators_session() if self.grants is None else guard.session(self.grants)


class Remote(Provider):
    type: ClassVar[str]
    label: ClassVar[str]
    home_url: ClassVar[str]
    # Whose prices apply at an address that the published list does not know, such as a gateway's.
    vendor: ClassVar[str] = ""
    default_tiers: ClassVar[dict[str, str]] = {}

    def __init__(self, endpoint: Endpoint) -> None:
        self.endpoint = endpoint

    @asynccontextmanager
    async def post(
        self, path: str, headers: dict[str, str], body: bytes
    ) -> AsyncIterator[AsyncIterator[Any]]:
        """The reply's JSON events. A fault in fetching or in reading them is a ProviderError."""
        import httpx2

        from skills_app.network.transport import AiohttpTransport

        sent = httpx2.Headers({"Content-Type": "application/json", **headers})
        sent.update(self.endpoint.headers)
        timeout = httpx2.Timeout(SILENCE_SECONDS, connect=CONNECT_SECONDS).as_dict()
        url, options = self.endpoint.base_url + path, {"timeout": timeout}
        with failures.explained():
            request = httpx2.Request("POST", url, headers=sent, content=body, extensions=options)
            response = await AiohttpTransport(self.endpoint.session()).handle_async_request(request)
            try:
                if not response.is_success:
                    await response.aread()
                    wait = response.headers.get("retry-after", "")
                    raise failures.refusal(response.status_code, response.text, wait)
                yield _events(response.stream)
            finally:
                await response.aclose()


async def _events(chunks: Any) -> AsyncIterator[Any]:
    reader = EventReader()
    async for chunk in chunks:
        for event in reader.feed(chunk):
            yield event


@functools.cache
def provider_types() -> dict[str, type[Remote]]:
    return {kind.type: kind for kind in kinds_in(__package__, Remote)}  # type: ignore[type-abstract]
