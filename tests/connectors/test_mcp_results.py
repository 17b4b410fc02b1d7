"""All that an MCP server says reaches the model, and one odd tool or block costs only itself."""

import base64

import pytest

from tests.support.connectors import call, connect, operations_of, tools_of
from tests.support.files import files_sent, image
from tests.support.scripts import script
from tests.support.waiting import until

pytestmark = pytest.mark.once

TASK = {"name": "research", "execution": {"taskSupport": "required"}}
NOTE = {"uri": "note://1", "mimeType": "text/plain"}


def text(words):
    return {"type": "text", "text": words}


def resource(**fields):
    return {"type": "resource", "resource": NOTE | fields}


def connect_plain(tenant, mcp, **settings):
    config = {"url": mcp.url.replace("servers", "plain")}
    return connect(tenant, "mcp", config, requires_approval=False, **settings)


def output_of(tenant, blocks, structured=None, **fields):
    result = {"content": blocks, **fields}
    if structured is not None:
        result["structuredContent"] = structured
    return call(tenant, "co_send", result=result)["output"]


def test_text_beside_structured_content_is_kept_unless_it_repeats_it(tenant, mcp):
    connect_plain(tenant, mcp)
    order, warning = {"id": 7, "sum": 5}, text("Only page 1 of 9.")
    repeated = text('{\n  "sum": 5,\n  "id": 7\n}')
    assert output_of(tenant, [repeated, warning], order) == {"_text": warning["text"], **order}
    assert output_of(tenant, [repeated], order) == order
    assert output_of(tenant, [text("a"), text("2")], {"result": ["a", 2]}) == {"result": ["a", 2]}
    taken = {"_text": "theirs"}
    assert output_of(tenant, [warning], taken) == {"_text": warning["text"], "result": taken}


def test_a_long_decimal_in_the_text_keeps_its_digits(tenant, mcp):
    connect_plain(tenant, mcp)
    rate = '{"rate": 0.12345678901234567890123}'
    assert output_of(tenant, [text(rate)], {"id": 7}) == {"_text": rate, "id": 7}
    output_of(tenant, [text(rate)], {"rate": 0.12345678901234567890123})
    assert "0.12345678901234567890123" in str(tenant.last_request().body["messages"][-1])


def test_a_call_is_refused_rather_than_sent_with_a_rounded_number(tenant, mcp):
    connect_plain(tenant, mcp)
    raw = '{"result": {"content": [], "structuredContent": {"rate": 0.12345678901234567890123}}}'
    reply = tenant.chat.say(script({"tools": [{"name": "co_send", "raw": raw}]}, {"text": "No."}))
    assert "was not sent" in tenant.chat.run(reply["run_id"])["tool_calls"][0]["output"]["error"]


def test_text_cannot_repeat_what_is_redacted_from_the_structured_content(tenant, mcp):
    connect_plain(tenant, mcp, redact=["card"])
    assert output_of(tenant, [text("Card: 4242")], {"id": 7, "card": "4242"}) == {"id": 7}


def test_a_structured_error_is_shown(tenant, mcp):
    connect_plain(tenant, mcp)
    fault = {"error": {"code": "no_stock", "message": "Only 2 are left."}}
    output = output_of(tenant, [], fault, isError=True)
    assert (output["error"], output["details"]) == ("Only 2 are left.", fault)
    output = output_of(tenant, [text("Sold out.")], {"left": 0}, isError=True)
    assert (output["error"], output["details"]) == ("Sold out.", {"left": 0})


def test_resources_and_links_are_named_and_an_odd_block_costs_only_itself(tenant, mcp):
    connect_plain(tenant, mcp)
    blocks = [
        resource(text="First."),
        resource(blob=base64.b64encode("Zweite Größe.".encode()).decode()),
        resource(blob="AAAA", mimeType="application/gzip"),
        {"type": "resource_link", "name": "Plan", "description": "For May.", **NOTE},
        {"type": "hologram"},
    ]
    assert output_of(tenant, blocks).splitlines() == [
        *("[resource: note://1, text/plain]", "First."),
        *("[resource: note://1, text/plain]", "Zweite Größe."),
        "[resource, not shown: note://1, application/gzip]",
        "[resource link: Plan, note://1, text/plain, For May.]",
        "[a block that is not valid MCP, not shown]",
    ]


def test_a_tool_that_breaks_the_protocol_is_set_aside_and_the_rest_work(tenant, mcp):
    faults = {
        "inputSchema.type": {"inputSchema": {"type": "array"}},
        "inputSchema:": {"inputSchema": None},
        "inputSchema.required": {"inputSchema": {"type": "object", "required": True}},
        "outputSchema.type": {"outputSchema": {"type": "string"}},
        "description": {"description": 5},
    }
    mcp.offer(*({"name": key} | fields for key, fields in faults.items()), {}, "send")
    assert connect_plain(tenant, mcp)["check"]["ok"]
    operations = operations_of(tenant)
    assert all(place in operations[place]["problem"] for place in faults)
    assert "no name" in operations["(no name)"]["problem"]
    assert set(tools_of(tenant)) == {"co_send"}
    assert call(tenant, "co_send")["output"] == "call 1"


def test_a_tool_that_needs_a_task_runs_as_one(tenant, mcp):
    mcp.offer(TASK)
    connect_plain(tenant, mcp)
    assert call(tenant, "co_research")["output"] == "call 1"
    expired = call(tenant, "co_research", error={"code": -32602, "message": "No such task."})
    assert expired["output"]["outcome"] == "unknown"
    tenant.save("tools", name="co_research", timeout_s=1)
    assert call(tenant, "co_research", sleep=5)["output"]["error"] == "timeout"
    until(lambda: "cancelled" in mcp.calls[-1], "the task's cancellation")


def test_a_tool_that_needs_a_task_is_not_offered_if_its_server_has_none(tenant, mcp):
    mcp.offer(TASK, "send")
    connect(tenant, "mcp", {"url": mcp.url.replace("servers", "older")})
    assert set(tools_of(tenant)) == {"co_send"}
    assert "only as a task" in operations_of(tenant)["research"]["problem"]


def test_images_reach_the_model_and_a_damaged_one_costs_only_a_note(tenant, mcp):
    connect_plain(tenant, mcp)
    block = {"type": "image", "mimeType": "image/jpeg", "data": base64.b64encode(image()).decode()}
    assert output_of(tenant, [block, block | {"data": "AAAA"}]) == "[image]\n[image]"
    assert files_sent(tenant) == [image()] and "The file is damaged." in tenant.last_request()
