"""The spans of a run that has ended, built from what it stored, by the GenAI conventions.

Without `content.py`, a span holds only numbers, Relay's own ids, and names from the configuration.
"""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from yarl import URL

from runs_app.models import Approval, Run, ToolCall
from runs_app.models.runs import load_plan
from runs_app.providers.remote import vendor_at
from runs_app.registry.selection import model_named
from runs_app.tracing import config, content
from runs_app.tracing.context import span_id
from runs_app.tracing.span import Span
from sessions_app.errors import RelayError
from sessions_app.lib.jsontext import Json
from skills_app.catalog import catalog_of

EVENT_TYPES = (
    *("thinking", "context_resolved", "model_call", "tool_call", "tool_result", "lookup_started"),
    *("lookup_ended", "paused", "recovered", "delivered", "compacted", "done", "error"),
    *(("text_delta",) if config.HAS_CONTENT else ()),
)

_SPAN_EVENTS = ("paused", "recovered", "delivered", "compacted")
_MODEL_ERRORS = {"failed": "provider_failure", "lost": "lost"}
# The conventions' names for the vendors and kinds of provider that Relay names differently.
_PROVIDERS = {
    "aws": "aws.bedrock",
    "azure": "azure.ai.openai",
    "google": "gcp.gemini",
    "mistral": "mistral_ai",
    "x-ai": "x_ai",
}


class StoredEvent(NamedTuple):
    data: Json
    at: datetime


class RunSpans:
    def __init__(self, run: Run, events: list[StoredEvent], calls: list[ToolCall]) -> None:
        self.run, self._events, self._calls = run, events, calls
        self._catalog = catalog_of(run.tenant_id, run.tenant.revision)
        self._plan = load_plan(run.plan_id) if run.plan_id else None
        self._has_content = config.HAS_CONTENT and not run.is_erased
        self._end = events[-1].at if events else run.created_at
        # By the type of event, and the id of the call or the lookup that it is about.
        self._found = {
            (each.data["type"], each.data.get("id") or each.data.get("tool_call_id")): each
            for each in events
        }

    def all(self) -> Iterator[Span]:
        """Parents come last, because the SDK drops the oldest spans when its queue is full."""
        run = self.run
        if run.started_at != run.created_at:
            start, end = run.created_at, run.started_at or self._end
            yield self._span("wait queue", "queue", start, end, {"relay.wait.for": ["queue"]})
        yield from self._retrieval()
        if run.kind != "connected":  # Such an agent traces its own model calls.
            yield from self._model_calls()
        yield from (self._lookup(each) for each in self._of_type("lookup_started"))
        for call in self._calls:
            span = self._tool_call(call)
            if approval := call.loaded_approval:
                yield self._wait(approval, span)
            yield span
        yield self._root()

    def _of_type(self, *types: str) -> list[StoredEvent]:
        return [each for each in self._events if each.data["type"] in types]

    def _span(
        self, name: str, key: str, start: datetime, end: datetime, own: Json, parent: str = ""
    ) -> Span:
        run = self.run
        shared = {
            "relay.tenant": run.tenant.slug,
            "relay.run.id": run.id,
            # The session's name is its caller's choice, and often holds an end user's id.
            "gen_ai.conversation.id": run.session_id,
        }
        ids = span_id(run.trace, key), span_id(run.trace, parent)
        return Span(name, *ids, start, end, shared | own)

    def _root(self) -> Span:
        run, app = self.run, self._catalog.apps.get(self.run.app_id)
        attributes: Json = {
            "relay.app": app and app.name,
            "relay.run.kind": run.kind,
            "relay.run.status": run.status,
            "relay.skills": list(self._plan.skills) if self._plan else None,
        }
        if run.kind == Run.CALL:
            name = f"call {self._tool_name(self._calls[0].name) if self._calls else ''}"
        else:
            name = f"invoke_agent {run.agent or run.skill}"
            attributes |= {
                "gen_ai.operation.name": "invoke_agent",
                "gen_ai.provider.name": "relay",
                "gen_ai.agent.name": run.agent or run.skill or None,
                "gen_ai.response.finish_reasons": [run.finish_reason or "error"],
            }
            attributes |= content.of_run(run) if self._has_content else {}
        if run.kind == "turn":
            model = self._model(run.model)
            attributes |= _usage(run.usage) | {
                "gen_ai.provider.name": model["gen_ai.provider.name"],
                "gen_ai.request.model": model["gen_ai.request.model"],
                "gen_ai.output.type": "text" if run.output_schema is None else "json",
            }
        elif run.kind == "connected" and any(run.usage.values()):  # The agent has reported it.
            attributes |= _usage(run.usage)
        span = self._span(name.strip(), "", run.created_at, self._end, attributes)
        span.parent_id, span.error = run.trace["parent_id"], run.error["code"] if run.error else ""
        span.events = [(f"relay.{data['type']}", at) for data, at in self._of_type(*_SPAN_EVENTS)]
        if run.kind != "turn":
            span.kind = "SERVER" if run.kind == Run.CALL else "CLIENT"
        return span

    def _retrieval(self) -> Iterator[Span]:
        """The search of the skills' documents, which is part of resolving a prompt's context."""
        start = self.run.created_at
        for number, (data, at) in enumerate(self._of_type("thinking", "context_resolved")):
            if data["type"] == "context_resolved" and self._plan and self._plan.collections:
                attributes = {
                    "gen_ai.operation.name": "retrieval",
                    "relay.collections": list(self._plan.collections),
                    "relay.documents": len(data.get("documents", ())),
                }
                yield self._span("retrieval", f"retrieval {number}", start, at, attributes)
            start = at

    def _model_calls(self) -> Iterator[Span]:
        run, contents = self.run, []
        if self._has_content and self._plan:
            events = [each.data for each in self._events]
            contents = content.of_model_calls(run, self._plan.system_prompt, events)
        last_step, number, failures = run.started_at or run.created_at, 0, 0
        for data, at in self._events:
            if data["type"] == "model_call":
                outcome, error = data["outcome"], _MODEL_ERRORS.get(data["outcome"], "")
                attributes = self._model(data["model"]) | _usage(data["usage"])
                attributes |= {
                    "gen_ai.operation.name": "chat",
                    "gen_ai.request.stream": True,
                    "gen_ai.response.finish_reasons": [
                        content.FINISH_REASONS.get(outcome, outcome)
                    ],
                    "relay.model.attempt": failures + 1,
                    "relay.model.is_fallback": data["model"] != run.model,
                } | (contents[number] if contents else {})
                # Nobody timed a call that its own process did not see to the end.
                start = at - timedelta(milliseconds=data["ms"]) if data["ms"] else last_step
                name = f"chat {attributes['gen_ai.request.model']}"
                span = self._span(name, f"chat {number}", max(start, last_step), at, attributes)
                span.kind, span.error = "CLIENT", error
                yield span
                number, failures = number + 1, failures + 1 if error else 0
            if data["type"] in ("thinking", "model_call", "tool_result"):
                last_step = at

    def _model(self, name: str) -> Json:
        try:
            model = model_named(self._catalog, name)
        except RelayError:  # Its provider has been removed since.
            return {"gen_ai.provider.name": "unknown", "gen_ai.request.model": name}
        kind, _, base_url = model.server.partition(" ")
        vendor, url = vendor_at(base_url) or kind.partition("_")[0] or "relay", URL(base_url)
        return {
            "gen_ai.provider.name": _PROVIDERS.get(vendor, vendor),
            "gen_ai.request.model": model.api_name or name,
            "server.address": url.host,
            "server.port": url.port,
        }

    def _tool_name(self, name: str) -> str:
        """A model can make up a name, and put anything in it."""
        plan = self._plan
        is_known = plan and (
            plan.spec_of(name)
            or plan.client_spec_of(name)
            or (plan.pair and name in plan.pair.tools)
        )
        return name if is_known else "unknown"

    def _tool_call(self, call: ToolCall) -> Span:
        """It lasts from the request to the result, so it contains the call's lookups and wait."""
        asked, answered = (
            self._found.get((type, call.id)) for type in ("tool_call", "tool_result")
        )
        name, is_clients = self._tool_name(call.name), self._is_client_tool(call.name)
        attributes = _tool(name, call.id, "function" if is_clients else "extension")
        attributes["relay.policy.verdict"] = _verdict(call)
        attributes |= content.of_call(call.input, call.output) if self._has_content else {}
        start, end = (
            asked.at if asked else self.run.created_at,
            answered.at if answered else self._end,
        )
        span = self._span(f"execute_tool {name}", call.id, start, end, attributes)
        span.error = _error_of(call) if call.is_error else ""
        return span

    def _is_client_tool(self, name: str) -> bool:
        return bool(self._plan and self._plan.client_spec_of(name))

    def _lookup(self, started: StoredEvent) -> Span:
        """A lookup's input and result are private to the policy, so they are never exported."""
        id, name, call_id = (started.data[key] for key in ("id", "name", "for_call"))
        if ended := self._found.get(("lookup_ended", id)):
            end, error = ended.at, "tool_error" if ended.data["is_error"] else ""
        else:
            recoveries = (at for _, at in self._of_type("recovered") if at > started.at)
            end, error = next(recoveries, self._end), "lost"
        attributes = _tool(name, id, "extension") | {"relay.lookup": True}
        span = self._span(f"execute_tool {name}", id, started.at, end, attributes, call_id)
        span.error = error
        return span

    def _wait(self, approval: Approval, call: Span) -> Span:
        needs = list(dict.fromkeys(each["need"] for each in approval.requirements))
        attributes = {
            "gen_ai.tool.name": call.attributes["gen_ai.tool.name"],
            "gen_ai.tool.call.id": approval.pk,
            "relay.wait.for": needs,
            "relay.wait.outcome": approval.status,
        }
        name = "wait client" if approval.is_for_client else "wait approval"
        start, end = approval.created_at, min(approval.decided_at or call.end, call.end)
        return self._span(name, f"wait {approval.pk}", start, end, attributes, approval.pk)


def _usage(usage: Mapping[str, Any]) -> Json:
    """The conventions count cached tokens as input tokens too."""
    read, written = usage["cache_read_tokens"], usage["cache_write_tokens"]
    return {
        "gen_ai.usage.input_tokens": usage["tokens_in"] + read + written,
        "gen_ai.usage.output_tokens": usage["tokens_out"],
        "gen_ai.usage.cache_read.input_tokens": read,
        "gen_ai.usage.cache_creation.input_tokens": written,
        "relay.cost_usd": float(usage["cost_usd"]),
    }


def _tool(name: str, id: str, type: str) -> Json:
    return {
        "gen_ai.operation.name": "execute_tool",
        "gen_ai.tool.name": name,
        "gen_ai.tool.call.id": id,
        "gen_ai.tool.type": type,
    }


def _verdict(call: ToolCall) -> str:
    if call.was_refused and isinstance(call.output, dict) and call.output.get("denied"):
        return "deny"
    if (approval := call.loaded_approval) and not approval.is_for_client:
        return "wait"
    return "refuse" if call.was_refused and not approval else "allow"


def _error_of(call: ToolCall) -> str:
    output = call.output if isinstance(call.output, dict) else {}
    if call.state == "unknown":
        return "outcome_unknown"
    if call.was_refused:
        if _verdict(call) == "deny":
            return "denied"
        approval = call.loaded_approval
        return approval.status if approval and approval.status != "approved" else "refused"
    if type(status := output.get("status")) is int and 300 <= status < 600:
        return str(status)
    return "timeout" if output.get("error") == "timeout" else "tool_error"
