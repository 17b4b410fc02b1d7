"""The zip archive of XML parts that an Office file is: its limits, and editing it for anydoc."""

import io
import posixpath
import zipfile
from collections.abc import Iterator
from typing import TypeAlias

import anydoc
from lxml import etree

from skills_app.knowledge.reading import TOO_DEEP, Unreadable
from skills_app.knowledge.reading.tables import TOO_MANY_CELLS

MAX_XML_BYTES = 100 * 2**20
MAX_PARTS = 20_000
MAX_ELEMENTS = 800_000
# Office keeps both encrypted files and those of before 2007 in this container.
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"

Element: TypeAlias = etree._Element
_parser = etree.XMLParser(resolve_entities=False, remove_comments=True, remove_pis=True)


class Package:
    """Holds only the XML parts, so pictures and embedded files are never unpacked."""

    def __init__(self, data: bytes, suffix: str, kind: str) -> None:
        self._damaged = f"The file is damaged, or is not {kind}."
        if data.startswith(COMPOUND_FILE):
            raise Unreadable(
                f"The file is locked with a password, or is an old {suffix[:-1]}. "
                f"Save it as {suffix} with no password."
            )
        try:
            self._parts = _unpacked(data)
        except zipfile.BadZipFile:
            raise Unreadable(self._damaged) from None
        self._names = {name.lower(): name for name in self._parts}
        if not (main := self.related("", "officeDocument")):
            raise Unreadable(self._damaged)
        self.main = main[0]

    def tree(self, name: str) -> Element:
        """anydoc skips a part that is broken or missing, so the readers load each one here."""
        try:
            return etree.fromstring(self._parts[name], _parser)
        except (KeyError, etree.XMLSyntaxError) as error:
            problem = f"The file is damaged: its part {name:.100} cannot be read."
            raise Unreadable(TOO_DEEP if "depth" in str(error) else problem) from None

    def root(self, tag: str) -> Element:
        """The main part, which must be of this kind."""
        if name_of(root := self.tree(self.main)) != tag:
            raise Unreadable(self._damaged)
        return root

    def save(self, name: str, tree: Element) -> None:
        self._parts[name] = etree.tostring(tree, encoding="utf-8")

    def _stored(self, target: str) -> str:
        """Names of parts ignore case. anydoc's do not, so the part takes the name in use."""
        if (name := self._names.get(target.lower(), target)) != target:
            self._parts[target], self._names[target.lower()] = self._parts.pop(name), target
        return target

    def related(self, name: str, kind: str) -> list[str]:
        return [each for each in self.targets(name, kind).values() if each in self._parts]

    def targets(self, name: str, kind: str) -> dict[str, str]:
        """The parts of one kind that a part refers to, by the reference's id."""
        folder, file = posixpath.split(name)
        if (index := posixpath.join(folder, "_rels", f"{file}.rels")) not in self._parts:
            return {}
        return {
            each.get("Id"): self._stored(
                posixpath.normpath(posixpath.join("/", folder, each.get("Target", ""))).lstrip("/")
            )
            for each in self.tree(index)
            if each.get("Type", "").endswith(f"/{kind}")
        }

    def parsed(self) -> anydoc.Document:
        with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
            while self._parts:
                archive.writestr(*self._parts.popitem())
        try:
            return anydoc.to_document(packed.getvalue())
        except anydoc.ResourceLimitError as error:
            if error.limit in ("max_grid_slots", "max_expansion"):
                raise Unreadable(TOO_MANY_CELLS) from None
            raise Unreadable(f"The file is too complex ({error}). Split it up.") from None
        except anydoc.ConvertError:
            raise Unreadable(self._damaged) from None


def name_of(element: Element) -> str:
    return str(element.tag).rpartition("}")[2]


def attribute(element: Element | None, name: str) -> str | None:
    """The attribute in a namespace, whichever of the standard's two editions names that."""
    found: Iterator[str] = (
        value
        for key, value in ([] if element is None else element.items())
        if key.endswith(f"}}{name}")
    )
    return next(found, None)


def add(parent: Element, *path: str, **attributes: str) -> Element:
    """Append a chain of elements in the parent's namespace, and return the innermost."""
    space = parent.tag[: parent.tag.find("}") + 1]
    for name in path:
        parent = etree.SubElement(parent, space + name)
    parent.attrib.update({space + key: value for key, value in attributes.items()})
    return parent


def _unpacked(data: bytes) -> dict[str, bytes]:
    archive = zipfile.ZipFile(io.BytesIO(data))
    if len(members := archive.infolist()) > MAX_PARTS:
        raise Unreadable(f"The file has over {MAX_PARTS:,} parts. Split it up.")
    members = [
        each for each in members if each.filename.lower().endswith((".xml", ".rels", ".vml"))
    ]
    if sum(each.file_size for each in members) > MAX_XML_BYTES:
        raise Unreadable(f"The file unpacks to over {MAX_XML_BYTES // 2**20} MiB. Split it up.")
    parts = {}
    for each in members:
        # Reading no more than the stated size keeps a false size from passing the limit.
        part = parts[each.filename.replace("\\", "/")] = archive.open(each).read(each.file_size)
        if part.count(b"<") - part.count(b"</") > MAX_ELEMENTS:
            raise Unreadable(
                f"A sheet or the text has over {MAX_ELEMENTS:,} XML elements, "
                "which is about 350,000 cells. Split it up."
            )
    return parts
