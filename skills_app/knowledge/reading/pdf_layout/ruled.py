"""Tables whose cells are drawn with lines."""

from bisect import bisect
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

from skills_app.knowledge.reading.pdf_layout.rules import TOLERANCE, Rule
from skills_app.knowledge.reading.pdf_layout.runs import Line, Run, lines_of, text_of
from skills_app.knowledge.reading.tables import Cell, Row, is_number

MAX_SLOTS = 20_000
MAX_RUNS_IN_A_CELL = 6  # Side by side.

Span = tuple[float, float]


@dataclass(eq=False, slots=True)
class Table:
    rows: list[Row]
    columns: list[Span]


def extract(
    runs: list[Run], horizontal: list[Rule], vertical: list[Rule]
) -> tuple[list[Run], dict[Run, Table]]:
    """Replace the runs of each table with one empty run that stands for it."""
    found: dict[Run, Table] = {}
    for across, down in _grids(horizontal, vertical):
        xs, ys = _edges(down, across), _edges(across, down)
        if len(xs) < 3 or len(xs) * len(ys) > MAX_SLOTS:
            continue
        inside = [
            run
            for run in runs
            if run.text
            and xs[0] < (run.left + run.right) / 2 < xs[-1]
            and ys[0] < run.middle < ys[-1]
        ]
        if rows := _rows(inside, _slots(xs, ys, across, down), xs, ys):
            stand_in = Run("", xs[0], ys[0], xs[-1], ys[0] + 1, inside[0].order)
            found[stand_in] = Table(rows, list(pairwise(xs)))
            taken = set(inside)
            runs = [*(run for run in runs if run not in taken), stand_in]
    return runs, found


def _grids(horizontal: list[Rule], vertical: list[Rule]) -> list[tuple[set[Rule], set[Rule]]]:
    """The sets of lines that cross each other."""
    grids: list[tuple[set[Rule], set[Rule]]] = []
    for rule in vertical:
        across = {each for each in horizontal if each.reaches(rule.at) and rule.reaches(each.at)}
        down, apart = {rule}, []
        for grid in grids:
            if grid[0].isdisjoint(across):
                apart.append(grid)
            else:
                across |= grid[0]
                down |= grid[1]
        grids = [*apart, (across, down)] if across else grids
    return grids


def _edges(rules: set[Rule], crossing: set[Rule]) -> list[float]:
    """Where the lines are. A table with no outer border ends where the crossing lines do."""
    edges = sorted({rule.at for rule in rules})
    start, end = min(rule.start for rule in crossing), max(rule.end for rule in crossing)
    before = [start] if edges[0] - start > 3 * TOLERANCE else []
    return before + edges + ([end] if end - edges[-1] > 3 * TOLERANCE else [])


def _slots(xs: list[float], ys: list[float], across: set[Rule], down: set[Rule]) -> list[Row]:
    """An empty cell for each position. Positions with no line between them share a cell."""
    grid: list[Row] = []
    for top, bottom in pairwise(ys):
        walls = {rule.at for rule in down if rule.start < (top + bottom) / 2 < rule.end}
        roofs = [rule for rule in across if rule.at == top]
        row: Row = []
        for at, (left, right) in enumerate(pairwise(xs)):
            if row and left not in walls:
                row.append(row[-1])
            elif grid and not any(rule.start < (left + right) / 2 < rule.end for rule in roofs):
                row.append(grid[-1][at])
            else:
                row.append(Cell())
        grid.append(row)
    return grid


def _rows(runs: list[Run], grid: list[Row], xs: list[float], ys: list[float]) -> list[Row]:
    """Fill in the cells. Returns no rows if the lines do not separate the values."""
    held: dict[Cell, list[Run]] = {}
    for run in runs:
        cell = grid[bisect(ys, run.middle) - 1][bisect(xs, (run.left + run.right) / 2) - 1]
        held.setdefault(cell, []).append(run)
    lines = {cell: _lines(found) for cell, found in held.items()}
    crowded = sum(len(line) for each in lines.values() for line in each if len(line) > 1)
    widest = max((len(line) for each in lines.values() for line in each), default=0)
    if len(held) < 2 or crowded > len(runs) / 3 or widest > MAX_RUNS_IN_A_CELL:
        return []
    _unmerge_lists(grid, lines, ys)
    for cell, found in lines.items():
        cell.text = text_of(found, " ")
    rows: list[Row] = []
    for at, row in enumerate(grid):
        is_plain = all(row[0] not in grid[n] for n in (at - 1, at + 1) if 0 <= n < len(grid))
        rows += _divided(row, lines, is_plain)
    return rows


def _unmerge_lists(grid: list[Row], lines: dict[Cell, list[Line]], ys: list[float]) -> None:
    """A tall cell with a line for each row beside it is a column of labels that lacks its rules."""
    parts: dict[Cell, dict[int, Cell]] = {}
    for cell, found in list(lines.items()):
        by_row = {bisect(ys, line[0].middle) - 1: line for line in found}
        are_labels = sum(line[0].text[0].islower() for line in found) < len(found) / 4
        if len(by_row) == len(found) > 3 and are_labels:
            del lines[cell]
            parts[cell] = {at: Cell() for at in by_row}
            lines |= {parts[cell][at]: [line] for at, line in by_row.items()}
    for at, row in enumerate(grid):
        row[:] = [parts[cell].get(at, Cell()) if cell in parts else cell for cell in row]


def _lines(runs: list[Run]) -> list[Line]:
    return lines_of(runs) if all(run.is_upright for run in runs) else [[run] for run in runs]


def _divided(row: Row, lines: dict[Cell, list[Line]], is_plain: bool) -> Iterator[Row]:
    """Statements often rule only their columns. Each line that has an amount then starts a row."""
    cells = [lines.get(cell, []) for cell in dict.fromkeys(row)]
    amounts = [each for each in cells if each and all(is_number(text_of([n])) for n in each)]
    starts = [line[0].top for line in lines_of(line[0] for each in amounts for line in each)]
    is_stacked = any(len(each) > 1 for each in amounts) or len(cells[0]) == len(starts)
    if not (is_plain and is_stacked and len(starts) > 1 and sum(len(n) > 1 for n in cells) > 1):
        yield row
        return
    parts: list[dict[Cell, list[Line]]] = [{} for _ in starts]
    for cell in dict.fromkeys(row):
        for line in lines.get(cell, []):
            parts[max(bisect(starts, line[0].middle) - 1, 0)].setdefault(cell, []).append(line)
    for part in parts:
        texts = {cell: Cell(text_of(part.get(cell, []), " ")) for cell in row}
        yield [texts[cell] for cell in row]
