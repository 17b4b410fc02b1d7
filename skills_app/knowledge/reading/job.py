"""The jobs that run in the sandbox, and turn a file into batches of passages or into one text."""

import os

from skills_app.knowledge.reading import Outcome, Unreadable, contents, packed
from skills_app.tools.sandbox.child import Rejected

BATCH_SIZE = 32


def read_file(name: str, data: bytes) -> Outcome:
    from skills_app.knowledge.reading.passages import read

    os.nice(7)  # Run at a lower priority than tool calls, for which a user is waiting.
    try:
        with contents.explained():
            passages, warning = read(name, data)
    except Unreadable as error:
        return Outcome(error=str(error))
    starts = range(0, len(passages), BATCH_SIZE)
    batches = [packed(passages[at : at + BATCH_SIZE]) for at in starts]
    return Outcome(len(passages), batches, warning=warning)


def read_text(name: str, data: bytes) -> str:
    try:
        with contents.explained():
            return contents.as_text(name, data)
    except Unreadable as error:
        raise Rejected(str(error)) from None
