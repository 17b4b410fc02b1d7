"""Connectors sign in with OAuth, against the MCP SDK's own authorization server."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import pytest
from django.db import connection
from django.utils import timezone

from skills_app.models import OAuthGrant
from skills_app.tools.oauth.connecting import CONSENT_TIME
from tests.connectors.oauth_server import CLIENT_ID, CLIENT_SECRET
from tests.support.client import ok, refusal
from tests.support.connectors import act, call, connect, error_of, tools_of
from tests.support.pages import Visitor
from tests.support.scripts import script, together, use
from tests.support.waiting import until

TYPED = {"clientId": CLIENT_ID, "clientSecret": CLIENT_SECRET}
RESOURCE = "/.well-known/oauth-protected-resource/api"
SERVER = "/.well-known/oauth-authorization-server"
CREDENTIALS = {"type": "client_credentials"}
NOTE = {"tokens": ["[secret]"]}


class Authority:
    """Steers the authorization server, and plays an admin's part in the flow."""

    def __init__(self, remote):
        self.url, self.http = remote.url, remote.http
        self.http.put("/oauth/state", json={})

    def set(self, **options):
        self.http.patch("/oauth/state", json=options)

    def seen(self, what):
        return self.http.get("/oauth/state").json()[what]

    def renewals(self):
        return sum(each["grant_type"] == "refresh_token" for each in self.seen("grants"))

    def add(self, tenant, type="mcp", /, **auth):
        config = (
            {"url": f"{self.url}/secure/mcp"} if type == "mcp" else {"baseUrl": f"{self.url}/api"}
        )
        config["auth"] = {"type": "oauth"} | auth
        saved = connect(tenant, type, config, requires_approval=False)
        self.page = f"/admin/skills_app/connector/{tenant.row.connectors.get().pk}"
        self.admin = Visitor.member(tenant)
        self.set(redirect_uri=f"{tenant.url}{self.page}/callback/")
        return saved

    def press(self, action="connect"):
        return self.admin.post(f"{self.page}/connect/", action=action)

    def consent(self, allow="yes"):
        """The URL to which the admin is sent back."""
        asked = self.press().response.headers["Refresh"].partition("url=")[2]
        page = self.http.get(asked).headers["location"]
        return self.http.get(f"{page}&allow={allow}").headers["location"]

    def connected(self, tenant, type="mcp", /, **auth):
        self.add(tenant, type, **auth)
        assert "Connected." in self.admin.get(self.consent())


@pytest.fixture
def authority(remote):
    return Authority(remote)


def state_of(tenant):
    return ok(tenant.admin.get("/v1/connectors/co"))["oauth"]["state"]


def grant_of(tenant):
    return OAuthGrant.objects.filter(tenant=tenant.row)


def age(tenant, *moments):
    tokens = grant_of(tenant).get().tokens
    grant_of(tenant).update(tokens=tokens | dict.fromkeys(moments, time.time() - 1))


def test_connect_discovers_and_registers_and_disconnect_revokes(tenant, authority):
    saved = authority.add(tenant)
    assert saved["oauth"]["state"] == "needs_connecting" and "Connect" in saved["check"]["message"]
    page = authority.admin.get(authority.consent())
    assert state_of(tenant) == "connected" and set(tools_of(tenant)) == {"co_note"}
    assert call(tenant, "co_note")["output"] == NOTE
    assert authority.seen("grants")[0]["resource"] == f"{authority.url}/secure/mcp"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT * FROM {OAuthGrant._meta.db_table}")
        shown = [cursor.fetchall(), page.response.text, tenant.admin.get("/v1/connectors").text]
    assert len(live := authority.seen("live")) == 2 and not any(t in str(shown) for t in live)
    assert act(tenant, "disconnect")["oauth"]["state"] == "needs_connecting"
    assert "needs connecting" in error_of(tenant, "co_note") and authority.seen("live") == []
    assert tenant.row.changes.filter(fields__contains="needs_connecting").count() == 2


@pytest.mark.once
@pytest.mark.parametrize("method", ["client_secret_basic", "client_secret_post"])
def test_an_api_connects_with_a_typed_client_and_never_repeats_a_write(tenant, authority, method):
    authority.set(method=method)
    urls = {"authorizationUrl": f"{authority.url}/authorize", "tokenUrl": f"{authority.url}/token"}
    authority.connected(tenant, "http", **TYPED, **urls)
    before = len(authority.seen("requests"))
    authority.set(forget="access")
    assert call(tenant, "call_co", method="GET", path="/a")["output"] == {"token": "[secret]"}
    authority.set(forget="access")
    assert error_of(tenant, "call_co", method="POST", path="/a") == "HTTP 401"
    assert not call(tenant, "call_co", method="POST", path="/a")["is_error"]
    assert error_of(tenant, "call_co", method="GET", path="/never") == "HTTP 401"
    assert authority.seen("requests")[before:] == [
        *(["GET", False], ["GET", True]),
        *(["POST", False], ["POST", True]),
        *(["GET", False], ["GET", False]),
    ]
    assert authority.renewals() == 3


@pytest.mark.parametrize("type", ["mcp", "http"])
def test_client_credentials_need_no_consent(tenant, authority, type):
    given = TYPED | ({"tokenUrl": f"{authority.url}/token"} if type == "http" else {})
    saved = authority.add(tenant, type, **given | {"clientSecret": "mistyped"}, **CREDENTIALS)
    assert saved["oauth"]["state"] == "needs_connecting"
    assert "invalid_client" in act(tenant, "test")["message"]
    saved = authority.add(tenant, type, **given, **CREDENTIALS)
    assert act(tenant, "test")["ok"] and CLIENT_SECRET not in str(saved)
    before = len(authority.seen("grants"))
    authority.set(forget="all")
    assert act(tenant, "test")["ok"] and act(tenant, "test")["ok"]
    assert len(authority.seen("grants")) == before + 1 and state_of(tenant) == "connected"


def test_a_state_works_once_for_its_own_browser_and_connector(tenant, outsider, authority):
    authority.add(tenant)
    back = authority.consent()
    config = {"url": f"{authority.url}/secure/mcp", "auth": {"type": "oauth"}}
    tenant.save("connectors", type="mcp", id="other", config=config)
    other = f"/admin/skills_app/connector/{tenant.row.connectors.get(slug='other').pk}"
    assert "already used" in authority.admin.get(back.replace(authority.page, other))
    assert "already used" in Visitor(tenant.url, authority.admin.user).get(back)
    assert Visitor.member(outsider).get(back).status == 404
    assert Visitor.member(tenant, "auditor").get(back).status == 403
    assert authority.seen("grants") == []
    assert "Connected." in authority.admin.get(back)
    assert "already used" in authority.admin.get(back)
    assert len(authority.seen("grants")) == 1 and state_of(tenant) == "connected"


@pytest.mark.once
def test_a_denied_late_or_foreign_answer_connects_nothing(tenant, authority):
    authority.add(tenant)
    assert "Consent was denied" in authority.admin.get(authority.consent("no"))
    assert "another authorization" in authority.admin.get(authority.consent() + "&iss=other")
    back = authority.consent()
    tenant.row.connectors.get().oauth_attempts.update(created_at=timezone.now() - CONSENT_TIME)
    assert "too old" in authority.admin.get(back)
    assert authority.seen("grants") == [] and state_of(tenant) == "needs_connecting"


@pytest.mark.once
def test_metadata_cannot_lead_relay_or_the_admin_astray(tenant, authority):
    tenant.configure(private_hosts="localhost")
    private, public = authority.url, authority.url.replace("127.0.0.1", "localhost")
    authority.url = public
    authority.add(tenant, "http")
    cases = [
        (RESOURCE, {"authorization_servers": [private]}, "private address"),
        (RESOURCE, {"resource": f"{authority.url}/bank"}, "metadata is for"),
        (SERVER, {"issuer": f"{authority.url}/other"}, "another issuer"),
        (SERVER, {"authorization_endpoint": "javascript:alert(1)"}, "bad URL"),
        (SERVER, {"code_challenge_methods_supported": ["plain"]}, "PKCE"),
        (SERVER, {"registration_endpoint": None}, "enter the client ID"),
        *(
            (SERVER, {f"{name}_endpoint": private}, "private address")
            for name in ("authorization", "token", "registration", "revocation")
        ),
    ]
    real = {
        RESOURCE: {"resource": f"{public}/api", "authorization_servers": [public]},
        SERVER: json.loads(authority.http.get(SERVER).text.replace(private, public)),
    }
    authority.set(documents=real)
    assert "resource=" in authority.press().response.headers["Refresh"]
    for path, change, reason in cases:
        authority.set(documents=real | {path: real[path] | change})
        page = authority.press()
        assert reason in page and "Refresh" not in page.response.headers, change


def test_parallel_calls_renew_once_and_change_no_configuration(tenant, authority):
    authority.connected(tenant)
    tenant.row.refresh_from_db()
    before = tenant.row.revision, tenant.row.changes.count()
    authority.set(delay=0.2)
    for lapse in (lambda: age(tenant, "renew_at"), lambda: authority.set(forget="access")):
        lapse()
        reply = tenant.chat.say(script(together(*[use("co_note")] * 4)))
        assert [each["output"] for each in reply["tool_calls"]] == [NOTE] * 4
    tenant.row.refresh_from_db()
    assert (tenant.row.revision, tenant.row.changes.count()) == before
    assert authority.renewals() == 2


@pytest.mark.once
def test_two_processes_renew_once(cluster, authority):
    servers = cluster.servers(2)
    tenant = cluster.tenant(servers[0], private_hosts="127.0.0.1")
    authority.connected(tenant, "http", **TYPED)
    age(tenant, "renew_at", "expires_at")
    authority.set(delay=0.5)
    admins = [tenant.admin.on(each) for each in servers]
    with ThreadPoolExecutor() as pool:
        checks = pool.map(lambda admin: ok(admin.post("/v1/connectors/co/test")), admins * 2)
    assert [each["ok"] for each in checks] == [True] * 4 and authority.renewals() == 1


def test_a_renewal_outlasts_its_call_and_the_claim_of_a_dead_process(tenant, authority):
    authority.connected(tenant)
    tenant.save("connectors", id="co", timeout_s=1)
    age(tenant, "renew_at", "expires_at")
    grant_of(tenant).update(claimed_until=timezone.now() + timedelta(seconds=0.1))
    authority.set(delay=1.3)
    assert error_of(tenant, "co_note") == "timeout"
    until(grant_of(tenant).filter(version=1).exists, "the renewal")
    assert act(tenant, "test")["ok"] and authority.renewals() == 1


def test_an_outage_keeps_the_grant_and_a_revocation_ends_it(tenant, authority):
    authority.connected(tenant)
    authority.set(is_down=True)
    age(tenant, "renew_at")
    assert call(tenant, "co_note")["output"] == NOTE
    age(tenant, "expires_at")
    assert "HTTP 503" in error_of(tenant, "co_note") and state_of(tenant) == "connected"
    authority.set(is_down=False)
    assert call(tenant, "co_note")["output"] == NOTE
    authority.set(forget="all")
    assert "must press Connect" in error_of(tenant, "co_note") and state_of(tenant) == "expired"
    before = authority.renewals()
    assert "invalid_grant" in error_of(tenant, "co_note") and authority.renewals() == before
    authority.admin.get(authority.consent())
    assert call(tenant, "co_note")["output"] == NOTE


def test_a_new_url_drops_the_tokens_and_other_changes_keep_them(tenant, authority):
    authority.connected(tenant)
    tenant.save("connectors", id="co", name="Notes", config={"operations": ["note"]})
    authority.admin.submit(f"{authority.page}/change/", name="Our notes")
    assert state_of(tenant) == "connected" and tenant.row.connectors.get().name == "Our notes"
    back = authority.consent()
    tenant.save("connectors", id="co", config={"url": f"{authority.url}/api"})
    assert "already used" in authority.admin.get(back)
    assert not grant_of(tenant) and authority.seen("requests") == []


@pytest.mark.once
def test_a_client_secret_goes_only_where_it_was_entered_for(tenant, authority):
    authority.add(tenant, "http", **TYPED, **CREDENTIALS, tokenUrl=f"{authority.url}/token")
    moved = authority.url.replace("127.0.0.1", "localhost")
    body = {"id": "co", "config": {"auth": {"tokenUrl": moved}}}
    assert "enter clientSecret again" in tenant.admin.post("/v1/connectors", body).text
    page = authority.admin.submit(f"{authority.page}/change/", auth_tokenUrl=moved)
    assert "enter clientSecret again" in page and CLIENT_SECRET not in page
    saved = tenant.save("connectors", id="co", config={"auth": {"type": "none"}})
    assert saved["oauth"] is None and CLIENT_SECRET not in str(tenant.row.connectors.get().config)


@pytest.mark.once
@pytest.mark.parametrize(
    "auth",
    [
        {"type": "client_credentials", "clientId": "a"},
        {"type": "oauth", "clientId": "a", "tokenUrl": "http://127.0.0.1/token"},
        {"type": "oauth", "clientSecret": "a"},
        {"type": "oauth", "token": "a"},
        {"type": "oauth", "extraHeaders": {"authorization": "a"}},
        {"type": "client_credentials", **TYPED, "tokenUrl": "ftp://127.0.0.1"},
        {"type": "bearer", "token": "a", "clientId": "a"},
    ],
)
def test_settings_that_cannot_work_are_refused(tenant, authority, auth):
    body = {"id": "co", "type": "mcp", "config": {"url": authority.url, "auth": auth}}
    assert refusal(tenant.admin.post("/v1/connectors", body)) == (400, "invalid_body")
