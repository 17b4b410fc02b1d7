"""Reads the file on standard input. Prints the outcome, then a line for each batch of passages."""

import contextlib
import os
import resource
import sys

import msgspec

from skills_app.knowledge.reading import Outcome, Passage, Unreadable
from skills_app.knowledge.reading.passages import read

BATCH_SIZE = 32
MAX_MEMORY_BYTES = 2 * 2**30


def main(name: str, cpu_seconds: int) -> None:
    _confine(cpu_seconds)
    passages, outcome = _attempt(name)
    batches = (passages[at : at + BATCH_SIZE] for at in range(0, len(passages), BATCH_SIZE))
    for line in (outcome, *batches):
        sys.stdout.buffer.write(msgspec.json.encode(line) + b"\n")


def _confine(cpu_seconds: int) -> None:
    os.nice(10)
    limits = {
        resource.RLIMIT_CPU: cpu_seconds,
        resource.RLIMIT_AS: MAX_MEMORY_BYTES,
        resource.RLIMIT_CORE: 0,
    }
    for kind, limit in limits.items():
        with contextlib.suppress(ValueError):  # the host's own limit is lower
            resource.setrlimit(kind, (limit, limit))


def _attempt(name: str) -> tuple[list[Passage], Outcome]:
    try:
        passages, warning = read(name, sys.stdin.buffer.read())
    except Unreadable as error:
        return [], Outcome(error=str(error))
    except MemoryError:
        return [], Outcome(error="Reading the file takes too much memory. Split it up.")
    except RecursionError:
        return [], Outcome(error="The file's elements are nested too deeply to be read.")
    except Exception as error:
        return [], Outcome(error=f"The file is damaged: reading it raised {type(error).__name__}.")
    return passages, Outcome(len(passages), warning=warning)


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]))
