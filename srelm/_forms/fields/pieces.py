"""The pieces of a strip that lie between two cuts, and are not too large for one character."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from srelm._core.pieces import draw_pieces
from srelm._forms.digit import SIDE
from srelm._forms.fields.cuts import find_cuts, ink_crossed, ink_left_of, past_ink
from srelm._forms.fields.strip import HEIGHT, Strip
from srelm._forms.morphology import dilate
from srelm._typing import Array

# In strokes as long as a digit is high.
MAX_INK = 4.1
MAX_OVERLAP = 0.04  # the ink that cuts which cross would give to both neighbours of a piece
# In heights of a digit, unless stated.
MAX_WIDTH = 1.55
MIN_DIGIT = 0.43
SHARED = 0.7  # widths of the pen, of a stroke that a cut runs along, which both its sides get
BOW_GAIN = 50  # A bracket's bow is then about 0.8, and a straight stroke's 0.
LOW = 0.2  # A speck this far below the middle may be a point.


class Shapes(NamedTuple):
    """A vector of each, in the strip's pixels."""

    top: Array
    bottom: Array
    left: Array
    right: Array
    peak: Array
    mass: Array
    y: Array
    x: Array
    yy: Array
    xy: Array
    xx: Array


@dataclass(frozen=True, eq=False)
class Pieces:
    strip: Strip
    cuts: Array  # (n_cuts, height), from left to right
    ends: Array  # (n, 2): the indices of each piece's cuts, sorted by the first
    pictures: Array  # (n, 784), upright, as `draw_pieces` describes
    shapes: Shapes

    @classmethod
    def of(cls, strip: Strip) -> Self:
        cuts = find_cuts(strip)
        lefts = ink_left_of(strip, cuts)
        totals = lefts.sum(axis=1)
        places = np.cumsum(strip.ink.sum(axis=0, dtype=np.int64)).searchsorted(totals.clip(1))
        is_near = totals - totals[:, None] < MAX_INK * strip.stroke_ink
        # The ink before a cut ends at its place. That after it may begin much later.
        is_near &= places - np.r_[places[1:], 0][:, None] < MAX_WIDTH * HEIGHT
        is_near[0, -1] = totals[-1] < MAX_INK * strip.stroke_ink  # A lone digit may be flat.
        ends = np.argwhere(np.triu(is_near, 1))
        overlap = np.maximum(lefts[ends[:, 0]] - lefts[ends[:, 1]], 0).sum(axis=1)
        ends = np.ascontiguousarray(ends[overlap < MAX_OVERLAP * strip.stroke_ink], np.int64)
        pictures, shapes = _draw(strip, cuts, ends, upright=True)
        found = Shapes(*shapes.T)
        kept = found.right - found.left < (MAX_WIDTH + 0.2) * HEIGHT
        kept |= np.diff(ends)[:, 0] == len(cuts) - 1
        kept &= totals[ends[:, 1]] > totals[ends[:, 0]]
        return cls(strip, cuts, ends[kept], pictures[kept], Shapes(*shapes[kept].T))

    def __len__(self) -> int:
        return len(self.ends)

    def in_mnist_form(self, chosen: Array | slice = np.s_[:]) -> Array:
        return _draw(self.strip, self.cuts, self.ends[chosen], upright=False)[0]

    @cached_property
    def may_be_digits(self) -> Array:
        return self.shapes.bottom - self.shapes.top >= MIN_DIGIT * HEIGHT

    @cached_property
    def axes(self) -> tuple[Array, Array]:
        """The deviation of each piece's ink along its length, and across that."""
        s = self.shapes
        mean, spread = (s.xx + s.yy) / 2, np.hypot((s.xx - s.yy) / 2, s.xy)
        return np.sqrt(mean + spread + 0.1), np.sqrt(np.maximum(mean - spread, 0) + 0.1)

    @cached_property
    def crossings(self) -> Array:
        """(n, 2): the strokes that each piece's cuts go through."""
        return (ink_crossed(self.strip.ink, self.cuts) / (255 * self.strip.pen))[self.ends]

    def ink_of(self, by_row: Array) -> Array:
        """Each piece's part of some ink, from that to the left of each cut in each row."""
        return np.maximum(by_row[self.ends[:, 1]] - by_row[self.ends[:, 0]], 0).sum(axis=1)

    def geometry(self) -> Array:
        """What a picture has lost: the size, the place in the line, and the cuts.

        A saved reader's judge takes these, so they cannot change without a new format.
        """
        s, strip, (length, breadth) = self.shapes, self.strip, self.axes
        middle, crossing = strip.middle[s.x.astype(int)], 255 * strip.pen
        grown = dilate(strip.ink, 2)[2:-2, 2:-2]
        passed_closely = np.sqrt(ink_crossed(grown, self.cuts) / crossing)[self.ends]
        sizes = [s.bottom - s.top, s.right - s.left, s.top - middle, s.bottom - middle, length]
        slant = np.clip(s.xy / (s.yy + 1), -1, 1)
        return np.column_stack(
            [
                *(np.array(sizes) / HEIGHT).clip(-2.5, 2.5),
                s.mass / strip.stroke_ink,
                np.log(s.mass / (crossing * strip.pen)),
                np.log(breadth / strip.pen),
                np.log(length / breadth),
                (s.yy - s.xx) / (s.yy + s.xx + 0.2),
                slant,
                slant - _usual_slant(strip.ink),
                s.peak / 255,
                np.full(len(self), strip.pen / HEIGHT),
                np.sqrt(self.crossings),
                passed_closely,
                self.ends == [0, len(self.cuts) - 1],
                *self._specks_within(),
                self._bows(),
            ]
        )

    def _bows(self) -> Array:
        """How far each upright picture's top and bottom lie to the right of its middle."""
        across = np.linspace(-1, 1, SIDE, dtype=np.float32)
        terms = np.column_stack([np.outer(across**2, across).ravel(), np.ones(SIDE**2, np.float32)])
        moment, mass = (self.pictures @ terms).T
        return np.tanh(BOW_GAIN * moment / mass.clip(1))

    def _specks_within(self) -> tuple[Array, Array, Array]:
        """The size of a piece's largest low speck and of its largest other, and that one's side."""
        y, x, size = np.vstack([np.zeros(3), self.strip.specks]).T
        is_left = x < self.cuts[:, y.astype(int)]
        sizes = size * (is_left[self.ends[:, 1]] & ~is_left[self.ends[:, 0]])
        is_low = y - self.strip.middle[x.astype(int)] > LOW * HEIGHT
        others = sizes * ~is_low
        side = np.clip((x[others.argmax(axis=1)] - self.shapes.x) / HEIGHT, -1, 1)
        return (sizes * is_low).max(axis=1), others.max(axis=1), side * others.any(axis=1)


def draw_upright(ink: Array) -> Array:
    """A whole picture of bytes, as the network of pictures takes it."""
    edges = np.repeat(np.array([[0], [ink.shape[1]]], np.int32), len(ink), axis=1)
    return draw_pieces(np.ascontiguousarray(ink), edges, np.array([[0, 1]]), True)[0][0]


def _draw(strip: Strip, cuts: Array, ends: Array, upright: bool) -> tuple[Array, Array]:
    wider = [past_ink(strip, cuts, round(side * SHARED * strip.pen)) for side in (-1, 1)]
    return draw_pieces(strip.ink, np.vstack(wider), ends + np.array([0, len(cuts)]), upright)


def _usual_slant(ink: Array) -> float:
    """The columns by which upright strokes move for each row down."""
    values = ink.astype(np.float32)
    down, across = values[2:, 1:-1] - values[:-2, 1:-1], values[1:-1, 2:] - values[1:-1, :-2]
    return -float(np.sum(down * across) / (np.sum(across * across) + 1))
