"""Word documents, with their numbers, equations and notes, and with tracked changes accepted."""

from collections.abc import Iterator

from lxml import etree

from skills_app.knowledge.reading import Section
from skills_app.knowledge.reading.office.blocks import Renderer
from skills_app.knowledge.reading.office.numbering import Numbering
from skills_app.knowledge.reading.office.package import Element, Package, add, attribute, name_of
from skills_app.knowledge.reading.outline import placed

# Text beside the body, by the kind of part that holds it.
MARGINS = {"header": "Page header", "footer": "Page footer", "comments": "Comments"}
# The characters that Word's Insert Symbol stores by their position in a font.
SYMBOLS = {
    "Symbol": dict(
        zip(
            b"abgdelmpqswDSW\xa3\xb3\xb1\xb4\xb8\xb9\xbb\xb0\xa5\xae\xd2\xd3\xd4-",
            "αβγδελμπθσωΔΣΩ≤≥±×÷≠≈°∞→®©™-",  # noqa: RUF001
            strict=True,
        )
    ),
    "Wingdings": dict(zip(b"\xfb\xfc\xfd\xfe\xa8o\xe0", "✗✓☒☑☐☐→", strict=True)),
}
OFF = ("0", "false", "off")


def sections(data: bytes) -> Iterator[Section]:
    package = Package(data, ".docx", "a Word document")
    yield from _rewrite(package)
    margins = list(_margins(package))
    document = package.parsed()
    yield from placed(Renderer(document).parts(document.blocks))
    yield from margins


def _rewrite(package: Package) -> Iterator[Section]:
    """Put into plain runs of text whatever anydoc would drop. Yields what stays left out."""
    main = package.main
    trees = {main: package.root("document")}
    for name in package.related(main, "footnotes") + package.related(main, "endnotes"):
        trees[name] = package.tree(name)
    lists, styles = (
        next(map(package.tree, package.related(main, kind)), None)
        for kind in ("numbering", "styles")
    )
    for name, tree in trees.items():
        _flatten(tree)
        if lists is not None:
            _write_numbers(tree, Numbering(lists, styles))
        package.save(name, tree)
    for name in package.targets(main, "aFChunk").values():
        yield Section("", name, left_out="inserted files that Word merges when it next saves")


def _margins(package: Package) -> Iterator[Section]:
    for kind, place in MARGINS.items():
        lines: list[str] = []
        for name in package.related(package.main, kind):
            _flatten(tree := package.tree(name))
            for paragraph in tree.iter("{*}p"):
                runs = paragraph.iterfind("{*}r/*"), paragraph.iterfind("*/{*}r/*")
                own = {each for found in runs for each in found}
                pieces = (each for each in paragraph.iter("{*}t", "{*}tab", "{*}br") if each in own)
                lines.append("".join(each.text or " " for each in pieces).strip())
        # A line with no letter is only the page's number.
        kept = (line for line in dict.fromkeys(lines) if any(map(str.isalpha, line)))
        yield Section("\n".join(kept), place)


def _flatten(tree: Element) -> None:
    _accept_changes(tree)
    # Content controls can hold whole rows. An unfilled one shows a prompt, which is not a value.
    for prompt in tree.findall(".//{*}sdtPr/{*}showingPlcHdr"):
        for text in prompt.getparent().getparent().iter("{*}t"):
            text.text = f"[{text.text or ''}]"
    etree.strip_elements(tree, "{*}sdtPr", "{*}sdtEndPr", "{*}customXmlPr", "{*}rt", "{*}rubyPr")
    etree.strip_tags(tree, "{*}sdt", "{*}sdtContent", "{*}customXml")
    for each in list(tree.iter("{*}noBreakHyphen", "{*}sym", "{*}ruby")):
        text = _shown(each)
        each.clear()
        each.tag, each.text = each.tag.removesuffix(name_of(each)) + "t", text
    for field in list(tree.iter("{*}ffData")):
        if value := _chosen(field):
            start = field.getparent()
            start.addprevious(text := add(start.getparent(), "t"))
            text.text = value
    # Without a mark, 10 with a raised 3 would read as 103.
    for each in tree.iter("{*}vertAlign", "{*}position"):
        text = each.getparent().getparent().find("{*}t")
        if _is_raised(each) and text is not None and any(map(str.isdigit, text.text or "")):
            text.text = f"^{text.text}^"


def _is_raised(setting: Element) -> bool:
    """A position is in half points. Small ones only align a line, as do those of long texts."""
    value, text = attribute(setting, "val") or "", setting.getparent().getparent().findtext("{*}t")
    if name_of(setting) == "vertAlign":
        return value == "superscript"
    is_alone = setting.getparent().find("{*}vertAlign") is None
    return is_alone and value.isdecimal() and int(value) >= 6 and len(text or "") <= 3


def _accept_changes(tree: Element) -> None:
    # These hold the formatting from before a change.
    etree.strip_elements(tree, "{*}pPrChange", "{*}rPrChange", "{*}trPrChange", "{*}tcPrChange")
    for mark in list(tree.iter("{*}del", "{*}moveFrom")):
        parent = mark.getparent()
        gone = parent.getparent() if name_of(parent) == "trPr" else mark
        if name_of(parent) != "rPr" and gone.getparent() is not None:
            gone.getparent().remove(gone)
    # A paragraph that was deleted whole no longer takes a number.
    for name in "del", "moveFrom":
        for mark in tree.findall(f".//{{*}}p/{{*}}pPr/{{*}}rPr/{{*}}{name}"):
            paragraph = mark.getparent().getparent().getparent()
            if paragraph.find(".//{*}r") is None and paragraph.getparent() is not None:
                paragraph.getparent().remove(paragraph)


def _shown(element: Element) -> str:
    if name_of(element) == "sym":
        code = int(attribute(element, "char") or "FFFD", 16)
        if font := SYMBOLS.get(attribute(element, "font") or ""):
            return font.get(code & 0xFF, "\ufffd")
        return chr(code) if 0x20 <= code < 0xD800 else "\ufffd"
    if name_of(element) == "ruby":
        return "".join(each.text or "" for each in element.iter("{*}t"))
    return "-"


def _chosen(field: Element) -> str:
    """The state of a checkbox or a drop-down list in a form of the older kind."""
    if (box := field.find("{*}checkBox")) is not None:
        states = box.findall("{*}checked") or box.findall("{*}default")
        return "[x]" if states and attribute(states[0], "val") not in OFF else "[ ]"
    entries = [attribute(each, "val") or "" for each in field.iterfind("{*}ddList/{*}listEntry")]
    at = int(attribute(field.find("{*}ddList/{*}result"), "val") or 0)
    return entries[at] if at < len(entries) else ""


def _write_numbers(tree: Element, numbering: Numbering) -> None:
    for properties in tree.findall(".//{*}p/{*}pPr"):
        # A text box is stored twice, and its second copy must not be counted.
        is_copy = next(properties.iterancestors("{*}Fallback"), None) is not None
        if not is_copy and (label := numbering.label(properties)):
            etree.strip_elements(properties, "{*}numPr")
            add(properties, "numPr", "numId", val="0")
            (text := add(properties.getparent(), "r", "t")).text = f"{label} "
            properties.addnext(text.getparent())
