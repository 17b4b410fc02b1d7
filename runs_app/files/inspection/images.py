"""Turns an image upright, scales it to what models read, and cuts a long one into slices."""

import io
import math
from typing import TYPE_CHECKING

from runs_app.files.inspection import Findings, Picture
from skills_app.knowledge.reading import Unreadable

if TYPE_CHECKING:
    from PIL.Image import Image

FORMATS = ("PNG", "JPEG", "GIF", "WEBP", "BMP", "AVIF")
MAX_PIXELS = 50_000_000  # as decoded, which for a JPEG may be at an eighth of its width
MAX_EDGE = 1568
MAX_PICTURE_BYTES = 2**20
PIXELS_PER_TOKEN = 750
MIN_TOKENS = 255
# An image with a longer shape is sliced, because its text would be too small if it were scaled.
MAX_ASPECT = 2.5
SLICE_WIDTH = 1024
SLICE_OVERLAP = 64  # so that each line of text is whole in one slice
MAX_SLICES = 20

_TOO_LARGE = f"The image has over {MAX_PIXELS // 10**6} million pixels. Scale it down."


def findings(data: bytes) -> Findings:
    import PIL.Image
    from PIL import ImageOps

    PIL.Image.MAX_IMAGE_PIXELS = None  # The limit is applied below, before any pixel is decoded.
    source = PIL.Image.open(io.BytesIO(data), formats=FORMATS)
    format, size = "JPEG" if source.format == "MPO" else str(source.format), source.size
    scale = _scale_for(*size)
    source.draft(None, (math.ceil(size[0] * scale), math.ceil(size[1] * scale)))
    if source.width * source.height > MAX_PIXELS:
        raise Unreadable(_TOO_LARGE)
    source.load()
    media_type = f"image/{format.lower()}"
    if max(size) <= MAX_EDGE and len(data) <= MAX_PICTURE_BYTES and _is_plain(source):
        return Findings(media_type, [Picture(media_type, data, _tokens_of(source))])
    ImageOps.exif_transpose(source, in_place=True)
    image = _opaque(source)
    if (scale := _scale_for(*image.size)) < 1:
        width, height = (max(round(edge * scale), 1) for edge in image.size)
        image = image.resize((width, height), PIL.Image.Resampling.LANCZOS, reducing_gap=3)
    image.info.clear()
    return Findings(media_type, [_picture(each, format == "JPEG") for each in _slices(image)])


def _is_plain(image: "Image") -> bool:
    """Whether it can be sent as it is. Metadata may turn an image, or say where it was taken."""
    return (
        image.format in ("PNG", "JPEG", "WEBP")
        and image.mode in ("RGB", "L", "P")
        and not (image.has_transparency_data or getattr(image, "is_animated", False))
        and not (image.getexif() or "xmp" in image.info)
    )


def _scale_for(width: int, height: int) -> float:
    short, long = sorted((width, height))
    if long <= short * MAX_ASPECT:
        return min(MAX_EDGE / long, 1)
    return min(SLICE_WIDTH / short, MAX_SLICES * (MAX_EDGE - SLICE_OVERLAP) / long, 1)


def _opaque(image: "Image") -> "Image":
    """In RGB. What is transparent turns white, or dark if the rest of the image is nearly white."""
    import PIL.Image
    from PIL import ImageStat

    if image.mode.startswith("I"):  # Converting would clip its 16 bits, and not scale them.
        image = image.point(lambda value: value / 256)
    if not image.has_transparency_data:
        return image.convert("RGB")
    image = image.convert("RGBA")
    alpha = image.getchannel("A")
    is_light = alpha.getbbox() and ImageStat.Stat(image.convert("L"), alpha).mean[0] > 240
    background = PIL.Image.new("RGB", image.size, "#333" if is_light else "white")
    background.paste(image, mask=alpha)
    return background


def _slices(image: "Image") -> list["Image"]:
    if (long := max(image.size)) <= MAX_EDGE:
        return [image]
    count = math.ceil((long - SLICE_OVERLAP) / (MAX_EDGE - SLICE_OVERLAP))
    step = math.ceil((long - SLICE_OVERLAP) / count)
    spans = [(at * step, min((at + 1) * step + SLICE_OVERLAP, long)) for at in range(count)]
    if image.height > image.width:
        return [image.crop((0, start, image.width, end)) for start, end in spans]
    return [image.crop((start, 0, end, image.height)) for start, end in spans]


def _picture(image: "Image", is_photo: bool) -> Picture:
    """PNG keeps text sharp, so it is tried first for anything but a photo."""
    attempts = [("PNG", 0), ("JPEG", 85), ("JPEG", 50), ("JPEG", 20)]
    for format, quality in attempts[is_photo:]:
        image.save(encoded := io.BytesIO(), format, quality=quality)
        if encoded.tell() <= MAX_PICTURE_BYTES:
            break
    return Picture(f"image/{format.lower()}", encoded.getvalue(), _tokens_of(image))


def _tokens_of(image: "Image") -> int:
    return max(image.width * image.height // PIXELS_PER_TOKEN, MIN_TOKENS)
