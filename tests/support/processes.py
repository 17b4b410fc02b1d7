"""Child processes on loopback that can be stopped, killed, frozen and started again."""

import contextlib
import os
import random
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

from .forks import Fork
from .waiting import DEADLINE, until

ROOT = Path(__file__).resolve().parents[2]
HOST_SETTINGS = {"DATABASE_URL", "REDIS_URL", "EMAIL_URL", "DEV_API_KEY", "DJANGO_SETTINGS_MODULE"}


def is_host_setting(name):
    """Whether this variable could point a test at the developer's own accounts or data."""
    return (
        name in HOST_SETTINGS
        or name.startswith(("ANTHROPIC_", "OTEL_", "RELAY_"))
        or name.upper().endswith("_PROXY")
    )


def clean_environment(settings=None):
    """Our environment without the host's settings, plus these. A value of None unsets."""
    kept = {name: os.environ[name] for name in os.environ if not is_host_setting(name)}
    kept.pop("PYTHONDONTWRITEBYTECODE", None)  # cached bytecode halves a start
    merged = kept | {"PYTHONUNBUFFERED": "1"} | (settings or {})
    return {name: str(value) for name, value in merged.items() if value is not None}


def free_port():
    """A port below the range of outgoing connections, so that it stays free over a restart."""
    while True:
        port = random.SystemRandom().randrange(10_000, 30_000)
        with socket.socket() as probe, contextlib.suppress(OSError):
            probe.bind(("127.0.0.1", port))
            return port


def listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Process:
    """A command in a process group of its own. As a context manager, it runs for the block."""

    stop_signal = signal.SIGTERM
    is_forked = False  # See forks.py.

    def __init__(self, command, env=None, cwd=ROOT, **popen_options):
        self.command = [str(part) for part in command]
        self.env = clean_environment(env)
        self.options = {"cwd": cwd, **popen_options}
        self.child = None
        self.log = tempfile.NamedTemporaryFile("ab", prefix="relay-test-", suffix=".log")  # noqa: SIM115

    def ready(self):
        return True

    @property
    def pid(self):
        return self.child.pid

    @property
    def running(self):
        return self.child is not None and self.child.poll() is None

    @property
    def output(self):
        """All that it has printed, over every start."""
        return Path(self.log.name).read_text(errors="replace")

    def launch(self):
        """Starts it without waiting, so that several can start side by side."""
        if self.is_forked:
            self.child = Fork(self.command, self.env, self.options["cwd"], self.log.name)
            return self
        self.child = subprocess.Popen(
            self.command,
            env=self.env,
            stdin=subprocess.DEVNULL,
            stdout=self.log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
            **self.options,
        )
        return self

    def wait_ready(self):
        try:
            until(lambda: not self.running or self.ready(), f"{self.command} to start", 90)
        except BaseException:
            self.kill()
            raise
        if not self.running:
            raise RuntimeError(f"{self.command} exited at its start:\n{self.output[-4000:]}")
        return self

    def start(self):
        return self.launch().wait_ready()

    def wait(self):
        """Waits for it to exit, and returns its status."""
        return self.child.wait(DEADLINE * 2)

    def terminate(self):
        """Asks it to stop, without waiting."""
        self.child.send_signal(self.stop_signal)

    def stop(self):
        """Asks it to stop, waits, and returns its status."""
        self.terminate()
        return self.wait()

    def kill(self):
        """`kill -9` for it and its children."""
        if self.running:
            os.killpg(self.pid, signal.SIGKILL)
            self.child.wait()

    def restart(self):
        self.stop()
        return self.start()

    def freeze(self):
        os.killpg(self.pid, signal.SIGSTOP)

    def thaw(self):
        os.killpg(self.pid, signal.SIGCONT)

    def close(self):
        self.kill()
        self.log.close()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.close()
            raise

    def __exit__(self, *_):
        self.close()
