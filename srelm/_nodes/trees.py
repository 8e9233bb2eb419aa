"""Draw boxes as the nodes of small random trees, each grown on what the earlier ones left.

Only the trees' shapes are kept. Their leaves' values serve to move the residual on, and the readout
is solved afresh. A noisy table gets a low rate, at which the trees vary but say much the same.
"""

from itertools import chain, cycle, islice

import numpy as np
from scipy.special import logit

from srelm._core.trees import Grower
from srelm._network import BoxNodes
from srelm._typing import Array

# These were chosen on the training rows of docs/benchmarks.md#mixed-tables, where the mean score
# moves by about 0.1 points if any one is halved or doubled.
N_BINS = 255
N_LEAVES, ROWS_PER_LEAF = 16, 100  # of a tree, at most; and of the data, for each of those
MAX_DEPTH = 8
# A tree sees half of the rows, and these shares of the columns and of a column's many cuts.
COLUMN_SHARE, CUT_SHARE, FEW_BINS = 0.7, 0.5, 16
MIN_CURVATURE, PENALTY = 10.0, 5.0  # of a leaf, in rows
HEIGHT_POWER = 0.25  # of its gain, so that the ridge shrinks a weak box more
# The course is the learning rate times the trees for each output.
MIN_COURSE, MAX_COURSE, MAX_RATE = 2.0, 16.0, 0.5
TRIAL_RATE, N_TRIED_OUTPUTS, PATIENCE, N_TRIAL_PARTS = 0.25, 3, 8, 4

Box = tuple[int, ...]  # its conditions, as `Grower` numbers them


class _Forest:
    """For inputs U of float32, and targets Y that are quantities or else +1 and -1."""

    def __init__(self, U: Array, Y: Array, weights: Array, are_signs: bool, n_leaves: int) -> None:
        by_column = np.ascontiguousarray(U.T)
        self.cuts = [_choose_cuts(values) for values in by_column]
        numbers = np.empty(by_column.shape, np.uint8)
        for cuts, values, out in zip(self.cuts, by_column, numbers, strict=True):
            out[:] = values > cuts if len(cuts) == 1 else np.searchsorted(cuts, values)
        counts = np.array([len(cuts) + 1 for cuts in self.cuts], np.int64)
        least = min(MIN_CURVATURE, len(U) / 50)
        self._grower = Grower(numbers, counts, n_leaves, MAX_DEPTH, PENALTY, least)
        self.columns = np.arange(len(counts)).repeat(counts)  # of each bin
        self._odds = np.where(counts > FEW_BINS, CUT_SHARE, 1)[self.columns]
        self.weights, self._are_signs, means = weights / weights.mean(), are_signs, weights @ Y
        means /= weights.sum()
        Y = Y if are_signs else (Y - means) / (np.abs(Y - means).max() or 1)
        self._targets = np.ascontiguousarray(Y.T)
        self._starts = logit((1 + means).clip(1e-6, 2 - 1e-6) / 2) if are_signs else 0 * means

    def first_outputs(self) -> Array:
        return np.tile(self._starts[:, None], len(self.weights))

    def grow(
        self, k: int, outputs: Array, weights: Array, rate: float, rng: np.random.Generator
    ) -> tuple[Array, Array]:
        """Add a tree to the outputs for target k."""
        n_rows, n_columns = len(outputs), len(self.cuts)
        is_seen = np.unpackbits(rng.integers(256, size=n_rows // 8 + 1, dtype=np.uint8))[:n_rows]
        is_usable = rng.permutation(n_columns) < COLUMN_SHARE * n_columns
        may_cut = is_usable[self.columns] & (rng.random(len(self._odds)) < self._odds)
        given = self._targets[k], weights, self._are_signs, is_seen, may_cut.view(np.uint8)
        return self._grower.grow(outputs, *given, rate)

    def losses(self, k: int, outputs: Array, rows: Array) -> Array:
        y, outputs = self._targets[k, rows], outputs[rows]
        return np.logaddexp(0, -y * outputs) if self._are_signs else np.square(y - outputs)


def find_course(
    U: Array, Y: Array, weights: Array, are_signs: bool, groups: Array, rng: np.random.Generator
) -> float:
    """How far boosting goes before it only learns noise, as some held-out groups of rows show."""
    forest, courses = _Forest(U, Y, weights, are_signs, _count_leaves(len(U))), []
    numbers = np.unique(groups, return_inverse=True)[1]
    parts = rng.permutation(numbers.max() + 1)[numbers] % N_TRIAL_PARTS
    for k in rng.permutation(Y.shape[1])[:N_TRIED_OUTPUTS]:
        held, outputs, errors = np.flatnonzero(parts == 0), forest.first_outputs()[k], [np.inf]
        taught = forest.weights * (parts > 0)
        while len(errors) - np.argmin(errors) <= PATIENCE and len(errors) * TRIAL_RATE < MAX_COURSE:
            forest.grow(k, outputs, taught, TRIAL_RATE, rng)
            errors.append(forest.weights[held] @ forest.losses(k, outputs, held))
        courses.append(TRIAL_RATE * np.argmin(errors))
    return float(np.clip(np.mean(courses), MIN_COURSE, MAX_COURSE))


def grow_boxes(
    U: Array,
    Y: Array,
    weights: Array,
    are_signs: bool,
    n_boxes: int,
    n_draws: int,
    course: float,
    rng: np.random.Generator,
) -> BoxNodes:
    """Of each draw in turn. Every draw is boosted from the start."""
    n_each = -(-n_boxes // n_draws)
    n_leaves = min(_count_leaves(len(U)), max(3, n_each // 4))
    forest, n_trees = _Forest(U, Y, weights, are_signs, n_leaves), -(-n_each // (n_leaves - 1))
    rate, draws = min(MAX_RATE, course * Y.shape[1] / n_trees), []
    for _ in range(n_draws):
        gains: dict[Box, float] = {}
        outputs = forest.first_outputs()
        for k in np.resize(rng.permutation(Y.shape[1]), 2 * n_trees).tolist():  # Boxes may recur.
            boxes, own = forest.grow(k, outputs[k], forest.weights, rate, rng)
            for box, gain in zip(map(tuple, np.sort(boxes).tolist()), own.tolist(), strict=True):
                gains[box] = gains.get(box, 0) + gain
            if len(gains) >= n_each:
                break
        draws.append(cycle(gains.items()))  # If the data have too few boxes, they repeat.
    return _as_nodes(
        list(islice(chain.from_iterable(zip(*draws, strict=False)), n_boxes)), forest, n_boxes
    )


def _count_leaves(n_rows: int) -> int:
    return int(np.clip(n_rows // ROWS_PER_LEAF, 3, N_LEAVES))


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


def _as_nodes(found: list[tuple[Box, float]], forest: _Forest, n_boxes: int) -> BoxNodes:
    """From boxes and their gains."""
    width = len(forest.cuts)
    if not found:
        nothing = np.zeros((n_boxes, 1), np.int64)
        return BoxNodes(width, nothing, nothing.astype("f4"), nothing > 0, np.zeros(n_boxes))
    conditions = [box[box.count(-1) :] for box, _ in found]
    depth = max(map(len, conditions))
    bins, above = np.divmod([(own * depth)[:depth] for own in conditions], 2)
    cuts = np.concatenate([np.r_[each, 0] for each in forest.cuts], dtype=np.float32)
    strengths = np.array([gain for _, gain in found])
    heights = (strengths / np.median(strengths)) ** HEIGHT_POWER
    return BoxNodes(width, forest.columns[bins].astype(np.int64), cuts[bins], above > 0, heights)
