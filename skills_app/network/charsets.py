"""Decodes a reply's body in the character set that it declares."""

import codecs
import re
from contextlib import suppress

import webencodings

# Python's codecs that are not character sets. Some raise, and some are very slow on long text.
_NOT_FOR_DOCUMENTS = {
    *("base64", "bz2", "hex", "idna", "punycode", "quopri", "rot-13", "undefined", "uu", "zlib"),
    *("raw-unicode-escape", "unicode-escape"),
}
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    b"<\0?\0": "utf-16-le",
    b"\0<\0?": "utf-16-be",
}
_DECLARATION = re.compile(
    rb"""<(?:\?xml\s[^<>]*?encoding|meta\s[^<>]*?charset)\s*=\s*["']?\s*([\w.:-]+)""", re.IGNORECASE
)


def decoded(body: bytes, charset: str | None) -> str:
    """A byte order mark decides first, then the header's `charset`, then the XML or HTML itself."""
    marked = next((name for mark, name in _MARKS.items() if body.startswith(mark)), "")
    codec = marked or _codec_for(charset or "") or _declared_in(body[:4096]) or "utf-8"
    return body.decode(codec, errors="replace")


def _declared_in(start: bytes) -> str:
    found = _DECLARATION.search(start) if start.lstrip().startswith(b"<") else None
    codec = _codec_for(found[1].decode()) if found else ""
    return "" if codec.startswith(("utf-16", "utf-32")) else codec  # It was just read as ASCII.


def _codec_for(charset: str) -> str:
    """Empty for a charset that does not exist (utf8mb4) or is not for text (hex)."""
    with suppress(LookupError, ValueError):
        # As in browsers, a name such as ISO-8859-1 stands for the larger set that servers mean.
        known = webencodings.lookup(charset)
        name = codecs.lookup(known.codec_info.name if known else charset).name
        if name not in _NOT_FOR_DOCUMENTS:
            return name
    return ""
