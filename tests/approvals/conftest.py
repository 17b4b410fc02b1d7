"""A run that waits for a reviewer."""

import pytest

from tests.support.scripts import script, use

PAYMENT = {
    "type": "object",
    "properties": {"amount": {"type": "number"}, "to": {"type": "string"}},
    "required": ["amount"],
}


@pytest.fixture
def paused(tenant):
    """The id of a run in the session `main` that wants to pay 500."""
    tenant.tool("pay", "POST", input_schema=PAYMENT)
    reply = tenant.chat.say(script(use("pay", amount=500), {"text": "Settled."}))
    assert reply["finish_reason"] == "tool_calls"
    return reply["run_id"]
