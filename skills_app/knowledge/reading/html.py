"""Web pages, without what a reader would not see."""

import re
from collections.abc import Iterator
from typing import Any

from markdownify import MarkdownConverter
from selectolax.lexbor import LexborHTMLParser

from skills_app.knowledge.reading import Section, html_tables, tables
from skills_app.knowledge.reading.markdown import outlined
from skills_app.knowledge.reading.numerals import numeral
from skills_app.knowledge.reading.text import decoded

UNSEEN = ["script", "style", "template", "noscript", "svg", "nav", "img", "annotation"]
# How the parts of MathML's elements are written on one line.
FORMULAS = {
    "mfrac": "({})/({})",
    "msup": "{}^({})",
    "msub": "{}_({})",
    "msubsup": "{}_({})^({})",
    "munderover": "{}_({})^({})",
    "mroot": "({})^(1/{})",
}


class _Converter(MarkdownConverter):
    def __init__(self) -> None:
        super().__init__(
            heading_style="atx",
            strip=["b", "strong", "i", "em", "tr"],
            escape_asterisks=False,
            escape_underscores=False,
            sup_symbol="^",
        )
        self._numbers: dict[int, int] = {}
        self._cells: dict[int, str] = {}

    def convert_soup(self, soup: Any) -> str:
        html_tables.unmake_layouts(soup)
        for element in reversed(soup.find_all([*FORMULAS, "msqrt"])):
            element.replace_with(_formula(element))
        return super().convert_soup(soup)

    def convert_li(self, el: Any, text: str, parent_tags: Any) -> str:
        """Number items with a counter.

        The library recounts siblings, which is slow in long lists.
        """
        if (items := el.parent).name != "ol":
            return super().convert_li(el, text, parent_tags)  # type: ignore[misc]
        step = -1 if items.has_attr("reversed") else 1
        if id(items) not in self._numbers:
            first = len(items.find_all("li", recursive=False)) if step < 0 else 1
            self._numbers[id(items)] = _number(items, "start", first)
        number = _number(el, "value", self._numbers[id(items)])
        self._numbers[id(items)] = number + step
        label = numeral(number, items.get("type", "1"))
        return f"{label}. {text.strip()}".replace("\n", "\n   ") + "\n"

    def convert_input(self, el: Any, text: str, parent_tags: Any) -> str:
        if (kind := el.get("type", "").lower()) in ("checkbox", "radio"):
            return "[x] " if el.has_attr("checked") else "[ ] "
        return "" if kind in ("hidden", "password", "submit") else el.get("value", "")

    def convert_td(self, el: Any, text: str, parent_tags: Any) -> str:
        self._cells[id(el)] = " ".join(text.split())
        return ""

    convert_th = convert_td

    def convert_table(self, el: Any, text: str, parent_tags: Any) -> str:
        """`text` is only the caption, because `convert_td` has put the cells aside."""
        rows, marked = html_tables.rows_of(el, lambda cell: self._cells.get(id(cell), ""))
        if "table" in parent_tags:
            return f" {text} {tables.inline(rows)} "
        return "\n\n".join(["", text.strip(), *map(_markdown, tables.sections(rows, marked)), ""])


def _markdown(section: Section) -> str:
    if not section.header:
        return section.text
    return f"{section.header}\n|{'-|' * (section.header.count(' | ') + 1)}\n{section.text}"


def _number(element: Any, name: str, default: int) -> int:
    value = element.get(name, "").strip()
    return int(value) if re.fullmatch(r"-?\d{1,9}", value) else default


def _formula(element: Any) -> str:
    parts = [text for child in element.children if (text := child.get_text(strip=True))]
    if element.name == "msqrt":
        return f"sqrt({''.join(parts)})"
    return FORMULAS[element.name].format(*parts, "", "", "")


def sections(data: bytes) -> Iterator[Section]:
    return rendered(decoded(data))


def rendered(html: str) -> Iterator[Section]:
    # Parsed as a browser would first, because people leave tags unclosed.
    page = LexborHTMLParser(html)
    page.strip_tags(UNSEEN, recursive=True)
    return outlined(_Converter().convert((page.body and page.body.html) or ""))
