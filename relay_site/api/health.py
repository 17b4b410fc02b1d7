"""Whether this process is alive."""

from django.http import HttpRequest, HttpResponse

from relay_site.api.formats import json_response


def health(request: HttpRequest) -> HttpResponse:
    return json_response({"status": "ok"})
