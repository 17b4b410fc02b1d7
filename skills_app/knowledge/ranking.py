"""Hybrid ranking: each candidate is scored by its words and by its vector.

A blend can bury what one half is sure of. So passages with a code that the query gives come first,
and the best passage of each half and of each identifier has a place among the first few.
"""

from collections.abc import Iterable
from itertools import chain, zip_longest
from typing import NamedTuple

from skills_app.knowledge.candidates import Candidates, Holders, Scores
from skills_app.knowledge.follow_ups import Subject
from skills_app.knowledge.query import Query
from skills_app.knowledge.search import Conversation

K1, B = 1.2, 0.75  # BM25's usual constants
WORDS_SHARE = 0.5
# A passage that shares no word with the question must be at least this close to it.
MIN_SIMILARITY = 0.25
# And any passage must score at least this share of the best one's score.
MIN_SHARE = 0.5
FIRST_FEW = 6  # As many as a turn gets.
PER_IDENTIFIER = 10  # Candidates taken for each form of an identifier.
# A figure or a hyphenated word is treated as an identifier if no more passages than this have it.
MAX_HOLDERS = 12


class Ranked(NamedTuple):
    score: float
    chunk_id: int
    is_exact: bool  # Whether it is the best passage for a code in the query.


def rank(found: Candidates, query: Query, conversation: Conversation) -> list[Ranked]:
    """The relevant chunks, best first."""
    whole = [lookup.terms for each in query.identifiers for lookup in each.whole]
    found.look_up([*((term,) for term in query.terms), *whole])
    mentions = [forms for each in query.identifiers if (forms := _forms(found.holders(each)))]
    subject = Subject(found, query, conversation)
    ids = found.by_words(query.terms) + found.by_meaning() + subject.candidates()
    for forms in mentions:
        for form in forms:
            ids += found.by_words(query.terms, PER_IDENTIFIER, among=form.ids)
    found.load(ids)

    by_words, by_meaning = _bm25(found, query.terms), _spread(found.similarities)
    share = WORDS_SHARE if query.terms else 0
    blend = {
        pk: share * match + (1 - share) * by_meaning.get(pk, match)
        for pk, match in by_words.items()
    }
    close = {pk: each for pk, each in found.similarities.items() if each >= MIN_SIMILARITY}
    relevant = {pk: score for pk, score in blend.items() if by_words[pk] or pk in close}
    least = max(relevant.values(), default=0) * MIN_SHARE
    scores = {pk: score for pk, score in relevant.items() if score >= least}
    for pk in relevant:  # The model may not know the word or the script, so it cannot veto these.
        if query.terms and all(term in found.words[pk] for term in query.terms):
            scores[pk] = blend[pk] + 1 - share

    holders = [_in_order(forms, blend) for forms in mentions]
    exact = _raise_codes(scores, blend, mentions)
    leading, kept = subject.passages(blend, relevant, has_code=bool(exact))
    top = max(scores.values(), default=0)
    scores |= {pk: top + blend[pk] + 0.01 for pk in leading}

    firsts, seconds, thirds = ([each[at] for each in holders if each[at:]] for at in range(3))
    halves = _best(relevant) + _best(by_words) + _best(close)
    if exact:  # The rest of the question may be answered where the code is not mentioned.
        in_codes = {term for each in query.identifiers for term in each.words}
        halves += _best(_bm25(found, [term for term in query.terms if term not in in_codes]))
    reserved = [*_best(scores), *exact, *firsts, *kept, *halves, *seconds, *thirds]
    return [Ranked(score, pk, pk in exact) for score, pk in _with_places(scores, blend, reserved)]


def _forms(holders: list[Holders]) -> list[Holders]:
    return [form for form in holders if form.is_code or len(form.ids) <= MAX_HOLDERS]


def _in_order(forms: list[Holders], blend: Scores) -> list[int]:
    """The candidates that have an identifier: by how closely they spell it, and then by score."""
    tiers = (sorted(blend.keys() & form.ids.tolist(), key=lambda pk: -blend[pk]) for form in forms)
    return list(dict.fromkeys(pk for tier in tiers for pk in tier))


def _raise_codes(scores: Scores, blend: Scores, mentions: list[list[Holders]]) -> list[int]:
    """Put the passages with a code above all others. Returns the best one for each code."""
    codes = [
        _in_order([form for form in forms if form.is_code], blend)
        for forms in mentions
        if forms[0].is_code
    ]
    # The codes take turns, so that a frequent one leaves room for the others.
    turns = [sorted(set(turn) - {None}, key=lambda pk: -blend[pk]) for turn in zip_longest(*codes)]
    ordered, top = list(dict.fromkeys(chain(*turns))), max(scores.values(), default=0)
    scores |= {pk: top + 1 / place for place, pk in enumerate(ordered, 1)}
    return turns[0] if turns else []


def _with_places(scores: Scores, blend: Scores, reserved: list[int]) -> Iterable[tuple[float, int]]:
    """The chunks by score, with the reserved ones moved up into the first few places."""
    reserved = list(dict.fromkeys(reserved))[:FIRST_FEW]
    scores = {pk: blend[pk] for pk in reserved} | scores
    ordered = sorted(scores, key=lambda pk: (-scores[pk], pk))
    first = {*reserved, *[pk for pk in ordered if pk not in reserved][: FIRST_FEW - len(reserved)]}
    # A chunk takes the score of its place, so that scores still fall down the list.
    moved = sorted(ordered, key=lambda pk: pk not in first)
    return zip((scores[pk] for pk in ordered), moved, strict=True)


def _best(scores: Scores) -> list[int]:
    """The best chunk, unless none has a score."""
    return [max(scores, key=lambda pk: (scores[pk], -pk))] if any(scores.values()) else []


def _bm25(found: Candidates, terms: list[str]) -> Scores:
    """Each chunk's BM25 score, as a fraction of the score for containing every term once.

    A chunk that shares only one stray word with the query thus stays a weak match.
    """
    rarities = {term: found.rarity(term) for term in terms}
    usual_length = sum(map(len, found.words.values())) / (len(found.words) or 1) or 1
    full, scores = sum(rarities.values()) or 1, {}
    for pk, held in found.words.items():
        damping = K1 * (1 - B + B * len(held) / usual_length)
        counts = ((term, held.count(term)) for term in sorted(rarities.keys() & held))
        scores[pk] = sum(rarities[term] * n * (K1 + 1) / (n + damping) for term, n in counts) / full
    return scores


def _spread(similarities: Scores) -> Scores:
    """Scale the similarities to run from 0 to 1, because each model has its own range."""
    low, high = min(similarities.values(), default=0), max(similarities.values(), default=0)
    return {pk: (s - low) / (high - low) if high > low else 1 for pk, s in similarities.items()}
