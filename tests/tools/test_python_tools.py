"""The operator's Python tools, from `tests.support.operator_tools`."""

import pytest

from tests.support.client import ok, refusal
from tests.support.files import files_sent, image
from tests.support.scripts import script, together, use

pytestmark = pytest.mark.once


@pytest.fixture(autouse=True)
def python_tools(tenant):
    tenant.skill(toolNames=["divide", "book_room", "crash", "dawdle"])


def outcome(tenant, step):
    reply = tenant.chat.say(script(step))
    assert reply["finish_reason"] == "stop"
    [call] = reply["tool_calls"]
    return call["is_error"], call["output"]


def test_a_functions_hints_and_docstring_are_what_the_model_reads(tenant):
    assert outcome(tenant, use("divide", dividend=7)) == (False, 3.5)
    tools = tenant.last_request().tools
    assert tools["divide"]["description"] == "Divides one number by another."
    schema = tools["divide"]["input_schema"]
    assert (schema["required"], schema["properties"]["divisor"]["type"]) == (["dividend"], "number")
    assert list(tools["book_room"]["input_schema"]["properties"]) == ["day"]


def test_input_of_the_wrong_type_is_an_error_for_the_model(tenant):
    is_error, output = outcome(tenant, use("divide", dividend="seven"))
    assert is_error
    assert "dividend" in output["error"]


@pytest.mark.logs_an_error
def test_a_tool_error_is_passed_on_but_a_bugs_message_is_not(tenant):
    refused = outcome(tenant, use("divide", dividend=1, divisor=0))
    assert refused == (True, {"error": "Nothing can be divided by zero."})
    assert outcome(tenant, use("crash"))[0] is True
    assert "hunter2" not in tenant.last_request()


def test_a_python_tool_times_out(tenant):
    assert outcome(tenant, use("dawdle")) == (True, {"error": "timeout"})


def test_a_tool_that_is_not_read_only_needs_approval_and_gets_typed_values(tenant):
    run_id = tenant.chat.say(script(use("book_room", day="2030-01-01")))["run_id"]
    ok(tenant.admin.approve(run_id))
    [call] = tenant.chat.wait(run_id, "done")["tool_calls"]
    assert call["output"] == {"weekday": "Tuesday", "day": "2030-01-01", "for": tenant.slug}


@pytest.mark.parametrize("name", ["read_payroll", "transfer_funds"])
def test_a_tool_for_other_tenants_cannot_be_named(tenant, name):
    response = tenant.admin.post("/v1/skills", {"name": "helper", "toolNames": [name]})
    assert refusal(response) == (400, "invalid_body")


def test_a_function_that_changes_its_argument_changes_no_record_of_the_call(tenant):
    tenant.skill(toolNames=["narrow"])
    [call] = tenant.chat.say(script(use("narrow", query={"filters": []})))["tool_calls"]
    assert (call["input"], call["output"]) == ({"query": {"filters": []}}, 1)
    assert "added" not in tenant.last_request()


@pytest.mark.once
def test_one_tenants_hung_calls_leave_threads_for_the_others(tenant, outsider, gate):
    for each in (tenant, outsider):
        each.skill(toolNames=["fetch_blocking"])
    hung = use("fetch_blocking", url=tenant.tool_url("held", hold=gate.name))
    tenant.chat.queue(script(together(*[hung] * 32)))
    gate.wait_arrived(16)

    reply = outsider.chat.say(script(use("fetch_blocking", url=outsider.tool_url("quick"))))

    assert not reply["tool_calls"][0]["is_error"]
    assert gate.arrived == 16


@pytest.mark.once
def test_an_image_that_a_function_returns_reaches_the_model(tenant):
    tenant.skill(toolNames=["draw_chart"])
    assert outcome(tenant, use("draw_chart")) == (False, "[image]")
    assert files_sent(tenant) == [image()]
