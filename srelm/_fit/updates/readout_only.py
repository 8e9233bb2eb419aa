"""Updates after a finished fit, which move the readout of the nodes that it kept."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from srelm._compute.blas_threads import serial_blas
from srelm._compute.on_demand import OnDemand
from srelm._compute.runtime import Runtime
from srelm._compute.threads import spans
from srelm._data.rows import SAMPLE_SIZE, Rows
from srelm._data.task import Task
from srelm._fit.calibration import Calibration
from srelm._fit.readout import make_network
from srelm._fit.report import Fit, Report
from srelm._fit.tuning.ridge import solve_ridge
from srelm._fit.updates.learner import Learner, Summing
from srelm._fit.updates.margin import MarginReadout
from srelm._notices import notify
from srelm._solvers.ridge import GramRidge, Readout
from srelm._statistics.accumulate import Accumulator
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

    def without_rows(self, fit: Fit | None, runtime: Runtime) -> tuple[Self, Fit]:
        with serial_blas():
            learner = self._absorb(runtime)
        return learner, fit or learner.solve(False, runtime)[0]

    def add(self, rows: Rows, runtime: Runtime) -> Learner:
        return Summing.add(self._without_early_exits(), rows, runtime)

    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        learner = super().remove(rows, runtime)._without_early_exits()
        if not self.margin:
            return learner
        notify(
            f"The readout was fitted by {self.report.plan.loss}, which cannot forget exactly. "
            "It is now the ridge model of the other rows, which may be less accurate. Fit again to "
            "undo that, or give loss='squared_error' from the start."
        )
        report = replace(learner.report, plan=replace(learner.report.plan, loss="squared_error"))
        calibration = self.margin.ridge_calibration
        return replace(learner, report=_unscored(report), calibration=calibration, margin=None)

    def with_classes(self, places: Array, task: Task) -> Self:
        assert self.calibration
        if self.layer.n_nodes < self.report.plan.n_hidden:
            notify(
                f"The model's {self.layer.n_nodes:,} nodes were chosen for the classes that it "
                "had, so new ones may be learnt badly. Fit again, or begin with partial_fit, which "
                "keeps the whole pool."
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

    def solve(self, keep_statistics: bool | None, runtime: Runtime) -> tuple[Fit, Learner | None]:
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
        return fit, learner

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
            notify(
                "An update reaches only the last exit, so the early ones are dropped. Fit again to "
                "get them back."
            )
        plan = replace(self.report.plan, early_exit=False)
        return replace(self, report=replace(_unscored(self.report), plan=plan, exit_shares=None))


def _unscored(report: Report) -> Report:
    """For a model that is no longer the one that held-out rows scored."""
    return replace(report, held_out_score=OnDemand.known(None))
