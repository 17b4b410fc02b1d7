"""PowerPoint presentations, a slide at a time, with tables, charts and the speaker's notes."""

import uuid
from collections.abc import Iterator

import anydoc
from lxml import etree

from skills_app.knowledge.reading import PICTURES, Section
from skills_app.knowledge.reading.office.blocks import Renderer
from skills_app.knowledge.reading.office.package import Package, add, attribute
from skills_app.knowledge.reading.outline import Part, placed

DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"


def sections(data: bytes) -> Iterator[Section]:
    package = Package(data, ".pptx", "a PowerPoint presentation")
    # anydoc runs the slides together, so each is given a first paragraph that marks its start.
    mark = uuid.uuid4().hex
    if not (have_pictures := _mark_slides(package, mark)):
        return
    renderer = Renderer(document := package.parsed())
    slides: list[list[anydoc.Block]] = []
    for block in document.blocks:
        if block.kind in ("paragraph", "list") and mark in renderer.text([block]):
            slides.append([])
        elif slides:
            slides[-1].append(block)
    for number, (blocks, has_picture) in enumerate(zip(slides, have_pictures, strict=True), 1):
        found = [each for each in placed(_parts(renderer, blocks)) if each.text.strip()]
        for each in found:
            yield Section(each.text, f"slide {number} > {each.place}".rstrip(" >"), each.header)
        if has_picture and not found:
            yield Section("", f"slide {number}", left_out=PICTURES)


def _mark_slides(package: Package, mark: str) -> list[bool]:
    """Returns whether each slide has a picture."""
    names = package.targets(package.main, "slide")
    listed = package.root("presentation").iterfind("{*}sldIdLst/{*}sldId")
    have_pictures = []
    for name in (names.get(attribute(each, "id") or "", "for a slide") for each in listed):
        shapes = (slide := package.tree(name)).find("{*}cSld/{*}spTree")
        body = add(shapes, "sp", "txBody")
        add(etree.SubElement(body, f"{DRAWING}p"), "r", "t").text = mark
        shapes.insert(0, body.getparent())
        # Without a mark, 10 with a raised 3 would read as 103.
        for style in slide.iterfind(".//{*}r/{*}rPr[@baseline]"):
            text, is_raised = style.getparent().find("{*}t"), style.get("baseline")[:1] not in "-0"
            if is_raised and text is not None and any(map(str.isdigit, text.text or "")):
                text.text = f"^{text.text}^"
        package.save(name, slide)
        have_pictures.append(slide.find(".//{*}pic") is not None)
    return have_pictures


def _parts(renderer: Renderer, blocks: list[anydoc.Block]) -> Iterator[Part]:
    # The title names the whole slide, wherever it comes in the order of the shapes.
    for block in sorted(blocks, key=lambda each: each.kind != "heading"):
        if block.kind == "block_quote":
            yield f"Speaker's notes: {renderer.text([block])}"
        else:
            yield from renderer.parts([block])
