"""The jobs that run in the sandbox. A file's first bytes decide what it is, and never its name."""

import re
from collections.abc import Callable

from runs_app.files.inspection import Findings, documents, images
from skills_app.knowledge.reading import Unreadable
from skills_app.tools.images import is_image

_OTHER_IMAGE = re.compile(rb"....ftyp(hei[cxms]|hev[cx]|m[is]f1)|II\*\0|MM\0\*", re.DOTALL)
_AUDIO = {
    "audio/wav": rb"RIFF....WAVE",
    "audio/mpeg": rb"ID3[\2-\4]|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "audio/ogg": rb"OggS\0",
    "audio/flac": rb"fLaC[\0\x80]",
    "audio/mp4": rb"\0...ftyp(M4A |mp4[12]|iso[m2-6])",
    "audio/webm": rb"\x1a\x45\xdf\xa3",
}


def inspect_file(data: bytes) -> Findings:
    return _explained(lambda: _findings(data))


def inspect_image(data: bytes) -> Findings:
    return _explained(lambda: images.findings(data))


def _explained(inspect: Callable[[], Findings]) -> Findings:
    try:
        return inspect()
    except Unreadable as error:
        return Findings(error=str(error))
    except (MemoryError, RecursionError):
        return Findings(error="The file is too large or too complex to be read.")
    except Exception:
        return Findings(error="The file is damaged.")


def _findings(data: bytes) -> Findings:
    if is_image(data):
        return images.findings(data)
    if _OTHER_IMAGE.match(data):
        raise Unreadable(
            "HEIC and TIFF images are not supported. "
            "Save the picture as JPEG or PNG, or send a screenshot of it."
        )
    for media_type, start in _AUDIO.items():
        if re.match(start, data, re.DOTALL):
            return Findings(media_type)
    return documents.findings(data)
