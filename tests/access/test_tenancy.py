"""One tenant never sees or changes what is another's."""

import re
from urllib.parse import quote

from django.apps import apps
from django.contrib.admindocs.views import extract_views_from_urlpatterns, simplify_regex
from django.urls import get_resolver

from tests.support.client import Client, ok, refusal
from tests.support.furnishing import furnish

METHODS = ["GET", "PUT", "PATCH", "POST", "DELETE"]
NAMING_FIELDS = {"name", "slug", "user_id", "agent_id"}
PARAMETER = re.compile(r"<\w+>|<\w+:\w+>")
BODIES = [{}, {"prompt": "Hello", "skills": ["helper"]}]


def api_routes():
    """Every route under /v1 that Django knows, so that a new one is walked by default."""
    views = extract_views_from_urlpatterns(get_resolver().url_patterns)
    routes = sorted({simplify_regex(pattern) for _, pattern, _, _ in views})
    return [route for route in routes if route.startswith("/v1/")]


def rows_of(tenant):
    """The tenant's rows in every table that names a tenant."""
    return {
        model: list(model.objects.filter(tenant=tenant.row).order_by("pk").values())
        for model in apps.get_models()
        if "tenant" in {field.name for field in model._meta.fields}
        and model._meta.model_name != "storage"  # It is recounted in the background.
    }


def identifiers(tenant):
    """Everything by which a route might address one of the tenant's rows."""
    return {
        str(value)
        for model, rows in rows_of(tenant).items()
        for row in rows
        for field, value in row.items()
        if value and (field in NAMING_FIELDS or field == model._meta.pk.attname)
    }


def address(route, identifier):
    return PARAMETER.sub(quote(identifier, safe=""), route)


def own_ids(client, route):
    """The ids in the client's own list at this route. Numbers recur from table to table."""
    listing = client.get(route.partition("/<")[0])
    rows = listing.json().get("data", []) if listing.is_success else []
    return {str(row.get("id")) for row in rows}


def methods_of(client, route):
    """The methods that a route takes, or none if the route is only there to answer 404."""
    response = client.request("TRACE", address(route, "nothing"))
    allowed = response.headers.get("Allow", "") if response.status_code == 405 else ""
    return [method for method in METHODS if method in allowed]


def test_another_tenants_key_gets_from_every_route_what_it_would_if_nothing_were_there(
    tenant, outsider
):
    secret = f"secret-{tenant.marker}"
    furnish(tenant, secret)
    before = rows_of(tenant)
    candidates = identifiers(tenant) - {secret}
    walked = set()
    for route in api_routes():
        theirs = sorted(candidates - own_ids(outsider.admin, route))
        for method in methods_of(outsider.admin, route):
            walked.add((method, PARAMETER.sub("{}", route)))
            for body in [None] if method in {"GET", "DELETE"} else BODIES:
                paths = {address(route, name): None for name in ["nothing", *theirs]}
                responses = [outsider.admin.request(method, path, body) for path in paths]
                for response in responses:
                    assert response.status_code == responses[0].status_code < 500, response.url
                    assert secret not in response.text, response.url
                    assert tenant.marker not in response.text, response.url
    assert {("POST", "/v1/runs/{}/approve"), ("DELETE", "/v1/tools/{}")} <= walked
    assert rows_of(tenant) == before
    assert tenant.tool_calls() == []
    assert not any(secret in request for request in outsider.model_requests())


def test_another_tenants_tools_and_calls_are_out_of_reach_of_both_doors(tenant, outsider):
    tenant.tool("pay", "POST")
    tenant.skill("theirs", toolNames=["pay"])
    asked = {"skill": "helper", "tool": "pay"}
    run_id = ok(tenant.admin.post("/v1/calls", asked))["id"]
    assert refusal(outsider.admin.post("/v1/calls", asked)) == (404, "tool_not_found")
    assert refusal(outsider.admin.post("/v1/calls", asked | {"skill": "theirs"}))[0] == 404
    for method in "tools/call", "tasks/get", "tasks/result", "tasks/cancel":
        params = {"name": "pay", "taskId": run_id}
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        assert ok(outsider.admin.post("/v1/mcp/helper", body))["error"]["code"] == -32602
        assert refusal(outsider.admin.post("/v1/mcp/theirs", body)) == (404, "skill_not_found")
    assert tenant.admin.run(run_id)["status"] == "awaiting_approval"


def test_no_route_answers_without_a_key(server, tenant):
    nobody = Client(server.url, None)
    refusals = {
        (method, route): refusal(nobody.request(method, address(route, "nothing")))
        for route in api_routes()
        for method in methods_of(tenant.admin, route)
    }
    assert set(refusals.values()) == {(401, "unauthorized")}, refusals


def test_two_tenants_with_one_session_id_have_two_histories(tenant, outsider):
    tenant.chat.say("My PIN is 1234.", "demo")
    outsider.chat.say("What is my PIN?", "demo")
    assert outsider.last_request().texts("user") == ["What is my PIN?"]


def test_another_tenants_skills_tools_and_connectors_cannot_be_named(tenant, outsider):
    furnish(tenant, "anything")
    assert refusal(outsider.chat.send("Hello", skills=["their-skill"])) == (404, "skill_not_found")
    for link in {"toolNames": ["pay"]}, {"connectorIds": ["their_bank"]}:
        response = outsider.admin.post("/v1/skills", {"name": "helper", **link})
        assert refusal(response) == (400, "invalid_body")
