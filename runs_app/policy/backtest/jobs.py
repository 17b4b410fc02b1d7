"""Starting backtests.

Each runs in a child process at a low priority, so it takes neither the server's interpreter
lock nor its threads. Progress goes through the database, so any process can report it.
"""

import asyncio
import contextlib
import logging
import os
import sys
from asyncio.subprocess import DEVNULL, PIPE
from pathlib import Path

import msgspec
from django.db import transaction

from runs_app.models import Backtest
from runs_app.models.backtests import TIME_LIMIT
from sessions_app.database import in_thread, retry_db
from sessions_app.lib import jsontext
from sessions_app.lib.background import spawn
from sessions_app.lib.ids import new_id
from sessions_app.lib.shares import Shares
from skills_app.tools.base import ToolSpec

KEPT = 10  # A tenant's older backtests are deleted, and stop if they still run.
SECONDS = int(TIME_LIMIT.total_seconds())

logger = logging.getLogger(__name__)
_turns = Shares(1)  # for each tenant
_processes = asyncio.Semaphore(4)


class Job(msgspec.Struct):
    id: str
    tenant_id: int
    specs: list[ToolSpec]  # with the proposed policy
    last: int


async def start(tenant_id: int, specs: list[ToolSpec], last: int, *, wait: bool) -> Backtest:
    """Backtest the policies of these tools on their last calls. `wait` waits for the end."""
    job = Job(new_id("bt"), tenant_id, specs, last)
    backtest = await in_thread(_create, job)
    task = spawn(_run(job))
    if not wait:
        return backtest
    await asyncio.shield(task)
    backtest.has_failed = True  # This is what the caller is told if the row is gone.
    return await in_thread(Backtest.objects.filter(pk=job.id).first) or backtest


@transaction.atomic
def _create(job: Job) -> Backtest:
    own = Backtest.objects.filter(tenant=job.tenant_id)
    own.filter(pk__in=list(own.order_by("-pk").values_list("pk", flat=True)[KEPT - 1 :])).delete()
    return Backtest.objects.create(id=job.id, tenant_id=job.tenant_id)


async def _run(job: Job) -> None:
    unfinished = Backtest.objects.filter(pk=job.id, result=None)
    async with _turns.of(job.tenant_id), _processes:
        if await retry_db(unfinished.exists):
            await _in_child(job)
    await retry_db(lambda: unfinished.update(has_failed=True))


async def _in_child(job: Job) -> None:
    paths = [str(Path(__file__).parents[3]), os.environ.get("PYTHONPATH")]
    child = await asyncio.create_subprocess_exec(
        *(sys.executable, "-m", __package__, str(SECONDS)),
        stdin=PIPE,
        stdout=DEVNULL,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
    )
    try:
        await child.communicate(jsontext.encode(job))
    finally:
        with contextlib.suppress(ProcessLookupError):
            child.kill()
    if child.returncode:
        logger.warning("A backtest ended with the status %s.", child.returncode)
