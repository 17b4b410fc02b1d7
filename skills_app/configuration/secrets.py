"""Keeping stored secrets across a change. A secret goes only to the host it was entered for."""

import copy
from typing import Any

from django.core.exceptions import ValidationError

from sessions_app.lib.jsontext import Json
from skills_app.models import Connector
from skills_app.models.secrets import SendsSecrets
from skills_app.network.validators import same_origin
from skills_app.tools.connectors.base import object_at, type_of

# Stands for the stored value of a secret, or of one header among several.
KEEP: Any = ...


def with_stored_secrets(row: Any, values: dict[str, Any]) -> dict[str, Any]:
    """The new values for a row, with the stored value of each secret that is left out or `KEEP`.

    Raises a ValidationError if a stored secret would then be sent to another host. Its errors are
    keyed by the secret's path, such as `headers` or `config.auth.token`.
    """
    paths: list[tuple[str, ...]]
    if isinstance(row, SendsSecrets):
        paths = [(name,) for name in row.secret_fields]
        is_same_host = all(
            values.get(name, getattr(row, name)) == getattr(row, name) for name in row.host_fields
        ) and _is_same_host(vars(row), values, row.url_field)
    elif isinstance(row, Connector) and "config" in values and row.type:
        paths = [("config", *path) for path in type_of(row).secret_paths]
        is_same_host = _is_same_host(row.config, values["config"], type_of(row).address_field)
        values = values | {"config": copy.deepcopy(values["config"])}
    else:
        return values
    values, problems = dict(values), {}
    for *parents, name in paths:
        given, stored = object_at(values, parents), object_at(vars(row), parents).get(name)
        # An OAuth client's secret goes to the token URL beside it.
        has_moved = name == "clientSecret" and not _is_same_host(
            object_at(vars(row), parents), given, "tokenUrl"
        )
        try:
            if name in given or stored:
                value = given.get(name, KEEP)
                given[name] = _resolved(name, value, stored, is_same_host and not has_moved)
        except ValidationError as error:
            problems[".".join((*parents, name))] = error
    if problems:
        raise ValidationError(problems)
    return values


def _is_same_host(stored: Json, given: Json, field: str) -> bool:
    old = stored.get(field, "")
    new = given.get(field, old)
    return new == old or same_origin(old, str(new))


def _resolved(name: str, given: Any, stored: Any, is_same_host: bool) -> Any:
    if isinstance(given, dict):
        return {
            key: _resolved(key, value, (stored or {}).get(key), is_same_host)
            if value is KEEP
            else value
            for key, value in given.items()
        }
    if given is not KEEP:
        return given
    if stored is None:
        raise ValidationError(f"No value is stored for {name}, so enter it.")
    if not is_same_host:
        raise ValidationError(f"The host changed, so enter {name} again, or clear it.")
    return stored
