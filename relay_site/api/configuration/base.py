"""What all configuration routes share: list, create or update by name, read and delete."""

import functools
from typing import Any, ClassVar

from django.core.exceptions import ValidationError
from django.db import models, transaction
from django.db.models import QuerySet
from django.urls import URLPattern, path
from django.utils.http import quote_etag
from rest_framework import serializers
from rest_framework.mixins import ListModelMixin
from rest_framework.request import Request
from rest_framework.response import Response
from rest_framework.viewsets import ViewSetMixin

from relay_site.api.base import View
from relay_site.api.configuration import references
from relay_site.api.configuration.references import Path
from relay_site.api.fields import Flag, NoUnknownFields, Text
from sessions_app.auth.callers import Caller
from sessions_app.errors import not_found
from sessions_app.fields import SecretField
from sessions_app.lib.jsontext import Json
from skills_app.configuration import service as configuration

NOT_EXPANDED = "Relay does not fill it from its own environment, so give the value itself."
MISSPELT = "Write a reference as ${NAME}, with only letters, digits and underscores in the name."


class RowSerializer(NoUnknownFields, serializers.ModelSerializer):
    """Parses a body into a row's values. The configuration service checks and saves them."""

    serializer_field_mapping = {
        **serializers.ModelSerializer.serializer_field_mapping,
        models.CharField: Text,
        models.TextField: Text,
        models.BooleanField: Flag,
    }

    def create(self, values: dict[str, Any]) -> Any:
        model: Any = self.Meta.model
        return self.update(model(tenant=self.context["view"].caller.tenant), values)

    def update(self, row: Any, values: dict[str, Any]) -> Any:
        self.require_right_to_change(caller := self.context["view"].caller)
        try:
            values = self.values_for(row, values)
            row.new_secret = configuration.update(row, values, actor=caller.actor)
        except ValidationError as error:
            raise as_body_error(error, self) from None
        return row

    @classmethod
    def require_right_to_change(cls, caller: Caller) -> None:
        """For rows that need more than the scope `manage`."""

    def values_for(self, row: Any, values: dict[str, Any]) -> dict[str, Any]:
        """The fields to set on the row, for a subclass whose body differs from its model."""
        return values

    def secret_paths(self, body: Json) -> list[Path]:
        """Where a body holds secrets. Each path leads to a text, or to an object of texts."""
        return self._secret_fields

    @functools.cached_property
    def _secret_fields(self) -> list[Path]:
        model: Any = self.Meta.model
        secret = {each.name for each in model._meta.fields if isinstance(each, SecretField)}
        fields = flat_fields(self).items()
        return [path for path, each in fields if each.source in secret and not each.read_only]

    def owner_of(self, row: Any) -> Path:
        """How the names of the row's secrets begin."""
        return str(row._meta.verbose_name), getattr(row, "slug", "") or getattr(row, "name", "")

    def masked(self, row: Any) -> tuple[Json, dict[Path, str]]:
        """The row with a reference for each of its secrets, and those secrets."""
        shown, owner = super().to_representation(row), self.owner_of(row)
        secrets = references.texts_at(shown, self.secret_paths(shown))
        names = {path: f"${{{references.names_for((*owner, *path))[0]}}}" for path in secrets}
        return references.with_texts(shown, names), secrets

    def to_representation(self, row: Any) -> Json:
        return self.masked(row)[0]

    def to_internal_value(self, data: Any) -> Any:
        problems: Json = {}
        if isinstance(data, dict):
            data = self._with_secrets(data, problems)
        try:
            values = super().to_internal_value(data)
        except serializers.ValidationError as error:
            others: Any = error.detail
            raise serializers.ValidationError(others | problems) from None
        if problems:
            raise serializers.ValidationError(problems)
        return values

    def _with_secrets(self, data: Json, problems: Json) -> Json:
        """Each reference gets the value that the caller gave for it, or else the stored secret."""
        given, values = self.context.get("secrets"), {}
        for place, text in references.texts_at(data, self.secret_paths(data)).items():
            if given is not None and references.has_misspelt_reference(text):
                problems[".".join(place)] = [MISSPELT]
                continue
            found = {}
            for name in references.REFERENCE.findall(text):
                try:
                    found[name] = (given or {}).get(name) or self._stored(text, place, data)
                except LookupError as why:
                    advice = NOT_EXPANDED if given is None else f"Set {name}."
                    problem = f"The secret {name} is missing{why}. {advice}"
                    problems.setdefault(".".join(place), []).append(problem)
            values[place] = references.filled(text, found)
        return references.with_texts(data, values)

    def _stored(self, text: str, path: Path, data: Json) -> str:
        row = self.instance
        shown, secrets = self.masked(row) if row else ({}, {})
        own = references.names_for((*self.owner_of(row), *path)) if path in secrets else ()
        if text not in (f"${{{name}}}" for name in own):
            raise LookupError("")
        if not references.has_same_addresses(shown, data, is_whole=not self.partial):
            raise LookupError(", and the stored one is not sent to another URL")
        return secrets[path]


class NewSecret(serializers.CharField):
    """A secret that this request issued. Other replies leave the field out."""

    def __init__(self) -> None:
        super().__init__(read_only=True, required=False, help_text="Shown once.")

    def get_attribute(self, row: Any) -> str:
        if secret := getattr(row, "new_secret", ""):
            return secret
        raise serializers.SkipField


def flat_fields(serializer: Any) -> dict[Path, Any]:
    """By their path in the body. A nested object whose fields are the row's own is opened."""
    found: dict[Path, Any] = {}
    for name, field in serializer.fields.items():
        if field.source == "*" and isinstance(field, serializers.Serializer):
            found |= {(name, *path): each for path, each in flat_fields(field).items()}
        else:
            found[name,] = field
    return found


def as_body_error(error: ValidationError, serializer: Any) -> serializers.ValidationError:
    """A model's problems, under the names that the body has for its fields."""
    names = {field.source: ".".join(path) for path, field in flat_fields(serializer).items()}
    problems: dict[str, list[str]] = {}
    for field, found in error.message_dict.items():
        problems.setdefault(names.get(field.split(".")[0], "body"), []).extend(found)
    return serializers.ValidationError(problems)


class Configure(ViewSetMixin, ListModelMixin, View):
    noun: ClassVar[str]
    # The field by which a POST finds the row to update: its name in the body, and in the model.
    named_by: ClassVar[tuple[str, str]] = ("name", "name")
    lookup_field = "pk"
    sort_key = "pk"

    @classmethod
    def routes(cls, prefix: str) -> list[URLPattern]:
        """The routes for the list and for one row. Each `@action` adds one below the row's."""
        routes = [
            path(prefix, cls.as_view({"get": "list", "post": "create"})),
            path(f"{prefix}/<id>", cls.as_view({"get": "retrieve", "delete": "destroy"})),
        ]
        actions: list[Any] = cls.get_extra_actions()
        for action in actions:
            # The OpenAPI generator reads `schema` from the action, so requests need not set it.
            options = {name: value for name, value in action.kwargs.items() if name != "schema"}
            view = cls.as_view(dict(action.mapping), **options)
            routes.append(path(f"{prefix}/<id>/{action.url_path}", view))
        return routes

    def get_queryset(self) -> QuerySet[Any]:
        model = self.get_serializer_class().Meta.model  # type: ignore[attr-defined]
        return model.objects.filter(tenant=self.caller.tenant)

    def get_object(self) -> Any:
        is_possible = self.lookup_field != "pk" or (self.id.isascii() and self.id.isdecimal())
        if is_possible and (
            row := self.get_queryset().filter(**{self.lookup_field: self.id}).first()
        ):
            return row
        raise not_found(self.noun, self.id)

    def existing(self) -> QuerySet[Any]:
        in_body, in_model = self.named_by
        return self.get_queryset().filter(**{in_model: str(self.data.get(in_body))})

    @transaction.atomic
    def create(self, request: Request) -> Response:
        # Two requests for one new name must not both find it free.
        self.caller.tenant.lock()
        row = self.existing().first()
        configuration.require_version(row, version_in(request))
        serializer = self.get_serializer(row, data=self.data, partial=row is not None)
        serializer.is_valid(raise_exception=True)
        serializer.save()
        return row_response(serializer, status=200 if row else 201)

    def retrieve(self, request: Request, id: str) -> Response:
        return row_response(self.get_serializer(self.get_object()))

    @transaction.atomic
    def destroy(self, request: Request, id: str) -> Response:
        self.caller.tenant.lock()
        configuration.require_version(row := self.get_object(), version_in(request))
        self.remove(row)
        return Response(status=204)

    def remove(self, row: Any) -> None:
        if issubclass(serializer := self.get_serializer_class(), RowSerializer):
            serializer.require_right_to_change(self.caller)
        configuration.delete(row, actor=self.caller.actor)


def row_response(serializer: Any, status: int = 200) -> Response:
    """The row, with its version as the ETag."""
    etag = quote_etag(configuration.version_of(serializer.instance))
    return Response(serializer.data, status=status, headers={"ETag": etag})


def version_in(request: Request) -> str | None:
    """The version that the caller last read, if it sent that ETag in If-Match."""
    etag = request.headers.get("If-Match", "*").strip()
    return None if etag == "*" else etag.removeprefix("W/").strip('"')
