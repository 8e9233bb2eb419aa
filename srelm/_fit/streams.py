"""Learners that fit all their rows afresh at each solve."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np

from srelm._compute.blas_threads import serial_blas
from srelm._compute.on_demand import MAX_KEPT_BYTES
from srelm._compute.runtime import Runtime
from srelm._data.duplicates import Duplicates, without
from srelm._data.order import in_blocks
from srelm._data.overflow import check_range
from srelm._data.rows import SAMPLE_SIZE, Rows, n_bytes_of
from srelm._data.sources import InMemory, Source
from srelm._data.task import Task
from srelm._fit.pipeline import fit_pool, fit_source
from srelm._fit.plan import Plan, stays_sparse
from srelm._fit.pool import Pool, draw_pool
from srelm._fit.report import Fit
from srelm._fit.settings import Settings
from srelm._fit.updates.learner import CANNOT_FORGET, Learner, Summing, allowed_error
from srelm._statistics.accumulate import Summed
from srelm._statistics.hidden import choose_units
from srelm._statistics.sums import Statistics
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class Buffering(Learner):
    """The start of a stream: the rows themselves, until there are enough to draw a pool from."""

    CAN_REREAD: ClassVar[bool] = False  # A short stream is planned like a long one.

    n_seen: int = 0
    pending: tuple[Rows, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not any(map(len, self.pending))

    def without_rows(self, fit: Fit | None, runtime: Runtime) -> tuple[None, Fit]:
        return None, fit or self.solve(False, runtime)[0]

    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        had, rows = Rows.join(self.pending), rows.without_zero_weights()
        left = without(had, rows)
        if len(left) != len(had) - len(rows) or not len(left):
            raise ValueError(CANNOT_FORGET)
        return replace(self, pending=(left,))

    def solve(self, keep_statistics: bool | None, runtime: Runtime) -> tuple[Fit, Learner | None]:
        source = InMemory(self._in_blocks(Rows.join(self.pending)), self.CAN_REREAD)
        return fit_source(self.settings, self.task, source, None, keep_statistics, runtime)

    def _in_blocks(self, rows: Rows) -> Rows:
        return in_blocks(rows, self.settings.kind, self.settings.intake)

    def _check(self, rows: Rows) -> None:
        check_range(rows, None)

    def _absorb(self, runtime: Runtime) -> Learner:
        lots = self._lots()
        first = Rows.join([rows[:SAMPLE_SIZE] for rows in lots])[:SAMPLE_SIZE]
        source, duplicates = InMemory(first, can_reread=False), Duplicates.judge(first)
        source.can_score = self._in_blocks(first).groups is None
        pool = draw_pool(self.settings, self.task, source, runtime, is_whole=False)
        sample = source.sample()
        units = choose_units(pool.layer, pool.task, sample, pool.plan.precision, runtime.n_threads)
        nothing, sums = sample[:0], Statistics.of_no_rows(units)
        begun = Streaming(
            self.settings,
            pool.task,
            self.n_seen,
            self.pending,
            pool.layer,
            sums,
            pool.ranges,
            pool.plan,
            nothing,
            duplicates,
        )
        begun = begun._absorb(runtime)
        for rows in lots:  # The first rows were already checked for outliers.
            n_first = int(np.searchsorted(rows.positions, first.positions[-1], "right"))
            begun = begun.vetted(rows[n_first:], runtime)
        return begun


@dataclass(frozen=True, eq=False)
class Retaining(Buffering):
    """After a fit of wide sparse rows, which have no Gram matrix: all of the rows."""

    CAN_REREAD = True

    @classmethod
    def after(
        cls, settings: Settings, task: Task, source: Source, keep: bool | None
    ) -> Self | None:
        """The learner that follows a fit of this source, if its rows stayed sparse and are kept."""
        if (rows := source.rows) is None or not stays_sparse(settings, source):
            return None
        if not (n_bytes_of(rows.X) <= MAX_KEPT_BYTES if keep is None else keep):
            return None
        return cls(settings, task, int(rows.positions[-1]) + 1, (Rows.join([rows]),))

    def _absorb(self, runtime: Runtime) -> Self:
        return self.compacted()


@dataclass(frozen=True, eq=False)
class Streaming(Summing):
    """A long stream: the statistics of a whole pool, and some rows to score on."""

    plan: Plan
    held_out: Rows
    duplicates: Duplicates | None

    def without_rows(self, fit: Fit | None, runtime: Runtime) -> tuple[Learner | None, Fit]:
        fit, learner = self.solve(True, runtime)
        return learner, fit

    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        learner = super().remove(rows, runtime)
        return replace(learner, held_out=without(learner.held_out, rows.without_zero_weights()))

    def with_classes(self, places: Array, task: Task) -> Self:
        held_out = replace(self.held_out, y=places[self.held_out.y])
        return replace(super().with_classes(places, task), held_out=held_out)

    def solve(self, keep_statistics: bool | None, runtime: Runtime) -> tuple[Fit, Learner | None]:
        with serial_blas():
            learner = self._absorb(runtime)
            source = Summed(learner.sums, learner.held_out)
            pool = Pool(self.settings, self.plan, self.task, self.layer, self.ranges)
            return fit_pool(pool, source, None, keep_statistics, runtime)

    def _worst_allowed_error(self, fit: Fit) -> float:
        rows = self.held_out[np.flatnonzero(~self._are_unfamiliar(self.held_out, Runtime()))]
        return allowed_error(self._error(fit, rows) if len(rows) else None, can_refit=False)

    def _absorb(self, runtime: Runtime) -> Self:
        lots = [self.held_out, *self._lots()]
        lots = list(map(self.duplicates.group, lots)) if self.duplicates else lots
        held_out = Rows.join([rows.held_out() for rows in lots])
        return replace(super()._absorb(runtime), held_out=held_out.held_out())
