"""Turns on OpenAI's Responses API."""

import pytest

from runs_app.providers.remote import Endpoint
from runs_app.providers.responses import Responses
from runs_app.registry.configured import configured_from
from skills_app.models import ModelProvider
from tests.support.providers import LLAMA, add_openai, sent, text_of
from tests.support.scripts import script, together, use, words
from tests.support.sse import names, shown_text

pytestmark = pytest.mark.once

AZURE = "https://acme.openai.azure.com/openai"


@pytest.fixture
def tenant(tenant):
    add_openai(tenant, type="openai_responses", models=[{**LLAMA, "name": "gpt-5.6"}])
    return tenant


@pytest.mark.parametrize(
    ("type", "base_url", "spoken"),
    [
        ("openai", "", "openai_responses"),
        ("openai", "https://eu.api.openai.com/v1", "openai_responses"),
        ("openai", f"{AZURE}/v1/", "openai_responses"),
        ("openai", f"{AZURE}?api-version=2025-04-01-preview", "openai_responses"),
        ("openai", "https://acme.openai.azure.us/openai/v1", "openai_responses"),
        ("openai", "https://a.services.ai.azure.com/api/projects/p/openai/v1", "openai_responses"),
        ("openai", "https://acme.openai.azure.com/", "openai_responses"),
        ("openai", "https://acme.azure-api.net", "openai"),
        ("openai", "https://acme.services.ai.azure.com/models", "openai"),
        ("openai", "https://openrouter.ai/api/v1", "openai"),
        ("openai_chat", f"{AZURE}/v1", "openai_chat"),
    ],
)
def test_the_address_chooses_the_api(type, base_url, spoken):
    assert configured_from(ModelProvider(type=type, base_url=base_url)).kind.type == spoken


@pytest.mark.parametrize("path", ["", "/openai/v1/chat/completions", "/openai/v1/responses"])
def test_an_azure_address_may_be_pasted_as_the_portal_shows_it(path):
    provider = Responses(Endpoint(f"https://acme.openai.azure.com{path}", "", (), None))
    assert provider.endpoint.url("/responses") == f"{AZURE}/v1/responses"


def test_a_deployment_cannot_be_called_at_the_price_of_another_model():
    url = f"{AZURE}/deployments/costly?api-version=2024-10-21"
    row = ModelProvider(type="openai", base_url=url, entries=[{"name": "gpt-5-pro"}])
    assert configured_from(row).model("gpt-5-pro")
    assert not configured_from(row).model("gpt-5-nano")


@pytest.mark.parametrize("code", ["insufficient_quota", "context_length_exceeded"])
def test_a_refusal_inside_the_stream_costs_nothing(tenant, code):
    assert not tenant.chat.send(script({"fail": {"code": code}})).is_success
    assert tenant.chat.list("/v1/runs")[0]["usage"]["cost_usd"] == 0


def test_reasoning_that_is_refused_inside_the_stream_is_dropped(tenant):
    tenant.chat.say(script({"thinking": "Hmm."}))
    fail = {"code": "invalid_encrypted_content", "message": "Bad encrypted content.", "times": 1}
    assert text_of(tenant.chat.say(script({"fail": fail, "text": "Hi."}))) == "Hi."
    assert "Hmm." not in str([each.get("summary") for each in sent(tenant)[-1]["body"]["input"]])


def test_a_tool_round_carries_reasoning_and_stores_nothing(tenant):
    tenant.tool("send", "POST", requires_approval=False)
    tenant.tool("broken", behave={"status": 500})
    step = together(use("send", to="Zoë"), use("broken")) | {"thinking": "Hmm.", "text": "Wait."}
    assert text_of(tenant.chat.say(script(step, {"text": "Sent."}))) == "Sent."
    assert tenant.tool_bodies("send") == [{"to": "Zoë"}]
    body = sent(tenant)[-1]["body"]
    *_, reasoning, said, _, _, _, failed = body["input"]
    assert body["store"] is False
    assert reasoning["encrypted_content"]
    assert said == {"role": "assistant", "content": "Wait.", "phase": "commentary"}
    assert failed["output"].startswith("Error: ")


def test_text_streams_as_it_comes_and_cached_tokens_are_counted_apart(tenant, gate):
    usage = {"input_tokens": 90, "output_tokens": 7, "input_tokens_details": {"cached_tokens": 60}}
    stream = tenant.chat.stream(
        script({"words": 6, "hold": gate.name, "hold_after": 3, "usage": usage})
    )
    stream.until_text(words(3))
    gate.open()
    assert shown_text(stream.finish()) == words(6)
    used = tenant.chat.say(script({"usage": usage}))["usage"]
    assert (used["tokens_in"], used["cache_read_tokens"], used["tokens_out"]) == (30, 60, 7)


@pytest.mark.parametrize(
    ("reason", "finish"), [("max_output_tokens", "length"), ("content_filter", "content_filter")]
)
def test_an_incomplete_response_runs_no_call_and_the_session_goes_on(tenant, reason, finish):
    tenant.tool("send", "POST", requires_approval=False)
    reply = tenant.chat.say(script({**use("send"), "thinking": "Hmm.", "stop_reason": reason}))
    assert (reply["finish_reason"], tenant.tool_calls()) == (finish, [])
    assert text_of(tenant.chat.say(script({"text": "Fine."}))) == "Fine."


@pytest.mark.parametrize("fault", ["error_after", "stop_after"])
def test_a_stream_that_breaks_is_reset_and_retried(tenant, fault):
    events = tenant.chat.stream(script({"words": 6, fault: 3})).finish()
    assert (names(events).count("text_reset"), shown_text(events)) == (1, words(6))


@pytest.mark.provider_refuses
def test_a_model_that_does_not_reason_is_asked_for_reasoning_only_once(tenant):
    add_openai(
        tenant, type="openai_responses", models=[{**LLAMA, "name": f"gpt-4-{tenant.marker}"}]
    )
    for _ in range(2):
        tenant.chat.say("Hello")
    assert ["include" in each["body"] for each in sent(tenant)] == [True, False, False]


@pytest.mark.provider_refuses
def test_a_server_that_refuses_stream_options_is_sent_them_only_once(tenant):
    add_openai(tenant, type="openai", models=[{**LLAMA, "name": f"databricks-{tenant.marker}"}])
    for _ in range(2):
        assert tenant.chat.say("Hello")["usage"]["tokens_in"]
    assert ["stream_options" in each["body"] for each in sent(tenant)] == [True, False, False]


def test_an_azure_deployment_is_named_as_the_model(tenant):
    url = f"{tenant.stand_in.url}/openai/deployments/prod/chat/completions?api-version=2024-10-21"
    add_openai(tenant, type="openai_responses", base_url=url)
    tenant.chat.say("Hello")
    assert sent(tenant)[-1]["body"]["model"] == "prod"
