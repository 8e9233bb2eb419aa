"""Group the blots of a field into marks, each of which is a digit, digits that touch, or neither.

The constants were chosen on `benchmarks/forms.py`, with MNIST's training digits.
"""

from collections import defaultdict
from functools import reduce
from typing import NamedTuple

import numpy as np

from srelm._forms.ink import Blots
from srelm._forms.morphology import dilate, label
from srelm._typing import Array

SKIP = 0.08  # The widest gap in a stroke, as a share of the largest blot's length.
LARGE = 0.25  # Strokes with this share of the largest one's ink set the usual height of a digit.
SPECK = 0.02  # A stroke with less than this share of the large strokes' median ink is dirt.
OVERLAP = 0.6  # Blots that share this much of the narrower one's columns are one mark.
MAX_PRINT_WIDTH = 0.35  # As a share of its height. A wider mark may be a narrow 0 or 8.
MAX_SWAY = 0.4  # pixels. A mark whose centre line deviates less from upright may be print.
# Shares of a digit's usual height.
MIN_HEIGHT = 0.55  # of a digit
SQUAT = 0.4, 0.75  # A flat 2 or 0 has at least this height and width.
REACH = 0.25  # the widest gap between a digit and a piece of it
HIGH = 0.3  # A piece whose middle is this near a digit's top may be the bar of a 5.


class Marks(NamedTuple):
    inks: list[Array]  # from left to right, as `Blots.crop` gives them
    height: float  # a digit's usual height, in pixels
    has_strays: bool  # whether there may be other things, such as a point, a dash or print


class _Group(NamedTuple):
    left: int
    right: int
    top: int
    bottom: int
    blots: list[int]

    def join(self, other: "_Group") -> "_Group":
        left, right = min(self.left, other.left), max(self.right, other.right)
        top, bottom = min(self.top, other.top), max(self.bottom, other.bottom)
        return _Group(left, right, top, bottom, self.blots + other.blots)

    def is_digit(self, height: float) -> bool:
        """Whether it is tall enough for a digit, or at least for a squat one that is wide."""
        tall, wide = (self.bottom - self.top) / height, (self.right - self.left) / height
        return tall >= MIN_HEIGHT or (tall >= SQUAT[0] and wide >= SQUAT[1])

    def gap(self, other: "_Group") -> int:
        """The columns between two groups, or minus those that they share."""
        return max(self.left, other.left) - min(self.right, other.right)


def find_marks(blots: Blots) -> Marks:
    strokes = _find_strokes(blots)
    masses = np.array([sum(blots.masses[blot.blots[0]] for blot in each) for each in strokes])
    wholes, is_large = (
        [reduce(_Group.join, each) for each in strokes],
        masses >= LARGE * masses.max(),
    )
    height = float(np.median(np.array([each.bottom - each.top for each in wholes])[is_large]))
    groups = []
    for index in np.flatnonzero(masses > SPECK * np.median(masses[is_large])):
        are_neighbours = sum(blot.is_digit(height) for blot in strokes[index]) > 1
        groups += strokes[index] if are_neighbours else [wholes[index]]
    groups = _stack(sorted(groups), height)
    digits = [group for group in groups if group.is_digit(height)]
    has_strays = False
    for piece in [group for group in groups if not group.is_digit(height)]:
        gaps = [piece.gap(digit) for digit in digits]
        nearest = digits[place := int(np.argmin(gaps))]
        is_high = (piece.top + piece.bottom) / 2 < nearest.top + HIGH * height
        if gaps[place] < (REACH * height if is_high else 0):
            digits[place] = nearest.join(piece)
        else:
            has_strays = True
    inks = [blots.crop(digit.blots) for digit in digits]
    has_print = blots.skew is not None and any(_may_be_print(ink, blots.skew) for ink in inks)
    return Marks(inks, height, has_strays or has_print)


def _find_strokes(blots: Blots) -> list[list[_Group]]:
    """The blots, in sets that nearly touch, as where a pen has skipped."""
    radius = max(1, round(SKIP / 2 * np.ptp(blots.boxes[blots.masses.argmax()], axis=1).max()))
    is_writing = np.append(False, blots.masses > 0)[blots.labels]
    sets = label(dilate(is_writing, radius))
    owners = np.zeros(len(blots.masses) + 1, int)
    owners[blots.labels[is_writing]] = sets[radius:-radius, radius:-radius][is_writing]
    strokes = defaultdict(list)
    for blot in np.flatnonzero(blots.masses).tolist():
        (top, bottom), (left, right) = blots.boxes[blot].tolist()
        strokes[owners[blot + 1]].append(_Group(left, right, top, bottom, [blot]))
    return list(strokes.values())


def _may_be_print(ink: Array, skew: float) -> bool:
    """Whether a mark is so thin, straight and upright that it may be a printed line, not a 1."""
    if ink.shape[1] > MAX_PRINT_WIDTH * len(ink):
        return False
    rows = np.flatnonzero(ink.sum(axis=1) > ink.sum() / len(ink) / 2)
    middles = ink[rows] @ np.arange(ink.shape[1]) / ink[rows].sum(axis=1)
    return float(np.std(middles + skew * rows)) < MAX_SWAY


def _stack(groups: list[_Group], height: float) -> list[_Group]:
    """Join neighbours that lie above one another, or are both too short to be digits."""
    stacks = groups[:1]
    for group in groups[1:]:
        pair = stacks[-1], group
        narrower = min(each.right - each.left for each in pair)
        are_short = not any(each.is_digit(height) for each in pair)
        if group.gap(stacks[-1]) <= (0 if are_short else -OVERLAP * narrower):
            stacks[-1] = stacks[-1].join(group)
        else:
            stacks.append(group)
    return stacks
