"""Running an outside program to its end."""

import subprocess
from pathlib import Path

from tests.support.processes import clean_environment

HERE = Path(__file__).parent


def run(*command, cwd=HERE, limit_seconds=90, **settings):
    """What it prints. It must succeed."""
    done = subprocess.run(
        list(map(str, command)),
        cwd=cwd,
        env=clean_environment(settings),
        capture_output=True,
        text=True,
        timeout=limit_seconds,
        check=False,
    )
    if done.returncode:
        raise AssertionError(done.stdout + done.stderr)
    return done.stdout
