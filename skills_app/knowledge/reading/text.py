"""Turning bytes into text, in whatever encoding they were saved."""

import re

import chardet

from skills_app.knowledge.reading import Unreadable

# What terminals and DOS leave in text: the start of a colour code, a bell, a backspace, Ctrl-Z.
_TERMINAL_CODES = re.compile(rb"\x1b(?=[\[\]])|[\x07\x08\x1a]")


def decoded(data: bytes) -> str:
    sample = _TERMINAL_CODES.sub(b" ", data)
    if not (encoding := chardet.detect(sample, max_bytes=len(data) or 1)["encoding"]):
        raise Unreadable("The file is not text, though its name says so.")
    return data.decode(encoding, errors="replace")
