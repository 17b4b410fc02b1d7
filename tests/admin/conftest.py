"""People at the admin, and a run that waits for one of them."""

import pytest

from tests.support.pages import Visitor
from tests.support.scripts import script, use

PAYMENT = {
    "type": "object",
    "properties": {"amount": {"type": "number"}, "to": {"type": "string"}},
    "required": ["amount"],
}


@pytest.fixture
def admin(tenant):
    return Visitor.member(tenant)


@pytest.fixture
def operator(server):
    return Visitor.operator(server.url)


@pytest.fixture
def pause(tenant):
    """Starts a run that wants to pay, and returns its approval."""
    tenant.tool("pay", "POST", input_schema=PAYMENT)

    def start(session="main", **input):
        prompt = script(use("pay", **{"amount": 500, **input}), {"text": "Settled."})
        return tenant.row.approvals.get(run=tenant.chat.say(prompt, session)["run_id"])

    return start
