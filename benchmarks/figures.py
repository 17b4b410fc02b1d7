"""A measured figure, its target, and how the two are printed."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass

COMPARISONS = {"<": operator.lt, "<=": operator.le, "=": operator.eq, ">=": operator.ge}


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    unit: str = ""
    target: tuple[str, float] | None = None
    note: str = ""

    @property
    def missed(self) -> bool:
        if self.target is None:
            return False
        comparison, bound = self.target
        return not COMPARISONS[comparison](self.value, bound)

    def __str__(self) -> str:
        goal = ""
        if self.target:
            verdict = "MISSED" if self.missed else "met"
            goal = f"{self.target[0]} {number(self.target[1])} {self.unit}".ljust(11) + verdict
        line = f"  {self.name:<56}{number(self.value):>9} {self.unit:<4}{goal:<19}{self.note}"
        return line.rstrip()


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def none_of(name: str, problems: list[str]) -> Figure:
    """A count that must be zero, with the first case if it is not."""
    return Figure(name, len(problems), target=("=", 0), note=problems[0] if problems else "")


def p99(values: Iterable[float]) -> float:
    ordered = sorted(values)
    return ordered[round((len(ordered) - 1) * 0.99)]


def show(title: str, figures: list[Figure]) -> bool:
    """Prints the figures, and says whether all their targets are met."""
    print(f"\n{title}", *figures, sep="\n", flush=True)
    return not any(figure.missed for figure in figures)
