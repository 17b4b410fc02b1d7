"""With an output schema, a run ends with a value that fits it, or fails."""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from runs_app.models import Event, Run
from runs_app.providers.base import Answer, Request
from runs_app.providers.common.schema_examples import example_of
from runs_app.providers.common.structured_output import anthropic_format, openai_format
from runs_app.providers.demo import Demo
from skills_app.tools import output_schemas
from tests.support.client import ok, refusal
from tests.support.model_server import formats
from tests.support.providers import LLAMA, add_anthropic, add_openai, sent
from tests.support.reviewing import Hook
from tests.support.scripts import script, use
from tests.support.sse import shown_text

TOTAL = {"type": "object", "properties": {"total": {"type": "integer", "minimum": 1}}}
TOTAL["required"] = ["total"]
GOOD, BAD = {"text": '```json\n{"total": 5}\n```'}, {"text": '{"total": -77}'}
TREE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}}
SCHEMAS = [
    TOTAL,
    TREE,
    {"type": "object"},
    {"type": "object", "additionalProperties": {"type": "integer"}},
    {"type": "array", "items": TOTAL, "minItems": 2},
    {"oneOf": [TOTAL, {"type": "null"}]},
    {
        "type": "object",
        "properties": {"a": {"$ref": "#/definitions/A"}},
        "definitions": {"A": TOTAL},
    },
    {"type": "object", "properties": {"a": {"type": ["string", "null"], "format": "date"}}},
    {
        "type": "object",
        "properties": {f"p{n}": {"enum": [n], "type": "integer"} for n in range(30)},
    },
]


@pytest.mark.once
@pytest.mark.parametrize("schema", SCHEMAS)
def test_each_api_is_sent_a_format_that_it_takes_and_the_demo_fits(schema):
    body = {"model": "claude", "output_config": {"format": anthropic_format(schema)}}
    assert formats.anthropic_problem(body) is None
    assert formats.openai_problem(openai_format(schema), "JSON") is None
    example = example_of(schema, "Hello.", {})
    assert output_schemas.problem(json.dumps(schema), json.dumps(example)) is None


@pytest.mark.once
def test_the_demo_model_takes_values_from_the_message():
    message = {"role": "user", "content": [{"type": "text", "text": "Ada owes total=12."}]}
    request, answer = Request("demo", "", [], [message], 100, output_schema=TOTAL), Answer()
    with ThreadPoolExecutor(1) as pool:  # The browser tests leave a loop running on this thread.
        pool.submit(asyncio.run, Demo().stream(request, answer, print)).result()
    assert json.loads(answer.text) == {"total": 12}


def test_a_stream_has_only_the_answer_that_fits_and_all_tries_are_billed(tenant):
    tenant.tool("read")
    hook = Hook(tenant, events=["run.finished"])
    prompt = script(use("read") | {"text": "Looking."}, {"text": "Five."}, BAD, GOOD)
    with tenant.chat.stream(prompt, output_schema=TOTAL) as stream:
        events = stream.finish()
    assert shown_text(events) == '{"total":5}'
    [run] = tenant.chat.list("/v1/runs")
    assert events[-1].data["output"] == run["output"] == {"total": 5}
    assert [body["data"]["output"] for body in hook.bodies(1)] == [{"total": 5}]
    calls = [each for each in tenant.chat.run(run["id"])["steps"] if each["type"] == "model_call"]
    assert len(calls) == 4
    assert run["usage"]["tokens_out"] == sum(each["usage"]["tokens_out"] for each in calls)
    assert "less than the minimum" in tenant.last_request()
    assert tenant.last_request().body["output_config"]["format"]["schema"]["required"] == ["total"]
    assert tenant.chat.say("Thanks.")["output"] is None
    assert tenant.last_request().texts("assistant") == ["Looking.", GOOD["text"]]
    ok(tenant.chat.delete("/v1/sessions/main"), 204)
    assert "total" not in str(list(Event.objects.filter(run=run["id"]).values_list("data")))
    assert "total" not in str(list(Run.objects.filter(pk=run["id"]).values()))


@pytest.mark.once
def test_it_fails_after_two_retries(tenant):
    response = tenant.chat.send(script(BAD, BAD, BAD, GOOD), output_schema=TOTAL)
    assert refusal(response) == (502, "invalid_output")
    assert len(tenant.model_requests()) == 3


def test_a_skills_schema_holds_after_a_pause_and_a_messages_replaces_it(tenant):
    tenant.skill(output_schema=TOTAL)
    tenant.tool("pay", "POST")
    paused = tenant.chat.say(script(use("pay"), BAD | {"text": "Paid."}, GOOD))
    assert paused["output"] is None
    ok(tenant.admin.approve(paused["run_id"]))
    assert tenant.chat.wait(paused["run_id"], "done")["output"] == {"total": 5}
    looks_ahead = {"type": "array", "items": {"type": "string", "pattern": "^(?!x)"}}
    reply = tenant.chat.say(script({"text": '["x"]'}, {"text": '["y"]'}), output_schema=looks_ahead)
    assert reply["output"] == ["y"]


@pytest.mark.once
def test_a_bad_schema_is_refused_before_any_model_call(tenant):
    remote = {"$ref": tenant.tool_url("schema")}
    odd = ({"type": "thing"}, {"pattern": "("}, {"$ref": "#/no"}, {"$schema": 1}, {"properties": 1})
    for schema in ("text", remote, {"title": "x" * 70_000}, *odd):
        response = tenant.chat.send("Hi", output_schema=schema)
        assert refusal(response) == (400, "invalid_body")
        assert "output_schema" in response.json()["error"]["details"]
        saved = tenant.admin.post("/v1/skills", {"name": "helper", "output_schema": schema})
        assert refusal(saved) == (400, "invalid_body")
    assert tenant.model_requests() == tenant.tool_calls() == []


@pytest.mark.once
def test_responses_takes_the_format_beside_tools_and_other_servers_only_without(tenant):
    tenant.tool("read")
    add_openai(tenant)
    add_openai(tenant, name="gpt", type="openai_responses", models=[LLAMA | {"name": "gpt-5.6"}])
    for model in "llama", "gpt-5.6":
        prompt = script(use("read"), BAD, GOOD)
        reply = tenant.chat.say(prompt, model, modelKey=model, output_schema=TOTAL)
        assert reply["output"] == {"total": 5}
    bodies = [each["body"] for each in sent(tenant)]
    assert ["response_format" in body for body in bodies[:3]] == [False, False, True]
    assert all(body["text"]["format"]["strict"] and body["tools"] for body in bodies[3:])


@pytest.mark.once
@pytest.mark.provider_refuses
@pytest.mark.parametrize("add", [add_openai, add_anthropic])
def test_a_server_without_structured_output_is_asked_for_it_once(tenant, add):
    add(tenant, models=[LLAMA | {"name": "plain"}])
    for _ in range(2):
        reply = tenant.chat.say(script(GOOD), modelKey="plain", output_schema=TOTAL)
        assert reply["output"] == {"total": 5}
    assert len(tenant.stand_in.rejections(tenant.marker)) == 1
