"""`name@3` is version 3 of a skill, wherever a skill is named."""

import pytest

from tests.support.client import Client, ok, refusal
from tests.support.configs import apply, export, post


@pytest.fixture
def pinned(tenant):
    version = tenant.skill(prompt="Be old.")["version"]
    tenant.skill(prompt="Be new.")
    return f"helper@{version}"


def test_every_door_runs_the_named_version(tenant, pinned):
    tenant.save("agents", agent_id="desk", kind="hosted", skills=[pinned])
    token = ok(tenant.chat.post("/v1/client-tokens", {"skills": [pinned], "session_id": "t"}), 201)
    browser, chat = Client(tenant.url, token["token"]), Client(tenant.url, tenant.chat.key)
    completion = {"model": pinned, "messages": [{"role": "user", "content": "Hi"}]}
    for send in [
        lambda: chat.say("Hi", "a", skills=[pinned]),
        lambda: chat.say("Hi", "b", agent="desk"),
        lambda: ok(chat.post("/v1/chat/completions", completion)),
        lambda: browser.say("Hi", "t"),
    ]:
        tenant.chat.say("Hi")
        assert "Be new." in tenant.last_request().system
        send()
        assert "Be old." in tenant.last_request().system
    for other in "helper", "helper@1":
        assert refusal(browser.send("Hi", "t", skills=[other])) == (403, "forbidden")
    token = ok(tenant.chat.post("/v1/client-tokens", {"skills": ["helper"]}), 201)
    browser = Client(tenant.url, token["token"])
    assert refusal(browser.send("Hi", token["session_id"], skills=[pinned])) == (403, "forbidden")


@pytest.mark.once
def test_a_version_brings_back_a_removed_tool_only_for_those_who_could_add_it(tenant):
    for name in "kept", "removed":
        tenant.tool(name)
    tenant.save("connectors", id="bank", type="http", config={"baseUrl": tenant.tool_url("bank")})
    old = tenant.skill(connectorIds=["bank"], collections=["pay"], client_tools=[{"name": "ask"}])
    tenant.skill(toolNames=["kept"], connectorIds=[], collections=[], client_tools=[])
    pinned = f"helper@{old['version']}"
    tenant.save("agents", agent_id="desk", kind="hosted", skills=[pinned])

    def offered(client, session, **fields):
        client.say("Hi", session, **fields)
        return set(tenant.last_request().tools)

    everything = offered(tenant.admin, "a", skills=[pinned])
    assert len(everything) == 5 and offered(tenant.chat, "b", skills=[pinned]) == {"kept"}
    assert offered(tenant.chat, "c", agent="desk", skills=None) == everything
    asked = {"skill": pinned, "tool": "removed"}
    assert refusal(tenant.key(scopes=["call"]).post("/v1/calls", asked)) == (404, "tool_not_found")
    token = ok(tenant.admin.post("/v1/client-tokens", {"skills": [pinned], "session_id": "t"}), 201)
    assert offered(Client(tenant.url, token["token"]), "t") == {"kept"}


@pytest.mark.once
def test_a_version_must_exist_and_passes_by_no_restriction(tenant, pinned):
    for name in "helper@99", "helper@0", "helper@", "other@1":
        assert refusal(tenant.chat.send("Hi", skills=[name])) == (404, "skill_not_found")
    assert refusal(tenant.chat.send("Hi", skills=[pinned, "helper"])) == (400, "invalid_body")
    tenant.skill(allowed_apps=[])
    assert refusal(tenant.chat.send("Hi", skills=[pinned])) == (403, "forbidden")


def test_an_export_carries_the_versions_that_agents_name(tenant, outsider):
    for prompt in "Be first.", "Be second.", "Be third.":
        tenant.skill("billing", prompt)
    tenant.save("agents", agent_id="desk", kind="hosted", skills=["billing@2"])
    document = export(tenant)
    apply(outsider, document)
    assert export(outsider) == document and apply(outsider, document)["changes"] == []
    outsider.chat.say("Hi", agent="desk", skills=None)
    assert "Be second." in tenant.last_request().system  # The prompt has the first one's marker.
    document["skills"][0]["versions"]["2"]["systemPrompt"] = "Be different."
    assert "another version 2" in post(outsider, document).text
