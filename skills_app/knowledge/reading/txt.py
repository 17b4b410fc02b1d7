"""Files named .txt, which hold prose, or a sheet that a spreadsheet saved with tabs."""

from collections.abc import Iterator

from skills_app.knowledge.reading import Section, csv
from skills_app.knowledge.reading.text import decoded


def sections(data: bytes) -> Iterator[Section]:
    text = decoded(data)
    lines = [line for line in text[: csv.SAMPLE_CHARACTERS].splitlines() if line.strip()]
    # Tabs that only indent a line do not separate columns.
    rows = sum("\t" in line.lstrip() for line in lines)
    if rows > 1 and rows >= 0.8 * len(lines):
        yield from csv.tabulated(text, "\t")
    else:
        yield Section(text)
