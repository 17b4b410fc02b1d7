"""Whether a difference in passes is more than chance would give.

This is the exact form of the Cochran-Mantel-Haenszel test, with each case as a stratum. For one
case it is Fisher's exact test, and for cases that are played once it is McNemar's exact test.
"""

from collections.abc import Iterable
from math import comb
from typing import NamedTuple

LEVEL = 0.05
METHOD = "exact Cochran-Mantel-Haenszel test"
_NEGLIGIBLE = 1e-18


class Table(NamedTuple):
    """One case's trials in two results."""

    passes_before: int
    trials_before: int
    passes_after: int
    trials_after: int


def p_value(tables: Iterable[Table]) -> float:
    """Twice the smaller tail. If nothing changed, any trial is as likely to be in either result."""
    chances, observed = {0: 1.0}, 0  # of each number of passes in the later result
    for table in tables:
        observed += table.passes_after
        own, summed = _chances_in(table), dict[int, float]()
        for so_far, chance in chances.items():
            for passes, own_chance in own.items():
                summed[so_far + passes] = summed.get(so_far + passes, 0) + chance * own_chance
        chances = {total: chance for total, chance in summed.items() if chance > _NEGLIGIBLE}
    lower = sum(chance for total, chance in chances.items() if total <= observed)
    upper = sum(chance for total, chance in chances.items() if total >= observed)
    return min(2 * min(lower, upper), 1.0)


def _chances_in(table: Table) -> dict[int, float]:
    """The hypergeometric distribution of the passes in the later result."""
    passes, drawn = table.passes_before + table.passes_after, table.trials_after
    failures = table.trials_before + drawn - passes
    ways = comb(passes + failures, drawn)
    possible = range(max(drawn - failures, 0), min(passes, drawn) + 1)
    return {n: comb(passes, n) * comb(failures, drawn - n) / ways for n in possible}
