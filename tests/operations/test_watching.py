"""Probes, metrics and logs."""

import json

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support.client import Client, ok, refusal
from tests.support.scripts import script, use
from tests.support.waiting import until


def scrape(server):
    text = Client(server.url, "watcher").get("/metrics").text
    samples = [s for family in text_string_to_metric_families(text) for s in family.samples]
    return {(sample.name, *sample.labels.values()): sample.value for sample in samples}


def test_metrics_are_closed_until_the_operator_sets_a_token(tenant):
    for key in (None, "None", tenant.admin.key):
        assert refusal(Client(tenant.url, key).get("/metrics")) == (401, "unauthorized")


@pytest.mark.once
def test_workers_serve_one_port_add_up_their_metrics_and_are_ready_with_redis(cluster):
    server = cluster.server("--workers", 2, RELAY_METRICS_TOKEN="watcher").start()
    tenant, anyone = cluster.tenant(server, private_hosts="127.0.0.1"), Client(server.url, None)
    tenant.tool("pay", "POST")
    costs = [tenant.chat.say("hello")["usage"]["cost_usd"] for _ in range(8)]
    assert len(tenant.chat.messages()) == 16
    costs.append(tenant.chat.say(script(use("pay")))["usage"]["cost_usd"])

    seen = scrape(server)
    assert seen["relay_runs_total", "stop"] == 8
    assert seen["relay_pending_approvals",] == seen["relay_open_runs", "awaiting_approval"] == 1
    assert seen["relay_cost_usd_total",] == pytest.approx(sum(costs))
    assert refusal(Client(server.url, "guess").get("/metrics")) == (401, "unauthorized")

    assert ok(anyone.get("/ready")) == {"status": "ready"}
    cluster.redis.kill()
    assert refusal(anyone.get("/ready")) == (503, "unavailable")
    assert ok(anyone.get("/health")) == {"status": "ok"}
    cluster.redis.start()
    until(lambda: anyone.get("/ready").is_success, "readiness to return")
    assert server.stop() == 0


@pytest.mark.logs_an_error
def test_log_lines_are_json_with_ids_and_without_content(tenant, server):
    logged = len(server.output)
    tenant.tool("look", headers={"Authorization": "Bearer hush-token"})
    tenant.skill(toolNames=["look", "crash"])
    response = tenant.chat.send("hush-prompt " + script(use("look"), use("crash")), "hush-name")
    run_id, request_id = ok(response)["run_id"], response.headers["X-Request-Id"]

    until(lambda: request_id in server.output, "the request's line")
    lines = [json.loads(line) for line in server.output[logged:].splitlines()]
    ours = [line for line in lines if line.get("run_id") == run_id]
    assert [(line["level"], line["tenant"]) for line in ours] == [
        ("ERROR", tenant.slug),
        ("INFO", tenant.slug),
    ]
    assert "operator_tools.py" in ours[0]["exception"]
    assert (ours[1]["request_id"], ours[1]["status"]) == (request_id, 200)
    assert not any(word in server.output[logged:] for word in ("hush", "hunter2"))
    assert tenant.chat.key not in server.output


@pytest.mark.once
def test_the_documented_set_up_passes_djangos_deployment_checks(site):
    result = site.manage(
        "check", "--deploy", "--fail-level", "WARNING", RELAY_PUBLIC_URL="https://relay.example.com"
    )
    assert (result.returncode, result.stderr) == (0, "")
