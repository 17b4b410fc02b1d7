"""Tools that answer from a case's recordings, and the catalog that holds only such tools."""

import copy
from typing import Any

from runs_app.evals.cases import Recording, is_within
from runs_app.evals.setups import Setup
from runs_app.models import ToolCall
from sessions_app.lib.jsontext import Json
from skills_app.catalog import Catalog
from skills_app.tools.base import Call, LiveTool, ToolError, ToolSpec

UNRECORDED = "This call has no recorded result."


class Player:
    """Finds the recording for each call of one trial, and notes the calls that have none."""

    def __init__(self, recordings: list[Recording]) -> None:
        self._recordings = recordings
        self._used: set[int] = set()
        self.calls: list[ToolCall] = []  # Those that the model has made. Any other is a lookup.
        self.unrecorded: list[Json] = []

    def find(self, spec: ToolSpec, input: Json, *, is_lookup: bool = False) -> Recording | None:
        """Equal calls get their recordings in order, and the last one answers all further calls."""
        fitting = [each for each in self._recordings if _fits(each, spec, input)]
        fitting = [each for each in fitting if each.input is not None] or fitting
        fitting = [each for each in fitting if each.for_lookup == is_lookup] or fitting
        unused = [each for each in fitting if id(each) not in self._used]
        return next(iter(unused or fitting[-1:]), None)

    def take(self, spec: ToolSpec, input: Json, call_id: str) -> Recording | None:
        is_lookup = all(each.id != call_id for each in self.calls)
        found = self.find(spec, input, is_lookup=is_lookup)
        if found is None or found.is_rejected:  # A rejected call never got a result.
            missing = {"tool": spec.name, "input": input, "for_lookup": is_lookup}
            self.unrecorded += [missing] * (missing not in self.unrecorded)
            return None
        if not is_lookup:  # A policy repeats its lookups after each answer.
            self._used.add(id(found))
        return found


def _fits(recording: Recording, spec: ToolSpec, input: Json) -> bool:
    """The inputs must be equal, but a recording may leave out the parameters that are bound."""
    if recording.tool != spec.name or recording.input is None:
        return recording.tool == spec.name
    recorded, sent = spec.without_bound(recording.input), spec.without_bound(input)
    bound = {path[0] for path in spec.bound_paths.values()}
    sent = {key: each for key, each in sent.items() if each or key in recorded or key not in bound}
    shared = {
        key: each for key, each in recording.input.items() if key in input or key not in bound
    }
    return is_within(sent, recorded) and is_within(shared, input)


class RecordedTool(LiveTool):
    """It has a tool's name, schema and policy, and neither its address nor its code."""

    target = "recording"

    def __init__(self, spec: ToolSpec, players: dict[str, Player]) -> None:
        self.spec, self._players = spec, players

    async def run(self, input: Json, call: Call) -> Any:
        if not (recording := self._players[call.session_id].take(self.spec, input, call.id)):
            raise ToolError(UNRECORDED)
        output = copy.deepcopy(recording.output)
        if recording.is_error:
            error = ToolError("")
            is_whole = isinstance(output, dict) and "error" in output
            error.output = output if is_whole else {"error": output}
            raise error
        return output


class RecordedCatalog(Catalog):
    """It takes the tenant's present models and budgets, and none of its tools or connectors."""

    def __init__(self, present: Catalog, setup: Setup, players: dict[str, Player]) -> None:
        """`players` has the player of each trial that is under way, by the trial's session."""
        self.tenant = copy.copy(present.tenant)
        self.tenant.time_zone = setup.time_zone
        self.providers, self.model_policies = present.providers, present.model_policies
        self.key_budgets, self.revoked_keys = present.key_budgets, set()
        self.apps, self.reviewer_groups = {}, {}
        self.tenants_tool_names = present.tools.keys()
        self.tools = {spec.name: RecordedTool(spec, players) for spec in setup.specs}
