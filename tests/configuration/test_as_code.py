"""Exporting a tenant's configuration as one document, and applying one."""

import json

import jsonschema_rs
import pytest
from django.apps import apps
from django.contrib.auth.models import User

from relay_site.api.as_code.contents import SECTIONS
from relay_site.api.configuration.base import flat_fields
from sessions_app.models import Change, Configuration, Tenant
from skills_app.models import SkillVersion
from tests.support import configs
from tests.support.client import ok, refusal
from tests.support.configs import SECRETS, SPEC, apply, entry, export, post, relay
from tests.support.scripts import script, use
from tests.support.waiting import at_once

# People, keys and documents.
LEFT_OUT = {"Member", "Invitation", "ApiKey", "Document"}
NOT_SETTINGS = {
    # The operator's.
    "Tenant": {
        *("slug", "name", "operator_budget_usd", "rate_limit_per_minute", "max_active_runs"),
        *("storage_quota_mb", "private_hosts"),
    },
    # What the server offers, and whether the row is in the document at all.
    "DiscoveredTool": {
        *("route", "name", "description", "definition", "digest", "problem", "is_default"),
        *("own_settings", "needs_review"),
    },
    "GroupMapping": {"provider"},  # It is always the tenant's own.
}


def state_of(tenant):
    versions = SkillVersion.objects.filter(skill__tenant=tenant.row).count()
    audit = Change.objects.filter(tenant=tenant.row).count()
    return export(tenant), versions, audit, Tenant.objects.get(pk=tenant.row.pk).revision


def problems(response):
    assert refusal(response) == (400, "invalid_body")
    return response.json()["error"]["details"]


@pytest.mark.once
def test_every_setting_of_every_model_is_in_the_document():
    exported = {}
    for section in SECTIONS:
        serializer = section.serializer_class
        serializer = (
            section.routes.serializer_class if isinstance(serializer, property) else serializer
        )()
        fields = [each for each in flat_fields(serializer).values() if not each.read_only]
        sources = {each.source.split(".")[0] for each in fields if not each.write_only}
        exported.setdefault(serializer.Meta.model, set()).update(sources)
    models = [m for m in apps.get_models() if issubclass(m, Configuration) and not m._meta.proxy]
    missing = {
        f"{model.__name__}.{field.name}"
        for model in (*models, Tenant)
        for field in (*model._meta.fields, *model._meta.many_to_many)
        if field.editable and model.__name__ not in LEFT_OUT
        if field.name not in {"id", "tenant", *exported.get(model, ())}
        if field.name not in NOT_SETTINGS.get(model.__name__, ())
    }
    assert missing == set()


def test_an_export_applied_to_another_tenant_exports_the_same_text(
    server, tenant, outsider, shop, tmp_path
):
    text = relay(tenant, "export").stdout
    (file := tmp_path / "relay.yaml").write_text(text)
    planned = relay(outsider, "apply", file, "--plan", **SECRETS)
    assert "+ tool refund" in planned.stdout and "tools" not in export(outsider), planned.stderr
    applied = relay(outsider, "apply", file, **SECRETS)
    assert relay(outsider, "export").stdout == text, applied.stderr
    assert export(outsider) == shop and shop.keys() >= configs.shop("", "").keys()
    assert entry(shop, "discovered_tools", "transfer")["rules"]
    seen = f"{text} {planned.stdout} {applied.stdout} {server.output}"
    assert [each for each in SECRETS.values() if each in seen] == []
    assert outsider.row.tools.get(name="refund").headers == {
        "Authorization": "Bearer shop-secret-1"
    }


def test_applying_again_changes_nothing(tenant, shop, reviewer):
    before = state_of(tenant)
    for secrets in SECRETS, {}:
        assert apply(tenant, shop, secrets, prune=True)["changes"] == []
    assert state_of(tenant) == before


def test_the_same_document_many_times_at_once_is_applied_once(tenant, reviewer):
    document = configs.shop(tenant.tool_url("shop"), reviewer)
    plans = at_once(*[lambda: apply(tenant, document)] * 3)
    assert sorted(bool(each["changes"]) for each in plans) == [False, False, True]


def test_a_plan_changes_nothing_and_says_what_applying_does(tenant, shop):
    before = state_of(tenant)
    entry(shop, "skills", "billing")["systemPrompt"] = "New."
    del entry(shop, "tools", "refund")["redact"], shop["agents"]
    plan = apply(tenant, shop, dry_run=True, prune=True)
    assert state_of(tenant) == before
    assert [(e["action"], e["kind"], e["name"], list(e["fields"])) for e in plan["changes"]] == [
        ("update", "tool", "refund", ["redact"]),
        ("update", "skill", "billing", ["systemPrompt"]),
        ("delete", "agent", "desk", []),
    ]
    assert apply(tenant, shop, prune=True) == plan | {"applied": True}
    assert export(tenant) == shop
    audit = Change.objects.filter(tenant=tenant.row, name="refund").latest("pk")
    assert audit.fields == {"redact": [["card"], []]}


def test_only_prune_removes_what_is_absent(tenant, shop):
    few = {"skills": [entry(shop, "skills", "helper")]}
    assert apply(tenant, few)["changes"] == [] and export(tenant) == shop
    assert refusal(post(tenant, {}, prune=True)) == (400, "invalid_body")
    plan = apply(tenant, few, prune=True)
    assert export(tenant) == few | {"apps": [{"name": "default"}]}
    assert "default is kept" in plan["notes"][0]


@pytest.mark.once
def test_prune_refuses_to_remove_what_the_document_still_names(tenant, shop):
    before = state_of(tenant)
    for section, name in [
        *(("tools", "the_order"), ("tools", "refund"), ("skills", "billing")),
        *(("reviewer_groups", "finance"), ("apps", "web"), ("providers", "own")),
    ]:
        kept = [each for each in shop[section] if each["name"] != name]
        assert name in str(problems(post(tenant, shop | {section: kept}, prune=True)))
    assert state_of(tenant) == before


def test_everything_that_is_missing_is_named_at_once(tenant):
    before, document = state_of(tenant), configs.shop(tenant.tool_url("shop"), "nobody")
    del document["reviewer_groups"]
    found = problems(post(tenant, document, {}))
    assert all(name in str(found) for name in SECRETS)
    assert "nobody" in found["tools.0.reviewers"][0]
    assert "finance" in found["tools.0.rules.1.group"][0]
    assert state_of(tenant) == before


def test_a_fault_that_is_found_last_undoes_everything(tenant, reviewer):
    before, document = state_of(tenant), configs.shop(tenant.tool_url("shop"), reviewer)
    document["skills"][0]["toolNames"] = ["refunds"]
    assert list(problems(post(tenant, document))) == ["skills.0.toolNames"]
    assert state_of(tenant) == before


@pytest.mark.once
def test_a_stored_secret_never_follows_a_changed_url(tenant, shop):
    entry(shop, "tools", "refund")["http"]["url"] += "/other"
    entry(shop, "connectors", "bank")["config"]["baseUrl"] = "http://127.0.0.1:9"
    entry(shop, "providers", "own")["type"] = "anthropic"
    shop["identity_provider"]["issuer"] = "https://other.example.com"
    shop["embedding_endpoint"]["base_url"] = "http://127.0.0.1:9"
    entry(shop, "webhooks", "hook")["url"] = "${PROVIDER_OWN_API_KEY}"  # another place's secret
    assert set(problems(post(tenant, shop, {}))) == {
        *("tools.0.http.headers.Authorization", "connectors.0.config.auth.token"),
        *("providers.0.api_key", "identity_provider.client_secret"),
        *("embedding_endpoint.api_key", "webhooks.0.url"),
    }


@pytest.mark.once
def test_a_new_secret_is_stored_and_never_shown(tenant, shop):
    new = {"PROVIDER_OWN_API_KEY": "another-secret"}
    [change] = apply(tenant, shop, new)["changes"]
    assert change["fields"]["api_key"]["secret_changed"] and "another-secret" not in str(change)
    assert tenant.row.modelproviders.get().api_key == "another-secret"
    response = post(tenant, shop, {"WEBHOOK_HOOK_URL": "http://host:bad-secret/"})
    assert list(problems(response)) == ["webhooks.0.url"] and "bad-secret" not in response.text


@pytest.mark.once
def test_two_secrets_never_share_a_name(tenant, outsider):
    for name in "a-b", "a_b":
        tenant.tool(name, headers={"X-Key": f"secret of {name}"})
    document = export(tenant)
    names = [each["http"]["headers"]["X-Key"] for each in document["tools"]]
    assert len(set(names)) == 2 and apply(tenant, document, {})["changes"] == []


def test_a_connector_and_the_settings_of_its_tools_come_in_one_apply(tenant):
    spec = tenant.stand_in.tool_url(f"{tenant.marker}/spec", raw=SPEC.hex())
    config = {"baseUrl": tenant.tool_url("bank"), "openApiUrl": spec}
    lookups = {"rate": {"tool": "bank_rates", "input": {"day": "'today'"}}}
    document = {
        "skills": [{"name": "helper", "toolNames": ["bank_transfer"]}],
        "discovered_tools": [
            {"connector_id": "bank", "operation": "transfer", "lookups": lookups}
            | {"rules": [{"when": "input.body.amount > 9", "then": "deny"}]}
        ],
        "connectors": [{"id": "bank", "type": "http", "config": config}],
    }
    apply(tenant, document)
    reply = tenant.chat.say(script(use("bank_transfer", body={"amount": 10})))
    assert reply["tool_calls"][0]["output"]["denied"]
    assert apply(tenant, document)["changes"] == []
    document["discovered_tools"][0]["operation"] = "transfers"
    assert list(problems(post(tenant, document))) == ["discovered_tools.0.operation"]


def test_a_connector_that_is_copied_by_get_and_post_keeps_its_tools_policies(tenant, outsider):
    spec = tenant.stand_in.tool_url(f"{tenant.marker}/spec", raw=SPEC.hex())
    config = {"baseUrl": tenant.tool_url("bank"), "openApiUrl": spec}
    tenant.save("connectors", id="bank", type="http", config=config)
    rules = [{"when": "input.body.amount > 9", "then": "deny"}]
    lookups = {"rate": {"tool": "bank_rates", "input": {"day": "'today'"}}}
    tenant.save("tools", name="bank_transfer", rules=rules, lookups=lookups)
    shown = ok(tenant.admin.get("/v1/connectors/bank"))
    [policy] = shown["discovered_tools"]

    down = config | {"openApiUrl": tenant.stand_in.tool_url(f"{tenant.marker}/x", status=503)}
    for change, said in [
        ({"discovered_tools": [policy | {"reviewers": ["nobody"]}]}, "nobody"),
        ({"discovered_tools": [policy | {"lookups": {"a": {"tool": "gone"}}}]}, "gone"),
        ({"discovered_tools": [policy, policy]}, "twice"),
        ({"discovered_tools": ["transfer"]}, "discovered_tools"),
        ({"config": down}, "503"),
        ({"config": {"baseUrl": config["baseUrl"]}}, "upload its spec"),
    ]:
        refused = outsider.admin.post("/v1/connectors", shown | change)
        assert refused.status_code == 400 and said in refused.text, refused.text
    assert outsider.admin.list("/v1/connectors") == []
    assert list(problems(post(outsider, {"connectors": [shown]}))) == [
        "connectors.0.discovered_tools"
    ]

    copied = outsider.admin.post("/v1/connectors", shown)
    assert ok(copied, 201)["discovered_tools"] == [policy]
    assert copied.headers["ETag"] == outsider.admin.get("/v1/connectors/bank").headers["ETag"]
    for same in shown, {"id": "bank", "name": "Bank"}, shown | {"discovered_tools": []}:
        assert ok(outsider.admin.post("/v1/connectors", same))["discovered_tools"] == [policy]
    outsider.skill(connectorIds=["bank"])
    reply = outsider.chat.say(script(use("bank_transfer", body={"amount": 10})))
    assert reply["tool_calls"][0]["output"]["denied"]
    edited = {"id": "bank", "discovered_tools": [policy | {"redact": ["iban"]}]}
    assert ok(outsider.admin.post("/v1/connectors", edited))["discovered_tools"][0]["redact"]


@pytest.mark.once
def test_a_key_does_no_more_than_through_the_single_routes(tenant, shop):
    manager = tenant.key(scopes=["manage"])
    assert refusal(post(tenant, shop, client=tenant.chat)) == (403, "forbidden")
    entry(shop, "skills", "billing")["description"] = "New."
    assert len(ok(post(tenant, shop, client=manager))["changes"]) == 1
    admins = {"group": "Everyone", "role": "admin"}
    without_mappings = {key: value for key, value in shop.items() if key != "group_mappings"}
    for refused in [
        post(tenant, {"group_mappings": [admins]}, client=manager),
        post(tenant, {"settings": {"budget_usd": 99}}, client=manager),
        post(tenant, without_mappings, client=manager, prune=True),
        manager.post("/v1/group-mappings", admins),
        manager.post("/v1/settings", {"budget_usd": 99}),
        manager.delete(f"/v1/group-mappings/{tenant.row.groupmappings.get().pk}"),
    ]:
        assert refusal(refused) == (403, "forbidden")
    assert "settings.private_hosts" in problems(post(tenant, {"settings": {"private_hosts": "a"}}))
    fields = entry(shop, "connectors", "bank")["spec"]["operations"][0]["definition"]["fields"]
    fields["day"] |= {"in": "header", "name": "X-Relay-User"}
    assert "connectors.0.spec" in problems(post(tenant, shop))


@pytest.mark.once
def test_an_admin_key_from_before_the_scope_call_may_change_everything(tenant, reviewer):
    admin = tenant.key(scopes=["chat", "approve", "manage"])
    ok(post(tenant, configs.shop(tenant.tool_url("shop"), reviewer), client=admin))
    ok(admin.post("/v1/settings", {"budget_usd": 99}))


@pytest.mark.once
def test_a_reference_is_filled_anywhere_in_a_secret_and_is_never_stored(tenant, tmp_path):
    def document(secret):
        provider = {"name": "Okta", "issuer": "https://id.example.com", "client_id": "relay"}
        return {"identity_provider": provider | {"client_secret": secret}}

    for text in "a${ONE}${UNSET}", "${ONE:-a}", "${my-secret}", "${{ secrets.ONE }}", "$ONE":
        found = problems(post(tenant, document(text), {"ONE": "first"}))
        assert list(found) == ["identity_provider.client_secret"], text
    single = tenant.admin.post("/v1/identity-providers", document("a${ONE}")["identity_provider"])
    assert list(problems(single)) == ["client_secret"]
    (file := tmp_path / "relay.json").write_text(json.dumps(document("id=${ONE}:${TWO}")))
    assert relay(tenant, "apply", file, ONE="first", TWO="\\1").returncode == 0
    assert tenant.row.identity_providers.get().client_secret == "id=first:\\1"


@pytest.mark.once
def test_a_malformed_document_is_refused_with_the_place(tenant):
    tool = {"name": "a", "http": {"method": "GET", "url": tenant.tool_url("a")}}
    for document, place in [
        ({"tool": []}, "tool"),
        ({"tools": tool}, "tools"),
        ({"tools": ["a"]}, "tools.0"),
        ({"tools": [tool, tool]}, "tools.1"),
        ({"tools": [tool | {"rule": []}]}, "tools.0.rule"),
        ({"tools": [tool | {"rules": [{"when": "true", "than": "deny"}]}]}, "tools.0.rules"),
        ({"tools": [tool | {"requires_approval": "no"}]}, "tools.0.requires_approval"),
        ({"connectors": [{"id": "a", "type": "ftp", "config": {}}]}, "connectors.0.type"),
        ({"connectors": [{"id": "a", "type": "http", "config": {}}]}, "connectors.0.config"),
        ({"settings": {"required_provider": "own"}}, "settings.required_provider"),
    ]:
        assert list(problems(post(tenant, document))) == [place]
    clash = {"id": "a", "type": "http", "config": {"baseUrl": tenant.tool_url("a")}}
    found = problems(post(tenant, {"tools": [tool | {"name": "call_a"}], "connectors": [clash]}))
    assert "already a tool named call_a" in found["tools.0.name"][0]


@pytest.mark.once
def test_the_schema_accepts_an_export_and_finds_typing_errors(tenant, shop):
    validator = jsonschema_rs.validator_for(json.loads(relay(tenant, "export", "--schema").stdout))
    validator.validate(shop)
    for right, wrong in ("approvals", "aprovals"), ("baseUrl", "baseURL"), ('"POST"', '"SEND"'):
        assert not validator.is_valid(json.loads(json.dumps(shop).replace(right, wrong)))


@pytest.mark.once
def test_what_every_configuration_route_returns_can_be_posted_back(tenant, shop):
    paths = ok(tenant.admin.get("/openapi.json"))["paths"]
    routes = [
        path
        for path, item in paths.items()
        if "get" in item
        and "{" not in path
        and item.get("post", {}).get("operationId", "").startswith("save")
    ]
    assert len(routes) >= 14
    for route in routes:
        reply = ok(tenant.admin.get(route))
        records = reply.get("data", [reply])
        assert records, route
        for record in records:
            ok(tenant.admin.post(route, ok(tenant.admin.post(route, record))))
    assert apply(tenant, shop, prune=True)["changes"] == []


@pytest.mark.once
def test_a_tool_copied_to_another_tenant_keeps_its_reviewers_and_headers(
    tenant, outsider, reviewer
):
    tool = tenant.tool("pay", "POST", headers={"X-Key": "secret"}, reviewers=[reviewer])
    assert "http.headers.X-Key" in problems(outsider.admin.post("/v1/tools", tool))
    tool["http"]["headers"]["X-Key"] = "other secret"
    assert ok(outsider.admin.post("/v1/tools", tool), 201)["reviewers"] == [reviewer]
    User.objects.filter(username=reviewer).delete()
    [gone] = entry(export(tenant), "tools", "pay")["reviewers"]
    assert gone.startswith("(deleted") and apply(tenant, export(tenant), {})["changes"] == []


@pytest.mark.once
def test_a_listed_tool_that_is_edited_and_posted_back_changes_only_that(tenant, outsider, shop):
    listed = {each["name"]: each for each in tenant.admin.list("/v1/tools")}
    assert "connector bank first" in outsider.admin.post("/v1/tools", listed["bank_transfer"]).text
    saved = ok(tenant.admin.post("/v1/tools", listed["bank_transfer"] | {"timeout_s": 5}))
    assert (saved["timeout_s"], saved["reviewers"]) == (5, listed["bank_transfer"]["reviewers"])
