"""Updates after a finished fit, which move the readout of the nodes that it kept."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from srelm._compute.blas_threads import serial_blas
from srelm._compute.on_demand import MAX_KEPT_BYTES, NOTHING, OnDemand
from srelm._compute.runtime import Runtime
from srelm._compute.threads import spans
from srelm._data.duplicates import without
from srelm._data.rows import SAMPLE_SIZE, Rows, n_bytes_of
from srelm._data.task import Task
from srelm._fit.budget import Purse
from srelm._fit.calibration import Calibration
from srelm._fit.readout import make_network
from srelm._fit.report import Fit, Report
from srelm._fit.tuning.ridge import solve_ridge
from srelm._fit.updates.learner import CANNOT_FORGET, Learner, Outgrown, Summing, allowed_error
from srelm._fit.updates.margin import MarginReadout
from srelm._model.background import Background
from srelm._notices import notify
from srelm._solvers.ridge import GramRidge, Readout
from srelm._statistics.accumulate import Accumulator
from srelm._statistics.sums import Statistics
from srelm._typing import Array

# After a margin fit, fewer rows than this stay pending, and are solved afresh each time. Once they
# join the statistics their targets are fixed, which would make many small updates sluggish.
MIN_MARGIN_ROWS = 2_000


@dataclass(frozen=True, eq=False)
class ReadoutOnly(Summing):
    report: Report
    calibration: Calibration | None
    margin: MarginReadout | None  # after a margin fit
    is_exact: bool  # whether the fit found that serving needs float64
    fitted_score: OnDemand[float | None]  # on held-out rows, before any update
    new_classes: Array | None  # the mask of those that the fit did not have, if there are any
    background: OnDemand[Background | None]
    # After a student's fit: what must be added to Y'H for ridge to give its readout. The updates
    # keep that, so the model moves from where it was.
    pull: Array | None
    _: KW_ONLY
    # While they take little memory, all rows are kept, to be fitted afresh if the nodes fall short.
    # They are never saved.
    kept_rows: tuple[Rows, ...] = ()
    refit: Callable[[Task, Rows, Runtime], Learner] | None = None

    def without_rows(self, fit: Fit | None, runtime: Runtime) -> tuple[Self, Fit]:
        with serial_blas():
            learner = self._absorb(runtime)
        return learner, fit or learner.solve(False, runtime)[0]

    def add(self, rows: Rows, runtime: Runtime) -> Learner:
        learner = self._changed()
        if self.kept_rows:
            own = replace(rows, positions=rows.positions + self.n_seen)
            is_small = sum(n_bytes_of(part.X) for part in (*self.kept_rows, own)) <= MAX_KEPT_BYTES
            learner = replace(
                learner, kept_rows=(*self.kept_rows, Rows.join([own])) if is_small else ()
            )
        try:
            return Summing.add(learner, rows, runtime)
        except Outgrown:
            if not (learner.kept_rows and self.refit):
                raise
        return self.refit(self.task, Rows.join(learner.kept_rows), runtime)

    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        learner, rows = super().remove(rows, runtime)._changed(), rows.without_zero_weights()
        if self.kept_rows:
            had = Rows.join(self.kept_rows)
            if len(left := without(had, rows)) != len(had) - len(rows):
                raise ValueError(CANNOT_FORGET)
            learner = replace(learner, kept_rows=(left,))
        if learner.margin is None:
            return learner
        with serial_blas():
            margin = learner.margin.forgetting(
                rows, learner.sums, self.layer, self.task, self.report, runtime.n_threads
            )
        return replace(learner, margin=margin)

    def with_classes(self, places: Array, task: Task) -> Self:
        assert self.calibration
        learner, margin = super().with_classes(places, task), self.margin
        if margin:
            ridge = GramRidge(learner.sums, learner.task, self.report.plan.fit_intercept, 1)
            with serial_blas():
                plain = ridge.solve(self.report.alpha, np.arange(ridge.n_nodes))
            margin = margin.with_classes(places, plain)
        if self.settings.budget:
            Purse(self.settings, task, self.ranges).check_layer(self.layer.pruned())
        pull = None
        if self.pull is not None:  # Of two classes with one output, the first is its negative.
            pull = np.zeros((task.n_columns, self.layer.n_nodes))
            pull[places] = self.pull * ([[-1], [1]] if len(self.pull) == 1 else 1)
        is_new = np.ones(task.n_columns, bool)
        is_new[places] = False if self.new_classes is None else self.new_classes
        return replace(
            learner,
            calibration=self.calibration.with_classes(places, task.n_columns),
            margin=margin,
            pull=pull,
            new_classes=is_new,
            kept_rows=tuple(replace(rows, y=places[rows.y]) for rows in self.kept_rows),
        )

    def up_to_date(self, runtime: Runtime) -> Self:
        is_waiting = self.margin and sum(map(len, self.pending)) < MIN_MARGIN_ROWS
        return self if is_waiting else super().up_to_date(runtime)

    def solve(self, keep_statistics: bool | None, runtime: Runtime) -> tuple[Fit, Learner | None]:
        with serial_blas():
            learner, alpha = self._absorb(runtime), self.report.alpha
            sums, margin = learner.sums, learner.margin
            ridge = GramRidge(sums, self.task, self.report.plan.fit_intercept, runtime.n_threads)
            if margin:
                readout = Readout(margin.coef, margin.intercept, alpha)
            else:
                ridge.cross = ridge.cross if self.pull is None else ridge.cross + self.pull
                readout = solve_ridge(ridge, alpha, np.arange(ridge.n_nodes))
        calibration = self.calibration
        if calibration and self.new_classes is not None:
            calibration = calibration.held_to_shares(*_class_means(sums, readout), self.new_classes)
        magnitudes, rounds = ridge.mean_magnitudes, self.report.plan.rounds_readout
        network = make_network(self.layer, readout, magnitudes, self.task, calibration, rounds)
        network = replace(network, precision="float64") if self.is_exact else network
        report = replace(self.report, n_rows=sums.n_rows)
        # The held-out rows vouched for the intervals of another readout, so there are none.
        parts = self.ranges, self.settings.budget, self.background, NOTHING
        return Fit(network, calibration, report, *parts), learner

    def _absorb(self, runtime: Runtime) -> Self:
        if self.margin is None:
            return super()._absorb(runtime)
        margin, sums = self.margin, self.sums
        accumulate = Accumulator(self.layer, self.task, sums.units)
        step = SAMPLE_SIZE // self.task.examples_per_row
        for rows in (lot[span] for lot in self._lots() for span in spans(len(lot), step)):
            before, sums = sums, sums + accumulate(rows, runtime.quiet())
            margin = margin.updated(
                rows, before, sums, self.layer, self.task, self.report, runtime.n_threads
            )
        return replace(self, pending=(), sums=sums, margin=margin)

    @property
    def _least_tested(self) -> int:
        return 1 if self.kept_rows else super()._least_tested

    def _worst_allowed_error(self, fit: Fit) -> float:
        score = self.fitted_score.get()
        return allowed_error(None if score is None else 1 - score, can_refit=bool(self.kept_rows))

    def _are_unfamiliar(self, rows: Rows, runtime: Runtime) -> Array:
        is_far = super()._are_unfamiliar(rows, runtime)
        return is_far if self.new_classes is None else is_far | self.new_classes[rows.y]

    def _changed(self) -> Self:
        """Without what held-out rows showed of the fit, which no longer holds after an update."""
        shares = self.report.exit_shares
        if self.settings.early_exit and shares is not None and len(shares) > 1:
            notify(
                "An update reaches only the last exit, so the early ones are dropped. Fit again to "
                "get them back."
            )
        plan = replace(self.report.plan, early_exit=False)
        report = replace(self.report, plan=plan, exit_shares=None, held_out_score=NOTHING)
        calibration = self.calibration and replace(self.calibration, acceptance=None)
        return replace(self, report=report, calibration=calibration)


def _class_means(sums: Statistics, readout: Readout) -> tuple[Array, Array]:
    """The mean outputs on each class's rows, and each class's share of the weight."""
    totals = sums.totals[1:]
    H = (
        sums.units.origin
        + sums.units.step * sums.cross[1:] / np.where(totals > 0, totals, 1)[:, None]
    )
    return H @ readout.coef.T + readout.intercept, np.maximum(totals, 0) / totals.sum()
