"""Apps and connected agents at the other end of Relay's WebSockets."""

import json

from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from .sse import strict_json
from .waiting import DEADLINE

ENDINGS = ("reply", "error")


class Socket:
    path: str

    def __init__(self, url, token, *, in_query=False, **options):
        address = f"{url.replace('http', 'ws', 1)}{self.path}"
        if in_query:
            address += f"?token={token}"
        elif token:
            options["additional_headers"] = {"Authorization": f"Bearer {token}"}
        options = {"proxy": None, "max_size": None, "close_timeout": 0.2, **options}
        self.wire = connect(address, open_timeout=DEADLINE, **options).__enter__()

    def send(self, type, **fields):
        self.wire.send(json.dumps({"type": type, **fields}))

    def next_text(self):
        return self.wire.recv(DEADLINE)

    def next(self):
        return strict_json(self.next_text())

    def until(self, *types):
        """The frames up to and including the next one of these types."""
        frames = [self.next()]
        while frames[-1]["type"] not in types:
            frames.append(self.next())
        return frames

    def unread(self):
        """The frames that come before the answer to a ping."""
        self.send("ping")
        return self.until("pong")[:-1]

    def close_code(self):
        try:
            while True:
                self.next_text()
        except ConnectionClosed as closed:
            return closed.rcvd and closed.rcvd.code

    def close(self):
        self.wire.close()


class App(Socket):
    path = "/v1/ws/app"

    def offer(self, agent_id="bot", thread_id="t", payload=None, **fields):
        """Sends an event, and returns the next frame."""
        payload = {"message": "Hello"} if payload is None else payload
        self.send("event", agent_id=agent_id, thread_id=thread_id, payload=payload, **fields)
        return self.next()

    def event(self, *arguments, **fields):
        """The id of an event that must be accepted."""
        answer = self.offer(*arguments, **fields)
        if answer["type"] != "accepted":
            raise AssertionError(f"Not accepted: {answer}")
        return answer["event_id"]

    def finish(self):
        return self.until(*ENDINGS)

    def ending(self):
        return self.finish()[-1]


class Agent(Socket):
    path = "/v1/ws/agent"

    def take(self):
        return self.until("event")[-1]

    def say(self, event_id, *tokens):
        for token in tokens:
            self.send("token", event_id=event_id, token=token)

    def call(self, event_id, call_id, name, **input):
        self.send("tool_call", event_id=event_id, call_id=call_id, name=name, input=input)

    def result(self):
        return self.until("tool_result")[-1]

    def reply(self, event_id, content="Done.", **fields):
        self.send("reply", event_id=event_id, content=content, **fields)

    def unread(self):
        return [frame for frame in super().unread() if frame["type"] != "ping"]


def tokens(frames):
    return [frame["token"] for frame in frames if frame["type"] == "token"]


def run_id(event_id):
    return event_id.replace("evt_", "run_")
