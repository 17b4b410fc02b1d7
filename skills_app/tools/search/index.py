"""Ranks tools by how well their words fit a request. It is BM25 over weighted fields, in memory."""

import bisect
import heapq
import math
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import Any

from skills_app.tools.base import ToolSpec
from skills_app.tools.search.vocabulary import (
    REMOVING,
    intent_of,
    meanings_in,
    opening_of,
    undone,
    values_in,
    words_of,
)

MAX_FIELD_CHARACTERS = 1500
MIN_PREFIX = 4

# The weights of a word in a tool's title, in the rest of its description, and in its parameters.
TITLE, TEXT, PARAMETERS = 3.0, 0.5, 0.6
SATURATION = 1.2
SYNONYM = 0.8  # What a synonym counts for, beside the word itself.
COVERAGE = 2.0  # The gain for a title that says nothing but what the request says.
VALUE = 0.3  # What a word counts for if the request only passes it on.
OTHER_INTENT = 0.6  # For a write if the request is to read, and the reverse.
DEPRECATED = 0.7

_DEPRECATED = re.compile(r"\b(deprecat|legacy)", re.IGNORECASE)
_URL = re.compile(r"https?://\S+")


class Index:
    def __init__(self, specs: list[ToolSpec]) -> None:
        self._specs = specs
        fields = [_fields_of(spec) for spec in specs]
        known = {word for title, *_ in fields for word in title}
        for title, *_ in fields:  # A tool to "unstar" is also one to "remove a star".
            if bases := [base for base in map(undone, title) if base in known]:
                title += [each for each in (*bases, REMOVING[0]) if each not in title]
        usual = [max(sum(map(len, each)) / len(specs), 1) for each in zip(*fields, strict=True)]
        self._postings: dict[str, dict[int, float]] = defaultdict(dict)
        for at, own in enumerate(fields):
            counts: dict[str, float] = defaultdict(float)
            for words, weight, length in zip(own, (TITLE, TEXT, PARAMETERS), usual, strict=True):
                for word, count in Counter(words).items():
                    counts[word] += weight * count / (0.5 + 0.5 * len(words) / length)
            for word, total in counts.items():
                self._postings[word][at] = total / (total + SATURATION)
        # Rarity counts titles most, since a word such as "repository" is in every other text.
        in_titles = Counter(word for title, *_ in fields for word in title)
        self._rarity = {
            word: math.log(1 + len(specs) / (0.75 * in_titles[word] + 0.25 * len(found) + 0.5))
            for word, found in self._postings.items()
        }
        self._title_words = sorted(in_titles)
        self._titles = [title for title, *_ in fields]
        # The tools' own descriptions show which further verbs ask for a change, such as "merge".
        openings = {(opening_of(spec.description[:100]), spec.effects) for spec in specs}
        self._write_verbs = {
            verb for verb, _ in openings if verb and (verb, "none") not in openings
        }
        self._deprecated = [bool(_DEPRECATED.search(spec.description[:200])) for spec in specs]

    def best(self, request: str, count: int) -> list[ToolSpec]:
        meanings = {word: each | self._longer(word) for word, each in meanings_in(request).items()}
        for word in list(filter(undone, meanings)):
            if bases := {undone(word), *self._longer(undone(word))} & self._rarity.keys():
                meanings |= {word: meanings[word] | bases, "un": set(REMOVING)}
        unwanted, values = self._unwanted_effects(request), values_in(request)
        scores: dict[int, float] = defaultdict(float)
        for word, synonyms in meanings.items():
            for at, score in self._scores_of(word, synonyms).items():
                scores[at] += score * (VALUE if word in values else 1)
        said = {each for word in meanings.keys() - values for each in (word, *meanings[word])}

        def final(at: int) -> float:
            title, score = self._titles[at], scores[at]
            covered = sum(self._rarity[word] for word in title if word in said)
            score *= 1 + COVERAGE * covered / (sum(map(self._rarity.__getitem__, title)) or 1)
            score *= OTHER_INTENT if self._specs[at].effects == unwanted else 1
            return score * DEPRECATED if self._deprecated[at] else score

        return [self._specs[at] for at in heapq.nlargest(count, sorted(scores), key=final)]

    def _unwanted_effects(self, request: str) -> str:
        """There are few ways to ask for a read, so an unknown first word is taken for a change."""
        opening = opening_of(request)
        is_order = opening in self._write_verbs or (opening and opening not in self._title_words)
        intent = intent_of(request) or ("write" if is_order else "")
        return {"read": "some", "write": "none"}.get(intent, "")

    def _longer(self, word: str) -> set[str]:
        """The words of titles that begin with this one, as "assignee" begins with "assign"."""
        start = bisect.bisect(self._title_words, word)
        following = self._title_words[start : start + 5] if len(word) >= MIN_PREFIX else ()
        return {each for each in following if each.startswith(word)}

    def _scores_of(self, word: str, synonyms: set[str]) -> dict[int, float]:
        """A tool scores once for a word: by the word itself, or by its best synonym."""
        scores: dict[int, float] = {}
        for each in {word, *synonyms} & self._postings.keys():
            weight = self._rarity[each] * (1 if each == word else SYNONYM)
            for at, share in self._postings[each].items():
                scores[at] = max(scores.get(at, 0), weight * share)
        return scores


def _fields_of(spec: ToolSpec) -> tuple[list[str], list[str], list[str]]:
    """The title is the name with the description's first sentence."""
    first, *rest = re.split(r"\n|(?<=\.) ", spec.description.strip(), maxsplit=1)
    title = list(dict.fromkeys(words_of(f"{spec.name} {first[:200]}")))
    text = _URL.sub("", " ".join([first[200:], *rest]))
    parameters = " ".join(_parameter_words(spec.unbound.input_schema, 4))
    return title, words_of(text[:MAX_FIELD_CHARACTERS]), words_of(parameters[:MAX_FIELD_CHARACTERS])


def _parameter_words(schema: Any, depth: int) -> Iterator[str]:
    if not (depth and isinstance(schema, dict)):
        return
    yield from (each for each in schema.get("enum", ())[:20] if isinstance(each, str))
    properties = schema.get("properties", {})
    yield from properties
    branches = [each for key in ("allOf", "anyOf", "oneOf") for each in schema.get(key, ())]
    for each in (*properties.values(), *branches):
        yield from _parameter_words(each, depth - 1)
