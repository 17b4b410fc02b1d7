"""A finished span, as plain data."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, Literal


@dataclass(slots=True)
class Span:
    name: str
    id: str
    parent_id: str
    start: datetime
    end: datetime
    attributes: dict[str, Any]  # Those that are None are left out.
    kind: Literal["INTERNAL", "CLIENT", "SERVER"] = "INTERNAL"
    error: str = ""  # A class of error, and never a message, which could quote content.
    events: list[tuple[str, datetime]] = field(default_factory=list)
