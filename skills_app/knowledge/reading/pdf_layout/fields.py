"""What was filled in on a page: its form's fields, and text that was typed over it."""

import ctypes
from collections.abc import Callable, Iterator
from typing import Any

import pypdfium2 as pdfium
from pypdfium2 import raw

from skills_app.knowledge.reading.pdf_layout.runs import Run
from skills_app.knowledge.reading.pdf_layout.words import PageText

LINE_HEIGHT = 12
TICKED = (raw.FPDF_FORMFIELD_CHECKBOX, raw.FPDF_FORMFIELD_RADIOBUTTON)
CHOSEN = (raw.FPDF_FORMFIELD_COMBOBOX, raw.FPDF_FORMFIELD_LISTBOX)


def filled_in(page: pdfium.PdfPage, text: PageText, printed: list[Run]) -> Iterator[Run]:
    """Each value as a run at its field's position, so that it reads beside its printed label."""
    for number in range(raw.FPDFPage_GetAnnotCount(page)):
        annotation = raw.FPDFPage_GetAnnot(page, number)
        name, value = _entry(page.pdf.formenv, annotation)
        raw.FPDFAnnot_GetRect(annotation, rect := raw.FS_RECTF())
        raw.FPDFPage_CloseAnnot(annotation)
        if not (value := " ".join(value.split())):
            continue
        across, down = sorted([rect.left, rect.right]), sorted([rect.bottom, rect.top])
        run = Run(value, *text.box(across[0], down[0], across[1], down[1]), is_field=True)
        run.right = min(run.right, run.left + len(value) * LINE_HEIGHT / 2)
        beside = [each for each in printed if each.is_level_with(run)]
        before = [each for each in beside if each.left < run.left]
        if label := min(before or beside, key=run.gap_to, default=None):
            run.top, run.bottom, run.order = label.top, label.bottom, label.order
        else:
            run.bottom = min(run.bottom, run.top + LINE_HEIGHT)
        if name and not (before or (beside and value in ("[x]", "[ ]"))):
            run.text = f"{name}: {value}"
        yield run


def _entry(form: Any, annotation: Any) -> tuple[str, str]:
    """The field's name and its value."""
    subtype = raw.FPDFAnnot_GetSubtype(annotation)
    if raw.FPDFAnnot_GetFlags(annotation) & raw.FPDF_ANNOT_FLAG_HIDDEN:
        return "", ""
    if subtype in (raw.FPDF_ANNOT_FREETEXT, raw.FPDF_ANNOT_TEXT):
        note = _string(raw.FPDFAnnot_GetStringValue, annotation, b"Contents")
        return "", f"[Note: {note}]" if note and subtype == raw.FPDF_ANNOT_TEXT else note
    if subtype != raw.FPDF_ANNOT_WIDGET:
        return "", ""
    if not form or (kind := raw.FPDFAnnot_GetFormFieldType(form, annotation)) < 0:
        # Merging PDFs often keeps the fields and loses the form that lists them.
        name, value = (_string(raw.FPDFAnnot_GetStringValue, annotation, k) for k in (b"T", b"V"))
        return name, value
    name = _string(raw.FPDFAnnot_GetFormFieldAlternateName, form, annotation)
    name = name or _string(raw.FPDFAnnot_GetFormFieldName, form, annotation)
    if kind in TICKED:
        if kind == raw.FPDF_FORMFIELD_RADIOBUTTON:
            name += " " + _string(raw.FPDFAnnot_GetFormFieldExportValue, form, annotation)
        return name, "[x]" if raw.FPDFAnnot_IsChecked(form, annotation) else "[ ]"
    options = range(raw.FPDFAnnot_GetOptionCount(form, annotation) if kind in CHOSEN else 0)
    chosen = ", ".join(
        _string(raw.FPDFAnnot_GetOptionLabel, form, annotation, at)
        for at in options
        if raw.FPDFAnnot_IsOptionSelected(form, annotation, at)
    )
    return name, chosen or _string(raw.FPDFAnnot_GetFormFieldValue, form, annotation)


def _string(getter: Callable[..., int], *arguments: Any) -> str:
    buffer = ctypes.create_string_buffer(size := getter(*arguments, None, 0))
    getter(*arguments, ctypes.cast(buffer, ctypes.POINTER(raw.FPDF_WCHAR)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")
