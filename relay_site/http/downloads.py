"""Sends a stored file so that no browser runs it, whatever it holds."""

from django.db.models import QuerySet
from django.http import Http404, HttpRequest, HttpResponse
from django.utils.http import content_disposition_header

from runs_app.models import File, FileContent

_PAGES = ("text/html", "message/rfc822")  # A browser would open these as pages.


def content_url(file_id: str) -> str:
    return f"/v1/files/{file_id}/content"


def download(file: File, *, as_text: bool = False) -> HttpResponse:
    """With `as_text`, the text that was read from a document or transcribed from audio."""
    form = FileContent.Form.TEXT if as_text else FileContent.Form.ORIGINAL
    if not (content := file.contents.filter(form=form).first()):
        raise Http404
    # Only raster images have an image type. An SVG file is stored as text.
    media_type = "text/plain" if content.media_type in _PAGES else content.media_type
    is_shown = as_text or media_type.startswith("image/")
    headers = {
        "Content-Type": "text/plain; charset=utf-8" if as_text else media_type,
        "Content-Disposition": content_disposition_header(not is_shown, file.part.name),
        "Content-Security-Policy": "default-src 'none'; sandbox",
        "X-Content-Type-Options": "nosniff",
        "Cache-Control": "private, no-store",
    }
    return HttpResponse(bytes(content.data), headers=headers)


def download_for_page(request: HttpRequest, files: QuerySet[File]) -> HttpResponse:
    """Answers a link of `files/list.html`, if it names one of these files."""
    id = request.GET.get("id", "")
    if not (id.isidentifier() and (file := files.filter(pk=id).first())):
        raise Http404
    return download(file, as_text="text" in request.GET)
