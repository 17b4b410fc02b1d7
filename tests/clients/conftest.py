"""The outside programs that these tests drive. `make clients` installs them."""

import shutil
import subprocess

import pytest

from tests.support.client import Client, ok

from .programs import HERE


@pytest.fixture(scope="session")
def node():
    program = shutil.which("node")
    version = program and subprocess.check_output([program, "--version"], text=True)
    if not version or int(version[1:].partition(".")[0]) < 22:
        pytest.skip("The AI SDK needs Node 22 or later on PATH.")
    if not (HERE / "node_modules").exists():
        pytest.skip("The npm packages are missing: run `make clients`.")
    return program


@pytest.fixture(scope="session")
def tools():
    """The folder that holds Schemathesis, openapi-python-client and their Python."""
    if not (HERE / ".venv/bin/schemathesis").exists():
        pytest.skip("Schemathesis and openapi-python-client are missing: run `make clients`.")
    return HERE / ".venv/bin"


@pytest.fixture
def mint(tenant):
    """Makes clients that hold a token: by default for ada, in `main`, with the skill `helper`."""

    def make(by=tenant.chat, **fields):
        body = {"session_id": "main", "user_id": "ada", "skills": ["helper"], **fields}
        return Client(tenant.url, ok(by.post("/v1/client-tokens", body), 201)["token"])

    return make
