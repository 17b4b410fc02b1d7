"""Emails: who wrote to whom, the body, and the attachments of the kinds that Relay reads."""

import codecs
import email
import email.policy
import mimetypes
import re
from collections.abc import Iterator
from typing import Any

import webencodings
from msgspec.structs import replace

from skills_app.knowledge.reading import FORMATS, Section, Unreadable, contents, html, suffix_of
from skills_app.knowledge.reading.text import decoded

HEADERS = ("From", "To", "Cc", "Date", "Subject")
MAX_NESTING = 20
MAX_PLACE = 150
ATTACHMENTS = "attachments that Relay cannot read"

_SOFT_BREAK = re.compile(r"(?<!^--) \r?\n(?![>\r\n]) ?", re.MULTILINE)


def sections(data: bytes) -> Iterator[Section]:
    return _message(_parsed(data), 0)


def _parsed(data: bytes) -> Any:
    # An email is ASCII around its parts, unless an editor saved it again as Unicode.
    if data.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        data = decoded(data).encode()
    return email.message_from_bytes(data.lstrip(), policy=email.policy.default)


def _message(message: Any, depth: int) -> Iterator[Section]:
    subject = next(_headers(message, "Subject"), "")[:MAX_PLACE]
    lines = [f"{name}: {value}" for name in HEADERS for value in _headers(message, name)]
    yield Section("\n".join(lines), subject)
    yield from _under(subject, _part(message, depth))


def _headers(message: Any, name: str) -> Iterator[str]:
    """Some programs write a header in their own code page, and do not say which that is."""
    for key, value in message.raw_items():
        if key.lower() == name.lower():
            text = value if value.isascii() else decoded(value.encode(errors="surrogateescape"))
            yield str(message.policy.header_fetch_parse(key, text))


def _part(part: Any, depth: int) -> Iterator[Section]:
    if depth > MAX_NESTING:
        raise Unreadable(f"The email's parts are nested over {MAX_NESTING} levels deep.")
    kind = part.get_content_type()
    if kind in ("multipart/encrypted", "application/pkcs7-mime", "application/x-pkcs7-mime"):
        raise Unreadable("The email is encrypted, or sealed with S/MIME. Save a plain copy.")
    if not part.is_multipart():
        yield from _content(part, depth)
    elif kind == "multipart/alternative":
        # The HTML version keeps its tables, and the plain one is often only a pointer to it.
        versions = [list(_part(each, depth + 1)) for each in sorted(part.get_payload(), key=_rank)]
        yield from next((each for each in versions if any(s.text.strip() for s in each)), [])
    else:
        for each in part.get_payload():
            yield from (_message if kind.startswith("message/") else _part)(each, depth + 1)


def _rank(part: Any) -> int:
    return 0 if part.is_multipart() else {"html": 0, "plain": 1}.get(part.get_content_subtype(), 2)


def _content(part: Any, depth: int) -> Iterator[Section]:
    data, kind, name = part.get_payload(decode=True), part.get_content_type(), part.get_filename()
    is_text = part.get_content_maintype() in ("text", "multipart")
    if is_text and suffix_of(name or "") not in FORMATS:
        text = _text_of(part, data)
        found = html.rendered(text) if kind == "text/html" else iter([Section(text)])
        return _under(name or "", found)
    name = (name or f"attachment{mimetypes.guess_extension(kind) or ''}")[-MAX_PLACE:]
    if suffix_of(name) == ".eml":
        return _under(name, _message(_parsed(data), depth + 1))
    return _attachment(name, data)


def _text_of(part: Any, data: bytes) -> str:
    # Programs declare ASCII by default, whatever they go on to write.
    charset = part.get_content_charset("")
    declared = None if "ascii" in charset else webencodings.lookup(charset)
    text = declared.codec_info.decode(data, "replace")[0] if declared else decoded(data)
    if str(part.get_param("format")).lower() != "flowed":
        return text
    # A space at the end of a line means that it goes on, perhaps within a word (RFC 3676).
    is_added = str(part.get_param("delsp")).lower() == "yes"
    return _SOFT_BREAK.sub("" if is_added else " ", text)


def _attachment(name: str, data: bytes) -> Iterator[Section]:
    """An attachment that cannot be read is left out, and does not fail the email."""
    try:
        with contents.explained():
            return _under(name, iter(list(contents.sections(name, data))))
    except Unreadable as error:
        reason = f" ({error})" if suffix_of(name) in FORMATS else ""
        return iter([Section("", name + reason, left_out=ATTACHMENTS)])


def _under(place: str, found: Iterator[Section]) -> Iterator[Section]:
    for each in found:
        yield replace(each, place=" > ".join(filter(None, [place, each.place])))
