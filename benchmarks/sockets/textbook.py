"""The baseline: a relay as the Channels tutorial would have it, with no keys and no storage.

python -m benchmarks.sockets.textbook PORT
"""

import sys
import uuid
from typing import Any

from daphne.server import Server  # isort: skip (its reactor must be installed first)
from channels.generic.websocket import AsyncJsonWebsocketConsumer
from django.conf import settings

# The default capacity of 100 would drop tokens.
LAYER = {"BACKEND": "channels.layers.InMemoryChannelLayer", "CONFIG": {"capacity": 100_000}}
AGENT = "agent"

channels: dict[str, str] = {}  # of the agent, and of each event's app


class Peer(AsyncJsonWebsocketConsumer):
    async def connect(self) -> None:
        if self.scope["path"].endswith(AGENT):
            channels[AGENT] = self.channel_name
        await self.accept()

    async def receive_json(self, frame: dict[str, Any]) -> None:
        match frame["type"]:
            case "event":
                event_id = uuid.uuid4().hex
                channels[event_id] = self.channel_name
                await self.send_json({"type": "accepted", "event_id": event_id})
                await self.pass_on(AGENT, frame | {"event_id": event_id})
            case "token":
                await self.pass_on(frame["event_id"], frame)
            case "reply":
                await self.pass_on(frame["event_id"], {"reply": frame.pop("content"), **frame})

    async def pass_on(self, to: str, frame: dict[str, Any]) -> None:
        await self.channel_layer.send(channels[to], {"type": "deliver", "frame": frame})

    async def deliver(self, message: dict[str, Any]) -> None:
        await self.send_json(message["frame"])


if __name__ == "__main__":
    settings.configure(CHANNEL_LAYERS={"default": LAYER})
    Server(Peer.as_asgi(), [f"tcp:port={sys.argv[1]}:interface=127.0.0.1"]).run()
