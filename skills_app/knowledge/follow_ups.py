"""Keeps a conversation's subject in the search for a follow-up, without asking a model.

Earlier messages only choose among the passages that fit the new one. "And the warranty?" fits every
product's, and so gets that of the product under discussion. A message on a new subject fits none
of the old subject's passages, and is searched as if it stood alone.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np

from skills_app.knowledge.candidates import Candidates, Group, Scores
from skills_app.knowledge.models import Chunk
from skills_app.knowledge.query import Query, ends_of, parse
from skills_app.knowledge.reading import title_of
from skills_app.knowledge.search import Conversation
from skills_app.knowledge.terms import terms_of

TERMS_PER_MESSAGE = 16
MAX_TERMS = 80  # For all earlier messages together.
MAX_CODES = 3  # For each earlier message.
MAX_TOPICS = 6
CANDIDATES = 15  # For each of those topics.
NAME_WEIGHT = 3
NAMES_PER_ANSWER = 6
# A passage fits a message as the best one does if it has this share of that one's score. With the
# same words of the message, this share of its similarity is enough.
AS_HIGH, AS_CLOSE = 0.9, 0.8
ALIKE = 0.5  # So is this share of words in common, as between two products' warranties.
# Of those, a topic keeps the ones that match it at least this share as well as the best does.
AS_GOOD = 0.4
MAX_PASSAGES = 3
MAX_TERMS_BEFORE = 2

# Words that point at something said before. A follow-up needs one only if no passage on its
# subject fits it, as with "Is it any good?".
_REFERS_BACK = re.compile(
    r"\b(?:it(?!'s| (?:is|was|takes?|possible|true|ok|okay|necessary)\b)|its|they|them|their|his"
    r"|her|(?:this|that|which|same) one|(?:this|that|these|those|more|else)(?=\W*$)"
    r"|(?:sein|ihr)e[mnrs]?|dessen|deren|davon|dafür|dazu|darüber|damit"
    r"|sa|ses|celui|celle|cela|ça|(?<=-)(?:il|elle)(?! possible)|sus?|eso|ello|su[oa]|seus?|dele"
    r"|dela|isso|zijn|ervan|dess|jego|jej|onun|его|её|ее|него|неё|он|она|оно)\b"  # noqa: RUF001
    r"|它|这个|這個|那个|那個|这款|這款|那款|それ|その|これ|그것|그거|그건|이것|이거|มัน|อันนี้",
    re.IGNORECASE,
)
_ENGLISH = re.compile(r"\b(?:the|is|are|what|how|you|i|my|to|an? \w+$)\b", re.IGNORECASE)
_COMPARES = re.compile(r"\b(?:than|compared?|versus|vs|differ\w*)\b|比", re.IGNORECASE)


class _Topic(NamedTuple):
    """What an earlier message is about."""

    weights: dict[Group, float]  # Its terms that some chunk has.
    chunks: set[int]  # Those with one of its names or codes, or else with any of its terms.
    is_named: bool
    refers_back: bool


class Subject:
    def __init__(self, found: Candidates, query: Query, conversation: Conversation) -> None:
        self._found, self._query = found, query
        self._codes: set[Group] = set()
        self._topics = self._current_topics(conversation)
        self._headings: dict[int, set[str]] = {}

    def candidates(self) -> list[int]:
        ids = []
        for topic in self._topics[:MAX_TOPICS]:
            terms = [group[0] for group in topic.weights if len(group) == 1]
            among = np.array(list(topic.chunks), np.int64)
            ids += self._found.by_words([*self._query.terms, *terms], CANDIDATES, among)
            ids += self._found.by_words(self._query.terms, CANDIDATES, among)
        return ids

    def passages(
        self, scores: Scores, relevant: Scores, has_code: bool
    ) -> tuple[list[int], list[int]]:
        """The subject's passages that should come first, and those that only need a place."""
        if not self._topics:
            return [], []
        self._headings = _headings(list(scores))
        query, leaders = self._query, _best(set(relevant), relevant)
        held = self._held(leaders[0]) if leaders else set()
        is_named = has_code or bool(held & query.names)
        refers_back = _refers_back(query.text, is_named)
        fitting, kept = [], []
        if leaders and not has_code:
            rivals, runners_up = self._rivals(relevant, leaders)
            fitting, kept = (self._singled_out(each, scores) for each in (rivals, runners_up))
            if refers_back:
                fitting = fitting or kept
        # In a language other than the documents', finding nothing is no sign of a new subject.
        is_obscure = not (relevant or query.is_small_talk or _ENGLISH.search(query.text))
        if not (refers_back or is_obscure):
            return fitting, kept[:1]
        on_subject = self._on_subject(scores)
        return (fitting, on_subject[:1]) if held or has_code else (on_subject, [])

    def _on_subject(self, scores: Scores) -> list[int]:
        """The subject's best chunks, without regard to which of its details came up before."""
        _, used = self._narrowed(set(scores))
        used.sort(key=lambda topic: (topic.refers_back, not topic.is_named, len(topic.chunks)))
        return _best(self._narrowed(set(scores), used[:1])[0], scores)

    def _rivals(self, scores: Scores, leaders: list[int]) -> tuple[set[int], set[int]]:
        """The chunks that fit the message as well as its best one, and those like the next best.

        Where the message has a name, or words from the best one's heading, all must have those too.
        """
        best, similarities = leaders[0], self._found.similarities
        held, similarity = self._held(best), similarities.get(best, 0)
        needed = held & (self._query.names | self._headings.get(best, set()))
        eligible = [pk for pk in scores if needed <= self._held(pk)]

        def fits(pk: int) -> bool:
            if scores[pk] >= scores[best] * AS_HIGH or self._are_alike(pk, best):
                return True
            is_as_close = similarities.get(pk, similarity) >= similarity * AS_CLOSE
            return bool(
                held and held <= self._held(pk) and (needed or is_as_close or pk in leaders)
            )

        alike = {pk for pk in eligible if any(self._are_alike(pk, each) for each in leaders[1:])}
        return set(filter(fits, eligible)), alike - {best} if len(alike) > len(leaders) else set()

    def _are_alike(self, one: int, other: int) -> bool:
        ours, theirs = set(self._found.words[one]), set(self._found.words[other])
        return len(ours & theirs) >= ALIKE * max(len(ours), len(theirs))

    def _singled_out(self, chunks: set[int], scores: Scores) -> list[int]:
        chosen, _ = self._narrowed(chunks) if len(chunks) > 1 else (chunks, [])
        return _best(chosen, scores) if chosen != chunks else []

    def _narrowed(
        self, chunks: set[int], topics: list[_Topic] | None = None
    ) -> tuple[set[int], list[_Topic]]:
        """The chunks that are on the topics, and the topics that they are on.

        Each topic narrows the choice that the one before left. Headings count before the text,
        where a word may occur by chance.
        """
        used = []
        for in_heading, topic in product((True, False), self._topics if topics is None else topics):
            weights = self._weights(topic, in_heading)
            rivals = [weight for pk, weight in weights.items() if pk in chunks or not in_heading]
            least = max(rivals, default=0) * AS_GOOD
            if on_topic := {pk for pk in chunks & weights.keys() if weights[pk] >= least}:
                chunks = on_topic
                used.append(topic)
        return chunks if used else set(), used

    def _weights(self, topic: _Topic, in_heading: bool) -> Scores:
        """How well each candidate matches what the topic adds to the new message."""
        weights: Scores = defaultdict(float)
        for group, weight in topic.weights.items():
            if group[0] not in self._query.terms:
                for pk in self._with(group, in_heading):
                    weights[pk] += weight
        return weights

    def _with(self, group: Group, in_heading: bool) -> Iterable[int]:
        """The candidates that have the terms. A code counts as much as a heading does."""
        if group in self._codes:
            return self._found.words.keys() & self._found.matches(*group).tolist()
        held = self._headings if in_heading else self._found.words
        return [pk for pk, terms in held.items() if group[0] in terms]

    def _held(self, chunk_id: int) -> set[str]:
        return set(self._query.terms).intersection(self._found.words[chunk_id])

    def _current_topics(self, conversation: Conversation) -> list[_Topic]:
        """The topics that no later message has left, with the likeliest subject first.

        A message leaves a topic if it refers to nothing earlier, and no passage is on both.
        """
        prompts: list[_Topic] = []
        answers: list[_Topic] = []
        later: list[_Topic] = []
        room = MAX_TERMS
        for exchange in conversation:
            if room <= 0:
                break
            prompt = parse(ends_of(exchange.prompt), TERMS_PER_MESSAGE)
            # The answer may be what named the subject: "We sell the Brisa."
            answer = parse(ends_of(exchange.answer))
            named = [term for term in answer.terms if term in answer.names][:NAMES_PER_ANSWER]
            terms = [] if prompt.is_small_talk else prompt.terms
            room -= len(terms) + len(named) + 1
            self._found.look_up((term,) for term in (*terms, *named))
            asked = self._topic(prompt._replace(terms=terms))
            answered = self._topic(answer._replace(text="", terms=named))
            for topic, current in (asked, prompts), (answered, answers):
                if topic.chunks and not any(topic.chunks.isdisjoint(each.chunks) for each in later):
                    current.append(topic)
            if asked.chunks and not asked.refers_back:
                later.append(asked)
        subjects = [topic for topic in prompts if not topic.refers_back]
        return [*subjects, *answers, *(topic for topic in prompts if topic.refers_back)]

    def _topic(self, message: Query) -> _Topic:
        found = self._found
        holders = map(found.holders, message.identifiers[:MAX_CODES])
        codes = [forms[0].terms for forms in holders if forms and forms[0].is_code]
        self._codes.update(codes)
        known: list[Group] = [(term,) for term in message.terms if len(found.matches(term))]
        named = codes or [group for group in known if group[0] in message.names]
        weights = {
            group: found.rarity(*group) * (NAME_WEIGHT if group in named else 1)
            for group in codes or known
        }
        chunks = {pk for group in named or known for pk in found.matches(*group).tolist()}
        return _Topic(weights, chunks, bool(named), _refers_back(message.text, bool(named)))


def _refers_back(text: str, is_named: bool) -> bool:
    """A message that names its subject, or says much before its "it", speaks of itself."""
    if not (word := _REFERS_BACK.search(text)) or (is_named and not _COMPARES.search(text)):
        return False
    before = parse(text[: word.start()])
    return before.is_small_talk or len(before.terms) <= MAX_TERMS_BEFORE


def _best(chunks: set[int], scores: Scores) -> list[int]:
    return sorted(chunks, key=lambda pk: (-scores[pk], pk))[:MAX_PASSAGES]


def _headings(chunk_ids: list[int]) -> dict[int, set[str]]:
    """The terms of each chunk's place, and of its document's title."""
    rows = Chunk.objects.filter(pk__in=chunk_ids).exclude(version__document=None)
    found = rows.values_list("pk", "version__document__name", "place")
    return {pk: set(terms_of(f"{title_of(name)} {place}")) for pk, name, place in found}
