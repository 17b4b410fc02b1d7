"""HTTP sessions that check each address as they connect to it, so DNS tricks gain nothing."""

import asyncio
import socket
from typing import Any
from urllib.request import getproxies

import aiohttp
from aiohttp.abc import ResolveResult

from skills_app.network.policy import Grants

_sessions: dict[tuple[Grants, bool] | None, aiohttp.ClientSession] = {}


class Refused(aiohttp.ClientConnectionError):
    def __init__(self, host: str) -> None:
        super().__init__(
            f"{host} is a private address, which is not allowed. "
            "The operator can allow it with RELAY_ALLOW_PRIVATE_HOSTS."
        )


class _Connector(aiohttp.TCPConnector):
    def __init__(self, grants: Grants, **options: Any) -> None:
        super().__init__(limit=0, **options)
        self._grants = grants

    async def _resolve_host(self, host: str, port: int, traces: Any = None) -> list[ResolveResult]:
        # Unlike a resolver, this hook also sees literal addresses and cached answers.
        found = await super()._resolve_host(host, port, traces)
        if permitted := [each for each in found if self._grants.permit(host, each["host"])]:
            return permitted
        raise Refused(host)


async def permitted_addresses(grants: Grants, host: str) -> list[str]:
    """For protocols other than HTTP. Connect to these, and never look the host up again."""
    found = await asyncio.get_running_loop().getaddrinfo(host, None, type=socket.SOCK_STREAM)
    addresses = dict.fromkeys(str(each[4][0]) for each in found)
    if permitted := [each for each in addresses if grants.permit(host, each)]:
        return permitted
    raise Refused(host)


def session(grants: Grants, *, once: bool = False) -> aiohttp.ClientSession:
    """The session shared by tenants with these grants. With `once`, nothing is ever sent twice."""
    if (grants, once) not in _sessions:
        _sessions[grants, once] = made = aiohttp.ClientSession(
            # A failure on a reused connection would leave it open whether the request arrived.
            connector=_Connector(grants, force_close=once),
            cookie_jar=aiohttp.DummyCookieJar(),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=10),
            headers={"User-Agent": "Relay"},
        )
        made._retry_connection = not once
    return _sessions[grants, once]


def operators_session() -> aiohttp.ClientSession:
    """With no guard: only for addresses that the operator chose."""
    if None not in _sessions:
        _sessions[None] = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            cookie_jar=aiohttp.DummyCookieJar(),
            # Looking for a proxy costs two thread hops on every request.
            trust_env=bool(getproxies()),
        )
    return _sessions[None]


async def close_sessions() -> None:
    while _sessions:
        await _sessions.popitem()[1].close()
