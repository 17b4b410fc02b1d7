"""Starts the stand-in model and tool server, reads its records and opens its gates."""

import secrets
import sys
from urllib.parse import urlencode

import httpx

from .processes import Process, free_port, listens
from .waiting import DEADLINE, until

API_KEY = "stand-in-provider-key"


class StandIn(Process):
    def __init__(self, port=None):
        self.port = port or free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, timeout=DEADLINE, trust_env=False, verify=False)
        super().__init__([sys.executable, "-m", "tests.support.model_server", self.port])

    @property
    def settings(self):
        """The variables that make this Relay's provider, and let every tenant reach its tools."""
        return {
            "ANTHROPIC_API_KEY": API_KEY,
            "ANTHROPIC_BASE_URL": self.url,
            "RELAY_ALLOW_PRIVATE_HOSTS": "127.0.0.1",
        }

    def ready(self):
        return listens(self.port)

    def read(self, path, **query):
        return self.http.get(path, params=query).raise_for_status().json()

    def counts(self):
        return self.read("/_counts")

    def reset(self):
        self.http.post("/_reset").raise_for_status()

    def requests(self, marker="", last=0):
        """The model requests whose body holds `marker`, oldest first, each {body, headers}."""
        return self.read("/_requests", marker=marker, last=last)

    def rejections(self, marker=""):
        """Why requests that hold `marker` got a 400."""
        return self.read("/_rejections", marker=marker)

    def tool_calls(self, marker=""):
        """The calls of tools whose name holds `marker`, oldest first."""
        return self.read("/_tool_calls", marker=marker)

    def tool_url(self, name, **behaviour):
        query = f"?{urlencode(behaviour)}" if behaviour else ""
        return f"{self.url}/tools/{name}{query}"

    def override(self, contains, step, lacks=""):
        """Plays `step`, whatever the script, for requests that hold `contains` but not `lacks`."""
        rule = {"contains": contains, "lacks": lacks, "step": step}
        self.http.post("/_overrides", json=rule).raise_for_status()

    def gate(self):
        return Gate(self)

    def close(self):
        self.http.close()
        super().close()


class Gate:
    """Holds the model calls and tool calls that have `hold=gate.name`, until it is opened."""

    def __init__(self, stand_in):
        self.stand_in = stand_in
        self.name = secrets.token_hex(6)

    @property
    def arrived(self):
        return self.stand_in.read(f"/_gates/{self.name}")["arrived"]

    @property
    def abandoned(self):
        return self.stand_in.read(f"/_gates/{self.name}")["abandoned"]

    def wait_arrived(self, count=1):
        until(lambda: self.arrived >= count, f"{count} call(s) to reach the gate")

    def wait_abandoned(self, count=1):
        until(lambda: self.abandoned >= count, f"{count} held call(s) to be given up")

    def open(self):
        self.stand_in.http.post(f"/_gates/{self.name}").raise_for_status()
