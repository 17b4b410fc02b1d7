"""Reads the content of a client's message, in OpenAI's and `useChat`'s formats, and its files.

A client's JSON must never go to `parts_of`, which would trust the file ids and token counts in it.
"""

import binascii
import io
import re
from dataclasses import dataclass, field
from functools import partial
from typing import IO, Any
from urllib.parse import unquote_to_bytes

from relay_site.http.formats import JsonParser
from relay_site.server.connections.bodies import MAX_BODY_BYTES
from runs_app.files import service, uploads
from runs_app.files.inspection import MAX_IMAGES
from sessions_app.auth.callers import Caller
from sessions_app.errors import RelayError, invalid
from sessions_app.lib.suspension import result_of
from sessions_app.parts import Part, TextPart, joined

_FILE_VALUE = re.compile(rb'"(?:url|image_url|data|file_data)"\s*+:\s*+"')
_OWN_URL = re.compile(r"(?:https?://[^/]+)?/v1/files/(file_[0-9a-f]{32})(?:/content)?")
_DATA_URL = re.compile(r"data:[^,]{0,1000},", re.IGNORECASE)


class JsonWithFiles(JsonParser):
    """Only files may take a body past the usual limit. That is checked before it is parsed."""

    def parse(self, stream: IO[bytes], media_type: Any = None, parser_context: Any = None) -> Any:
        body, at, left = stream.read(), 0, MAX_BODY_BYTES
        while len(body) - at > left:
            found = _FILE_VALUE.search(body, at, at + left)
            if not found or (end := body.find(b'"', found.end())) < 0:
                limit = f"{MAX_BODY_BYTES // 2**20} MiB"
                raise RelayError("body_too_large", f"Without its files, the body is over {limit}.")
            at, left = end, left - (found.end() - at)
        return super().parse(io.BytesIO(body))


@dataclass(frozen=True)
class InlineFile:
    name: str
    encoded: str = field(repr=False)  # a data URL, or plain base64

    def read(self) -> bytes:
        head = _DATA_URL.match(self.encoded)
        data = self.encoded[head.end() :] if head else self.encoded
        try:
            if head and not head[0].lower().endswith(";base64,"):
                if len(data) > MAX_BODY_BYTES:  # Decoding much of this takes long.
                    raise ValueError
                return unquote_to_bytes(data)
            return binascii.a2b_base64(data.replace("\n", ""), strict_mode=True)
        except ValueError:
            raise invalid("messages", "A file's data is not valid base64.") from None


@dataclass(frozen=True)
class StoredFile:
    id: str


Given = TextPart | InlineFile | StoredFile


def given_in(content: Any) -> list[Given]:
    """Takes a string or a list of typed objects. Raises ValueError for what it does not know."""
    items = content if isinstance(content, list) else [{"type": "text", "text": content}]
    given = list(map(_given, items))
    return given if is_blank(given) else _tidied(given)


def _tidied(given: list[Any]) -> list[Any]:
    """Neighbouring texts become one. Model APIs refuse a blank text, even beside a file."""
    parts = joined(given, "\n")
    return [each for each in parts if not isinstance(each, TextPart) or each.text.strip()]


def _given(item: Any) -> Given:
    match item:
        case {"type": "text", "text": str(text)}:
            return TextPart(text)
        case {"type": "image_url", "image_url": {"url": str(url)} | str(url)}:
            return _at(url, "image")
        case {"type": "input_audio", "input_audio": {"data": str(data)}}:
            return InlineFile("audio", data)
        case {"type": "file", "file": {"file_data": str(data)} as file}:
            name = str(file.get("filename") or "file")
            return _at(data, name) if ":" in data[:10] else InlineFile(name, data)
        case {"type": "file", "file": {"file_id": str(id)}}:
            return StoredFile(id[:100])
        case {"type": "file", "url": str(url)}:
            return _at(url, str(item.get("filename") or "file"))
    raise ValueError("Give a text, or parts of type text, image_url, file or input_audio.")


def _at(url: str, name: str) -> InlineFile | StoredFile:
    if _DATA_URL.match(url):
        return InlineFile(name, url)
    if own := _OWN_URL.fullmatch(url):
        return StoredFile(own[1])
    raise ValueError(
        "Relay does not fetch files from URLs. Send a data URL, or upload the file to /v1/files."
    )


def is_blank(given: list[Given]) -> bool:
    return all(isinstance(each, TextPart) and not each.text.strip() for each in given)


def stored(caller: Caller, user_id: str, messages: list[list[Given]]) -> list[list[Part]]:
    """The parts of each message. Call it in a view, which runs again once new files are stored."""
    files = [each for given in messages for each in given if not isinstance(each, TextPart)]
    if len(files) > MAX_IMAGES:
        raise invalid("messages", f"A request has at most {MAX_IMAGES} files.")
    ids = [each.id for each in files if isinstance(each, StoredFile)]
    parts: dict[Given, Part] = dict(
        zip(map(StoredFile, ids), service.parts_for(caller, ids), strict=True)
    )
    if inline := [each for each in files if isinstance(each, InlineFile)]:
        work = partial(_upload, service.owner_for(caller, user_id), inline)
        parts |= zip(inline, result_of("inline files", work), strict=True)
    return [[e if isinstance(e, TextPart) else parts[e] for e in given] for given in messages]


async def _upload(owner: uploads.Owner, files: list[InlineFile]) -> list[Part]:
    return [(await uploads.upload(owner, each.name, each.read, reuse=True)).part for each in files]
