"""Starts `manage.py` as a fork of a process that has already imported the slowest libraries.

Those imports are most of what a test's own server costs. Relay's modules and settings are still
loaded anew in each fork. A plain `Site`, as in the benchmarks, starts processes as users do.
"""

import multiprocessing
import os
import runpy
import subprocess
import sys
from pathlib import Path

from .waiting import until

PRELOADED = [
    *("aiohttp", "anthropic", "cryptography.fernet", "cryptography.x509", "genai_prices.data"),
    *("django.core.management", "django.db.models", "django.forms", "django.http"),
    *("jsonschema_rs", "psycopg", "requests", "uvicorn", "yaml"),
]

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(PRELOADED)


class Fork:
    """The part of `subprocess.Popen` that `Process` uses."""

    def __init__(self, command, env, cwd, log_path):
        self._command = command
        self._process = _context.Process(
            target=_run, args=(command, env, cwd, log_path), daemon=True
        )
        self._process.start()
        self.pid = self._process.pid
        until(lambda: os.getpgid(self.pid) == self.pid, "the fork to have its own process group")

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.poll() is None:
            raise subprocess.TimeoutExpired(self._command, timeout)
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)


def _run(command, env, cwd, log_path):
    os.setsid()
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    with Path(log_path).open("ab") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
            stream.reconfigure(line_buffering=True)
    sys.orig_argv, sys.argv = command, command[1:]
    runpy.run_path(command[1], run_name="__main__")
