"""Odd OpenAPI specs, for the tests of the import and for `tests.fuzz`."""

import copy
import json
from pathlib import Path

from skills_app.tools.openapi import documents

PETS = Path(__file__).with_name("pets.yaml").read_text(encoding="utf-8")
PETS_AS_JSON = json.dumps(documents.load(PETS.encode()))
PET = {"$ref": "#/components/schemas/Pet"}
SWAGGER = {
    "swagger": "2.0",
    "consumes": ["application/json"],
    "securityDefinitions": {"key": {"type": "apiKey", "in": "header", "name": "X-Key"}},
    "security": [{"key": []}],
    "definitions": {"Pet": {"allOf": [{"properties": {"id": {"readOnly": True}}}]}},
    "paths": {
        "/pets/{id}": {
            "parameters": [{"name": "id", "in": "path", "type": "array", "items": {}}],
            "put": {"parameters": [{"in": "body", "schema": {"$ref": "#/definitions/Pet"}}]},
            "post": {"parameters": [{"name": "tags", "in": "formData", "type": "array"}]},
        }
    },
}
KEYS = [
    *("$ref", "type", "allOf", "oneOf", "items", "properties", "required", "enum", "pattern"),
    *("in", "name", "style", "schema", "content", "parameters", "get", "minLength", "operationId"),
    *("encoding", "consumes", "collectionFormat", "nullable", "readOnly", "security", "headers"),
]
VALUES = [
    *(None, True, -1, 1e308, 10**40, "", "\0", "(", "path", "cookie", "a{9999}{9999}"),
    *([], {}, [[]], [PET, PET], PET, {"$ref": "#/paths"}, {"$ref": "#/nowhere/0"}, {"$ref": 7}),
    *("#/components/schemas/Owner", "#/paths/~1pets/get/parameters/0", "other.yaml#/Pet"),
]
PIECES = [b"&a ", b"*a", b"*form", b"<<: ", b"? ", b"- ", b"[", b"\t", b"\xff", b"\n---\n", b""]
ALIAS_LINKS = ["[{0}, {0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}, {0}]}}"]


def containers(node):
    if isinstance(node, dict | list):
        yield node
        for inner in node.values() if isinstance(node, dict) else node:
            yield from containers(inner)


def with_body(**schemas):
    body = {"content": {"application/json": {"schema": ref("S0")}}}
    paths = {"/a": {"post": {"requestBody": body}, "get": {}}}
    return {"openapi": "3.1.0", "paths": paths, "components": {"schemas": schemas}}


def ref(name):
    return {"$ref": f"#/components/schemas/{name}"}


def with_odd_values(dice):
    spec = json.loads(dice.choice([PETS_AS_JSON, PETS_AS_JSON, json.dumps(SWAGGER)]))
    for _ in range(dice.randint(1, 8)):
        node, value = dice.choice(list(containers(spec))), copy.deepcopy(dice.choice(VALUES))
        if isinstance(node, list):
            node.append(value)
        else:
            node[dice.choice([*node, *dice.sample(KEYS, 2)])] = value
    return spec


def with_odd_bytes(dice):
    data = bytearray(PETS.encode())
    for _ in range(dice.randint(1, 3)):
        at = dice.randrange(len(data))
        data[at : at + dice.randint(0, 4)] = dice.choice(PIECES)
    return bytes(data)


def tangled(dice, count):
    """A spec with that many schemas, which all refer to each other."""
    names = [f"S{n}" for n in range(count)]
    schemas = {
        name: {
            "properties": {each: ref(each) for each in dice.sample(names, 8)},
            dice.choice(["allOf", "oneOf"]): [ref(dice.choice(names)), ref(name)],
        }
        for name in names
    }
    return with_body(**schemas)


def alias_bomb(link):
    levels = [f"x-{n}: &a{n} {link.format(f'*a{n - 1}')}" for n in range(1, 40)]
    return "\n".join([PETS, "x-0: &a0 {k: v}", *levels])


def as_bytes(spec):
    data = json.dumps(spec) if isinstance(spec, dict) else spec
    return data.encode() if isinstance(data, str) else data
