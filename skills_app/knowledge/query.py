"""What a search takes from a message: its terms, its identifiers and the names in it."""

import re
from typing import NamedTuple, TypeVar

from skills_app.knowledge.identifiers import Identifier, identifiers_in
from skills_app.knowledge.terms import terms_of

MAX_CHARACTERS = 1000
MAX_SCANNED = 20_000  # Identifiers are looked for in this many characters.
MAX_TERMS = 32
MAX_IDENTIFIERS = 16

_SMALL_TALK = re.compile(
    r"\b(?:hi|hello|hey|thanks|thank you|good (?:morning|afternoon|evening)|(?:tell|show) (?:me|us)"
    r"|let me know|(?:like|want|need) to know|do you know|wondering|how (?:much|many))\b(?![-_@/])"
    r"|^(?:(?:ok|okay|great|cool|nice|perfect|yes|sure|got it|i see) ?)+(?=[,.!]|$|thank)"
    r"|你好|您好|请问|請問|谢谢|謝謝|こんにちは|教えて|ください|안녕하세요",
    re.IGNORECASE,
)
_WORD_IN_SENTENCE = re.compile(r"(?<=[\w,:] )[*\"'(\u201c]{0,3}(\w{2,})")

T = TypeVar("T")


class Query(NamedTuple):
    text: str
    terms: list[str]
    identifiers: list[Identifier]
    names: frozenset[str]  # The terms of the words that have a capital inside a sentence.
    is_small_talk: bool


def parse(message: str, max_terms: int = MAX_TERMS) -> Query:
    text = ends_of(message)
    meant = terms_of(_SMALL_TALK.sub(" ", text), is_query=True)
    terms = meant or terms_of(text, is_query=True)
    found = identifiers_in(ends_of(message, MAX_SCANNED))
    identifiers = _ends([each for each in found if each.is_code], MAX_IDENTIFIERS)
    others = [each for each in found if not each.is_code]
    identifiers += _ends(others, MAX_IDENTIFIERS - len(identifiers))
    capitalised = [word for word in _WORD_IN_SENTENCE.findall(text) if word[0].isupper()]
    names = frozenset(terms_of(" ".join(capitalised)))
    return Query(text, _ends(list(dict.fromkeys(terms)), max_terms), identifiers, names, not meant)


def ends_of(message: str, most: int = MAX_CHARACTERS) -> str:
    """Keep the start and the end of a long message, since a question surrounds any pasted text."""
    half = most // 2
    return message if len(message) <= most else f"{message[:half]} {message[-half:]}"


def _ends(items: list[T], most: int) -> list[T]:
    half = most // 2
    return items if len(items) <= most else items[:half] + items[len(items) - (most - half) :]
