"""Learning from batches. A learner never changes, so a failed update loses nothing.

    Buffering    holds the rows themselves, until there are enough to draw a pool from
    Streaming    holds that pool's statistics, and makes every choice afresh at each solve
    Retaining    follows a fit of wide sparse rows: it holds them all, and fits them again
    ReadoutOnly  follows a finished fit: its nodes and alpha stay, and only the readout moves

Rows wait in `pending` until there are enough of them to be worth a pass over the statistics.
"""

import warnings
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from srelm._compute.blas_threads import serial_blas
from srelm._compute.runtime import Runtime
from srelm._compute.threads import spans
from srelm._data.duplicates import Duplicates
from srelm._data.outliers import RangeScan, warn_of_far_rows
from srelm._data.rows import SAMPLE_SIZE, Rows
from srelm._data.sources import InMemory, ReadOnce
from srelm._data.task import Task
from srelm._fit.calibration import Calibration
from srelm._fit.on_demand import OnDemand
from srelm._fit.pipeline import Outcome, fit_pool, fit_source
from srelm._fit.plan import Plan, Pool, draw_pool
from srelm._fit.readout import make_network
from srelm._fit.report import Fit, Report
from srelm._fit.settings import Settings
from srelm._fit.tuning.ridge import solve_ridge
from srelm._fit.updates.margin import MarginReadout
from srelm._model.ranges import Ranges
from srelm._network import Layer
from srelm._solvers.ridge import GramRidge, Readout
from srelm._statistics.accumulate import Accumulator, check_range
from srelm._statistics.hidden import choose_units, share_clipped
from srelm._statistics.sums import Statistics
from srelm._typing import Array

# After a margin fit, fewer rows than this stay pending, and are solved afresh each time. Once they
# join the statistics their targets are fixed, which would make many small updates sluggish.
MIN_MARGIN_ROWS = 2_000
N_CHECKED_ROWS = 64  # of each batch, for clipping
MAX_CLIPPED = 0.005  # of their hidden outputs

_CANNOT_FORGET = (
    "These rows cannot be forgotten: they were not all learnt, with these labels and weights, "
    "or no others would be left."
)


@dataclass(frozen=True, eq=False)
class Learner(ABC):
    settings: Settings
    task: Task
    n_seen: int
    pending: tuple[Rows, ...]

    @property
    def is_empty(self) -> bool:
        return False

    def add(self, rows: Rows, runtime: Runtime) -> "Learner":
        """Take in a batch, whose positions count from zero."""
        n_seen = self.n_seen + len(rows)
        rows = replace(rows, positions=rows.positions + self.n_seen).without_zero_weights()
        self._check(rows)
        is_enough = sum(map(len, self.pending)) + len(rows) > SAMPLE_SIZE
        if not is_enough:
            rows = Rows.join([rows])  # a copy, since the caller may refill its arrays
        grown = replace(self, n_seen=n_seen, pending=(*self.pending, rows))
        with serial_blas():
            return grown._absorb(runtime) if is_enough else grown

    def with_classes(self, places: Array, task: Task) -> Self:
        """Move the classes so far to these places among the more of `task`."""
        pending = tuple(replace(rows, y=places[rows.y]) for rows in self.pending)
        return replace(self, task=task, pending=pending)

    def up_to_date(self, runtime: Runtime) -> Self:
        """The same, with no pending rows that statistics could stand in for."""
        return self

    def compacted(self) -> Self:
        """The same, with the pending rows in one piece."""
        return replace(self, pending=(Rows.join(self.pending),)) if self.pending else self

    @abstractmethod
    def without_rows(self, fit: Fit | None, runtime: Runtime) -> tuple["Learner | None", Fit]:
        """A learner that holds no training row, if one can go on; and the fit, solved if None."""

    @abstractmethod
    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        """Take out rows that were added earlier."""

    @abstractmethod
    def solve(self, keep_statistics: bool | None, runtime: Runtime) -> Outcome:
        """Fit all rows so far."""

    @abstractmethod
    def _check(self, rows: Rows) -> None:
        """Refuse, on arrival, rows that would fail when their turn came."""

    @abstractmethod
    def _absorb(self, runtime: Runtime) -> "Learner":
        """Move the pending rows into the statistics."""

    def _lots(self) -> list[Rows]:
        """The pending rows. A large batch may be mapped, and is not copied to join the rest."""
        small = [rows for rows in self.pending if len(rows) <= SAMPLE_SIZE]
        large = [rows for rows in self.pending if len(rows) > SAMPLE_SIZE]
        return [Rows.join(small), *large] if small else large


@dataclass(frozen=True, eq=False)
class Buffering(Learner):
    n_seen: int = 0
    pending: tuple[Rows, ...] = ()

    @property
    def is_empty(self) -> bool:
        return not any(map(len, self.pending))

    def without_rows(self, fit: Fit | None, runtime: Runtime) -> tuple[None, Fit]:
        return None, fit or self.solve(False, runtime).fit

    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        had, rows = Rows.join(self.pending), rows.without_zero_weights()
        left = had.without(rows)
        if len(left) != len(had) - len(rows) or not len(left):
            raise ValueError(_CANNOT_FORGET)
        return replace(self, pending=(left,))

    def solve(self, keep_statistics: bool | None, runtime: Runtime) -> Outcome:
        source = InMemory(Rows.join(self.pending), can_reread=False)
        return fit_source(self.settings, self.task, source, None, keep_statistics, runtime)

    def _check(self, rows: Rows) -> None:
        check_range(rows, None)

    def _absorb(self, runtime: Runtime) -> Learner:
        lots = self._lots()
        first = Rows.join([rows[:SAMPLE_SIZE] for rows in lots])[:SAMPLE_SIZE]
        source, duplicates = InMemory(first, can_reread=False), Duplicates.judge(first)
        survey = RangeScan.of(source, self.task, bool(self.settings.image_shape), runtime)
        survey, sample = replace(survey, is_complete=False), source.sample()
        pool = draw_pool(self.settings, self.task, source, survey, runtime)
        survey.warn(pool.layer.is_bounded)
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
        for rows in lots:  # Of the first rows, the survey has spoken.
            begun._warn_if_far(
                rows[int(np.searchsorted(rows.positions, first.positions[-1], "right")) :]
            )
        return begun._absorb(runtime)


@dataclass(frozen=True, eq=False)
class Retaining(Buffering):
    def solve(self, keep_statistics: bool | None, runtime: Runtime) -> Outcome:
        source = InMemory(Rows.join(self.pending))
        return fit_source(self.settings, self.task, source, None, keep_statistics, runtime)

    def _absorb(self, runtime: Runtime) -> Self:
        return self.compacted()


@dataclass(frozen=True, eq=False)
class _Summing(Learner):
    """The phases that have nodes, and their statistics."""

    layer: Layer
    sums: Statistics
    ranges: Ranges | None  # of the rows that the nodes were drawn for

    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        rows = rows.without_zero_weights()
        self._check(rows)
        with serial_blas():
            learner = self._absorb(runtime)
            gone = Accumulator(self.layer, self.task, self.sums.units)(rows, runtime)
        sums = learner.sums - gone
        # No weight, of all rows or of a class, can fall below zero if the rows were there.
        weights = sums.totals[: 1 if self.task.kind == "regression" else None]
        if sums.n_rows < 1 or weights[0] <= 0 or weights.min() < -1e-9 * learner.sums.totals[0]:
            raise ValueError(_CANNOT_FORGET)
        if gone.cancels(sums):
            raise ValueError(
                "These rows so outweigh the others that their rounding errors would swamp what is "
                "left. Fit again without them."
            )
        return replace(learner, sums=sums)

    def with_classes(self, places: Array, task: Task) -> Self:
        task = replace(task, augmentation=self.task.augmentation)
        if self.settings.balanced:
            warnings.warn(
                "A class has first appeared after the 'balanced' weights were fixed, so it weighs "
                "one. Shuffle the rows, or give class_weight as a dict.",
                stacklevel=2,
            )
            weights = np.ones(task.n_columns)
            weights[places] = self.task.class_weights
            task = replace(task, class_weights=weights)
        sums = self.sums.with_classes(places, task.n_columns)
        return replace(super().with_classes(places, task), sums=sums)

    def up_to_date(self, runtime: Runtime) -> Self:
        with serial_blas():
            return self._absorb(runtime)

    def add(self, rows: Rows, runtime: Runtime) -> Learner:
        learner, units = super().add(rows, runtime), self.sums.units
        self._warn_if_far(rows.without_zero_weights())
        if units.precision == "uint8":
            some = rows[:: -(-len(rows) // N_CHECKED_ROWS)]
            if (share := share_clipped(self.layer, units, some.X, runtime.n_threads)) > MAX_CLIPPED:
                warnings.warn(
                    f"These rows are unlike those that the model began with: {share:.1%} of their "
                    "hidden outputs pass the range of its statistics, and are clipped. Fit on rows "
                    "that include such, or with precision='float32'.",
                    stacklevel=5,
                )
        return learner

    def _check(self, rows: Rows) -> None:
        check_range(rows, self.layer)

    def _warn_if_far(self, rows: Rows) -> None:
        if self.ranges and len(rows):
            origin = self.sums.units.target_origin
            warn_of_far_rows(rows, self.ranges, self.layer.is_bounded, self.task, origin)

    def _absorb(self, runtime: Runtime) -> Self:
        sums, accumulate = self.sums, Accumulator(self.layer, self.task, self.sums.units)
        for rows in self._lots():
            sums = sums + accumulate(rows, runtime.quiet())
        return replace(self, pending=(), sums=sums)


@dataclass(frozen=True, eq=False)
class Streaming(_Summing):
    plan: Plan
    held_out: Rows
    duplicates: Duplicates | None

    def without_rows(self, fit: Fit | None, runtime: Runtime) -> tuple[Learner | None, Fit]:
        outcome = self.solve(True, runtime)
        return ReadoutOnly.after(self.settings, outcome), outcome.fit

    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        learner = super().remove(rows, runtime)
        return replace(learner, held_out=learner.held_out.without(rows.without_zero_weights()))

    def with_classes(self, places: Array, task: Task) -> Self:
        held_out = replace(self.held_out, y=places[self.held_out.y])
        return replace(super().with_classes(places, task), held_out=held_out)

    def solve(self, keep_statistics: bool | None, runtime: Runtime) -> Outcome:
        with serial_blas():
            learner = self._absorb(runtime)
            source = ReadOnce(learner.sums, learner.held_out)
            are_images = bool(self.settings.image_shape)
            pool = Pool(self.plan, self.layer, self.task, self.ranges, are_images)
            return fit_pool(pool, source, None, keep_statistics, runtime)

    def _absorb(self, runtime: Runtime) -> Self:
        lots = [self.held_out, *self._lots()]
        lots = list(map(self.duplicates.group, lots)) if self.duplicates else lots
        held_out = Rows.join([rows.held_out() for rows in lots])
        return replace(super()._absorb(runtime), held_out=held_out.held_out())


@dataclass(frozen=True, eq=False)
class ReadoutOnly(_Summing):
    report: Report
    calibration: Calibration | None
    margin: MarginReadout | None  # after a margin fit
    is_exact: bool  # whether the fit found that serving needs float64

    @classmethod
    def after(cls, settings: Settings, outcome: Outcome) -> Learner | None:
        """The learner that goes on from a fit, if that kept its statistics."""
        fit, task, layer, calibration, sums, margin, rows = outcome
        if rows is not None:
            return Retaining(settings, task, int(rows.positions[-1]) + 1, (Rows.join([rows]),))
        if sums is None:
            return None
        nodes, is_exact = (layer, sums, fit.ranges), fit.network.precision == "float64"
        return cls(settings, task, 0, (), *nodes, fit.report, calibration, margin, is_exact)

    def without_rows(self, fit: Fit | None, runtime: Runtime) -> tuple[Self, Fit]:
        with serial_blas():
            learner = self._absorb(runtime)
        return learner, fit or learner.solve(False, runtime).fit

    def add(self, rows: Rows, runtime: Runtime) -> Learner:
        return _Summing.add(self._without_early_exits(), rows, runtime)

    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        learner = super().remove(rows, runtime)._without_early_exits()
        if not self.margin:
            return learner
        warnings.warn(
            f"The readout was fitted by {self.report.plan.loss}, which cannot forget exactly. "
            "It is now the ridge model of the other rows, which may be less accurate. Fit again to "
            "undo that, or give loss='squared_error' from the start.",
            stacklevel=3,
        )
        report = replace(learner.report, plan=replace(learner.report.plan, loss="squared_error"))
        calibration = self.margin.ridge_calibration
        return replace(learner, report=_unscored(report), calibration=calibration, margin=None)

    def with_classes(self, places: Array, task: Task) -> Self:
        assert self.calibration
        if self.layer.n_nodes < self.report.plan.n_hidden:
            warnings.warn(
                f"The model's {self.layer.n_nodes:,} nodes were chosen for the classes that it "
                "had, so new ones may be learnt badly. Fit again, or begin with partial_fit, which "
                "keeps the whole pool.",
                stacklevel=5,
            )
        learner, margin = super().with_classes(places, task), self.margin
        if margin:
            ridge = GramRidge(learner.sums, learner.task, self.report.plan.fit_intercept, 1)
            with serial_blas():
                plain = ridge.solve(self.report.alpha, np.arange(ridge.n_nodes))
            margin = margin.with_classes(places, plain)
        calibration = self.calibration.with_classes(places, task.n_columns)
        return replace(learner, calibration=calibration, margin=margin)

    def up_to_date(self, runtime: Runtime) -> Self:
        is_waiting = self.margin and sum(map(len, self.pending)) < MIN_MARGIN_ROWS
        return self if is_waiting else super().up_to_date(runtime)

    def solve(self, keep_statistics: bool | None, runtime: Runtime) -> Outcome:
        with serial_blas():
            learner, alpha = self._absorb(runtime), self.report.alpha
            sums, margin = learner.sums, learner.margin
            ridge = GramRidge(sums, self.task, self.report.plan.fit_intercept, runtime.n_threads)
            if margin:
                readout = Readout(margin.coef, margin.intercept, alpha)
            else:
                readout = solve_ridge(ridge, alpha, np.arange(ridge.n_nodes))
        network = make_network(
            self.layer, readout, ridge.mean_magnitudes, self.task, self.calibration
        )
        network = replace(network, precision="float64") if self.is_exact else network
        fit = Fit(network, self.calibration, replace(self.report, n_rows=sums.n_rows), self.ranges)
        return Outcome(fit, self.task, self.layer, self.calibration, sums, margin)

    def _absorb(self, runtime: Runtime) -> Self:
        if self.margin is None:
            return super()._absorb(runtime)
        margin, sums, accumulate = (
            self.margin,
            self.sums,
            Accumulator(self.layer, self.task, self.sums.units),
        )
        step = SAMPLE_SIZE // self.task.examples_per_row
        for rows in (lot[span] for lot in self._lots() for span in spans(len(lot), step)):
            before, sums = sums, sums + accumulate(rows, runtime.quiet())
            margin = margin.updated(
                rows, before, sums, self.layer, self.task, self.report, runtime.n_threads
            )
        return replace(self, pending=(), sums=sums, margin=margin)

    def _without_early_exits(self) -> Self:
        if self.report.exit_shares is None:
            return self
        if len(self.report.exit_shares) > 1:
            warnings.warn(
                "An update reaches only the last exit, so the early ones are dropped. Fit again to "
                "get them back.",
                stacklevel=4,
            )
        plan = replace(self.report.plan, early_exit=False)
        return replace(self, report=replace(_unscored(self.report), plan=plan, exit_shares=None))


def _unscored(report: Report) -> Report:
    """For a model that is no longer the one that held-out rows scored."""
    return replace(report, held_out_score=OnDemand.known(None))
