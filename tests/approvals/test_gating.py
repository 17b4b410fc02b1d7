"""Which calls need approval: defaults, rules, changed tools and unknown outcomes."""

import pytest

from tests.support.client import ok, refusal
from tests.support.processes import free_port
from tests.support.scripts import script, use

OVER_100 = "input.amount_usd > 100"


def is_gated(tenant, tool_input, **fields):
    reply = tenant.chat.say(script(use("pay", **tool_input)), **fields)
    gated = bool(reply["pending_approvals"])
    assert len(tenant.tool_calls()) == (0 if gated else 1)
    return gated


@pytest.mark.parametrize(
    ("method", "settings", "gated"),
    [
        ("GET", {}, False),
        ("POST", {}, True),
        ("PUT", {}, True),
        ("PATCH", {}, True),
        ("DELETE", {}, True),
        ("POST", {"idempotent": True}, True),
        ("POST", {"requires_approval": False}, False),
        ("GET", {"requires_approval": True}, True),
        ("GET", {"requiresApproval": True}, True),
        ("GET", {"approval_rule": "true"}, True),
        ("POST", {"approval_rule": "false"}, False),
        ("POST", {"approval_rule": "true", "requires_approval": False}, True),
        ("POST", {"approval_rule": "false", "requires_approval": True}, True),
    ],
    ids=str,
)
def test_the_method_and_the_settings_decide(tenant, method, settings, gated):
    tenant.tool("pay", method, **settings)
    assert is_gated(tenant, {}) is gated


@pytest.mark.parametrize(
    ("tool_input", "gated"),
    [
        ({"amount_usd": 100}, False),
        ({"amount_usd": 99.5}, False),
        ({"amount_usd": 100.01}, True),
        ({"amount_usd": 2**70}, True),
        ({}, True),
        ({"amount_usd": "5"}, True),
        ({"amount_usd": None}, True),
    ],
    ids=str,
)
def test_a_rule_gates_when_it_is_true_or_cannot_be_evaluated(tenant, tool_input, gated):
    tenant.tool("pay", "POST", approval_rule=OVER_100)
    assert is_gated(tenant, tool_input) is gated


def test_a_rule_whose_value_is_not_a_boolean_gates(tenant):
    tenant.tool("pay", "POST", approval_rule="input.amount_usd")
    assert is_gated(tenant, {"amount_usd": 0})


@pytest.mark.parametrize(("user", "gated"), [("ann", False), ("bob", True)])
def test_a_rule_sees_the_user(tenant, user, gated):
    tenant.tool("pay", "POST", approval_rule='user.id != "ann"')
    assert is_gated(tenant, {}, user_id=user) is gated


@pytest.mark.parametrize(
    "rule", ["input.amount >", "(" * 400, "inptu.amount > 1"], ids=lambda r: r[:16]
)
def test_a_rule_is_checked_on_save(tenant, rule):
    tenant.tool("pay", "POST")
    response = tenant.admin.post("/v1/tools", {"name": "pay", "approval_rule": rule})
    assert refusal(response) == (400, "invalid_body")
    assert "approval_rule" in str(response.json()["error"]["details"])


def test_a_gate_added_during_a_run_applies_to_it(tenant, gate):
    tenant.tool("pay", "POST", requires_approval=False)
    run_id = tenant.chat.queue(script({**use("pay"), "hold": gate.name}))
    gate.wait_arrived()
    tenant.save("tools", name="pay", requires_approval=True)
    gate.open()
    tenant.chat.wait(run_id, "awaiting_approval")
    assert tenant.tool_calls() == []


def test_a_gate_removed_during_a_run_still_applies_to_it(tenant, gate):
    tenant.tool("pay", "POST")
    run_id = tenant.chat.queue(script({**use("pay"), "hold": gate.name}))
    gate.wait_arrived()
    tenant.save("tools", name="pay", requires_approval=False)
    gate.open()
    tenant.chat.wait(run_id, "awaiting_approval")
    assert tenant.tool_calls() == []


@pytest.mark.parametrize("change", ["url", "method", "deletion"])
def test_an_approval_does_not_carry_over_to_a_changed_tool(tenant, paused, change):
    if change == "url":
        tenant.tool("pay", "POST", url=tenant.tool_url("elsewhere"))
    elif change == "method":
        tenant.tool("pay", "DELETE")
    else:
        [tool] = [tool for tool in tenant.admin.list("/v1/tools") if tool["name"] == "pay"]
        ok(tenant.admin.delete(f"/v1/tools/{tool['id']}"), 204)
    tenant.admin.approve(paused)
    assert tenant.chat.wait(paused, "done")["tool_calls"][0]["is_error"] is True
    assert tenant.tool_calls() == []


@pytest.mark.parametrize("fault", ["timeout", "dropped connection"])
def test_repeating_a_call_whose_outcome_is_unknown_needs_approval(tenant, gate, fault):
    behave = {"hold": gate.name} if fault == "timeout" else {"drop": 1}
    tenant.tool("send", "POST", behave=behave, requires_approval=False, timeout_s=1)
    reply = tenant.chat.say(script(use("send", to="ann"), use("send", to="ann")))
    first, second = reply["tool_calls"]
    assert (first["is_error"], first["output"]["outcome"]) == (True, "unknown")
    assert "unknown" in tenant.last_request().results[0]
    [approval] = tenant.admin.list("/v1/approvals")
    assert approval["tool_call_id"] == second["tool_call_id"]
    assert "may have taken effect" in approval["reason"]
    assert len(tenant.tool_calls()) == 1


def test_an_unknown_outcome_gates_the_same_call_in_a_later_turn_but_not_another(tenant):
    tenant.tool("send", "POST", behave={"drop": 1}, requires_approval=False)
    tenant.chat.say(script(use("send", to="ann", n=1)))
    assert tenant.chat.say(script(use("send", to="bob", n=1)))["pending_approvals"] == []
    assert tenant.chat.say(script(use("send", n=1, to="ann")))["pending_approvals"] != []


def test_a_call_that_was_never_sent_has_a_known_outcome(tenant):
    tenant.tool("send", "POST", url=f"http://127.0.0.1:{free_port()}/", requires_approval=False)
    reply = tenant.chat.say(script(use("send"), use("send")))
    assert reply["pending_approvals"] == []
    assert [set(call["output"]) for call in reply["tool_calls"]] == [{"error"}, {"error"}]


def test_a_connectors_approval_does_not_carry_over_to_another_base_url(tenant):
    def connect(name):
        config = {"baseUrl": tenant.tool_url(name)}
        tenant.save("connectors", type="http", id="bank", name="Bank", config=config)

    connect("bank")
    tenant.skill(connectorIds=["bank"])
    run_id = tenant.chat.say(script(use("call_bank", method="POST", path="/pay")))["run_id"]
    connect("elsewhere")
    tenant.admin.approve(run_id)
    assert tenant.chat.wait(run_id, "done")["tool_calls"][0]["is_error"] is True
    assert tenant.tool_calls() == []


def test_a_tool_deleted_during_a_run_does_not_run(tenant, gate):
    tool = tenant.tool("lookup")
    run_id = tenant.chat.queue(script({**use("lookup"), "hold": gate.name}))
    gate.wait_arrived()
    ok(tenant.admin.delete(f"/v1/tools/{tool['id']}"), 204)
    gate.open()
    assert tenant.chat.wait(run_id, "done")["tool_calls"][0]["is_error"] is True
    assert tenant.tool_calls() == []


def test_a_profile_cannot_pass_its_user_off_as_another(tenant):
    tenant.tool("pay", "POST", approval_rule='user.id != "ann"')
    ok(tenant.admin.put("/v1/users/bob/profile", {"id": "ann"}))
    assert is_gated(tenant, {}, user_id="bob")
