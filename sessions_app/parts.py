"""The typed parts that a user's message is made of: text, images and documents.

An image or a document refers to a stored file and never holds its bytes, so a transcript stays
cheap to load. In a transcript, each part is one JSON block of a message's content.
"""

from collections.abc import Iterable
from itertools import groupby
from typing import Self, cast

import msgspec
from msgspec.structs import replace

from sessions_app.lib.jsontext import Json

# Prose takes about this many bytes for each token. Budgets reserve money for denser text.
USUAL_BYTES_PER_TOKEN = 4
NOTICE_TOKENS = 60


class TextPart(msgspec.Struct, frozen=True, tag="text"):
    text: str

    @property
    def tokens(self) -> float:
        return len(self.text.encode()) / USUAL_BYTES_PER_TOKEN


class FilePart(msgspec.Struct, frozen=True):
    file_id: str
    name: str
    media_type: str
    tokens: int  # an estimate of what the file costs each time that a model reads it
    size: int = 0  # of the file as it was uploaded
    sent_bytes: int = 0  # of the images or the PDF that a model is sent

    @property
    def listing(self) -> Json:
        """The file as the API lists it."""
        id, name = self.file_id, self.name
        return {"id": id, "name": name, "media_type": self.media_type, "size": self.size}


class ImagePart(FilePart, frozen=True, tag="image"):
    images: int = 0  # A long image is sent as several.

    def unsent(self) -> Self:
        """The part for a model that is only told of the image."""
        return replace(self, tokens=NOTICE_TOKENS, sent_bytes=0, images=0)


class DocumentPart(FilePart, frozen=True, tag="document"):
    """A document, or audio. Without `pages`, a model is sent its text."""

    pages: int = 0
    text_tokens: int = 0

    def unsent(self) -> Self:
        """The part for a model that is sent the text, and not the PDF."""
        return replace(self, tokens=self.text_tokens or NOTICE_TOKENS, sent_bytes=0, pages=0)


Part = TextPart | ImagePart | DocumentPart
# Parts as JSON. A message that is only one text is a plain string, and any other is a list.
Content = str | list[Json]

FILE_TYPES = ("image", "document")


def parts_of(content: Content) -> list[Part]:
    return [TextPart(content)] if isinstance(content, str) else msgspec.convert(content, list[Part])


def content_of(parts: list[Part]) -> Content:
    """The reverse of `parts_of`."""
    return parts[0].text if len(parts) == 1 and isinstance(parts[0], TextPart) else blocks_of(parts)


def blocks_of(parts: list[Part]) -> list[Json]:
    return msgspec.to_builtins(parts)


def files_in(content: Content) -> list[ImagePart | DocumentPart]:
    """The files that a message of any kind refers to."""
    blocks = [] if isinstance(content, str) else [b for b in content if b["type"] in FILE_TYPES]
    return msgspec.convert(blocks, list[ImagePart | DocumentPart]) if blocks else []


def text_block(text: str) -> Json:
    return {"type": "text", "text": text}


def text_of(parts: list[Part]) -> str:
    """What the user wrote, without the files."""
    return "\n".join([part.text for part in parts if isinstance(part, TextPart)])


def joined(parts: Iterable[Part], separator: str) -> list[Part]:
    """The parts, with each run of neighbouring texts made into one text."""
    result: list[Part] = []
    for is_text, group in groupby(parts, lambda part: isinstance(part, TextPart)):
        if is_text:
            result.append(TextPart(separator.join(cast(TextPart, part).text for part in group)))
        else:
            result += group
    return result


def size_of(parts: list[Part]) -> int:
    """How many bytes of prose would cost as many tokens. Windows and budgets are sized in these."""
    return int(sum([part.tokens for part in parts]) * USUAL_BYTES_PER_TOKEN)


def size_of_files(blocks: list[Json]) -> int:
    """The same measure, for the files that a message's blocks refer to."""
    tokens = [block["tokens"] for block in blocks if block["type"] in FILE_TYPES]
    return sum(tokens) * USUAL_BYTES_PER_TOKEN


def with_files_named(blocks: list[Json]) -> list[Json]:
    """The blocks for a reader of text alone. A text that names each file takes the file's place."""
    return [
        text_block(f"[Attached {each['type']}: {each['name']}]")
        if each["type"] in FILE_TYPES
        else each
        for each in blocks
    ]


def summary_of(parts: list[Part]) -> str:
    """The message as a page shows it: its text, with a line that names each file."""
    return "\n".join(block["text"] for block in with_files_named(blocks_of(parts)))
