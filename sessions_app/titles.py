"""A session's title, which is the start of its first message until someone renames it."""

import re

MAX_TITLE_LENGTH = 200
_OPENING_LENGTH = 60
# Control characters, and those that reverse the direction of the text that follows them.
_UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def one_line(text: str) -> str:
    return " ".join(_UNPRINTABLE.sub(" ", text).split())


def title_from(message: str) -> str:
    """The message on one line. A long one is cut after a word, if one ends in its second half."""
    line = one_line(message.lstrip()[: 20 * _OPENING_LENGTH])
    if len(line) <= _OPENING_LENGTH:
        return line
    end = line.rfind(" ", _OPENING_LENGTH // 2, _OPENING_LENGTH)
    return line[: end if end > 0 else _OPENING_LENGTH - 1] + "…"
