"""Collecting all that is wrong with a document, so that one error can name it."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager

from django.core.exceptions import ValidationError
from rest_framework import serializers

from relay_site.api.as_code.sections import Section
from relay_site.api.configuration.base import as_body_error
from relay_site.http.errors import as_relay_error
from sessions_app.errors import RelayError

MAX_PLACES = 200
MAX_IN_MESSAGE = 20
# A shorter value is no secret, and hiding it would garble the message.
SHORTEST_SECRET = 4


class Problems:
    def __init__(self, secrets: Collection[str]) -> None:
        hidden = (each for each in secrets if len(each) >= SHORTEST_SECRET)
        self._secrets = sorted(hidden, key=len, reverse=True)
        self._found: dict[str, list[str]] = {}

    def __bool__(self) -> bool:
        return bool(self._found)

    def add(self, place: str, problem: str) -> None:
        """`place` is a dotted path, such as `tools.2.rules`."""
        if problem not in (found := self._found.setdefault(place, [])):
            found.append(problem)

    @contextmanager
    def noting(self, section: Section, place: str, title: str) -> Iterator[None]:
        """Note what the block finds wrong with one entry."""
        try:
            yield
        except (ValidationError, serializers.ValidationError) as error:
            is_ours = isinstance(error, ValidationError)
            refusal = as_body_error(error, section.serializer) if is_ours else error  # type: ignore[arg-type]
            for field, found in (as_relay_error(refusal).details or {}).items():
                for each in found:
                    self.add(f"{place}.{field}".removesuffix(".body"), f"{title}: {each}")

    def raise_any(self) -> None:
        if not self._found:
            return
        details = {
            place: list(map(self._without_secrets, found))
            for place, found in list(self._found.items())[:MAX_PLACES]
        }
        first = [f"{place}: {' '.join(found)}" for place, found in details.items()][:MAX_IN_MESSAGE]
        rest = len(self._found) - len(first)
        more = [f"There are {rest:,} more problems."] if rest else []
        message = " ".join(["Nothing was changed.", *first, *more])
        raise RelayError("invalid_body", message, details=details)

    def _without_secrets(self, text: str) -> str:
        for each in self._secrets:
            text = text.replace(each, "(secret)")
        return text
