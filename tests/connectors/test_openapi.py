"""An OpenAPI spec's operations become typed tools."""

import json
import re
from itertools import product
from urllib.parse import parse_qsl, urlsplit

import pytest

from skills_app.tools.openapi.routes import covers
from tests.fuzz.spec_mutations import PETS
from tests.support.client import ok, refusal
from tests.support.connectors import (
    act,
    approved,
    ask,
    call,
    connect,
    error_of,
    operations_of,
    tools_of,
    waits,
)
from tests.support.processes import free_port

AUTH = {"type": "header", "token": "pets-key-123"}
TYPED = {"co_listPets", "co_addPet", "co_getPet", "co_delete_pets_id", "co_adopt", "co_amend"}


@pytest.fixture
def pets(tenant, remote):
    """The URL of the spec, which the connector `co` has imported."""
    config = {"baseUrl": tenant.tool_url("v1"), "openApiUrl": remote.file(PETS), "auth": AUTH}
    assert connect(tenant, "http", config)["check"]["ok"]
    return config["openApiUrl"]


def upload(client, content):
    return client.http.post("/v1/connectors/co/spec", files={"file": ("spec.json", content)})


def test_path_query_and_header_parameters_are_typed_and_sent(tenant, remote, pets):
    assert set(tools_of(tenant)) == {"call_co", *TYPED}
    assert "needs a file" in operations_of(tenant)["addPhoto"]["problem"]
    assert "x-api-key" not in remote.http.get(pets.replace("files", "fetches")).json()[0]
    asked = tools_of(tenant)["co_listPets"]["input_schema"]["properties"]
    assert list(asked) == ["tags", "ids", "filter", "country", "X-Trace"]
    assert asked["country"]["enum"] == ["NO", "on", "2024-01-01", "7"]

    input = {"tags": ["a&b", "é"], "ids": [1, 2], "filter": {"age": 3}, "X-Trace": "t1"}
    call(tenant, "co_listPets", **input)
    call(tenant, "co_getPet", id="a b?", id_query=5)
    listed, one = tenant.tool_calls("v1/")
    query = parse_qsl(urlsplit(listed["raw_path"]).query)
    assert query == [("tags", "a&b"), ("tags", "é"), ("ids", "1,2"), ("filter[age]", "3")]
    assert (listed["headers"]["x-trace"], listed["headers"]["x-api-key"]) == ("t1", AUTH["token"])
    assert one["raw_path"].endswith("/v1/pets/a%20b%3F?id=5")

    assert "not valid" in error_of(tenant, "co_listPets", ids=["one"])
    assert "one line" in error_of(tenant, "co_listPets", **{"X-Trace": "a\r\nX-Admin: 1"})
    for escape in ("..", "7/secrets", "%2e%2e", "..\\staff"):
        error_of(tenant, "co_getPet", id=escape)
    assert len(tenant.tool_calls("v1/")) == 2


@pytest.mark.once
def test_writes_wait_for_approval_and_send_json_and_forms(tenant, pets):
    assert "not valid" in error_of(tenant, "co_addPet", body={"name": "Rex", "age": 0})
    pet = {"name": "Rex", "age": None, "owner": {"pets": [{"name": "Tom"}]}}
    approved(tenant, ask(tenant, "co_addPet", body=pet))
    tenant.save("connectors", id="co", requires_approval=False)
    call(tenant, "co_adopt", body={"name": "Zoë & co"})
    call(tenant, "co_amend", body={"name": "Zoë"})
    added, adopted, amended = tenant.tool_calls("v1/")
    assert json.loads(added["body"]) == pet
    assert parse_qsl(adopted["body"]) == [("name", "Zoë & co")]
    assert amended["headers"]["content-type"].startswith("multipart/form-data; boundary=")
    assert 'name="name"\r\n\r\nZoë\r\n' in amended["body"]


def test_only_picked_operations_can_be_reached(tenant, pets):
    picks = ["getPet", "DELETE /pets/{id}", "POST /pets", "typo"]
    saved = tenant.save("connectors", id="co", config={"operations": picks})
    assert "not found: typo" in saved["check"]["message"]
    assert set(tools_of(tenant)) == {"co_getPet", "co_delete_pets_id", "co_addPet"}
    assert not operations_of(tenant)["listPets"]["in_use"]


def test_the_general_tool_is_no_way_round_one_operations_settings(tenant, remote, pets):
    tenant.save("tools", name="co_getPet", requires_approval=True)
    assert set(tools_of(tenant)) == TYPED
    remote.file(PETS.replace("getPet", "showPet"), pets)
    endpoints = [{"method": "GET", "path": path} for path in ("/pets", "/pets/{x}")]
    tenant.save("connectors", id="co", config={"endpoints": endpoints})
    assert set(tools_of(tenant)) == {"call_co", "co_listPets", "co_getPet"}
    in_use = [key for key, each in operations_of(tenant).items() if each["in_use"]]
    assert in_use == ["listPets", "showPet"] and waits(tenant, "co_getPet", id="7")
    assert "not among" in error_of(tenant, "call_co", method="GET", path="/pets/7")


@pytest.mark.parametrize(
    "policy",
    [
        {"rules": [{"when": "has(input.id) && input.id == '7'", "then": "deny"}]},
        {"limits": [{"max": 1, "per": "tenant"}]},
    ],
)
def test_the_general_tool_is_no_way_round_the_connectors_policy(tenant, pets, policy):
    tenant.save("connectors", id="co", **policy)
    assert "not among" in error_of(tenant, "call_co", method="GET", path="/pets/7")


def test_a_refresh_follows_the_spec_and_a_failed_one_loses_nothing(tenant, remote, pets):
    tenant.save("tools", name="co_adopt", requires_approval=False)
    remote.file("<html>Down for maintenance</html>", pets)
    assert "not an OpenAPI spec" in act(tenant, "refresh")["check"]["message"]
    assert set(tools_of(tenant)) == TYPED
    remote.file(PETS.replace("/adoptions", "/sales"), pets)
    act(tenant, "refresh")
    assert waits(tenant, "co_adopt")
    tenant.save("connectors", id="co", config={"openApiUrl": None})
    assert set(tools_of(tenant)) == {"call_co"}


def test_a_large_uploaded_spec_is_kept_and_used_whole(tenant, outsider):
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1")})
    paths = {f"/r{n}": {"get": {"operationId": f"op{n}"}} for n in range(200)}
    spec = json.dumps({"openapi": "3.1.0", "paths": paths, "x-padding": "x" * 2**21})
    assert refusal(upload(outsider.admin, spec)) == (404, "connector_not_found")
    assert ok(upload(tenant.admin, spec))["imported"] == "Tools found: 200."
    assert call(tenant, "co_op199")["output"]["tool"].endswith("/v1/r199")
    # The first release stored the operations of so large a spec as not in use.
    tenant.row.discoveredtools.update(is_default=False)
    longer = spec.replace('"/r0"', '"/new": {"get": {}}, "/r0"')
    assert "pick the operations" in ok(upload(tenant.admin, longer))["imported"]
    assert set(tools_of(tenant)) == {"call_co"}
    refused = upload(tenant.admin, '{"swagger": "1.2"}')
    assert refusal(refused) == (400, "invalid_body") and "not an OpenAPI spec" in refused.text
    tenant.save("connectors", id="co", config={"operations": ["op150"]})
    assert call(tenant, "co_op150")["output"]["tool"].endswith("/v1/r150")


@pytest.mark.once
def test_a_connection_test_explains_itself(tenant, new_tenant, remote):
    def outcome(url, of=tenant, **config):
        connect(of, "http", {"baseUrl": url, **config})
        check = act(of, "test")
        return check["ok"], check["message"]

    url = tenant.tool_url("v1")
    assert outcome(url) == (True, "The server answered HTTP 200.")
    assert outcome(f"{url}?status=401") == (False, "The server refused the credentials: HTTP 401.")
    assert outcome(f"http://127.0.0.1:{free_port()}") == (False, "Could not connect to 127.0.0.1.")
    assert "private address" in outcome(url, new_tenant(private_hosts=""))[1]
    assert "spec could not be fetched" in outcome(url, openApiUrl=f"{remote.url}/none")[1]


@pytest.mark.once
def test_a_reply_in_a_charset_that_does_not_exist_is_read_as_utf_8(tenant):
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1")})
    query = {"raw": "Zoë".encode().hex(), "content_type": "text/plain; charset=utf8mb4"}
    assert call(tenant, "call_co", method="GET", path="/a", query=query)["output"] == "Zoë"


@pytest.mark.once
def test_no_path_value_turns_one_operation_into_another(tenant, remote):
    ids = {"/orders/{id}": "note", "/orders/refund": "refund", "/orders/{id}:void": "void"}
    ids["/{kind}/{id}"] = "anything"
    paths = {path: {"post": {"operationId": id}} for path, id in ids.items()}
    spec = remote.file(json.dumps({"openapi": "3.1.0", "paths": paths}))
    config = {"baseUrl": tenant.tool_url("v1"), "openApiUrl": spec}
    connect(tenant, "http", config | {"operations": ["note", "refund"]})
    tenant.save("tools", name="co_note", requires_approval=False)
    for id in ("refund", "Refund", "refund;x", "7:void"):
        assert "another operation" in error_of(tenant, "co_note", id=id)
    call(tenant, "co_note", id="7")
    assert [sent["name"] for sent in tenant.tool_calls("v1/")] == [f"{tenant.marker}/v1/orders/7"]


def test_an_operations_settings_hold_while_it_is_not_in_use(tenant, remote, pets):
    tenant.save("tools", name="co_listPets", requires_approval=True)
    remote.file(PETS.replace("  /pets:", "  /animals:").replace("listPets", "listAll"), pets)
    act(tenant, "refresh")
    for path in ("/pets", "/Pets/"):
        assert "not among" in error_of(tenant, "call_co", method="GET", path=path)
    tenant.save("tools", name="co_listPets", own_settings=False)
    assert not call(tenant, "call_co", method="GET", path="/pets")["is_error"]


@pytest.mark.once
def test_an_endpoint_may_be_written_with_a_colon_or_a_query(tenant):
    endpoints = [{"method": "GET", "path": path} for path in ("/pets/:id", "/find?q={text}")]
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1"), "endpoints": endpoints})
    for path in ("/pets/7", "/find?q=rex"):
        assert not call(tenant, "call_co", method="GET", path=path)["is_error"]
    assert "not among" in error_of(tenant, "call_co", method="GET", path="/pets/7/owner")


@pytest.mark.once
def test_endpoints_and_paths_have_limits(tenant):
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1")})
    assert "over 8,000" in error_of(tenant, "call_co", method="GET", path="/" + "x" * 8000)
    for paths in (["/a"] * 201, ["/" + "a" * 500]):
        config = {"endpoints": [{"method": "GET", "path": path} for path in paths]}
        response = tenant.admin.post("/v1/connectors", {"id": "co", "config": config})
        assert refusal(response) == (400, "invalid_body") and "at most" in response.text


@pytest.mark.once
def test_a_route_covers_what_a_regular_expression_would():
    def words(parts, most):
        return ["".join(each) for n in range(most + 1) for each in product(parts, repeat=n)]

    for route, asked in product(words(["a", "/", "{x}"], 4), words("ab/", 5)):
        expected = re.fullmatch(route.replace("{x}", "[^/]+"), asked)
        assert covers(route, asked) == bool(expected), (route, asked)


def test_a_new_token_is_sent_as_the_old_one_was_and_none_is_kept_unsent(tenant):
    def sent_after(auth):
        assert tenant.save("connectors", id="co", config={"auth": auth})["check"] is None
        assert act(tenant, "test")["ok"]
        return tenant.tool_calls()[-1]["headers"].get("x-key")

    auth = {"type": "header", "headerName": "X-Key", "token": "first"}
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1"), "auth": auth})
    assert sent_after({"token": "second"}) == "second"
    assert sent_after({"type": "none"}) is None
    for half in ({"token": "third"}, {"type": "bearer"}):
        response = tenant.admin.post("/v1/connectors", {"id": "co", "config": {"auth": half}})
        assert refusal(response) == (400, "invalid_body") and "needs" in response.text
