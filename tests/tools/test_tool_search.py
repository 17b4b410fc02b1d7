"""With many tools, the model searches and calls through a fixed pair of tools."""

import json

import pytest

from relay_site.admin.base.rendering import url_of
from skills_app.tools.base import Policy, ToolSpec
from skills_app.tools.search.index import Index
from tests.support.client import ok
from tests.support.connectors import call, error_of
from tests.support.pages import Visitor
from tests.support.policies import lookup_tool, outcomes
from tests.support.providers import LLAMA, add_openai, sent
from tests.support.scripts import script, together, use
from tests.support.tool_search import many_tools, through

PAIR = ["search_tools", "call_tool"]


def found(tenant, query, **more):
    return call(tenant, "search_tools", query=query, **more)["output"]["tools"]


@pytest.mark.once
def test_a_search_finds_the_skills_tools_and_no_others(tenant):
    many_tools(tenant)
    lookup_tool(tenant, "refund_history", description="Refund a payment.")

    first, *rest = found(tenant, "Please make a refund for this payment")

    assert (first["name"], first["input_schema"]["required"]) == ("co_createRefund", ["body"])
    assert "customer" not in str(first) and "refund_history" not in str(rest)
    assert list(tenant.last_request().tools) == PAIR
    assert len(json.dumps(tenant.model_requests()[0].body)) < 3000
    pages = [{each["name"] for each in found(tenant, "report", page=n)} for n in (1, 2)]
    assert len(pages[0] | pages[1]) == 10 and found(tenant, "zebra") == []


@pytest.mark.once
@pytest.mark.parametrize(
    ("request_", "right"),
    [
        ("Remove the pin from that note", "Unpin a note"),
        ("Take the pin off that note", "Unpin a note"),
        ("Could you pin the note?", "Pin a note"),
        ('Create a note titled "folder archive"', "Create a note"),
    ],
)
def test_the_ranking_follows_what_a_request_asks_to_be_done(request_, right):
    writes = ("Pin a note", "Unpin a note", "Create a note", "Create a folder archive")
    reads = ("List note pins", "List folder archives", "Get a folder archive")
    specs = [ToolSpec("x", each, {}, "none", Policy()) for each in reads]
    specs += [ToolSpec("x", each, {}, "some", Policy()) for each in writes]
    assert Index(specs).best(request_, 1)[0].description == right


@pytest.mark.once
def test_long_definitions_are_searched_for_and_can_be_read_whole(tenant):
    fields = {f"field{n}": {"description": "word " * 40} for n in range(20)}
    for number in range(5):
        tenant.tool(f"t{number}", description="long " * 2400, input_schema={"properties": fields})
    tenant.chat.say("Hello")
    assert len(tenant.last_request().tools) == 5
    tenant.tool("search_tools")

    [brief, *_] = call(tenant, "search_tools_", query="long")["output"]["tools"]

    assert brief["abridged"] and list(brief["input_schema"]["properties"]) == list(fields)
    [one], [two] = (
        call(tenant, "search_tools_", query="t0", page=n)["output"]["tools"] for n in (1, 2)
    )
    assert one["input_schema"]["properties"] == fields
    assert (one["description"] + two["description"]).split() == ["long"] * 2400
    assert call(tenant, "call_tool", name="search_tools")["output"]["ok"]


@pytest.mark.parametrize("provider", ["anthropic", "openai", "openai_responses"])
def test_all_but_the_transcript_see_the_real_tool_across_an_edit(tenant, provider):
    if provider != "anthropic":
        add_openai(tenant, type=provider, models=[LLAMA])
    many_tools(tenant)
    refund = through("co_createRefund", body={"amount": 5, "customer": "bob"})
    steps = use("search_tools", query="refund"), refund | {"thinking": "Hmm."}, {"text": "Done."}

    reply = tenant.chat.say(script(*steps), user_id="ann")

    [waiting] = reply["pending_approvals"]
    assert waiting["name"] == "co_createRefund"
    assert waiting["input"] == {"body": {"amount": 5, "customer": "ann"}}
    ok(tenant.admin.approve(reply["run_id"], input={"body": {"amount": 3}}))
    run = tenant.chat.wait(reply["run_id"], "done")
    assert [each["name"] for each in run["tool_calls"]] == ["search_tools", "co_createRefund"]
    assert tenant.tool_bodies() == [{"amount": 3, "customer": "ann"}]
    bodies = [each["body"] for each in sent(tenant)]
    assert [each["tools"] for each in bodies] == [bodies[0]["tools"]] * 3
    if provider == "anthropic":
        request = tenant.last_request()
        assert request.blocks("tool_use")[-1]["input"] == refund["tools"][0]["input"]
        assert request.blocks("thinking")


@pytest.mark.once
def test_a_hostile_model_reaches_nothing_more(tenant):
    many_tools(tenant)
    lookup_tool(tenant, "get_order")
    for name in ("get_order", "co_missing"):
        assert "no tool named" in error_of(tenant, "call_tool", name=name)
    odd = [{}, {"name": 7}, {"name": "x" * 500}, {"name": "co_report1", "arguments": {}}]
    odd += [{"name": "co_report1", "input": each} for each in ([1], "{", {"extra": 1})]
    odd.append({"name": "call_tool", "input": {"name": "get_order"}})

    reply = tenant.chat.say(script(together(*(use("call_tool", **each) for each in odd))))

    assert outcomes(reply) == ["failed"] * len(odd) and tenant.tool_calls() == []
    assert not call(tenant, "call_tool", name="co_report1", input="{}")["is_error"]


@pytest.mark.once
def test_rules_and_limits_count_the_real_tool(tenant):
    many_tools(tenant)
    rules = [{"when": "'co_report2' in session.tools", "then": "deny"}]
    tenant.save("tools", name="co_report1", rules=rules)
    tenant.save("tools", name="co_report2", limits=[{"max": 1, "per": "tenant"}])
    steps = [through(f"co_report{number}") for number in (1, 2, 2, 1)]
    assert outcomes(tenant.chat.say(script(*steps))) == ["ran", "ran", "denied", "denied"]


@pytest.mark.once
def test_searches_have_rounds_of_their_own(tenant):
    many_tools(tenant)
    tenant.skill(max_steps=1)
    search, report = use("search_tools", query="report"), through("co_report1")
    for steps, count in [((search, report, report), 2), ((search,) * 4, 2), ((report,) * 2, 1)]:
        prompt = script(*steps)
        reply = tenant.chat.say(prompt, prompt[:10])
        assert (len(reply["tool_calls"]), reply["finish_reason"]) == (count, "length")


@pytest.mark.once
def test_a_name_that_model_apis_refuse_is_found_and_called_as_it_is(tenant):
    many_tools(tenant)
    tenant.tool(name := "calls.list" + "_x" * 40, input_schema={"properties": {"Date<": {}}})
    [tool] = found(tenant, name)
    assert (tool["name"], list(tool["input_schema"]["properties"])) == (name, ["Date_lt"])
    call(tenant, "call_tool", name=name, input={"Date_lt": "9"})
    assert tenant.tool_calls()[0]["query"] == {"Date<": "9"}


@pytest.mark.once
def test_the_skills_page_says_when_search_is_in_use(tenant):
    admin, page = Visitor.member(tenant), url_of(tenant.row.skills.get())
    assert "searches for" not in admin.get(page)
    many_tools(tenant)
    assert "searches for this skill's 131 tools" in admin.get(page)
