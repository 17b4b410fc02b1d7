"""Matches requests against routes such as `GET /pets/{id}`."""

import functools
import re
from collections.abc import Collection

_PLACEHOLDER = re.compile(r"\{[^{}/]+\}|(?<=/):\w+")
_PIECES = re.compile(r"\{[^{}/]+\}(?:[^\w/{}]+\{[^{}/]+\})*")
_PATH_PARAMETERS = re.compile(r";[^/]*")
_FORMAT_SUFFIX = re.compile(r"\.(json|xml)$")
# Few specs mark the parameters whose values may have slashes, so their names count too.
_SPANNING_NAME = re.compile(
    r"(.*_)?((file|full|sub)?path|file_?name|dir|directory|ref|branch|tag|label|object_key"
    r"|(object|blob|folder|package|environment)_name|base|head|basehead)(_name)?"
)
_SPANNING_PARENT = re.compile(r"/(?:branches|labels|tags|refs|files|objects|blobs)/\{(name|key)\}")


def name_of(placeholder: str) -> str:
    return placeholder.strip("+*") or placeholder


def names_in(route: str) -> list[str]:
    return [name_of(each) for each in re.findall(r"\{([^{}/]+)\}", route)]


def is_greedy(placeholder: str) -> bool:
    """Whether it is written as `{+name}`, `{name+}` or `{*name}`, which all match slashes."""
    return name_of(placeholder) != placeholder


def spanning_names(route: str) -> set[str]:
    """The route's parameters that stand for a file's path, a branch or the like."""
    return set(_SPANNING_PARENT.findall(route)) | {
        name_of(each)
        for each in re.findall(r"\{([^{}/]+)\}", route)
        if is_greedy(each)
        or _SPANNING_NAME.fullmatch(re.sub(r"-|(?<=[a-z])(?=[A-Z])", "_", each).lower())
    }


def splits(route: str, own: str) -> bool:
    """Whether it is the read `own` with a value in pieces, as `{base}...{head}` is `{basehead}`."""
    return own.startswith("GET ") and _PIECES.sub("{}", route) == _PIECES.sub("{}", own)


def covers(route: str, requested: str) -> bool:
    """Whether `GET /pets/7` is a case of `GET /pets/{id}`. It never backtracks."""
    pieces, slashes = _parsed(route)
    if not (requested.endswith(pieces[-1]) and requested.startswith(pieces[0])):
        return False
    if len(pieces) == 1:
        return requested == pieces[0]
    end = len(pieces[0])
    for piece in pieces[1:-1]:
        if (start := requested.find(piece, end + 1)) < 0:
            return False
        end = start + len(piece)
    return end < len(requested) - len(pieces[-1]) and requested.count("/") == slashes


def may_mean(route: str, requested: str, wide: Collection[int] = ()) -> bool:
    """Like `covers`, but as loose as many servers are.

    It ignores case, a `;suffix`, a `.json` and a trailing slash. A placeholder may also match
    several segments, if its name says so or if its segment's number is in `wide`.
    """
    return _spans(route, requested, wide) or _spans(
        _loosely(route), _loosely(requested), wide, route
    )


def _spans(route: str, requested: str, wide: Collection[int], original: str = "") -> bool:
    segments, spanning = requested.split("/"), _spanning_segments(original or route)
    ends = {0}  # How many of the segments the route's parts so far may have matched.
    for at, part in enumerate(route.partition("?")[0].split("/")):
        if (at in wide or at in spanning) and _PLACEHOLDER.search(part):
            ends = _wide_ends(part, segments, min(ends))
        else:
            ends = {end + 1 for end in ends if end < len(segments) and covers(part, segments[end])}
        if not ends:
            return False
    return len(segments) in ends


def _wide_ends(part: str, segments: list[str], start: int) -> set[int]:
    """Where a part that matches slashes may end, if it begins at this segment."""
    ends, joined = set(), ""
    for end, segment in enumerate(segments[start:], start + 1):
        joined += f" {segment}" if joined else segment
        if covers(part, joined):
            ends.add(end)
    return ends


@functools.lru_cache(4096)
def _spanning_segments(route: str) -> frozenset[int]:
    names = spanning_names(route)
    return frozenset(at for at, each in enumerate(route.split("/")) if names & {*names_in(each)})


@functools.lru_cache(4096)
def _parsed(route: str) -> tuple[list[str], int]:
    """The texts around the placeholders, and the count of slashes, so no placeholder spans one."""
    path = route.partition("?")[0]
    return _PLACEHOLDER.split(path), path.count("/")


def _loosely(route: str) -> str:
    path = _PATH_PARAMETERS.sub("", route.partition("#")[0])
    return _FORMAT_SUFFIX.sub("", path.lower().rstrip("/ "))
