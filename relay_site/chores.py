"""Works the tasks that Django's Tasks API has stored, each queue on a thread of its own."""

import asyncio

from django.conf import settings
from django_tasks_db.management.commands.db_worker import Worker
from django_tasks_db.models import DBTaskResult

from runs_app.store.queue import live_processes
from sessions_app import bulk
from sessions_app.background import repeat, spawn
from sessions_app.bus import PROCESS
from sessions_app.database import Threads, in_thread

POLL_SECONDS = 0.5

_QUEUES_IN_USE = (
    f"SELECT DISTINCT queue_name FROM {DBTaskResult._meta.db_table} "
    "WHERE status IN ('READY', 'RUNNING')"
)


def start() -> None:
    bells = {queue: asyncio.Event() for queue in settings.TASKS["default"]["QUEUES"]}

    async def ring() -> None:
        for (queue,) in await in_thread(bulk.select, _QUEUES_IN_USE):
            bells[queue].set()

    spawn(repeat(ring, every=POLL_SECONDS))
    for queue, bell in bells.items():
        _start_queue(queue, bell)


def _start_queue(queue: str, bell: asyncio.Event) -> None:
    thread = Threads(f"chores-{queue}", 1)

    async def work() -> None:
        """One at a time, so that a process that must stop need not wait for the whole queue."""
        await bell.wait()
        bell.clear()
        if await thread(_work_one, queue):
            bell.set()

    spawn(repeat(work, every=0))


def _work_one(queue: str) -> bool:
    """A chore may be run twice, because one whose process died is started again."""
    chores = DBTaskResult.objects.filter(queue_name=queue)
    for chore in chores.running():
        if chore.worker_ids[-1] not in live_processes() - {PROCESS}:
            chores.running().filter(pk=chore.pk, started_at=chore.started_at).update(status="READY")
    if is_due := chores.ready().exists():
        Worker(
            queue_names=[queue],
            excluded_queue_names=[],
            backend_name="default",
            worker_id=PROCESS,
            batch=True,
            interval=0,
            startup_delay=False,
            max_tasks=1,
        ).run()
        chores.finished().delete()  # a failure is in the log, and its row may quote an address
    return is_due
