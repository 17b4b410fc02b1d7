"""Deciding whether a hyphen at the end of a line belongs to its word, or only breaks it."""

import re
from collections.abc import Iterable

from skills_app.knowledge.reading.pdf_layout.runs import BREAK

# English words that mostly keep a hyphen after them, and those that mostly have one before them.
FIRST_PARTS = frozenset(
    "non self well all half cross high low long short full third two three four five e x".split()  # noqa: SIM905
)
LAST_PARTS = frozenset(
    "based related specific free up in off term time party year day old level only owned".split()  # noqa: SIM905
)

_TOKEN = re.compile(r"[^\s|]+")
_WORD = re.compile(f"[\\w{BREAK}-]+")
_LETTERS = re.compile(r"\W*([^\W\d_]+)\W*")


class Hyphens:
    """How the rest of the document spells a word decides. Failing that, the word's shape does."""

    def __init__(self, texts: Iterable[str]) -> None:
        self._words = {word for text in texts for word in _WORD.findall(text.lower())}

    def resolved(self, text: str) -> str:
        return _TOKEN.sub(self._token, text) if BREAK in text else text

    def _token(self, match: re.Match[str]) -> str:
        if BREAK not in match[0]:
            return match[0]
        first, *pieces = match[0].split(BREAK)
        marks = map(self._mark, [first, *pieces], pieces)
        return first + "".join(mark + piece for mark, piece in zip(marks, pieces, strict=True))

    def _mark(self, before: str, after: str) -> str:
        left, right = _LETTERS.fullmatch(before), _LETTERS.match(after)
        # Digits, slashes and further hyphens are signs of an identifier or an address.
        if not (left and right) or re.search(r"[\d_/@]|\w[.-]\w", after):
            return "-"
        first, last = left[1].lower(), right[1].lower()
        if f"{first}-{last}" in self._words:
            return "-"
        if first + last in self._words:
            return ""
        is_compound = first in FIRST_PARTS or last in LAST_PARTS
        are_words = min(len(first), len(last)) > 3 and {first, last} <= self._words
        is_name = right[1][0].isupper() or (left[1].isupper() and len(first) > 1)
        return "-" if is_compound or are_words or is_name else ""
