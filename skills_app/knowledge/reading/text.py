"""Plain text, in whatever encoding it was saved."""

from collections.abc import Iterator

import chardet

from skills_app.knowledge.reading import Section, Unreadable


def sections(data: bytes) -> Iterator[Section]:
    yield Section(decoded(data))


def decoded(data: bytes) -> str:
    if not (encoding := chardet.detect(data, max_bytes=len(data) or 1)["encoding"]):
        raise Unreadable("The file is not text, though its name says so.")
    return data.decode(encoding, errors="replace")
