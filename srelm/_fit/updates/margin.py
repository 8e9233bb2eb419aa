"""How updates keep what a margin readout has gained.

That readout is the ridge solution for its rows' relaxed targets. Once those rows are gone, squared
error towards the same targets stands in for their loss, which it bounds from above:

    (x - readout)' (H'H + alpha I) (x - readout) + a constant

New rows add their true loss to that. The minimum is the next readout, and so the bound renews.
To forget rows, they are taken out of that ridge problem, with the relaxed targets that they have.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from srelm._compute.threads import spans
from srelm._data.copies import with_copies
from srelm._data.rows import SAMPLE_SIZE, Rows
from srelm._data.task import Task
from srelm._fit.report import Report
from srelm._network import Layer
from srelm._solvers.losses import MARGIN_LOSSES
from srelm._solvers.margin import Preconditioner, solve_margin
from srelm._solvers.ridge import GramRidge, Readout
from srelm._solvers.working_set import WorkingSet
from srelm._statistics.sums import Statistics
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class MarginReadout:
    coef: Array  # (n_outputs, n_nodes)
    intercept: Array  # (n_outputs,) without the calibration's offsets

    def updated(
        self,
        rows: Rows,
        before: Statistics,
        after: Statistics,
        layer: Layer,
        task: Task,
        report: Report,
        n_threads: int,
    ) -> Self:
        """`before` and `after` are the statistics without these rows, and with them."""
        alpha, plan = report.alpha, report.plan
        rows = with_copies(rows, task, n_threads)
        ridge = GramRidge(after, task, plan.fit_intercept, n_threads)
        coef, intercept, _ = solve_margin(
            WorkingSet.of(layer, task, rows, after.units.precision, n_threads),
            MARGIN_LOSSES[plan.loss],
            alpha,
            Readout(self.coef, self.intercept, alpha),
            Preconditioner.of(ridge, alpha, np.arange(layer.n_nodes), plan.fit_intercept),
            earlier=partial(_cross_with_outputs, before, before.symmetric_gram(n_threads)),
        )
        return replace(self, coef=coef, intercept=intercept)

    def forgetting(
        self,
        rows: Rows,
        after: Statistics,
        layer: Layer,
        task: Task,
        report: Report,
        n_threads: int,
    ) -> Self:
        """`after` are the statistics without these rows."""
        plan, readout = report.plan, Readout(self.coef, self.intercept, report.alpha)
        ridge = GramRidge(after, task, plan.fit_intercept, n_threads)
        cross, totals = np.zeros_like(self.coef), np.zeros_like(self.intercept)
        for span in spans(len(rows), SAMPLE_SIZE // task.examples_per_row):
            piece = with_copies(rows[span], task, n_threads)
            gone = WorkingSet.of(layer, task, piece, after.units.precision, n_threads)
            own_cross, own_totals = gone.cross(MARGIN_LOSSES[plan.loss].pull(gone.margins(readout)))
            cross, totals = cross + own_cross, totals + own_totals
        inverse, mean_h, weight = Preconditioner.of(
            ridge, report.alpha, np.arange(layer.n_nodes), plan.fit_intercept
        )
        step = inverse(cross - np.outer(totals, mean_h))
        return type(self)(self.coef - step, self.intercept - totals / weight + step @ mean_h)

    def with_classes(self, places: Array, ridge: Readout) -> Self:
        """`ridge` is the plain readout of all classes, from which the new ones start."""
        coef, intercept = ridge.coef.copy(), ridge.intercept.copy()
        # Of two classes with one output, the first is the second negated.
        signs = np.array([-1, 1]) if len(self.coef) == 1 else np.ones(len(places))
        coef[places], intercept[places] = signs[:, None] * self.coef, signs * self.intercept
        return type(self)(coef, intercept)


def _cross_with_outputs(sums: Statistics, gram: Array, readout: Readout) -> tuple[Array, Array]:
    """O'H and the sums of O, for this readout's outputs O on the rows of these statistics."""
    units, weight, column_sums = sums.units, sums.totals[0], sums.cross[0]
    slopes, offsets = readout.coef * units.step, readout.intercept + readout.coef @ units.origin
    totals = slopes @ column_sums + offsets * weight
    cross = slopes @ gram + np.outer(offsets, column_sums)
    return cross * units.step + np.outer(totals, units.origin), totals
