"""How the agent loop calls HTTP tools, and what it does when they misbehave."""

import json

import pytest

from tests.support.scripts import script, together, use

AMOUNT = {
    "type": "object",
    "properties": {"amount": {"type": "number", "minimum": 1}},
    "required": ["amount"],
    "additionalProperties": False,
}


def only_call(tenant, step, **fields):
    """The one tool call of a turn that must end well."""
    reply = tenant.chat.say(script(step, {"text": "Done."}), **fields)
    assert (reply["finish_reason"], reply["content"][0]["text"]) == ("stop", "Done.")
    [call] = reply["tool_calls"]
    return call


def test_the_model_is_offered_the_skills_tools_and_no_others(tenant):
    tenant.tool("pay", description="Pays someone.", input_schema=AMOUNT)
    tenant.tool("hidden")
    tenant.skill(toolNames=["pay"])
    assert only_call(tenant, use("hidden"))["is_error"] is True
    [offered] = tenant.last_request().tools.values()
    assert (offered["name"], offered["input_schema"]) == ("pay", AMOUNT)
    assert "Pays someone." in offered["description"]
    assert tenant.tool_calls() == []


def test_a_get_tool_fills_its_url_and_sends_the_rest_as_the_query(tenant):
    tenant.tool("order", url=tenant.tool_url("orders/{id}", version="2"))
    call = only_call(tenant, use("order", id=17, note="a&b=c", full=True), user_id="ann")
    [sent] = tenant.tool_calls()
    assert (sent["method"], sent["name"]) == ("GET", f"{tenant.marker}/orders/17")
    assert sent["query"] == {"version": "2", "note": "a&b=c", "full": "true"}
    assert sent["body"] == ""
    assert sent["headers"]["idempotency-key"] == call["tool_call_id"]
    assert sent["headers"]["x-relay-user"] == "ann"


@pytest.mark.once
@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_other_methods_send_the_rest_as_a_json_body(tenant, method):
    tenant.tool("order", method, url=tenant.tool_url("orders/{id}"), requires_approval=False)
    only_call(tenant, use("order", id="17", lines=[{"sku": "a"}]))
    [sent] = tenant.tool_calls("orders/17")
    assert (sent["method"], sent["headers"]["content-type"]) == (method, "application/json")
    assert json.loads(sent["body"]) == {"lines": [{"sku": "a"}]}


@pytest.mark.once
@pytest.mark.parametrize("value", ["../admin", "..", "a/b", "a?x=1", "a#b", "%2e%2e", ""])
def test_input_cannot_leave_its_place_in_the_url(tenant, value):
    tenant.tool("order", url=tenant.tool_url("orders/{id}/lines"))
    call = only_call(tenant, use("order", id=value))
    sent = tenant.tool_calls()
    assert len(sent) == (0 if call["is_error"] else 1)
    for request in sent:
        assert request["raw_path"].split("/")[3::2] == ["orders", "lines"]
        assert request["name"] == f"{tenant.marker}/orders/{value}/lines"


def test_input_cannot_replace_a_query_value_that_the_admin_fixed(tenant):
    tenant.tool("lookup", behave={"account": "ours"})
    only_call(tenant, use("lookup", account="theirs"))
    assert all("theirs" not in sent["raw_path"] for sent in tenant.tool_calls())


@pytest.mark.once
@pytest.mark.parametrize("user", ["Åse 李", "ann\r\nX-Admin: yes"])
def test_an_odd_user_id_neither_breaks_the_call_nor_adds_a_header(tenant, user):
    tenant.tool("lookup")
    assert only_call(tenant, use("lookup"), user_id=user)["is_error"] is False
    assert "x-admin" not in tenant.tool_calls()[0]["headers"]


@pytest.mark.once
@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("bad", [{}, {"amount": "5"}, {"amount": 0}, {"amount": 5, "tip": 1}])
def test_input_that_fails_the_schema_goes_back_to_the_model_unrun(tenant, method, bad):
    tenant.tool("pay", method, input_schema=AMOUNT)
    call = only_call(tenant, use("pay", **bad))
    assert call["is_error"] is True
    assert "amount" in call["output"]["error"] or "tip" in call["output"]["error"]
    assert tenant.last_request().blocks("tool_result")[0]["is_error"] is True
    assert tenant.tool_calls() == tenant.admin.list("/v1/approvals") == []


def test_calls_of_one_round_run_side_by_side_and_are_answered_in_one_message(tenant, gate):
    tenant.tool("slow", behave={"hold": gate.name})
    run_id = tenant.chat.queue(script(together(*(use("slow", n=n) for n in range(4)))))
    gate.wait_arrived(4)
    gate.open()
    run = tenant.chat.wait(run_id, "done")
    assert [call["input"]["n"] for call in run["tool_calls"]] == [0, 1, 2, 3]
    assert len(tenant.last_request().turns[-1][1]) == 4


def test_one_failing_call_does_not_disturb_its_neighbour(tenant):
    tenant.tool("broken", behave={"status": 500})
    tenant.tool("sound")
    broken, sound = tenant.chat.say(script(together(use("broken"), use("sound"))))["tool_calls"]
    assert (broken["is_error"], sound["is_error"]) == (True, False)
    assert "500" in str(broken["output"])
    assert "500" in tenant.last_request().results[0]


def test_a_read_only_tool_that_is_too_slow_times_out(tenant, gate):
    tenant.tool("slow", behave={"hold": gate.name}, timeout_s=1)
    call = only_call(tenant, use("slow"))
    assert (call["is_error"], call["output"]) == (True, {"error": "timeout"})
    gate.wait_abandoned()


def test_a_result_that_is_not_json_arrives_as_text(tenant):
    body = {
        "raw": "Smørbrød".encode("latin-1").hex(),
        "content_type": "text/plain; charset=latin-1",
    }
    tenant.tool("menu", behave=body)
    assert only_call(tenant, use("menu"))["output"] == "Smørbrød"


def test_a_result_of_megabytes_is_shortened_and_the_model_is_told(tenant):
    tenant.tool("dump", behave={"bytes": 8_000_000})
    only_call(tenant, use("dump"))
    [result] = tenant.last_request().results
    assert 1000 < len(result) < 200_000
    assert "shortened" in result or "truncated" in result


@pytest.mark.once
@pytest.mark.parametrize("behave", [{"status": 503}, {"status": 429}, {"drop": 1}], ids=str)
@pytest.mark.parametrize("method", ["POST", "PUT", "DELETE"])
def test_a_tool_with_side_effects_is_never_retried(tenant, method, behave):
    tenant.tool("warm")
    tenant.tool("send", method, behave=behave, requires_approval=False)
    # The first call leaves a connection open, and HTTP clients retry on a reused one.
    reply = tenant.chat.say(script(use("warm"), use("send")))
    assert reply["tool_calls"][1]["is_error"] is True
    assert len(tenant.tool_calls("send")) == 1


@pytest.mark.once
@pytest.mark.parametrize("status", [302, 307])
def test_a_tool_with_side_effects_is_never_redirected(tenant, status):
    moved = {"redirect": tenant.tool_url("elsewhere"), "status": status}
    tenant.tool("send", "POST", behave=moved, requires_approval=False)
    only_call(tenant, use("send"))
    assert (len(tenant.tool_calls("send")), tenant.tool_calls("elsewhere")) == (1, [])


def test_a_read_only_tool_follows_a_redirect(tenant):
    tenant.tool("lookup", behave={"redirect": tenant.tool_url("elsewhere")})
    assert only_call(tenant, use("lookup"))["output"]["tool"] == f"{tenant.marker}/elsewhere"


def test_a_run_keeps_the_skill_that_it_started_with(tenant, gate):
    tenant.tool("slow", behave={"hold": gate.name})
    run_id = tenant.chat.queue(script({**use("slow"), "thinking": "Hmm."}))
    gate.wait_arrived()
    tenant.skill(prompt="Be edited.", preferredTier="fast")
    gate.open()
    tenant.chat.wait(run_id, "done")
    first, second = tenant.model_requests()
    assert (second.system, second.body["model"]) == (first.system, first.body["model"])


@pytest.mark.once
@pytest.mark.parametrize("status", [303, 500])
def test_a_write_that_may_have_been_done_needs_approval_to_be_sent_again(tenant, status):
    tenant.tool("send", "POST", behave={"status": status}, requires_approval=False)
    reply = tenant.chat.say(script(use("send"), use("send")))
    assert reply["tool_calls"][0]["output"]["outcome"] == "unknown"
    assert (reply["finish_reason"], len(tenant.tool_calls())) == ("tool_calls", 1)


def test_writes_that_still_wait_for_their_turn_are_not_sent_after_a_cancel(tenant, gate):
    tenant.tool("send", "POST", behave={"hold": gate.name}, requires_approval=False)
    run_id = tenant.chat.queue(script(together(*(use("send", n=n) for n in range(40)))))
    gate.wait_arrived(32)
    tenant.chat.cancel(run_id)
    gate.open()
    run = tenant.chat.wait(run_id, "cancelled")
    assert sum(call["is_error"] for call in run["tool_calls"]) == 8
    assert len(tenant.tool_calls()) == 32
