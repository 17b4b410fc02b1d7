"""A reader who follows docs/tutorial.md to the letter sees what it says they will see.

Every click, value, command and expected text comes from the page. Only its two ports are replaced.
Set SCREENSHOTS=1 to take the page's screenshots again.
"""

import contextlib
import os
import re
import subprocess
import sys

import pytest
from playwright.sync_api import expect

from tests.support.processes import ROOT, Process, clean_environment, free_port, listens
from tests.support.relay import Site
from tests.support.waiting import until

pytestmark = pytest.mark.once

TUTORIAL = (ROOT / "docs/tutorial.md").read_text()
TAKES_SCREENSHOTS = bool(os.environ.get("SCREENSHOTS"))
SHOP_PORT = 8099 if TAKES_SCREENSHOTS else free_port()


class Reader:
    """Each method with a pattern in STEPS does one kind of thing that the tutorial asks for."""

    STEPS = {
        "open": r"[Oo]pen\s<(http.*?)>",
        "sign_in": r"sign in as `(\w+)`",
        "save": r"Save it as `(.*?)`:\s+```python\n(.*?)```",
        "start": r"```sh\npython3 (.*?)\n```",
        "click": r"(?:[Cc]lick|then)\s\*\*(.*?)\*\*",
        "tick": r"tick \*\*(.*?)\*\*",
        "fill": r"\| Field \| Value \|\n[|-]+\n(.*?)\n\n",
        "fill_parameters": r"\| Name \| Type \|\n[|-]+\n(.*?)\n\n",
        "send": r"```text\n(.*?)\n```",
        "export": r"the line that starts with `(export .*?)`",
        "curl": r"```sh\n(curl .*?)```",
        "see_in_reply": r"(?:contains|the call under)\s`(.*?)`",
        "see_in_shop": r"terminal prints\s`(.*?)`",
        "see_no_more_in_shop": r"the shop prints nothing",
        "see": r"\n> (.*?)\n",
        "screenshot": r"!\[.*?\]\((.*?)\)",
    }

    def __init__(self, page, server, folder, processes):
        self.page, self.server, self.folder, self.processes = page, server, folder, processes
        self.refunds = []

    def follow(self, text):
        """Does the steps in the order of the text, and returns their kinds."""
        found = sorted(
            (match.start(), kind, match.groups())
            for kind, pattern in self.STEPS.items()
            for match in re.finditer(pattern, text, re.S)
        )
        for _, kind, arguments in found:
            getattr(self, kind)(*arguments)
        return {kind for _, kind, _ in found}

    def open(self, url):
        self.page.goto(url)

    def sign_in(self, name):
        self.page.get_by_label("Username").fill(name)
        self.page.locator("#id_password").fill(re.search(rf"{name} / (\S+)", self.server.output)[1])
        with self.page.expect_navigation():
            self.page.keyboard.press("Enter")

    def save(self, name, code):
        (self.folder / name).write_text(code)

    def start(self, name):
        self.shop = self.processes.enter_context(Process([sys.executable, name], cwd=self.folder))
        until(lambda: listens(SHOP_PORT), "the shop to start")

    def click(self, label):
        name = re.compile(rf"^(\w+ )?{re.escape(label)}\b")  # an icon's name may come first
        found = self.page.get_by_role("link", name=name).or_(
            self.page.get_by_role("button", name=name)
        )
        found.first.click()
        self.page.wait_for_load_state()
        expect(self.page.locator(".errorlist")).to_have_count(0)

    def tick(self, label):
        self.page.get_by_role("checkbox", name=label, exact=True).check()

    def fill(self, table):
        for label, value in rows_of(table):
            field = self.page.get_by_label(re.compile(rf"^\s*{label}\s*\*?\s*$")).first
            is_list = field.evaluate("field => field.tagName") == "SELECT"
            (field.select_option if is_list else field.fill)(value)

    def fill_parameters(self, table):
        for index, (name, kind) in enumerate(rows_of(table)):
            if index:
                self.page.get_by_role("button", name="Add a row").click()
            self.page.locator("[name=parameters-name]").nth(index).fill(name)
            self.page.locator("[name=parameters-type]").nth(index).select_option(kind)

    def send(self, message):
        self.page.get_by_label("Message").fill(message)
        self.page.keyboard.press("Enter")

    def export(self, start):
        self.exported = re.search(rf"{start}.*", self.server.output)[0]

    def curl(self, command):
        script = f"{self.exported}\n{command}"
        self.reply = subprocess.check_output(
            ["sh", "-c", script], env=clean_environment(), text=True
        )

    def see_in_reply(self, text):
        assert text in self.reply

    def see_in_shop(self, line):
        self.refunds.append(line)
        until(lambda: line in self.shop.output, f"the shop to print {line}")
        self.see_no_more_in_shop()

    def see_no_more_in_shop(self):
        assert re.findall("Refunded.*", self.shop.output) == self.refunds

    def see(self, text):
        expect(self.page.get_by_text(text).first).to_be_visible()

    def screenshot(self, path):
        if TAKES_SCREENSHOTS:
            self.page.screenshot(path=ROOT / "docs" / path)


def rows_of(table):
    return [[cell.strip(" `") for cell in row.split("|")[1:-1]] for row in table.splitlines()]


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """What the tutorial's `make` command starts, with this Python and no model's key."""
    [target] = re.findall(r"```sh\nmake (\w+)\n```", TUTORIAL)
    recipe = subprocess.check_output(["make", "--dry-run", target, "ARGS="], cwd=ROOT, text=True)
    options = re.search(r"manage\.py serve (.*)", recipe)[1].split()
    with Site(tmp_path_factory.mktemp("tutorial")).server(*options) as running:
        yield running


def test_the_demo_page_leads_a_newcomer_through_a_transfer(server, page, violations):
    address = server.url + re.search(r"http\S+(/demo/\w+)$", server.output, re.M)[1]
    for wrong in (f"{server.url}/demo/", f"{address}0"):
        assert page.request.get(wrong).status == 403
    assert page.request.post(f"{address}0/token").status == 403
    grant = page.request.post(f"{address}/token", data={"user_id": "bob"}).json()
    assert (grant["user_id"], grant["scopes"]) == ("ada", ["chat"])

    page.goto(address)
    page.get_by_role("button", name="Transfer $600").click()
    page.get_by_role("button", name="Confirm").click()
    expect(page.get_by_role("group", name="Waiting for our staff")).to_be_visible()
    expect(page.locator(".guide [aria-current]")).to_contain_text("Approve it as staff")
    assert violations(page) == []
    with page.expect_popup() as opened:
        page.get_by_role("link", name="Open the reviewers' inbox").click()
    staff = Reader(opened.value, server, None, None)
    staff.sign_in("admin")
    staff.click("transfer_funds")
    staff.click("Approve")
    expect(page.locator(".markdown")).to_contain_text("I moved $600.00.")


def test_every_step_of_the_tutorial_works_as_written(server, page, tmp_path):
    steps = TUTORIAL[TUTORIAL.index("## 1.") : TUTORIAL.index("## If something goes wrong")]
    steps = steps.replace("http://localhost:3001", server.url).replace("8099", str(SHOP_PORT))
    with contextlib.ExitStack() as processes:
        reader = Reader(page, server, tmp_path, processes)
        assert reader.follow(steps) == set(Reader.STEPS)
        reader.see_no_more_in_shop()
