"""What changes when nearly all rows are of one class."""

import numpy as np

from srelm._data.rows import MAX_HELD_OUT, MAX_ROWS_FOR_FOLDS, Rows
from srelm._data.task import Task
from srelm._typing import Array

RARE_SHARE = 0.05  # of the rows, for all classes but the commonest together
HANDFUL = 30  # rows: an error that is counted on fewer is uncertain by over a fifth
CONTROLS_PER_CASE, MIN_CONTROLS = 10, 300


def case_control(sample: Rows, task: Task) -> Rows:
    """For trials: every rare row, and some of the others. A fair sample might hold none."""
    if not (is_case := rare_rows(sample, task)).any():
        return sample
    n_controls = max(MIN_CONTROLS, CONTROLS_PER_CASE * int(is_case.sum()))
    controls = sample[np.flatnonzero(~is_case)].at_most(n_controls)
    return Rows.join([sample[np.flatnonzero(is_case)], controls])


def are_rare_rows_few(sample: Rows, task: Task, n_rows: int) -> bool:
    """Whether only a handful of the rows that score a fit will be of the rare classes."""
    n_scored = n_rows if n_rows <= MAX_ROWS_FOR_FOLDS else MAX_HELD_OUT // 2
    return bool(0 < rare_rows(sample, task).mean() * n_scored < HANDFUL)


def rare_rows(sample: Rows, task: Task) -> Array:
    """The mask of those outside the commonest class, if they are rare."""
    if not task.has_classes:
        return np.zeros(len(sample), bool)
    is_other = sample.y != np.bincount(sample.y).argmax()
    return is_other & (is_other.mean() < RARE_SHARE)
