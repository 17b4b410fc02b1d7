"""The servers that connectors reach in these tests."""

import secrets
import sys

import httpx
import pytest

from tests.support.processes import Process, free_port, listens


class Remote(Process):
    def __init__(self):
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.http = httpx.Client(base_url=self.url, trust_env=False, verify=False)
        super().__init__([sys.executable, "-m", "tests.connectors.remote", self.port])

    def ready(self):
        return listens(self.port)

    def file(self, content, url=None):
        """Serves the content, at a new URL unless one is given."""
        url = url or f"{self.url}/files/{secrets.token_hex(4)}"
        self.http.put(url, content=content).raise_for_status()
        return url


class McpServer:
    """An MCP server whose tools a test can change."""

    def __init__(self, remote):
        self._http, self._path = remote.http, f"/servers/{secrets.token_hex(4)}"
        self.url = f"{remote.url}{self._path}/mcp"

    def offer(self, *tools):
        listed = [{"name": each} if isinstance(each, str) else each for each in tools]
        self._http.put(self._path, json=listed).raise_for_status()

    @property
    def calls(self):
        return self._http.get(self._path).json()


@pytest.fixture(scope="session")
def remote():
    with Remote() as running:
        yield running


@pytest.fixture
def mcp(remote):
    server = McpServer(remote)
    server.offer("send")
    return server
