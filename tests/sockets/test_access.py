"""Who may open a socket, whom it reaches, and how long a token lasts."""

from datetime import timedelta

import pytest
from django.utils import timezone
from websockets.exceptions import InvalidStatus

from skills_app.models import Agent as AgentRow
from tests.support.client import ok, refusal
from tests.support.sockets import Agent, App

REVOKED = 4401


def is_turned_away(kind, url, token):
    try:
        kind(url, token).close()
    except InvalidStatus as error:
        return error.response.status_code == 403
    return False


@pytest.mark.once
@pytest.mark.both_servers
def test_only_the_right_kind_of_token_passes_the_handshake(dial, server, tenant, token):
    class Elsewhere(App):
        path = "/v1/ws/nothing"

    reviewer = tenant.key(scopes=["approve"]).key
    wrong = [(App, each) for each in (None, "rlk_no", token, reviewer)]
    wrong += [(Agent, None), (Agent, tenant.chat.key), (Elsewhere, tenant.chat.key)]
    assert all(is_turned_away(kind, tenant.url, each) for kind, each in wrong)
    for kind, right in (App, tenant.chat.key), (Agent, token):
        assert dial(kind, tenant.url, right, in_query=True).unread() == []
        assert right not in server.output


def test_a_token_is_shown_once_and_stored_only_as_a_digest(tenant):
    token = tenant.save("agents", agent_id="my_bot", kind="connected")["token"]
    assert token.startswith("rla_my_bot_") and not is_turned_away(Agent, tenant.url, token)
    later = [tenant.save("agents", agent_id="my_bot", name="Mine"), tenant.admin.list("/v1/agents")]
    stored = [list(tenant.row.agents.values()), list(tenant.row.changes.values())]
    assert token not in str(later + stored)


@pytest.mark.once
@pytest.mark.parametrize(
    "body",
    [
        {"agent_id": "a:b", "kind": "connected"},
        {"agent_id": "new", "kind": "hosted"},
        {"agent_id": "new", "kind": "hosted", "skills": ["missing"]},
        {"agent_id": "new", "kind": "connected", "skills": ["missing"]},
        {"agent_id": "bot", "kind": "hosted", "skills": ["helper"]},
        {"agent_id": "bot", "allowedApps": []},
    ],
)
def test_an_agent_that_could_not_work_is_refused(tenant, token, body):
    assert refusal(tenant.admin.post("/v1/agents", body)) == (400, "invalid_body")


def test_the_old_token_works_for_an_hour_and_then_its_sockets_close(dial, tenant, token, bot):
    fresh = dial(Agent, tenant.url, ok(tenant.admin.post("/v1/agents/bot/rotate"))["token"])
    assert not is_turned_away(Agent, tenant.url, token)
    rows = AgentRow.objects.filter(tenant=tenant.row)
    left = rows.get().old_token_expires_at - timezone.now()
    assert timedelta(minutes=55) < left <= timedelta(hours=1)
    rows.update(old_token_expires_at=timezone.now())
    assert is_turned_away(Agent, tenant.url, token)
    assert bot.close_code() == REVOKED
    assert fresh.unread() == []


def test_a_leaked_token_can_be_revoked_at_once(tenant, token, bot):
    ok(tenant.admin.post("/v1/agents/bot/rotate", {"revoke_old": True}))
    assert is_turned_away(Agent, tenant.url, token)
    assert bot.close_code() == REVOKED


@pytest.mark.both_servers
def test_revoking_closes_sockets_and_a_deleted_agents_events_end(dial, tenant, app, bot):
    key = tenant.key()
    revoked = dial(App, tenant.url, key.key)
    app.event()
    bot.take()
    ok(tenant.admin.delete(f"/v1/api-keys/{key.key_id}"), 204)
    ok(tenant.admin.delete("/v1/agents/bot"), 204)
    assert revoked.close_code() == bot.close_code() == REVOKED
    assert app.ending()["code"] == "AGENT_OFFLINE"


def test_an_allowlist_binds_open_sockets_and_events_that_are_waiting(tenant, app, bot):
    first, waiting = app.event(), app.event()
    bot.take()
    tenant.save("agents", agent_id="bot", allowed_apps=["portal"])
    assert app.offer().items() >= {"code": "NOT_ALLOWED", "event_id": None}.items()
    bot.reply(first)
    endings = {each["event_id"]: each.get("code") for each in (app.next(), app.next())}
    assert endings == {first: None, waiting: "NOT_ALLOWED"}
    assert bot.unread() == []


def test_other_apps_and_tenants_cannot_touch_an_event(dial, tenant, outsider, app, bot):
    event_id = app.event()
    bot.take()
    stranger = dial(App, tenant.url, outsider.admin.key)
    assert stranger.offer()["code"] == "AGENT_NOT_FOUND"
    for other in stranger, dial(App, tenant.url, tenant.key(app="portal").key):
        for type in "resume", "cancel":
            other.send(type, event_id=event_id)
            assert other.next()["code"] == "INVALID_MESSAGE"
    for owner, name in (outsider, "bot"), (tenant, "rival"):
        token = owner.save("agents", agent_id=name, kind="connected")["token"]
        impostor = dial(Agent, tenant.url, token)
        impostor.say(event_id, "Forged")
        impostor.reply(event_id, "Forged")
        assert impostor.unread() == []
    bot.reply(event_id, "Mine")
    assert app.next()["reply"] == "Mine"


def test_events_count_against_the_apps_rate(tenant, app, bot):
    tenant.configure(rate_limit_per_minute=1)
    app.event()
    refused = app.offer()
    assert (refused["code"], refused["event_id"]) == ("RATE_LIMITED", None)
    assert refused["retry_after"] > 0
