"""Documents of each kind, with bytes changed, repeated or cut. Each must be read or refused."""

import io
import random
import zipfile
from collections.abc import Iterator
from functools import partial

from tests.support import office
from tests.support.client import ok
from tests.support.documents import pdf, word, writing
from tests.support.library import Library
from tests.support.tenant import Tenant

from .watch import Case

GRID = "70 660 200 60 re 170 660 m 170 720 l 70 690 m 270 690 l S"
CELLS = "BT /F 12 Tf 80 670 Td (Team) Tj 100 0 Td (40) Tj 0 30 Td (Fee) Tj ET"
SAMPLES = {
    "a.pdf": pdf(f"{GRID} {writing('Plan')} {CELLS}", f"{writing('Plan')} {CELLS}"),
    "a.docx": word("Fees", "Pay monthly.", [("Plan", "Fee"), ("Team", "40")]),
    "a.xlsx": office.xlsx({"S": office.sheet(["Plan", "Fee"], ["Team", 40], merged=["A2:A3"])}),
    "a.pptx": office.pptx(office.shape("Fees", "title"), notes="Pay monthly."),
    "a.html": b"<table><tr><th colspan=2>Fee<tr><td rowspan=2>Team<td><ol start=3><li>40</table>",
    "a.json": b'{"plans": [{"name": "Team", "fee": 40.5}, null]}',
    "a.eml": b"Subject: =?utf-8?q?Fees?=\nContent-Type: multipart/mixed; boundary=b\n\n"
    b"--b\nContent-Type: text/html; charset=utf-8\n\n<p>Pay monthly.\n--b--\n",
}


def cases(tenant: Tenant, dice: random.Random, count: int) -> Iterator[Case]:
    library = Library(tenant)
    for number in range(count):
        name = dice.choice(list(SAMPLES))
        yield partial(read, library, f"{number}{name}", changed(SAMPLES[name], dice))


def changed(data: bytes, dice: random.Random) -> bytes:
    if data.startswith(b"PK"):
        archive = zipfile.ZipFile(io.BytesIO(data))
        parts = {name: archive.read(name) for name in archive.namelist()}
        name = dice.choice(list(parts))
        return office.zipped(parts | {name: changed(parts[name], dice)})
    start = dice.randrange(1, len(data))
    end = start + dice.randrange(1, 30)
    middle = dice.choice([b"", b"0", b"-1", b"9" * 12, dice.randbytes(3), data[start:end] * 300])
    return data[:start] + middle + data[end:]


def read(library: Library, name: str, data: bytes) -> str:
    document = library.settled(ok(library.send(name, data), 201), ("indexing", "ready", "failed"))
    # These two messages mean that a reader failed in a way that it does not expect.
    error = document["error"] or ""
    assert "reading it raised" not in error and "ended early" not in error, error
    return "refused" if document["status"] == "failed" else "accepted"
