"""A long result is cut before it is parsed, and no secret shows at the cut."""

import json

import pytest

from skills_app.tools.results import MAX_CHARACTERS
from tests.support.connectors import call, connect

SECRET = "sk/abcdefgh+0123456789"


def served(tenant, remote, body):
    tenant.tool("read", url=remote.file(body.encode()), headers={"X-Key": SECRET})
    return call(tenant, "read")["output"]


def test_long_json_is_cut_without_its_white_space(tenant, remote):
    output = served(tenant, remote, json.dumps([{"id": n} for n in range(30_000)], indent=2))
    assert output["truncated"] and output["text"].startswith('[{"id":0},{"id":1},')
    assert len(output["text"]) == MAX_CHARACTERS


@pytest.mark.parametrize("value", [[{"id": n} for n in range(3000)], {"text": "語" * 30_000}])
def test_json_that_is_long_only_for_its_spaces_or_escapes_is_kept_whole(tenant, remote, value):
    assert served(tenant, remote, json.dumps(value, indent=8)) == value


def test_an_escaped_secret_across_the_cut_is_not_shown(tenant, remote):
    body = json.dumps(["x" * (MAX_CHARACTERS - 20) + SECRET, "y" * 50_000]).replace("/", "\\/")
    assert "abcd" not in served(tenant, remote, body)["text"]


@pytest.mark.once
@pytest.mark.parametrize("path", ["/servers/", "/older/"])
def test_a_long_mcp_result_is_cut(tenant, mcp, path):
    auth = {"type": "header", "headerName": "X-Key", "token": SECRET}
    config = {"url": mcp.url.replace("/servers/", path), "auth": auth}
    connect(tenant, "mcp", config, requires_approval=False)
    text = call(tenant, "co_send", rows=5000)["output"]["text"]
    assert text.startswith('{"_text":"A row.","rows":[{"id":0,"by":"[secret]"},')
    assert "abcd" not in text
    few = call(tenant, "co_send", rows=1, blocks=3000)["output"]
    assert few.pop("_text").endswith("[2000 more blocks, not shown]")
    assert few == {"rows": [{"id": 0, "by": "[secret]"}]}
    blocks = call(tenant, "co_send", rows=0, blocks=3000)["output"]
    assert blocks.endswith("A row.\n[2000 more blocks, not shown]")


def test_a_long_result_of_a_python_tool_is_cut(tenant):
    tenant.skill(toolNames=["list_rows"])
    text = call(tenant, "list_rows", count=30_000)["output"]["text"]
    assert text.startswith('[{"id":0,"day":"2027-01-04"},') and len(text) == MAX_CHARACTERS
