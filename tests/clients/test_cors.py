"""A web page may call the API only as an app that lists its origin."""

import pytest

from tests.support.client import Client, ok, refusal
from tests.support.pages import Visitor

ALLOW = "Access-Control-Allow-Origin"


@pytest.fixture
def origin(tenant):
    return f"https://{tenant.marker}.example"


def preflight(tenant, origin):
    headers = {
        "Origin": origin,
        "Access-Control-Request-Method": "POST",
        "Access-Control-Request-Headers": "authorization,content-type",
    }
    return Client(tenant.url, None).request("OPTIONS", "/v1/ui/chat", headers=headers)


def test_it_is_closed_by_default(tenant, origin):
    for response in preflight(tenant, origin), tenant.chat.send("Hi", headers={"Origin": origin}):
        assert refusal(response) == (403, "forbidden")
        assert ALLOW not in response.headers
    assert tenant.model_requests() == []


def test_a_listed_page_can_read_replies_streams_and_refusals(tenant, origin, mint):
    tenant.save("apps", name="default", allowed_origins=[origin])
    asked = preflight(tenant, origin)
    assert (asked.status_code, asked.headers[ALLOW]) == (204, origin)
    assert "authorization" in asked.headers["Access-Control-Allow-Headers"]
    browser, headers = mint(), {"Origin": origin}
    responses = [
        browser.send("Hello", headers=headers),
        browser.send("Hello", headers=headers, stream=True),
        browser.send("", headers=headers),
        Client(tenant.url, "rlc_expired").send("Hello", headers=headers),
        browser.get("/v1/nowhere", headers=headers),
    ]
    assert [each.status_code for each in responses] == [200, 200, 400, 401, 404]
    for response in responses:
        response.read()
        assert (response.headers[ALLOW], response.headers["Vary"]) == (origin, "Origin")
        assert "Access-Control-Allow-Credentials" not in response.headers


def test_one_apps_list_opens_no_other_app_or_tenant(tenant, outsider, origin):
    tenant.save("apps", name="web", allowed_origins=[origin])
    assert tenant.key(app="web").send("Hello", headers={"Origin": origin}).is_success
    for caller in tenant.chat, outsider.chat:
        response = caller.send("Hello", headers={"Origin": origin})
        assert refusal(response) == (403, "forbidden")
        assert ALLOW not in response.headers
    for near in f"{origin}.evil.example", origin[:-1], f"{origin}:8443", "null", "%":
        assert ALLOW not in preflight(tenant, near).headers


def test_relays_own_pages_need_no_listing(tenant):
    assert tenant.chat.send("Hello", headers={"Origin": tenant.url}).is_success


def test_what_no_browser_would_send_cannot_be_listed(tenant):
    for bad in "*", "null", "a.example", "https://a.example/", "https://A.example", "https://a:443":
        response = tenant.admin.post("/v1/apps", {"name": "default", "allowed_origins": [bad]})
        assert refusal(response) == (400, "invalid_body")
        assert "is not an origin" in response.json()["error"]["details"]["allowed_origins"][0]


def test_only_an_app_that_never_had_a_key_can_be_deleted(tenant):
    spare, used = tenant.save("apps", name="spare"), tenant.save("apps", name="default")
    ok(tenant.admin.delete(f"/v1/apps/{spare['id']}"), 204)
    assert refusal(tenant.admin.delete(f"/v1/apps/{used['id']}")) == (400, "invalid_body")


def test_the_admin_opens_and_closes_an_origin(tenant, origin):
    admin = Visitor.member(tenant)
    page = f"/admin/sessions_app/app/{tenant.row.apps.get(name='default').pk}/change/"
    assert "is not an origin" in admin.submit(page, allowed_origins="*").errors["allowed_origins"]
    admin.submit(page, allowed_origins=f"http://localhost:5173\r\n{origin}")
    assert tenant.chat.send("Hello", headers={"Origin": origin}).headers[ALLOW] == origin
    admin.submit(page, allowed_origins="")
    assert refusal(tenant.chat.send("Hello", headers={"Origin": origin})) == (403, "forbidden")
