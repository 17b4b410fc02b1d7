"""Runs cases one at a time, and holds the server to its caps over each."""

import collections
import re
import sys
import time
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from tests.support.processes import Process

from .. import machine
from ..figures import Figure, none_of

MAX_GROWTH_MB = 300

# It sends one input, and returns what came of it or raises.
Case = partial[str]


@dataclass
class Tally:
    cpu_cap: float
    outcomes: collections.Counter[str] = field(default_factory=collections.Counter)
    faults: list[str] = field(default_factory=list)
    dearest: tuple[float, str] = (0, "")


class Watch:
    def __init__(self, server: Process) -> None:
        self.server = server
        self.log = Path(server.log.name).open(errors="replace")  # noqa: SIM115
        self.first_peak, self.reported_mb = self.peak_mb(), MAX_GROWTH_MB

    def growth_mb(self) -> float:
        return self.peak_mb() - self.first_peak

    def peak_mb(self) -> float:
        """The kernel's high-water mark, which misses no spike between two readings."""
        status = Path(f"/proc/{self.server.pid}/status").read_text()
        return int(re.findall(r"VmHWM:\s*(\d+)", status)[0]) / 1024

    def run(self, cases: Iterable[Case], cpu_cap: float, seconds: float) -> list[Figure]:
        tally, end = Tally(cpu_cap), time.monotonic() + seconds
        for case in cases:
            if time.monotonic() > end:
                tally.faults.append(f"Out of time before {name_of(case):.100}")
                break
            self.attempt(case, tally)
            if not self.server.running:
                sys.exit(f"The server died, with the status {self.server.wait()}.")
        outcomes = ", ".join(f"{count} {name}" for name, count in tally.outcomes.most_common())
        cpu, dearest = tally.dearest
        return [
            Figure("inputs", tally.outcomes.total(), note=outcomes),
            none_of("faults", tally.faults),
            Figure("most CPU for one input", cpu, "s", ("<", cpu_cap), dearest),
            Figure("growth of peak memory so far", self.growth_mb(), "MB", ("<", MAX_GROWTH_MB)),
        ]

    def attempt(self, case: Case, tally: Tally) -> None:
        before, problems = machine.cpu_seconds(self.server.pid), []
        try:
            tally.outcomes[case()] += 1
        except Exception as error:
            tally.outcomes["faulty"] += 1
            problems.append(f"{error!r:.400}")
        if (cpu := machine.cpu_seconds(self.server.pid) - before) >= tally.cpu_cap:
            problems.append(f"It took {cpu:.1f} s of CPU.")
        if self.server.running and (growth := self.growth_mb()) > self.reported_mb:
            self.reported_mb = growth + MAX_GROWTH_MB / 10
            problems.append(f"Peak memory has grown by {growth:.0f} MB.")
        problems += [f"Logged: {line[-1500:]}" for line in self.log if is_error(line)]
        tally.dearest = max(tally.dearest, (cpu, f"{name_of(case):.100}"))
        if problems:
            tally.faults.append(f"{name_of(case):.100}")
            print(f"\nFault in {name_of(case)}", *problems, sep="\n    ", flush=True)


def is_error(line: str) -> bool:
    return '"level":"ERROR"' in line or "Traceback" in line


def name_of(case: Case) -> str:
    """Its function and its input, with long repeats left out."""
    given = (each for each in case.args if isinstance(each, str | bytes | tuple | dict))
    shown = (re.sub(r"(.{1,12}?)\1{8,}", r"\1…", f"{each!a:.3000}") for each in given)
    return f"{case.func.__name__}({', '.join(f'{each:.600}' for each in shown)})"
