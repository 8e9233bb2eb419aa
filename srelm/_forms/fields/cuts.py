"""Find the many places at which a strip may be parted into characters."""

from typing import NamedTuple

import numpy as np

from srelm._core.pieces import add_seams, sweep
from srelm._forms.fields.strip import HEIGHT, Strip
from srelm._typing import Array

MAX_CUTS_PER_HEIGHT = 30  # Only a texture has more, for each digit's height of its length.


class Search(NamedTuple):
    """Costs are in crossings of a stroke. They trade crowded fields for time: see `forms`."""

    leftward: float  # for each step sideways on the way down. Most writing leans to the right.
    rightward: float
    max_cost: float
    min_ink: float  # between two cuts, in squared widths of the pen
    min_stroke: float  # more of that, in strokes as long as a digit is high


AROUND_BLOTS = Search(0.003, 0.004, 0.3, 0.25, 0)
THROUGH_STROKES = Search(0.04, 0.08, 2.6, 0, 0.2)


def find_cuts(strip: Strip) -> Array:
    """(n_cuts, height): seams from the top to the bottom, by the ink to their left."""
    ink, (height, width) = strip.ink, strip.ink.shape
    cuts = np.repeat(np.array([[0], [width]], np.int32), height, axis=1)
    crossing, limit = 255 * strip.pen, MAX_CUTS_PER_HEIGHT * (1 + width // HEIGHT)
    upside_down = np.ascontiguousarray(ink[::-1])
    for search in AROUND_BLOTS, THROUGH_STROKES:
        left, right = (min(1_000, round(cost * crossing)) for cost in search[:2])
        (above, ups), (below, downs) = sweep(ink, left, right), sweep(upside_down, right, left)
        costs = above + below[::-1] - _parted_across(ink)
        places = np.arange(costs.size).reshape(costs.shape)[1::3, ::2]
        anchors = places[costs[1::3, ::2] <= search.max_cost * crossing]
        anchors = anchors[np.argsort(costs.ravel()[anchors], kind="stable")]
        least = search.min_ink * crossing * strip.pen + search.min_stroke * strip.stroke_ink
        downs = np.ascontiguousarray(downs[::-1])
        cuts = add_seams(cuts, anchors, ups, downs, strip.ink_to_left, int(least), limit)
    inner = np.argsort(ink_left_of(strip, cuts[2:]).sum(axis=1), kind="stable")
    return cuts[np.r_[0, 2 + inner, 1]]


def ink_left_of(strip: Strip, cuts: Array) -> Array:
    """For each cut, that of each row."""
    return strip.ink_to_left[np.arange(cuts.shape[1]), cuts]


def past_ink(strip: Strip, cuts: Array, reach: int) -> Array:
    """The cuts, moved sideways through the ink that they part, by up to `reach` pixels."""
    is_parting, rows = _parted_across(strip.ink) > 255 / 3, np.arange(cuts.shape[1])
    for _ in range(abs(reach)):
        cuts = cuts + is_parting[rows, cuts] * np.int32(np.sign(reach))
    return cuts


def ink_crossed(ink: Array, cuts: Array) -> Array:
    """For each cut, the sum of the lesser ink of every two neighbours that it parts."""
    rows = np.arange(len(ink))
    sideways = np.zeros((len(ink) - 1, ink.shape[1] + 1), np.int32)
    np.cumsum(np.minimum(ink[:-1], ink[1:]), axis=1, out=sideways[:, 1:])
    steps = sideways[rows[:-1], cuts[:, 1:]] - sideways[rows[:-1], cuts[:, :-1]]
    return _parted_across(ink)[rows, cuts].sum(axis=1) + np.abs(steps).sum(axis=1)


def _parted_across(ink: Array) -> Array:
    parted = np.zeros((len(ink), ink.shape[1] + 1), np.int32)
    parted[:, 1:-1] = np.minimum(ink[:, :-1], ink[:, 1:])
    return parted
