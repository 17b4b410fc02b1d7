"""Imports an OpenAPI spec of 10 MB and 1,000 operations, while another tenant chats."""

import argparse
import json
import random
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import yaml

from tests.support.client import ok
from tests.support.scripts import script, use
from tests.support.tenant import Tenant

from .figures import Figure, show
from .rig import RAISED_LIMITS, Relay, pinned_rig, tenant_at

OPERATIONS = 1000
SPEC_BYTES = 10_000_000
WORDS = "the amount of each invoice that a customer has paid in this currency so far".split()  # noqa: SIM905


def make_spec(schemas: int) -> dict[str, Any]:
    """Its bulk is small values, which are the slowest to read, in schemas that form cycles."""
    dice = random.Random(1)

    def text() -> str:
        return " ".join(dice.choices(WORDS, k=8))

    def reference() -> dict[str, str]:
        return {"$ref": f"#/components/schemas/S{dice.randrange(schemas)}"}

    def schema() -> dict[str, Any]:
        plain = {f"field{n}": {"type": "string", "description": text()} for n in range(17)}
        return {"type": "object", "properties": plain | {f"link{n}": reference() for n in range(3)}}

    def operation(number: int) -> dict[str, Any]:
        places = {"id": "path", "expand": "query", "limit": "query", "X-Account": "header"}
        return {
            "operationId": f"update{number}",
            "summary": text(),
            "parameters": [
                {"name": name, "in": place, "schema": {"type": "string"}}
                for name, place in places.items()
            ],
            "requestBody": {"content": {"application/json": {"schema": reference()}}},
            "responses": {"200": {"content": {"application/json": {"schema": reference()}}}},
        }

    return {
        "openapi": "3.1.0",
        "paths": {f"/things{n}/{{id}}": {"post": operation(n)} for n in range(OPERATIONS)},
        "components": {"schemas": {f"S{n}": schema() for n in range(schemas)}},
    }


def written(format: str) -> bytes:
    def write(schemas: int) -> bytes:
        spec = make_spec(schemas)
        text = json.dumps(spec) if format == "json" else yaml.dump(spec, Dumper=yaml.CSafeDumper)
        return text.encode()

    small, larger = len(write(100)), len(write(200))
    return write(110 + (SPEC_BYTES - small) * 100 // (larger - small))


def turn_ms(tenant: Tenant, session: str) -> float:
    started = time.perf_counter()
    tenant.chat.say(script({"text": "Hello"}), session)
    return (time.perf_counter() - started) * 1000


def measure(relay: Relay, neighbour: Tenant, format: str) -> list[Figure]:
    tenant, data, path = relay.tenant, written(format), f"/v1/connectors/{format}"
    config = {"baseUrl": tenant.tool_url(format)}
    tenant.save("connectors", type="http", id=format, config=config, requires_approval=False)
    quiet = [turn_ms(neighbour, f"{format}-quiet-{n}") for n in range(30)][10:]

    def upload() -> float:
        started = time.perf_counter()
        ok(tenant.admin.http.post(f"{path}/spec", files={"file": data}, timeout=90))
        return time.perf_counter() - started

    with ThreadPoolExecutor(1) as thread:
        importing, turns = thread.submit(upload), []
        while not importing.done():
            turns.append(turn_ms(neighbour, f"{format}-{len(turns)}"))
            time.sleep(0.1)
    usable = [each for each in tenant.admin.list(f"{path}/operations") if not each["problem"]]
    check_a_call(tenant, format)
    return [
        Figure("size of the spec", len(data) / 1e6, "MB", (">=", SPEC_BYTES / 1e6)),
        Figure("usable operations", len(usable), target=("=", OPERATIONS)),
        Figure("upload to answer", importing.result(), "s", ("<", 10)),
        Figure("another tenant's slowest turn before", max(quiet), "ms"),
        Figure("another tenant's slowest turn meanwhile", max(turns), "ms", ("<", 500)),
    ]


def check_a_call(tenant: Tenant, connector: str) -> None:
    tenant.save("connectors", id=connector, config={"operations": ["update999"]})
    tenant.skill(connectorIds=[connector])
    tenant.chat.say(script(use(f"{connector}_update999", id="7", body={"field0": "x"})), connector)
    if tenant.tool_bodies(f"{connector}/things999/7") != [{"field0": "x"}]:
        sys.exit("The imported tool did not reach its server.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--database", choices=("sqlite", "postgres"), default="sqlite")
    with pinned_rig(parser.parse_args().database, None) as rig, rig.relay(RAISED_LIMITS) as relay:
        neighbour = tenant_at(relay.server, relay.site.create_tenant("neighbour"), rig.stand_in)
        neighbour.skill()
        met = [show(each.upper(), measure(relay, neighbour, each)) for each in ("json", "yaml")]
    sys.exit(not all(met))


if __name__ == "__main__":
    main()
