"""Starts each MCP server with two tools of the stand-in: `quote`, a GET, and `pay`, a POST."""

import contextlib
import secrets
import subprocess
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from tests.support.client import Client, ok
from tests.support.processes import Process, clean_environment, free_port, listens

from ..caller import Json
from ..peer import installed
from ..rig import Deployment, Rig, on_server_core

HERE = Path(__file__).parent
TOOLS = {"quote": "GET", "pay": "POST"}
SCHEMA = {"type": "object", "properties": {"amount": {"type": "number"}}, "required": ["amount"]}


class McpServer(NamedTuple):
    deployment: Deployment
    path: str
    key: str
    is_stateless: bool = True  # It speaks the protocol version that has no handshake.


class Peer(Process):
    def __init__(self, port: int, command: list[object], env: Json, cwd: Path) -> None:
        self.port, self.url = port, f"http://127.0.0.1:{port}"
        super().__init__(command, env, cwd)

    def ready(self) -> bool:
        return listens(self.port)


@contextlib.contextmanager
def relay(rig: Rig) -> Iterator[McpServer]:
    """Each call needs a key, passes a rule, and is committed before it is answered."""
    with rig.relay() as deployment:
        tenant = deployment.tenant
        for name, method in TOOLS.items():
            tenant.save(
                "tools",
                name=name,
                input_schema=SCHEMA,
                http={"method": method, "url": rig.stand_in.tool_url(name)},
                requires_approval=False,
                rules=[{"when": "input.amount > 1000000", "then": "review"}],
            )
        tenant.save("skills", name="gateway", systemPrompt="None.", toolNames=list(TOOLS))
        yield McpServer(deployment, "/v1/mcp/gateway", tenant.key(scopes=["call"]).key)


@contextlib.contextmanager
def fastmcp(rig: Rig, environment: Path, replies: str) -> Iterator[McpServer]:
    python, port = installed(environment, HERE / "fastmcp-requirements.txt"), free_port()
    with rig.storage() as (folder, _):
        command = [python, HERE / "fastmcp_peer.py", port, rig.stand_in.url, replies]
        with on_server_core(Peer(port, command, {}, folder)) as server:
            yield McpServer(Deployment(rig, server), "/mcp", "none")


@contextlib.contextmanager
def contextforge(rig: Rig, environment: Path) -> Iterator[McpServer]:
    """It checks a token, and keeps its data in SQLite. Its rate limits are off."""
    python, port = installed(environment, HERE / "contextforge-requirements.txt"), free_port()
    own_secrets = (
        *("JWT_SECRET_KEY", "AUTH_ENCRYPTION_SECRET", "BASIC_AUTH_PASSWORD"),
        *("PLATFORM_ADMIN_PASSWORD", "DEFAULT_USER_PASSWORD"),
    )
    with rig.storage() as (folder, _):
        env = {name: f"Aa1!{secrets.token_urlsafe(32)}" for name in own_secrets} | {
            "DATABASE_URL": f"sqlite:///{folder}/gateway.db",
            "SSRF_ALLOW_LOCALHOST": "true",
            "RATE_LIMITING_ENABLED": "false",
            "TOOL_RATE_LIMIT": "10000000",
        }
        mint = [python, "-m", "mcpgateway.utils.create_jwt_token", "-u", "admin@example.com"]
        printed = subprocess.check_output(
            [*mint, "--admin", "--exp", "60"], env=clean_environment(env), cwd=folder, text=True
        )
        token = printed.split()[-1]
        serve = ["mcpgateway.main:app", "--port", port, "--log-level", "warning"]
        with on_server_core(Peer(port, [python, "-m", "uvicorn", *serve], env, folder)) as server:
            for name, method in TOOLS.items():
                tool = {"name": name, "url": rig.stand_in.tool_url(name), "input_schema": SCHEMA}
                tool |= {"integration_type": "REST", "request_type": method}
                ok(Client(server.url, token).post("/tools", {"tool": tool}))
            yield McpServer(Deployment(rig, server), "/mcp/", token, is_stateless=False)
