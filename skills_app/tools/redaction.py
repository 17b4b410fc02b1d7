"""Removing the paths that a tool's `redact` setting names from its result."""

from typing import Any

from sessions_app.lib import jsontext
from skills_app.tools.drafts import Path


def redacted_text(text: str, paths: list[str]) -> str | None:
    """The JSON text without these paths. None if it is not the JSON of an object or a list."""
    try:
        value = jsontext.parse(text, exact=True)
    except ValueError:
        return None
    if not isinstance(value, dict | list):
        return None
    return jsontext.dumps(_without(value, {tuple(path.split(".")) for path in paths}))


def _without(value: Any, paths: set[Path]) -> Any:
    if not paths or not isinstance(value, dict | list):
        return value
    if isinstance(value, dict):
        below = ((key, item, _below(tuple(key.split(".")), paths)) for key, item in value.items())
        return {key: _without(item, rest) for key, item, rest in below if _stays(item, rest)}
    # A path that names a field goes on through a list, as if it had `*` there.
    through = {path for path in paths if path[0] != "*" and not path[0].isdecimal()}
    items = ((item, _below((str(at),), paths) | through) for at, item in enumerate(value))
    return [_without(item, rest) for item, rest in items if _stays(item, rest)]


def _below(key: Path, paths: set[Path]) -> set[Path]:
    """What is left of the paths that lead through this key, which may itself have dots in it."""
    literal = {path[len(key) :] for path in paths if path[: len(key)] == key}
    return literal | {path[1:] for path in paths if path[0] == "*"}


def _stays(item: Any, rest: set[Path]) -> bool:
    """A text that a path leads into is removed too if it looks like JSON itself."""
    is_json_text = isinstance(item, str) and item.lstrip().startswith(("{", "["))
    return () not in rest and not (rest and is_json_text)
