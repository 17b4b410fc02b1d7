"""Tracing on servers that crash, stop, or have other `OTEL_*` settings."""

import json
import socket

import pytest

from runs_app.models import Event, Run
from tests.support.client import ok
from tests.support.collector import Parent
from tests.support.policies import answering, client_token, lookup_tool
from tests.support.scripts import script, use
from tests.support.waiting import until
from tests.tracing.conftest import SETTINGS

DONE = {"text": "Over and out."}


def test_a_crash_loses_no_span_and_repeats_none(site, collector, gate):
    server = site.server(**SETTINGS, **collector.settings, RELAY_LEASE_SECONDS=2).start()
    tenant, held, parent = site.tenant(server), {"hold": gate.name}, Parent()
    tenant.tool("quick")
    tenant.tool("refund", "POST")
    tenant.tool("slow", "POST", requires_approval=False, behave=held)
    lookup_tool(tenant, behave=held)
    tenant.tool("checked", lookups={"order": {"tool": "get_order"}})
    steps = [use("refund"), use("slow"), use("checked"), DONE | held]
    runs = [tenant.chat.queue(script(use("quick"), each, DONE), parent.headers) for each in steps]
    tenant.chat.wait(runs[0], "awaiting_approval")
    gate.wait_arrived(3)
    until(lambda: Event.objects.filter(type="lookup_started").exists(), "the lookup")
    server.kill()
    gate.open()
    server.start()
    ok(tenant.admin.approve(runs[0]))

    paused, writing, looking, asking = traces = [collector.trace(id) for id in runs]
    assert all(parent.is_parent_of(trace.root) for trace in traces)
    names = [span.name.split()[0] for span in paused.spans]
    assert names == ["invoke_agent", *["chat", "execute_tool"] * 2, "wait", "chat"]
    assert paused.one("wait approval")["relay.wait.outcome"] == "approved"
    assert paused.one("execute_tool refund")["relay.policy.verdict"] == "wait"
    assert writing.one("execute_tool slow")["error.type"] == "outcome_unknown"
    assert [s.get("error.type") for s in looking.all("execute_tool get_order")] == ["lost", None]
    assert [span.get("error.type") for span in asking.all("chat")] == [None, "lost", None]
    assert asking.root.events == ["relay.recovered"]
    exported = {span.traceparent for trace in traces for span in trace.spans}
    assert {call["headers"]["traceparent"] for call in tenant.tool_calls()} <= exported


@pytest.mark.once
def test_content_is_exported_on_request_over_grpc_and_as_the_server_stops(site, collector):
    settings = {
        "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT": "SPAN_ONLY",
        "OTEL_BSP_SCHEDULE_DELAY": 600_000,
        "OTEL_TRACES_SAMPLER": "parentbased_traceidratio",
        "OTEL_TRACES_SAMPLER_ARG": 1e-12,
    }
    server = site.server(**collector.over_grpc(), **settings).start()
    tenant = site.tenant(server)
    lookup_tool(tenant, behave=answering({"owner": "fact-marker"}))
    tenant.tool(
        "account",
        headers={"X-Key": "secret-marker"},
        behave=answering({"plan": "gold", "iban": "redacted-marker", "echo": "secret-marker"}),
        redact=["iban"],
        lookups={"order": {"tool": "get_order"}},
        input_schema={"type": "object", "properties": {"n": {}, "owner": {"type": "string"}}},
        bind={"owner": "facts.order.owner"},
    )
    # With this id and this flag, both samplers would keep the trace.
    forcing = {"traceparent": f"00-{'0' * 31}1-{'ab' * 8}-01"}
    forced = client_token(tenant, "chat").say("Hi", "chat", headers=forcing)
    prompt = script(use("account", n=7), DONE)
    reply = tenant.chat.say(prompt, headers=forcing, user_id="user-marker")
    server.stop()

    trace = collector.trace(reply["run_id"])
    assert collector.of_run(forced["run_id"]) == [] and "-marker" not in trace
    assert trace.root.resource["service.name"] == "relay"
    tool, (first, second) = trace.one("execute_tool account"), trace.all("chat")
    assert json.loads(tool["gen_ai.tool.call.arguments"]) == {"n": 7}
    assert json.loads(tool["gen_ai.tool.call.result"])["plan"] == "gold"

    def parts(span, side):
        [message] = json.loads(span[f"gen_ai.{side}.messages"])
        return message["parts"]

    for span in (first, trace.root):
        assert parts(span, "input") == [{"type": "text", "content": prompt}]
    for span in (second, trace.root):
        assert parts(span, "output") == [{"type": "text", "content": DONE["text"]}]
    assert parts(first, "output")[0]["arguments"] == {"n": 7}
    assert parts(second, "input")[0]["response"]["plan"] == "gold"


@pytest.mark.once
def test_a_collector_that_never_answers_holds_up_neither_runs_nor_the_exit(site):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        settings = {
            "OTEL_EXPORTER_OTLP_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}",
            "OTEL_EXPORTER_OTLP_TIMEOUT": 600,
        }
        server = site.server(**SETTINGS, **settings).start()
        tenant = site.tenant(server)
        tenant.chat.say("Hi")
        silent.settimeout(30)
        with silent.accept()[0]:
            assert tenant.chat.say(script(DONE))["finish_reason"] == "stop"
            server.stop()
    assert "did not stop in time" not in server.output


@pytest.mark.once
def test_a_disabled_sdk_is_not_loaded_and_nothing_is_stored_or_passed_on(site, collector):
    server = site.server(**SETTINGS, **collector.settings, OTEL_SDK_DISABLED="true").start()
    tenant = site.tenant(server)
    tenant.skill(toolNames=["whereabouts"])
    reply = tenant.chat.say(script(use("whereabouts"), DONE), headers=Parent().headers)
    assert reply["tool_calls"][0]["output"] == {"headers": {}, "has_sdk": False}
    assert Run.objects.get().trace is None


@pytest.mark.once
def test_an_unknown_protocol_stops_the_start(site, collector):
    result = site.manage("serve", **collector.settings, OTEL_EXPORTER_OTLP_PROTOCOL="smoke")
    assert result.returncode == 1 and "http/protobuf or grpc" in result.stderr
