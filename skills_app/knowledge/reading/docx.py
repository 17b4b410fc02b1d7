"""Word documents, with their tables, notes and text boxes, and with tracked changes accepted."""

import io
import zipfile
from collections.abc import Iterator

import mammoth

from skills_app.knowledge.reading import Section, Unreadable
from skills_app.knowledge.reading.html import rendered

MAX_XML_BYTES = 100 * 2**20
# Word keeps both encrypted documents and those of before 2007 in this container.
COMPOUND_FILE = b"\xd0\xcf\x11\xe0"


def sections(data: bytes) -> Iterator[Section]:
    _check(data)
    converted = mammoth.convert_to_html(
        io.BytesIO(data), convert_image=lambda _: [], include_embedded_style_map=False
    )
    return rendered(converted.value)


def _check(data: bytes) -> None:
    if data.startswith(COMPOUND_FILE):
        raise Unreadable(
            "The document is locked with a password, or is an old .doc. "
            "Save it as .docx with no password."
        )
    if not zipfile.is_zipfile(io.BytesIO(data)):
        raise Unreadable("The file is damaged, or is not a Word document.")
    members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    if sum(each.file_size for each in members if each.filename.endswith(".xml")) > MAX_XML_BYTES:
        raise Unreadable(f"The document unpacks to over {MAX_XML_BYTES // 2**20} MiB. Split it up.")
