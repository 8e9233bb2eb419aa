"""Draw boxes as the nodes of small random trees, each grown on what the earlier ones left.

Only the trees' shapes are kept. Their leaves' values serve to move the residual on, and the readout
is solved afresh.
"""

import heapq
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit, logit

from srelm._core.histograms import add_rows, best_cut
from srelm._network import BoxNodes
from srelm._typing import Array

# These were chosen on the training rows of docs/benchmarks.md#mixed-tables, where the mean score
# moves by about 0.1 points if any one is halved or doubled.
N_BINS = 255
N_LEAVES, ROWS_PER_LEAF = 16, 100  # of a tree, at most; and of the data, for each of those
MAX_DEPTH = 8
ROW_SHARE, COLUMN_SHARE = 0.5, 0.7  # that each tree sees
TOTAL_RATE, MAX_RATE = 12, 0.5  # the learning rate times the trees for each output; and its limit
MIN_CURVATURE, PENALTY = 10.0, 5.0  # of a leaf, in rows
HEIGHT_POWER = 0.25  # of its gain, so that the ridge shrinks a weak box more

Condition = tuple[int, int, bool]  # a column, a cut's number in it, and whether the box is above it
Box = tuple[Condition, ...]


class Bins:
    """A matrix in the bins of its columns' quantiles."""

    def __init__(self, U: Array) -> None:
        by_column = np.ascontiguousarray(U.T)
        self.cuts = [_choose_cuts(values) for values in by_column]
        self.numbers = np.empty(by_column.shape, np.uint8)
        for cuts, values, out in zip(self.cuts, by_column, self.numbers, strict=True):
            out[:] = values > cuts if len(cuts) == 1 else np.searchsorted(cuts, values)
        ends = np.cumsum([len(cuts) + 1 for cuts in self.cuts], dtype=np.int64)
        firsts = np.r_[0, ends[:-1]]
        # A row does not list a column's commonest bin, so one-hot categories cost next to nothing.
        commonest = np.array([np.bincount(each[:2_000]).argmax() for each in self.numbers])
        self.columns = np.column_stack([firsts, firsts + commonest, ends])
        rows, columns = np.nonzero(commonest.astype(np.uint8) != self.numbers.T)
        self._listed = (firsts[columns] + self.numbers[columns, rows]).astype(np.int32)
        self._starts = np.searchsorted(rows, np.arange(len(U) + 1)).astype(np.int64)

    def histogram(self, rows: Array, values: Array) -> Array:
        sums = np.zeros((self.columns[-1, -1], 2))
        add_rows(self._listed, self._starts, rows, values, sums)
        return sums


def _choose_cuts(values: Array) -> Array:
    """Halfway between neighbouring values: all such, or those after the quantiles."""
    ordered = np.sort(values)
    distinct = ordered[np.r_[True, ordered[1:] > ordered[:-1]]]
    places = np.arange(len(distinct) - 1)
    if len(distinct) > N_BINS:
        quantiles = ordered[np.arange(1, N_BINS) * len(ordered) // N_BINS]
        places = np.unique(np.searchsorted(distinct, quantiles).clip(max=places[-1]))
    middles = distinct[places] / 2 + distinct[places + 1] / 2
    return np.where(middles < distinct[places + 1], middles, distinct[places])


@dataclass(order=True)
class _Leaf:
    loss: float  # its best cut's gain, negated
    box: Box
    cut: tuple[int, int] = field(compare=False)
    rows: Array = field(compare=False)  # that the tree sees, and then the others
    n_seen: int = field(compare=False)
    sums: Array = field(compare=False)
    totals: Array = field(compare=False)


def grow_boxes(
    U: Array, Y: Array, weights: Array, are_signs: bool, n_boxes: int, rng: np.random.Generator
) -> BoxNodes:
    """For inputs U of float32, and targets Y that are quantities or else +1 and -1."""
    bins, weights = Bins(U), weights / weights.mean()
    n_leaves = int(np.clip(min(len(U) // ROWS_PER_LEAF, n_boxes // 4), 3, N_LEAVES))
    n_trees = -(-n_boxes // (n_leaves - 1))
    rate = min(MAX_RATE, TOTAL_RATE * Y.shape[1] / n_trees)
    means = weights @ Y / len(Y)
    if are_signs:
        outputs = np.tile(logit((1 + means).clip(1e-6, 2 - 1e-6) / 2)[:, None], len(Y))
    else:
        Y = (Y - means) / (np.abs(Y - means).max() or 1)
        outputs = np.zeros(Y.T.shape)

    gains: dict[Box, float] = defaultdict(float)
    turns = np.resize(rng.permutation(Y.shape[1]), 2 * n_trees)  # Some trees repeat earlier boxes.
    for k in turns:
        values = _derivatives(outputs[k], Y[:, k], weights, are_signs)
        for leaf in _grow_tree(bins, values, n_leaves, gains, rng):
            totals = _totals(values, leaf.rows)
            outputs[k, leaf.rows] += rate * totals[0] / (totals[1] + PENALTY)
        if len(gains) >= n_boxes:
            break
    return _as_nodes(gains, bins, n_boxes)


def _derivatives(outputs: Array, y: Array, weights: Array, are_signs: bool) -> Array:
    """Each row's descent and curvature, under squared error or 4 times the log loss."""
    if not are_signs:
        return np.column_stack([weights * (y - outputs), weights])
    p = expit(outputs)
    return np.column_stack([4 * weights * ((y > 0) - p), 4 * weights * p * (1 - p)])


def _totals(values: Array, rows: Array) -> Array:
    pairs = values.view(complex).take(rows)  # which are summed several times as fast
    return pairs.sum(keepdims=True).view(float)


def _grow_tree(
    bins: Bins,
    values: Array,
    n_leaves: int,
    gains: dict[Box, float],
    rng: np.random.Generator,
) -> list[_Leaf]:
    """Best leaf first. Each cut adds its gain to its smaller side, which spans the other too."""
    n_columns, n_rows = len(bins.cuts), len(values)
    usable = np.sort(rng.permutation(n_columns)[: int(np.ceil(COLUMN_SHARE * n_columns))])
    columns, least = bins.columns[usable], min(MIN_CURVATURE, n_rows / 50)

    def leaf(box: Box, rows: Array, n: int, sums: Array, totals: Array) -> _Leaf:
        gain, j, last = best_cut(sums, columns, totals[0], totals[1], PENALTY, least)
        cut = int(usable[j]), int(last - columns[j, 0])
        return _Leaf(-gain * (len(box) < MAX_DEPTH), box, cut, rows, n, sums, totals)

    is_seen = rng.random(n_rows) < ROW_SHARE
    seen = np.flatnonzero(is_seen)
    rows = np.r_[seen, np.flatnonzero(~is_seen)]
    leaves = [leaf((), rows, len(seen), bins.histogram(seen, values), _totals(values, seen))]
    while len(leaves) < n_leaves and leaves[0].loss < 0:
        parent = heapq.heappop(leaves)
        is_above = bins.numbers[parent.cut[0]].take(parent.rows) > parent.cut[1]
        side = bool(2 * np.count_nonzero(is_above) < len(is_above))
        is_small = is_above if side else ~is_above
        small, large = parent.rows.compress(is_small), parent.rows.compress(~is_small)
        n = int(np.count_nonzero(is_small[: parent.n_seen]))
        sums, totals = bins.histogram(small[:n], values), _totals(values, small[:n])
        box, other = (_narrowed(parent.box, (*parent.cut, each)) for each in (side, not side))
        gains[box] -= parent.loss
        heapq.heappush(leaves, leaf(box, small, n, sums, totals))
        rest = parent.n_seen - n, parent.sums - sums, parent.totals - totals
        heapq.heappush(leaves, leaf(other, large, *rest))
    return leaves


def _narrowed(box: Box, new: Condition) -> Box:
    """A new condition is always stricter than one on the same side of the same column."""
    return tuple(sorted([new, *(old for old in box if old[::2] != new[::2])]))


def _as_nodes(gains: dict[Box, float], bins: Bins, n_boxes: int) -> BoxNodes:
    """If the data have fewer boxes than are wanted, they repeat."""
    width, boxes = len(bins.cuts), list(gains)[:n_boxes]
    if not boxes:
        nothing = np.zeros((n_boxes, 1), np.int64)
        return BoxNodes(width, nothing, nothing.astype("f4"), nothing > 0, np.zeros(n_boxes))
    depth = max(map(len, boxes))
    padded = [(box * depth)[:depth] for box in boxes]
    columns, _, above = np.moveaxis(np.array(padded, np.int64), 2, 0)
    cuts = np.array([[bins.cuts[j][k] for j, k, _ in box] for box in padded], np.float32)
    strengths = np.array([gains[box] for box in boxes])
    heights = (strengths / np.median(strengths)) ** HEIGHT_POWER
    nodes = BoxNodes(width, columns.copy(), cuts, above > 0, heights)
    return nodes.take(np.arange(n_boxes) % len(boxes))
