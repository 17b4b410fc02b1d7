"""Runs each Python example of docs/other-agents.md, as it is written, through a gated call.

A reviewer approves one call at once. They approve another only after Relay has told the model that
it is pending, which is later than either library's default timeout. It takes about a minute.
"""

import argparse
import re
import subprocess
import sys
from functools import partial
from pathlib import Path

from tests.support.client import ok
from tests.support.model_server.chat import API_KEY
from tests.support.processes import ROOT, clean_environment
from tests.support.scripts import script, use
from tests.support.stand_in import StandIn
from tests.support.tenant import Tenant
from tests.support.waiting import at_once, until

from ..figures import Figure, none_of, show
from ..peer import installed
from ..rig import Rig

SECONDS = 180
SCHEMA = {
    "type": "object",
    "properties": {"amount": {"type": "number"}, "customer_id": {"type": "string"}},
    "required": ["amount"],
}


def examples() -> dict[str, str]:
    """The code under each heading."""
    page = (ROOT / "docs/other-agents.md").read_text()
    return dict(re.findall(r"^### ([^\n]+)\n(?:(?!^#).)*?^```python\n(.*?)^```", page, re.M | re.S))


def try_example(
    tenant: Tenant, python: Path, name: str, code: str, *, amount: int, is_late: bool
) -> Figure:
    stand_in, refund = tenant.stand_in, use("refund", amount=amount)
    prompt = script(*[refund] * (1 + is_late), {"text": "It is refunded."})
    tag = prompt.split()[0]
    environment = {
        "RELAY_URL": tenant.url,
        "RELAY_KEY": tenant.key(f"agent-{amount}", scopes=["call"]).key,
        "OPENAI_BASE_URL": f"{stand_in.url}/openai/v1",
        "OPENAI_API_KEY": API_KEY,
        "OPENAI_AGENTS_DISABLE_TRACING": 1,
    }

    def approvals() -> list[dict[str, str]]:
        listed = tenant.admin.list("/v1/approvals")
        return [each for each in listed if each["input"]["amount"] == amount]

    def results() -> list[str]:
        messages = stand_in.requests(tag, last=1)[-1]["body"]["messages"]
        return [str(each["content"]) for each in messages if each["role"] == "tool"]

    def effects() -> list[dict[str, object]]:
        return [each for each in tenant.tool_bodies() if each["amount"] == amount]

    with subprocess.Popen(
        [python, "-c", code, prompt],
        env=clean_environment(environment),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as agent:
        try:
            is_due = results if is_late else approvals
            until(lambda: agent.poll() is not None or (approvals() and is_due()), deadline=SECONDS)
            early = effects()
            for approval in approvals():
                ok(tenant.admin.approve(approval["run_id"]))
            output = agent.communicate(timeout=SECONDS)[0]
        finally:
            agent.kill()
    title = f"{name}, approved {'late' if is_late else 'at once'}"
    if agent.returncode or "It is refunded." not in output:
        return none_of(title, [f"It printed: {output[-1500:]}"])
    checks = {
        "It ran before its approval.": not early,
        "There was not exactly one approval.": len(approvals()) == 1,
        "It did not run once, for Ann.": effects() == [{"amount": amount, "customer_id": "ann"}],
        "The model was not told that it was pending.": ("pending" in results()[0]) == is_late,
        "The model did not get the result.": "/refund" in results()[-1],
    }
    return none_of(title, [problem for problem, holds in checks.items() if not holds])


def main() -> int:
    parser = argparse.ArgumentParser("python -m benchmarks.frameworks", description=__doc__)
    parser.add_argument("environment", type=Path, help="a folder for the libraries' own Python")
    python = installed(
        parser.parse_args().environment, Path(__file__).with_name("requirements.txt")
    )
    cases = [(*example, is_late) for example in examples().items() for is_late in (False, True)]
    with StandIn() as stand_in, Rig(stand_in, None).relay() as relay:
        tenant = relay.tenant
        tenant.tool("refund", "POST", input_schema=SCHEMA, bind={"customer_id": "user.id"})
        tenant.skill("support", toolNames=["refund"])
        trials = [
            partial(try_example, tenant, python, name, code, amount=amount, is_late=is_late)
            for amount, (name, code, is_late) in enumerate(cases, 1)
        ]
        figures = [Figure("examples", len(examples()), target=(">=", 2)), *at_once(*trials)]
    return 0 if show("Problems with the manual's examples", figures) else 1


if __name__ == "__main__":
    sys.exit(main())
