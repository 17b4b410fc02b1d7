"""How large a scale benchmark runs."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    shrink: int
    minutes: float

    def of(self, full_count: int) -> int:
        return max(full_count // self.shrink, 1)
