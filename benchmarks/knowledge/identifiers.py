"""Whether the row of an identifier is found when a chatty sentence asks for it."""

import random
import uuid
from collections.abc import Callable
from statistics import mean

from tests.support.library import Library

from ..caller import Json
from ..figures import Figure
from ..rig import Relay
from .handbook import FILES
from .quality import DEPTH

ROWS, ASKED = 300, 15  # of each shape
SENTENCES = (
    "Hi, can you tell me how much {} is? Thanks",
    "Sorry to bother you on a holiday, but my manager wants the price of {} before I travel.",
    "{} - do we still have that one?",
)

draw = random.Random(0)
SHAPES: list[Callable[[], str]] = [
    lambda: f"PPR-{draw.randrange(10 ** draw.randint(3, 5))}",
    lambda: f"{draw.choice('ABS')}.{draw.randrange(20)}/{draw.randrange(20)}",
    lambda: f"v{draw.randrange(4)}.{draw.randrange(12)}.{draw.randrange(12)}",
    lambda: f"ERR_{draw.choice(['CONN', 'DISK'])}_{draw.randrange(500)}",
    lambda: f"{'.'.join(draw.sample(['ann', 'lee', 'jo', 'kim', 'max', 'eva'], 3))}@example.com",
    lambda: str(uuid.UUID(int=draw.getrandbits(128))),
    lambda: str(draw.randrange(10_000, 12_000)),
]


def cells(answer: Json) -> list[str]:
    rows = [row for passage in answer["data"] for row in passage["text"].splitlines()]
    return [cell.strip() for row in rows for cell in row.split("|")]


def identifiers(relay: Relay) -> list[Figure]:
    by_shape = [sorted({shape() for _ in range(ROWS)}) for shape in SHAPES]
    rows = [f"{each},washer,{draw.randrange(500)}" for shape in by_shape for each in shape]
    draw.shuffle(rows)
    library = Library(relay.tenant)
    library.add(FILES | {"parts.csv": "\n".join(["part,name,price", *rows])})
    library.search("This loads the model.")
    asked = [
        (each, draw.choice(SENTENCES)) for shape in by_shape for each in draw.sample(shape, ASKED)
    ]

    def share_found(mode: str, limit: int) -> float:
        return mean(
            each in cells(library.search(sentence.format(each), mode=mode, limit=limit))
            for each, sentence in asked
        )

    figures = []
    for name, limit in ("comes first", 1), (f"is in the first {DEPTH}", DEPTH):
        hybrid, text, vector = (share_found(mode, limit) for mode in ("hybrid", "text", "vector"))
        note = f"text {text:.3f}, vector {vector:.3f}, of {len(asked)} among {len(rows):,} rows"
        figures.append(Figure(f"hybrid: the row {name}", hybrid, "", ("=", 1), note))
    return figures
