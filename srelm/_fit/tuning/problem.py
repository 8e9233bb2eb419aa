"""Read a source into a pool's ridge problem, and the folds that score its solutions."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._data.copies import POSITION_STRIDE, with_copies
from srelm._data.rows import MAX_HELD_OUT, Rows
from srelm._data.sources import InMemory, Source
from srelm._data.splits import are_folded, rest_and_held, split
from srelm._data.task import Task
from srelm._fit.pool import Pool
from srelm._fit.tuning.folds import Fold
from srelm._nodes.family import Draw
from srelm._solvers.ridge import GramRidge, Ridge, RowRidge
from srelm._statistics.accumulate import Accumulator, sum_rows
from srelm._statistics.hidden import hidden_outputs
from srelm._statistics.sums import Statistics


@dataclass(frozen=True, eq=False)
class Problem:
    ridge: Ridge  # of all rows
    sums: Statistics | None  # of all rows, unless those are fewer than the nodes
    validation: Rows | None  # the user's own rows to score on, in place of held-out ones
    make_folds: Callable[[], list[Fold]]

    @property
    def n_rows(self) -> int:
        """Of the data. Distorted copies do not count."""
        return (self.sums or self.ridge).n_rows


def make_problem(pool: Pool, source: Source, validation: Rows | None, runtime: Runtime) -> Problem:
    problem, rows, draw = _of_one_pool(pool, source, validation, runtime), source.rows, pool.draw
    if rows is None or draw is None or validation or not are_folded(rows, pool.task):
        return problem  # The nodes were drawn without the rows that are held out.
    if not draw.recipe.family.knows_its_rows(draw.recipe):
        return problem
    # Folds may be made later, when the caller has refilled X, so they get copies.
    rows, draw = Rows.join([rows]), replace(draw, sample=Rows.join([draw.sample]))
    return replace(problem, make_folds=partial(_redrawn_folds, pool, draw, rows, runtime))


def _redrawn_folds(pool: Pool, draw: Draw, rows: Rows, runtime: Runtime) -> list[Fold]:
    """Each fold draws its own nodes, so that its held-out rows have had no say in them."""
    folds, sampled = [], draw.sample.positions
    for rest, held in rest_and_held(rows, pool.task):
        sample = draw.sample[np.flatnonzero(np.isin(sampled % POSITION_STRIDE, rest.positions))]
        if not pool.task.weigh(sample.y, sample.weights).any():
            sample = rest.without_zero_weights()
        own = replace(pool, layer=draw.recipe.family.redraw(draw, sample))
        scored = _topped_up(held.at_most(MAX_HELD_OUT), pool.task, runtime.n_threads)
        (fold,) = _of_one_pool(own, InMemory(rest), scored, runtime.quiet()).make_folds()
        folds.append(replace(fold, left_out=held.positions, layer=own.layer))
    return folds


def _of_one_pool(pool: Pool, source: Source, validation: Rows | None, runtime: Runtime) -> Problem:
    rows, n_rows = source.rows, source.n_rows
    if rows is not None and n_rows and n_rows < pool.layer.n_nodes and not pool.task.augmentation:
        return _from_rows(pool, rows, validation, runtime)
    return _from_statistics(pool, source, validation, runtime)


def _from_rows(pool: Pool, rows: Rows, validation: Rows | None, runtime: Runtime) -> Problem:
    H = hidden_outputs(pool.layer, rows.X, "float64", runtime.n_threads)
    Y, weights = pool.task.targets(rows.y), pool.task.weigh(rows.y, rows.weights)
    ridge = RowRidge(H, Y, weights, pool.plan.fit_intercept, runtime.n_threads)
    splits = [(held, rows[held]) for held in split(rows, pool.task)]

    def make_folds() -> list[Fold]:
        if validation is not None:
            return [_fold(pool, ridge, validation, "float64")]
        return [
            Fold(ridge.without(held), H[held], Y[held], weights[held], own, own.positions)
            for held, own in splits
            if 0 < np.count_nonzero(weights[held]) < ridge.n_rows
        ]

    return Problem(ridge, None, validation, make_folds)


def _from_statistics(
    pool: Pool, source: Source, validation: Rows | None, runtime: Runtime
) -> Problem:
    plan, task = pool.plan, pool.task
    sums = sum_rows(source, pool.layer, task, plan.precision, runtime)
    ridge = GramRidge(sums, task, plan.fit_intercept, runtime.n_threads)
    held_out = source.held_out(task) if validation is None else []

    def fold(rows: Rows) -> Fold:
        held = Accumulator(pool.layer, task, sums.units)(rows, runtime.quiet())
        rest = GramRidge(
            held.taken_from(sums, runtime.n_threads), task, plan.fit_intercept, runtime.n_threads
        )
        scored = _learnable(rows, sums, task) if len(held_out) == 1 else rows
        scored = _topped_up(scored.at_most(MAX_HELD_OUT), task, runtime.n_threads)
        made = _fold(pool, rest, scored, plan.precision)
        return replace(made, left_out=rows.positions)

    def make_folds() -> list[Fold]:
        if validation is not None:
            return [_fold(pool, ridge, validation, plan.precision)]
        return [
            fold(rows)
            for rows in held_out
            if 0 < task.weigh(rows.y, rows.weights).sum() < sums.totals[0] * (1 - 1e-9)
        ]

    return Problem(ridge, sums, validation, make_folds)


def _topped_up(held: Rows, task: Task, n_threads: int) -> Rows:
    """A few held-out rows would make noisy choices, so their copies join them."""
    if not task.augmentation:
        return held
    n_copies = min(task.augmentation.n_copies, MAX_HELD_OUT // len(held) - 1)
    task = replace(task, augmentation=replace(task.augmentation, n_copies=n_copies))
    return with_copies(held, task, n_threads, with_decoys=False)


def _learnable(held: Rows, sums: Statistics, task: Task) -> Rows:
    """Without any class that has no rows but these, unless that is all of them.

    No model of the fold can get such a row right. Under balanced weights it would outweigh the
    rest, and choose the model that says least.
    """
    if not task.has_classes:
        return held
    weights = np.bincount(held.y, task.weigh(held.y, held.weights), task.n_columns)
    is_seen = (weights < sums.totals[1:] / 2 * (1 - 1e-9))[held.y]  # Totals count each row twice.
    return held[np.flatnonzero(is_seen)] if is_seen.any() else held


def _fold(pool: Pool, ridge: Ridge, rows: Rows, precision: str) -> Fold:
    H = hidden_outputs(pool.layer, rows.X, precision, ridge.n_threads)
    weights = pool.task.weigh(rows.y, rows.weights)
    return Fold(ridge, H, pool.task.targets(rows.y), weights, rows)
