"""What changes when some classes are rare."""

import numpy as np

from srelm._data.rows import HELD_OUT_SHARE, MAX_HELD_OUT, MAX_ROWS_FOR_FOLDS, Rows
from srelm._data.task import Task
from srelm._typing import Array

# The share of the rows below which one class of two is rare. Among more classes it is less.
RARE_SHARE = 0.05
HANDFUL = 30  # rows: an error that is counted on fewer is uncertain by over a fifth
CONTROLS_PER_CASE, MIN_CONTROLS = 10, 300


def rare_classes(y: Array, task: Task) -> Array:
    """The mask of the classes that have far less than an equal share of these rows."""
    if not task.has_classes:
        return np.zeros(task.n_columns, bool)
    shares = np.bincount(y, minlength=task.n_columns) / len(y)
    limit = RARE_SHARE if shares.max() > 1 - RARE_SHARE else 2 * RARE_SHARE / task.n_columns
    return (shares > 0) & (shares < limit)


def are_rare_rows_few(sample: Rows, task: Task, n_rows: int) -> bool:
    """Whether only a handful of the rows that score a fit will be of some rare class."""
    if not (is_rare := rare_classes(sample.y, task)).any():
        return False
    n_scored = (
        n_rows if n_rows <= MAX_ROWS_FOR_FOLDS else min(HELD_OUT_SHARE * n_rows, MAX_HELD_OUT)
    )
    rarest = np.bincount(sample.y, minlength=task.n_columns)[is_rare].min() / len(sample)
    return bool(rarest * n_scored < HANDFUL)


def alpha_shares(sample: Rows, task: Task) -> Array | float:
    """A factor on alpha for each output, in proportion to the weight of a rare class.

    The common classes decide alpha, and theirs would shrink a rare class's output to nothing.
    """
    if not task.has_many_classes:
        return 1.0
    weights = np.bincount(sample.y, task.weigh(sample.y, sample.weights), task.n_columns)
    return np.where(rare_classes(sample.y, task), np.minimum(weights / weights.max(), 1), 1)


def case_control(sample: Rows, task: Task) -> Rows:
    """For trials on rows nearly all of one class: every other row, and some of that class."""
    if not task.has_classes:
        return sample
    is_case = sample.y != np.bincount(sample.y).argmax()
    if not 0 < is_case.mean() < RARE_SHARE:
        return sample
    n_controls = max(MIN_CONTROLS, CONTROLS_PER_CASE * int(is_case.sum()))
    controls = sample[np.flatnonzero(~is_case)].at_most(n_controls)
    return Rows.join([sample[np.flatnonzero(is_case)], controls])
