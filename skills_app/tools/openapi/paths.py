"""Filling in an operation's path, so that no value leads to another operation or resource."""

import re
import unicodedata
from collections.abc import Collection, Iterable
from itertools import combinations
from urllib.parse import quote, unquote

from sessions_app.lib.jsontext import Json
from skills_app.tools.base import ToolError
from skills_app.tools.http import PLACEHOLDER, has_dot_segment
from skills_app.tools.openapi import routes
from skills_app.tools.openapi.routes import may_mean

_FOLDERS = ("path", "dir", "directory")


class PathTemplate:
    def __init__(self, route: str, fields: Iterable[Json]) -> None:
        self._route = route = route.partition("#")[0]  # Specs use `#` to list one path twice.
        self._pieces = PLACEHOLDER.split("/" + route.partition(" ")[2].removeprefix("/"))
        self._names = [routes.name_of(each) for each in self._pieces[1::2]]
        marked = {
            each["name"] for each in fields if each.keys() & {"multi_segment", "escaped_slashes"}
        }
        # The parameters whose values may have slashes.
        self._spanning = marked | routes.spanning_names(route)

    def fill(self, values: dict[str, str], checked: Collection[str]) -> str:
        """The path and any query. `checked` names the parameters that a policy binds or reads."""
        pieces = [quote(each, safe="%/:?[]@!$&'()*+,;=") for each in self._pieces]
        for at, name in enumerate(self._names):
            if not values.get(name) and (name in checked or not self._may_be_root(name, values)):
                raise ToolError(f"The input needs a value for {name}.")
            if "?" not in "".join(self._pieces[: 2 * at + 1]):
                self._check(name, plain_text(values[name]))
            pieces[2 * at + 1] = values[name]
        self._refuse_shifts([plain_text(values[name]) for name in self._names], checked)
        return "".join(pieces)

    def other_route(self, path: str, others: Iterable[str]) -> str:
        """One of the other routes for which a server could take the filled path, if there is one.

        `/orders/{id}` with the id `refund` is `/orders/refund`, which may need approval. A value
        with slashes must not lead to another route of any method, since some servers ignore that.
        """
        method, _, own = self._route.partition(" ")
        own, path = own.partition("?")[0], plain_text(path)
        has_slashes = path.count("/") > own.count("/")
        segments = enumerate(own.split("/"))
        wide = [at for at, each in segments if self._spanning & set(routes.names_in(each))]
        for other in others:
            other_method, _, template = other.partition(" ")
            is_rival = has_slashes or other_method == method
            # A route that also covers the template is this one, or is more general.
            if is_rival and may_mean(template, path, wide) and not may_mean(template, own, wide):
                return other
        return ""

    def _may_be_root(self, name: str, values: dict[str, str]) -> bool:
        """An empty path at the end of a read names the top folder."""
        is_last = self._route.startswith("GET ") and self._route.endswith(f"/{{{name}}}")
        return is_last and name in values and name.lower() in _FOLDERS

    def _check(self, name: str, value: str) -> None:
        if has_dot_segment(value):
            raise ToolError(f"The value of {name} cannot have '.' or '..' as a part of a path.")
        if "/" in value and name not in self._spanning:
            raise ToolError(
                f"The value of {name} cannot hold a slash: it could name another route."
            )
        if "/" in value and not all(each.strip(". ") for each in value.split("/")):
            raise ToolError(f"Write {name} with slashes only between names, as in src/app.py.")
        if "/" in value and re.search("[?#]", value):  # A proxy that decodes it would cut it there.
            raise ToolError(f"The value of {name} cannot hold a slash together with '?' or '#'.")

    def _refuse_shifts(self, values: list[str], checked: Collection[str]) -> None:
        """In `{owner}-{file}`, a `-` in the file would let a server read another owner."""
        for (first, left), (last, right) in combinations(enumerate(self._names), 2):
            between = self._pieces[2 * first + 2 : 2 * last + 1 : 2]
            can_trade = {left, right} <= self._spanning or "/" not in "".join(between)
            if can_trade and any(name in checked for name in self._names[first : last + 1]):
                for name, value in zip(self._names[first : last + 1], values[first:], strict=False):
                    mark = next((each for each in between if each and each in value), "")
                    if mark and (name not in checked or {left, right} <= set(checked)):
                        raise ToolError(f"The value of {name} cannot hold {mark!r} in this path.")


def plain_text(escaped: str) -> str:
    """A part of a path as the most lenient server reads it. Some take a wide slash for a slash."""
    return unicodedata.normalize("NFKC", unquote(escaped))
