"""The child process, which runs jobs one by one until its parent exits. It never loads Django."""

import gc
import os
import pkgutil
import resource
import signal
import struct
import sys
from typing import Any

import msgspec

from sessions_app.lib import jsontext

MAX_MEMORY_BYTES = 2**30
LENGTH = struct.Struct("!I")


class Rejected(Exception):
    """The job cannot be done. The message says why, and is safe to show."""


def framed(value: Any) -> bytes:
    data = jsontext.encode(value)
    return LENGTH.pack(len(data)) + data


def step_back(niceness: int) -> None:
    """Lower this process's priority, and leave the process group that gets the server's Ctrl-C.

    A new session would cancel the lower priority, since Linux shares time evenly between sessions.
    """
    os.setpgrp()
    os.nice(niceness)


def serve() -> None:
    step_back(10)
    gc.set_threshold(100_000)  # Otherwise the collector rescans a growing document many times.
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        resource.setrlimit(resource.RLIMIT_AS, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))
    requests, replies = sys.stdin.buffer, sys.stdout.buffer
    while header := requests.read(LENGTH.size):
        name, arguments, seconds = msgspec.msgpack.decode(requests.read(*LENGTH.unpack(header)))
        signal.alarm(int(seconds) + 2)  # ends a job whose parent has died
        replies.write(_reply(name, arguments))
        replies.flush()
        signal.alarm(0)


def _reply(name: str, arguments: list[Any]) -> bytes:
    try:
        return framed({"result": pkgutil.resolve_name(name)(*arguments)})
    except Rejected as error:
        return framed({"rejected": str(error)})
    except MemoryError:
        return framed({"rejected": "It needs more memory than is allowed."})
