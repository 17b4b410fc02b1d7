"""Works the tasks that Django's Tasks API has stored, each queue on a thread of its own."""

import functools

from django.conf import settings
from django_tasks_db.management.commands.db_worker import Worker
from django_tasks_db.models import DBTaskResult

from runs_app.store.queue import live_processes
from sessions_app.background import repeat, spawn
from sessions_app.bus import PROCESS
from sessions_app.database import Threads

POLL_SECONDS = 0.5


def start() -> None:
    for queue in settings.TASKS["default"]["QUEUES"]:
        thread = Threads(f"chores-{queue}", 1)
        spawn(repeat(functools.partial(_work_all, thread, queue), every=POLL_SECONDS))


async def _work_all(thread: Threads, queue: str) -> None:
    """One at a time, so that a process that is told to stop need not wait for the whole queue."""
    while await thread(_work_one, queue):
        pass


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
        chores.successful().delete()
    return is_due
