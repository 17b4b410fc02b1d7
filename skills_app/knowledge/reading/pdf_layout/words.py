"""The text that a page draws, from PDFium, as runs."""

import math
import re
import statistics
from bisect import bisect
from collections.abc import Iterator

import pypdfium2 as pdfium
from pypdfium2 import raw

from skills_app.knowledge.reading.pdf_layout.runs import BREAK, IDEOGRAPH, Box, Run

# A gap of this many line heights separates two cells or columns, and not two words.
MIN_GUTTER = 0.7
# A word that is wider than this many line heights a letter may be two cells that PDFium joined.
MAX_LETTER_WIDTH = 0.62

_WORD = re.compile(f"[^\\s{BREAK}]+{BREAK}?")
_BARE_BREAK = re.compile(r"\S\r\n")


class PageText:
    """Positions are turned so that most of the text runs from left to right."""

    def __init__(self, page: pdfium.PdfPage) -> None:
        self._page = page.get_textpage()
        self._handle, self._rect = self._page.raw, raw.FS_RECTF()
        count = self._page.count_chars()
        self.text = self._page.get_text_range()
        if len(self.text) != count:  # Only then do the positions in the text not match PDFium's.
            codes = (raw.FPDFText_GetUnicode(self._handle, at) for at in range(count))
            self.text = "".join(BREAK if c == 2 else chr(min(c, 0x10FFFF)) for c in codes)
        sample = [at for at in range(0, count, count // 25 + 1) if not self.text[at].isspace()]
        self._turns = statistics.mode([round(self._angle(at)) % 4 for at in sample] or [0])

    def box(self, left: float, bottom: float, right: float, top: float) -> Box:
        """A rectangle of the PDF's own coordinates, turned."""
        match self._turns:
            case 0:
                return left, -top, right, -bottom
            case 1:
                return -top, -right, -bottom, -left
            case 2:
                return -right, bottom, -left, top
        return bottom, left, top, right

    def runs(self, dividers: list[Box]) -> list[Run]:
        """Join words into runs. No run crosses one of the vertical lines `dividers`."""
        words: list[Run] = []
        after_breaks = set()  # The words before which PDFium has put a line break and no space.
        for match in _WORD.finditer(self.text):
            if _BARE_BREAK.match(self.text, max(match.start() - 3, 0), match.start()):
                after_breaks.add(len(words))
            words += self._words(match)
        gaps = [b.gap_to(a) for a, b in zip(words, words[1:] + words[:1], strict=True)]
        dividers = sorted(dividers)
        runs: list[Run] = []
        for at, word in enumerate(words):
            word.order = at
            if at and _continues(words, gaps, at) and not _is_divided(runs[-1], word, dividers):
                runs[-1].absorb(word, _between(words[at - 1], word) if at in after_breaks else " ")
            else:
                runs.append(Run(word.text, word.left, word.top, word.right, word.bottom, at))
                runs[-1].is_upright = word.is_upright
        for run in runs:  # PDFium gives some characters as the two halves that UTF-16 has.
            run.text = run.text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return runs

    def _words(self, match: re.Match[str]) -> Iterator[Run]:
        text, start = match[0].replace(BREAK, "-"), match.start()
        left, top, right, bottom = self._letter(start)
        last = self._letter(start + len(text) - 1)
        is_level = abs(last[3] - bottom) + abs(last[1] - top) < (bottom - top) / 5
        widest = MAX_LETTER_WIDTH * len(text) * (bottom - top)
        if is_level and last[0] >= left and (len(text) == 1 or last[2] - left <= widest):
            yield Run(text, left, top, last[2], bottom, 0, len(text) > 1 or self._is_upright(start))
        elif not self._is_upright(start) or (abs(last[0] - left) < 1 and IDEOGRAPH.match(text)):
            corners = min(left, last[0]), min(top, last[1]), max(right, last[2])
            yield Run(text, *corners, max(bottom, last[3]), 0, False)
        else:
            yield from self._by_letter(text, start)

    def _by_letter(self, text: str, start: int) -> Iterator[Run]:
        word, was_raised = Run(text[0], *self._letter(start)), False
        for at in range(1, len(text)):
            letter = Run(text[at], *self._letter(start + at))
            is_near = word.is_level_with(letter) and word.gap_to(letter) < word.height / 2
            if is_near or letter.height < 0.1:
                is_raised = _is_raised(letter, word)
                word.absorb(letter, "^" if is_raised and not was_raised else "")
                was_raised = is_raised
            else:
                yield word
                word, was_raised = letter, False
        yield word

    def _letter(self, at: int) -> Box:
        raw.FPDFText_GetLooseCharBox(self._handle, at, rect := self._rect)
        return self.box(rect.left, rect.bottom, rect.right, rect.top)

    def _angle(self, at: int) -> float:
        """The direction of a letter's baseline, in quarter turns clockwise."""
        raw.FPDFText_GetMatrix(self._handle, at, matrix := raw.FS_MATRIX())
        return -math.atan2(matrix.b, matrix.a) / (math.pi / 2)

    def _is_upright(self, at: int) -> bool:
        return abs((self._angle(at) - self._turns + 2) % 4 - 2) < 0.1


def _is_raised(piece: Run, before: Run) -> bool:
    """Without a mark, 10 with a raised 3 would read as 103."""
    return piece.text[0].isdigit() and before.bottom - piece.bottom > before.height / 4


def _between(before: Run, word: Run) -> str:
    """PDFium may see a new line where a word is drawn in pieces, as browsers do to kern it."""
    if not (word.is_upright and -0.2 < (word.left - before.right) / max(before.height, 1) < 0.08):
        return " "
    return "^" if _is_raised(word, before) else ""


def _continues(words: list[Run], gaps: list[float], at: int) -> bool:
    before, word, gap = words[at - 1], words[at], gaps[at - 1]
    if not (before.is_upright and word.is_upright):
        return before.is_upright == word.is_upright and gap < min(before.height, word.height)
    if not before.is_level_with(word):
        return False
    if gap < MIN_GUTTER * (height := max(before.height, word.height)):
        return True
    # Justified text stretches all the spaces of a line by the same amount.
    is_even = abs(gap - gaps[at]) < 0.1 or (at > 1 and abs(gap - gaps[at - 2]) < 0.1)
    return is_even and gap < 2 * height and (before.text[0].islower() or word.text[0].islower())


def _is_divided(run: Run, word: Run, dividers: list[Box]) -> bool:
    between = dividers[bisect(dividers, (run.right - 1,)) : bisect(dividers, (word.left + 1,))]
    return any(top < word.middle < bottom for _, top, _, bottom in between)
