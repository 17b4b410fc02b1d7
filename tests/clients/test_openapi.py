"""/openapi.json describes every route well enough to generate clients from, and truthfully."""

import json
import os
import shutil
import sys

import pytest

from tests.access.test_tenancy import PARAMETER, api_routes, methods_of
from tests.support.client import Client, ok
from tests.support.furnishing import furnish
from tests.support.processes import ROOT
from tests.support.scripts import script, use

from .programs import HERE, run

pytestmark = pytest.mark.once

CHECKS = (
    "not_a_server_error,status_code_conformance,content_type_conformance,"
    "response_schema_conformance"
)
EXAMPLES = int(os.environ.get("FUZZ_EXAMPLES", 2))
SEED = os.environ.get("FUZZ_SEED", "1")
EXPECTED = ["You have 5.", "balance", "done", "run_not_found"]


@pytest.fixture
def spec(server, tmp_path):
    (path := tmp_path / "openapi.json").write_text(
        Client(server.url, None).get("/openapi.json").text
    )
    return path


@pytest.fixture
def prompt(tenant):
    tenant.tool("balance")
    return script(use("balance"), {"text": "You have 5."})


def test_every_route_is_described_without_a_warning(server, tenant, spec):
    document = json.loads(spec.read_text())
    described = {(m.upper(), path) for path, item in document["paths"].items() for m in item}
    assert document["openapi"] == "3.1.0"
    assert described == {
        (method, PARAMETER.sub(lambda name: f"{{{name[0][1:-1]}}}", route))
        for route in api_routes()
        for method in methods_of(tenant.admin, route)
    }
    ids = [each["operationId"] for item in document["paths"].values() for each in item.values()]
    assert len(set(ids)) == len(ids)
    assert "Warning [" not in server.output and "Error [" not in server.output


def test_serving_the_api_does_not_load_the_generator(tmp_path):
    generator = "drf_spectacular.openapi"
    code = f"import sys, relay_site.asgi, relay_site.urls; print('{generator}' in sys.modules)"
    assert run(sys.executable, "-c", code, cwd=ROOT, RELAY_DATA_DIR=tmp_path) == "False\n"


def test_the_generated_python_client_works(tools, tenant, spec, prompt, tmp_path):
    (config := tmp_path / "config.json").write_text('{"post_hooks": []}')
    options = "--path", spec, "--config", config, "--meta", "none", "--fail-on-warning"
    run(tools / "openapi-python-client", "generate", *options, cwd=tmp_path)
    program = shutil.copy(HERE / "generated.py", tmp_path)
    said = run(tools / "python", program, tenant.url, tenant.admin.key, prompt)
    assert json.loads(said) == EXPECTED


def test_the_generated_typescript_client_compiles_and_works(node, tenant, spec, prompt, tmp_path):
    programs = HERE / "node_modules/.bin"
    options = "--name", "RelayClient", "--useOptions", "--useUnionTypes"
    run(node, programs / "openapi", "--input", spec, "--output", tmp_path / "relay", *options)
    shutil.copy(HERE / "generated.ts", tmp_path)
    run(node, programs / "tsc", "--strict", "--module", "commonjs", "generated.ts", cwd=tmp_path)
    call = "require('./generated.js').use(...process.argv.slice(1)).then(JSON.stringify)"
    arguments = tenant.url, tenant.chat.key, prompt
    said = run(node, "-e", f"{call}.then(console.log)", *arguments, cwd=tmp_path)
    assert json.loads(said) == EXPECTED


def rows_to_fuzz(tenant):
    """Gives the tenant one of everything, and returns an id for the routes under each path."""
    furnish(tenant, "anything")
    url = tenant.tool_url("anything")
    tenant.save("webhooks", name="hook", url=url)
    tenant.save("embedding-endpoints", base_url=url, model="any")
    tenant.save("transcription-endpoints", base_url=url, model="any")
    tenant.save(
        "providers", name="own", type="anthropic", base_url=tenant.stand_in.url, api_key="k"
    )
    form = {"data": {"collection": "notes"}, "files": {"file": ("a.txt", b"A note.")}}
    ok(tenant.admin.http.post("/v1/documents", **form), 201)
    kinds = "sessions runs skills connectors agents providers apps api-keys webhooks documents"
    ids = {
        f"/v1/{kind}/": str(tenant.admin.list(f"/v1/{kind}")[0]["id"])
        for kind in (*kinds.split(), "embedding-endpoints", "transcription-endpoints", "models")
    }
    ids["/v1/tools/"] = str(tenant.save("tools", name="pay")["id"])
    return ids | {"/v1/ui/chat/": "their-session", "/v1/users/": "their-user"}


@pytest.mark.timeout(90 * EXAMPLES)
def test_schemathesis_finds_no_500_and_no_reply_outside_the_schema(tools, site, tmp_path):
    """FUZZ_EXAMPLES=60 makes it a long search, and FUZZ_SEED another one."""
    nowhere = site.stand_in.tool_url("embeddings")  # so that no local model is downloaded
    server = site.server(RELAY_EMBEDDING_URL=nowhere, RELAY_RATE_LIMIT_PER_MINUTE=10**6).start()
    tenant = site.tenant(server)
    ids = rows_to_fuzz(tenant)
    phases = "fuzzing" if EXAMPLES < 10 else "coverage,fuzzing"
    report = run(
        *(tools / "schemathesis", "run", f"{server.url}/openapi.json", "--checks", CHECKS),
        *("--header", f"Authorization: Bearer {tenant.admin.key}", "--phases", phases),
        *("--seed", SEED, "--max-examples", EXAMPLES, "--generation-database", "none"),
        *("--suppress-health-check", "all", "--continue-on-failure", "--no-shrink"),
        *("--request-timeout", 30),
        # One would revoke the fuzzer's own key, and the other stays open through a pause.
        *("--exclude-operation-id", "revokeApiKey", "--exclude-operation-id", "followRun"),
        cwd=tmp_path,
        limit_seconds=60 * EXAMPLES,
        SCHEMATHESIS_HOOKS=HERE / "fuzz_hooks.py",
        FUZZ_TARGET=tenant.tool_url("fuzzed"),
        FUZZ_IDS=json.dumps(ids),
    )
    print(report)
    assert tenant.admin.get("/v1/skills").is_success, "It lost its key, and tested only refusals."
    assert "Traceback" not in server.output
