"""Runs of text with their positions, and the lines that they form."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

# Stands for a hyphen at the end of a line, until the whole document shows whether it is real.
BREAK = "\ufffe"
IDEOGRAPH = re.compile("[\u3040-\u9fff]")

Box = tuple[float, float, float, float]  # Left, top, right and bottom. Down is positive.


@dataclass(eq=False, slots=True)
class Run:
    """Words that are close together on one line."""

    text: str
    left: float
    top: float
    right: float
    bottom: float
    order: int = 0  # Its position in the order of drawing.
    is_upright: bool = True
    is_field: bool = False

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def middle(self) -> float:
        return (self.top + self.bottom) / 2

    def is_level_with(self, other: "Run") -> bool:
        shared = min(self.bottom, other.bottom) - max(self.top, other.top)
        return shared > min(self.height, other.height) / 2

    def gap_to(self, other: "Run") -> float:
        return max(self.left, other.left) - min(self.right, other.right)

    def absorb(self, other: "Run", between: str) -> None:
        self.text += between + other.text
        self.is_field |= other.is_field
        self.left, self.right = min(self.left, other.left), max(self.right, other.right)


Line = list[Run]


def lines_of(runs: Iterable[Run]) -> list[Line]:
    """From top to bottom, and each from left to right."""
    lines: list[Line] = []
    for run in sorted(runs, key=lambda each: each.middle):
        if lines and run.is_level_with(lines[-1][0]):
            lines[-1].append(run)
        else:
            lines.append([run])
    return [sorted(line, key=lambda each: each.left) for line in lines]


def gap_between(above: Line, below: Line) -> float:
    """The space between two lines, in heights of a line."""
    return (below[0].top - above[0].bottom) / max(min(above[0].height, below[0].height), 1)


def joined(texts: Iterable[str], between: str) -> str:
    """Join lines of text. A word that is broken over two of them is put together."""
    pieces = []
    for text in texts:
        if text[-1:] in ("-", "\u2010") and text[-2:-1].isalnum():
            pieces += [text[:-1], BREAK]
        else:  # Chinese and Japanese have no spaces between words.
            pieces += [
                text,
                ""
                if text[-1:] == "\xad" or (between == " " and IDEOGRAPH.match(text[-1:]))
                else between,
            ]
    last = "-" if pieces and pieces[-1] == BREAK else ""
    return "".join(pieces[:-1]) + last


def text_of(lines: Iterable[Line], between: str = "\n") -> str:
    return joined((" ".join(run.text for run in line) for line in lines), between)
