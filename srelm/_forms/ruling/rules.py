"""Tell a form's printed lines from straight strokes of the pen, and erase them.

A 1 or the bar of a 7 can be as thin and straight as print, so a line is judged by its place. A
*rule* runs across the picture, a *wall* runs down it from one rule or edge to another, and *teeth*
stand on a rule. The constants were chosen on `benchmarks/forms.py`, with MNIST's training digits.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from srelm._forms.morphology import find_boxes, label
from srelm._forms.ruling.lines import Line, erase, find_lines, join_pieces, widen
from srelm._forms.ruling.teeth import BORDER, MAX_LEAN, SLACK, find_double_walls, find_teeth
from srelm._typing import Array

# The least length of a box's side, and of any other rule, as shares of the picture's shorter side.
MIN_SIDE, MIN_RULE = 0.3, 0.6
# The least length of a rule that is clear of the writing, and of any other, in writing heights.
CLEAR, LONG = 0.8, 1.5
LONGEST_BAR = 2.2  # in writing heights
MAX_BOW = 0.33  # pixels by which the middle of a short printed line strays from straight
CORNER = 0.12  # of the picture's shorter side
MAX_GAP = 0.15  # between boxes in a row, as a share of the picture's shorter side
CROPPED = 0.8  # If writing spans this share of the picture's height, the picture was cropped to it.
SPECKS = 0.02  # The share of the writing's pixels that may lie beyond each side of its extent.


class Extent(NamedTuple):
    top: int
    bottom: int
    left: int
    right: int


class Ruling(NamedTuple):
    """The printed lines of a picture."""

    slope: float | None  # None if they are known from a blank form, so that none is left
    rules: list[Line]
    dividers: list[float]  # the columns of its walls and teeth


def erase_rules(ink: Array, faintest: int, rim: int) -> tuple[Array, Ruling | None]:
    """Bytes of ink without boxes, combs and ruled lines; and those, if there were any.

    Lines are darker than `faintest`. Within `rim` pixels of an edge, ink need not be writing.
    """
    mask = (ink > faintest).view(np.uint8)
    min_length, transposed = max(12, round(MIN_SIDE * min(ink.shape))), widen(mask.T)
    wide, max_gap = widen(mask), MAX_GAP * min(ink.shape)
    rules = join_pieces(wide, find_lines(wide, min_length), max_gap)
    doubles = find_double_walls(ink, transposed, rules)
    down = [
        line
        for line in find_lines(transposed, min_length)
        if not any(_is_within(line, double) for double in doubles)
    ]
    teeth = {rule: find_teeth(transposed, rule) for rule in rules}
    while True:  # A line found to be a stroke joins the writing, and the rest are judged again.
        walls = doubles + [line for line in down if _is_wall(line, rules, ink.shape)]
        if not rules and not walls:
            return ink, None
        writing = ink.copy()
        for line in rules:
            erase(writing, line)
        uprights = walls + [tooth for rule in rules for tooth in teeth[rule]]
        for line in uprights:
            erase(writing.T, line)
        dividers = [line.y((line.start + line.stop) / 2) for line in uprights]
        reading = _Reading(ink, mask, writing > 2 * faintest, rim, walls)
        if not rules:
            ruling = Ruling(-walls[0].slope, [], dividers)
            return (ink, None) if reading.is_cropped else (writing, ruling)
        confirmed = [rule for rule in rules if reading.is_rule(rule, rules, teeth[rule])]
        if confirmed == rules:
            return writing, Ruling(max(rules, key=lambda rule: rule.length).slope, rules, dividers)
        rules = confirmed


@dataclass(eq=False)
class _Reading:
    """A guess at which ink is writing. The remaining lines are judged by their place beside it."""

    ink: Array
    mask: Array  # of all the ink
    writing: Array
    rim: int
    walls: list[Line]

    @cached_property
    def pixels(self) -> tuple[Array, Array]:
        """The rows and columns of the writing inside the rim."""
        rim, (height, width) = self.rim, self.mask.shape
        places = np.flatnonzero(self.writing[rim : height - rim, rim : width - rim])
        rows, columns = np.divmod(places, width - 2 * rim)
        return rows + rim, columns + rim

    @cached_property
    def extent(self) -> Extent | None:
        rows, columns = self.pixels
        if len(rows) < MIN_SIDE * min(self.mask.shape):
            return None
        skipped = int(SPECKS * len(rows))
        ends = [skipped, ~skipped]
        return Extent(*rows[ends].tolist(), *np.sort(columns)[ends].tolist())

    @cached_property
    def body(self) -> tuple[int, int]:
        """The top and bottom of the writing's largest piece, with any lines that it touches."""
        labels = label(self.mask)
        return tuple(find_boxes(labels)[np.bincount(labels[self.pixels]).argmax() - 1, 0].tolist())

    @property
    def is_cropped(self) -> bool:
        height, width = self.mask.shape
        if not self.extent:  # A 1 or a 4 may be nothing but lines, and is narrow.
            return width < CROPPED * height
        return self.body[1] - self.body[0] >= CROPPED * height

    def is_rule(self, line: Line, rules: list[Line], teeth: list[Line]) -> bool:
        shape = self.mask.shape
        walls = [wall for wall in self.walls if _meet(line, wall)]
        is_long = line.length >= MIN_RULE * min(shape) or _is_cut(line, shape)
        if any(_meet(rule, wall) for wall in walls for rule in rules if rule is not line):
            return is_long or all(_ends_at(line, walls))  # It is a side of a box.
        if not is_long:
            return False

        posts, y = walls + teeth, line.y((line.start + line.stop) / 2)
        top, bottom, left, right = self.extent or (y, y, line.stop, line.start)
        top = min(top, y, *(post.start for post in posts))
        bottom = max(bottom, y, *(post.stop for post in posts))
        is_low, at_posts = y > bottom - (bottom - top) / 4, _ends_at(line, posts)
        ends = zip((line.start, line.stop - 1), at_posts, strict=True)
        is_closed = all(at_post or _at_edge(line, x, shape) for x, at_post in ends)
        overhang = min(left - line.start, line.stop - right) - line.thickness / 2 - SLACK
        is_below = bool(self.extent) and is_low and y > self.body[1]
        is_clear = (is_low and overhang > 0) or is_below or _is_cut(line, shape)
        # The bar of a 5 or the foot of a 2 may be long, but it starts at the digit, or it bows.
        is_short = self.extent and line.length < LONGEST_BAR * (bottom - top)
        is_apart = is_clear or (is_low and any(at_posts))
        if is_short and not is_closed and (not is_apart or _bow(self.ink, line) > MAX_BOW):
            return False
        if line.length >= LONG * (bottom - top):
            return True
        if is_low and all(at_posts):  # It is a cell of a comb.
            return True
        if self.is_cropped:
            is_outer = is_low or y < top + (bottom - top) / 8
            return is_below or (is_closed and is_outer and overhang > line.length / 10)
        return is_closed or (is_clear and line.length >= CLEAR * (bottom - top))


def _bow(ink: Array, line: Line) -> float:
    """How far the middle of a line usually is from straight, where no other stroke meets it."""
    x, reach = np.arange(line.start, line.stop), int(line.thickness / 2) + 3
    rows = np.rint(line.level + line.slope * x).astype(int) + np.arange(-reach, reach + 1)[:, None]
    band = np.pad(ink, [(2 * reach, 2 * reach), (0, 0)])[rows + 2 * reach, x].astype(float)
    band = np.maximum(band - np.median(band.max(axis=0)) / 4, 0)
    is_alone = band.any(axis=0) & (band.sum(axis=0) < 1.3 * np.median(band.sum(axis=0)))
    if np.count_nonzero(is_alone) < 4:
        return 0
    x, middles = x[is_alone], (band * rows).sum(axis=0)[is_alone] / band.sum(axis=0)[is_alone]
    return float(np.std(middles - np.polyval(np.polyfit(x, middles, 1), x)))


def _ends_at(rule: Line, uprights: list[Line]) -> list[bool]:
    """Whether one of the uprights stands at each end of a rule."""
    margin = rule.thickness + SLACK
    return [
        any(abs(line.y(rule.y(x)) - x) <= margin + line.thickness for line in uprights)
        for x in (rule.start, rule.stop - 1)
    ]


def _is_wall(line: Line, rules: list[Line], shape: tuple[int, ...]) -> bool:
    if _is_cut(line, shape[::-1]):
        return True
    met = [rule for rule in rules if _meet(rule, line)]
    for y in line.start, line.stop - 1:
        x = line.y(y)
        ends_on_rule = any(abs(rule.y(x) - y) <= rule.thickness + SLACK for rule in met)
        if not ends_on_rule and not _at_edge(line, y, shape[::-1]):
            return False
    margin = line.thickness + SLACK + MAX_LEAN * line.length
    return min(x, shape[1] - 1 - x) < BORDER * min(shape) or any(
        min(x - rule.start, rule.stop - x) <= margin
        or (abs(line.slope + rule.slope) <= MAX_LEAN and abs(line.thickness - rule.thickness) <= 1)
        for rule in met
    )


def _is_within(line: Line, band: Line) -> bool:
    middle = (line.start + line.stop) / 2
    return abs(line.y(middle) - band.y(middle)) <= band.thickness / 2


def _meet(rule: Line, upright: Line) -> bool:
    x = (upright.level + upright.slope * rule.level) / (1 - upright.slope * rule.slope)
    margin = rule.thickness + SLACK
    return (
        rule.start - margin <= x <= rule.stop + margin
        and upright.start - margin <= rule.y(x) <= upright.stop + margin
    )


def _at_edge(line: Line, x: int, shape: tuple[int, ...]) -> bool:
    """Whether a line's point in this column is at an edge of the picture."""
    y = line.y(x)
    return min(y, shape[0] - 1 - y) <= line.thickness / 2 + 1 or min(x, shape[1] - 1 - x) <= 1


def _is_cut(line: Line, shape: tuple[int, ...]) -> bool:
    """Whether a line lies on the top or bottom edge of the picture, or slants off it.

    A short one must come from a corner. Elsewhere it is a stroke that grazes the edge.
    """
    top, bottom = sorted((line.y(line.start), line.y(line.stop - 1)))
    is_short = line.length < MIN_RULE * min(shape)
    if is_short and min(line.start, shape[1] - line.stop) > CORNER * min(shape):
        return False
    return min(top, shape[0] - 1 - bottom) <= line.thickness / 2 + 1
