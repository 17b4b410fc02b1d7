"""Agents that Relay does not host. Each makes one call, over REST, MCP or its own socket.

They repeat the call, at either process, until they have its outcome.
"""

import asyncio
import contextlib
import json
import random
from collections import defaultdict
from collections.abc import Coroutine, Iterator
from dataclasses import dataclass, field

import aiohttp

from tests.support.client import FINAL

from ..caller import Json
from ..figures import Figure, none_of
from ..rig import tenant_at
from .cluster import SCHEMA, TOOL_MS, Cluster
from .plan import APPROVAL_THRESHOLD

DOORS = ("rest", "mcp", "socket")
CALLS = 2  # for each door and fault. One of them is gated.
SKILL, TOOL, EFFECTS = "outside", "settle", "outside/"
SECONDS = 2  # that one try waits for an outcome


@dataclass
class Errand:
    ref: str
    door: str
    amount: int
    is_approved: bool
    token: str = ""  # of its connected agent
    tries: int = 0
    ran_early: bool = False
    outcomes: list[Json] = field(default_factory=list)

    @property
    def user(self) -> str:
        return f"user-{self.ref}"

    @property
    def input(self) -> Json:
        return {"ref": self.ref, "amount": self.amount, "customer": "someone else"}

    @property
    def is_gated(self) -> bool:
        return self.amount > APPROVAL_THRESHOLD


class OutsideAgents:
    def __init__(self, cluster: Cluster, seed: int, faults: int) -> None:
        self.cluster, self.rng = cluster, random.Random(seed)
        tenant = tenant_at(cluster.servers[0], cluster.keys, cluster.stand_in)
        url = cluster.stand_in.tool_url(EFFECTS + "{ref}", delay_ms=TOOL_MS)
        properties = SCHEMA["properties"] | {"customer": {"type": "string"}}  # type: ignore[operator]
        tenant.save(
            "tools",
            name=TOOL,
            http={"method": "POST", "url": url},
            input_schema=SCHEMA | {"properties": properties},
            bind={"customer": "user.id"},
            approval_rule=f"input.amount > {APPROVAL_THRESHOLD}",
        )
        tenant.save("skills", name=SKILL, systemPrompt="None.", toolNames=[TOOL])
        self.rounds = [self._draw(number) for number in range(faults)]
        self.errands = [errand for errands in self.rounds for errand in errands]
        for errand in self.errands:
            if errand.door == "socket":
                agent = {"agent_id": errand.ref, "kind": "connected", "skills": [SKILL]}
                errand.token = tenant.save("agents", **agent)["token"]

    def _draw(self, number: int) -> list[Errand]:
        amounts = [1 + n % 2 * APPROVAL_THRESHOLD for n in range(CALLS)]
        return [
            Errand(f"{door}{number:02}-{n}", door, amount, self.rng.random() < 0.7)
            for door in DOORS
            for n, amount in enumerate(amounts)
        ]

    def arrive(self, number: int, http: aiohttp.ClientSession) -> list[Coroutine[None, None, None]]:
        errands = self.rounds[number - 1] if self.rounds else []
        return [self._see_through(errand, http) for errand in errands]

    async def _see_through(self, errand: Errand, http: aiohttp.ClientSession) -> None:
        attempt = {"rest": _over_rest, "mcp": _over_mcp, "socket": _over_socket}[errand.door]
        is_over = False
        while not is_over:
            errand.tries += 1
            url = self.rng.choice(self.cluster.servers).url
            with contextlib.suppress(aiohttp.ClientError, TimeoutError):
                async with asyncio.timeout(3 * SECONDS):
                    is_over = await attempt(errand, http, url)
                    if errand.is_gated and not is_over:
                        await self._review(errand, http, url)
            # Without a growing pause, these retries would bury a server that is catching up.
            await asyncio.sleep(0 if is_over else min(0.25 * errand.tries, SECONDS))

    async def _review(self, errand: Errand, http: aiohttp.ClientSession, url: str) -> None:
        """The effects are read first, so that one found with a pending approval came too early."""
        ran = await asyncio.to_thread(self.cluster.stand_in.tool_calls, EFFECTS + errand.ref)
        query = {"user_id": errand.user, "status": "awaiting_approval"}
        for run in (await _ask(http, "GET", f"{url}/v1/runs", params=query))["data"]:
            errand.ran_early |= bool(ran and run["pending_approvals"])
            verb = "approve" if errand.is_approved else "reject"
            await _ask(http, "POST", f"{url}/v1/runs/{run['id']}/{verb}", json={})

    def _effects(self) -> dict[str, list[Json]]:
        effects = defaultdict(list)
        for call in self.cluster.stand_in.tool_calls(EFFECTS):
            effects[call["name"].removeprefix(EFFECTS)].append(json.loads(call["body"]))
        return effects

    def evidence(self) -> list[Figure]:
        effects = self._effects()
        repeated = [each.door for each in self.errands if each.tries > 1 and effects[each.ref]]
        return [
            Figure(f"{door} calls that ran and were repeated", repeated.count(door), "", (">=", 1))
            for door in DOORS
            if self.errands
        ]

    def guarantees(self) -> list[Figure]:
        effects = self._effects()
        problems = [text for each in self.errands for text in _problems(each, effects[each.ref])]
        return [none_of("faults in calls from outside", problems)] if self.errands else []


def _problems(errand: Errand, effects: list[Json]) -> Iterator[str]:
    ref, may_run = errand.ref, errand.is_approved or not errand.is_gated
    if len(effects) > 1:
        yield f"{ref} ran {len(effects)} times"
    if errand.ran_early or (effects and not may_run):
        yield f"{ref} ran without approval"
    if any((each["customer"], each["amount"]) != (errand.user, errand.amount) for each in effects):
        yield f"{ref} ran for another user or amount: {effects}"
    if not errand.outcomes:
        yield f"{ref} got no outcome in {errand.tries} tries"
    for outcome in errand.outcomes:
        is_known = "may or may not" not in json.dumps(outcome)
        if is_known and outcome["is_error"] == bool(effects):
            yield f"{ref} ran {len(effects)} times, but gave {outcome}"


async def _ask(http: aiohttp.ClientSession, method: str, url: str, **options: object) -> Json:
    async with http.request(method, url, raise_for_status=True, **options) as response:  # type: ignore[arg-type]
        return await response.json()  # type: ignore[no-any-return]


async def _over_rest(errand: Errand, http: aiohttp.ClientSession, url: str) -> bool:
    body = {"skill": SKILL, "tool": TOOL, "input": errand.input, "user_id": errand.user}
    headers = {"Idempotency-Key": errand.ref}
    run = await _ask(http, "POST", f"{url}/v1/calls", json=body, headers=headers)
    errand.outcomes += run["tool_calls"] if run["status"] in FINAL else []
    return run["status"] in FINAL


async def _over_mcp(errand: Errand, http: aiohttp.ClientSession, url: str) -> bool:
    meta = {"relay/idempotency-key": errand.ref}
    params = {"name": TOOL, "arguments": errand.input, "_meta": meta}
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params}
    headers = {"Relay-User-Id": errand.user, "Prefer": "wait=1", "Accept": "application/json"}
    reply = await _ask(http, "POST", f"{url}/v1/mcp/{SKILL}", json=body, headers=headers)
    if not (result := reply.get("result")):
        return False
    output = json.loads(result["content"][0]["text"])
    if output.get("status") == "pending" or "retry_after" in output:
        return False
    errand.outcomes.append({"output": output, "is_error": bool(result.get("isError"))})
    return True


async def _over_socket(errand: Errand, http: aiohttp.ClientSession, url: str) -> bool:
    """Each try is a new connection. An event that failed before its delivery is sent again."""
    bearer = {"Authorization": f"Bearer {errand.token}"}
    async with http.ws_connect(f"{url}/v1/ws/agent", headers=bearer) as socket:
        body = {"prompt": "Settle it.", "agent": errand.ref, "user_id": errand.user}
        key = {"Idempotency-Key": errand.ref}
        run = await _ask(http, "POST", f"{url}/v1/runs", json=body, headers=key)
        if run["status"] in FINAL:
            return True
        about = {"event_id": run["id"].replace("run_", "evt_")}
        call = {"type": "tool_call", **about, "call_id": "1", "name": TOOL, "input": errand.input}
        await socket.send_json(call)
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(SECONDS):
                async for message in socket:
                    frame = message.json() if message.type == aiohttp.WSMsgType.TEXT else {}
                    if frame.get("type") == "event":
                        await socket.send_json(call)
                    elif frame.get("type") == "tool_result" and "refused" not in frame:
                        errand.outcomes.append(frame)
                        await socket.send_json({"type": "reply", **about, "content": "Done."})
                        break
    return False
