"""`relay process_runs`: a process that only works the queue."""

from typing import Any

import uvloop
from django.core.management import BaseCommand, CommandError

from relay_site import setup
from relay_site.runtime import runtime


class Command(BaseCommand):
    help = "Work on queued runs and chores, beside the processes that serve."
    requires_system_checks = ()

    def handle(self, **_: Any) -> None:
        if not setup.can_be_many():
            raise CommandError(
                f"`serve` works the queue itself. Several processes {setup.NEEDS_BOTH}."
            )
        setup.migrate()
        with setup.admitted():
            self.stdout.write("Relay is working the queue.")
            self.stdout.flush()
            uvloop.run(runtime.run_until_signalled())
