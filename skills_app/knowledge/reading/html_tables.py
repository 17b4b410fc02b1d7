"""HTML's tables: which of them hold data, and which columns their cells cover."""

from collections.abc import Callable
from typing import Any

from skills_app.knowledge.reading import Unreadable
from skills_app.knowledge.reading.tables import EMPTY, MAX_CELLS, TOO_MANY_CELLS, Cell, Row

MAX_COLSPAN = 1000  # As in browsers.


def unmake_layouts(soup: Any) -> None:
    """Turn the tables that only arrange the page into plain blocks."""
    layouts = {id(each): each for each in soup.find_all("table", role="presentation")}
    holders: dict[int, Any] = {}
    for inner in soup.find_all(["table", "h1", "h2"]):
        if outer := inner.find_parent("table"):
            (holders if inner.name == "table" else layouts)[id(outer)] = outer
    layouts |= {key: each for key, each in holders.items() if not _has_data(each)}
    for layout in layouts.values():
        _unmake(layout)


def rows_of(table: Any, text_of: Callable[[Any], str]) -> tuple[list[Row], int]:
    """The rows, and how many of them are marked as the header."""
    rows: list[Row] = []
    marked = size = 0
    for group in _groups(table):
        grid: list[dict[int, Cell]] = [{} for _ in group]
        for at, row in enumerate(group):
            column, elements = 0, _children(row, "th", "td")
            for element in elements:
                while column in grid[at]:
                    column += 1
                width = min(_span(element, "colspan") or 1, MAX_COLSPAN)
                # A span ends with its group of rows, and 0 means all the rest of the group.
                covered = grid[at : at + (_span(element, "rowspan") or len(grid))]
                if (size := size + width * len(covered)) > MAX_CELLS:
                    raise Unreadable(TOO_MANY_CELLS)
                spread = dict.fromkeys(range(column, column + width), Cell(text_of(element)))
                for slots in covered:
                    slots.update(spread)
                column += width
            is_header = row.parent.name == "thead" or all(each.name == "th" for each in elements)
            marked += is_header and marked == len(rows)
            rows.append([grid[at].get(n, EMPTY) for n in range(max(grid[at], default=-1) + 1)])
    return rows, marked


def _groups(table: Any) -> list[list[Any]]:
    groups = (each for name in ("thead", "tbody", "tfoot") for each in _children(table, name))
    return [_children(group, "tr") for group in groups]


def _children(element: Any, *names: str) -> list[Any]:
    return [each for each in element.children if each.name in names]


def _span(cell: Any, name: str) -> int:
    value = cell.get(name, "").strip()[:9]
    return int(value) if value.isdecimal() else 1


def _has_data(table: Any) -> bool:
    """Whether a table that holds other tables starts with a row of column names."""
    rows = [_children(row, "th", "td") for group in _groups(table) for row in group]
    if len(rows) < 2 or len(rows[0]) < 2:
        return False
    is_named = all(each.get_text(strip=True) and not each.find("table") for each in rows[0])
    return is_named or rows[0][-1].name == "th"


def _unmake(part: Any) -> None:
    part.name = "div"
    for child in _children(part, "thead", "tbody", "tfoot", "tr", "th", "td"):
        _unmake(child)
