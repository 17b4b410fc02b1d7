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
        spawn(repeat(functools.partial(thread, _work, queue), every=POLL_SECONDS))


def _work(queue: str) -> None:
    """A chore may be run twice, because one whose process died is started again."""
    chores = DBTaskResult.objects.filter(queue_name=queue)
    for chore in chores.running():
        if chore.worker_ids[-1] not in live_processes() - {PROCESS}:
            chores.running().filter(pk=chore.pk, started_at=chore.started_at).update(status="READY")
    if chores.ready().exists():
        Worker(
            queue_names=[queue],
            excluded_queue_names=[],
            backend_name="default",
            worker_id=PROCESS,
            batch=True,
            interval=0,
            startup_delay=False,
            max_tasks=None,
        ).run()
        chores.successful().delete()
