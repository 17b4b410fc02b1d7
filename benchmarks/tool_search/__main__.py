"""Imports GitHub's OpenAPI spec, and has the stand-in model search its operations.

Each line of a `.tsv` file here is a request in a user's words, then the operations that would serve
it. The requests are model-labelled. Each is searched for as it stands, though a real model would
word its own query, and could search again.
"""

import argparse
import json
import statistics
import sys
import time
from pathlib import Path

from tests.support.client import ok
from tests.support.scripts import script, use
from tests.support.tenant import Tenant

from ..figures import Figure, show
from ..rig import RAISED_LIMITS, pinned_rig

SETS = ("tuning", "held_out", "sampled", "sampled_again", "unseen")
BYTES_PER_TOKEN = 3  # JSON takes more tokens than prose.


def import_all(tenant: Tenant, spec: Path) -> dict[str, str]:
    """Gives the skill every usable operation. Returns each one's id by the name of its tool."""
    tenant.save("connectors", type="http", id="api", config={"baseUrl": tenant.tool_url("api")})
    files = {"file": spec.read_bytes()}
    ok(tenant.admin.http.post("/v1/connectors/api/spec", files=files, timeout=90))
    found = [e for e in tenant.admin.list("/v1/connectors/api/operations") if not e["problem"]]
    tenant.skill(connectorIds=["api"])
    return {each["name"]: each["operation"] for each in found}


def greeting(tenant: Tenant, name: str) -> Figure:
    tenant.chat.say("hello", name)
    tokens = len(json.dumps(tenant.last_request().body)) / BYTES_PER_TOKEN
    return Figure(f'tokens for "hello" with {name}', tokens, target=("<", 4000))


def searches(tenant: Tenant, operations: dict[str, str], name: str) -> list[Figure]:
    hits, sizes, times = [], [], []
    for at, line in enumerate(Path(__file__).with_name(f"{name}.tsv").read_text().splitlines()):
        request, right = line.split("\t")
        started = time.perf_counter()
        reply = tenant.chat.say(script(use("search_tools", query=request)), f"{name}-{at}")
        times.append((time.perf_counter() - started) * 1000)
        found = reply["tool_calls"][0]["output"]["tools"]
        hits.append(any(operations.get(each["name"]) in right.split() for each in found))
        sizes.append(len(json.dumps(found)) / BYTES_PER_TOKEN)
    return [
        Figure(f"{name}: in the first five", 100 * statistics.mean(hits), "%", (">=", 90)),
        Figure(f"{name}: median tokens of a result", statistics.median(sizes)),
        Figure(f"{name}: median turn with a search", statistics.median(times), "ms"),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("github", type=Path, help="api.github.com.json of octokit/openapi")
    parser.add_argument("others", type=Path, nargs="*", help="more specs to say hello with")
    arguments = parser.parse_args()
    with pinned_rig("sqlite", None) as rig, rig.relay(RAISED_LIMITS) as relay:
        tenant = relay.tenant
        operations = import_all(tenant, arguments.github)
        figures = [Figure("operations", len(operations)), greeting(tenant, "GitHub")]
        figures += [each for name in SETS for each in searches(tenant, operations, name)]
        for spec in arguments.others:
            tenant.skill(connectorIds=[])
            tenant.admin.http.delete("/v1/connectors/api").raise_for_status()
            import_all(tenant, spec)
            figures.append(greeting(tenant, spec.stem))
    sys.exit(not show("Searching for tools", figures))


if __name__ == "__main__":
    main()
