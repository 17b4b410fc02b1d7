"""The API reads and writes JSON, whatever the request's headers say."""

from typing import IO, Any

from django.http import HttpResponse
from rest_framework.negotiation import BaseContentNegotiation
from rest_framework.parsers import BaseParser
from rest_framework.renderers import JSONRenderer
from rest_framework.utils.encoders import JSONEncoder

from sessions_app.errors import invalid
from sessions_app.lib import jsontext


class JsonParser(BaseParser):
    media_type = "application/json"

    def parse(self, stream: IO[bytes], media_type: Any = None, parser_context: Any = None) -> Any:
        try:
            value = jsontext.parse(data := stream.read())
        except ValueError as error:
            raise invalid("body", f"This is not valid JSON: {error}.") from None
        if not isinstance(value, dict):
            raise invalid("body", "This must be a JSON object.")
        if of_tools := value.keys() & {"input", "output"}:  # These keep their long decimals.
            exact = jsontext.parse(data, exact=True)
            value |= {name: exact[name] for name in of_tools}
        return value


class _Encoder(jsontext.ExactEncoder, JSONEncoder):
    pass


class JsonRenderer(JSONRenderer):
    ensure_ascii = True
    encoder_class = _Encoder


class NoNegotiation(BaseContentNegotiation):
    def select_parser(self, request: Any, parsers: Any) -> Any:
        return next(
            (each for each in parsers if request.content_type.startswith(each.media_type)),
            parsers[0],
        )

    def select_renderer(self, request: Any, renderers: Any, format_suffix: Any = None) -> Any:
        return renderers[0], renderers[0].media_type


def json_response(value: Any, status: int = 200) -> HttpResponse:
    return HttpResponse(
        JsonRenderer().render(value), status=status, content_type="application/json"
    )
