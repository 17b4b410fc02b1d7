"""Recognises a document by its content, and gets its text from the knowledge readers."""

import io
import re
import zipfile

from runs_app.files.inspection import MAX_PAGES, MAX_SENT_BYTES, Findings
from skills_app.knowledge.reading import Unreadable, contents

MAX_CHARACTERS = 2_000_000
MAX_UNPACKED_BYTES = 200 * 2**20
UNKNOWN = "This kind of file is not supported. Send an image, a PDF, an Office file or text."

_OFFICE = "application/vnd.openxmlformats-officedocument."
# The folder that marks each kind of archive, with its reader's suffix and its media type.
_ARCHIVES = {
    "word": (".docx", f"{_OFFICE}wordprocessingml.document"),
    "xl": (".xlsx", f"{_OFFICE}spreadsheetml.sheet"),
    "ppt": (".pptx", f"{_OFFICE}presentationml.presentation"),
}
_HTML = re.compile(rb"(\xef\xbb\xbf)?\s*<(!doctype html|html)", re.IGNORECASE)
_EMAIL = re.compile(rb"[A-Za-z-]+: ")
_BINARY = re.compile(rb"[\0-\x06\x0e-\x19]")
# Office's formats before 2007 have this container, and so has a newer file with a password.
_OLD_OFFICE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1"
_UTF_16 = (b"\xff\xfe", b"\xfe\xff")


def findings(data: bytes) -> Findings:
    if data[:1024].lstrip(b"\xef\xbb\xbf\0\t\r\n ").startswith(b"%PDF-"):
        return _pdf(data)
    if data.startswith(_OLD_OFFICE):
        raise Unreadable(
            "This Office file has an older format or a password. "
            "Save it without a password as .docx, .xlsx, .pptx or PDF."
        )
    if data.startswith(b"PK\3\4"):
        suffix, media_type = _archive_kind(data)
    elif _BINARY.search(data, 0, 8192) and not data.startswith(_UTF_16):
        raise Unreadable(UNKNOWN)
    elif _EMAIL.match(data) and b"\nmime-version:" in data[:50_000].lower():
        suffix, media_type = ".eml", "message/rfc822"
    elif _HTML.match(data):
        suffix, media_type = ".html", "text/html"
    else:  # A model reads Markdown, CSV, JSON, SVG and source code best as they are.
        suffix, media_type = ".txt", "text/plain"
    return Findings(media_type, text=_text_of(suffix, data))


def _pdf(data: bytes) -> Findings:
    """A PDF is of use if it has text, or if a model that reads PDFs could be sent it."""
    try:
        text, problem = _text_of(".pdf", data), ""
    except Unreadable as error:
        text, problem = "", str(error)
    if not (pages := _sendable_pages(data)) and not text:
        raise Unreadable(problem)
    return Findings("application/pdf", text=text, pages=pages)


def _sendable_pages(data: bytes) -> int:
    """Model APIs refuse a long PDF, and an encrypted one even if it opens with no password."""
    import pypdfium2 as pdfium

    try:
        document = pdfium.PdfDocument(data)
    except pdfium.PdfiumError:
        return 0
    is_encrypted = pdfium.raw.FPDF_GetSecurityHandlerRevision(document) != -1
    is_small = len(document) <= MAX_PAGES and len(data) <= MAX_SENT_BYTES
    return len(document) if is_small and not is_encrypted else 0


def _archive_kind(data: bytes) -> tuple[str, str]:
    members = zipfile.ZipFile(io.BytesIO(data)).infolist()
    if sum(member.file_size for member in members) > MAX_UNPACKED_BYTES:
        raise Unreadable(f"The file unpacks to over {MAX_UNPACKED_BYTES // 2**20} MiB.")
    folders = {member.filename.partition("/")[0] for member in members}
    for folder, (suffix, media_type) in _ARCHIVES.items():
        if folder in folders:
            return suffix, media_type
    raise Unreadable(UNKNOWN)


def _text_of(suffix: str, data: bytes) -> str:
    if len(text := contents.as_text(f"file{suffix}", data)) > MAX_CHARACTERS:
        raise Unreadable(f"The file has over {MAX_CHARACTERS:,} characters. Split it up.")
    return text
