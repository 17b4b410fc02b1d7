"""The base of every API view."""

import functools
from typing import Any, cast
from urllib.parse import unquote

from rest_framework.generics import GenericAPIView
from rest_framework.serializers import Serializer, ValidationError

from relay_site.api.fields import MAX_NAMED
from relay_site.api.paging import PageQuery
from sessions_app.auth.callers import Caller
from sessions_app.errors import invalid
from sessions_app.models.sessions import MAX_NAME_LENGTH


class View(GenericAPIView):
    # The caller needs at least one of these scopes.
    scopes: tuple[str, ...] = ("manage",)
    # The HTTP methods that accept a client token. Their handlers must load rows through `service`,
    # which limits a token to its own session.
    open_to_tokens: tuple[str, ...] = ()
    metadata_class = None
    # The serializers that have read this request's query string. Every list takes `PageQuery`.
    _query_serializers: tuple[type[Serializer], ...] = (PageQuery,)

    @property
    def caller(self) -> Caller:
        return cast(Caller, self.request.auth)

    @property
    def id(self) -> str:
        """The `{id}` in the path."""
        try:
            text = unquote(self.kwargs["id"], errors="strict")
        except UnicodeDecodeError:
            raise invalid("id", "This is not percent-encoded UTF-8.") from None
        if len(text) > MAX_NAME_LENGTH or "\0" in text:
            raise invalid("id", f"An id has at most {MAX_NAME_LENGTH} characters, and no NUL.")
        return text

    @property
    def data(self) -> dict[str, Any]:
        """The request body, not validated. An empty body counts as an empty object."""
        return dict(self.request.data)

    def body(self, serializer: type[Serializer]) -> dict[str, Any]:
        return shared_instance(serializer).run_validation(self.data)

    def query(self, serializer: type[Serializer]) -> dict[str, Any]:
        self._query_serializers += (serializer,)
        return shared_instance(serializer).run_validation(self.request.query_params.dict())

    def refuse_unread_parameters(self) -> None:
        """Refuse unknown and repeated query parameters.

        A list calls this after reading its filters, since ignoring a misspelt one would show too
        many rows.
        """
        fields = (shared_instance(each).fields.keys() for each in self._query_serializers)
        known = sorted({name for names in fields for name in names})
        given = self.request.query_params
        if unknown := sorted(given.keys() - known)[:MAX_NAMED]:
            message = f"This list has no such parameter. It takes {', '.join(known)}."
            raise ValidationError(dict.fromkeys(unknown, message))
        if repeated := [name for name, values in given.lists() if len(values) > 1]:
            raise ValidationError(dict.fromkeys(repeated, "Give this parameter only once."))


@functools.cache
def shared_instance(serializer: type[Serializer]) -> Serializer:
    """Shared between requests, because building a serializer costs more than using it."""
    return serializer()
