"""A client token does what its key could in one session, for one user, and nothing else."""

import pytest
from websockets.exceptions import InvalidStatus

from runs_app.models import Run
from tests.access.test_tenancy import address, api_routes, methods_of
from tests.support.client import Client, ok, refusal
from tests.support.scripts import script, use, words
from tests.support.sockets import App
from tests.support.sse import names

FORBIDDEN, UNAUTHORIZED = (403, "forbidden"), (401, "unauthorized")


def test_a_token_talks_as_its_user_with_its_skills_and_is_charged_to_its_key(tenant, mint):
    key = tenant.key()
    reply = mint(by=key).say(script({"text": "Hello, Ada."}))
    assert reply["content"][0]["text"] == "Hello, Ada."
    run = Run.objects.get(pk=reply["run_id"])
    assert (run.key_id, run.user_id, run.skill) == (key.key_id, "ada", "helper")
    tenant.save("api-keys", name="extra", budget_usd=0)
    assert refusal(mint(by=key).send("Hello")) == (429, "quota_exceeded")


def test_a_token_can_name_nothing_but_what_it_was_minted_for(tenant, mint):
    tenant.skill("other")
    tenant.save("agents", agent_id="athena", kind="hosted", skills=["other"])
    browser = mint()
    others = {"skills": ["helper", "other"], "user_id": "eve", "agent": "athena"}
    for field, value in (others | {"modelKey": "claude-opus-5-6"}).items():
        assert refusal(browser.send("Hello", **{field: value})) == FORBIDDEN, field
        assert refusal(browser.post("/v1/runs", {"prompt": "Hi", field: value})) == FORBIDDEN
    assert refusal(browser.send("Hello", "another")) == FORBIDDEN
    assert refusal(browser.post("/v1/runs", {"prompt": "Hi", "session_id": "x"})) == FORBIDDEN
    assert tenant.model_requests() == []
    assert browser.wait(browser.queue("Hello"))["session_id"] == "main"


def test_a_token_for_an_agent_and_a_model_uses_them(tenant, mint):
    tenant.save("agents", agent_id="athena", kind="hosted", skills=["helper"])
    browser = mint(agent="athena", modelKey="claude-opus-5-6")
    run = browser.run(browser.say("Hello")["run_id"])
    assert (run["agent"], run["model"]) == ("athena", "claude-opus-5-6")


def test_a_skill_that_becomes_a_default_later_is_not_the_tokens(tenant, mint):
    browser = mint(skills=[])
    tenant.skill("secret", is_default=True)
    assert browser.run(browser.say("Hello")["run_id"])["skills"] == {}


def test_every_route_refuses_a_token_or_hides_the_apps_other_sessions(tenant, mint):
    tenant.tool("pay", "POST")
    theirs = tenant.chat.say(script(use("pay", to="their-secret")), "theirs", user_id="ada")
    browser, reached = mint(by=tenant.admin, scopes=["chat", "approve"]), set()
    for route in api_routes():
        for method in methods_of(tenant.admin, route):
            for name in "theirs", theirs["run_id"]:
                response = browser.request(method, address(route, name), {})
                assert "their-secret" not in response.text
                if response.is_success:
                    assert not response.content or response.json()["data"] in (
                        [],
                        [browser_row(browser)],
                    )
                elif refusal(response) != FORBIDDEN:
                    reached.add(route.split("/")[2])
    assert reached == {"sessions", "runs", "ui", "files"}
    assert tenant.chat.run(theirs["run_id"])["status"] == "awaiting_approval"


def browser_row(browser):
    return ok(browser.get("/v1/sessions/main"))


def test_a_token_cannot_erase_its_session_mint_another_or_open_a_socket(tenant, mint):
    browser = mint()
    assert refusal(browser.delete("/v1/sessions/main")) == FORBIDDEN
    assert refusal(browser.post("/v1/client-tokens")) == FORBIDDEN
    with pytest.raises(InvalidStatus):
        App(tenant.url, browser.key)


def test_a_token_neither_joins_nor_blocks_another_sessions_idempotency_key(tenant, mint):
    once = {"Idempotency-Key": "order-1"}
    browser, neighbour = mint(), mint(session_id="next", user_id="bob")
    first = browser.say("Hello", headers=once)["run_id"]
    assert browser.say("Hello", headers=once)["run_id"] == first
    assert neighbour.say("Hello", "next", headers=once)["run_id"] != first
    assert tenant.chat.say("Other", "third", headers=once)["run_id"] != first


@pytest.mark.parametrize("user_id", ["ada", None])
def test_a_token_does_not_follow_its_sessions_name_to_another_user(tenant, mint, user_id):
    browser = mint(user_id=user_id)
    ok(tenant.chat.delete("/v1/sessions/main"), 204)
    tenant.chat.say("Mine now.", user_id="bob")
    assert refusal(browser.get("/v1/sessions/main/messages")) == (404, "session_not_found")
    assert refusal(browser.send("What did Bob say?")) == FORBIDDEN
    assert browser.list("/v1/runs") == []


def test_deciding_needs_the_scope_in_both_token_and_key_and_never_edits(tenant, mint):
    tenant.tool("pay", "POST")
    key = tenant.key(scopes=["chat", "approve"])
    plain, decider = mint(by=key), mint(by=key, scopes=["chat", "approve"])
    run_id = plain.say(script(use("pay", amount=5), {"text": "Paid."}))["run_id"]
    assert refusal(plain.approve(run_id)) == FORBIDDEN
    assert refusal(decider.approve(run_id, input={"amount": 5000})) == FORBIDDEN
    tenant.save("api-keys", name="extra", scopes=["chat"])
    assert refusal(decider.approve(run_id)) == FORBIDDEN
    tenant.save("api-keys", name="extra", scopes=["chat", "approve"])
    ok(decider.approve(run_id))
    assert plain.wait(run_id)["text"] == "Paid."
    [approval] = tenant.admin.list("/v1/approvals")
    assert approval["decided_by"] == "client token of key default/extra"
    assert approval["user_id"] == "ada"


def test_minting_refuses_what_the_key_could_not_do_itself(tenant, outsider):
    tenant.chat.say("Hello", user_id="bob")
    outsider.skill("theirs")
    cases = [
        ({"scopes": ["approve"]}, FORBIDDEN),
        ({"scopes": ["manage"]}, (400, "invalid_body")),
        ({"session_id": "main", "user_id": "ada"}, FORBIDDEN),
        ({"skills": ["theirs"]}, (404, "skill_not_found")),
        ({"ttl_s": 3601}, (400, "invalid_body")),
        ({"skill": ["helper"]}, (400, "invalid_body")),
    ]
    for body, expected in cases:
        assert refusal(tenant.chat.post("/v1/client-tokens", body)) == expected, body


def test_an_altered_token_is_refused(tenant, mint):
    token = mint().key
    flipped = token[:40] + ("A" if token[40] != "A" else "B") + token[41:]
    for bad in flipped, token[:-8], "rlc_":
        assert refusal(Client(tenant.url, bad).send("Hello")) == UNAUTHORIZED


@pytest.mark.parametrize("ending", [pytest.param("expiry", marks=pytest.mark.once), "revocation"])
def test_a_token_that_ends_closes_its_streams(tenant, mint, gate, ending):
    key = tenant.key()
    prompt = script({"words": 4, "hold_after": 2, "hold": gate.name})
    run_id = key.queue(prompt, session_id="main", user_id="ada")
    gate.wait_arrived()
    browser = mint(by=key, ttl_s=2 if ending == "expiry" else 600)
    with browser.follow(run_id) as stream:
        if ending == "revocation":
            stream.until_text(words(2))
            ok(tenant.admin.delete(f"/v1/api-keys/{key.key_id}"), 204)
        assert "done" not in names(stream.finish())
    assert refusal(browser.get("/v1/runs")) == UNAUTHORIZED
