"""`relay process_runs`: a process that runs queued work and serves no requests."""

from typing import Any

import uvloop
from django.core.management import CommandError

from relay_site.management.base import RelayCommand
from relay_site.server import startup
from relay_site.server.runtime import runtime
from runs_app.tracing import export as traces


class Command(RelayCommand):
    help = "Work on queued runs and background tasks, beside the processes that serve."

    def handle(self, **_: Any) -> None:
        if not startup.can_be_many():
            raise CommandError(
                f"`serve` works the queue itself. Several processes {startup.NEEDS_BOTH}."
            )
        startup.check_network()
        traces.start()
        startup.migrate_and_restart()
        with startup.admitted():
            self.stdout.write("Relay is working the queue.")
            self.stdout.flush()
            uvloop.run(runtime.run_until_signalled())
