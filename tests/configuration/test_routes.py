"""Skills, tools and connectors are created or updated by name, listed and deleted by id."""

from functools import partial

import pytest

from tests.support.client import ok, refusal
from tests.support.scripts import script, use
from tests.support.waiting import at_once

KINDS = ["skills", "tools", "connectors"]


@pytest.fixture
def bodies(tenant):
    url = tenant.tool_url("thing")
    return {
        "skills": {"name": "thing", "description": "First.", "systemPrompt": "Be a thing."},
        "tools": {
            "name": "thing",
            "description": "First.",
            "input_schema": {"type": "object"},
            "http": {"method": "GET", "url": url},
        },
        "connectors": {"type": "http", "id": "thing", "name": "thing", "config": {"baseUrl": url}},
        "api-keys": {"name": "thing"},
    }


def named(tenant, kind, name):
    return [row for row in tenant.admin.list(f"/v1/{kind}") if row["name"] == name]


@pytest.mark.parametrize("kind", KINDS)
def test_post_creates_then_updates_and_delete_removes(tenant, bodies, kind):
    created = ok(tenant.admin.post(f"/v1/{kind}", bodies[kind]), 201)
    updated = ok(tenant.admin.post(f"/v1/{kind}", bodies[kind]), 200)
    assert updated["id"] == created["id"]
    assert named(tenant, kind, "thing") == [updated]
    ok(tenant.admin.delete(f"/v1/{kind}/{created['id']}"), 204)
    assert named(tenant, kind, "thing") == []
    gone = tenant.admin.delete(f"/v1/{kind}/{created['id']}")
    assert refusal(gone) == (404, f"{kind[:-1]}_not_found")


@pytest.mark.parametrize("kind", KINDS)
def test_the_same_post_many_times_at_once_makes_one_row(tenant, bodies, kind):
    responses = at_once(*[partial(tenant.admin.post, f"/v1/{kind}", bodies[kind])] * 5)
    assert sorted(response.status_code for response in responses) == [200, 200, 200, 200, 201]
    assert len(named(tenant, kind, "thing")) == 1


def test_a_skill_keeps_the_fields_that_an_update_leaves_out(tenant):
    tenant.tool("lookup")
    fields = {
        "systemPrompt": "Be a thing.",
        "toolNames": ["lookup"],
        "preferredTier": "fast",
        "examples": [{"input": "Hi", "output": "Ho"}],
        "guardrails": ["Be kind."],
        "max_steps": 3,
        "allowed_apps": ["default"],
    }
    tenant.save("skills", name="thing", description="First.", **fields)
    updated = tenant.save("skills", name="thing", description="Second.")
    assert updated["description"] == "Second."
    assert {name: updated[name] for name in fields} == fields


def test_a_tool_keeps_its_safety_settings_when_an_update_leaves_them_out(tenant):
    settings = {"requires_approval": True, "approval_rule": "true", "approval_ttl_s": 60}
    tenant.tool("lookup", timeout_s=5, **settings)
    updated = tenant.tool("lookup", description="Reworded.")
    assert {name: updated[name] for name in settings} == settings
    assert tenant.chat.say(script(use("lookup")))["pending_approvals"]


@pytest.mark.parametrize("kind", [*KINDS, "api-keys"])
def test_an_unknown_field_is_refused_by_name(tenant, bodies, kind):
    response = tenant.admin.post(f"/v1/{kind}", {**bodies[kind], "requires_aproval": True})
    assert refusal(response) == (400, "invalid_body")
    assert "requires_aproval" in str(response.json()["error"]["details"])
    assert named(tenant, kind, "thing") == []


@pytest.mark.parametrize(("kind", "inner"), [("tools", "http"), ("connectors", "config")])
def test_an_unknown_field_is_refused_inside_an_object_too(tenant, bodies, kind, inner):
    bodies[kind][inner]["endpoint"] = []
    response = tenant.admin.post(f"/v1/{kind}", bodies[kind])
    assert refusal(response) == (400, "invalid_body")
    assert "endpoint" in response.text


@pytest.mark.parametrize(
    ("kind", "field", "value"),
    [
        ("skills", "name", ""),
        ("skills", "name", "x" * 1000),
        ("skills", "name", ["thing"]),
        ("skills", "toolNames", ["missing"]),
        ("skills", "connectorIds", ["missing"]),
        ("skills", "preferredTier", "luxury"),
        ("skills", "max_steps", 0),
        ("skills", "max_steps", 2**40),
        ("skills", "examples", [{"input": "Hi"}]),
        ("tools", "http", {"method": "FETCH", "url": "http://127.0.0.1/"}),
        ("tools", "http", {"method": "GET", "url": "not a url"}),
        ("tools", "http", {"method": "GET", "url": "http://{host}/a"}),
        ("tools", "timeout_s", -1),
        ("tools", "approval_rule", "input.n > 5" + "/a" * 500_000),
        ("tools", "approval_ttl_s", 10**30),
        ("tools", "requires_approval", "maybe"),
        ("connectors", "type", "telepathy"),
        ("connectors", "config", {}),
        ("api-keys", "budget_usd", -1),
        ("api-keys", "budget_usd", 1e30),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_bad_value_is_refused_by_name(tenant, bodies, kind, field, value):
    response = tenant.admin.post(f"/v1/{kind}", {**bodies[kind], field: value})
    assert refusal(response) == (400, "invalid_body")
    assert field in str(response.json()["error"]["details"])


@pytest.mark.parametrize("count", [4000, 20_000])
def test_a_config_full_of_faults_gets_a_short_refusal(tenant, count):
    config = {"url": "postgres://ann@db.test/shop", "schemas": [0] * count}
    response = tenant.admin.post(
        "/v1/connectors", {"type": "postgres", "id": "a", "config": config}
    )
    assert refusal(response) == (400, "invalid_body") and len(response.text) < 2000


@pytest.mark.parametrize("kind", [*KINDS, "api-keys"])
@pytest.mark.parametrize("body", [b"[]", b"null", b"{}"])
def test_a_body_without_a_name_is_refused(tenant, kind, body):
    assert refusal(tenant.admin.post(f"/v1/{kind}", body)) == (400, "invalid_body")


def test_an_edit_or_deletion_of_a_skill_applies_to_the_next_message(tenant):
    run_id = tenant.chat.say("Hello")["run_id"]
    skill = tenant.skill(prompt="Be edited.")
    tenant.chat.say("Hello")
    assert "Be edited." in tenant.last_request().system
    ok(tenant.admin.delete(f"/v1/skills/{skill['id']}"), 204)
    assert refusal(tenant.chat.send("Hello")) == (404, "skill_not_found")
    assert tenant.chat.run(run_id)["status"] == "done"
