"""A store in memory, a scripted model and two tools, with which the real agent loop can run."""

import asyncio
from contextlib import suppress
from dataclasses import dataclass
from unittest import mock

from django.db.models import DateTimeField

from runs_app.engine import turn
from runs_app.engine.execution import Cancelled, Execution
from runs_app.engine.windows import WindowMessage
from runs_app.journal import CommitResult, Fenced
from runs_app.models import Approval, CallAnswer, Run, ToolCall
from runs_app.policy.history import EarlierCalls
from runs_app.providers.base import Model, Price, Provider
from runs_app.registry import selection
from sessions_app.database import bulk
from sessions_app.fields import JsonField
from sessions_app.lib.ids import new_id
from sessions_app.models import App, Message, Tenant
from skills_app.plans import plan_of
from skills_app.tools.base import LiveTool, Policy, ToolSpec


def values_of(model, row):
    """A stored row's values, as a query would return them."""
    fields = {field.attname: field for field in model._meta.concrete_fields}
    return {
        name: fields[name].from_db_value(value) if isinstance(fields[name], JsonField) else value
        for name, value in row.items()
        if not isinstance(fields[name], DateTimeField)
    }


class ScriptedModel(Provider):
    """Gives the next answer that the transcript lacks: a text, or a list of tools to call."""

    def __init__(self, world):
        self.world = world

    async def stream(self, request, answer, say):
        self.world.requests.append(request.messages)
        answer.tokens_in = 10
        step = self.world.next_step()
        if isinstance(step, Exception):
            raise step
        if isinstance(step, str):
            for word in step.split("|"):
                await self.world.tick()
                say(word)
            answer.blocks, answer.stop = [{"type": "text", "text": step.replace("|", "")}], "stop"
        else:
            await self.world.tick()
            uses = [(new_id("use"), name) for name in step]
            answer.blocks = [
                {"type": "tool_use", "id": id, "name": name, "input": {"use": id}}
                for id, name in uses
            ]
            answer.stop = "tool_use"


class NotingTool(LiveTool):
    def __init__(self, world, name, effects, *, requires_approval):
        policy = Policy(requires_approval=requires_approval)
        schema = {"type": "object", "properties": {"use": {"type": "string"}}}
        self.spec = ToolSpec(name, f"The {name} tool.", schema, effects, policy)
        self.world, self.target = world, name

    async def run(self, input, call):
        await self.world.tick()
        self.world.performed.append((self.spec.name, call.id))
        await self.world.tick()
        return {"done": self.spec.name}


class MemoryCatalog:
    def __init__(self, tools):
        self.tenant = Tenant(pk=1, is_demo=True)
        self.apps = {1: App(pk=1)}
        self.tools = {tool.spec.name: tool for tool in tools}
        self.providers, self.model_policies = [], []
        self.key_budgets, self.revoked_keys = {}, set()


@dataclass
class Crash:
    """The process dies at this commit, either before or after the commit is stored."""

    commit: int
    is_stored: bool


class World:
    """One session. This is the loop's `Store`, and keeps only what was committed."""

    def __init__(self):
        self.catalog = MemoryCatalog(
            [
                NotingTool(self, "read", "none", requires_approval=False),
                NotingTool(self, "write", "some", requires_approval=False),
                NotingTool(self, "pay", "some", requires_approval=True),
            ]
        )
        self.plan = plan_of(1, [], [tool.spec for tool in self.catalog.tools.values()])
        self.runs, self.calls, self.approvals = {}, {}, {}
        self.events, self.messages = {}, []
        self.reserved = self.charged = 0
        self.requests, self.performed = [], []
        self._steps = {}

    def send(self, *steps):
        """Admits a run whose model will answer with these steps, and returns the run's id."""
        id = new_id("run")
        run = Run(id=id, tenant_id=1, app_id=1, session_id="ses", prompt="Hi", status="running")
        run.kind, run.model = "turn", "demo"
        self.runs[id], self.events[id], self._steps[id] = bulk.row(run), [], steps
        return id

    def run(self, id):
        return Run(**values_of(Run, self.runs[id]))

    def work(self, id, *, crash=None, cancel_at=None):
        """Works on the run as a new process would, and returns it as it is stored afterwards."""
        self._crash, self._cancel_at, self._commits, self._ticks = crash, cancel_at, 0, 0
        self.runs[id]["status"] = "running"
        model = Model("demo", ScriptedModel(self), ((0, Price(1, 1)),))
        with mock.patch.object(selection, "DEMO", model):
            asyncio.run(self._work(id))
        if self.runs[id]["status"] == "running":
            self.runs[id]["crashes"] += 1
        return self.run(id)

    async def _work(self, id):
        self._execution = execution = Execution(self.run(id), self)
        execution.catalog, execution.plan = self.catalog, self.plan
        if execution.run.crashes:
            execution.journal.recover()
        with suppress(Fenced, Cancelled):
            await turn.drive(execution)
        execution.release()

    def decide(self, call_id, status):
        approval = self.approvals[call_id]
        approval.update(status=status, approved_input=approval["input"], needs="[]")

    def pending(self, run_id):
        waiting = [row for row in self.approvals.values() if row["status"] == "pending"]
        return [row["call_id"] for row in waiting if row["run_id"] == run_id]

    def next_step(self):
        run = self._execution.run
        return self._steps[run.id][run.tool_rounds]

    async def tick(self):
        """A moment at which a cancellation can arrive."""
        self._ticks += 1
        if self._ticks == self._cancel_at:
            self.runs[self._execution.run.id]["cancel_requested"] = True
            self._execution.cancel()
        await asyncio.sleep(0)

    # The loop's Store

    async def commit(self, batch):
        await self.tick()
        self._commits += 1
        crashes = self._crash and self._crash.commit == self._commits
        if crashes and not self._crash.is_stored:
            raise Fenced
        run = self.runs[batch.run["id"]]
        assert batch.expects == run["fencing_token"]
        run.update(batch.run)
        self.events[run["id"]] += batch.entries
        self.messages += batch.messages
        self.calls.update(batch.calls)
        self.approvals.update((row["call_id"], row) for row in batch.approvals)
        for _, reserved, usage in batch.charges:
            self.reserved -= reserved
            self.charged += usage["cost"]
        if batch.reservation:
            run["reserved"] = batch.reservation.most
            self.reserved += run["reserved"]
        if crashes:
            raise Fenced
        return CommitResult(
            run["fencing_token"], run["reserved"], run["cancel_requested"], False, 0, False
        )

    async def load_catalog(self, tenant_id, revision=None):
        return self.catalog

    async def load_window(self, session_id, *, last_only):
        rows = [values_of(Message, row) for row in self.messages]
        names = WindowMessage.__struct_fields__
        window = [WindowMessage(*(row[name] for name in names)) for row in rows]
        for message in window:
            message.escape()
        return window

    async def load_calls(self, ids):
        calls = [ToolCall(**values_of(ToolCall, self.calls[id])) for id in ids]
        for call in calls:
            if row := self.approvals.get(call.id):
                call.approval = Approval(**values_of(Approval, row))
                vote = CallAnswer(need="review", accepts=True, groups=[""])
                votes = [vote] if row["status"] == "approved" else []
                call.approval._prefetched_objects_cache = {"answers": votes}
            else:
                ToolCall.approval.related.set_cached_value(call, None)
        return calls

    async def load_earlier_calls(self, run, call):
        return EarlierCalls([])

    async def load_user(self, run):
        return {}

    async def record_failure(self, model, error, run_id):
        pass
