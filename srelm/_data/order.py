"""Tell rows that are in order of time, so that they can be held out in blocks.

Neighbours in time are nearly copies of each other. With some of them on each side of a split, a
model scores well by memory alone, and then fails on the days that follow. Independent rows that
were merely sorted also resemble their neighbours, but no more than rows a few places away.
"""

from dataclasses import replace

import numpy as np

from srelm._data.overlaps import with_overlaps_grouped
from srelm._data.rows import (
    MAX_ROWS_FOR_FOLDS,
    SAMPLE_SIZE,
    Matrix,
    Rows,
    dense,
    groups_by_holdout,
)
from srelm._data.splits import N_FOLDS
from srelm._encoding.intake import Intake, TableIntake
from srelm._model.inputs import InputKind, Signals
from srelm._typing import Array

MIN_ROWS, MAX_COLUMNS = 40, 200
NEAR_LAG = 8  # rows
MAX_STEP_RATIO = 0.6  # of a series' squared change over one row, to that over NEAR_LAG
MIN_SERIES_SHARE = 1 / 3  # of the columns that could be series
SMOOTH = 0.98  # the correlation between successive steps, beyond which a column is a formula


def in_blocks(rows: Rows, kind: InputKind, intake: Intake | None = None) -> Rows:
    """The rows, with groups if they overlap or are in order of time, and otherwise with none."""
    overlapping = with_overlaps_grouped(rows, kind) if isinstance(kind, Signals) else None
    return overlapping or replace(rows, groups=time_blocks(rows.X, rows.y, intake))


def time_blocks(X: Matrix, y: Array, intake: Intake | None = None) -> Array | None:
    """A group for each row, if the rows are in order of time. y holds classes or quantities."""
    n_rows = len(y)
    if n_rows < MIN_ROWS or not isinstance(X, np.ndarray) or not _persists(y[:SAMPLE_SIZE]):
        return None
    first = X[:SAMPLE_SIZE]
    dates = intake.date_features if isinstance(intake, TableIntake) else []
    is_dated = _are_monotone(dense(first[:, dates])).any()
    if not (is_dated or _are_series(dense(first[:, :: -(-X.shape[1] // MAX_COLUMNS)]))):
        return None
    # Few rows make one block for each fold. Of many, the one holdout takes the last blocks.
    numbers = np.arange(N_FOLDS) if n_rows <= MAX_ROWS_FOR_FOLDS else groups_by_holdout()
    return numbers[np.arange(n_rows) * len(numbers) // n_rows]


def _persists(y: Array) -> bool:
    """Whether a row's target is clearly nearer to the next row's than to a later one's."""
    y, far = y.reshape(len(y), -1), max(NEAR_LAG, len(y) // 20)
    if y.dtype.kind == "f":
        y = y / (np.abs(y).max() or 1)
        near_change, far_change = (_mean_square_step(y, lag).sum() for lag in (1, far))
    else:
        near_change, far_change = ((y[lag:] != y[:-lag]).any(axis=1).mean() for lag in (1, far))
        if near_change * len(y) < 3 * len(np.unique(y)):
            return False  # The rows are sorted by class.
    return bool(near_change < far_change * (1 - max(0.2, 4 / len(y) ** 0.5)))


def _are_series(X: Array) -> bool:
    """Whether enough columns wander. Sort keys, grids and smooth formulas of those do not count."""
    X = X[:, ~_are_monotone(X) & (np.ptp(X, axis=0) > 0)]
    X = X / np.abs(X).max(axis=0, initial=0)
    steps = np.diff(X, axis=0)
    usual = np.median(steps, axis=0)
    is_grid = (usual != 0) & (np.isclose(steps, usual).mean(axis=0) > 0.5)
    is_smooth = (steps[1:] * steps[:-1]).sum(axis=0) > SMOOTH * np.square(steps[1:]).sum(axis=0)
    wanders = _mean_square_step(X, 1) < MAX_STEP_RATIO * _mean_square_step(X, NEAR_LAG)
    return bool((wanders & ~is_grid & ~is_smooth).sum() >= max(1, MIN_SERIES_SHARE * X.shape[1]))


def _are_monotone(X: Array) -> Array:
    steps = np.diff(X, axis=0)
    return np.asarray((steps > 0).any(axis=0) != (steps < 0).any(axis=0))


def _mean_square_step(X: Array, lag: int) -> Array:
    return np.square(X[lag:] - X[:-lag]).mean(axis=0)
