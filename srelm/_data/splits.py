"""Which rows are held out, to score a model that was fitted on the others."""

from collections.abc import Iterator

import numpy as np

from srelm._data.rows import MAX_ROWS_FOR_FOLDS, Rows
from srelm._data.task import Task
from srelm._typing import Array

N_FOLDS = 5


def are_folded(rows: Rows | None, task: Task) -> bool:
    """Whether all rows are held out in turn. Otherwise there is one holdout."""
    if rows is None:
        return False
    return len(rows) * task.examples_per_row <= MAX_ROWS_FOR_FOLDS or rows.has_few_groups


def split(rows: Rows, task: Task) -> list[Array]:
    """The indices of the rows to hold out in turn."""
    if not are_folded(rows, task):
        return [np.flatnonzero(np.isin(rows.positions, rows.held_out().positions))]
    _, leaders, groups = np.unique(rows.group_ids, return_index=True, return_inverse=True)
    if len(leaders) < 2:
        return []
    # Dealing out groups in order of their first target gives each fold its share of every class.
    y = rows.y.reshape(len(rows), -1)[:, 0]
    folds = np.argsort(np.lexsort((rows.keys()[leaders], y[leaders])))[groups] % N_FOLDS
    return [np.flatnonzero(folds == fold) for fold in range(min(N_FOLDS, len(leaders)))]


def rest_and_held(rows: Rows, task: Task) -> Iterator[tuple[Rows, Rows]]:
    """Both sides of each split, if both have some weight."""
    weights = task.weigh(rows.y, rows.weights)
    for held in split(rows, task):
        if 0 < np.count_nonzero(weights[held]) < np.count_nonzero(weights):
            yield rows[np.delete(np.arange(len(rows)), held)], rows[held]
