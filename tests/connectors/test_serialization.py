"""Each request is written as its operation describes, and no path value leads anywhere else."""

import asyncio
import json
from email import message_from_bytes
from urllib.parse import unquote

import pytest

from skills_app.tools.base import ToolError
from skills_app.tools.openapi.operations import read
from skills_app.tools.openapi.paths import PathTemplate
from skills_app.tools.openapi.requests import joined, serialize_arguments
from skills_app.tools.schemas import problem
from tests.support.connectors import call, connect, error_of, tools_of
from tests.support.policies import outcomes
from tests.support.scripts import script, together, use

pytestmark = pytest.mark.once

TEXT, OBJECT = {"type": "string"}, {"type": "object"}
LIST = {"type": "array", "items": TEXT}
FORM, MULTIPART = "application/x-www-form-urlencoded", "multipart/form-data"


def definition(operation, version=None, **document):
    spec = (version or {"openapi": "3.0.3"}) | {"paths": {"/a/{c}": {"post": operation}}} | document
    [found] = read(json.dumps(spec).encode())["operations"]
    assert "problem" not in found, found
    return json.loads(found["definition"])


def sent(tool, **input):
    assert problem_with(tool, **input) is None
    return asyncio.run(serialize_arguments(tool["fields"], input))


def problem_with(tool, **input):
    return problem(json.dumps(tool["input_schema"]), json.dumps({"c": "1"} | input))


def with_body(content, **document):
    return definition({"requestBody": {"content": content}}, **document)


def import_spec(tenant, remote, paths, policy=(), **spec):
    url = remote.file(json.dumps((spec or {"openapi": "3.0.3"}) | {"paths": paths}))
    config = {"baseUrl": tenant.tool_url("v1"), "openApiUrl": url}
    return connect(tenant, "http", config, requires_approval=False, **dict(policy))


def sent_paths(tenant):
    return [each["raw_path"].partition("/v1")[2] for each in tenant.tool_calls("v1/")]


@pytest.mark.parametrize(
    ("place", "style", "explode", "expected"),
    [
        ("path", "simple", False, "x  x,y%2Cz  R,1,G,2"),
        ("path", "simple", True, "x  x,y%2Cz  R=1,G=2"),
        ("path", "label", False, ".x  .x,y%2Cz  .R,1,G,2"),
        ("path", "label", True, ".x  .x.y%2Cz  .R=1.G=2"),
        ("path", "matrix", False, ";c=x  ;c=x,y%2Cz  ;c=R,1,G,2"),
        ("path", "matrix", True, ";c=x  ;c=x;c=y%2Cz  ;R=1;G=2"),
        ("query", "form", False, "c=x  c=x,y%2Cz  c=R,1,G,2"),
        ("query", "form", True, "c=x  c=x&c=y%2Cz  R=1&G=2"),
        ("query", "spaceDelimited", False, "c=x  c=x%20y%2Cz  c=R%201%20G%202"),
        ("query", "pipeDelimited", False, "c=x  c=x%7Cy%2Cz  c=R%7C1%7CG%7C2"),
        ("query", "deepObject", True, "c=x  c%5B0%5D=x&c%5B1%5D=y%2Cz  c%5BR%5D=1&c%5BG%5D=2"),
        ("header", "simple", False, "x  x,y,z  R,1,G,2"),
        ("header", "simple", True, "x  x,y,z  R=1,G=2"),
        ("cookie", "form", False, "c=x  c=x,y%2Cz  c=R,1,G,2"),
    ],
)
def test_every_style(place, style, explode, expected):
    parameter = {"name": "c", "in": place, "style": style, "explode": explode, "required": True}
    tool = definition({"parameters": [parameter]})
    key, found = "c" if place == "path" else f"c_{place}", []
    for value in ("x", ["x", "y,z"], {"R": 1, "G": 2}):
        made = sent(tool, **{key: value})
        pairs = joined(made.query + made.cookies)
        found.append(pairs or made.headers.get("c") or made.path["c"])
    assert "  ".join(found) == expected


def test_reserved_characters_never_start_another_parameter():
    tool = definition({"parameters": [{"name": "q", "in": "query", "allowReserved": True}]})
    assert joined(sent(tool, q="a/b:c&d=1#;+").query) == "q=a/b:c%26d=1%23%3B%2B"


def test_a_form_follows_its_encoding():
    properties = {"expand": LIST, "items": {}, "ids": LIST, "tags": LIST, "meta": OBJECT, "at": {}}
    deep = {"style": "deepObject", "explode": True}
    encoding = {"expand": deep, "items": deep, "ids": {"explode": False}, "at": {"style": "form"}}
    tool = with_body({FORM: {"schema": {"properties": properties}, "encoding": encoding}})
    body = {"expand": ["x"], "items": [{"tax": ["a"]}], "ids": ["1", "2"], "tags": ["a", "b"]}
    assert unquote(sent(tool, body=body | {"meta": {"a": 1}, "at": {"x": 1}}).body) == (
        'expand[0]=x&items[0][tax][0]=a&ids=1,2&tags=a&tags=b&meta={"a":1}&x=1'
    )
    with pytest.raises(ToolError, match="a parameter of its own"):
        sent(tool, body={"at": {"IDs": "3"}})


def test_a_form_that_was_stored_with_no_encoding_is_sent_as_before():
    fields = {"body": {"in": "body", "name": "body", "type": FORM}}
    body = {"a": [1, 2], "b": {"c": "x y"}, "d": [{"e": 4}]}
    made = asyncio.run(serialize_arguments(fields, {"body": body}))
    assert made.body == b"a=1&a=2&b%5Bc%5D=x+y&d%5B0%5D%5Be%5D=4"


def test_the_parts_of_a_multipart_body_follow_its_encoding():
    headers = {"X-Kind": {"schema": {"const": "note"}}}
    encoding = {
        "doc": {"contentType": "text/xml", "headers": headers},
        "d": {"style": "deepObject"},
    }
    made = sent(
        with_body({MULTIPART: {"schema": OBJECT, "encoding": encoding}}),
        body={"doc": "<a/>", "o": {"a": 1}, "d": {'a"\r\n': ["x"]}},
    )
    head = f"Content-Type: {made.headers['Content-Type']}\r\n\r\n".encode()
    parts = message_from_bytes(head + made.body).get_payload()
    assert [
        (each.get_param("name", header="Content-Disposition"), each.get_content_type())
        for each in parts
    ] == [("doc", "text/xml"), ("o", "application/json"), ("d[a%22%0D%0A][0]", "text/plain")]
    assert [each.get_payload() for each in parts] == ["<a/>", '{"a":1}', "x"]
    assert parts[0]["X-Kind"] == "note"


def test_the_media_type_fits_the_value():
    kinds = ("apply-patch+yaml", "json-patch+json", "merge-patch+json")
    patch = with_body({f"application/{each}": {"schema": OBJECT} for each in kinds})
    anything, steps = with_body({"*/*": {}}), [{"op": "remove", "path": "/a"}]
    for tool, body, media_type, data in [
        (patch, {"a": 1}, "application/merge-patch+json", b'{"a":1}'),
        (patch, steps, "application/json-patch+json", b'[{"op":"remove","path":"/a"}]'),
        (anything, "a b", "text/plain; charset=utf-8", b"a b"),
        (anything, {"a": 1}, "application/json", b'{"a":1}'),
        (with_body({"application/yaml": {}}), "a: 1", "application/yaml", b"a: 1"),
    ]:
        made = sent(tool, body=body)
        assert (made.headers["Content-Type"], made.body) == (media_type, data)


@pytest.mark.parametrize("key", ["oneOf", "anyOf", "allOf"])
def test_nullable_beside_branches_lets_null_pass(key):
    schema = {"properties": {"a": {"nullable": True, key: [TEXT]}, "b": {key: [TEXT]}}}
    tool = with_body({"application/json": {"schema": schema}})
    assert problem_with(tool, body={"a": None}) is None
    assert problem_with(tool, body={"a": 1}) and problem_with(tool, body={"b": None})


def test_a_read_only_field_is_required_by_no_branch():
    base = {"properties": {"id": {"allOf": [{"readOnly": True}]}, "name": TEXT}}
    schema = {"allOf": [{"$ref": "#/x-base"}, {"required": ["id", "name"]}], "required": ["id"]}
    tool = with_body({"application/json": {"schema": schema}}, **{"x-base": base})
    assert problem_with(tool, body={"name": "a"}) is None
    assert problem_with(tool, body={}) and problem_with(tool, body={"name": "a", "id": 1})


@pytest.mark.parametrize(
    ("format", "expected"),
    [(None, "a,b"), ("ssv", "a b"), ("tsv", "a\tb"), ("pipes", "a|b"), ("multi", "a&n=b")],
)
def test_swaggers_collection_formats(format, expected):
    places = [LIST | {"name": "n", "in": each} for each in ("query", "formData")]
    parameters = [each | {"collectionFormat": format} for each in places]
    made = sent(
        definition({"parameters": parameters}, {"swagger": "2.0"}),
        n=["a", "b"],
        body={"n": ["a", "b"]},
    )
    assert unquote(joined(made.query)) == f"n={expected}"
    assert unquote(made.body).replace("+", " ") == f"n={expected}"


def test_a_swagger_spec_is_imported_and_called(tenant, remote):
    token = TEXT | {"name": "token", "required": True, "description": "Authentication token."}
    pet = {"name": "pet", "in": "body", "schema": {"$ref": "#/definitions/Pet"}}
    form = [token | {"in": "formData"}, TEXT | {"name": "text", "in": "formData"}]
    paths = {
        "/pets": {"post": {"operationId": "add", "parameters": [pet, token | {"in": "query"}]}},
        "/say": {"post": {"operationId": "say", "parameters": form}},
    }
    spec = {"swagger": "2.0", "host": "a.example", "basePath": "/v2", "security": [{"key": []}]}
    spec["definitions"] = {"Pet": {"properties": {"age": {"type": "integer", "x-nullable": True}}}}
    spec["securityDefinitions"] = {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}}
    message = import_spec(tenant, remote, paths, **spec)["check"]["message"]
    assert "ends in /v2" in message and "the header X-Key" in message
    tenant.save("connectors", id="co", config={"auth": {"type": "bearer", "token": "t0ken-1"}})

    call(tenant, "co_add", body={"age": None})
    call(tenant, "co_say", body={"text": "a b"})

    assert [each["body"] for each in tenant.tool_calls("v1/")] == ['{"age":null}', "text=a+b"]
    assert "not valid" in error_of(tenant, "co_say", body={"token": "another"})


def test_signs_in_names_cookies_and_the_body_of_a_read_are_all_sent(tenant, remote):
    parameters = [{"name": name, "in": "query"} for name in ("Date", "Date<", "Date>")]
    parameters += [{"name": name, "in": "cookie", "required": True} for name in ("lang", "sid")]
    body = {"required": True, "content": {"application/json": {"schema": OBJECT}}}
    find = {"operationId": "find", "parameters": parameters, "requestBody": body}
    import_spec(tenant, remote, {"/find": {"get": find}})
    tenant.save("connectors", id="co", config={"auth": {"extraHeaders": {"Cookie": "sid=1"}}})

    call(tenant, "co_find", Date_lt="9", Date_gt="1", lang="a; sid=2", body={"q": 1})

    [request] = tenant.tool_calls("v1/")
    assert (request["query"], request["body"]) == ({"Date<": "9", "Date>": "1"}, '{"q":1}')
    assert request["headers"]["cookie"] == "sid=1; lang=a%3B%20sid%3D2"
    assert "sid" not in tools_of(tenant)["co_find"]["input_schema"]["properties"]


def test_a_slash_reaches_a_file_or_a_branch_and_nothing_else(tenant, remote):
    marked = [{"name": "which", "in": "path", "x-multi-segment": True}]
    paths = {
        "/{owner}/files/{path}": {"get": {"operationId": "file"}},
        "/{owner}/heads/{which}": {"get": {"operationId": "head", "parameters": marked}},
        "/{owner}/heads/{other}/keys": {"get": {"operationId": "keys"}},
        "/{owner}/heads/{other}/rename": {"post": {"operationId": "rename"}},
        "/{owner}/issues/{id}": {"get": {"operationId": "issue"}},
    }
    import_spec(tenant, remote, paths, {"bind": {"owner": "user.id"}})
    climbing = ["../../bob/files/a", "a/./b", "a//b", "/a", "a/", "a%2Fb", "a/%2e%2e/b", "a\\b"]
    climbing += ["a/..;/b", "a/.. /b", "\uff0e\uff0e\uff0fb", "a/b?c", "a/" * 200 + "b"]
    others = ["main/keys", "a/b/keys", "a/Keys", "a/keys;x", "a/keys.json", "a/b/rename"]
    hostile = [use("co_file", path=each) for each in climbing]
    hostile += [use("co_head", which=each) for each in climbing[:4] + others]
    hostile.append(use("co_issue", id="1/transfer"))
    fair = [use("co_file", path="src/app.py"), use("co_head", which="fix/a b")]

    reply = tenant.chat.say(script(together(*hostile, *fair)), user_id="ann")

    assert outcomes(reply) == ["failed"] * len(hostile) + ["ran"] * 2
    assert sorted(sent_paths(tenant)) == ["/ann/files/src%2Fapp.py", "/ann/heads/fix/a%20b"]


def test_a_read_may_be_spelled_whole_unless_a_policy_guards_its_pieces(tenant, remote):
    paths = {
        "/compare/{basehead}": {"get": {"operationId": "whole"}},
        "/compare/{base}...{head}": {"get": {"operationId": "pieces"}},
    }
    import_spec(tenant, remote, paths)
    assert not call(tenant, "co_whole", basehead="main...fix")["is_error"]
    tenant.save("connectors", id="co", approval_rule="has(input.base) && input.base == 'main'")
    assert "another operation" in call(tenant, "co_whole", basehead="main...fix")["output"]["error"]
    tenant.save("connectors", id="co", approval_rule="")
    tenant.save("tools", name="co_pieces", requires_approval=True)
    assert "another operation" in call(tenant, "co_whole", basehead="main...fix")["output"]["error"]
    assert sent_paths(tenant) == ["/compare/main...fix"]


def test_an_empty_path_reads_the_top_folder_and_does_nothing_else():
    assert PathTemplate("GET /a/{path}", []).fill({"path": ""}, checked=()) == "/a/"
    for route, checked in (
        ("DELETE /a/{path}", []),
        ("GET /{path}/a", []),
        ("GET /{path}", ["path"]),
    ):
        with pytest.raises(ToolError, match="needs a value"):
            PathTemplate(route, []).fill({"path": ""}, checked)


@pytest.mark.parametrize(
    ("route", "values"),
    [
        ("GET /{owner}-{file}", {"owner": "ann", "file": "b-c"}),
        ("GET /{ref}/raw/{path}", {"ref": "main", "path": "b/raw/c"}),
    ],
)
def test_a_value_cannot_change_where_a_bound_one_ends(route, values):
    template = PathTemplate(route, [])
    assert template.fill(values, checked=())
    with pytest.raises(ToolError, match="in this path"):
        template.fill(values, checked=[next(iter(values))])


def test_a_parameter_that_is_described_as_an_encoded_path_takes_slashes():
    text = "The ID or URL-encoded path of the project"
    tool = definition({"parameters": [{"name": "c", "in": "path", "description": text}]})
    template = PathTemplate("POST /a/{c}", tool["fields"].values())
    assert template.fill(sent(tool, c="acme/web").path, checked=()) == "/a/acme%2Fweb"
    assert template.other_route("/a/acme%2Fweb%2Fkeys", ["GET /a/{c}/keys"])
