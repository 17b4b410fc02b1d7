"""Images, PDFs and audio: which the vendors' APIs refuse, and what they count as in tokens."""

import base64
import functools
import io
import re

from aiohttp import web

from . import state

IMAGE_TYPES = {"image/jpeg", "image/png", "image/gif", "image/webp"}
MAX_IMAGE_BASE64 = 5 * 2**20
MAX_IMAGES = MAX_PAGES = 100
MAX_EDGE, MAX_EDGE_OF_MANY, MANY = 8000, 2000, 20
MAX_AUDIO_BYTES = 25 * 10**6
AUDIO_NAME = re.compile(r".*\.(flac|mp3|mp4|mpeg|mpga|m4a|ogg|wav|webm)")
TRANSCRIPT = "Please send my parcel to Oslo."
# Models with these in their names take only text.
TEXT_ONLY = ("llama", "blind")
ENCODED = re.compile(rb'(?:(?<=;base64,)|(?<="data":")|(?<="data": "))[A-Za-z0-9+/]{64,}+=*')
# For each type of part, the fields that it must have and those that it may have.
FIELDS = {
    "image": ({"source"}, {"cache_control"}),
    "document": ({"source"}, {"title", "cache_control"}),
    "image_url": ({"image_url"}, {"cache_control"}),
    "file": ({"file"}, {"cache_control"}),
    "input_image": ({"image_url", "detail"}, set()),
    "input_file": ({"filename", "file_data"}, set()),
}
ANTHROPIC, CHAT, RESPONSES = ("image", "document"), ("image_url", "file"), tuple(FIELDS)[4:]

routes = web.RouteTableDef()


def files_in(body):
    """Each file of a request to any of the APIs, as its part, its media type and its base64."""
    for message in body.get("messages") or body.get("input", []):
        for part in content if isinstance(content := message.get("content"), list) else []:
            if part["type"] in FIELDS:
                yield part, *_source_of(part)


def _source_of(part):
    match part:
        case {"source": {"type": "base64", "media_type": media_type, "data": data}}:
            return media_type, data
        case (
            {"type": "image_url", "image_url": {"url": url}}
            | {"type": "input_image", "image_url": str(url)}
            | {"file": {"filename": _, "file_data": url}}
            | {"file_data": url}
        ):
            head, _, data = url.partition(";base64,")
            return head.removeprefix("data:"), data
    return "", ""


@functools.lru_cache(32)
def measure(data):
    """The real media type, the size in pixels and the pages. The type is empty for bad data."""
    import pypdfium2
    from PIL import Image

    try:
        content = base64.b64decode(data, validate=True)
        if content.startswith(b"%PDF"):
            pdf = pypdfium2.PdfDocument(content)
            is_encrypted = pypdfium2.raw.FPDF_GetSecurityHandlerRevision(pdf) != -1
            return "" if is_encrypted else "application/pdf", (0, 0), len(pdf)
        (image := Image.open(io.BytesIO(content))).load()
        is_animated = getattr(image, "is_animated", False)
        return "" if is_animated else Image.MIME[image.format], image.size, 0
    except (ValueError, OSError, pypdfium2.PdfiumError):
        return "", (0, 0), 0


def problem(body, types):
    """`types` are the API's types of part for an image and for a PDF."""
    files = list(files_in(body))
    images = sum(part["type"] == types[0] for part, _, _ in files)
    if files and any(name in body["model"] for name in TEXT_ONLY):
        return "This model does not support image or file input."
    if images > MAX_IMAGES:
        return f"Too many images: {images} > {MAX_IMAGES}"
    for part, media_type, data in files:
        required, optional = FIELDS[part["type"]]
        if part["type"] not in types or not required <= set(part) <= {"type", *required, *optional}:
            return f"A field of a file's part is missing or unknown: {sorted(part)}"
        is_image, (real_type, size, _) = part["type"] == types[0], measure(data)
        allowed = IMAGE_TYPES if is_image else {"application/pdf"}
        if media_type not in allowed or media_type != real_type:
            return f"Could not process the image or PDF as {media_type!r}."
        if is_image and len(data) > MAX_IMAGE_BASE64:
            return "The image exceeds the 5 MB maximum."
        if max(size) > (MAX_EDGE_OF_MANY if images > MANY else MAX_EDGE):
            return "An image's dimensions exceed the allowed size."
    if sum(measure(data)[2] for _, _, data in files) > MAX_PAGES:
        return f"A maximum of {MAX_PAGES} PDF pages may be provided."
    return None


def as_counted(raw):
    """The request with four bytes, in place of each file, for each token that the file costs."""

    def filler(found):
        media_type, (width, height), pages = measure(found[0].decode())
        tokens = pages * 1500 + min(width * height // 750, 1600)
        return b"." * 4 * tokens if media_type else found[0]

    return ENCODED.sub(filler, raw) if b"base64" in raw else raw


@routes.post("/openai/v1/audio/transcriptions")
async def transcribe(request):
    form = await request.post()
    file = form.get("file")
    if not (form.get("model") and isinstance(file, web.FileField)):
        return web.json_response({"error": {"message": "Give model and file."}}, status=400)
    if not AUDIO_NAME.fullmatch(file.filename) or len(file.file.read()) > MAX_AUDIO_BYTES:
        return web.json_response({"error": {"message": "Invalid file."}}, status=400)
    if request.headers.get("Authorization") != "Bearer stand-in-openai-key":
        return web.json_response({"error": {"message": "Incorrect API key."}}, status=401)
    state.counts["transcriptions"] += 1
    return web.json_response({"text": TRANSCRIPT, "usage": {"type": "duration", "seconds": 30}})


@routes.route("*", "/picture")
async def picture(request):
    """For a tool that returns an image, from a server that does not say so."""
    from tests.support.files import image

    return web.Response(body=image(), content_type="application/octet-stream")
