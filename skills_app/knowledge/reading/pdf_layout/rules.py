"""The horizontal and vertical lines that a page draws."""

import ctypes
from collections.abc import Iterator
from itertools import islice, pairwise
from typing import Any, NamedTuple

import pypdfium2 as pdfium
from pypdfium2 import raw

from skills_app.knowledge.reading.pdf_layout.words import PageText

# Lines that are closer than this many points touch.
TOLERANCE = 2.5
# A page with more is a drawing. Its tables are then found by their text alone.
MAX_SEGMENTS = 20_000
MAX_RULES = 600


class Rule(NamedTuple):
    at: float
    start: float
    end: float

    def reaches(self, position: float) -> bool:
        return self.start - TOLERANCE <= position <= self.end + TOLERANCE


def rules_of(page: pdfium.PdfPage, text: PageText) -> tuple[list[Rule], list[Rule]]:
    """The horizontal ones and the vertical ones."""
    count = raw.FPDFPage_CountObjects(page)
    objects = (raw.FPDFPage_GetObject(page.raw, at) for at in range(count))
    horizontal, vertical = [], []
    for (x1, y1), (x2, y2) in islice(_segments(objects, pdfium.PdfMatrix()), MAX_SEGMENTS):
        left, top, right, bottom = text.box(min(x1, x2), min(y1, y2), max(x1, x2), max(y1, y2))
        if bottom - top <= TOLERANCE < right - left:
            horizontal.append(Rule((top + bottom) / 2, left, right))
        elif right - left <= TOLERANCE < bottom - top:
            vertical.append(Rule((left + right) / 2, top, bottom))
    found = _merged(horizontal), _merged(vertical)
    return found if max(map(len, found)) <= MAX_RULES else ([], [])


def _segments(objects: Iterator[Any], outer: pdfium.PdfMatrix) -> Iterator[Any]:
    fill, stroke, own = ctypes.c_int(), ctypes.c_int(), raw.FS_MATRIX()
    for each in objects:
        kind = raw.FPDFPageObj_GetType(each)
        if kind not in (raw.FPDF_PAGEOBJ_PATH, raw.FPDF_PAGEOBJ_FORM):
            continue
        raw.FPDFPageObj_GetMatrix(each, own)
        matrix = pdfium.PdfMatrix.from_raw(own).multiply(outer)
        if kind == raw.FPDF_PAGEOBJ_FORM:
            count = raw.FPDFFormObj_CountObjects(each)
            yield from _segments((raw.FPDFFormObj_GetObject(each, n) for n in range(count)), matrix)
            continue
        raw.FPDFPath_GetDrawMode(each, fill, stroke)
        for points in _outlines(each, matrix):
            if stroke.value:
                yield from pairwise(points)
            elif points:  # Many programs draw a line as a thin, filled rectangle.
                xs, ys = zip(*points, strict=True)
                yield (min(xs), min(ys)), (max(xs), max(ys))


def _outlines(path: Any, matrix: pdfium.PdfMatrix) -> Iterator[list[tuple[float, float]]]:
    x, y = ctypes.c_float(), ctypes.c_float()
    points: list[tuple[float, float]] = []
    for at in range(raw.FPDFPath_CountSegments(path)):
        segment = raw.FPDFPath_GetPathSegment(path, at)
        if raw.FPDFPathSegment_GetType(segment) != raw.FPDF_SEGMENT_LINETO:
            yield points
            points = []
        raw.FPDFPathSegment_GetPoint(segment, x, y)
        points.append(matrix.on_point(x.value, y.value))
    yield points


def _merged(pieces: list[Rule]) -> list[Rule]:
    """Give lines that nearly coincide the same position, and join those that touch."""
    aligned: list[Rule] = []
    for piece in sorted(pieces):
        is_same = aligned and piece.at - aligned[-1].at <= TOLERANCE
        aligned.append(piece._replace(at=aligned[-1].at) if is_same else piece)
    rules: list[Rule] = []
    for piece in sorted(aligned):
        if rules and rules[-1].at == piece.at and rules[-1].reaches(piece.start):
            rules[-1] = rules[-1]._replace(end=max(rules[-1].end, piece.end))
        else:
            rules.append(piece)
    return rules
