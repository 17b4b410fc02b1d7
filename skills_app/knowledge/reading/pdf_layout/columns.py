"""Prose that is set in columns, put into the order in which it is read."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from skills_app.knowledge.reading.pdf_layout.runs import Line, Run, lines_of
from skills_app.knowledge.reading.tables import is_number

MAX_GUTTERS = 6
# How far a line may stick out to the left of its column, in points.
OVERHANG = 3
MAX_INDENT = 60


def regions(lines: list[Line]) -> Iterator[list[Line]]:
    """Parts of the page that each read from top to bottom."""
    starts = Counter(round(run.left) for line in lines for run in line if _is_long(run))
    margin = min((line[0].left for line in lines), default=0)
    edges = [edge for edge, _ in starts.most_common(MAX_GUTTERS) if edge > margin + 50]
    return _cut(lines, sorted(edges))


def _cut(lines: list[Line], edges: list[int]) -> Iterator[list[Line]]:
    if not edges or len(lines) < 2:
        yield lines
        return
    gutter, rest = edges[0] - OVERHANG, edges[1:]
    whole: list[Line] = []
    for is_crossed, found in groupby(lines, lambda n: any(r.left < gutter < r.right for r in n)):
        band = list(found)
        left = [run for line in band for run in line if run.left < gutter]
        right = [run for line in band for run in line if run.left >= gutter]
        if is_crossed or not (left and right and _are_columns(left, right, gutter)):
            whole += band
        else:
            yield from _cut(whole, rest)
            yield lines_of(left)
            yield from _cut(lines_of(right), rest)
            whole = []
    yield from _cut(whole, rest)


def _are_columns(left: list[Run], right: list[Run], gutter: float) -> bool:
    """Whether the two sides are separate texts, and not the cells of a table's rows."""
    first_of_right = [line[0] for line in lines_of(right) if line[0].left < gutter + MAX_INDENT]
    if not first_of_right:
        return False
    margin = min(run.left for run in left)
    width = max(run.right for run in first_of_right) - gutter
    prose = _full(left, gutter - margin), _full(first_of_right, width)
    shares = len(prose[0]) / len(lines_of(left)), len(prose[1]) / len(first_of_right)
    has_values = any(
        sum(is_number(run.text) for run in side) > len(side) / 3 for side in (left, right)
    )
    if min(map(len, prose)) >= 2 and min(shares) >= 0.35 and not has_values:
        return True
    # A side bar or the short end of an article is drawn apart from the text beside it.
    drawn = sorted(left + right, key=lambda run: run.order)
    is_apart = len(list(groupby(drawn, lambda run: run.left < gutter))) <= 4
    flows = any(
        sum(run.text[0].islower() for run in side) >= max(3, len(side) / 2) for side in prose
    )
    return is_apart and flows and (min(map(len, prose)) >= 3 or not has_values)


def _full(runs: list[Run], width: float) -> list[Run]:
    return [run for run in runs if _is_long(run) and run.right - run.left > 0.55 * width]


def _is_long(run: Run) -> bool:
    has_words = len(run.text) >= 22 and run.text.count(" ") >= 3
    return has_words or (len(run.text) >= 12 and run.text[-1] >= "\u3000")
