"""Images and documents with bytes changed, repeated or cut, uploaded or sent inline.

Each must be refused with a reason, or reach the model in a form that it takes.
"""

import random
from collections.abc import Iterator
from functools import partial

from tests.support.client import Client
from tests.support.files import audio, data_url, image, post_file
from tests.support.tenant import Tenant

from . import documents
from .mangling import MIB, ODD_TEXTS, broken
from .replies import outcome_of
from .watch import Case

SAMPLES = [
    *(image(format=format) for format in ("PNG", "JPEG", "GIF", "WEBP", "BMP", "AVIF")),
    image(mode="RGBA", colour=(255, 255, 255, 128)),
    image(mode="I;16", colour=40_000),
    image(format="JPEG", mode="CMYK"),
    image(size=(300, 4000)),
    audio(),
    *documents.SAMPLES.values(),
]


def cases(tenant: Tenant, dice: random.Random, count: int) -> Iterator[Case]:
    yield partial(upload, tenant.chat, b"x" * (20 * MIB + 1), "a.txt", "body_too_large")
    for _ in range(count):
        data = documents.changed(dice.choice(SAMPLES), dice)
        if dice.random() < 0.7:
            yield partial(upload, tenant.chat, data, ascii(dice.choice(ODD_TEXTS))[:200])
        else:
            url = data_url(data).encode()
            yield partial(send_inline, tenant.chat, dice.choice([url, broken(url, dice)]))


def upload(client: Client, data: bytes, name: str, expected: str | None = None) -> str:
    if (outcome := outcome_of(reply := post_file(client, data, name), expected)) != "accepted":
        return outcome
    id = reply.json()["id"]
    return outcome_of(client.send("Read it.", id, attachments=[id]))


def send_inline(client: Client, url: bytes) -> str:
    part = {"type": "image_url", "image_url": {"url": url.decode("latin-1")}}
    body = {"model": "helper", "messages": [{"role": "user", "content": [part]}]}
    return outcome_of(client.post("/v1/chat/completions", body))
