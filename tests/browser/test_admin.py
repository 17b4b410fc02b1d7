"""What the admin's scripts do: the playground, the table of parameters and the charts."""

import pytest
from playwright.sync_api import expect

from relay_site.admin.base.formatting import dollars
from relay_site.admin.base.rendering import url_of
from tests.support.pages import Visitor
from tests.support.scripts import script, use

pytestmark = pytest.mark.once

MARKUP = "<img src=x onerror=alert(1)>"


@pytest.fixture
def page(new_page, tenant):
    return new_page(Visitor.member(tenant).user)


def test_the_playground_shows_tokens_and_calls_as_they_come_and_as_text(tenant, page, gate):
    tenant.tool("pay", "POST")
    answer = {"words": 4, "hold": gate.name, "hold_after": 2}
    page.goto(url_of(tenant.row.skills.get(), "playground"))
    page.get_by_label("Message").fill(script(use("pay", to=MARKUP) | {"text": MARKUP}, answer))
    page.keyboard.press("Enter")
    review = page.get_by_role("link", name="Review this call")
    link, approval = review.get_attribute("href"), tenant.row.approvals.get()
    assert link == url_of(approval)
    tenant.admin.approve(approval.run_id)
    answers = page.locator(".markdown")
    expect(answers).to_have_text([MARKUP, "w0 w1"])
    gate.open()
    expect(answers).to_have_text([MARKUP, "w0 w1 w2 w3"])
    cost = tenant.admin.wait(approval.run_id)["usage"]["cost_usd"]
    expect(page.locator("#cost")).to_have_text(dollars(cost))
    expect(page.locator("#log img")).to_have_count(0)
    page.goto("/admin/")
    assert page.evaluate("() => Chart.getChart('runs').data.datasets[0].data.at(-1)") == 1


def test_parameters_are_added_and_removed_and_then_asked_for_in_a_test(tenant, page):
    page.goto("/admin/skills_app/tool/add/")
    page.fill("#id_name", "lookup")
    page.fill("#id_url", tenant.tool_url("lookup"))
    for name in ("dropped", "order"):
        page.locator("[name=parameters-name]").last.fill(name)
        page.get_by_role("button", name="Add a row").click()
    page.get_by_label("Remove this row").first.click()
    page.get_by_role("button", name="Save and continue editing").click()
    page.get_by_role("link", name="Test", exact=True).click()
    page.get_by_label("order").fill("A1")
    page.get_by_role("button", name="Run the test").click()
    expect(page.locator("#log .r-badge")).to_have_text("done")
    assert list(tenant.row.tools.get().input_schema["properties"]) == ["order"]
    assert "A1" in str(tenant.tool_calls())
