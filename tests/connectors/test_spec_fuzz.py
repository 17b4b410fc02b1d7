"""Whatever a spec holds, its import ends within the sandbox's caps, in tools or in a reason."""

import asyncio
import copy
import json
import random

import pytest
import yaml

from skills_app.tools.base import ToolError
from skills_app.tools.openapi import documents
from skills_app.tools.openapi.operations import MAX_SCHEMA_BYTES
from skills_app.tools.sandbox import pool
from skills_app.tools.schemas import compile_schema
from tests.connectors.test_openapi import PETS

pytestmark = pytest.mark.once

CAP_SECONDS = 20
READ = "skills_app.tools.openapi.operations:read"
PET = {"$ref": "#/components/schemas/Pet"}
KEYS = [
    *("$ref", "type", "allOf", "oneOf", "items", "properties", "required", "enum", "pattern"),
    *("in", "name", "style", "schema", "content", "parameters", "get", "minLength", "operationId"),
]
VALUES = [
    *(None, True, -1, 1e308, 10**40, "", "\0", "(", "path", "cookie", "a{9999}{9999}"),
    *([], {}, [[]], [PET, PET], PET, {"$ref": "#/paths"}, {"$ref": "#/nowhere/0"}, {"$ref": 7}),
    *("#/components/schemas/Owner", "#/paths/~1pets/get/parameters/0", "other.yaml#/Pet"),
]


@pytest.fixture(scope="module")
def sandbox():
    """Runs a job in a real child, on one event loop for the module."""
    with asyncio.Runner() as runner:
        yield lambda *job, **options: runner.run(pool.run(0, *job, **options))
        runner.run(pool.close())


@pytest.fixture
def read(sandbox):
    """The operations by key, or the reason for the refusal. A crash or a timeout is neither."""

    def run(spec):
        data = json.dumps(spec) if isinstance(spec, dict) else spec
        try:
            found = sandbox(
                READ, data.encode() if isinstance(data, str) else data, seconds=CAP_SECONDS
            )
        except ToolError as error:
            assert "ended early" not in str(error) and "memory" not in str(error), spec
            return str(error)
        for each in found["operations"]:
            if "problem" not in each:
                schema = json.loads(each["definition"])["input_schema"]
                assert len(json.dumps(schema, separators=",:")) < MAX_SCHEMA_BYTES * 1.1
                compile_schema(schema)
        return {each["key"]: each for each in found["operations"]}

    return run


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


def test_specs_with_random_values_in_random_places(read):
    dice, outcomes = random.Random(6), []
    clean = json.dumps(documents.load(PETS.encode()))
    for _ in range(400):
        spec = json.loads(clean)
        for _ in range(dice.randint(1, 8)):
            node, value = dice.choice(list(containers(spec))), copy.deepcopy(dice.choice(VALUES))
            if isinstance(node, list):
                node.append(value)
            else:
                node[dice.choice([*node, *dice.sample(KEYS, 2)])] = value
        outcomes.append(type(read(spec)))
    assert outcomes.count(dict) > 200 and str in outcomes


def test_yaml_with_random_bytes_in_random_places(read):
    dice, outcomes = random.Random(7), []
    pieces = [b"&a ", b"*a", b"*form", b"<<: ", b"? ", b"- ", b"[", b"\t", b"\xff", b"\n---\n", b""]
    for _ in range(300):
        data = bytearray(PETS.encode())
        for _ in range(dice.randint(1, 3)):
            at = dice.randrange(len(data))
            data[at : at + dice.randint(0, 4)] = dice.choice(pieces)
        outcomes.append(type(read(bytes(data))))
    assert {dict, str} == set(outcomes)


@pytest.mark.parametrize("seed", range(5))
def test_schemas_that_all_refer_to_each_other_are_cut_to_size(read, seed):
    dice, names = random.Random(seed), [f"S{n}" for n in range(10 + 20 * seed)]
    schemas = {
        name: {
            "properties": {each: ref(each) for each in dice.sample(names, 8)},
            dice.choice(["allOf", "oneOf"]): [ref(dice.choice(names)), ref(name)],
        }
        for name in names
    }
    assert '"properties":{"S' in read(with_body(**schemas))["POST /a"]["definition"]


@pytest.mark.parametrize("link", ["[{0}, {0}, {0}, {0}]", "{{<<: [{0}, {0}, {0}, {0}]}}"])
def test_an_alias_bomb_is_refused(read, link):
    levels = [f"x-{n}: &a{n} {link.format(f'*a{n - 1}')}" for n in range(1, 40)]
    assert "aliases written out" in read("\n".join([PETS, "x-0: &a0 {k: v}", *levels]))


@pytest.mark.parametrize(
    ("spec", "reason"),
    [
        ("x: &a [*a]", "no complete anchor"),
        ("x: " + "[" * 500, "levels deep"),
        ('{"x": ' + "[" * 100_000, "levels deep"),
        ("openapi: !!python/object/apply:os.getpid []", "Relay reads 3.0 and 3.1"),
        (PETS.encode("cp1252"), "Line 7 of the spec is not UTF-8"),
        (PETS.replace("  /pets:", "\t/pets:"), "line 4, column 1, near"),
        ("", "not an OpenAPI spec"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_reason(read, spec, reason):
    assert reason in read(spec)


def test_a_bad_reference_costs_one_operation_and_is_never_followed(read, remote, tmp_path):
    url, file = remote.file("type: string"), tmp_path / "pet.yaml"
    file.write_text("type: string")
    for schemas, reason in [
        ({"S0": ref("S1"), "S1": ref("S0")}, "circle"),
        ({"S0": {"items": {"$ref": url}}}, "outside the spec"),
        ({"S0": {"$ref": file.as_uri()}}, "outside the spec"),
        ({}, "not in the spec"),
    ]:
        found = read(with_body(**schemas))
        assert reason in found["POST /a"]["problem"] and "problem" not in found["GET /a"]
    assert remote.http.get(url.replace("files", "fetches")).json() == []


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_spec_reads_the_same_however_it_was_saved(read, encoding):
    document = documents.load(PETS.encode())
    as_json = json.dumps(document, indent="\t", ensure_ascii=False)
    for text in (PETS, as_json, yaml.safe_dump(document, sort_keys=False)):
        assert read(text.replace("\n", "\r\n").encode(encoding)) == read(PETS)


def test_the_sandbox_holds_a_job_to_its_caps(sandbox):
    with pytest.raises(ToolError, match="more memory"):
        sandbox("builtins:bytearray", 2**31, seconds=CAP_SECONDS)
    with pytest.raises(TimeoutError):
        sandbox("time:sleep", 60, seconds=0.1)


def test_the_sandbox_sees_none_of_the_hosts_variables(sandbox, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", "host-secret")
    for name in ("PGPASSWORD", "PATH"):
        assert sandbox("os:getenv", name, seconds=CAP_SECONDS) is None
