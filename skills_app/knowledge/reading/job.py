"""The jobs that run in the sandbox, and turn a file into batches of passages or into one text."""

import contextlib
import os
from collections.abc import Iterator

from skills_app.knowledge.reading import Outcome, Unreadable, contents, packed
from skills_app.tools.sandbox.child import Rejected

BATCH_SIZE = 32


def read_file(name: str, data: bytes) -> Outcome:
    from skills_app.knowledge.reading.passages import read

    os.nice(7)  # Run at a lower priority than tool calls, for which a user is waiting.
    try:
        with _explained():
            passages, warning = read(name, data)
    except Rejected as error:
        return Outcome(error=str(error))
    starts = range(0, len(passages), BATCH_SIZE)
    batches = [packed(passages[at : at + BATCH_SIZE]) for at in starts]
    return Outcome(len(passages), batches, warning=warning)


def read_text(name: str, data: bytes) -> str:
    with _explained():
        return contents.as_text(name, data)


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Turn whatever a reader raises into a message for the file's owner."""
    try:
        yield
    except Unreadable as error:
        raise Rejected(str(error)) from None
    except MemoryError:
        raise Rejected("Reading the file takes too much memory. Split it up.") from None
    except RecursionError:
        raise Rejected("The file's elements are nested too deeply to be read.") from None
    except Exception as error:
        raise Rejected(f"The file is damaged: reading it raised {type(error).__name__}.") from None
