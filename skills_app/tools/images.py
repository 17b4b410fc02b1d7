"""Recognises the images that Relay can show a model, by their first bytes."""

import re

_START = re.compile(
    rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0\0\0\0|....ftypavi[fs]", re.DOTALL
)


def is_image(data: bytes) -> bool:
    return bool(_START.match(data))
