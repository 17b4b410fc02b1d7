"""A headless Chromium that all browser tests share, and pages in it.

A test fails if one of its pages throws, breaks the Content-Security-Policy, opens a dialog or asks
another host for anything.
"""

import shutil

import pytest
from axe_playwright_python.sync_playwright import Axe
from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import DEADLINE

# The headless shell comes first, because it needs half the CPU of the whole browser.
PROGRAMS = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
FEATURES_OFF = (
    # Each would start a renderer, or a new frame, for every window or page that a test opens.
    *("WebUIOmniboxPopup", "WebUIOmniboxAimPopup", "SpareRendererForSitePerProcess"),
    "RenderDocument",
    # The flag replaces Playwright's own, which keeps these from the network and from holding input.
    *("AimEnabled", "HttpsUpgrades", "NetworkTimeServiceQuerying", "OptimizationHints"),
    *("PreconnectToSearch", "PaintHolding"),
)
FLAGS = ["--disable-gpu", "--disable-quic", f"--disable-features={','.join(FEATURES_OFF)}"]
DESKTOP = {"width": 1280, "height": 800}

# Only the findings leave the page: Playwright is slow to carry over all of axe's report.
FIND_VIOLATIONS = """async () => (await axe.run({ resultTypes: ["violations"] })).violations
  .filter(({ impact }) => ["serious", "critical"].includes(impact))
  .map(({ id, nodes }) => [id, nodes.map((node) => node.html)])"""

expect.set_options(timeout=DEADLINE * 1000)


@pytest.fixture(scope="package")
def browser():
    if not (program := next(filter(None, map(shutil.which, PROGRAMS)), None)):
        pytest.skip("The browser tests need Chromium on PATH.")
    with pytest.MonkeyPatch.context() as patch, sync_playwright() as playwright:
        # Playwright keeps an event loop in this thread, which Django takes for asynchronous code.
        patch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", "true")
        with playwright.chromium.launch(executable_path=program, args=FLAGS) as running:
            yield running


@pytest.fixture
def new_page(browser, server):
    """Makes pages on the shared server, each with cookies of its own, signed in as `user`.

    `host` is a second origin that they may ask. `options` are those of a Playwright context,
    such as `viewport` and `color_scheme`.
    """
    contexts, faults = [], []

    def make(user=None, host=None, **options):
        context = browser.new_context(**{"base_url": server.url, "viewport": DESKTOP, **options})
        contexts.append(context)
        context.set_default_timeout(DEADLINE * 1000)
        note_faults(context, (server.url, host or server.url), faults)
        if user:
            context.add_cookies([{**session_cookie(user), "url": server.url}])
        return context.new_page()

    yield make
    for context in contexts:
        context.close()
    assert faults == []


@pytest.fixture
def page(new_page):
    """A page on which nobody is signed in."""
    return new_page()


@pytest.fixture(scope="session")
def violations():
    """Gives what axe finds serious or critical on a page."""
    load_axe = f"() => {{ {Axe().axe_script} \n}}"

    def find(page):
        page.evaluate(load_axe)
        return page.evaluate(FIND_VIOLATIONS)

    return find


def note_faults(context, origins, faults):
    def on_console(message):
        if "Content Security Policy" in message.text:
            faults.append(message.text)

    def on_request(request):
        if not request.url.startswith((*(f"{each}/" for each in origins), "data:", "blob:")):
            faults.append(f"A request for {request.url}")

    def on_dialog(dialog):
        faults.append(f"A dialog: {dialog.message}")
        dialog.dismiss()

    context.on("weberror", lambda thrown: faults.append(str(thrown.error)))
    context.on("console", on_console)
    context.on("request", on_request)
    context.on("dialog", on_dialog)


def session_cookie(user):
    """Signs in without the form, whose password check is slow on purpose."""
    from django.conf import settings
    from django.test import Client

    client = Client()
    client.force_login(user)
    name = settings.SESSION_COOKIE_NAME
    return {"name": name, "value": client.cookies[name].value}
