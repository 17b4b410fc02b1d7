"""Client tools and typed output through OpenAI's SDK, the AI SDK's chat and the app's socket."""

import contextlib
import json

import openai
import pydantic
import pytest

from tests.support.scripts import script, together, use
from tests.support.sockets import App
from tests.support.waiting import until

from .test_openai_sdk import sdk
from .test_use_chat import Chat, driver  # noqa: F401

pytestmark = pytest.mark.once

GOOD, BAD, DONE = {"text": '{"total": 5}'}, {"text": '{"total": "x"}'}, {"text": "Done."}


class Bill(pydantic.BaseModel):
    total: int


@pytest.fixture
def tenant(tenant):
    tenant.skill(client_tools=[{"name": "locate"}, {"name": "camera"}])
    tenant.tool("read")
    return tenant


def asking(*steps):
    return {"model": "helper", "messages": [{"role": "user", "content": script(*steps)}]}


def test_parse_its_stream_helper_json_mode_and_a_forced_function(tenant):
    api, steps = sdk(tenant.chat).chat.completions, (use("read") | {"text": "Wait."}, BAD, GOOD)
    parsed = api.parse(**asking(*steps), response_format=Bill)
    assert parsed.choices[0].message.parsed == Bill(total=5)
    with api.stream(**asking(*steps), response_format=Bill) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == Bill(total=5)
    reply = api.create(**asking(DONE, GOOD), response_format={"type": "json_object"})
    assert json.loads(reply.choices[0].message.content) == {"total": 5}
    forced = {"type": "function", "function": {"name": "Bill"}}
    tools = [openai.pydantic_function_tool(Bill)]
    with api.stream(**asking(*steps), tools=tools, tool_choice=forced) as stream:
        [call] = stream.get_final_completion().choices[0].message.tool_calls
    assert call.function.parsed_arguments == Bill(total=5)
    assert "Bill" not in tenant.last_request().tools


def test_the_sdk_does_not_repeat_tools_after_invalid_output(tenant):
    api = sdk(tenant.chat).chat.completions
    with pytest.raises(openai.InternalServerError) as caught:
        api.parse(**asking(use("read"), BAD, BAD, BAD), response_format=Bill)
    assert (caught.value.code, len(tenant.tool_calls("read"))) == ("invalid_output", 1)


def test_a_typed_reply_that_waits_for_approval_is_a_refusal(tenant):
    tenant.tool("pay", "POST")
    reply = sdk(tenant.chat).chat.completions.parse(**asking(use("pay")), response_format=Bill)
    assert "approval of pay" in reply.choices[0].message.refusal


def test_tool_messages_answer_tool_calls(tenant, outsider):
    api = sdk(tenant.chat).chat.completions
    body = asking(together(use("locate"), use("read"), use("camera")), use("locate"), GOOD)
    total = 0
    for names in ["locate", "camera"], ["locate"]:
        with api.stream(**body, response_format=Bill, stream_options={"include_usage": True}) as s:
            reply = s.get_final_completion()
        [choice], total = reply.choices, total + reply.usage.completion_tokens
        calls = choice.message.tool_calls
        assert (choice.finish_reason, [c.function.name for c in calls]) == ("tool_calls", names)
        body["messages"] += [
            {"role": "tool", "tool_call_id": c.id, "content": "Oslo"} for c in calls
        ]
    body["messages"].insert(-1, {"role": "assistant", "content": None})
    with pytest.raises(openai.BadRequestError):
        sdk(outsider.chat).chat.completions.create(**body)
    for _ in range(2):  # A retry gets the same answer.
        reply = api.parse(**body, response_format=Bill)
        assert reply.choices[0].message.parsed == Bill(total=5)
    [run] = tenant.chat.list("/v1/runs")
    assert total + reply.usage.completion_tokens == run["usage"]["tokens_out"]
    assert (len(tenant.model_requests()), len(tenant.tool_calls("read"))) == (3, 1)


def test_on_tool_call_needs_no_glue(tenant, driver):  # noqa: F811
    outputs = {"locate": {"output": "Oslo"}, "camera": {"state": "output-error", "errorText": "No"}}
    chat = Chat(driver, tenant.chat, outputs=outputs)
    chat.send(script(together(use("locate"), use("read"), use("camera")), use("locate"), DONE))
    chat.until(*["output-available"] * 2, "output-error", "output-available", "Done.")
    assert chat.ran == ["locate", "camera", "locate"]
    assert tenant.last_request().results[::2] == ["Oslo", '{"error":"No"}']
    assert tenant.chat.list("/v1/ui/chat/main/messages")[-1]["parts"] == chat.messages[-1]["parts"]


def test_a_chat_answers_beside_a_confirmation_and_cannot_forge_a_result(tenant, driver):  # noqa: F811
    tenant.tool("pay", rules=[{"when": "true", "then": "confirm"}])
    chat = Chat(driver, tenant.chat, outputs={"locate": {"output": "Oslo"}})
    chat.send(script(together(use("locate"), use("pay")), DONE))
    until(lambda: chat.do().calls[0].get("providerExecuted") and chat.status == "ready")
    forged = {"toolCallId": chat.calls[1]["toolCallId"], "state": "output-available", "output": 1}
    body = {"id": "main", "messages": [{"role": "assistant", "parts": [forged]}]}
    assert tenant.chat.post("/v1/ui/chat", body).status_code == 400
    chat.answer(chat.calls[1], True)
    until(lambda: chat.do().shown[-1] == "Done.")
    assert (chat.ran, len(tenant.tool_calls("pay"))) == (["locate"], 1)


def test_a_socket_sends_a_result_and_gets_typed_output(tenant):
    tenant.save("agents", agent_id="athena", kind="hosted", skills=["helper"])
    with contextlib.closing(App(tenant.url, tenant.chat.key)) as app:
        payload, schema = {"message": script(use("locate"), GOOD)}, Bill.model_json_schema()
        event_id = app.event("athena", "t", payload, output_schema=schema)
        id = app.next()["tool_call_id"]
        app.send(type="tool_result", event_id=event_id, tool_call_id=id, output="Oslo")
        assert app.ending()["output"] == {"total": 5}


def test_a_refusal_or_a_cut_fails_the_run_and_the_sdk_raises_its_own_error(tenant):
    api, refused = sdk(tenant.chat).chat.completions, {"text": "No.", "stop_reason": "refusal"}
    with pytest.raises(openai.ContentFilterFinishReasonError):
        api.parse(**asking(refused), response_format=Bill)
    cut = asking({"words": 50}) | {"response_format": Bill, "max_tokens": 5}
    with pytest.raises(openai.LengthFinishReasonError), api.stream(**cut) as stream:
        stream.until_done()
    assert [run["error"]["code"] for run in tenant.chat.list("/v1/runs")] == ["invalid_output"] * 2
    reply = tenant.chat.send(script(refused), output_schema={"type": "object"})
    assert reply.status_code == 502 and "refused" in reply.json()["error"]["message"]
