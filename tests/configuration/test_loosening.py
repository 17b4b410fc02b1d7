"""The plan marks every change that loosens a policy, and not those that only tighten one."""

import copy

import pytest

from tests.support.configs import apply, entry

pytestmark = pytest.mark.once

GONE = object()
REFUND, FINANCE = ("tools", "refund"), ("reviewer_groups", "finance")
LOOSER = [
    (*REFUND, "rules.0", GONE),
    (*REFUND, "rules.0.then", "confirm"),
    (*REFUND, "rules.1.when", "input.amount > 5000"),
    (*REFUND, "rules.1.approvals", 1),
    (*REFUND, "rules.1.group", GONE),
    (*REFUND, "bind", GONE),
    (*REFUND, "redact", GONE),
    (*REFUND, "reviewers", GONE),
    (*REFUND, "limits", GONE),
    (*REFUND, "limits.0.max", 201),
    (*REFUND, "limits.0.window_s", 60),
    (*REFUND, "limits.0.per", "session"),
    (*REFUND, "lookups.order.input.order", "'1'"),
    (*REFUND, "approval_rule", "input.amount > 60"),
    (*REFUND, "http.method", "GET"),
    (*REFUND, "idempotent", True),
    ("tools", "the_order", "redact", ["customer"]),
    ("tools", "the_order", "http.url", "http://127.0.0.1:9/"),
    ("discovered_tools", "transfer", "rules", GONE),
    ("discovered_tools", "transfer", "requires_approval", False),
    ("connectors", "bank", "requires_approval", False),
    ("skills", "billing", "guardrails", GONE),
    ("skills", "billing", "connectorIds", ["bank"]),
    ("apps", "web", "user_budget_usd", 1),
    ("group_mappings", "Finance", "role", "admin"),
]
TIGHTER = [
    (*REFUND, "rules.1.approvals", 3),
    (*REFUND, "limits.0.max", 100),
    (*REFUND, "limits.0.then", "deny"),
    (*REFUND, "requires_approval", True),
    (*REFUND, "redact", ["card", "cost"]),
    (*REFUND, "description", "Reworded."),
    (*FINANCE, "members", []),
    ("skills", "billing", "toolNames", []),
    ("apps", "web", "user_budget_usd", 0.1),
]


def edited(document, section, name, path, value):
    document = copy.deepcopy(document)
    *parents, last = [int(each) if each.isdigit() else each for each in path.split(".")]
    inner = entry(document, section, name)
    for each in parents:
        inner = inner[each]
    if value is GONE:
        del inner[last]
    else:
        inner[last] = value
    return document


def marks(tenant, document, **options):
    plan = apply(tenant, document, dry_run=True, **options)
    assert plan["changes"]
    return {each["name"]: " ".join(each["loosens"]) for each in plan["changes"] if each["loosens"]}


def test_each_loosening_edit_is_marked_at_its_entry(tenant, shop):
    for edit in LOOSER:
        assert any(edit[1] in name for name in marks(tenant, edited(shop, *edit))), edit


def test_an_edit_that_only_tightens_is_not_marked(tenant, shop):
    for edit in TIGHTER:
        assert marks(tenant, edited(shop, *edit)) == {}, edit


def test_indirect_loosening_is_marked(tenant, shop):
    renamed = edited(shop, *REFUND, "name", "refund2")
    entry(renamed, "skills", "billing")["toolNames"] = []
    assert "limits" in marks(tenant, renamed)["refund2"]
    assert "start from zero" in marks(tenant, renamed, prune=True)["refund"]
    inheriting = {key: value for key, value in shop.items() if key != "discovered_tools"}
    assert "input.body.amount > 9" in marks(tenant, inheriting, prune=True)["bank transfer"]
    without_skills = {key: value for key, value in shop.items() if key not in ("skills", "agents")}
    assert "guardrails" in marks(tenant, without_skills, prune=True)["billing"]
    assert "budget_usd" in marks(tenant, {"settings": {"required_provider": "own"}})[""]
    apply(tenant, edited(shop, *FINANCE, "members", []))
    assert "gains" in marks(tenant, shop)["finance"]


def test_another_way_to_a_guarded_address_is_marked(tenant, shop):
    base, schema = tenant.tool_url("shop"), {"properties": {"id": {}}}

    def marks_of_tool(url, method="POST"):
        tool = {"name": "new", "input_schema": schema, "http": {"method": method, "url": url}}
        return marks(tenant, {"tools": [tool]}).get("new", "")

    for path in "/refunds/", "/Refunds?via=new", "/refunds#new":
        assert "address of refund" in marks_of_tool(base + path), path
    assert "address of bank_transfer" in marks_of_tool(f"{base}/transfers")
    assert marks_of_tool(f"{base}/refunds/{{id}}") == marks_of_tool(f"{base}/refunds", "GET") == ""
    general = {"id": "any", "type": "http", "config": {"baseUrl": base}}
    assert "address of refund" in marks(tenant, {"connectors": [general]})["any"]
    apply(tenant, {"connectors": [general | {"redact": ["card"]}]})
    assert "address of call_any" in marks_of_tool(f"{base}/cards", "GET")


def test_a_new_entry_is_marked_if_it_opens_something(tenant, shop):
    apply(
        tenant, {"skills": [{"name": "own", "toolNames": ["the_order"], "allowed_apps": ["web"]}]}
    )
    silent = {"id": "silent", "type": "mcp", "config": {"url": tenant.tool_url("no-mcp")}}
    pays = {"name": "pays", "toolNames": ["refund"]}
    found = marks(
        tenant,
        {
            "connectors": [silent | {"requires_approval": False}],
            "skills": [
                pays,
                {"name": "paid", "versions": {"4": {"toolNames": ["refund"]}}},
                {"name": "wider", "toolNames": ["the_order"]},
                {"name": "gated", "toolNames": ["bank_transfer"]},
                {"name": "as_narrow", "toolNames": ["the_order"], "allowed_apps": ["web"]},
            ],
            "agents": [
                {"agent_id": "pinned", "kind": "hosted", "skills": ["paid@4"]},
                {"agent_id": "open", "kind": "hosted", "skills": ["own"]},
            ],
            "webhooks": [{"name": "copy", "url": tenant.tool_url("copy")}],
        },
    )
    assert found.keys() == {"silent", "pays", "pinned", "wider", "open", "copy"}
    assert "refund, which can change data" in found["pinned"] and "more apps" in found["open"]
