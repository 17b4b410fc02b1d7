"""Signing in on a phone: through oidc-provider, with a code, and with a virtual passkey."""

import pytest
from playwright.sync_api import expect

from tests.browser.conftest import note_faults
from tests.sign_in.conftest import node, provider
from tests.support.pages import Visitor
from tests.support.reviewing import ask
from tests.support.sign_in import PASSWORD, PROVIDER_FORM, code_of

__all__ = ["node", "provider"]

pytestmark = pytest.mark.once

PASSKEY_DEVICE = {
    "protocol": "ctap2",
    "transport": "internal",
    "hasResidentKey": True,
    "hasUserVerification": True,
    "isUserVerified": True,
}


@pytest.fixture
def phone(browser, server, provider):
    """It opens Relay as localhost, which passkeys need and which is not the provider's site."""
    origin, faults = f"http://localhost:{server.port}", []
    with browser.new_context(base_url=origin, viewport={"width": 390, "height": 800}) as context:
        note_faults(context, [origin], faults)
        yield context.new_page()
    assert [
        each for each in faults if not each.startswith(f"A request for {provider.issuer}/")
    ] == []


@pytest.fixture
def shows(phone, violations):
    """Waits for a page by its heading, and checks that it fits and is accessible."""

    def check(heading):
        expect(phone.get_by_role("heading", name=heading).first).to_be_visible()
        phone.wait_for_load_state()
        assert phone.evaluate("document.documentElement.scrollWidth") <= 390, heading
        assert violations(phone) == [], heading

    return check


def press(page, name):
    named = {"name": name, "exact": True}
    page.get_by_role("button", **named).or_(page.get_by_role("link", **named)).click()


def enter_password(page, user):
    page.get_by_label("Username").fill(user.username)
    page.get_by_label("Password").fill(PASSWORD)
    press(page, "Sign in")


def test_an_admin_sets_up_a_provider_and_a_reviewer_comes_in_through_it(
    tenant, phone, shows, provider
):
    tenant.tool("pay", "POST")
    call, boss = ask(tenant), Visitor.member(tenant, password=PASSWORD).user
    phone.goto(PROVIDER_FORM)
    enter_password(phone, boss)
    redirect_uri = phone.get_by_text("redirect URI").inner_text().split()[-1]
    for name, value in provider.register(redirect_uri).items():
        phone.locator(f"#id_{name}").fill(value)
    press(phone, "Save")
    expect(phone.get_by_text("was added successfully")).to_be_visible()
    phone.goto("/admin/skills_app/groupmapping/add/")
    phone.get_by_label("Provider's group").fill("finance")
    press(phone, "Save")
    expect(phone.get_by_text("was added successfully")).to_be_visible()

    phone.goto("/admin/account/")
    press(phone, "Link Okta")
    shows("Single sign-on")
    press(phone, "Link Okta")
    phone.get_by_label("Subject").fill(provider.person())
    press(phone, "Enter")
    shows("Your account")
    phone.goto("/admin/sign-in/")
    phone.get_by_label("Members sign in").select_option(label="Only through Okta")
    press(phone, "Save")
    expect(phone.get_by_text("Saved.")).to_be_visible()

    phone.context.clear_cookies()
    phone.goto(call.path)
    shows("Sign in")
    press(phone, "Sign in with your tenant's provider")
    phone.get_by_label("Tenant").fill(tenant.slug.upper())
    press(phone, "Continue")
    press(phone, "Sign in with Okta")
    phone.get_by_label("Subject").fill(provider.person("finance"))
    press(phone, "Enter")
    expect(phone).to_have_url(call.path)
    expect(phone.get_by_role("button", name="Approve")).to_be_visible()


def test_a_passkey_and_an_app_as_second_factors_and_the_passkey_alone(tenant, phone, shows):
    tenant.configure(requires_second_factor=True)
    user = Visitor.member(tenant, "reviewer", password=PASSWORD).user
    device = phone.context.new_cdp_session(phone)
    device.send("WebAuthn.enable")
    device.send("WebAuthn.addVirtualAuthenticator", {"options": PASSKEY_DEVICE})
    phone.goto("/review/history/")
    press(phone, "Use a passkey")
    expect(phone.get_by_text("No passkey was used")).to_be_visible()
    enter_password(phone, user)
    shows("Your account")

    press(phone, "Add a passkey")
    shows("Add a passkey")
    phone.get_by_label("Name").fill("<b>Phone</b>")
    phone.get_by_label("Name").press("Enter")
    shows("Your recovery codes")
    press(phone, "Done")
    press(phone, "Add an authenticator app")
    shows("Add an authenticator app")
    phone.get_by_label("Authenticator code").fill(code_of(key := phone.inner_text("#secret")))
    press(phone, "Add")
    shows("Your account")
    expect(phone.get_by_text("<b>Phone</b>")).to_be_visible()

    for password, code in ((True, True), (True, False), (False, False)):
        phone.goto("about:blank")  # A review page would reload itself on losing its session.
        phone.context.clear_cookies()
        phone.goto("/review/history/")
        if password:
            enter_password(phone, user)
            shows("Second step")
        if code:
            phone.get_by_label("Code").fill(code_of(key))
        press(phone, "Sign in" if code else "Use a passkey")
        expect(phone).to_have_url("/review/history/")

    phone.goto("/admin/account/confirm/passkey/?next=/admin/account/")
    shows("Confirm that it is you")
    press(phone, "Use a passkey")
    press(phone, "Remove <b>Phone</b>")
    shows("Remove a passkey")
    press(phone, "Remove")
    expect(phone.get_by_text("A passkey was removed.")).to_be_visible()
    press(phone, "Sign out")
    press(phone, "Use a passkey")
    expect(phone.get_by_text("This was not accepted")).to_be_visible()
