"""Small PDF and Word files."""

import io

import docx

PICTURE = "q 600 0 0 800 0 0 cm BI /W 1 /H 1 /CS /G /BPC 8 ID x EI Q"
LOCK = f"/Encrypt << /Filter /Standard /V 1 /R 2 /P -4 /O <{'1' * 64}> /U <{'2' * 64}> >>"


def writing(text):
    return f"BT /F 12 Tf 72 700 Td ({text}) Tj ET"


def pdf(*pages, trailer="", widgets=()):
    """A PDF whose pages have these drawing commands, and these fields of a form."""
    font = "/F << /Type /Font /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >>"
    kids = " ".join(f"{3 + 2 * number} 0 R" for number in range(len(pages)))
    fields = " ".join(f"{3 + 2 * len(pages) + number} 0 R" for number in range(len(widgets)))
    form = f"/AcroForm << /Fields [{fields}] >>" if widgets else ""
    objects = [f"<< /Type /Catalog /Pages 2 0 R {form} >>"]
    objects += [f"<< /Type /Pages /Kids [{kids}] /Count {len(pages)} >>"]
    for commands in pages:
        objects += [
            f"<< /Type /Page /Parent 2 0 R /MediaBox [0 0 600 800] /Annots [{fields}] "
            f"/Resources << /Font << {font} >> >> /Contents {len(objects) + 2} 0 R >>",
            f"<< /Length {len(commands)} >>\nstream\n{commands}\nendstream",
        ]
    objects += widgets
    body, table = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, content in enumerate(objects, 1):
        table += f"{len(body):010} 00000 n \n"
        body += f"{number} 0 obj\n{content}\nendobj\n"
    end = f"trailer << /Root 1 0 R /Size {len(objects) + 1} {trailer} >>\nstartxref\n{len(body)}"
    return f"{body}{table}{end}\n%%EOF".encode("cp1252")


def word(heading, paragraph, rows):
    document, saved = docx.Document(), io.BytesIO()
    document.add_heading(heading)
    document.add_paragraph(paragraph)
    table = document.add_table(0, len(rows[0]))
    for row in rows:
        for cell, text in zip(table.add_row().cells, row, strict=True):
            cell.text = text
    document.save(saved)
    return saved.getvalue()
