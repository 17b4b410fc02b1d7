"""PDFs, a page at a time."""

import unicodedata
from collections import Counter
from collections.abc import Iterator

import pypdfium2 as pdfium
from pypdfium2 import raw

from skills_app.knowledge.reading import PICTURES, Section, Unreadable
from skills_app.knowledge.reading.pdf_layout.hyphens import Hyphens
from skills_app.knowledge.reading.pdf_layout.pages import Pages
from skills_app.knowledge.reading.pdf_layout.words import PageText

# A scanner may add a little text to a scanned page, such as its number or the scanner's name.
MAX_OVERLAY_CHARACTERS = 40
GARBLED = "pages whose fonts do not say which letters they show"


def sections(data: bytes) -> Iterator[Section]:
    try:
        found = list(_pages(_opened(data)))
    except pdfium.PdfiumError:
        raise Unreadable("The file is damaged: one of its pages cannot be read.") from None
    if GARBLED in (each.left_out for each in found) and not any(each.text for each in found):
        raise Unreadable("The PDF's fonts do not say which letters they show. Run OCR on it.")
    hyphens = Hyphens(each.text for each in found)
    for each in found:
        each.text, each.header = hyphens.resolved(each.text), hyphens.resolved(each.header)
        yield each


def _pages(document: pdfium.PdfDocument) -> Iterator[Section]:
    if document.get_formtype() == raw.FORMTYPE_XFA_FULL:
        raise Unreadable(
            "The PDF is an XFA form, which only Adobe's programs show. Print it to PDF."
        )
    document.init_forms()
    pages = Pages()
    for number, page in enumerate(document, 1):
        text, place = PageText(page), f"page {number}"
        written = text.text.strip()
        if len(written) <= MAX_OVERLAY_CHARACTERS and _is_scan(page, has_text=bool(written)):
            yield Section("", place, left_out=PICTURES)
        elif _count_garbled(written) > len(written) / 3:
            yield Section("", place, left_out=GARBLED)
        else:
            yield from pages.sections(page, text, place)
        page.close()


def _opened(data: bytes) -> pdfium.PdfDocument:
    try:
        return pdfium.PdfDocument(data)
    except pdfium.PdfiumError as error:
        if error.err_code in (raw.FPDF_ERR_PASSWORD, raw.FPDF_ERR_SECURITY):
            raise Unreadable(
                "The PDF is locked with a password. Upload a copy with none."
            ) from None
        raise Unreadable("The file is damaged, or is not a PDF.") from None


def _is_scan(page: pdfium.PdfPage, *, has_text: bool) -> bool:
    least = page.get_width() * page.get_height() * 0.7 if has_text else 0
    boxes = (image.get_bounds() for image in page.get_objects([raw.FPDF_PAGEOBJ_IMAGE]))
    return any((right - left) * (top - bottom) > least for left, bottom, right, top in boxes)


def _count_garbled(text: str) -> int:
    return sum(
        count
        for character, count in Counter(text).items()
        if not character.isspace() and unicodedata.category(character) in ("Cc", "Co", "Cn")
    )
