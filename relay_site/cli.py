"""The entry point of the `relay` command."""

import os
import pkgutil
import sys

# The commands that call a running server. Each is a function from arguments to an exit status.
REMOTE = {
    "apply": "relay_site.remote.config:apply",
    "eval": "relay_site.remote.evals:main",
    "export": "relay_site.remote.config:export",
}
# Django's own commands that use the tables. Like Relay's, they work on a database that is new.
NEED_TABLES = {
    *("changepassword", "clearsessions", "createsuperuser", "dumpdata", "loaddata"),
    *("prune_db_task_results", "remove_stale_contenttypes"),
}


def main() -> None:
    """Each branch has its own imports, so that a remote command starts without Django."""
    arguments = sys.argv[1:]
    if len(arguments) == 2 and arguments[0] == "help" and arguments[1] in REMOTE:
        arguments = [arguments[1], "--help"]
    if arguments and arguments[0] in REMOTE:
        _run_remote(*arguments)
    from django.core.management import execute_from_command_line

    os.environ.setdefault("DJANGO_SETTINGS_MODULE", "relay_site.settings")
    if NEED_TABLES.intersection(arguments[:1]):
        _migrate()
    execute_from_command_line()
    if arguments in ([], ["help"], ["--help"], ["-h"]):
        print("\n[with RELAY_URL and RELAY_KEY]", *sorted(REMOTE), sep="\n    ")


def _run_remote(name: str, *arguments: str) -> None:
    from relay_site.remote.client import CommandError

    sys.stdout.reconfigure(encoding="utf-8")  # type: ignore[union-attr]
    try:
        sys.exit(pkgutil.resolve_name(REMOTE[name])(list(arguments)))
    except CommandError as error:
        sys.exit(str(error))


def _migrate() -> None:
    import django
    from django.core.management import CommandError

    django.setup()
    from relay_site.server import startup

    try:
        startup.migrate()
    except CommandError as error:
        sys.exit(f"CommandError: {error}")
