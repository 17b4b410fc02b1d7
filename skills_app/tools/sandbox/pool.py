"""The pool of child processes. It gives each job to an idle child, or starts a new one."""

import asyncio
import contextlib
import sys
from asyncio.subprocess import PIPE, Process
from collections.abc import Awaitable, Callable, Hashable
from pathlib import Path
from typing import Any

import msgspec

from sessions_app.lib import jsontext
from skills_app.tools.base import ToolError, no_check
from skills_app.tools.sandbox.child import LENGTH
from skills_app.tools.sandbox.slots import Slots

IDLE_SECONDS = 60

# A child inherits none of the host's environment, so libpq finds no variables and no home folder.
_ENVIRONMENT = {"HOME": "/nonexistent", "PYTHONPATH": str(Path(__file__).parents[3])}
_COMMAND = (sys.executable, "-Pc", "from skills_app.tools.sandbox.child import serve; serve()")

_slots = Slots()
_idle: dict[Process, asyncio.TimerHandle] = {}


async def run(
    owner: Hashable,
    job: str,
    *arguments: Any,
    seconds: float,
    reuse: bool = True,
    before: Callable[[], Awaitable[None]] = no_check,
) -> Any:
    """The result of the function `module:name`, as JSON values. Raises ToolError or TimeoutError.

    Without `reuse` the child ends with the job, and so gives its memory back. `before` is
    awaited once the job's turn has come.
    """
    async with _slots.one_for(owner), asyncio.timeout(seconds):
        await before()
        child, reply = await _take(), None
        try:
            reply = await _send_job(child, msgspec.msgpack.encode([job, arguments, seconds]))
        finally:
            if reply and reuse:
                _idle[child] = asyncio.get_running_loop().call_later(IDLE_SECONDS, _end, child)
            else:
                _end(child)
    if "rejected" in reply:
        raise ToolError(reply["rejected"])
    return reply["result"]


async def close() -> None:
    for child, timer in list(_idle.items()):
        timer.cancel()
        _end(child)
        await child.wait()


async def _take() -> Process:
    while _idle:
        child, timer = _idle.popitem()
        timer.cancel()
        if child.returncode is None:
            return child
    return await asyncio.create_subprocess_exec(
        *_COMMAND, stdin=PIPE, stdout=PIPE, env=_ENVIRONMENT
    )


async def _send_job(child: Process, request: bytes) -> dict[str, Any]:
    assert child.stdin and child.stdout
    try:
        child.stdin.write(LENGTH.pack(len(request)) + request)
        [length] = LENGTH.unpack(await child.stdout.readexactly(LENGTH.size))
        return jsontext.decode(await child.stdout.readexactly(length))
    except (asyncio.IncompleteReadError, ConnectionError):
        raise ToolError("The process that worked on it ended early.") from None


def _end(child: Process) -> None:
    _idle.pop(child, None)
    with contextlib.suppress(ProcessLookupError):
        child.kill()
