"""Adds what all routes have in common to the OpenAPI document, and describes our own fields."""

import re
from typing import Any

from django.db import models
from drf_spectacular.extensions import OpenApiAuthenticationExtension
from drf_spectacular.openapi import AutoSchema
from drf_spectacular.utils import OpenApiExample, OpenApiParameter
from rest_framework import serializers

from relay_site.api.configuration.base import Configure, NewSecret
from relay_site.api.openapi import examples, replies
from relay_site.api.paging import PageQuery
from sessions_app.lib.jsontext import Json
from sessions_app.models.sessions import MAX_NAME_LENGTH

# Each status is listed, because openapi-typescript-codegen treats `default` as a success.
_FAILURES = {
    400: "The request is not valid. `details` names the field.",
    401: "The key is missing, unknown or revoked, or the token has expired.",
    403: "The caller may not do this.",
    404: "Something that the request names does not exist.",
    409: "The session is busy, the idempotency key is taken, or the call is already decided.",
    412: "The record no longer has the version that If-Match names.",
    413: "The body is too large.",
    429: "A rate limit or a budget has been reached.",
    500: "A fault of Relay's own.",
    502: "The model provider or the agent failed.",
    503: "The database is unavailable, or the process is stopping. Try again.",
}
# The operation id and summary of each action that `Configure` gives to all its subclasses.
_STANDARD_ACTIONS = {
    "list": ("list{}s", "List the {}s"),
    "create": ("save{}", "Create or update the {}"),
    "retrieve": ("get{}", "Read the {}"),
    "destroy": ("delete{}", "Delete the {}"),
}
_ID = {"type": "string", "minLength": 1, "maxLength": MAX_NAME_LENGTH}


class _Bearer(OpenApiAuthenticationExtension):
    target_class = "relay_site.api.access.BearerKey"
    name = "bearer"

    def get_security_definition(self, auto_schema: AutoSchema) -> Json:
        return {"type": "http", "scheme": "bearer"}


class Inspector(AutoSchema):
    view: Any

    # Operations

    def get_operation(self, *args: Any, **kwargs: Any) -> Any:
        operation: Any = super().get_operation(*args, **kwargs)
        responses = operation["responses"]
        for response in responses.values():
            if response["description"] in ("", "No response body"):
                response["description"] = "Success."
        failure = self.resolve_serializer(replies.Failure(), "response").ref
        content = {"application/json": {"schema": failure}}
        for status, why in _FAILURES.items():
            responses.setdefault(str(status), {"content": content, "description": why})
        if body := operation.get("requestBody", {}).get("content", {}).get("application/json"):
            body["example"] = examples.BODIES.get(operation["operationId"], {})
        return operation

    def get_operation_id(self) -> str:
        return self._standard_action()[0].format(self.view.noun.title().replace("_", ""))

    def get_summary(self) -> str:
        return self._standard_action()[1].format(self.view.noun.replace("_", " "))

    def _standard_action(self) -> tuple[str, str]:
        if names := _STANDARD_ACTIONS.get(getattr(self.view, "action", "")):
            return names
        route = f"{self.method} {self.path}"
        raise LookupError(f"Give {route} an operation_id and a summary with @extend_schema.")

    def get_description(self) -> str:  # type: ignore[override]
        scopes = " or ".join(f"`{each}`" for each in self.view.scopes)
        takes_tokens = self.method in self.view.open_to_tokens
        return f"Needs the scope {scopes}.{' Takes a client token.' * takes_tokens}"

    def get_override_parameters(self) -> list[Any]:
        is_session = self.path.startswith("/v1/sessions/")  # The caller makes up a session's id.
        shown = [OpenApiExample("A session", examples.SESSION)] if is_session else None
        names = re.findall(r"{(\w+)}", self.path)
        ids = [OpenApiParameter(name, _ID, "path", examples=shown) for name in names]
        return [*ids, PageQuery] if self._is_list_view() else ids

    def get_response_serializers(self) -> Any:
        serializer = super().get_response_serializers()
        return {200: serializer, 201: serializer} if self._is_saving else serializer

    @property
    def _is_saving(self) -> bool:
        """Whether this is the POST that creates a row of configuration, or updates it by name."""
        return isinstance(self.view, Configure) and self.view.action == "create"

    def get_paginated_name(self, serializer_name: str) -> str:
        return f"{serializer_name}Page"

    # Serializers

    def _get_serializer_name(self, serializer: Any, direction: str, *_: Any, **__: Any) -> str:
        serializer = getattr(serializer, "child", serializer)  # `many=True` wraps it in a list.
        name = re.sub("(Serializer|Body|Response)$", "", type(serializer).__name__)
        return f"{name}Body" if direction == "request" else name

    def _map_basic_serializer(self, serializer: Any, direction: str) -> Json:
        schema = super()._map_basic_serializer(serializer, direction)
        schema.pop("description", None)  # Docstrings are not for the API's users.
        if direction == "response" and isinstance(serializer, serializers.ModelSerializer):
            fields = serializer.fields.items()
            schema["required"] = [
                name for name, field in fields if not isinstance(field, NewSecret)
            ]
        elif self._is_saving and isinstance(serializer, serializers.ModelSerializer):
            schema["required"] = [
                name for name in self.view.named_by[:1] if name in serializer.fields
            ]
        return schema

    def _map_serializer_field(self, field: Any, direction: str, *args: Any, **kwargs: Any) -> Any:
        schema = super()._map_serializer_field(field, direction, *args, **kwargs)
        if schema:
            schema.pop("title", None)  # Client generators would name a class after it.
        if schema and schema.get("oneOf") == [{}, {"type": "null"}]:
            del schema["oneOf"]  # Null matches both branches, so oneOf would reject it.
        return schema

    def _map_model_field(self, model_field: models.Field, direction: str) -> Any:
        is_ours = type(model_field).__module__ == "sessions_app.fields"  # They hold any JSON.
        return {} if is_ours else super()._map_model_field(model_field, direction)

    def _insert_field_validators(self, field: Any, schema: Json) -> None:
        super()._insert_field_validators(field, schema)
        if "pattern" in schema:  # ECMAScript has no \Z.
            schema["pattern"] = schema["pattern"].replace(r"\Z", "$")
