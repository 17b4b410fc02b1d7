"""What a model is told of an HTTP reply: its body, and the headers that it needs to page."""

import codecs
import re
from contextlib import suppress
from email.message import Message
from typing import Any

from yarl import URL

from sessions_app.lib.jsontext import Json
from skills_app.knowledge.file_text import text_of
from skills_app.knowledge.reading import FORMATS, Unreadable, suffix_of
from skills_app.network.fetch import Reply, Request
from skills_app.tools.base import Call
from skills_app.tools.images import is_image
from skills_app.tools.results import value_of

MAX_FILE_BYTES = 20 * 2**20
MAX_READING_SECONDS = 20
MAX_HEADERS = 12
MAX_HEADER_CHARACTERS = 4000

_OFFICE = "application/vnd.openxmlformats-officedocument"
_DOCUMENTS = {
    "application/pdf": ".pdf",
    f"{_OFFICE}.wordprocessingml.document": ".docx",
    f"{_OFFICE}.spreadsheetml.sheet": ".xlsx",
    f"{_OFFICE}.presentationml.presentation": ".pptx",
    "message/rfc822": ".eml",
}
_ADDRESS = re.compile(r"((content|operation)-)?location")
_SHOWN = re.compile(
    rf"{_ADDRESS.pattern}|link|retry-after|content-range|(x-)?([a-z]+-)?("
    r"total(-?(count|pages?|results|items|records|entries|elements))?|(result|item|record)s?-count"
    r"|((next|prev|previous|per|current|last)-?)?page(-?(count|size|number|token))?"
    r"|next(-?(cursor|token|offset|range|link))?|cursor|continuation(-?token)?|has-?(more|next.*)"
    r"|(pagination|paging)(-.*)?)"
)
_LINK = re.compile(r"<([^<>]*)>([^<]*)")
_IS_NEXT = re.compile(r"""\brel\s*=\s*("[^"]*\b)?next\b""", re.IGNORECASE)
_CREDENTIAL = re.compile(r"(access|auth|private|api)[_-]?(token|key)|client_secret", re.IGNORECASE)
_CONTROL = re.compile(rb"[\0-\x08\x0e-\x1a\x1c-\x1f]")
_UTF_16 = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


async def body_of(reply: Reply, call: Call) -> Any:
    """JSON as its value, a text or a document as text, and any other file as a description."""
    suffix = _suffix_of(reply)
    if not (suffix or is_image(reply.body)) and _is_text(reply):
        return value_of(reply.text)
    file = {"media_type": reply.media_type or "unknown", "bytes": len(reply.body)}
    if not reply.is_whole:
        note = f"The reply is a file of over {len(reply.body) // 2**20} MiB, too large to be read."
        return {"media_type": file["media_type"], "note": note}
    if is_image(reply.body) and reply.status < 300:
        call.images.append(reply.body)
        return file
    if not suffix:
        return file | {"note": "The reply is a binary file, which cannot be shown as text."}
    try:
        name = f"reply{suffix}"
        return await text_of(call.tenant.pk, name, reply.body, seconds=MAX_READING_SECONDS)
    except Unreadable as error:  # The call itself has succeeded.
        return file | {"note": f"The reply is a document that could not be read. {error}"}


def _suffix_of(reply: Reply) -> str:
    """The kind of document that the body is, if any. Servers often send them with no exact type."""
    if reply.body.startswith(b"%PDF-"):
        return ".pdf"
    if reply.media_type in _DOCUMENTS or not reply.body.startswith(b"PK\3\4"):
        suffix = _DOCUMENTS.get(reply.media_type, "")
    else:
        disposition = Message()
        disposition["Content-Disposition"] = reply.headers.get("Content-Disposition", "")
        suffix = suffix_of(disposition.get_filename() or reply.url.name)
    return suffix if suffix in FORMATS and suffix in _DOCUMENTS.values() else ""


def _is_text(reply: Reply) -> bool:
    if reply.has_text_type or reply.body.startswith(_UTF_16):
        return True
    is_media = reply.media_type.startswith(("image/", "audio/", "video/", "font/"))
    start = reply.body[:4096]
    is_legible = reply.charset or start.decode(errors="replace").count("\ufffd") <= len(start) / 8
    return bool(is_legible and not is_media and not _CONTROL.search(start))


def headers_of(reply: Reply, request: Request) -> Json:
    """The headers about pages, totals, new resources and waiting, with no credentials in URLs.

    `next_page` holds the query parameters in which the link to the next page differs from the
    request, decoded, so that a model can pass them to the same tool.
    """
    shown: Json = {}
    names = dict.fromkeys(name.lower() for name in reply.headers)
    for name in [*filter(_SHOWN.fullmatch, names)][:MAX_HEADERS]:
        value = ", ".join(reply.headers.getall(name))
        if len(value) > MAX_HEADER_CHARACTERS:
            continue  # A part of a cursor or of a secret is of no use.
        if name == "link":
            links = [(_public(url, request), rest) for url, rest in _LINK.findall(value)]
            value = "".join(f"<{url}>{rest}" for url, rest in links)
            if following := next((url for url, rest in links if _IS_NEXT.search(rest)), None):
                shown["next_page"] = _changed_parameters(following, request.url)
        elif _ADDRESS.fullmatch(name) or "://" in value:
            value = str(_public(value, request))
        shown[name] = value
    return {name: value for name, value in shown.items() if value}


def _public(address: str, request: Request) -> URL:
    with suppress(ValueError, IndexError):  # yarl raises the second for some broken hosts.
        url = URL(address, encoded=True)
        secret = [n for n in url.query if n in request.secret_query or _CREDENTIAL.fullmatch(n)]
        return (url.with_user(None) if url.absolute else url).without_query_params(*secret)
    return URL()


def _changed_parameters(following: URL, sent: URL) -> Json:
    values = {name: following.query.getall(name) for name in following.query}
    changed = {name: each for name, each in values.items() if each != sent.query.getall(name, [])}
    return {name: each if each[1:] else each[0] for name, each in changed.items()}
