"""Parses YAML 1.2, as OpenAPI requires, within size limits. PyYAML reads 1.1, with no limits."""

import re
from dataclasses import dataclass, field
from typing import Any

import yaml

from sessions_app.lib import jsontext

MAX_VALUES = 5_000_000  # with every alias written out

# Unlike in YAML 1.1, `no`, `on`, `12:30` and `2024-01-01` are all text.
_WORDS = {
    **dict.fromkeys(("", "~", "null", "Null", "NULL")),
    **dict.fromkeys(("true", "True", "TRUE"), True),
    **dict.fromkeys(("false", "False", "FALSE"), False),
}
NUMBER = re.compile(r"[-+]?(?:(\d{1,30})|(?:\.\d+|\d+(?:\.\d*)?)(?:[eE][-+]?\d+)?)", re.ASCII)


@dataclass(slots=True)
class _Open:
    """A list or mapping whose end has not come yet. A mapping's keys and values alternate."""

    is_mapping: bool
    anchor: str | None
    values_before: int
    items: list[Any] = field(default_factory=list)
    keys: set[str] = field(default_factory=set)

    def close(self) -> Any:
        if not self.is_mapping:
            return self.items
        if not all(isinstance(key, str) for key in self.items[::2]):
            raise ValueError("a key is not text")
        mapping = dict(zip(self.items[::2], self.items[1::2], strict=True))
        merged = mapping.pop("<<", [])
        for other in merged if isinstance(merged, list) else [merged]:
            for key, value in other.items() if isinstance(other, dict) else ():
                mapping.setdefault(key, value)
        return mapping


def parse(text: str | bytes, *, strict: bool = False, max_values: int = MAX_VALUES) -> Any:
    """Built from libyaml's events. Raises ValueError or YAMLError, which names the fault.

    With `strict`, whatever would otherwise be dropped is refused, such as a repeated key.
    """
    stack, count = [_Open(False, None, 0)], 0
    anchors: dict[str | None, tuple[Any, int]] = {}
    for event in yaml.parse(text, yaml.CBaseLoader):
        top = stack[-1]
        if strict and isinstance(event, yaml.NodeEvent):
            _refuse_loss(event, top)
        if isinstance(event, yaml.ScalarEvent):
            value = _scalar(event, is_key=top.is_mapping and len(top.items) % 2 == 0)
            size = 1 + len(event.value) // 64  # An alias can repeat a long text too.
            anchors[event.anchor], count = (value, size), count + size
        elif isinstance(event, yaml.CollectionStartEvent):
            stack.append(_Open(isinstance(event, yaml.MappingStartEvent), event.anchor, count))
            if len(stack) > jsontext.MAX_DEPTH + 1:
                raise ValueError(f"nested more than {jsontext.MAX_DEPTH} levels deep")
            continue
        elif isinstance(event, yaml.CollectionEndEvent):
            value, count = stack.pop().close(), count + 1
            anchors[top.anchor] = (value, count - top.values_before)
        elif isinstance(event, yaml.AliasEvent):
            if event.anchor not in anchors:
                raise _fault(event, f"*{event.anchor} has no complete anchor before it")
            value, count = anchors[event.anchor][0], count + anchors[event.anchor][1]
        else:
            continue
        if count > max_values:
            raise _fault(event, f"with its aliases written out, it has over {max_values:,} values")
        if strict and (parent := stack[-1]).is_mapping and len(parent.items) % 2:
            merged = value if isinstance(value, list) else [value]
            if parent.items[-1] == "<<" and not all(isinstance(each, dict) for each in merged):
                raise _fault(event, "only a mapping can be merged with <<")
        stack[-1].items.append(value)
    documents = [each for each in stack[0].items if each is not None]
    if len(documents) > 1:
        raise ValueError("the file holds more than one document")
    return documents[0] if documents else None


def _refuse_loss(event: Any, top: _Open) -> None:
    if getattr(event, "tag", None) not in (None, "tag:yaml.org,2002:str"):
        raise _fault(event, "a tag has no meaning here. Put a text that starts with ! in quotes")
    if top.is_mapping and len(top.items) % 2 == 0:
        if not isinstance(event, yaml.ScalarEvent):
            raise _fault(event, "a key is not text")
        if event.value in top.keys:
            raise _fault(event, f"the key {event.value:.60} is repeated")
        top.keys.add(event.value)


def _fault(event: Any, problem: str) -> ValueError:
    return ValueError(f"{problem} (line {event.start_mark.line + 1})")


def _scalar(event: yaml.ScalarEvent, *, is_key: bool) -> Any:
    text = event.value
    if is_key or event.style or event.tag == "tag:yaml.org,2002:str":
        return jsontext.clean_text(text)
    if len(text) < 40 and (number := NUMBER.fullmatch(text)):
        return int(text) if number[1] else jsontext.clean(float(text))
    return _WORDS.get(text, text)
