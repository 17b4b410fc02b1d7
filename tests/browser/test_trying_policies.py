"""An admin tries a tool that needs an end user's claims, token and confirmation."""

import pytest
from playwright.sync_api import expect

from relay_site.admin.base.rendering import url_of
from tests.support.pages import Visitor
from tests.support.policies import CONFIRM, REFUND, refund_tool, until_paid
from tests.support.scripts import script, use

pytestmark = pytest.mark.once

TOKEN = "anns-own-token"


@pytest.fixture
def page(new_page, tenant):
    properties = {"amount": {"type": "number"}, "customer_id": {"type": "string"}}
    schema = REFUND | {"properties": properties, "required": list(properties)}
    bind = {"customer_id": "claims.account"}
    refund_tool(tenant, input_schema=schema, bind=bind, rules=[CONFIRM], user_token="shop")
    return new_page(Visitor.member(tenant).user)


def act_as_ann(page):
    page.get_by_label("Claims").fill('{"account": "a1"}')
    page.get_by_label("The user's shop token").fill(TOKEN)


def check_was_paid_as_ann(tenant, page):
    until_paid(tenant, 1)
    assert tenant.tool_bodies() == [{"amount": 60, "customer_id": "a1"}]
    assert tenant.tool_calls()[0]["headers"]["authorization"] == f"Bearer {TOKEN}"
    assert TOKEN not in page.content() + page.evaluate("JSON.stringify(sessionStorage)")


def test_the_playground_takes_claims_a_token_and_the_users_answer(tenant, page):
    page.goto(url_of(tenant.row.skills.get(), "playground"))
    act_as_ann(page)
    for amount, answer in ((70, "Decline"), (60, "Confirm")):
        page.get_by_label("Message").fill(script(use("refund", amount=amount)))
        page.keyboard.press("Enter")
        page.get_by_role("button", name=answer).click()
        expect(page.get_by_role("button", name=answer)).to_have_count(0)
    check_was_paid_as_ann(tenant, page)


def test_a_tools_test_takes_them_too_and_asks_for_no_bound_value(tenant, page):
    page.goto(url_of(tenant.row.tools.get(), "test"))
    expect(page.get_by_label("customer_id")).to_have_count(0)
    page.get_by_label("amount").fill("60")
    page.get_by_label("Claims").fill("[1]")
    page.get_by_role("button", name="Run the test").click()
    expect(page.get_by_text("This must be an object.")).to_be_visible()

    act_as_ann(page)
    page.get_by_role("button", name="Run the test").click()
    expect(confirm := page.get_by_role("button", name="Confirm")).to_be_visible()
    run = tenant.row.runs.get()
    other = Visitor.member(tenant).post(url_of(run, "token"))
    assert other.status == 404
    confirm.click()

    check_was_paid_as_ann(tenant, page)
