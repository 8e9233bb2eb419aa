"""Find the range of each column, and the outliers that would spoil a scaling.

A value is an outlier if a wide gap parts it, and at most a few like it, from all the others. A code
such as 999999 is one, and the end of a long tail is not. A sample sets the fences, and one pass
over all rows finds what lies beyond them. Far inputs that go with the target are no mistakes, and
are kept. So are far targets that go with an input.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Any, Self

import numpy as np
from scipy.special import bdtrc

from srelm._compute.runtime import Runtime
from srelm._compute.threads import spans
from srelm._data.overflow import check_range
from srelm._data.rows import Matrix, Rows, dense, ends_of, kind_of
from srelm._data.scaling import column_blocks
from srelm._data.sources import Source
from srelm._data.task import Task
from srelm._model.inputs import InputKind, Signals
from srelm._model.ranges import Ranges
from srelm._network import Scaling, Stage
from srelm._notices import notify
from srelm._typing import Array

# An outlier is this many times as far from the median as the furthest of the rest. A Cauchy
# sample has one such by chance a tenth of the time, and a log-normal one all but never.
INPUT_GAP = 10
TARGET_GAP = 5  # Among 800 normal targets, one at 5 x 3.3 sigma adds a third to the variance.
MAX_OUTLIER_SHARE = 0.005  # of the rows, and two more. Commoner codes are left to `squashed`.
MIN_USUAL_VALUES = 20  # other than the median, without which a column's spread is not known
MIN_SHARED_COLUMNS = 64  # Fewer are taken for a table's, however alike they are.
CHUNK_VALUES = 2**22
MAX_ODD_ROWS = 200  # with outliers, on which those are judged
CHANCE = 0.005  # that mistakes are kept, because their rows happen to be alike

_REMEDY = "If it is a mistake, or a code for a missing value, correct it or drop the row."


class OutlierWarning(UserWarning):
    """`column` is None for a target. The command line names both in a file's own terms."""

    def __init__(self, position: int, column: int | None, value: float, rest: str) -> None:
        super().__init__(position, column, value, rest)
        self.position, self.column, self.value, self.rest = position, column, value, rest
        self.name: object = column

    def naming(self, row: str, column: str) -> str:
        return f"{row} has {self.value:,.7g} in {column}, {self.rest}"

    def __str__(self) -> str:
        column = "y" if self.column is None else f"column {self.name!r} of X"
        return self.naming(f"Row {self.position}", column)


@dataclass(frozen=True, eq=False)
class _Extremes:
    """Of a matrix's columns, over some rows."""

    ends: Array  # (2, n_columns) without the outliers
    has_outliers: Array  # (2, n_columns) bool
    n_outliers: int  # rows
    first: tuple[int, int, float] | None  # the position, column and value of the first outlier

    @classmethod
    def of(cls, X: Matrix, positions: Array, fences: Array) -> tuple[Self, Array]:
        """And the mask of the rows with an outlier."""
        ends = ends_of(X)
        odd = np.flatnonzero((ends[0] < fences[0]) | (ends[1] > fences[1]))
        values = dense(X[:, odd])
        beyond = np.array([values < fences[0, odd], values > fences[1, odd]])
        is_outlier, has_outliers = beyond[0] | beyond[1], np.zeros(ends.shape, bool)
        has_outliers[:, odd] = beyond.any(axis=1)
        ends[0, odd] = values.min(axis=0, where=~is_outlier, initial=np.inf)
        ends[1, odd] = values.max(axis=0, where=~is_outlier, initial=-np.inf)
        cells = np.argwhere(is_outlier)[:1]
        first = min(
            ((int(positions[i]), int(odd[j]), values[i, j]) for i, j in cells), default=None
        )
        rows = is_outlier.any(axis=1)
        return cls(ends, has_outliers, int(rows.sum()), first), rows

    @classmethod
    def of_no_rows(cls, n_columns: int) -> Self:
        return cls(-_open(n_columns), np.zeros((2, n_columns), bool), 0, None)

    def __or__(self, other: Self) -> Self:
        ends = np.fmin(self.ends[0], other.ends[0]), np.fmax(self.ends[1], other.ends[1])
        first = min(filter(None, (self.first, other.first)), default=None)
        has_outliers, n_outliers = (
            self.has_outliers | other.has_outliers,
            self.n_outliers + other.n_outliers,
        )
        return type(self)(np.array(ends), has_outliers, n_outliers, first)

    def pooled(self) -> Self:
        ends = np.array([[self.ends[0].min()], [self.ends[1].max()]])
        return replace(self, ends=ends, has_outliers=np.c_[self.has_outliers.any(axis=1)])

    def by_channel(self, kind: Signals) -> Self:
        low, high = self.ends.reshape(2, *kind.shape)
        ends = np.array([low.min(axis=1), high.max(axis=1)])
        return replace(self, ends=ends.repeat(kind.length, axis=1))

    def warn(self, is_target: bool, outcome: str) -> None:
        if self.first:
            position, column, value = self.first
            others = f" {self.n_outliers:,} rows have such values." if self.n_outliers > 1 else ""
            usual = Ranges(self.ends).describe(column)
            rest = f"whose usual values run {usual}.{others} {outcome}"
            place = None if is_target else column
            notify(OutlierWarning(position, place, value, rest))


@dataclass(frozen=True, eq=False)
class RangeScan:
    """What one pass over the rows has shown."""

    inputs: _Extremes
    targets: _Extremes
    odd_rows: Rows  # some of those with an outlier
    is_whole: bool = True  # False if a stream has more rows to come

    @classmethod
    def of(
        cls, source: Source, task: Task, kind: InputKind, runtime: Runtime, is_whole: bool
    ) -> Self:
        sample = source.sample()
        check_range(sample, None)
        X, y = sample.X, sample.y.reshape(len(sample), -1)
        is_shared = kind_of(X, kind).shares_range or _share_units(X)
        if isinstance(kind, Signals):  # Their filters saturate.
            fences, is_shared = _open(X.shape[1]), True
        elif is_shared:
            fences = _fences(ends_of(X, axis=1).reshape(-1, 1), INPUT_GAP).repeat(X.shape[1], 1)
        else:
            fences = np.hstack([_fences(block, INPUT_GAP) for block in column_blocks(X)])
        target_fences = _open(y.shape[1]) if task.has_signs else _fences(y, TARGET_GAP)
        scan = source.summarise(partial(_read, fences, target_fences), cls.__or__, runtime)
        if _open_telling_fences(fences, target_fences, scan.odd_rows, sample, task, is_shared):
            scan = source.summarise(partial(_read, fences, target_fences), cls.__or__, runtime)
        inputs = scan.inputs.pooled() if is_shared else scan.inputs
        inputs = scan.inputs.by_channel(kind) if isinstance(kind, Signals) else inputs
        return replace(scan, inputs=inputs, is_whole=is_whole)  # type: ignore[return-value]

    def __or__(self, other: "RangeScan") -> "RangeScan":
        odd_rows = Rows.join([self.odd_rows, other.odd_rows]).at_most(MAX_ODD_ROWS)
        return RangeScan(self.inputs | other.inputs, self.targets | other.targets, odd_rows)

    @property
    def target_bounds(self) -> Array | None:
        """What a regression's y is clipped to: its usual ends, on the sides with outliers."""
        targets = self.targets
        bounds = np.where(targets.has_outliers, targets.ends, _open(1))
        return bounds if targets.first else None

    @property
    def ranges(self) -> Ranges:
        return Ranges(self.inputs.ends)

    def without_outliers(self, rows: Rows) -> Rows:
        """These rows, with each outlier moved to the end of its column's range."""
        if self.inputs.first:
            rows = replace(rows, X=_clipped(rows.X, self.inputs.ends))
        return replace(rows, y=rows.y.clip(*self.targets.ends)) if self.targets.first else rows

    def bound(self, stages: Sequence[Stage], reach: float | None) -> tuple[Stage, ...]:
        """The stages, clipped where there were outliers, and `reach` widths past any range."""
        if not stages or not isinstance(stages[0], Scaling):
            return tuple(stages)
        usual = _open(1)
        if reach is not None:
            reach = reach if self.is_whole else reach + 1
            usual = self.ranges.widened(reach) if reach else self.inputs.ends
        bounds = np.where(self.inputs.has_outliers, self.inputs.ends, usual)
        return stages[0].within(bounds), *stages[1:]

    def warn(self, is_bounded: bool) -> None:
        harm = f"It may spoil the model. {_REMEDY}"
        clipped = f"It is read as the nearest of those. {_REMEDY}"
        self.inputs.warn(False, clipped if is_bounded else harm)
        self.targets.warn(True, clipped)


def far_rows(rows: Rows, fences: Array) -> Array:
    """The mask of the rows with an input beyond these fences, for each column or for all."""
    return _Extremes.of(rows.X, rows.positions, np.broadcast_to(fences, (2, rows.X.shape[1])))[1]


def warn_of_far_rows(rows: Rows, ranges: Ranges) -> None:
    """For an update, whose rows the scaling can no longer be made to suit."""
    fences = np.broadcast_to(ranges.widened(INPUT_GAP), (2, rows.X.shape[1]))
    found = _Extremes.of(rows.X, rows.positions, fences)[0]
    replace(found, ends=ranges.ends).warn(False, _REMEDY)


def _read(fences: Array, target_fences: Array, rows: Rows, runtime: Runtime) -> RangeScan:
    def read(rows: Rows) -> RangeScan:
        targets, has_far_target = _Extremes.of(
            rows.y.reshape(len(rows), -1), rows.positions, target_fences
        )
        inputs, has_far_input = _Extremes.of(rows.X, rows.positions, fences)
        return RangeScan(inputs, targets, rows[np.flatnonzero(has_far_target | has_far_input)])

    inputs, targets = (_Extremes.of_no_rows(each.shape[1]) for each in (fences, target_fences))
    n_values = rows.X.size // max(1, len(rows))  # in a row; in a sparse one, the stored ones
    pieces = spans(len(rows), max(256, CHUNK_VALUES // max(n_values, rows.X.shape[1] // 8, 1)))
    chunks = filter(len, (rows[span].without_zero_weights() for span in pieces))
    return reduce(RangeScan.__or__, map(read, chunks), RangeScan(inputs, targets, rows[:0]))


def _open_telling_fences(
    fences: Array, target_fences: Array, odd: Rows, sample: Rows, task: Task, is_shared: bool
) -> bool:
    """Open the fences of far values that are no mistakes, and say whether there were any."""
    if not len(odd):
        return False
    X = ends_of(odd.X, axis=1).T if is_shared else odd.X
    Y, usual_targets = task.code(odd.y), task.code(sample.y)
    has_far_target = np.asarray(
        np.zeros(len(odd), bool) if task.has_signs else _beyond(Y, target_fences).any(axis=1)
    )
    has_far_input, n_opened = np.zeros(len(odd), bool), 0
    suspects: list[tuple[Any, Any]]
    if is_shared:
        suspects = [(slice(None), _beyond(X, fences[:, :1]).any(axis=1))]
    else:
        is_far = _beyond(dense(X), fences)
        suspects = [(j, is_far[:, j]) for j in np.flatnonzero(is_far.any(axis=0))]
    for columns, rows in suspects:
        has_far_input |= rows
        if rows.any() and (
            has_far_target[rows].mean() > 0.5 or _stand_apart(Y[rows], usual_targets)
        ):
            fences[0, columns], fences[1, columns], n_opened = -np.inf, np.inf, n_opened + 1
    if has_far_target.any() and (
        has_far_input[has_far_target].mean() > 0.5
        or (not is_shared and _stand_apart(dense(X)[has_far_target], dense(sample.X)))
    ):
        target_fences[:], n_opened = _open(1), n_opened + 1
    return n_opened > 0


def _beyond(values: Array, fences: Array) -> Array:
    return (values < fences[0]) | (values > fences[1])


def _stand_apart(some: Array, usual: Array) -> bool:
    """Whether, in any column, most of these rows lie further to one side than chance allows."""
    n_agreeing, ordered = math.ceil(0.8 * len(some)), np.sort(some, axis=0)
    tails = (
        (usual <= ordered[n_agreeing - 1]).mean(axis=0),
        (usual >= ordered[-n_agreeing]).mean(axis=0),
    )
    chance = bdtrc(n_agreeing - 1, len(some), np.min(tails))
    return len(some) > 1 and bool(2 * some.shape[1] * chance < CHANCE)


def _share_units(X: Matrix) -> bool:
    """Whether there are many columns, and a typical one spans much of what a typical row does."""
    if X.shape[1] < MIN_SHARED_COLUMNS:
        return False
    column, row = (np.median(np.ptp(ends_of(X, axis), axis=0)) for axis in (0, 1))
    return bool(column >= row / 4)


def _fences(values: Array, factor: float) -> Array:
    """For each column, the values beyond which others are outliers."""
    n_suspects = min(2 + int(MAX_OUTLIER_SHARE * len(values)), len(values) - MIN_USUAL_VALUES)
    if n_suspects < 1:
        return _open(values.shape[1])
    median = np.median(values, axis=0)
    distances = np.sort(np.abs(values - median), axis=0)[::-1]
    is_known = distances[MIN_USUAL_VALUES - 1 :][: n_suspects + 1] > 0
    furthest = distances[: n_suspects + 1]
    follows_gap = (furthest[:-1] > factor * furthest[1:]) & is_known[1:]
    radius = np.minimum(furthest[0], furthest[1:].min(axis=0, where=follows_gap, initial=np.inf))
    reach = np.where(is_known[0], factor * radius, np.inf)
    return np.array([median - reach, median + reach])


def _open(n_columns: int) -> Array:
    return np.array([[-np.inf], [np.inf]]).repeat(n_columns, axis=1)


def _clipped(X: Matrix, ends: Array) -> Matrix:
    if isinstance(X, np.ndarray):
        return X.clip(*ends)
    X = X.astype(float)
    X.data = X.data.clip(*ends[:, X.indices % ends.shape[1]])
    return X
