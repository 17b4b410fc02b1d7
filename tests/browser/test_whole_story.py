"""From an empty tenant to an approved call, with each person at their own pages."""

import pytest
from playwright.sync_api import expect

from tests.support.client import Client
from tests.support.pages import Visitor
from tests.support.scripts import script, use
from tests.support.sse import payloads

PASSWORD = "a long walk by the river"


def build_skill(page, url):
    """As the tenant's admin. Returns a key for the app."""
    page.goto("/admin/skills_app/tool/add/")
    page.locator("#id_name").fill("refund")
    page.locator("#id_description").fill("Returns money to a customer.")
    page.locator("#id_method").select_option("POST")
    page.locator("#id_url").fill(url)
    page.locator("[name=parameters-name]").fill("amount")
    page.locator("[name=parameters-type]").select_option("number")
    page.locator("#id_approval_rule").fill("input.amount > 100")
    save(page)
    page.goto("/admin/skills_app/skill/add/")
    page.locator("#id_name").fill("support")
    page.locator("#id_system_prompt").fill("Help customers with their orders.")
    page.locator("[name=tool_names][value=refund]").check()
    save(page)
    page.goto("/admin/sessions_app/apikey/add/")
    page.locator("#id_name").fill("shop")
    save(page)
    return page.locator("#secret").inner_text()


def save(page):
    with page.expect_navigation():
        page.locator("[name=_save]").click()
    expect(page.locator(".errorlist")).to_have_count(0)


def sign_in(page, user):
    user.set_password(PASSWORD)
    user.save()
    page.goto("/review/")
    page.locator("#id_username").fill(user.username)
    page.locator("#id_password").fill(PASSWORD)
    page.keyboard.press("Enter")


@pytest.mark.once
def test_an_admin_builds_a_gated_tool_and_a_reviewer_edits_and_approves_its_call(tenant, new_page):
    key = build_skill(new_page(Visitor.member(tenant, "admin").user), tenant.tool_url("refund"))
    page, reviewer = new_page(), Visitor.member(tenant, "reviewer").user
    sign_in(page, reviewer)
    expect(page.get_by_text("Nothing is waiting")).to_be_visible()

    app = Client(tenant.url, key, skills=["support"])
    run_id = app.queue(script(use("refund", amount=500), {"text": "Refunded."}), user_id="dana")
    with app.follow(run_id) as stream:
        expect(page).to_have_title("(1) Inbox · Relay")
        page.get_by_role("link", name="refund").click()
        expect(page.locator(".facts")).to_contain_text("input.amount > 100")
        page.get_by_role("link", name="Edit").click()
        page.get_by_label("amount").fill("50")
        assert tenant.tool_calls() == []
        page.get_by_role("button", name="Approve with changes").click()
        events = stream.finish()

    assert tenant.tool_bodies() == [{"amount": 50}]
    assert payloads(events, "approval_decided")[0]["input"] == {"amount": 50}
    assert payloads(events, "done")[0]["finish_reason"] == "stop"
    outcome = page.locator(".outcome")
    expect(outcome).to_contain_text(f"Approved with changes by {reviewer}")
    expect(outcome).to_contain_text("Refunded.")
