"""A plain header is shown and left in results. A secret query parameter is sent, and never seen."""

import json
import re
from urllib.parse import quote, quote_plus

import pytest

from relay_site.admin.base.rendering import url_of
from relay_site.admin.base.secrets import MASK
from tests.support.connectors import act, call, connect
from tests.support.pages import Visitor
from tests.support.providers import add_anthropic, add_openai
from tests.support.scripts import script
from tests.support.stand_in import StandIn
from tests.support.storage import stored_text

KEY = "k3y/of+the shop=="  # Each library escapes it differently in a URL.
QUERY, PLAIN = {"api_key": KEY}, {"X-Env": "production"}


def save_tool(tenant, url, **http):
    http = {"method": "GET", "url": url, **http}
    schema = {"type": "object", "additionalProperties": True}
    tenant.save("tools", name="lookup", http=http, input_schema=schema)
    tenant.skill(toolNames=["lookup"])


def answering(value):
    return {"raw": json.dumps(value).encode().hex()}


def test_a_plain_header_is_sent_shown_and_left_in_the_result(tenant):
    url = tenant.tool_url("lookup", **answering(["production-line", "hush-hush"]))
    save_tool(tenant, url, plain_headers=PLAIN, headers={"X-Key": "hush-hush"})
    assert call(tenant, "lookup")["output"] == ["production-line", "[secret]"]
    assert tenant.tool_calls()[0]["headers"]["x-env"] == "production"
    [listed] = [each for each in tenant.admin.list("/v1/tools") if each["name"] == "lookup"]
    assert listed["http"]["plain_headers"] == PLAIN
    assert listed["http"]["headers"] == {"X-Key": "${TOOL_LOOKUP_HEADERS_X_KEY}"}


def test_a_secret_parameter_reaches_its_server_whatever_the_model_sends(server, tenant):
    echoes = [KEY, quote(KEY), quote_plus(KEY), quote(quote_plus(KEY)), "k3y%2fof%2bthe+shop%3d%3d"]
    save_tool(tenant, tenant.tool_url("lookup", **answering(echoes)), secret_query=QUERY)
    assert call(tenant, "lookup", api_key="mine", page=2)["output"] == ["[secret]"] * 5
    [sent] = tenant.tool_calls()
    assert (sent["query"]["api_key"], sent["query"]["page"]) == (KEY, "2")
    assert "mine" not in sent["raw_path"]
    seen = f"{tenant.admin.list('/v1/tools')} {server.output} {stored_text()}"
    assert not re.search("k3y(/|%2f|%252f)of", seen, re.IGNORECASE)


def test_a_secret_parameter_follows_a_redirect_only_on_its_own_server(tenant):
    key = "own/to+this test=="  # The tool's URL stores it in plain text, and other tests seek KEY.
    with StandIn() as other:
        second = tenant.tool_url("second", redirect=other.tool_url("third", token=key, page=2))
        save_tool(tenant, tenant.tool_url("first", redirect=second), secret_query={"api_key": key})
        call(tenant, "lookup")
        assert [each["query"]["api_key"] for each in tenant.tool_calls()] == [key, key]
        assert other.tool_calls()[0]["query"] == {"page": "2"}


def test_a_secret_parameter_is_kept_by_an_update_but_not_for_another_host(tenant):
    save_tool(tenant, tenant.tool_url("old"), secret_query=QUERY)
    save_tool(tenant, tenant.tool_url("new"))
    call(tenant, "lookup")
    assert tenant.tool_calls("new")[0]["query"] == QUERY
    moved = {"name": "lookup", "http": {"method": "GET", "url": "https://other.example.com/"}}
    assert "The host changed" in tenant.admin.post("/v1/tools", moved).text


@pytest.mark.parametrize(
    ("http", "problem"),
    [
        ({"headers": {"x-env": "a"}, "plain_headers": PLAIN}, "both plain and secret"),
        ({"plain_headers": {"Authorization": "Bearer a"}}, "carries credentials"),
        ({"plain_headers": {"X-Env": "a\r\nHost: b"}}, "one line"),
        ({"secret_query": {"key": 5}}, "must be text"),
        ({"secret_query": {"key": "${KEY}"}}, "its own environment"),
        ({"secret_query": {"page": "1"}}, "also in the URL"),
    ],
)
def test_a_mistake_is_named(tenant, http, problem):
    http = {"method": "GET", "url": "https://shop.example.com/?page=1", **http}
    refused = tenant.admin.post("/v1/tools", {"name": "lookup", "http": http})
    assert refused.status_code == 400 and problem in refused.text


def test_a_connector_sends_both_kinds_in_calls_and_tests(tenant):
    auth = {"plainHeaders": PLAIN, "secretQuery": QUERY}
    saved = connect(tenant, "http", {"baseUrl": tenant.tool_url("shop"), "auth": auth})
    assert saved["config"]["auth"] == auth | {
        "secretQuery": {"api_key": "${CONNECTOR_CO_AUTH_SECRETQUERY_API_KEY}"}
    }
    query = answering(["production-line", quote_plus(KEY)])
    made = call(tenant, "call_co", method="GET", path="/a?api_key=mine", query=query)
    assert made["output"] == ["production-line", "[secret]"]
    act(tenant, "test")
    sent = [(each["query"]["api_key"], each["headers"]["x-env"]) for each in tenant.tool_calls()]
    assert sent == [(KEY, "production")] * 2


def test_an_mcp_server_gets_both_kinds_and_no_message_repeats_the_secret(tenant):
    auth = {"plainHeaders": PLAIN, "secretQuery": QUERY}
    saved = connect(tenant, "mcp", {"url": tenant.tool_url("mcp", status=400), "auth": auth})
    sent = tenant.tool_calls()[0]
    assert (sent["query"]["api_key"], sent["headers"]["x-env"]) == (KEY, "production")
    assert not saved["check"]["ok"] and "k3y" not in str(saved)


@pytest.mark.parametrize("add", [add_openai, add_anthropic])
def test_a_provider_gets_both_kinds_and_its_complaint_loses_only_the_secret(tenant, add):
    complaint = answering({"error": {"message": f"No production-line for {quote_plus(KEY)}"}})
    url = tenant.tool_url("models", status=400, **complaint)
    saved = add(tenant, base_url=url, plain_headers=PLAIN, secret_query=QUERY)
    assert saved["plain_headers"] == PLAIN and "k3y" not in str(saved)
    tenant.chat.post("/v1/sessions/main/messages", {"prompt": script({"text": "Hi."})})
    sent = tenant.tool_calls()[0]
    assert (sent["query"]["api_key"], sent["headers"]["x-env"]) == (KEY, "production")
    failure = tenant.admin.list("/v1/providers")[0]["last_failure"]
    assert "No production-line for [secret]" in failure["provider_message"]


def test_each_form_shows_plain_values_and_keeps_secret_ones_unseen(tenant):
    admin = Visitor.member(tenant)
    save_tool(tenant, tenant.tool_url("lookup"))
    connect(tenant, "http", {"baseUrl": tenant.tool_url("shop")})
    add_openai(tenant)
    tool, provider = tenant.row.tools.get(), tenant.row.modelproviders.get()
    connector = tenant.row.connectors.get()
    for row, plain, secret in (
        (tool, "plain_headers", "secret_query"),
        (provider, "plain_headers", "secret_query"),
        (connector, "auth_plainHeaders", "auth_secretQuery"),
    ):
        typed = {plain: "X-Env: production", secret: f"api_key={KEY}"}
        assert admin.submit(url_of(row), **typed).errors == {}
        shown = admin.get(url_of(row)).form_values()
        assert (shown[plain], shown[secret]) == (["X-Env: production"], [f"api_key={MASK}"])
        assert "Enter the value" in admin.submit(url_of(row), **{plain: f"A: {MASK}"}).errors[plain]
        assert admin.submit(url_of(row)).errors == {}
        row.refresh_from_db()
    assert tool.secret_query == provider.secret_query == QUERY
    assert connector.config["auth"]["secretQuery"] == QUERY
    assert KEY not in stored_text()
