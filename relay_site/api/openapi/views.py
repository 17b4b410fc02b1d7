"""`/openapi.json`, and `/docs`, which shows it."""

import threading

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

_building = threading.Lock()  # drf-spectacular keeps its settings and state in globals


@require_safe
def openapi(request: HttpRequest) -> HttpResponse:
    with _building:
        from relay_site.api.openapi.document import document

        return HttpResponse(document(), content_type="application/json")


@require_safe
def docs(request: HttpRequest) -> HttpResponse:
    return render(request, "docs.html")
