"""Word's automatic numbers, which the file does not store, worked out as Word shows them.

anydoc counts each list instance alone. Word counts all instances of one definition together, so
that a clause goes on from the last one even after its list was pasted or restyled.
"""

import re
from typing import NamedTuple

from skills_app.knowledge.reading.numerals import numeral
from skills_app.knowledge.reading.office.package import Element, attribute

LEVELS = 9
MAX_STYLE_CHAIN = 20
MAX_PATTERN = 100
FIRST_NUMERALS = {
    "lowerLetter": "a",
    "upperLetter": "A",
    "lowerRoman": "i",
    "upperRoman": "I",
    "decimalZero": "01",
    "ordinal": "1st",
}


class Level(NamedTuple):
    format: str = "none"
    pattern: str = ""  # Such as "%1.%2", where %1 is the count of the first level.
    start: int = 0
    restarts_after: int = LEVELS  # A paragraph of a level below this number restarts the count.
    is_legal: bool = False  # Whether it shows every level in digits.
    style: str | None = None


class Instance(NamedTuple):
    counts: dict[int, int]  # Shared with the other instances of its definition.
    levels: dict[int, Level]
    restarts: dict[int, int]  # Each applies once, at the instance's first paragraph of that level.


class Numbering:
    def __init__(self, numbering: Element, styles: Element | None) -> None:
        self._styles = {
            attribute(each, "styleId"): each
            for each in ([] if styles is None else styles.iterfind("{*}style"))
        }
        definitions = {
            attribute(each, "abstractNumId"): each for each in numbering.iterfind("{*}abstractNum")
        }
        linked = {_value(each, "styleLink"): key for key, each in definitions.items()}
        linked.pop(None, None)
        levels = {key: _levels(each, "{*}lvl") for key, each in definitions.items()}
        counts: dict[str | None, dict[int, int]] = {}
        self._instances: dict[str | None, Instance] = {}
        self._of_styles: dict[str | None, tuple[str | None, str | None]] = {}
        for each in numbering.iterfind("{*}num"):
            key = _value(each, "abstractNumId")
            key = linked.get(_value(definitions.get(key), "numStyleLink"), key)
            restarts = {
                _whole(attribute(override, "ilvl")): _whole(start)
                for override in each.iterfind("{*}lvlOverride")
                if (start := _value(override, "startOverride"))
            }
            own = levels.get(key, {}) | _levels(each, "{*}lvlOverride/{*}lvl")
            self._instances[attribute(each, "numId")] = Instance(
                counts.setdefault(key, {}), own, restarts
            )

    def label(self, properties: Element) -> str:
        """Count the paragraph that has these properties, and return its number, if it has one."""
        if (style := _value(properties, "pStyle")) not in self._of_styles:
            self._of_styles[style] = self._of_style(style)
        list_id, depth = self._of_styles[style]
        list_id = _value(properties, "numPr/{*}numId") or list_id
        if list_id == "0" or not (instance := self._instances.get(list_id)):
            return ""
        bound = (at for at, each in instance.levels.items() if style and each.style == style)
        own_depth = _value(properties, "numPr/{*}ilvl")
        at = _whole(own_depth) if own_depth else next(bound, _whole(depth))
        if not (level := instance.levels.get(at)):
            return ""
        _count(instance, at)
        if level.format == "bullet":
            return ""
        return re.sub(r"%([1-9])", lambda m: _shown(instance, int(m[1]) - 1, level), level.pattern)

    def _of_style(self, name: str | None) -> tuple[str | None, str | None]:
        """The list and the level that a style has or inherits."""
        list_id = depth = None
        for _ in range(MAX_STYLE_CHAIN):
            style = self._styles.get(name)
            list_id = list_id or _value(style, "pPr/{*}numPr/{*}numId")
            depth = depth or _value(style, "pPr/{*}numPr/{*}ilvl")
            name = _value(style, "basedOn")
        return list_id, depth


def _count(instance: Instance, at: int) -> None:
    counts, levels, restarts = instance
    for other, level in levels.items():
        if other < at and other not in counts:
            counts[other] = restarts.pop(other, level.start)
        elif other > at and at < level.restarts_after:
            counts.pop(other, None)
    counts[at] = restarts.pop(at, counts[at] + 1 if at in counts else levels[at].start)


def _shown(instance: Instance, at: int, within: Level) -> str:
    level = instance.levels.get(at, Level())
    if level.format in ("none", "bullet"):
        return ""
    first = FIRST_NUMERALS.get(level.format, "1")
    in_digits = within.is_legal and first != "01"
    return numeral(instance.counts.get(at, level.start), "1" if in_digits else first)


def _levels(parent: Element, path: str) -> dict[int, Level]:
    return {
        at: Level(
            _value(each, "numFmt") or "decimal",
            (_value(each, "lvlText") or "")[:MAX_PATTERN],
            _whole(_value(each, "start")),
            _whole(_value(each, "lvlRestart"), LEVELS),
            each.find("{*}isLgl") is not None and _value(each, "isLgl") not in ("0", "false"),
            _value(each, "pStyle"),
        )
        for each in parent.iterfind(path)
        if (at := _whole(attribute(each, "ilvl"))) < LEVELS
    }


def _value(parent: Element | None, path: str) -> str | None:
    return None if parent is None else attribute(parent.find("{*}" + path), "val")


def _whole(text: str | None, default: int = 0) -> int:
    return int(text[:9]) if text and text.isdecimal() else default
