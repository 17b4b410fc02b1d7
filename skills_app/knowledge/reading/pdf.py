"""PDFs, a page at a time."""

import unicodedata
from collections.abc import Iterator

import pypdfium2 as pdfium
from pypdfium2 import raw

from skills_app.knowledge.reading import PICTURES, Section, Unreadable

# A scanner may add a little text to a scanned page, such as its number or the scanner's name.
MAX_OVERLAY_CHARACTERS = 40


def sections(data: bytes) -> Iterator[Section]:
    characters = garbled = 0
    for number, page in enumerate(_opened(data), 1):
        text = page.get_textpage().get_text_range().strip()
        is_picture = len(text) <= MAX_OVERLAY_CHARACTERS and _is_scan(page, has_text=bool(text))
        page.close()
        characters, garbled = characters + len(text), garbled + sum(map(_is_garbled, text))
        yield Section(text, f"page {number}", left_out=PICTURES if is_picture else "")
    if garbled > characters / 3:
        raise Unreadable("The PDF's fonts do not say which letters they show. Run OCR on it.")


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


def _is_garbled(character: str) -> bool:
    return not character.isspace() and unicodedata.category(character) in ("Cc", "Co", "Cn")
