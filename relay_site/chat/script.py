"""`/relay-chat.js`, which a page on any origin may load."""

import functools
import gzip
import hashlib
from pathlib import Path

from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import etag, require_safe

BUNDLE = Path(__file__).parent / "bundle" / "relay-chat.js"
HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Cache-Control": "public, max-age=300",
    "Content-Type": "text/javascript; charset=utf-8",
    "Cross-Origin-Resource-Policy": "cross-origin",
    "Vary": "Accept-Encoding",
}


@functools.cache
def _body(encoding: str) -> bytes:
    source = BUNDLE.read_bytes()
    return gzip.compress(source, mtime=0) if encoding else source


def _encoding_for(request: HttpRequest) -> str:
    return "gzip" if "gzip" in request.headers.get("Accept-Encoding", "") else ""


@require_safe
@etag(lambda request: hashlib.sha256(_body(_encoding_for(request))).hexdigest()[:32])
def _content(request: HttpRequest) -> HttpResponse:
    encoding = _encoding_for(request)
    return HttpResponse(_body(encoding), headers={"Content-Encoding": encoding} if encoding else {})


def script(request: HttpRequest) -> HttpResponse:
    response = _content(request)
    for name, value in HEADERS.items():  # A 304 needs them too.
        response[name] = value
    return response
