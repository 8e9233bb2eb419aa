"""Find the range of each column, and the outliers that would spoil a scaling.

A value is an outlier if a wide gap parts it, and at most a few like it, from all the others. A code
such as 999999 is one, and the end of a long tail is not. A sample sets the fences, and one pass
over all rows finds what lies beyond them.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial, reduce
from typing import Self

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._compute.threads import spans
from srelm._data.overflow import check_range
from srelm._data.rows import Matrix, Rows, dense, ends_of, kind_of
from srelm._data.scaling import column_blocks
from srelm._data.sources import Source
from srelm._data.task import Task
from srelm._model.inputs import InputKind
from srelm._model.ranges import Ranges
from srelm._network import Scaling, Stage
from srelm._notices import notify
from srelm._typing import Array

# An outlier is this many times as far from the median as the furthest of the rest. A Cauchy
# sample has one such by chance a tenth of the time, and a log-normal one all but never.
INPUT_GAP = 10
TARGET_GAP = 5  # Among 800 normal targets, one at 5 x 3.3 sigma adds a third to the variance.
USUAL_SPREADS = 3  # from their mean: the range of the targets, where only their spread is known
MAX_OUTLIER_SHARE = 0.005  # of the rows, and two more. Commoner codes are left to `squashed`.
MIN_USUAL_VALUES = 20  # other than the median, without which a column's spread is not known
MIN_SHARED_COLUMNS = 64  # Fewer are taken for a table's, however alike they are.
CHUNK_VALUES = 2**22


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
    def of(cls, X: Matrix, positions: Array, fences: Array, exempt: Array) -> tuple[Self, Array]:
        """And the mask of the rows with an outlier, which `exempt` ones never have."""
        ends = ends_of(X)
        odd = np.flatnonzero((ends[0] < fences[0]) | (ends[1] > fences[1]))
        values = dense(X[:, odd])
        beyond = np.array([values < fences[0, odd], values > fences[1, odd]]) & ~exempt[:, None]
        is_outlier, has_outliers = beyond.any(axis=0), np.zeros(ends.shape, bool)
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
        ends = np.minimum(self.ends[0], other.ends[0]), np.maximum(self.ends[1], other.ends[1])
        first = min(filter(None, (self.first, other.first)), default=None)
        has_outliers, n_outliers = (
            self.has_outliers | other.has_outliers,
            self.n_outliers + other.n_outliers,
        )
        return type(self)(np.array(ends), has_outliers, n_outliers, first)

    def pooled(self) -> Self:
        ends = np.array([[self.ends[0].min()], [self.ends[1].max()]])
        return replace(self, ends=ends, has_outliers=np.c_[self.has_outliers.any(axis=1)])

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
    is_whole: bool = True  # False if a stream has more rows to come

    @classmethod
    def of(
        cls, source: Source, task: Task, kind: InputKind, runtime: Runtime, is_whole: bool
    ) -> Self:
        sample = source.sample()
        check_range(sample, None)
        X, y = sample.X, sample.y.reshape(len(sample), -1)
        is_shared = kind_of(X, kind).shares_range or _share_units(X)
        if is_shared:
            fences = _fences(ends_of(X, axis=1).reshape(-1, 1), INPUT_GAP).repeat(X.shape[1], 1)
        else:
            fences = np.hstack([_fences(block, INPUT_GAP) for block in column_blocks(X)])
        target_fences = _open(y.shape[1]) if task.has_signs else _fences(y, TARGET_GAP)
        scan = source.summarise(partial(_read, fences, target_fences), cls.__or__, runtime)
        return cls(scan.inputs.pooled() if is_shared else scan.inputs, scan.targets, is_whole)

    def __or__(self, other: "RangeScan") -> "RangeScan":
        return RangeScan(self.inputs | other.inputs, self.targets | other.targets)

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
        remedy = "If it is a mistake, or a code for a missing value, correct it or drop the row."
        harm = f"It may spoil the model. {remedy}"
        clipped = f"It is read as the nearest of those. {remedy}"
        self.inputs.warn(False, clipped if is_bounded else harm)
        self.targets.warn(True, harm)


def warn_of_far_rows(
    rows: Rows, ranges: Ranges, is_bounded: bool, task: Task, mean_target: Array
) -> None:
    """For an update, whose rows the scaling can no longer be made to suit."""
    nobody = np.zeros(len(rows), bool)
    fences = ranges.widened(1 if is_bounded else INPUT_GAP)
    fences = np.broadcast_to(fences, (2, rows.X.shape[1]))
    outcome = "It may be read as a nearer value" if is_bounded else "It may spoil the model"
    advice = "If it is no mistake, fit again on rows that include such."
    found = _Extremes.of(rows.X, rows.positions, fences, nobody)[0]
    replace(found, ends=ranges.ends).warn(False, f"{outcome}. {advice}")
    if not task.has_signs:
        units = 1 if task.units is None else task.units
        usual, fences = (
            (mean_target + np.array([[-n], [n]]) * task.spread) * units
            for n in (USUAL_SPREADS, USUAL_SPREADS * INPUT_GAP)
        )
        found = _Extremes.of(rows.y, rows.positions, fences, nobody)[0]
        replace(found, ends=usual).warn(True, f"It may spoil the model. {advice}")


def _read(fences: Array, target_fences: Array, rows: Rows, runtime: Runtime) -> RangeScan:
    def read(rows: Rows) -> RangeScan:
        y, nobody = rows.y.reshape(len(rows), -1), np.zeros(len(rows), bool)
        targets, is_outlier = _Extremes.of(y, rows.positions, target_fences, nobody)
        # Where the target goes with it, a far input is no mistake.
        return RangeScan(_Extremes.of(rows.X, rows.positions, fences, is_outlier)[0], targets)

    inputs, targets = (_Extremes.of_no_rows(each.shape[1]) for each in (fences, target_fences))
    n_values = rows.X.size // max(1, len(rows))  # in a row; in a sparse one, the stored ones
    pieces = spans(len(rows), max(256, CHUNK_VALUES // max(n_values, rows.X.shape[1] // 8, 1)))
    chunks = filter(len, (rows[span].without_zero_weights() for span in pieces))
    return reduce(RangeScan.__or__, map(read, chunks), RangeScan(inputs, targets))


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
