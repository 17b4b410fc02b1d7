"""Measures the CPU that one MCP call of a REST tool costs: one core, SQLite and 16 clients.

The servers take turns, each time as a new process. The exit status is 1 if Relay needs more than
FastMCP's `from_openapi`, which checks no key and stores nothing.
"""

import argparse
import asyncio
import itertools
import statistics
import sys
from collections import defaultdict
from pathlib import Path

import uvloop

from tests.support.processes import ROOT

from .. import machine
from ..caller import BadReplyError, Caller, Reply, repeat
from ..compare import spread
from ..figures import Figure, show
from ..rig import add_profile_option, pinned_rig
from . import servers
from .servers import TOOLS, McpServer

CLIENTS = 16
NAMES = {
    "relay": "Relay",
    "fastmcp": "FastMCP",
    "fastmcp-json": "FastMCP with JSON replies",
    "contextforge": "ContextForge",
}
META = "io.modelcontextprotocol/"


async def measure(server: McpServer, tool: str, calls: int) -> float:
    """Milliseconds of CPU for each call."""
    deployment, numbers = server.deployment, itertools.count(1)
    version = "2026-07-28" if server.is_stateless else "2025-11-25"
    headers = {"Accept": "application/json, text/event-stream", "MCP-Protocol-Version": version}
    headers |= {"Mcp-Method": "tools/call", "Mcp-Name": tool}
    envelope = {f"{META}protocolVersion": version, f"{META}clientCapabilities": {}}
    meta = {"_meta": envelope} if server.is_stateless else {}

    async with Caller(deployment.server.url, server.key) as caller:

        async def call() -> Reply:
            params = {"name": tool, "arguments": {"amount": (n := next(numbers))}, **meta}
            body = {"jsonrpc": "2.0", "id": n, "method": "tools/call", "params": params}
            return await caller.fetch("POST", server.path, "padding", json=body, headers=headers)

        await repeat(call, 1)
        await repeat(call, max(calls // 10, CLIENTS), CLIENTS)
        deployment.rig.stand_in.reset()
        before = deployment.cpu_seconds()
        await repeat(call, calls, CLIENTS)
        await asyncio.sleep(0.3)  # Writes that a server defers past its reply count too.
        spent = deployment.cpu_seconds() - before
    if (made := deployment.rig.stand_in.counts().get("tool_calls")) != calls:
        raise BadReplyError(f"{calls} calls reached the tool {made} times.")
    return spent / calls * 1000


def figures_of(tool: str, found: dict[str, list[float]]) -> list[Figure]:
    figures = [
        Figure(f"{TOOLS[tool]}: {NAMES[name]}", statistics.median(each), "ms", note=spread(each))
        for name, each in found.items()
    ]
    for peer in [name for name in found if name.startswith("fastmcp") and "relay" in found]:
        pairs = zip(found["relay"], found[peer], strict=True)
        ratio = statistics.median(ours / theirs for ours, theirs in pairs)
        figures.append(Figure(f"{TOOLS[tool]}: Relay over {NAMES[peer]}", ratio, "x", ("<=", 1)))
    return figures


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser("python -m benchmarks.mcp", description=__doc__)
    parser.add_argument("--only", nargs="+", choices=NAMES, default=list(NAMES))
    parser.add_argument("--repeat", type=int, default=3, help="rounds (default: 3)")
    parser.add_argument(
        "--calls", type=int, default=2000, help="of each tool; ContextForge gets a tenth of them"
    )
    for peer in "fastmcp", "contextforge":
        parser.add_argument(
            f"--{peer}-env",
            type=Path,
            default=ROOT / f".venv-{peer}",
            metavar="DIR",
            help=f"its virtual environment, made on first use (default: .venv-{peer})",
        )
    add_profile_option(parser)
    return parser.parse_args()


def main() -> int:
    options = parse_options()
    print(machine.description())
    found: dict[str, dict[str, list[float]]] = {tool: defaultdict(list) for tool in TOOLS}
    with pinned_rig("sqlite", options.profile) as rig:
        starters = {
            "relay": lambda: servers.relay(rig),
            "fastmcp": lambda: servers.fastmcp(rig, options.fastmcp_env.absolute(), "sse"),
            "fastmcp-json": lambda: servers.fastmcp(rig, options.fastmcp_env.absolute(), "json"),
            "contextforge": lambda: servers.contextforge(rig, options.contextforge_env.absolute()),
        }
        for lap, name in itertools.product(range(options.repeat), options.only):
            print(f"Round {lap + 1} of {options.repeat}: {name}", file=sys.stderr)
            calls = options.calls // 10 if name == "contextforge" else options.calls
            with starters[name]() as server:
                for tool in TOOLS:
                    found[tool][name].append(uvloop.run(measure(server, tool, calls)))
    figures = [figure for tool in TOOLS for figure in figures_of(tool, found[tool])]
    return 0 if show("CPU for each MCP call", figures) else 1


if __name__ == "__main__":
    sys.exit(main())
