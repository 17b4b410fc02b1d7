"""Turning a file into passages. Nothing here needs Django, since it runs in a child process."""

import zlib
from pathlib import PurePosixPath

import msgspec

MAX_PASSAGES = 50_000
MAX_CHARACTERS = 45_000_000
MAX_DEPTH = 256

TOO_LONG = f"The file holds over {MAX_CHARACTERS:,} characters of text. Split it up."
TOO_DEEP = f"The file's elements are nested too deeply to be read. The most is {MAX_DEPTH} levels."
PICTURES = "pictures with no text"

# The module of this package that reads each kind of file, with its `sections(data)`.
FORMATS = {
    ".pdf": "pdf",
    ".docx": "docx",
    ".xlsx": "xlsx",
    ".pptx": "pptx",
    ".md": "markdown",
    ".markdown": "markdown",
    ".html": "html",
    ".htm": "html",
    ".txt": "txt",
    ".csv": "csv",
    ".tsv": "csv",
    ".json": "json",
    ".jsonl": "json",
    ".jsonc": "json",
    ".eml": "eml",
}


class Unreadable(Exception):
    """The file cannot be used. The message tells its owner why."""


class Section(msgspec.Struct):
    """A part of a document. No passage crosses the boundary between two sections."""

    text: str
    place: str = ""  # The page, or the path of headings.
    header: str = ""  # A table's header row, which each of its passages repeats.
    left_out: str = ""  # What the parts like this one are, if it could not be read.


class Passage(msgspec.Struct, array_like=True):
    place: str
    text: str
    terms: str


class Outcome(msgspec.Struct):
    total: int = 0
    batches: list[bytes] = []
    error: str = ""
    warning: str = ""


def table(rows: list[str], place: str = "") -> Section:
    """A section for a table, whose first row is the header."""
    if len(rows) == 1:
        return Section("\n".join(rows), place)
    return Section("\n".join(rows[1:]), place, header=rows[0])


def packed(passages: list[Passage]) -> bytes:
    return zlib.compress(msgspec.json.encode(passages))


def unpacked(batch: bytes) -> list[Passage]:
    return msgspec.json.decode(zlib.decompress(batch), type=list[Passage])


def suffix_of(name: str) -> str:
    return PurePosixPath(name).suffix.lower()


def title_of(name: str) -> str:
    return PurePosixPath(name).stem.replace("_", " ")
