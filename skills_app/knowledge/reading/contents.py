"""A file's sections, from the reader that its name picks, and a warning of what was left out."""

import contextlib
import importlib
import re
from collections.abc import Iterator

from skills_app.knowledge.reading import (
    FORMATS,
    MAX_CHARACTERS,
    PICTURES,
    TOO_DEEP,
    TOO_LONG,
    Section,
    Unreadable,
    suffix_of,
)

MAX_NAMED = 10

# A terminal's colours, and characters that show nothing.
_CONTROLS = re.compile(
    "\x1b\\[[0-9;?]*[A-Za-z]|[\0-\x08\x0e-\x1f\x7f\u00ad\ufeff\ufffe\ud800-\udfff]"
)


def sections(name: str, data: bytes) -> Iterator[Section]:
    if not (module := FORMATS.get(suffix_of(name))):
        raise Unreadable(f"Relay reads only files whose names end in {', '.join(FORMATS)}.")
    return importlib.import_module(f"{__package__}.{module}").sections(data)


def read(name: str, data: bytes) -> tuple[list[Section], str]:
    """The sections that hold text, and the warning. Raises Unreadable."""
    kept: list[Section] = []
    left_out: dict[str, list[str]] = {}
    characters = 0
    for section in sections(name, data):
        if section.left_out:
            left_out.setdefault(section.left_out, []).append(_plain(section.place))
        elif (text := _plain(section.text)).strip():
            kept.append(Section(text, _plain(section.place), _plain(section.header)))
            if (characters := characters + len(text)) > MAX_CHARACTERS:
                raise Unreadable(TOO_LONG)
    warning = " ".join(_warning(reason, places) for reason, places in left_out.items())
    if kept:
        return kept, warning
    if PICTURES in left_out:
        raise Unreadable("The file is scanned: its pages are pictures with no text. Run OCR on it.")
    raise Unreadable(f"The file holds no text. {warning}".strip())


def as_text(name: str, data: bytes) -> str:
    found, warning = read(name, data)
    parts, place = [], ""
    for section in found:
        if section.place not in (place, ""):
            parts.append(f"[{section.place}]")
        place = section.place
        parts.append(f"{section.header}\n{section.text}".strip("\n"))
    return "\n\n".join([*parts, f"[{warning}]"] if warning else parts)


@contextlib.contextmanager
def explained() -> Iterator[None]:
    """Turn whatever a reader raises into a message for the file's owner."""
    try:
        yield
    except Unreadable:
        raise
    except MemoryError:
        raise Unreadable("Reading the file takes too much memory. Split it up.") from None
    except RecursionError:
        raise Unreadable(TOO_DEEP) from None
    except Exception as error:
        raise Unreadable(
            f"The file is damaged: reading it raised {type(error).__name__}."
        ) from None


def _plain(text: str) -> str:
    return "\n".join(line.rstrip() for line in _CONTROLS.sub("", text).splitlines())


def _warning(reason: str, places: list[str]) -> str:
    more = f" and {len(places) - MAX_NAMED} more" if len(places) > MAX_NAMED else ""
    return f"Left out, as {reason}: {', '.join(places[:MAX_NAMED])}{more}."
