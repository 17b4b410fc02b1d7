"""What the trials of one result share."""

from collections.abc import Callable
from typing import Any, TypeVar

import msgspec

from runs_app.engine.execution import Execution
from runs_app.evals.recordings import Player, RecordedCatalog
from runs_app.evals.setups import Setup
from runs_app.models import EvalResult
from sessions_app.database import Threads, retry_while_unavailable
from skills_app.catalog import catalog_of, present_catalog

T = TypeVar("T")

_threads = Threads("evals", 2)  # Evals take none of the threads that runs need.


async def on_eval_thread(work: Callable[..., T], *args: Any) -> T:
    return await retry_while_unavailable(_threads, work, *args)


class Stage:
    def __init__(self, result: EvalResult) -> None:
        """Call this on a thread."""
        self.result, self.setup = result, msgspec.convert(result.setup, Setup)
        self.players: dict[str, Player] = {}
        self.executions: set[Execution] = set()
        self.is_stopping = False
        self.catalog = RecordedCatalog(present_catalog(result.tenant_id), self.setup, self.players)

    def knows_tool(self, name: str) -> bool:
        plan = self.setup.plan
        is_planned = plan.spec_of(name) or plan.client_spec_of(name)
        return bool(is_planned) or name in self.catalog.tenants_tool_names

    async def catalog_at(self, revision: int) -> RecordedCatalog:
        if revision > self.catalog.tenant.revision:
            present = await on_eval_thread(catalog_of, self.result.tenant_id, revision)
            self.catalog = RecordedCatalog(present, self.setup, self.players)
        return self.catalog

    def stop(self) -> None:
        self.is_stopping = True
        for execution in self.executions:
            execution.cancel()
