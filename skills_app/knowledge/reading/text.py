"""Turning bytes into text, in whatever encoding they were saved."""

import re

import chardet

from skills_app.knowledge.reading import Unreadable

WESTERN = "cp1252"
WESTERN_SHARE = 0.6  # Of the best guess's confidence. With that much, Western text is assumed.
MIN_CONFIDENCE = 0.05
# The code pages of Windows, and the Western ones of DOS and the Mac, which Excel still offers.
USUAL = [*(f"cp{n}" for n in (*range(1250, 1259), 874, 932, 949, 850)), "gbk", "big5", "mac_roman"]

# What terminals and DOS leave in text: the start of a colour code, a bell, a backspace, Ctrl-Z.
_TERMINAL_CODES = re.compile(rb"\x1b(?=[\[\]])|[\x07\x08\x1a]")
# Signs as Windows saves them. chardet would take each for a one-letter word of some other script.
_SIGNS = re.compile(
    rb"(?<![\x80-\xff])(?:"
    rb"[\x85\x91-\x97]"  # Quotes, dashes, the bullet and the ellipsis.
    rb"|(?<![A-Za-z])[\xb0\xb5]"  # The signs that begin a unit, such as degrees.
    rb"|[\x99\xae\xb2\xb3](?![A-Za-z])(?<![A-Za-z]{3}\xb3)"  # Trade marks and powers.
    rb"|(?<![A-Za-z])[\x80\xa0-\xbe\xd7](?![A-Za-z])"  # Currencies, fractions and the like.
    rb")(?![\x80-\xff])"
)


def decoded(data: bytes) -> str:
    return data.decode(_encoding_of(_TERMINAL_CODES.sub(b" ", data)), errors="replace")


def _encoding_of(data: bytes) -> str:
    guess = chardet.detect(data, max_bytes=len(data) or 1)
    if not (encoding := guess["encoding"]):
        raise Unreadable("The file is not text, though its name says so.")
    if data.isascii() or encoding.lower().startswith("utf"):
        return encoding
    if (words := _SIGNS.sub(b" ", data)).isascii():
        return WESTERN
    return encoding if guess["confidence"] >= MIN_CONFIDENCE else _usual_encoding_of(words)


def _usual_encoding_of(words: bytes) -> str:
    """A few accents fit many encodings, so the usual ones go first, and Western first of all."""
    guesses = chardet.detect_all(
        words, ignore_threshold=True, max_bytes=len(words), include_encodings=USUAL
    )
    as_western, least = words.decode(WESTERN, "replace"), WESTERN_SHARE * guesses[0]["confidence"]
    close = [each["encoding"] or WESTERN for each in guesses if each["confidence"] >= least]
    is_western = any(words.decode(name, "replace") == as_western for name in close)
    return WESTERN if is_western else close[0]
