"""Every form and page of the admin, used with two tabs, a double click or a mistake.

The pages are found from the admin's routes, so a new page is covered without being listed here.
"""

import re
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect

from relay_site.admin.base.rendering import url_of
from sessions_app.models import ApiKey, Tenant
from skills_app.models import Connector
from skills_app.tools.connectors.base import connector_types
from tests.admin.conftest import admin, operator, pause
from tests.admin.samples import addresses, rows
from tests.support.connectors import connect
from tests.support.pages import value_of
from tests.support.processes import ROOT

__all__ = ["admin", "operator", "pause", "rows"]  # fixtures

# Each test opens dozens of pages, which takes minutes on a busy machine.
pytestmark = [pytest.mark.once, pytest.mark.timeout(600)]

FORM = "#content form[method=post]"
TEXTS = "textarea, input:is([type=text], [type=password], [type=email], [type=url])"
TEXTS_TO_TRY = ("7", "Europe/Paris", "a@b.example", "http://127.0.0.1:9")
# A change on these pages would reach the tenants of other tests.
SHARED = re.compile("default-models|operator|installation")
SECRET = re.compile(r'id="secret">([^<]+)')
ADDS = re.compile("/(add|case)/")
PHONE = {"width": 390, "height": 800}

VALUES_OF = "(form, name) => new FormData(form).getAll(name)"
# Sends the form as a first click does, whose reply the browser drops when the second click comes.
FIRST_CLICK = """async (button) => {
  const body = new URLSearchParams(new FormData(button.form, button));
  const reply = await fetch(button.form.getAttribute("action") ?? "", {
    method: "POST", body, redirect: "manual",
  });
  return reply.text();
}"""


@pytest.fixture
def furnished(tenant):
    """Rows that can be saved as they are, where a made-up sample could not."""
    tenant.save("agents", agent_id="remote", kind="connected")
    tenant.save("webhooks", name="hook", url=tenant.tool_url("hook"))
    tenant.save("embedding-endpoints", base_url=tenant.tool_url("v1"), model="small")
    tenant.save("transcription-endpoints", base_url=tenant.tool_url("v1"), model="small")
    connect(tenant, "http", {"baseUrl": tenant.tool_url("v1")})
    spec = {"file": (ROOT / "tests/fuzz/pets.yaml").read_bytes()}
    tenant.admin.http.post("/v1/connectors/co/spec", files=spec).raise_for_status()


@pytest.fixture
def pages(tenant, furnished, rows, operator):
    """Each page as the operator sees it inside the tenant, by its address."""
    operator.post("/admin/switch/", _tenant=tenant.row.pk)
    tenant.row.members.create(user=operator.user, role="admin")
    for model, row in rows.items():  # A test button must reach only the stand-in.
        for field in model._meta.concrete_fields:
            if field.name == "issuer" or "example.com" in str(getattr(row, field.attname)):
                model.objects.filter(pk=row.pk).update(**{field.name: tenant.tool_url("any")})
    connector = tenant.row.connectors.get(slug="co")
    everything = (
        *addresses(rows),
        *(f"{url_of(Connector, 'add')}?type={type}" for type in connector_types()),
        f"{url_of(connector, 'tool')}?name=co_adopt",
    )
    found = {
        each: operator.get(each, follow=False) for each in everything if not SHARED.search(each)
    }
    return {
        address: page
        for address, page in found.items()
        if page.status == 200 and page.soup.select("#content")
    }


@pytest.fixture
def page(new_page, operator, tenant):
    page = new_page(operator.user)
    page.goto("/admin/switch/")
    page.locator(f"#content button[value='{tenant.row.pk}']").click()
    return page


def editing(pages, *, adding):
    """The pages that have a Save button."""
    return {
        address: page
        for address, page in pages.items()
        if "Save" in page.texts("button") and (adding or not ADDS.search(address))
    }


def save(page):
    with page.expect_navigation():
        page.get_by_role("button", name="Save", exact=True).click()


def change_something(visitor, address):
    """Saves a new value in one of the form's fields. Returns its name, and its values now."""
    opened = visitor.get(address)
    values = opened.form_values()
    controls = opened.soup.select(f"{FORM} [name]:not([disabled], [type=hidden], [type=password])")
    for control in sorted(controls, key=lambda each: each.get("type") == "checkbox"):
        name, old = control["name"], value_of(control)
        if control.get("type") == "checkbox":
            tries = [[] if old else [control.get("value", "on")]]
        else:
            options = [each["value"] for each in control.select("option")] or TEXTS_TO_TRY
            tries = [[each] for each in options if each != old]
        for new in tries:
            if (
                visitor.post(address, follow=False, **values | {name: new}, _warned="yes").status
                == 302
            ):
                return name, visitor.get(address).form_values().get(name, [])
    raise AssertionError(f"This test could change no field of {address}")


def test_a_stale_form_undoes_nothing_and_saves_once_the_conflict_was_shown(pages, page, operator):
    forms = editing(pages, adding=False)
    assert len(forms) > 12
    for address in forms:
        page.goto(address)
        name, newer = change_something(operator, address)
        save(page)
        assert "while you had it open" in page.inner_text("body"), address
        assert page.locator(FORM).evaluate(VALUES_OF, name) == newer, address
        save(page)
        assert "while you had it open" not in page.inner_text("body"), address
        assert operator.get(address).form_values().get(name, []) == newer, address


def effects(tenant):
    """All that a form could add to or change in the tenant, apart from what a run then does."""
    row = Tenant.objects.get(pk=tenant.row.pk)
    added = (row.changes, row.runs, row.deliveries.filter(event="ping"))
    return row.revision, [each.count() for each in added]


def click_twice(visitor, tenant, address):
    """Posts the page's form twice, as a double click does. Returns the secret that it shows."""
    shown = visitor.get(address, follow=False)
    buttons = f"[name=_save], {FORM}:not([id]) button:not([type=button], [disabled])"
    if not (button := shown.soup.select_one(buttons)):  # It was deleted, or a script sends it.
        return None
    form = shown.soup.find(id=button["form"]) if button.get("form") else button.find_parent("form")
    values = shown.form_values(form)
    if button.get("name"):
        values[button["name"]] = button.get("value", "")
    if "/add/" in address and "name" in values:
        values["name"] = "doubled"
    action = shown.response.url.join(form.get("action", ""))
    first = visitor.http.post(action, data=values)
    before = effects(tenant)
    second = visitor.http.post(action, data=values)
    assert second.status_code < 400 and effects(tenant) == before, address
    assert second.headers.get("Location") == first.headers.get("Location"), address
    assert SECRET.findall(second.text) == SECRET.findall(first.text), address
    return SECRET.search(second.text)


def test_a_second_click_has_no_effect_and_shows_the_first_ones_page(tenant, pages, page, operator):
    page.goto(url_of(ApiKey, "add"))
    page.fill("[name=name]", "clicked")
    first = page.locator("[name=_save]").evaluate(FIRST_CLICK)
    save(page)
    assert page.inner_text("#secret") == SECRET.search(first)[1]
    # The server tells a repeat by its token and values, so the other forms need no browser.
    forms = [address for address, each in pages.items() if each.soup.select(FORM)]
    last = re.compile("/(delete|erase|revoke|cancel)")
    forms.sort(key=lambda each: bool(last.search(each)))
    secrets = [address for address in forms if click_twice(operator, tenant, address)]
    assert len(secrets) >= 5, secrets


def test_what_was_typed_outlasts_a_reload_and_a_refusal(pages, page):
    for address in editing(pages, adding=True):
        page.goto(address)
        controls = (
            page.locator(FORM).locator(TEXTS).locator("visible=true").locator(":scope:enabled")
        )
        if not controls.count():
            continue
        # The null character is refused by every field, so the form always comes back.
        type_in = """(all) => all.map((each, at) => {
          each.value = `typed${at}${at ? "" : "\\0"}`;
          each.dispatchEvent(new Event("input", { bubbles: true }));
          return [each.name, `typed${at}`, each.type == "password" || each.autocomplete == "off"];
        })"""
        values = "(all) => all.map((each) => each.value.slice(0, 20).replace(/\\W$/, ''))"
        typed = controls.evaluate_all(type_in)
        page.reload()
        kept = controls.evaluate_all(values)
        for name, text, is_secret in typed:
            assert (text in kept) != is_secret, (address, name)
        if any(is_secret for *_, is_secret in typed):
            expect(page.get_by_role("status")).to_contain_text("again")
        typed = controls.evaluate_all(type_in)
        save(page)
        assert {text for _, text, _ in typed} <= set(controls.evaluate_all(values)), address


def test_every_page_names_its_tenant_in_its_header_links_and_forms(tenant, pages, page):
    own, kinds = [str(tenant.row.pk)], {}
    for address, shown in pages.items():
        # A link with a host is one to pass on to other people.
        for link in shown.soup.select("a[href]:not([href^='#'], [href^=http], [href^='/review/'])"):
            if not link["href"].startswith("/") or link["href"].startswith("/admin/"):
                assert parse_qs(urlsplit(link["href"]).query).get("_tenant") == own, (address, link)
        for form in shown.soup.select("form"):
            assert [form.select_one("input[name=_tenant]")["value"]] == own, address
        assert shown.texts("#header-inner [title=Tenant]") == [tenant.marker], address
        kinds[re.sub(r"^/admin/\w+/\w+/([^/]+/(?=.))?", "", shown.path)] = address
    page.set_viewport_size(PHONE)
    for address in kinds.values():  # One page of each kind: a list, a form, each tab, and so on.
        page.goto(address)
        expect(page.locator("#header-inner [title=Tenant]")).to_be_in_viewport(ratio=1)
