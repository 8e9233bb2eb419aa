"""Find the upright lines that divide a rule into cells: a comb's teeth, and double walls."""

from itertools import combinations
from statistics import median_low

import numpy as np

from srelm._core.lines import rises
from srelm._forms.ruling.lines import Line, measure
from srelm._typing import Array

# Shares of the picture's shorter side.
MIN_HEIGHT = 0.08
MIN_PITCH = 0.25
BORDER = 0.2
MIN_ROW = 1.15  # The least width of a box and a part of the next, in heights.
HOLLOW = 0.95  # The gap between two close lines has at most this share of their darkness.
MAX_LEAN = 0.02  # The tangent by which printed lines may be out of square.
SLACK = 3  # The pixels by which lines that meet may miss each other.


def find_teeth(wide: Array, rule: Line) -> list[Line]:
    """The teeth on a rule, in the widened mask of the transposed picture.

    A 1 can look just like a tooth. So a line counts as a tooth only at the end of the rule or of
    the picture, or in an evenly spaced row of such lines.
    """
    width, height = wide.shape
    side, margin = min(wide.shape), rule.thickness + SLACK
    heights = rises(wide.T, *rule[:4])
    if not (stems := _find_stems(wide, rule, heights)):
        return []
    places = _even_places(stems, rule, heights, MIN_PITCH * side)
    is_flanked = max(min(stems), width - max(stems)) < BORDER * side
    border = BORDER * side / (1 if is_flanked else 2)
    teeth = [
        stem
        for x, stem in stems.items()
        if min(x - rule.start, rule.stop - x) <= margin + stem.thickness / 2
        or (min(x, width - x) < border and stem.length < height / 2)
        or any(abs(x - place) <= SLACK for place in places)
    ]
    usual = median_low(stem.length for stem in stems.values())
    thickness = median_low(stem.thickness for stem in stems.values())
    for x in places:
        if all(abs(x - found) > SLACK for found in stems):  # A stroke hides it.
            foot = min(height - 1, max(0, round(rule.y(x))))
            level = x + rule.slope * foot
            teeth.append(Line(max(0, foot - usual), foot + 1, level, -rule.slope, thickness))
    return teeth


def find_double_walls(ink: Array, wide: Array, rules: list[Line]) -> list[Line]:
    """The facing sides of boxes that stand close, each pair as one thick line.

    They blur into each other, so that neither could be measured or erased alone. Unlike a thick
    stroke, the pair is lighter along its middle.
    """
    doubles = []
    for upper, lower in combinations(sorted(rules, key=lambda rule: rule.y(len(wide) / 2)), 2):
        height = lower.y(len(wide) / 2) - upper.y(len(wide) / 2)
        if not MIN_PITCH * min(wide.shape) < height < min(upper.length, lower.length) / MIN_ROW:
            continue
        for run in _runs(rises(wide.T, *lower[:4]) >= height, SLACK):
            x, thickness = lower.start + (run[0] + run[-1]) / 2, run[-1] - run[0]
            top, foot = max(0, round(upper.y(x))), min(len(ink) - 1, round(lower.y(x)))
            if thickness <= lower.thickness + 2 or foot <= top:
                continue
            pair = Line(top, foot + 1, x + lower.slope * foot, -lower.slope, thickness)
            rows, side = np.arange(top, foot), (thickness - lower.thickness) / 2
            columns = np.rint(pair.level + pair.slope * rows + [[-side], [0], [side]]).astype(int)
            left, middle, right = np.median(ink[rows, columns.clip(0, len(wide) - 1)], axis=1)
            if middle < HOLLOW * min(left, right):
                doubles.append(pair)
    return doubles


def _runs(is_set: Array, max_gap: int) -> list[list[int]]:
    """The indices that are set, split into groups at the wider gaps."""
    runs: list[list[int]] = []
    for place in is_set.nonzero()[0].tolist():
        if not runs or place > runs[-1][-1] + 1 + max_gap:
            runs.append([])
        runs[-1].append(place)
    return runs


def _find_stems(wide: Array, rule: Line, heights: Array) -> dict[float, Line]:
    """The lines that are as thin as a rule and stand square on it, by the column of their feet."""
    stems, lengths = {}, heights.tolist()
    for group in _runs(heights >= MIN_HEIGHT * min(wide.shape) + rule.thickness, 0):
        length = max(lengths[place] for place in group)
        x = rule.start + median_low(place for place in group if lengths[place] >= length - 2)
        foot = int(rule.y(x) + 0.5)
        level, top = x + rule.slope * foot, max(0, foot + 1 - length)
        stem, is_straight = measure(wide, top, foot + 1, level, -rule.slope)
        is_square = abs(stem.slope + rule.slope) <= MAX_LEAN + 1.5 / length  # 1.5: whole pixels
        if is_straight and is_square and stem.thickness <= rule.thickness + 2:
            stems[stem.y(foot)] = stem
    return stems


def _even_places(
    stems: dict[float, Line], rule: Line, heights: Array, min_pitch: float
) -> list[float]:
    """The longest series of evenly spaced columns along a rule that all have an upright line."""
    feet = list(stems)
    best: list[float] = []
    least = 0.7 * median_low(stem.length for stem in stems.values())
    start, stop = rule.start + rule.thickness + SLACK, rule.stop - rule.thickness - SLACK
    for left, right in combinations(feet[:2] + feet[2:][-2:], 2):
        for n_cells in range(1, int((right - left) / min_pitch) + 1):
            pitch = (right - left) / n_cells
            first = start + (left - start) % pitch
            places = [first + k * pitch for k in range(int((stop - first) // pitch) + 1)]
            # Any two stems are evenly spaced, so it takes a third, or both ends of the rule.
            is_row = len(places) > 2 or abs(rule.length / pitch - len(places) - 1) < 0.2
            stands = (heights[round(x) - rule.start] >= least for x in places)
            if is_row and len(places) > len(best) and all(stands):
                best = places
    return best
