"""An OpenAPI spec's operations become typed tools."""

import json
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import pytest

from tests.connectors.steps import (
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
from tests.support.client import ok, refusal
from tests.support.processes import free_port

PETS = Path(__file__).with_name("pets.yaml").read_text(encoding="utf-8")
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
    listed, one = tenant.tool_calls()
    query = parse_qsl(urlsplit(listed["raw_path"]).query)
    assert query == [("tags", "a&b"), ("tags", "é"), ("ids", "1,2"), ("filter[age]", "3")]
    assert (listed["headers"]["x-trace"], listed["headers"]["x-api-key"]) == ("t1", AUTH["token"])
    assert one["raw_path"].endswith("/v1/pets/a%20b%3F?id=5")

    assert "not valid" in error_of(tenant, "co_listPets", ids=["one"])
    assert "one line" in error_of(tenant, "co_listPets", **{"X-Trace": "a\r\nX-Admin: 1"})
    for escape in ("..", "7/secrets", "%2e%2e", "..\\staff"):
        error_of(tenant, "co_getPet", id=escape)
    assert len(tenant.tool_calls()) == 2


def test_writes_wait_for_approval_and_send_json_and_forms(tenant, pets):
    assert "not valid" in error_of(tenant, "co_addPet", body={"name": "Rex", "age": 0})
    pet = {"name": "Rex", "age": None, "owner": {"pets": [{"name": "Tom"}]}}
    approved(tenant, ask(tenant, "co_addPet", body=pet))
    tenant.save("connectors", id="co", requires_approval=False)
    call(tenant, "co_adopt", body={"name": "Zoë & co"})
    call(tenant, "co_amend", body={"name": "Zoë"})
    added, adopted, amended = tenant.tool_calls()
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


def test_a_large_uploaded_spec_is_kept_and_waits_for_picks(tenant, outsider):
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1")})
    paths = {f"/r{n}": {"get": {"operationId": f"op{n}"}} for n in range(200)}
    spec = json.dumps({"openapi": "3.1.0", "paths": paths, "x-padding": "x" * 2**21})
    assert refusal(upload(outsider.admin, spec)) == (404, "connector_not_found")
    assert "pick the operations" in ok(upload(tenant.admin, spec))["check"]["message"]
    assert set(tools_of(tenant)) == {"call_co"}
    refused = upload(tenant.admin, '{"swagger": "2.0"}')
    assert refusal(refused) == (400, "invalid_body") and "Swagger 2.0" in refused.text
    tenant.save("connectors", id="co", config={"operations": ["op150"]})
    assert call(tenant, "co_op150")["output"]["tool"].endswith("/v1/r150")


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


def test_a_reply_in_a_charset_that_does_not_exist_is_read_as_utf_8(tenant):
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1")})
    query = {"raw": "Zoë".encode().hex(), "content_type": "text/plain; charset=utf8mb4"}
    assert call(tenant, "call_co", method="GET", path="/a", query=query)["output"] == "Zoë"
