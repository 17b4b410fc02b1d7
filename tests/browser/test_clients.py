"""The API's reference page, and calls from another origin, in a real browser."""

import contextlib

import pytest
from playwright.sync_api import expect

from tests.support.client import ok
from tests.support.scripts import script

pytestmark = pytest.mark.once

SEND = """async ([url, token, prompt]) => {
  const response = await fetch(`${url}/v1/sessions/main/messages`, {
    method: "POST",
    headers: { Authorization: `Bearer ${token}`, "Content-Type": "application/json" },
    body: JSON.stringify({ prompt }),
  }).catch(() => null);
  return response && [(await response.json()).content[0].text, response.headers.has("X-Run-Id")];
}"""


def test_the_reference_asks_no_other_host_for_anything_and_can_send_a_request(page, tenant):
    page.goto("/docs")
    page.get_by_role("button", name="Authorize").click()
    page.get_by_label("auth-bearer-value").fill(tenant.chat.key)
    page.get_by_role("button", name="Apply credentials").click()
    page.get_by_role("button", name="Close", exact=True).last.click()
    page.get_by_placeholder("Filter by tag").fill("tokens")
    page.get_by_text("createClientToken").click()
    page.get_by_role("button", name="Try it out").click()
    page.locator("textarea.body-param__text").fill("{}")
    page.get_by_role("button", name="Execute").click()
    expect(page.locator(".live-responses-table")).to_contain_text("rlc_")


def test_a_page_elsewhere_can_talk_once_its_origin_is_listed(browser, tenant, stand_in):
    body = {"session_id": "main", "skills": ["helper"]}
    token = ok(tenant.chat.post("/v1/client-tokens", body), 201)["token"]
    arguments = [tenant.url, token, script({"text": "Hello."})]
    with contextlib.closing(browser.new_page()) as page:
        page.goto(f"{stand_in.url}/_counts")
        assert page.evaluate(SEND, arguments) is None
        assert tenant.model_requests() == []
        tenant.save("apps", name="default", allowed_origins=[stand_in.url])
        assert page.evaluate(SEND, arguments) == ["Hello.", True]
