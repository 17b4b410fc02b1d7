"""Setting a result beside an earlier one, and deciding whether it is a regression."""

import functools
import statistics
from dataclasses import dataclass

from runs_app.evals import noise
from runs_app.models import CaseResult, EvalResult
from runs_app.models.usage import PER_USD
from sessions_app.lib.jsontext import Json


@dataclass
class Pair:
    """One case in both results. It is missing from one if it was added or removed."""

    before: CaseResult | None
    after: CaseResult | None
    level: float = noise.LEVEL

    @property
    def name(self) -> str:
        return next(each.name for each in (self.after, self.before) if each)

    @functools.cached_property
    def table(self) -> noise.Table | None:
        """None unless the same case was judged in both. A trial with an error was not judged."""
        old, new = self.before, self.after
        if not (old and new and old.digest == new.digest):
            return None
        table = noise.Table(old.passes, old.done - old.errors, new.passes, new.done - new.errors)
        return table if table.trials_before and table.trials_after else None

    @property
    def drop(self) -> float:
        if not (t := self.table):
            return 0
        return t.passes_before / t.trials_before - t.passes_after / t.trials_after

    @functools.cached_property
    def p_value(self) -> float | None:
        return self.table and noise.p_value([self.table])

    @property
    def is_within_noise(self) -> bool:
        return self.p_value is None or self.p_value >= self.level

    @property
    def change(self) -> str:
        if not (self.before and self.after):
            return "new" if self.after else "removed"
        if self.after.errors or not self.table:
            is_edited = self.before.digest != self.after.digest
            return "error" if self.after.errors else "edited" if is_edited else "not_compared"
        return "worse" if self.drop > 0 else "better" if self.drop < 0 else "same"

    @property
    def is_regression(self) -> bool:
        """A case with nothing to be compared with must pass every time."""
        if not self.table:
            return bool(self.after and self.after.failures)
        return self.drop == 1 or (self.drop > 0 and not self.is_within_noise)


class Comparison:
    def __init__(self, before: EvalResult | None, after: EvalResult) -> None:
        self.before, self.after = before, after
        old, new = _cases_of(before), _cases_of(after)
        self._old, self._new = list(old.values()), list(new.values())
        level = noise.LEVEL / max(len(old.keys() & new.keys()), 1)  # Bonferroni's correction
        self.pairs = [Pair(old.get(name), new.get(name), level) for name in new | old]
        self._tables = [each.table for each in self.pairs if each.table]
        self.p_value = noise.p_value(self._tables) if self._tables else None
        # How many fewer passes there are than the two results together would let one expect.
        self.shortfall = sum(
            (t.passes_before * t.trials_after - t.passes_after * t.trials_before)
            / (t.trials_before + t.trials_after)
            for t in self._tables
        )

    @property
    def is_within_noise(self) -> bool:
        return self.p_value is None or self.p_value >= noise.LEVEL

    @property
    def is_worse_overall(self) -> bool:
        return self.shortfall > 0 and not self.is_within_noise

    @property
    def problems(self) -> list[str]:
        """Why the later result does not pass. It is empty if it does."""
        after, problems = self.after, []
        if after.status != "done":
            problems.append(f"The result is {after.status}. {after.error}".strip())
        elif not self._new:
            problems.append("All of its cases have been erased.")
        if after.errors:
            problems.append(f"Trials that ended in an error: {after.errors:,}.")
        regressed = [each for each in self.pairs if each.is_regression]
        if count := sum(bool(each.table) for each in regressed):
            problems.append(f"Cases that regressed: {count:,}.")
        if count := len(regressed) - count:
            problems.append(f"Cases that failed, and have no baseline: {count:,}.")
        if self.is_worse_overall:
            problems.append("The pass rate fell by more than noise.")
        return problems

    @property
    def summary(self) -> str:
        if not self.before:
            return "There is no baseline, so every case must pass."
        if self.p_value is None:
            return "No case was judged unchanged in both results, so every case must pass."
        if not any(each.drop for each in self.pairs):
            return "No case passes more or less often than before."
        test = f"(p = {self.p_value:.2g}, {noise.METHOD})"
        if self.is_within_noise:
            return f"The difference in the pass rate is within noise {test}."
        return f"The pass rate {'fell' if self.shortfall > 0 else 'rose'} beyond noise {test}."

    @property
    def figures(self) -> tuple[Json | None, Json]:
        return _figures(self._old) if self.before else None, _figures(self._new)


def _cases_of(result: EvalResult | None) -> dict[str, CaseResult]:
    return {each.name: each for each in result.cases.defer("content", "trials")} if result else {}


def _figures(cases: list[CaseResult]) -> Json:
    """Cost and latency are those of the model under test, and leave out the judge."""
    trials = sum(each.done for each in cases)
    times = [each.ms / each.done for each in cases if each.done]
    return {
        "trials": trials,
        "pass_rate": sum(each.passes for each in cases) / trials if trials else None,
        "cost_usd_per_trial": sum(e.cost for e in cases) / PER_USD / trials if trials else None,
        "median_ms": round(statistics.median(times)) if times else None,
    }
