"""The two tools that stand in for all of a plan's tools: one searches them, and one calls them.

The engine unwraps a call of the second, so that everything but the transcript sees the real tool.
"""

import asyncio
import threading
from collections import Counter
from contextlib import suppress
from typing import Any

from sessions_app.lib import jsontext
from sessions_app.lib.jsontext import Json
from skills_app.tools.base import Call, LiveTool, Policy, ToolError, ToolSpec
from skills_app.tools.mapping import Offer
from skills_app.tools.search import listing
from skills_app.tools.search.index import Index

RESULTS = 5
MAX_GROUPS = 40
MAX_NAME = 128

_SEARCH = (
    "Find tools. Describe one action in a few English words, such as 'list open invoices'. You get "
    "the five best tools with their input schemas. If none fits, try other words or the next page. "
    "Search for a tool's exact name to get all of an abridged description or schema."
)
_SEARCH_SCHEMA = {
    "type": "object",
    "properties": {
        "query": {"type": "string", "minLength": 1, "maxLength": 500},
        "page": {"type": "integer", "minimum": 1, "maximum": 20},
    },
    "required": ["query"],
}
_CALL = "Call a tool that a search has found. There is no need to search for the same tool again."
_CALL_SCHEMA = {
    "type": "object",
    "properties": {
        "name": {"type": "string", "minLength": 1, "maxLength": MAX_NAME},
        "input": {
            "type": "object",
            "description": "The tool's input, as its input schema describes it.",
            "additionalProperties": True,
        },
    },
    "required": ["name"],
}


class _Search(LiveTool):
    target = "tools"

    def __init__(self, name: str, offers: dict[str, Offer]) -> None:
        self.spec = ToolSpec(name, _SEARCH, _SEARCH_SCHEMA, "none", Policy())
        self._offers = offers
        self._specs, self._lock = [offer.spec for offer in offers.values()], threading.Lock()
        self._index: Index | None = None

    async def run(self, input: Json, call: Call) -> Any:
        return await asyncio.to_thread(self.find, input["query"], int(input.get("page", 1)))

    def find(self, query: str, page: int = 1) -> Json:
        if offer := self._offers.get(query.strip()):
            return {"tools": [listing.full(offer, page)]}
        with self._lock:  # The first search builds the index.
            index = self._index = self._index or Index(self._specs)
        found = index.best(query, page * RESULTS)[(page - 1) * RESULTS :]
        tools = [listing.brief(self._offers[spec.name]) for spec in found]
        return {"tools": tools} | ({} if tools else {"note": "Nothing fits. Try other words."})


class _Caller(LiveTool):
    """Only a call that could not be unwrapped gets here. Its schema usually tells the model why."""

    target = "tools"

    def __init__(self, name: str) -> None:
        self.spec = ToolSpec(name, _CALL, _CALL_SCHEMA, "none", Policy())

    async def run(self, input: Json, call: Call) -> Any:
        raise ToolError("Give the name of a tool that a search has found.")


class Pair:
    def __init__(self, offers: dict[str, Offer]) -> None:
        """`offers` has all of the plan's tools. They go by their own names, which need no alias."""
        self.offers = offers = {offer.spec.name: offer for offer in offers.values()}
        self.search = _Search(_free_name("search_tools", offers), offers)
        self.caller = _Caller(_free_name("call_tool", offers))
        self.tools: dict[str, LiveTool] = {t.spec.name: t for t in (self.search, self.caller)}

    @property
    def instructions(self) -> str:
        """For the system prompt, since a model searches only for what it expects to be there."""
        groups = Counter("_".join(name.split("_")[:2]) for name in self.offers)
        if len(groups) > MAX_GROUPS:
            groups = Counter(name.partition("_")[0] for name in self.offers)
        listed = ", ".join(sorted(name for name, _ in groups.most_common(MAX_GROUPS)))
        return (
            f"You have more tools than can be listed. Find them with {self.search.spec.name}, and "
            f"use them with {self.caller.spec.name}. Search before you say that you cannot do or "
            f"look up something. Their names begin with words such as: {listed}."
        )

    def unwrapped(self, name: str, input: Any) -> tuple[str, Any]:
        """The name and the input of the tool that a call is really for."""
        if name != self.caller.spec.name or not isinstance(input, dict):
            return name, input
        inner, given = input.get("name"), input.get("input")
        is_named = isinstance(inner, str) and 0 < len(inner) <= MAX_NAME
        if not is_named or input.keys() - {"name", "input"}:
            return name, input
        if isinstance(given, str):  # Some models write a free-form object as a JSON text.
            with suppress(ValueError):
                given = jsontext.parse(given, exact=True)
        return str(inner), {} if given is None else given


def _free_name(name: str, offers: dict[str, Offer]) -> str:
    while name in offers:
        name += "_"
    return name
