"""The words of a text, in the form that full-text search compares."""

import functools
import re
import unicodedata

from snowballstemmer.english_stemmer import EnglishStemmer

MAX_LENGTH = 64

_HAN = "\u3005\u3007\u3400-\u9fff\U00020000-\U000323af"
_HANGUL = "\uac00-\ud7af"
_KANA = "\u3040-\u30fa\u30fc-\u30ff"
# With Thai, Lao, Burmese and Khmer, these are the scripts where a space does not mark each word.
UNSPACED = f"\u0e00-\u0eff\u1000-\u109f\u1780-\u17d3{_KANA}{_HAN}{_HANGUL}"
_MARKS = "\u0900-\u0963\u0966-\u0dff"  # Indic scripts, whose vowel signs are not `\w`
_WORD = re.compile(rf"([{UNSPACED}]+)|((?:[^\W_{UNSPACED}]|[{_MARKS}])+)")
# A Han character can be a word. So can the syllable that starts a Korean word, before its particle.
_SHORT_WORD = re.compile(rf"[{_HAN}]|^[{_HANGUL}]|^.$")
# Chinese particles, pronouns and question words, which say as little as the `EMPTY_WORDS` do.
_EMPTY_CHARACTERS = frozenset(
    "的了吗嗎呢吧啊是有没沒在我你您他她它们們这這那个個么麼什怎哪些也很请請"
)
_ACCENT = re.compile("[\u0300-\u036f\u00ad]")
EMPTY_WORDS = frozenset(
    "a about am an and any are as at be been but by can could did do does for from get had has "  # noqa: SIM905
    "have how i if in into is it its me my of on or our please s should so t than that the their "
    "them then there these they this to us was we were what when where which who why will with "
    "would you your".split()
)


@functools.lru_cache(20_000)
def _stem(word: str) -> str:
    return EnglishStemmer().stemWord(word)  # A stemmer has state, so threads cannot share one.


def without_accents(text: str) -> str:
    """The text in its plain characters. Full-width letters and ligatures are spelt out too."""
    return unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))


def _telling(terms: list[str]) -> list[str]:
    return [term for term in terms if not _EMPTY_CHARACTERS.issuperset(term)] or terms


def terms_of(text: str, *, is_query: bool = False) -> list[str]:
    """Stems without case or accents. A script with no spaces gives characters and their pairs.

    A query gives only those single characters that can be words, and no mere particles.
    """
    terms: list[str] = []
    for run, word in _WORD.findall(without_accents(text.casefold()).casefold()):
        if run:
            pairs = [run[start : start + 2] for start in range(len(run) - 1)]
            terms += _telling(pairs + _SHORT_WORD.findall(run)) if is_query else [*pairs, *run]
        elif word not in EMPTY_WORDS:
            terms.append(_stem(word[:MAX_LENGTH]))
    return terms
