"""Keeps a conversation's subject in the search for a follow-up, without asking a model.

Earlier messages only choose among the passages that fit the new one. "And the warranty?" fits every
product's, and so gets that of the product under discussion. A message on a new subject fits none
of the old subject's passages, and is searched as if it stood alone.
"""

import re
from collections import defaultdict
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
MAX_TERMS = 64  # For all earlier messages together.
MAX_CODES = 3  # For each earlier message.
MAX_TOPICS = 6
CANDIDATES = 15  # For each of those topics.
NAME_WEIGHT = 3
# A passage fits the new message if it scores at least this share of the best one's score.
FITS = 0.6
# Of those, a topic keeps the ones that match it at least this share as well as the best does.
AS_GOOD = 0.4
MAX_PASSAGES = 3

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
_COMPARES = re.compile(r"\b(?:than|compared?|versus|vs|differ\w*)\b|比", re.IGNORECASE)


class _Topic(NamedTuple):
    """What an earlier message is about."""

    weights: dict[Group, float]  # Its terms that some chunk has.
    chunks: set[int]  # Those with one of its names or codes, or else with any of its terms.
    refers_back: bool


class Subject:
    def __init__(self, found: Candidates, query: Query, conversation: Conversation) -> None:
        self._found, self._query = found, query
        self._codes: set[Group] = set()
        self._topics = self._current_topics(conversation) if any(conversation) else []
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
        text, held, names, fitting = self._query.text, set[str](), set[str](), []
        if relevant:
            leader = max(relevant, key=relevant.__getitem__)
            held = self._held(leader)
            names = held & self._query.names
            fitting = [] if has_code else self._narrowed(self._fitting(relevant, leader))
        is_named = names or has_code
        if not _REFERS_BACK.search(text) or (is_named and not _COMPARES.search(text)):
            return fitting, []
        on_subject = self._narrowed(scores)
        return (fitting, on_subject[:1]) if held or has_code else (on_subject, [])

    def _fitting(self, scores: Scores, leader: int) -> Scores:
        """The chunks that fit the message about as well as its best one.

        Where the message has a name, or words from that chunk's heading, they must have those too.
        """
        held, least = self._held(leader), scores[leader] * FITS
        needed = held & (self._query.names | self._headings.get(leader, set()))
        return {
            pk: score
            for pk, score in scores.items()
            if needed <= (own := self._held(pk)) and (score >= least or (held and held <= own))
        }

    def _narrowed(self, scores: Scores) -> list[int]:
        """The best chunks that the topics single out, if they do.

        Each topic narrows the choice that the one before left. Headings count before the text,
        where a word may occur by chance.
        """
        chosen = set(scores)
        for in_heading, topic in product((True, False), self._topics):
            weights: defaultdict[int, float] = defaultdict(float)
            for group, weight in topic.weights.items():
                if group[0] not in self._query.terms:
                    for pk in self._with(group, chosen, in_heading):
                        weights[pk] += weight
            if weights:
                least = max(weights.values()) * AS_GOOD
                chosen = {pk for pk, weight in weights.items() if weight >= least}
        best = sorted(chosen, key=lambda pk: (-scores[pk], pk))[:MAX_PASSAGES]
        return best if len(chosen) < len(scores) else []

    def _with(self, group: Group, chunks: set[int], in_heading: bool) -> set[int]:
        """Those of the chunks that have the terms. A code counts as much as a heading does."""
        if group in self._codes:
            return chunks.intersection(self._found.matches(*group).tolist())
        held = self._headings if in_heading else self._found.words
        return {pk for pk in chunks if group[0] in held.get(pk, ())}

    def _held(self, chunk_id: int) -> set[str]:
        return set(self._query.terms).intersection(self._found.words[chunk_id])

    def _current_topics(self, conversation: Conversation) -> list[_Topic]:
        """The topics that no later message has left, with the likeliest subject first.

        A message leaves a topic if it refers to nothing earlier, and no passage is on both.
        """
        messages, room = [], MAX_TERMS
        for prompt in conversation.prompts:
            if room > 0:
                message = parse(ends_of(prompt), TERMS_PER_MESSAGE)
                messages += [] if message.is_small_talk else [message]
                room -= len(message.terms)
        # The answer may be what named the subject: "We sell the Brisa."
        answer = parse(ends_of(conversation.answer))
        named = [term for term in answer.terms if term in answer.names][:TERMS_PER_MESSAGE]
        answer = answer._replace(text="", terms=named)
        self._found.look_up((term,) for each in (*messages, answer) for term in each.terms)

        current: list[_Topic] = []
        later: list[_Topic] = []
        for topic in map(self._topic, messages):
            if not any(topic.chunks.isdisjoint(each.chunks) for each in later):
                current.append(topic)
            if topic.chunks and not topic.refers_back:
                later.append(topic)
        subjects = [topic for topic in current if not topic.refers_back]
        details = [topic for topic in current if topic.refers_back]
        return [topic for topic in (*subjects, self._topic(answer), *details) if topic.chunks]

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
        is_comparison = _COMPARES.search(message.text)
        refers_back = _REFERS_BACK.search(message.text) and (is_comparison or not named)
        return _Topic(weights, chunks, bool(refers_back))


def _headings(chunk_ids: list[int]) -> dict[int, set[str]]:
    """The terms of each chunk's place, and of its document's title."""
    rows = Chunk.objects.filter(pk__in=chunk_ids).exclude(version__document=None)
    found = rows.values_list("pk", "version__document__name", "place")
    return {pk: set(terms_of(f"{title_of(name)} {place}")) for pk, name, place in found}
