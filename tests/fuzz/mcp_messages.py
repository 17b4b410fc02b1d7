"""Messages to a skill's MCP server, with and without a handshake."""

import random
from collections.abc import Iterator
from functools import partial

from tests.support.client import Client
from tests.support.sse import strict_json
from tests.support.tenant import Tenant

from .mangling import mangled
from .watch import Case

META = "io.modelcontextprotocol/"
CLIENT = {"name": "fuzzer", "version": "1"}
CAPABILITIES = {"elicitation": {"form": {}}, "extensions": {f"{META}tasks": {}}}
ENVELOPE = {
    f"{META}protocolVersion": "2026-07-28",
    f"{META}clientInfo": CLIENT,
    f"{META}clientCapabilities": CAPABILITIES,
}
OWN_META = {"progressToken": 1, "relay/idempotency-key": "a"}
YES = {"action": "accept", "content": {"confirm": True}}
CALL = {"name": "ask", "arguments": {"n": 1}}
PARAMS = [
    ("initialize", {"protocolVersion": "1", "clientInfo": CLIENT, "capabilities": CAPABILITIES}),
    ("tools/call", CALL | {"_meta": OWN_META, "task": {"ttl": 1}}),
    ("tools/call", CALL | {"_meta": ENVELOPE | OWN_META}),
    ("tools/call", CALL | {"_meta": ENVELOPE}),
    ("tools/call", CALL | {"_meta": ENVELOPE, "requestState": "a:b", "inputResponses": {"a": YES}}),
    ("tasks/update", {"taskId": "ask", "_meta": ENVELOPE, "inputResponses": {"a": YES}}),
    ("tasks/result", {"taskId": "ask"}),
    ("notifications/cancelled", {"requestId": 1}),
]
SAMPLES = [
    *({"jsonrpc": "2.0", "id": 1, "method": name, "params": params} for name, params in PARAMS),
    {"jsonrpc": "2.0", "id": "a:b", "result": YES},
]


def cases(tenant: Tenant, dice: random.Random, count: int) -> Iterator[Case]:
    tenant.tool("ask", rules=[{"when": "true", "then": "confirm"}])
    for sample in dice.choices(SAMPLES, k=count):
        headers = {"Prefer": "wait=0", "Mcp-Method": sample.get("method", ""), "Mcp-Name": "ask"}
        if f"{META}protocolVersion" in sample.get("params", {}).get("_meta", {}):
            headers["MCP-Protocol-Version"] = "2026-07-28"
        body = mangled(sample, dice).encode(errors="surrogatepass")
        yield partial(send, tenant.admin, body, headers)


def send(client: Client, body: bytes, headers: dict[str, str]) -> str:
    response = client.post("/v1/mcp/helper", body, headers=headers)
    assert response.status_code < 500, response.text
    error = strict_json(response.text or "{}").get("error")
    assert not error or error["code"] != -32603, response.text
    return str(error["code"]) if error else "accepted"
