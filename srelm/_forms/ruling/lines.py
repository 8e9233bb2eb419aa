"""Find thin, straight lines that run across a picture, and erase them from under the writing.

For lines that run down a picture, transpose it.
"""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from srelm._core.lines import clear_band, erase_band, fit_line, longest_run
from srelm._typing import Array

MAX_SLOPE = 0.09  # 5 degrees
MAX_TRIES = 200  # Only a texture has more long runs than this.
MIN_SLENDERNESS = 8  # length / thickness, blur included
MIN_BARE = 0.2  # The share of a line's length that must be clear of strokes, for it to be measured.
MAX_BEND = 0.5, 0.002  # Its middle strays by at most a + b length pixels, as a root mean square.
MAX_STEP = 2  # Two pieces of one line may be misaligned by this many pixels.
DARKER = 2  # Ink this many times as dark as a line is a stroke. A thin line itself varies by less.


class Line(NamedTuple):
    """The pixels within thickness / 2 of y = level + slope x, for start <= x < stop."""

    start: int
    stop: int
    level: float
    slope: float
    thickness: float

    @property
    def length(self) -> int:
        return self.stop - self.start

    def y(self, x: float) -> float:
        return self.level + self.slope * x


def widen(mask: Array) -> Array:
    """Add the pixels above and below each set one, so that no path slips off a hairline."""
    wide = mask.copy("K")
    wide[1:] |= mask[:-1]
    wide[:-1] |= mask[1:]
    return wide


def find_lines(wide: Array, min_length: int) -> list[Line]:
    """The lines in a widened mask of bytes, longest first. A gap of two pixels does not end one."""
    untried, lines = widen(wide.T).T, []
    slopes, paths = _paths(wide.shape[1])
    for _ in range(MAX_TRIES):
        if not (run := longest_run(untried, paths, min_length)):
            break
        start, stop, row, path = run
        line, is_straight = measure(wide, start, stop, row, slopes[path])
        if is_straight and line.length >= MIN_SLENDERNESS * line.thickness:
            lines.append(line)
        clear_band(untried, start, stop, row, slopes[path], 1)
        clear_band(untried, *line[:4], _half_width(line))
    return lines


def join_pieces(wide: Array, lines: list[Line], max_gap: float) -> list[Line]:
    """Join lines that continue each other, as the sides of a row of boxes do."""
    joined: list[Line] = []
    for line in sorted(lines):
        for place, left in enumerate(joined):
            is_next = line.start - left.stop <= max_gap and line.stop > left.stop
            if is_next and abs(left.y(line.start) - line.y(line.start)) <= MAX_STEP:
                slope = (line.y(line.stop) - left.y(left.start)) / (line.stop - left.start)
                level = line.y(line.stop) - slope * line.stop
                whole, is_straight = measure(wide, left.start, line.stop, level, slope)
                if is_straight:
                    joined[place] = whole
                    break
        else:
            joined.append(line)
    return joined


def measure(wide: Array, start: int, stop: int, level: float, slope: float) -> tuple[Line, bool]:
    """The line that best fits a widened mask along a rough one, and whether it fits well."""
    if not (fit := fit_line(wide, start, stop, level, slope, MIN_BARE)):
        return Line(start, stop, level, slope, 1), False
    level, slope, section, bend = fit
    line = Line(start, stop, level, slope, max(1, section - 2))  # `widen` added two pixels.
    return line, abs(slope) <= 2 * MAX_SLOPE and bend <= MAX_BEND[0] + MAX_BEND[1] * line.length


def erase(ink: Array, line: Line) -> None:
    """Take a line out of the ink, and keep the strokes that touch it, cross it or lie on it."""
    start, stop = max(0, line.start - 1), min(ink.shape[1], line.stop + 1)
    erase_band(ink, start, stop, line.level, line.slope, _half_width(line), MIN_BARE, DARKER)


def _half_width(line: Line) -> int:
    """The distance from a line's middle to the first row that is surely clear of it."""
    return int(line.thickness / 2 + 1.5)


@lru_cache(16)
def _paths(width: int) -> tuple[list[float], Array]:
    """The slopes and rows of straight paths whose far ends are two pixels apart, flattest first."""
    most = 2 * math.ceil(MAX_SLOPE * width / 2)
    slopes = [drop / width for drop in sorted(range(-most, most + 1, 2), key=abs)]
    return slopes, np.floor(np.outer(slopes, np.arange(width)) + 0.5).astype(np.intc)
