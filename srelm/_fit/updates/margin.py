"""How updates keep what a margin readout has gained.

That readout is the ridge solution for its rows' relaxed targets. Once those rows are gone, squared
error towards the same targets stands in for their loss, which it bounds from above:

    (x - readout)' (H'H + alpha I) (x - readout) + a constant

New rows add their true loss to that. The minimum is the next readout, and so the bound renews.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from srelm._data.copies import with_copies
from srelm._data.rows import Rows
from srelm._data.task import Task
from srelm._fit.calibration import Calibration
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
    ridge_calibration: Calibration  # for the plain model that `forget` falls back to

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

    def with_classes(self, places: Array, ridge: Readout) -> Self:
        """`ridge` is the plain readout of all classes, from which the new ones start."""
        coef, intercept = ridge.coef.copy(), ridge.intercept.copy()
        # Of two classes with one output, the first is the second negated.
        signs = np.array([-1, 1]) if len(self.coef) == 1 else np.ones(len(places))
        coef[places], intercept[places] = signs[:, None] * self.coef, signs * self.intercept
        return type(self)(coef, intercept, self.ridge_calibration.with_classes(places, len(coef)))


def _cross_with_outputs(sums: Statistics, gram: Array, readout: Readout) -> tuple[Array, Array]:
    """O'H and the sums of O, for this readout's outputs O on the rows of these statistics."""
    units, weight, column_sums = sums.units, sums.totals[0], sums.cross[0]
    slopes, offsets = readout.coef * units.step, readout.intercept + readout.coef @ units.origin
    totals = slopes @ column_sums + offsets * weight
    cross = slopes @ gram + np.outer(offsets, column_sums)
    return cross * units.step + np.outer(totals, units.origin), totals
