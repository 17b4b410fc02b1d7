"""What every connector type provides, and the handling of configurations that all share."""

import copy
import functools
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, ClassVar

import pydantic
from django.core.exceptions import ValidationError

from sessions_app.jsontext import Json
from sessions_app.plugins import kinds_in
from skills_app.network.validators import same_origin
from skills_app.tools.base import LiveTool

if TYPE_CHECKING:
    from skills_app.models import Connector


class Strict(pydantic.BaseModel):
    model_config = pydantic.ConfigDict(extra="forbid", strict=True, frozen=True)


class ConnectorType(Strict, ABC):
    """A subclass's fields are the connector's `config`."""

    type: ClassVar[str]
    # The field that says where secrets go, and the paths of the fields that hold them.
    address_field: ClassVar[str]
    secret_paths: ClassVar[tuple[tuple[str, ...], ...]]

    @abstractmethod
    def tools(self, connector: "Connector") -> list[LiveTool]:
        """The tools that the connector gives. This touches neither network nor database."""

    @classmethod
    def parse(cls, config: object) -> "ConnectorType":
        try:
            return cls.model_validate(config)
        except pydantic.ValidationError as error:
            problems = [f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors()]
            raise ValidationError([problem.removeprefix(": ") for problem in problems]) from None

    @classmethod
    def without_secrets(cls, config: Json) -> Json:
        public = copy.deepcopy(config)
        for *parents, leaf in cls.secret_paths:
            _inside(public, parents).pop(leaf, None)
        return public

    @classmethod
    def updated(cls, stored: Json, given: Json) -> Json:
        """The stored config with the given fields changed. Secrets never move to another host."""
        config = copy.deepcopy(stored | given)
        for *parents, leaf in cls.secret_paths:
            secret = _inside(stored, parents).get(leaf)
            if not secret or leaf in _inside(given, parents):
                continue
            if not same_origin(stored[cls.address_field], str(config[cls.address_field])):
                raise ValidationError(f"The host changed, so give {leaf} again, or clear it.")
            _inside(config, parents)[leaf] = secret
        return config


def checked_by(validator: Any) -> pydantic.AfterValidator:
    """A Django validator, for use on a config's field."""

    def check(value: Any) -> Any:
        try:
            validator(value)
        except ValidationError as error:
            raise ValueError(" ".join(error.messages)) from None
        return value

    return pydantic.AfterValidator(check)


@functools.cache
def connector_types() -> dict[str, type[ConnectorType]]:
    return {kind.type: kind for kind in kinds_in(__package__, ConnectorType)}  # type: ignore[type-abstract]


def _inside(config: Json, path: list[str]) -> Json:
    inner: Any = config
    for key in path:
        inner = inner.get(key) if isinstance(inner, dict) else None
    return inner if isinstance(inner, dict) else {}
