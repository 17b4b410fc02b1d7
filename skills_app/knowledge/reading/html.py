"""Web pages, without what a reader would not see."""

from collections.abc import Iterator

from markdownify import markdownify
from selectolax.lexbor import LexborHTMLParser

from skills_app.knowledge.reading import Section
from skills_app.knowledge.reading.markdown import outlined
from skills_app.knowledge.reading.text import decoded

UNSEEN = ["script", "style", "template", "noscript", "svg", "nav", "img"]


def sections(data: bytes) -> Iterator[Section]:
    return rendered(decoded(data))


def rendered(html: str) -> Iterator[Section]:
    # Parsed as a browser would first, because people leave tags unclosed.
    page = LexborHTMLParser(html)
    page.strip_tags(UNSEEN, recursive=True)
    markdown = markdownify(
        (page.body and page.body.html) or "",
        heading_style="atx",
        strip=["b", "strong", "i", "em"],
        table_infer_header=True,
        escape_asterisks=False,
        escape_underscores=False,
        sup_symbol="^",
    )
    return outlined(markdown)
