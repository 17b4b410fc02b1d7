"""Particular pages of the admin, used with two tabs, a double click or a reload."""

from functools import partial

import pytest
from playwright.sync_api import expect

from relay_site.admin.base.rendering import url_of
from tests.support.connectors import connect, tools_of
from tests.support.pages import Visitor
from tests.support.processes import ROOT
from tests.support.reviewing import PAYMENT, ask
from tests.support.waiting import at_once, until

pytestmark = pytest.mark.once


@pytest.fixture
def admin(tenant):
    return Visitor.member(tenant)


@pytest.fixture
def page(new_page, admin):
    return new_page(admin.user)


def press(page, name):
    with page.expect_navigation():
        page.get_by_role("button", name=name, exact=True).click()


def as_rendered(visitor, address, **changes):
    """Returns a function that posts the page's form with the token that the page holds."""
    values = visitor.get(address).form_values() | changes
    return partial(visitor.http.post, address, data=values)


def test_two_edits_of_a_tool_both_hold_and_a_clash_shows_the_other_value(tenant, page):
    tenant.tool("pay", headers={"Authorization": "old"})
    tool, other = tenant.row.tools.get(), page.context.new_page()
    for tab in (page, other):
        tab.goto(url_of(tool))
    other.get_by_label("Needs approval").select_option(label="Always")
    other.fill("[name=timeout_s]", "11")
    other.fill("[name=headers]", "Authorization: theirs")
    press(other, "Save")
    page.fill("[name=description]", "Mine.")
    page.fill("[name=timeout_s]", "22")
    press(page, "Save")
    expect(page.locator("#id_timeout_s_error")).to_contain_text("11")
    tool.refresh_from_db()
    assert (tool.timeout_s, tool.description) == (11, "The pay tool.")
    press(page, "Save")
    tool.refresh_from_db()
    assert (tool.requires_approval, tool.timeout_s, tool.description) == (True, 22, "Mine.")
    assert tool.headers == {"Authorization": "theirs"}


def test_a_secret_that_was_replaced_meanwhile_is_not_replaced_unseen(tenant, admin):
    tenant.tool("pay", headers={"Authorization": "old"})
    send = as_rendered(admin, url_of(tenant.row.tools.get()), headers="Authorization: mine")
    tenant.tool("pay", headers={"Authorization": "theirs"})
    reply = send()
    assert "while you had it open" in reply.text and "theirs" not in reply.text
    assert tenant.row.tools.get().headers == {"Authorization": "theirs"}


def test_a_restore_does_not_undo_a_version_that_its_page_never_showed(tenant, page):
    tenant.skill(prompt="Second.")
    page.goto(f"{url_of(tenant.row.skills.get(), 'versions')}?number=1")
    tenant.skill(prompt="Third.")
    press(page, "Restore")
    assert tenant.row.skills.get().system_prompt.endswith("Third.")
    press(page, "Restore")
    assert tenant.row.skills.get().system_prompt.endswith("Be helpful.")


def test_clicks_that_overlap_send_one_write_and_rotate_once(tenant, admin):
    tenant.tool("pay", "POST", requires_approval=False)
    send = as_rendered(admin, url_of(tenant.row.tools.get(), "test"))
    assert len({reply.headers["Location"] for reply in at_once(send, send, send)}) == 1
    tenant.admin.wait(tenant.row.runs.get().pk)
    assert len(tenant.tool_calls()) == 1

    tenant.save("agents", agent_id="remote", kind="connected")
    agent = tenant.row.agents.get()
    send = as_rendered(admin, url_of(agent, "rotate"))
    assert len({reply.text for reply in at_once(send, send, send)}) == 1
    assert tenant.row.agents.get().old_digest == agent.digest


def test_a_repeat_from_another_browser_is_not_given_the_first_reply(tenant, admin):
    address = "/admin/sessions_app/apikey/add/"
    values = admin.get(address).form_values() | {"name": "shop"}
    assert "rlk_" in admin.http.post(address, data=values).text
    for other in (Visitor(tenant.url), Visitor.member(tenant)):
        assert other.http.post(address, data=values).status_code == 403


@pytest.mark.parametrize("keeps_cookies", [True, False])
def test_joining_twice_signs_in(tenant, admin, keeps_cookies):
    link = admin.submit("/admin/sessions_app/invitation/add/", name="Ann", role="admin").secret
    ann, password = Visitor(tenant.url), "correct horse battery"
    send = as_rendered(ann, link, username=tenant.marker, password1=password, password2=password)
    cookies = list(ann.http.cookies.jar)
    send()
    if not keeps_cookies:  # The browser dropped the first reply before its headers came.
        ann.http.cookies.clear()
        for cookie in cookies:
            ann.http.cookies.jar.set_cookie(cookie)
    assert send().status_code == 302
    assert ann.get("/admin/").path == "/admin/"


def test_a_tab_keeps_its_tenant_when_another_tab_switches(tenant, outsider, admin, page):
    outsider.row.members.create(user=admin.user, role="auditor")
    tenant.chat.say("Ours")
    outsider.chat.say("Theirs")
    other = page.context.new_page()
    for tab, chosen in ((page, tenant), (other, outsider)):
        tab.goto("/admin/switch/")
        tab.locator("#content").get_by_role("button", name=chosen.slug).click()
        tab.get_by_role("link", name="Runs", exact=False).first.click()
    page.reload()
    page.fill("[name=q]", "rs")
    page.keyboard.press("Enter")
    page.wait_for_url("**q=rs*")
    with page.expect_download() as download:
        page.get_by_role("link", name="Export CSV").click()
    text = download.value.path().read_text()
    assert "Ours" in text and "Theirs" not in text
    # An address that names no tenant, such as one from before, opens in its row's tenant.
    page.goto(url_of(tenant.row.skills.get()))
    expect(page.get_by_title("Tenant")).to_have_text(tenant.slug)
    page.goto(url_of(outsider.row.skills.get()))
    expect(page.get_by_role("button", name="Save", exact=True)).to_have_count(0)


def test_ticks_outlast_opening_an_operation_and_do_not_undo_newer_ones(tenant, page):
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1")})
    spec = {"file": (ROOT / "tests/fuzz/pets.yaml").read_bytes()}
    tenant.admin.http.post("/v1/connectors/co/spec", files=spec).raise_for_status()
    page.goto(url_of(tenant.row.connectors.get(), "tools"))
    page.get_by_role("button", name="Untick shown").click()
    for name in ("co_adopt", "co_amend"):
        page.get_by_label(f"Use {name}", exact=True).check()
    page.get_by_role("link", name="co_adopt", exact=True).click()
    press(page, "Save")
    expect(page.get_by_role("status")).to_contain_text("not saved")
    expect(page.locator("[name=picked]:checked")).to_have_count(2)

    others = tenant.row.discoveredtools.exclude(name="co_amend").values_list("key", flat=True)
    tenant.save("connectors", id="co", config={"operations": list(others)})
    press(page, "Use the ticked")
    expect(page.get_by_text("while you had it open")).to_be_visible()
    press(page, "Use the ticked")
    assert set(tools_of(tenant)) == {"co_adopt"}


def test_a_new_token_is_the_one_in_use_after_a_mistake_elsewhere(tenant, page):
    auth = {"type": "bearer", "token": "old"}
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1"), "auth": auth})
    page.goto(url_of(tenant.row.connectors.get()))
    page.fill("[name=auth_token]", "new")
    for timeout in ("0", "5"):
        page.fill("[name=timeout_s]", timeout)
        press(page, "Save")
    assert tenant.row.connectors.get().config["auth"]["token"] == "new"


def test_a_tool_test_remembers_yes_and_no(tenant, page):
    flags = {name: {"type": "boolean"} for name in ("gift", "rush")}
    tenant.tool("order", input_schema={"type": "object", "properties": flags})
    page.goto(url_of(tenant.row.tools.get(), "test"))
    page.select_option("[name=input-gift]", "yes")
    page.select_option("[name=input-rush]", "no")
    press(page, "Run the test")
    assert [page.input_value(f"[name=input-{name}]") for name in flags] == ["yes", "no"]


def test_the_playground_outlasts_a_reload(tenant, page):
    page.goto(url_of(tenant.row.skills.get(), "playground"))
    page.get_by_label("As user").fill("ann")
    for count in (1, 2):  # The same words twice are two messages.
        page.get_by_label("Message").fill("Hello")
        page.keyboard.press("Enter")
        expect(page.get_by_role("link", name="timeline", exact=True)).to_have_count(count)
    page.get_by_label("Message").fill("Not sent yet")
    said, cost = page.locator(".bubble, .markdown").all_inner_texts(), page.inner_text("#cost")
    page.reload()
    expect(page.locator(".bubble, .markdown")).to_have_text(said)
    expect(page.locator("#cost")).to_have_text(cost)
    expect(page.get_by_label("As user")).to_have_value("ann")
    expect(page.get_by_label("Message")).to_have_value("Not sent yet")
    page.get_by_role("button", name="Send").click()
    until(lambda: tenant.row.runs.count() == 3)
    assert tenant.row.sessions.count() == 1
    page.get_by_role("link", name="New chat").click()
    expect(page.locator(".bubble, .markdown")).to_have_count(0)


@pytest.mark.parametrize("where", ["admin", "review"])
def test_a_comment_goes_with_a_rejection(tenant, page, where):
    tenant.tool("pay", "POST", input_schema=PAYMENT)
    approval = tenant.row.approvals.get(pk=ask(tenant).id)
    page.goto(url_of(approval) if where == "admin" else f"/review/{approval.pk}/")
    page.get_by_label("Comment").fill("Too much.")
    if where == "review":
        page.get_by_role("link", name="Reject").click()
    page.reload()
    press(page, "Reject")
    assert tenant.row.approvals.get().comment == "Too much."
