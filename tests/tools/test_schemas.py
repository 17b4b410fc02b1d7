"""Tools whose names or schemas the model's API would refuse as they are."""

import pytest

from tests.support.client import refusal
from tests.support.scripts import script, use

pytestmark = pytest.mark.once


def offered(tenant):
    tenant.chat.say("Hello", "probe")
    return tenant.last_request().tools


def test_a_dotted_name_is_mapped_and_mapped_back(tenant):
    tenant.tool("crm.find")
    tenant.tool("crm_find")
    names = list(offered(tenant))
    called = [tenant.chat.say(script(use(name)))["tool_calls"][0]["name"] for name in names]
    assert sorted(called) == ["crm.find", "crm_find"]
    assert len(tenant.tool_calls("crm.find")) == len(tenant.tool_calls("crm_find")) == 1


def test_a_property_with_brackets_is_mapped_and_mapped_back(tenant):
    properties = {"filter[x]": {"type": "string"}}
    schema = {"type": "object", "properties": properties, "required": ["filter[x]"]}
    tenant.tool("find", input_schema=schema)
    mapped = offered(tenant)["find"]["input_schema"]
    [key] = mapped["properties"]
    assert mapped["required"] == [key]
    tenant.chat.say(script(use("find", **{key: "red"})))
    assert tenant.tool_calls()[0]["query"] == {"filter[x]": "red"}


def test_a_root_any_of_is_offered_as_an_object_and_still_enforced(tenant):
    choices = [
        {"type": "object", "properties": {name: {"type": "string"}}, "required": [name]}
        for name in ("email", "phone")
    ]
    tenant.tool("find", input_schema={"anyOf": choices})
    assert set(offered(tenant)["find"]["input_schema"]["properties"]) == {"email", "phone"}
    good, bad = tenant.chat.say(script(use("find", phone="1"), use("find")))["tool_calls"]
    assert (good["is_error"], bad["is_error"]) == (False, True)


def test_a_union_of_many_kinds_is_offered_as_one_flat_choice(tenant):
    kinds = [{"const": number} for number in range(600)]
    tenant.tool("find", input_schema={"oneOf": [{"properties": {"kind": each}} for each in kinds]})
    assert offered(tenant)["find"]["input_schema"]["properties"] == {"kind": {"anyOf": kinds}}


def test_a_long_chain_of_references_is_offered_and_a_vast_one_is_refused(tenant):
    def chain(length):
        links = {str(at): {"$ref": f"#/$defs/{at + 1}"} for at in range(length)}
        return {"$defs": links | {str(length): {}}, "$ref": "#/$defs/0"}

    tenant.tool("find", input_schema=chain(1500))
    assert "find" in offered(tenant)
    response = tenant.admin.post("/v1/tools", {"name": "find", "input_schema": chain(2000)})
    assert refusal(response) == (400, "invalid_body") and "2,000 references" in response.text


def test_a_remote_reference_in_a_schema_is_never_fetched(tenant):
    schema = {"type": "object", "properties": {"a": {"$ref": tenant.tool_url("schema")}}}
    http = {"method": "GET", "url": tenant.tool_url("find")}
    body = {"name": "find", "description": "Finds.", "input_schema": schema, "http": http}
    assert refusal(tenant.admin.post("/v1/tools", body)) == (400, "invalid_body")
    assert tenant.tool_calls() == []


def test_a_pattern_that_backtracks_does_not_hang_the_server(tenant):
    schema = {"type": "object", "properties": {"a": {"type": "string", "pattern": "^(a+)+$"}}}
    tenant.tool("find", input_schema=schema)
    [call] = tenant.chat.say(script(use("find", a="a" * 64 + "!")))["tool_calls"]
    assert call["is_error"] is True


@pytest.mark.parametrize("schema", [{"type": "thing"}, {"type": "object", "required": "a"}, []])
def test_a_broken_schema_is_refused_on_save(tenant, schema):
    http = {"method": "GET", "url": tenant.tool_url("find")}
    body = {"name": "find", "description": "Finds.", "input_schema": schema, "http": http}
    response = tenant.admin.post("/v1/tools", body)
    assert refusal(response) == (400, "invalid_body")
    assert "input_schema" in str(response.json()["error"]["details"])
