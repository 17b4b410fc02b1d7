"""`relay serve`: migrates, then serves everything."""

import os
import resource
import socket
from argparse import ArgumentParser
from contextlib import suppress
from typing import Any

from django.conf import settings
from django.core.management import CommandError

from relay_site.management.base import RelayCommand
from relay_site.management.demo import prepare_demo
from relay_site.notifications.links import SERVED_AT
from relay_site.server import startup
from relay_site.server.servers import SERVERS
from runs_app.tracing import export as traces
from skills_app.knowledge.embedding.installed import search_notice

SERVING = """Relay is serving.

  API        {url}/v1
  Admin      {url}/admin/
  Data       {data}"""


class Command(RelayCommand):
    help = "Migrate, then serve the API, sockets, pages, queued runs and background tasks."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1")
        parser.add_argument("--port", type=int, default=3001)
        parser.add_argument("--workers", type=int, default=1)
        parser.add_argument("--server", choices=SERVERS, default="uvicorn")
        parser.add_argument(
            "--demo", action="store_true", help="add the demo tenant, and print its keys"
        )

    def handle(
        self, *, host: str, port: int, workers: int, server: str, demo: bool, **_: Any
    ) -> None:
        if workers < 1:
            raise CommandError("--workers must be 1 or more.")
        if workers > 1 and not startup.can_be_many():
            raise CommandError(f"Several workers {startup.NEEDS_BOTH}.")
        if workers > 1 and server == "daphne":
            raise CommandError(
                "Daphne is one process: use uvicorn, or start `serve` on several ports."
            )
        startup.check_network()
        traces.start()
        startup.migrate_and_restart()
        with startup.admitted():
            url = settings.RELAY_PUBLIC_URL or f"http://{_shown(host)}:{port}"
            os.environ[SERVED_AT] = url
            welcome = prepare_demo(url) if demo else ""
            if notice := search_notice():
                welcome += f"\n\n{notice}"
            _allow_many_sockets()
            listener = _listen(host, port)
            self.stdout.write(SERVING.format(url=url, data=settings.RELAY_DATA_DIR) + welcome)
            self.stdout.flush()
            SERVERS[server](listener, workers)


def _shown(host: str) -> str:
    return "localhost" if host in ("127.0.0.1", "0.0.0.0", "::", "::1") else host


def _allow_many_sockets() -> None:
    """The usual soft limit is 1,024 open files."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    with suppress(ValueError, OSError):
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 65_536)), hard))


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=4096)
    except (OSError, OverflowError) as error:
        raise CommandError(f"Cannot listen on {host}:{port}: {error}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    # Drop a peer that has vanished, but not one that is only busy.
    if hasattr(socket, "TCP_USER_TIMEOUT"):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 40_000)
    return listener
