"""Chat lists: titles, their order, default skills, and tokens for all of a user's sessions."""

import pytest

from sessions_app.models import Session
from sessions_app.titles import title_from
from tests.support.client import Client, ok, refusal
from tests.support.scripts import script, use

FORBIDDEN = (403, "forbidden")


def browser_of(tenant, user_id="ada", by=None, **fields):
    body = {"user_id": user_id, "all_sessions": True, "skills": ["helper"], **fields}
    minted = ok((by or tenant.chat).post("/v1/client-tokens", body), 201)
    return Client(tenant.url, minted["token"])


def titles(client, **query):
    return [each["title"] for each in client.list("/v1/sessions", **query)]


def patch(client, session, **body):
    return client.request("PATCH", f"/v1/sessions/{session}", body)


@pytest.mark.once
@pytest.mark.parametrize(
    ("message", "title"),
    [
        ("\n  Where is\tmy\n\norder?", "Where is my order?"),
        ("word " * 10_000, "word " * 11 + "word…"),
        ("語" * 100, "語" * 59 + "…"),
        ("pay\u202e 100\x1b", "pay 100"),
    ],
    ids=["spaces", "long", "one word", "controls"],
)
def test_a_title_is_one_short_line(message, title):
    assert title_from(message) == title


def test_the_first_message_gives_the_title_and_the_latest_gives_the_order(tenant):
    for name in "abc":
        tenant.chat.say(f"About {name}", name)
    tenant.chat.say("More", "a")
    assert titles(tenant.chat) == ["About a", "About c", "About b"]
    assert len(tenant.model_requests()) == 4
    assert ok(patch(tenant.chat, "b", title=" My\nname "))["title"] == "My name"
    tenant.chat.say("More", "b")
    assert titles(tenant.chat)[0] == "My name"
    assert ok(tenant.chat.put("/v1/sessions/b", {"title": ""}))["title"] == "About b"
    assert refusal(patch(tenant.chat, "none", title="x")) == (404, "session_not_found")


def test_pages_miss_no_session_among_those_used_at_one_moment(tenant):
    for name in "abcde":
        ok(tenant.chat.put(f"/v1/sessions/{name}", {"title": name}), 201)
    sessions = Session.objects.filter(tenant=tenant.row)
    sessions.exclude(name="a").update(updated_at=sessions.get(name="c").updated_at)
    seen, cursor = [], ""
    while cursor is not None:
        page = ok(tenant.chat.get("/v1/sessions", limit=2, cursor=cursor))
        seen, cursor = seen + [each["id"] for each in page["data"]], page["next_cursor"]
    assert seen == list("edcba")
    for cursor in "nonsense", "9" * 40:
        assert refusal(tenant.chat.get("/v1/sessions", cursor=cursor)) == (400, "invalid_body")


def test_a_token_with_all_sessions_starts_lists_renames_and_erases_its_users_chats(tenant):
    earlier = tenant.chat.say("From the backend", "earlier", user_id="ada")
    browser = browser_of(tenant)
    browser.say("From the page", "new")
    browser.say("Again", "earlier")
    assert titles(browser) == ["From the backend", "From the page"]
    assert browser.run(earlier["run_id"])["prompt"] == "From the backend"
    ok(patch(browser, "new", title="Renamed"))
    ok(browser.delete("/v1/sessions/earlier"), 204)
    assert titles(browser_of(tenant)) == ["Renamed"]
    assert not Session.objects.filter(tenant=tenant.row, title__contains="backend").exists()


def test_a_token_with_all_sessions_reaches_nothing_of_another_user_or_app(tenant):
    tenant.save("apps", name="other")
    others = {
        "bobs": tenant.chat.say("Secret", "bobs", user_id="bob"),
        "nobodys": tenant.chat.say("Secret", "nobodys"),
        "apps": tenant.key(app="other").say("Secret", "apps", user_id="ada"),
    }
    browser = browser_of(tenant)
    assert browser.list("/v1/sessions") == browser.list("/v1/runs") == []
    assert browser.list("/v1/sessions", user_id="bob") == []
    for name, reply in others.items():
        path, run = f"/v1/sessions/{name}", f"/v1/runs/{reply['run_id']}"
        for response in (
            *(browser.get(each) for each in (path, f"{path}/messages", run, f"{run}/events")),
            browser.delete(path),
            patch(browser, name, title="Mine"),
            browser.put(f"{run}/feedback", {"rating": 1}),
        ):
            assert response.status_code == 404, response.url
        assert browser.list(f"/v1/ui/chat/{name}/messages") == []
    for name in "bobs", "nobodys":
        assert refusal(browser.send("Hello", name)) == FORBIDDEN
        assert refusal(browser.put(f"/v1/sessions/{name}", {"title": "Mine"})) == FORBIDDEN
    without_user = tenant.chat.post("/v1/client-tokens", {"all_sessions": True})
    assert refusal(without_user) == (400, "invalid_body")


def test_a_browser_that_takes_an_id_first_hears_nothing_meant_for_someone_else(tenant):
    browser = browser_of(tenant)
    browser.say("Hello", "ticket-7")
    ok(browser.put("/v1/sessions/ticket-8", {}), 201)
    for name in "ticket-7", "ticket-8":
        assert refusal(tenant.chat.send("Bob's address is…", name)) == FORBIDDEN
        assert refusal(tenant.chat.post("/v1/client-tokens", {"session_id": name})) == FORBIDDEN
        tenant.chat.say("For Ada", name, user_id="ada")


def test_one_browser_cannot_use_up_the_tenants_rate_of_empty_sessions(new_tenant):
    tenant = new_tenant(rate_limit_per_minute=20)
    browser = browser_of(tenant)
    statuses = [browser.put(f"/v1/sessions/{name}", {}).status_code for name in "abc"]
    assert statuses == [201, 201, 429]
    ok(browser_of(tenant, "bob").put("/v1/sessions/d", {}), 201)


def test_a_sessions_skills_answer_each_message_that_names_none(tenant):
    tenant.skill("billing")
    tenant.skill("staff")
    key = Client(tenant.url, tenant.chat.key)

    def skills_used(client, **fields):
        return list(client.run(client.say("Hello", **fields)["run_id"])["skills"])

    ok(key.put("/v1/sessions/main", {"skills": ["billing", "staff"], "user_id": "ada"}), 201)
    ok(key.put("/v1/sessions/main", {"title": "Bills"}))
    assert skills_used(key) == ["billing", "staff"]
    assert skills_used(key, skills=["helper"]) == ["helper"]
    assert skills_used(browser_of(tenant, skills=["helper", "billing"])) == ["billing"]
    assert skills_used(browser := browser_of(tenant)) == ["helper"]
    assert refusal(patch(browser, "main", skills=["staff"])) == FORBIDDEN
    assert refusal(patch(key, "main", skills=["none"])) == (404, "skill_not_found")
    minted = ok(key.post("/v1/client-tokens", {"session_id": "main"}), 201)
    assert minted["skills"] == ["billing", "staff"]
    once = {"Idempotency-Key": "1"}
    first = key.say("Hello", headers=once)["run_id"]
    assert ok(patch(key, "main", skills=[]))["skills"] is None
    assert key.say("Hello", headers=once)["run_id"] == first
    assert "billing" not in skills_used(key)


def test_one_request_redraws_a_chat_with_its_feedback_and_what_is_waiting(tenant):
    tenant.tool("pay", "POST")
    browser = browser_of(tenant)
    first = browser.say(script({"text": "Hello."}))["run_id"]
    ok(browser.put(f"/v1/runs/{first}/feedback", {"rating": -1, "comment": "Curt."}))
    browser.say(script(use("pay", n=1)))
    done, _, waiting, answer = browser.list("/v1/ui/chat/main/messages")
    assert (done["id"], done["metadata"]["status"]) == (first, "done")
    assert done["metadata"]["feedback"]["comment"] == "Curt."
    assert waiting["metadata"]["status"] == "awaiting_approval"
    assert waiting["metadata"]["pending_approvals"][0]["needs"] == ["review"]
    assert answer["parts"][-1]["state"] == "approval-requested"
