"""Times an upload, the turn that attaches it and the 20th turn after, on a running server.

The stand-in model answers at once. It decodes each file, and its own time is in the figures.
"""

import io
import random
import statistics
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from PIL import Image

from tests.conftest import Installation, StandIn
from tests.support.files import pdf, upload

SESSIONS = 5


def photo(width: int, height: int, quality: int) -> bytes:
    noise = random.Random(0).randbytes(width * height * 3 // 16)
    image = Image.frombytes("RGB", (width // 4, height // 4), noise).resize((width, height))
    image.save(data := io.BytesIO(), "JPEG", quality=quality)
    return data.getvalue()


def timed(work: Callable[[], Any]) -> tuple[Any, float]:
    began = time.perf_counter()
    return work(), (time.perf_counter() - began) * 1000


def one_session(client: Any, session: str, data: bytes) -> tuple[float, float, float]:
    id, uploading = timed(partial(upload, client, data)) if data else (None, 0)
    _, first = timed(partial(client.say, "Look.", session, attachments=[id] if id else []))
    later = [timed(partial(client.say, "Go on.", session))[1] for _ in range(20)]
    return uploading, first, later[-1]


def main() -> None:
    files = {
        "no file": b"",
        "small photo": photo(640, 480, 75),
        "phone photo": photo(4032, 3024, 84),
        "PDF": pdf().replace(b"trailer", b"%" + b"x" * 5 * 10**6 + b"\ntrailer"),
    }
    with (
        tempfile.TemporaryDirectory() as folder,
        StandIn() as stand_in,
        Installation(Path(folder), stand_in).migrate(Path(folder)) as site,
        site.orm(),
    ):
        client = site.tenant(site.server().start()).chat
        client.say("Warm up.")
        print(f"{'Median ms':24} {'upload':>8} {'its turn':>8} {'20th after':>11}")
        for name, data in files.items():
            times = [one_session(client, f"{name} {at}", data) for at in range(SESSIONS)]
            uploading, first, last = map(statistics.median, zip(*times, strict=True))
            print(f"{name:12} {len(data) // 1000:8,} kB {uploading:8.0f} {first:8.0f} {last:11.0f}")


if __name__ == "__main__":
    main()
