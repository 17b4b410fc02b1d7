"""The entry point of a backtest's process, which reads its job from standard input."""

import pkgutil
import signal
import sys

import django

from skills_app.tools.sandbox.child import step_back

if __name__ == "__main__":
    step_back(5)
    signal.alarm(int(sys.argv[1]))  # This ends the process even if its parent has died.
    request = sys.stdin.buffer.read()
    django.setup()
    pkgutil.resolve_name("runs_app.policy.backtest.worker:run")(request)
