"""The one way from rows to a fit, whether they come at once, in batches or from a cluster."""

import warnings
from dataclasses import dataclass, replace
from typing import Protocol, Self

import numpy as np

from srelm._linalg import serial_blas
from srelm._method.fit import Fit, fit_statistics, fit_wide, solve_network
from srelm._method.folds import split
from srelm._method.plan import Pool, make_pool
from srelm._method.ridge import GramRidge
from srelm._method.settings import Settings
from srelm._model.network import Array
from srelm._runtime import Runtime
from srelm._statistics.accumulate import Accumulator, check_range, choose_units
from srelm._statistics.rows import MAX_ROWS_FOR_FOLDS, SAMPLE_SIZE, Rows
from srelm._statistics.sums import Statistics
from srelm._statistics.task import Task

MAX_KEPT_STATISTICS = 2_048  # nodes whose statistics stay after a fit, unasked: 34 MB

_CANNOT_FORGET = (
    "These rows cannot be forgotten: they were not all learnt, with these labels and weights, "
    "or no others would be left."
)


class Elsewhere(Protocol):
    """Rows that are too many to bring here."""

    def sample(self) -> Rows:
        """Some rows, among them the whole's `Rows.sample` and `Rows.held_out`."""

    def statistics(self, accumulate: Accumulator) -> Statistics: ...


@dataclass(frozen=True, eq=False)
class Learner:
    """What has been learnt so far. It never changes, so a failed update loses nothing.

    Rows wait in `pending` until there are enough of them to be worth a pass over the statistics.
    The first such lot also settles the pool. Until then, a fit is that of the pending rows.
    """

    settings: Settings
    task: Task
    n_seen: int = 0
    pending: tuple[Rows, ...] = ()
    n_pending: int = 0
    pool: Pool | None = None
    sums: Statistics | None = None
    held_out: Rows | None = None
    settled: Fit | None = None  # Once there is one, only the readout follows further rows.

    @property
    def is_empty(self) -> bool:
        return self.sums is None and not self.n_pending

    def add(self, rows: Rows, runtime: Runtime) -> Self:
        """Take in a batch, whose positions count from zero."""
        n_seen = self.n_seen + len(rows)
        rows = replace(rows, positions=rows.positions + self.n_seen).weighty()
        check_range(rows, self.pool.layer if self.pool else None)
        n_pending = self.n_pending + len(rows)
        if n_pending <= SAMPLE_SIZE:
            rows = Rows.join([rows])  # a copy, since the caller may refill its arrays
        grown = replace(self, n_seen=n_seen, pending=(*self.pending, rows), n_pending=n_pending)
        with serial_blas():
            return grown._absorb(runtime) if n_pending > SAMPLE_SIZE else grown

    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        """Take out rows that were added earlier."""
        rows = rows.weighty()
        check_range(rows, self.pool.layer if self.pool else None)
        if self.pool is None:
            left = Rows.join(self.pending).without(rows)
            if len(left) != self.n_pending - len(rows) or not len(left):
                raise ValueError(_CANNOT_FORGET)
            return replace(self, pending=(left,), n_pending=len(left))
        with serial_blas():
            learner = self._absorb(runtime)
            assert learner.sums
            accumulate = Accumulator(self.pool.layer, self.task, learner.sums.units)
            gone = accumulate(rows, runtime)
        sums = learner.sums - gone
        # No weight, of all rows or of a class, can fall below zero if the rows were there.
        weights = sums.totals[: 1 if self.task.kind == "regression" else None]
        if sums.n_rows < 1 or weights[0] <= 0 or weights.min() < -1e-9 * learner.sums.totals[0]:
            raise ValueError(_CANNOT_FORGET)
        if gone.drowns(sums):
            raise ValueError(
                "These rows so outweigh the others that their rounding errors would swamp what is "
                "left. Fit again without them."
            )
        held_out = None if learner.held_out is None else learner.held_out.without(rows)
        return replace(learner, sums=sums, held_out=held_out)

    def with_classes(self, places: Array, task: Task) -> Self:
        """Move the classes so far to these places among the more of `task`."""
        pending = tuple(replace(rows, y=places[rows.y]) for rows in self.pending)
        if self.pool is None:
            return replace(self, task=task, pending=pending)
        if self.settings.balanced:
            warnings.warn(
                "A class has first appeared after the 'balanced' weights were fixed, so it weighs "
                "one. Shuffle the rows, or give class_weight as a dict.",
                stacklevel=2,
            )
            weights = np.ones(task.n_columns)
            weights[places] = self.task.class_weights
            task = replace(task, class_weights=weights)
        assert self.sums
        held_out, settled = self.held_out, self.settled
        if settled and settled.calibration:
            calibration = settled.calibration.with_classes(places, task.n_columns)
            settled = replace(settled, calibration=calibration)
        return replace(
            self,
            settled=settled,
            task=task,
            pending=pending,
            pool=replace(self.pool, task=task),
            sums=self.sums.with_classes(places, task.n_columns),
            held_out=None if held_out is None else replace(held_out, y=places[held_out.y]),
        )

    def compacted(self) -> Self:
        """The same, with the pending rows in one piece."""
        return replace(self, pending=(Rows.join(self.pending),)) if self.pending else self

    def solve(self, runtime: Runtime) -> Fit:
        """The fit of all rows so far."""
        return self.finish(None, False, runtime)[0]

    def finish(
        self, validation: Rows | None, keep_statistics: bool | None, runtime: Runtime
    ) -> tuple[Fit, "Learner | None"]:
        """The fit of all rows so far and, if it is to be kept, a learner for its readout."""
        if self.pool is None:
            rows = Rows.join(self.pending)
            return learn(self.settings, self.task, rows, validation, keep_statistics, runtime)
        with serial_blas():
            learner = self._absorb(runtime)
            assert learner.sums
            if self.settled:
                return _update_readout(self.settled, self.pool, learner.sums, runtime), learner
            held_out = [] if learner.held_out is None else [learner.held_out]
            return _conclude(
                self.settings,
                self.pool,
                learner.sums,
                held_out,
                validation,
                keep_statistics,
                runtime,
            )

    def _absorb(self, runtime: Runtime) -> Self:
        """Move the pending rows into the statistics."""
        if not self.n_pending:
            return self
        # A large batch may be memory-mapped, and must not be copied to join the rest.
        small = [rows for rows in self.pending if len(rows) <= SAMPLE_SIZE]
        lots = [Rows.join(small)] if small else []
        lots += [rows for rows in self.pending if len(rows) > SAMPLE_SIZE]

        pool, sums = self.pool, self.sums
        if pool is None or sums is None:
            sample = Rows.join([rows[:SAMPLE_SIZE] for rows in lots])[:SAMPLE_SIZE].sample()
            pool = make_pool(self.settings, self.task, sample, None, runtime)
            accumulate = _accumulator(pool, sample, runtime)
        else:
            accumulate = Accumulator(pool.layer, pool.task, sums.units)
        for rows in lots:
            batch = accumulate(rows, Runtime(runtime.n_threads))
            sums = batch if sums is None else sums + batch

        held_out = None
        if not self.settled:
            earlier = [] if self.held_out is None else [self.held_out]
            held_out = Rows.join([*earlier, *(rows.held_out() for rows in lots)]).held_out()
        return replace(
            self, task=pool.task, pending=(), n_pending=0, pool=pool, sums=sums, held_out=held_out
        )


def learn(
    settings: Settings,
    task: Task,
    source: Rows | Elsewhere,
    validation: Rows | None,
    keep_statistics: bool | None,
    runtime: Runtime,
) -> tuple[Fit, Learner | None]:
    """Fit rows that are all at hand; and return what `Learner.finish` does."""
    with serial_blas():
        if not isinstance(source, Rows):
            rows = source.sample()
            pool = make_pool(settings, task, rows.sample(), None, runtime)
            sums = source.statistics(_accumulator(pool, rows.sample(), runtime))
            return _conclude(
                settings, pool, sums, [rows.held_out()], validation, keep_statistics, runtime
            )

        n_rows = np.count_nonzero(source.weights)
        rows = source.weighty() if n_rows <= SAMPLE_SIZE else source
        pool, sample = plan_rows(settings, task, rows, runtime)
        if n_rows >= pool.layer.n_nodes:
            sums = _accumulator(pool, sample, runtime)(rows, runtime)
            held_out = [rows[held] for held in split(rows, task)]
            return _conclude(settings, pool, sums, held_out, validation, keep_statistics, runtime)

        fit = fit_wide(pool, rows, validation, runtime)
        if not _keeps(fit, keep_statistics):
            return fit, None
        kept = replace(pool, layer=fit.network.layer)
        sums = _accumulator(kept, sample, runtime)(rows, runtime)
        return fit, Learner(settings, kept.task, pool=kept, sums=sums, settled=fit)


def plan_rows(settings: Settings, task: Task, rows: Rows, runtime: Runtime) -> tuple[Pool, Rows]:
    """The pool for rows in memory, and the sample that it was drawn from."""
    n_rows = int(np.count_nonzero(rows.weights))
    sample = rows if n_rows <= MAX_ROWS_FOR_FOLDS else rows.sample()
    check_range(sample, None)
    return make_pool(settings, task, sample, n_rows, runtime), sample


def _accumulator(pool: Pool, sample: Rows, runtime: Runtime) -> Accumulator:
    units = choose_units(pool.layer, pool.task, sample, pool.plan.precision, runtime.n_threads)
    return Accumulator(pool.layer, pool.task, units)


def _conclude(
    settings: Settings,
    pool: Pool,
    sums: Statistics,
    held_out: list[Rows],
    validation: Rows | None,
    keep_statistics: bool | None,
    runtime: Runtime,
) -> tuple[Fit, Learner | None]:
    fit = fit_statistics(pool, sums, held_out, validation, runtime)
    if not _keeps(fit, keep_statistics):
        return fit, None
    layer = fit.network.layer
    sums = sums.take(fit.report.order[: layer.n_nodes], runtime.n_threads)
    kept = replace(pool, layer=layer)
    return fit, Learner(settings, pool.task, pool=kept, sums=sums, settled=fit)


def _keeps(fit: Fit, keep_statistics: bool | None) -> bool:
    if keep_statistics is None:
        return fit.network.layer.n_nodes <= MAX_KEPT_STATISTICS
    return keep_statistics


def _update_readout(fit: Fit, pool: Pool, sums: Statistics, runtime: Runtime) -> Fit:
    ridge = GramRidge(sums, pool.task, pool.plan.fit_intercept, runtime.n_threads)
    nodes = np.arange(ridge.n_nodes)
    network = solve_network(ridge, fit.report.alpha, nodes, pool.layer, pool.task, fit.calibration)
    return Fit(network, fit.calibration, replace(fit.report, n_rows=sums.n_rows))
