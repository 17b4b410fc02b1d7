"""Identifiers, such as `PPR-5862`, `v2.10.3` or an email address, as terms of the word index.

Their words alone would not tell `A.12/7` from `A.7/12`. So `KX_44/b` is also indexed as it is spelt
(`=kx_44/b`), as its pieces (`~kx-44-b`), and as each pair of pieces (`kx+44`, `44+b`), which finds
it inside a longer token. A word before a number, as in `KX 44`, gives `_kx-44`.
"""

import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

from skills_app.knowledge.terms import EMPTY_WORDS, UNSPACED, terms_of, without_accents

MAX_LENGTH = 200
MAX_WORDS = 12

_ALPHANUMERIC = rf"[^\W_{UNSPACED}]++"
_PART = re.compile(_ALPHANUMERIC)
_TOKEN = re.compile(rf"{_ALPHANUMERIC}(?:[-_./\\:@+#]{{1,3}}{_ALPHANUMERIC})*+")
_DASHES = re.compile("[\u2010-\u2013\u2212]")
_DIGIT = re.compile(r"\d")
_DIGITS_OR_LETTERS = re.compile(r"\d+|\D+")
# Small numbers, years, amounts, times and ordinals are usually meant as what they say.
_QUANTITY = re.compile(r"(?:19|20)\d\ds?|\d{1,3}(?:[.:/-]\d{1,2})?(?:[a-z]{1,3}|-[a-z]{3,})?")
_CODE_IN_LETTERS = re.compile(r"[_@]|::|\w\w[./]\w+[./]\w\w|^[A-Z]{2,}[-./][A-Z]+")
_UNUSUAL_CASE = re.compile(r"[A-Z]{3}|[a-z][A-Z]")


class Lookup(NamedTuple):
    terms: tuple[str, ...]  # A passage must have them all.
    is_code: bool  # Whether a match is surely what the user means, and not a figure or a word.


class Identifier(NamedTuple):
    """The ways to find something that a query mentions, with the closest first."""

    whole: tuple[Lookup, ...]
    partial: tuple[Lookup, ...]  # These count only if nothing closer is found.
    words: tuple[str, ...] = ()

    @property
    def is_code(self) -> bool:
        return self.whole[-1].is_code


def identifier_terms(text: str) -> list[str]:
    terms = []
    for phrase in _phrases(text.casefold()):
        for before, token in pairwise(["", *phrase]):
            if token.isalpha():
                continue
            pieces = _pieces(token)
            terms.append(f"={token}")
            if len(pieces) > 1:
                terms += [_joined("~", pieces), *_pairs(pieces)]
            if _is_label(before) and token[0].isdigit():
                terms.append(_joined("_", [before, *pieces]))
    return list(dict.fromkeys(terms))


def identifiers_in(query: str) -> list[Identifier]:
    found = []
    for phrase in _phrases(query):
        folded = [token.casefold() for token in phrase]
        for at, token in enumerate(phrase):
            if not token.isalpha():
                found.append(_identifier(folded, at, _is_code(token)))
            elif _UNUSUAL_CASE.search(token) and not query.isupper() and (word := terms_of(token)):
                found.append(Identifier((Lookup(tuple(word), False),), ()))
    return list(dict.fromkeys(found))


def _identifier(phrase: list[str], at: int, is_code: bool) -> Identifier:
    token, pieces = phrase[at], _pieces(phrase[at])
    whole = list(_with_neighbours(phrase, at)) if _DIGIT.search(token) else []
    whole.append(Lookup((f"={token}",), is_code))
    partial = []
    if len(pieces) > 1:
        whole.append(Lookup((_joined("~", pieces),), is_code))
        partial.append(Lookup(_pairs(pieces), is_code))
        if pieces[1].isdigit():
            whole.append(Lookup((_joined("_", pieces),), is_code))
    if words := terms_of(token):
        partial.append(Lookup(tuple(words[:MAX_WORDS]), is_code and len(words) == 1))
    return Identifier(tuple(whole), tuple(partial), tuple(words))


def _with_neighbours(phrase: list[str], at: int) -> Iterator[Lookup]:
    """The user may have typed spaces where the document has none, as in `err conn 42`."""
    for before, after in (2, 1), (2, 0), (1, 1), (1, 0), (0, 1):
        if at >= before and at + after < len(phrase):
            pieces = _pieces("-".join(phrase[at - before : at + after + 1]))
            yield Lookup((_joined("~", pieces),), _is_code("-".join(pieces)))
    if at and _is_label(phrase[at - 1]) and phrase[at][0].isdigit():
        is_long = len(phrase[at]) > 2
        yield Lookup((_joined("_", [phrase[at - 1], *_pieces(phrase[at])]),), is_long)


def _phrases(text: str) -> Iterator[list[str]]:
    """Each run of tokens that have only a space between them."""
    text, end = _DASHES.sub("-", without_accents(text)), 0
    phrase: list[str] = []
    for token in _TOKEN.finditer(text):
        if text[end : token.start()] not in (" ", " #"):
            yield phrase
            phrase = []
        phrase.append(token[0][:MAX_LENGTH])
        end = token.end()
    yield phrase


def _pieces(token: str) -> list[str]:
    """`KX4471` has the same pieces as `KX-4471`. A hash stays in one piece."""
    pieces = []
    for part in _PART.findall(token):
        runs = _DIGITS_OR_LETTERS.findall(part)
        pieces += runs if len(runs) <= 3 else [part]
    return pieces


def _pairs(pieces: list[str]) -> tuple[str, ...]:
    return tuple(map("+".join, pairwise(pieces)))


def _joined(mark: str, pieces: list[str]) -> str:
    return mark + "-".join(pieces)


def _is_label(token: str) -> bool:
    return token.isalpha() and token not in EMPTY_WORDS


def _is_code(token: str) -> bool:
    if _DIGIT.search(token):
        return not _QUANTITY.fullmatch(token)
    return bool(_CODE_IN_LETTERS.search(token))


def indexed_terms(title: str, place: str, text: str) -> str:
    """What a passage is found by: a line of its words, and a line of its identifiers' terms.

    After a change to either, raise `TERMS_FORMAT`, so that stored passages are brought up to date.
    """
    whole = f"{title}\n{place}\n{text}"
    return f"{' '.join(terms_of(whole))}\n{' '.join(identifier_terms(whole))}"
