"""The paths that take a WebSocket."""

from typing import Any

from channels.routing import URLRouter
from django.urls import path, re_path

from relay_site.streams.sockets.agent import AgentSocket
from relay_site.streams.sockets.app import AppSocket


async def _no_such_socket(scope: Any, receive: Any, send: Any) -> None:
    await receive()
    await send({"type": "websocket.close"})


_routes: list[Any] = [
    path("v1/ws/app", AppSocket.as_asgi()),
    path("v1/ws/agent", AgentSocket.as_asgi()),
    re_path("", _no_such_socket),  # type: ignore[arg-type]
]
sockets = URLRouter(_routes)
