"""Renders text and JSON so that no character is invisible and no value can pose as markup."""

import functools
import itertools
import json
import re
import unicodedata
from collections.abc import Iterator
from typing import Any

from django.utils.html import escape, format_html, format_html_join
from django.utils.safestring import SafeString, mark_safe

from sessions_app.lib import jsontext

# Python counts these as printable, but they draw nothing: joiners, fillers, variation selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\ufe00-\ufe0f\uffa0\ufffc"
    "\U0001d159\U000e0100-\U000e01ef]"
)
MAX_NAMED = 8  # A label names at most this many consecutive hidden characters.

_EMOJI = "[©®‼⁉™\u2139\u2194-\u21aa\u231a-\u27ff\u2934-\u2b55〰〽㊗㊙\U0001f000-\U0001faff]"
_JOINED_LETTER = "[\u0620-\u065f\u066e-\u06d3\u0900-\u0dff]"  # of Arabic and the Indic scripts
_FLAG_TAGS = "|".join(
    "".join(chr(0xE0000 + ord(each)) for each in f"gb{country}\x7f")
    for country in ("eng", "sct", "wls")
)
# Where these characters are part of ordinary writing, and so cannot mislead.
_ORDINARY = re.compile(
    "\r(?=\n)"  # Browsers send a typed line break as CR LF.
    "|[\u00a0\u2002\u2003\u2007\u2009\u202f\u3000]"  # spaces that are wide enough to see
    "|[\U0001f300-\U0001faff]"  # emoji, of which Python does not know the newest
    f"|(?<={_EMOJI})[\ufe0e\ufe0f]|(?<=[0-9#*])\ufe0f(?=\u20e3)"
    f"|(?:(?<={_EMOJI})|(?<={_EMOJI}\ufe0f))\u200d(?={_EMOJI})"
    f"|(?<=\U0001f3f4)(?:{_FLAG_TAGS})"
    f"|(?<={_JOINED_LETTER})[\u200c\u200d](?={_JOINED_LETTER})"
)


def has_hidden(value: Any) -> bool:
    """Whether a text, or any key or text inside a JSON value, holds a hidden character."""
    if isinstance(value, dict):
        return any(map(has_hidden, itertools.chain(value, value.values())))
    if isinstance(value, list):
        return any(map(has_hidden, value))
    return isinstance(value, str) and any(is_hidden for is_hidden, _ in _runs(value))


def revealed(text: str) -> SafeString:
    """The text as HTML, with a label in place of each run of hidden characters."""
    pieces = (_label_for(run) if is_hidden else escape(run) for is_hidden, run in _runs(text))
    return mark_safe("".join(pieces).replace("\r\n", "\n"))


def escaped_json(value: Any) -> str:
    """Indented JSON in which each hidden character is an escape, for a person to edit."""
    runs = _runs(json.dumps(value, indent=2, ensure_ascii=False, cls=jsontext.ExactEncoder))
    return "".join(jsontext.for_wire(run)[1:-1] if is_hidden else run for is_hidden, run in runs)


def _runs(text: str) -> Iterator[tuple[bool, str]]:
    """The text in pieces, each with whether its characters are hidden ones that could mislead."""
    if not (invisible := set(filter(_is_invisible, set(text)))):
        yield False, text
        return
    start, suspect = 0, _ORDINARY.sub(lambda match: " " * len(match[0]), text)
    for is_hidden, run in itertools.groupby(suspect, invisible.__contains__):
        end = start + len(list(run))
        yield is_hidden, text[start:end]
        start = end


def _is_invisible(character: str) -> bool:
    """Whether it draws nothing, passes for a space, or changes the direction of what follows."""
    return bool(_BLANK.match(character)) or not (character.isprintable() or character in "\n\t")


def readable(value: Any) -> SafeString:
    """A JSON value as HTML, in which a string cannot be mistaken for a number or another field."""
    if isinstance(value, dict) and value:
        rows = ((revealed(key), readable(item)) for key, item in value.items())
        pairs = format_html_join("", "<div><dt>{}</dt><dd>{}</dd></div>", rows)
        return format_html('<dl class="fields">{}</dl>', pairs)
    if isinstance(value, list) and value:
        items = format_html_join("", "<li>{}</li>", ((readable(item),) for item in value))
        return format_html('<ol class="items">{}</ol>', items)
    if isinstance(value, str) and value:
        return format_html('<span class="text">{}</span>', revealed(value))
    return format_html('<code class="literal">{}</code>', jsontext.dumps(value))


def _label_for(run: str) -> SafeString:
    return _label(run[:MAX_NAMED], max(len(run) - MAX_NAMED, 0))


@functools.lru_cache(256)
def _label(named: str, others: int) -> SafeString:
    codes = " ".join(f"U+{ord(each):04X}" for each in named)
    names = ", ".join(unicodedata.name(each, "UNNAMED").lower() for each in dict.fromkeys(named))
    more = f" and {others:,} more" if others else ""
    return format_html('<mark class="unseen" title="{}">{}{}</mark>', names, codes, more)
