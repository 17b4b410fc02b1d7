"""nDCG@10 on the Cranfield collection, through Relay's API and with the library bm25s.

Cyril Cleverdon's team at the College of Aeronautics, Cranfield, gathered its 1,400 abstracts and
225 questions, and had their relevance judged. The folder must hold `cran.all.1400`, `cran.qry` and
`cranqrel`. Relay's ranking was tuned on the odd-numbered questions, and the others are held out.
"""

import math
import re
from collections import defaultdict
from pathlib import Path
from statistics import mean

from tests.support.client import ok
from tests.support.library import Library

from ..figures import Figure
from ..rig import Relay

DEPTH = 10
PASSAGES = 50  # Enough to reach ten abstracts, since a long one has several passages.
PARTS = {"held-out": slice(1, None, 2), "tuning": slice(0, None, 2), "all": slice(None)}


def texts(path: Path) -> list[str]:
    """Each record's text. An abstract's begins with its title."""
    records = re.split(r"(?m)^\.I ", path.read_text())[1:]
    return [" ".join(record.partition("\n.W")[2].split()) for record in records]


def judgements(path: Path) -> list[set[int]]:
    """Each question's relevant abstracts, from 0. The grades 1 to 4 all count alike."""
    relevant = defaultdict(set)
    for line in path.read_text().splitlines():
        question, abstract, grade = map(int, line.split())
        if 1 <= grade <= 4:
            relevant[question].add(abstract - 1)
    return [relevant[question] for question in sorted(relevant)]


def ndcg(found: list[int], relevant: set[int]) -> float:
    gains = [1 / math.log2(place + 2) for place in range(DEPTH)]
    gained = sum(gain for gain, each in zip(gains, found, strict=False) if each in relevant)
    return gained / sum(gains[: len(relevant)])


def by_bm25s(abstracts: list[str], questions: list[str]) -> list[list[int]]:
    """With the library's default constants and English stop words, and Snowball's stemmer."""
    import bm25s
    from snowballstemmer import stemmer

    options = {"stopwords": "en", "stemmer": stemmer("english"), "show_progress": False}
    index = bm25s.BM25()
    index.index(bm25s.tokenize(abstracts, **options), show_progress=False)
    found, _ = index.retrieve(bm25s.tokenize(questions, **options), k=DEPTH, show_progress=False)
    return found.tolist()


def by_relay(library: Library, question: str, mode: str) -> list[int]:
    answer = library.search(question, mode=mode, limit=PASSAGES)
    if answer["warning"]:
        raise RuntimeError(answer["warning"])
    return list(dict.fromkeys(int(passage["place"]) - 1 for passage in answer["data"]))


def cranfield(relay: Relay, folder: Path) -> list[Figure]:
    abstracts, questions = texts(folder / "cran.all.1400"), texts(folder / "cran.qry")
    labels, library = judgements(folder / "cranqrel"), Library(relay.tenant)
    found = {"bm25s": by_bm25s(abstracts, questions)}
    book = "".join(f"# {number}\n\n{text}\n\n" for number, text in enumerate(abstracts, 1) if text)
    library.settled(ok(library.send("abstracts.md", book), 201), ["ready"], deadline=900)
    library.search("This loads the model.")
    for mode in "text", "vector", "hybrid":
        found[mode] = [by_relay(library, question, mode) for question in questions]
    figures = []
    for name, part in PARTS.items():
        others = {way: mean(map(ndcg, each[part], labels[part])) for way, each in found.items()}
        hybrid = others.pop("hybrid")
        note = ", ".join(f"{way} {score:.3f}" for way, score in others.items())
        title = f"hybrid: nDCG@10, {name} questions ({len(labels[part])})"
        figures.append(Figure(title, hybrid, "", (">=", max(others.values())), note))
    return figures
