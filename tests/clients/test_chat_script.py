"""The script of <relay-chat>, as a browser gets it."""

import httpx
import pytest

from relay_site.admin.base.rendering import url_of
from relay_site.chat.script import BUNDLE
from tests.support.pages import Visitor

pytestmark = pytest.mark.once


def test_the_script_is_small_and_any_page_may_load_it(server):
    with httpx.Client(base_url=server.url, trust_env=False) as browser:
        sent = browser.get("/relay-chat.js", headers={"Accept-Encoding": "gzip"})
        plain = browser.get("/relay-chat.js", headers={"Accept-Encoding": "identity"})
        again = browser.get("/relay-chat.js", headers={"If-None-Match": sent.headers["ETag"]})
    assert sent.num_bytes_downloaded < 60_000 < plain.num_bytes_downloaded
    assert sent.content == plain.content == BUNDLE.read_bytes()
    assert again.status_code == 304
    assert {each.headers["Access-Control-Allow-Origin"] for each in (sent, again)} == {"*"}


def test_without_the_demo_there_is_no_demo_page(tenant):
    for method, path in (("GET", "/demo/"), ("GET", "/demo/a"), ("POST", "/demo/a/token")):
        assert tenant.chat.request(method, path).status_code == 404


def test_a_skills_page_has_its_snippet(tenant):
    page = Visitor.member(tenant).get(url_of(tenant.row.skills.get(), "embed"))
    assert f'src="{tenant.url}/relay-chat.js"' in page.texts("#snippet")[0]
    assert '"skills": ["helper"]' in page.texts("#minting")[0]
