"""Several processes on one PostgreSQL and Redis act as one."""

from functools import partial

import psutil
import pytest

from runs_app.models import Run
from tests.support.client import ok, refusal
from tests.support.scripts import script, use, words
from tests.support.sse import names, shown_text
from tests.support.waiting import at_once, until

pytestmark = pytest.mark.once

LEASE_SECONDS = 3


@pytest.fixture(scope="module")
def servers(new_site, postgres):
    with new_site(postgres) as site:
        yield site.servers(3, RELAY_LEASE_SECONDS=LEASE_SECONDS)


@pytest.fixture
def tenant(servers):
    """A tenant whose clients call the first server."""
    return servers[0].site.tenant(servers[0])


def test_a_run_is_started_on_one_followed_on_another_and_approved_on_a_third(servers, tenant):
    tenant.tool("pay", "POST")
    run_id = tenant.chat.queue(script(use("pay"), {"words": 50, "delay_ms": 2}))
    follower = tenant.chat.on(servers[1]).follow(run_id)
    follower.until("tool_awaiting_approval")
    ok(tenant.admin.on(servers[2]).approve(run_id))
    assert shown_text(follower.finish()) == words(50)
    assert len(tenant.tool_calls()) == 1


def test_a_sentence_in_progress_is_followed_and_cancelled_from_elsewhere(servers, tenant, gate):
    stream = tenant.chat.stream(script({"hold": gate.name, "hold_after": 4}))
    stream.until_text(words(4))
    follower = tenant.chat.on(servers[1]).follow(stream.run_id)
    follower.until_text(words(4))
    ok(tenant.chat.on(servers[2]).cancel(stream.run_id))
    gate.wait_abandoned()
    for reader in stream, follower:
        assert reader.finish()[-1].data["finish_reason"] == "cancelled"


def test_a_client_that_reconnects_to_another_process_each_time_misses_nothing(servers, tenant):
    run_id = tenant.chat.queue(script({"words": 80, "delay_ms": 10}))
    events = []
    while "done" not in names(events):
        client = tenant.chat.on(servers[len(events) % 3])
        with client.follow(run_id, after=events[-1].id if events else None) as stream:
            assert stream.read_until(lambda: stream.events)
            events += stream.events
    assert shown_text(events) == words(80)
    assert "text_reset" not in names(events)


def test_one_session_takes_one_turn_at_a_time(servers, tenant):
    at_once(*(partial(tenant.chat.on(server).say, "Hello") for server in servers * 3))
    assert [len(request.turns) for request in tenant.model_requests()] == list(range(1, 18, 2))


def test_a_process_that_remembers_a_session_sees_what_others_added(servers, tenant):
    for number in (0, 0, 1, 0, 1, 1, 0):
        tenant.chat.on(servers[number]).say("Hello")
    assert [len(request.turns) for request in tenant.model_requests()] == list(range(1, 14, 2))


def test_one_idempotency_key_makes_one_run_and_one_reviewer_wins(servers, tenant):
    tenant.tool("pay", "POST")
    prompt, key = script(use("pay")), {"Idempotency-Key": "k"}
    replies = at_once(*(partial(tenant.chat.on(s).say, prompt, headers=key) for s in servers * 2))
    [run_id] = {reply["run_id"] for reply in replies}
    responses = at_once(*(partial(tenant.admin.on(s).approve, run_id) for s in servers * 2))
    assert sorted(response.status_code for response in responses) == [200] + [409] * 5
    tenant.chat.wait(run_id, "done")
    assert len(tenant.tool_calls()) == 1


def test_the_rate_limit_is_shared(servers):
    tenant = servers[0].site.tenant(servers[0], rate_limit_per_minute=2)
    responses = at_once(*(partial(tenant.chat.on(s).send, "Hello", s.url) for s in servers * 2))
    assert sorted(response.status_code for response in responses) == [200] * 2 + [429] * 4


def test_the_limit_on_active_runs_is_shared(servers, gate):
    tenant = servers[0].site.tenant(servers[0], max_active_runs=2)
    prompt = script({"hold": gate.name})
    ids = at_once(*(partial(tenant.chat.on(server).queue, prompt) for server in servers * 3))
    gate.wait_arrived(2)
    assert [run["status"] for run in tenant.chat.list("/v1/runs")].count("running") == 2
    gate.open()
    assert {tenant.chat.wait(run_id)["status"] for run_id in ids} == {"done"}


def test_the_budget_is_shared(servers, tenant):
    longest = {"usage": {"output_tokens": 10**9}}
    cost = tenant.chat.say(script(longest))["usage"]["cost_usd"]
    caller = tenant.key(budget_usd=round(cost, 6))
    jobs = (partial(caller.on(s).send, script(longest), f"s{n}") for n, s in enumerate(servers * 2))
    assert sorted(response.status_code for response in at_once(*jobs)) == [200] + [429] * 5


def test_an_edited_skill_and_a_revoked_key_hold_everywhere(servers, tenant, gate):
    caller = tenant.key()
    elsewhere = caller.on(servers[1])
    elsewhere.say("Hello")
    tenant.skill(prompt="Be edited.")
    stream = elsewhere.stream(script({"hold": gate.name}))
    gate.wait_arrived()
    assert "Be edited." in tenant.last_request().system
    ok(tenant.admin.delete(f"/v1/api-keys/{caller.key_id}"), 204)
    assert "text" not in names(stream.finish())
    assert refusal(elsewhere.send("Hello")) == (401, "unauthorized")


def test_a_tool_that_outlasts_the_lease_is_not_started_again(tenant):
    slow = {"delay_ms": LEASE_SECONDS * 1700}
    tenant.tool("send", "POST", behave=slow, requires_approval=False)
    run = tenant.chat.run(tenant.chat.say(script(use("send")))["run_id"])
    assert (len(tenant.tool_calls()), run["tool_calls"][0]["is_error"]) == (1, False)
    assert "recovered" not in [step["type"] for step in run["steps"]]


def test_a_process_frozen_past_its_lease_is_fenced_when_it_wakes(servers, tenant, gate):
    tenant.tool("send", "POST", requires_approval=False)
    stream = tenant.chat.stream(script({**use("send"), "hold": gate.name}, {"text": "Once."}))
    gate.wait_arrived()
    other = tenant.chat.on(servers[1])
    servers[0].freeze()
    try:
        gate.open()
        run = other.wait(stream.run_id, "done")
    finally:
        servers[0].thaw()
    assert shown_text(stream.finish()) == "Once."
    assert tenant.chat.say(script({}))["finish_reason"] == "stop"
    assert len(tenant.tool_calls()) == 1
    assert other.run(stream.run_id) == run


def test_process_runs_finishes_the_work_of_a_dead_server_and_opens_no_port(cluster, gate):
    worker = cluster.worker(RELAY_LEASE_SECONDS=2).launch()
    server = cluster.server(RELAY_LEASE_SECONDS=2).start()
    tenant = cluster.tenant(server)
    tenant.chat.queue(script({"hold": gate.name}), session_id="main")
    tenant.chat.queue(script({}), session_id="main")
    gate.wait_arrived()
    server.kill()
    gate.open()
    until(lambda: Run.objects.filter(status="done").count() == 2, "both runs to finish")
    assert not [c for c in psutil.Process(worker.pid).net_connections() if c.status == "LISTEN"]
    assert worker.stop() == 0


def test_equal_mcp_calls_at_every_process_are_one_call(tenant, servers):
    tenant.tool("pay", "POST")
    agent = tenant.key(scopes=["call"])
    body = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": "pay"}}

    def ask(server, seconds=0):
        headers = {"Prefer": f"wait={seconds}"}
        reply = ok(agent.on(server).post("/v1/mcp/helper", body, headers=headers))
        return reply["result"]["structuredContent"]

    asked = at_once(*(partial(ask, server) for server in servers * 2))
    [run_id] = {each["run_id"] for each in asked}
    ok(tenant.admin.approve(run_id))
    tenant.admin.wait(run_id)
    assert ask(servers[1], 9)["ok"]
    assert len(tenant.tool_calls()) == len(tenant.admin.list("/v1/approvals")) == 1
