"""Apps and agents on different processes, which may die; and agents that go quiet."""

import pytest

from runs_app.models import Run
from tests.support.policies import paid, refund_tool
from tests.support.sockets import Agent, App, run_id, tokens
from tests.support.sse import shown_text
from tests.support.waiting import until

pytestmark = pytest.mark.once

SETTINGS = {"RELAY_LEASE_SECONDS": 2, "RELAY_AGENT_PING_SECONDS": 0.5}
IMPATIENT = {"RELAY_AGENT_GRACE_SECONDS": 0.5, "RELAY_AGENT_TIMEOUT_SECONDS": 2}


@pytest.fixture(scope="module")
def pair(new_site, postgres):
    with new_site(postgres) as site:
        yield site.servers(2, **SETTINGS)


@pytest.fixture
def servers(pair):
    """The app's and the agent's, both running."""
    for server in [each.launch() for each in pair if not each.running]:
        server.wait_ready()
    with pair[0].site.orm():
        yield pair
    assert not any("Traceback" in each.output for each in pair), [each.output for each in pair]


@pytest.fixture
def tenant(servers):
    return servers[0].site.tenant(servers[0])


@pytest.fixture
def bot(dial, servers, token):
    return dial(Agent, servers[1].url, token)


def test_events_tokens_presence_and_cancelling_cross_processes(tenant, app, bot):
    app.send("discover")
    assert app.next()["agents"][0]["online"]
    words = [f"w{n} " for n in range(300)]
    event_id = app.event()
    bot.say(bot.take()["event_id"], *words)
    bot.reply(event_id)
    assert tokens(app.finish()) == words
    stream = tenant.chat.stream("Hello", agent="bot")
    event_id = bot.take()["event_id"]
    bot.say(event_id, "Half")
    stream.until_text("Half")
    app.send("cancel", event_id=event_id)
    assert bot.until("cancel")[-1]["event_id"] == event_id
    assert stream.finish()[-1].data["finish_reason"] == "cancelled"


def test_an_agent_may_answer_on_its_socket_to_another_process(dial, tenant, token, app, bot):
    event_id = app.event()
    bot.say(bot.take()["event_id"], "One ")
    app.until("token")
    other = dial(Agent, tenant.url, token)
    other.say(event_id, "two")
    other.reply(event_id, "One two")
    assert app.ending()["reply"] == "One two"
    assert shown_text(tenant.chat.follow(run_id(event_id)).finish()) == "One two"
    assert bot.unread() == other.unread() == app.unread() == []


@pytest.mark.parametrize("end", ["kill", "stop"])
def test_the_agents_process_ends_and_it_finishes_elsewhere(dial, servers, token, app, bot, end):
    early, late = app.event("bot", "a"), app.event("bot", "b")
    bot.take(), bot.take()
    bot.say(early, "One ")
    app.until("token")
    getattr(servers[1], end)()
    again = dial(Agent, servers[0].url, token)
    again.reply(early, "One two")
    assert app.ending().items() >= {"event_id": early, "reply": "One two"}.items()
    until(lambda: Run.objects.get(pk=run_id(late)).crashes, "the lease to pass on")
    again.reply(late, "Three")
    assert app.ending().items() >= {"event_id": late, "reply": "Three"}.items()
    assert again.unread() == app.unread() == []


def test_a_call_outlasts_its_process_and_has_one_effect(dial, servers, tenant, token, app, bot):
    refund_tool(tenant, requires_approval=True)
    tenant.save("agents", agent_id="bot", skills=["helper"])
    event_id = app.event()
    bot.call(bot.take()["event_id"], "a", "refund", amount=5)
    app.until("awaiting_approval")
    servers[1].kill()
    again = dial(Agent, servers[0].url, token)
    again.call(event_id, "a", "refund", amount=5)
    assert tenant.admin.approve(run_id(event_id)).is_success
    assert again.result()["output"]["ok"]
    again.reply(event_id)
    assert app.ending()["reply"] == "Done." and paid(tenant) == [5]


def test_events_cross_processes_while_redis_is_away(servers, app, bot):
    redis = servers[0].site.redis
    redis.freeze()
    try:
        app.event()
        bot.reply(bot.take()["event_id"], "By the database")
        assert app.ending()["reply"] == "By the database"
    finally:
        redis.thaw()


def test_the_apps_process_dies_and_nothing_is_lost(dial, servers, tenant, app, bot):
    first, second = app.event(), app.event()
    bot.say(bot.take()["event_id"], "One ")
    servers[0].kill()
    bot.say(first, "two")
    bot.reply(first, "One two")
    bot.reply(bot.take()["event_id"], "Three")
    again = dial(App, servers[1].url, tenant.chat.key)
    again.send("resume", event_id=first)
    assert "".join(tokens(again.finish())) == "One two"
    again.send("resume", event_id=second)
    assert again.ending()["reply"] == "Three"
    assert bot.unread() == again.unread() == []


def test_agents_that_fall_silent_leave_or_die_with_their_process(dial, pair):
    site, doomed = pair[0].site, pair[1]
    pair[0].kill()  # so that the impatient one is left to take over
    server = site.server(**SETTINGS, **IMPATIENT).start()
    if not doomed.running:
        doomed.start()
    tenant = site.tenant(server)
    app, agents, events = dial(App, server.url, tenant.chat.key), {}, {}
    for name, at in {"silent": server, "leaves": server, "dies": doomed}.items():
        token = tenant.save("agents", agent_id=name, kind="connected")["token"]
        agents[name] = dial(Agent, at.url, token)
    refund_tool(tenant, requires_approval=True)
    made = tenant.save("agents", agent_id="waits", kind="connected", skills=["helper"])
    waits, waiting = dial(Agent, server.url, made["token"]), app.event("waits")
    waits.call(waits.take()["event_id"], "a", "refund", amount=5)
    app.until("awaiting_approval")
    for name, agent in agents.items():
        events[name] = app.event(name)
        agent.take()
    agents["leaves"].close()
    doomed.kill()
    endings = [app.next() for _ in agents]
    assert {each["agent_id"]: each["code"] for each in endings} == {
        "silent": "AGENT_TIMEOUT",
        "leaves": "AGENT_OFFLINE",
        "dies": "AGENT_OFFLINE",
    }
    *pings, cancel = agents["silent"].until("cancel")
    assert pings[0] == {"type": "ping"} and cancel["event_id"] == events["silent"]
    assert app.unread() == []
    assert tenant.admin.approve(run_id(waiting)).is_success  # Its timeout has not run meanwhile.
    assert waits.result()["output"]["ok"]
    waits.reply(waiting)
    assert app.ending()["reply"] == "Done."
    server.kill()
