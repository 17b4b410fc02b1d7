"""Excel workbooks, with values as their cells show them, and dates as 2026-05-01."""

from collections.abc import Iterable, Iterator
from itertools import groupby

from skills_app.knowledge.reading import MAX_CHARACTERS, TOO_LONG, Section, Unreadable, tables
from skills_app.knowledge.reading.office.blocks import Renderer
from skills_app.knowledge.reading.office.package import Element, Package, add, attribute
from skills_app.knowledge.reading.tables import Row

HIDDEN = "hidden in the workbook"
UNCALCULATED = "results of formulas that were saved with none (open and save the file in Excel)"
LONG_TEXT = 200
ON = ("1", "true")


def sections(data: bytes) -> Iterator[Section]:
    package = Package(data, ".xlsx", "an Excel workbook")
    parts = package.targets(package.main, "worksheet")
    for name in package.targets(package.main, "styles").values():
        package.tree(name)
    strings = package.targets(package.main, "sharedStrings").values()
    _check_size(
        package, parts.values(), [len(_text(each)) for n in strings for each in package.tree(n)]
    )
    place = ""
    notes: list[Section] = []
    for sheet in package.root("workbook").iterfind("{*}sheets/{*}sheet"):
        if sheet.get("state", "visible") != "visible":
            yield Section("", f"the sheet {sheet.get('name')}", left_out=HIDDEN)
        elif part := parts.get(attribute(sheet, "id") or ""):
            notes += _rewrite(package, part, place := sheet.get("name", ""))
    renderer = Renderer(document := package.parsed())
    for block in document.blocks:
        if block.table:
            for rows in _tables(renderer.rows(block.table)):
                yield from tables.sections(rows, place=place)
        else:  # anydoc names the sheets only if there are several.
            place = renderer.text([block])
    yield from notes


def _check_size(package: Package, sheets: Iterable[str], lengths: list[int]) -> None:
    """Any number of cells can show one stored text, so a small file can hold a vast one."""
    total = 0
    for sheet in sheets if max(lengths, default=0) > LONG_TEXT else []:
        used = (
            int(each.text or 0) for each in package.tree(sheet).iterfind(".//{*}c[@t='s']/{*}v")
        )
        if (total := total + sum(lengths[at] for at in used if at < len(lengths))) > MAX_CHARACTERS:
            raise Unreadable(TOO_LONG)


def _rewrite(package: Package, part: str, name: str) -> Iterator[Section]:
    """Put back what anydoc would drop. Yields the text beside the cells, and what is left out."""
    sheet = package.tree(part)
    if any(each.get("hidden") in ON for each in sheet.iterfind("{*}cols/{*}col")):
        yield Section("", f"columns of {name}", left_out=HIDDEN)
    # Rows are mostly hidden by a filter or a folded group, and are still the sheet's data.
    rows = sheet.findall("{*}sheetData/{*}row[@hidden]")
    folded = [row for row in rows if row.attrib.pop("hidden") in ON]
    if cells := [each.getparent() for each in sheet.iter("{*}f") if _has_no_result(each)]:
        yield Section("", name, left_out=UNCALCULATED)
    for cell in cells:
        cell.set("t", "inlineStr")
        add(cell, "is", "t").text = f"={cell.findtext('{*}f') or '...'}"
    if folded or cells:
        package.save(part, sheet)
    for each in package.related(part, "comments"):
        comments = package.tree(each).iter("{*}comment")
        yield Section("\n".join(f"Note on {c.get('ref')}: {_text(c)}" for c in comments), name)
    for each in package.related(part, "drawing"):
        yield Section("\n".join(map(_text, package.tree(each).iter("{*}p"))), name)


def _has_no_result(formula: Element) -> bool:
    cell = formula.getparent()
    return not cell.findtext("{*}v") and cell.get("t") not in ("str", "inlineStr")


def _text(element: Element) -> str:
    return "".join(each.text or "" for each in element.iter("{*}t"))


def _tables(rows: list[Row]) -> Iterator[list[Row]]:
    """A sheet's tables. After a blank row, a row of names starts a new one."""
    current: list[Row] = []
    for is_filled, found in groupby(rows, lambda row: any(cell.text for cell in row)):
        if is_filled:
            block = list(found)
            if current and _starts_a_table(block, current[-1]):
                yield _trimmed(current)
                current = []
            current += block
    if current:
        yield _trimmed(current)


def _starts_a_table(block: list[Row], last: Row) -> bool:
    start, end = tables.header_of(block)
    header = block[start]
    if end == len(block) or len(tables.texts_of(header)) < 2 or not tables.could_name(header):
        return False
    has_other_columns = [bool(each.text) for each in header] != [bool(each.text) for each in last]
    return (
        not tables.could_name(last)
        or not tables.could_name(block[end])
        or (has_other_columns and start > 0)
    )


def _trimmed(rows: list[Row]) -> list[Row]:
    used = sorted({at for row in rows for at, cell in enumerate(row) if cell.text})
    return [[row[at] if at < len(row) else tables.EMPTY for at in used] for row in rows]
