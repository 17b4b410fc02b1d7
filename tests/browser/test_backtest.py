"""The policy editor shows what an unsaved policy would have done to the stored calls."""

import pytest
from playwright.sync_api import expect

from relay_site.admin.base.rendering import url_of
from runs_app.models import Run
from tests.support.pages import Visitor
from tests.support.scripts import script, use

pytestmark = pytest.mark.once


def test_an_unsaved_rule_is_tried_on_the_stored_calls(tenant, new_page):
    schema = {"properties": {"amount": {"type": "number"}}}
    tenant.tool("refund", "POST", input_schema=schema)
    runs = [
        tenant.chat.say(script(use("refund", amount=n)), str(n))["run_id"] for n in (1, 2, 900, "x")
    ]
    tool, page = tenant.row.tools.get(), new_page(Visitor.member(tenant).user)
    page.goto(url_of(tool, "policy"))
    page.get_by_role("button", name="Add a rule").click()
    card = page.locator("#policy-backtest")
    page.locator("[name=rules-left]").fill("input.amout > 500")
    page.locator("[name=rules-operator]").select_option("true")
    card.get_by_role("button").click()
    expect(card).to_contain_text("Correct the policy first")
    page.locator("[name=rules-left]").fill("input.amount > 500")
    page.get_by_label("Needs a reviewer").select_option("False")
    card.get_by_role("button").click()
    summary = "Of the last 4 calls, it would have denied this one and spared reviewers these 2."
    expect(card).to_contain_text(f"{summary} It cannot judge 1.", timeout=60_000)
    card.get_by_text("Denied this one", exact=True).click()
    assert card.get_by_role("link").first.get_attribute("href") == url_of(Run(pk=runs[2]))
    page.locator("[name=rules-left]").fill("input.amount > 50")
    expect(card.get_by_text("The policy has changed since")).to_be_visible()
    assert tenant.row.tools.get().rules == []
