"""anydoc's blocks as headings, paragraphs and tables."""

from collections.abc import Iterable, Iterator

import anydoc

from skills_app.knowledge.reading import Unreadable, tables
from skills_app.knowledge.reading.numerals import numeral
from skills_app.knowledge.reading.outline import Heading, Part
from skills_app.knowledge.reading.tables import EMPTY, Cell, Row

FIRST_NUMERALS = {"lower_alpha": "a", "upper_alpha": "A", "lower_roman": "i", "upper_roman": "I"}


class Renderer:
    """A footnote is written where it is first cited, so that it shares a passage with its text."""

    def __init__(self, document: anydoc.Document) -> None:
        self._notes = {note.id: note.blocks for note in document.notes}

    def parts(self, blocks: Iterable[anydoc.Block]) -> Iterator[Part]:
        for block in blocks:
            if block.kind == "heading":
                yield Heading(block.level or 1, " ".join(self.text([block]).split()))
            elif table := block.table:
                grid = table.grid
                if len(grid) == 1 and len(grid[0]) == 1 and (frame := grid[0][0].cell):
                    yield from self.parts(frame.blocks)
                else:
                    yield from tables.sections(self.rows(table), marked_rows(table))
            else:
                yield self.text([block])

    def rows(self, table: anydoc.Table) -> list[Row]:
        if sum(map(len, grid := table.grid)) > tables.MAX_CELLS:
            raise Unreadable(tables.TOO_MANY_CELLS)
        rows: list[Row] = []
        for slots in grid:
            rows.append(row := [])
            for slot in slots:
                if cell := slot.cell:
                    row.append(Cell(text) if (text := self.text(cell.blocks).strip()) else EMPTY)
                else:
                    row.append(rows[slot.origin_row or 0][slot.origin_col or 0])
        return rows

    def text(self, blocks: Iterable[anydoc.Block]) -> str:
        return "\n".join(filter(None, map(self._block, blocks)))

    def _block(self, block: anydoc.Block) -> str:
        if content := block.content:
            return "".join(map(self._inline, content))
        if items := block.list:
            return "\n".join(self._items(items))
        if table := block.table:
            return tables.inline(self.rows(table))
        if block.kind == "math":
            return f"${block.text}$"
        return block.text or self.text(block.blocks or [])

    def _items(self, items: anydoc.List) -> Iterator[str]:
        first = FIRST_NUMERALS.get(items.marker, "1")
        for number, item in enumerate(items.items, items.start):
            label = "-" if items.marker == "bullet" else f"{numeral(number, first)}."
            yield f"{item.marker_label or label} {self.text(item.blocks)}".replace("\n", "\n  ")

    def _inline(self, inline: anydoc.Inline) -> str:
        match inline.kind:
            case "text":
                text = inline.text or ""
                return f"~~{text}~~" if inline.style and inline.style.strike else text
            case "math":
                return f"${inline.text}$"
            case "line_break":
                return "\n"
            case "checkbox":
                return "[x]" if inline.checked else "[ ]"
            case "image" if inline.alt:
                return f"[{inline.alt}]"
            case "note_ref" if note := self._notes.pop(inline.note_id or "", None):
                return f" [Note: {self.text(note).strip()}]"
            case "link":
                text, target = "".join(map(self._inline, inline.content or [])), inline.target
                is_shown = not target or target.kind != "external" or target.value in text
                return text if is_shown or not target else f"[{text}]({target.value})"
        return ""


def marked_rows(table: anydoc.Table) -> int:
    """anydoc reports one header row also where it only guesses, so only more than one counts."""
    return table.header_rows if table.header_rows > 1 else 0
