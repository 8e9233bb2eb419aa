"""How updates keep what a margin readout has gained.

Such a readout is the ridge solution for relaxed targets, T = O + Y pull(Y O). So the sums of T - Y
ride beside the plain statistics, and new rows add theirs, relaxed by the fit's own outputs.
"""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from srelm._method.calibration import Calibration
from srelm._method.losses import MARGIN_LOSSES
from srelm._method.ridge import Readout
from srelm._model.network import Layer
from srelm._statistics.accumulate import CHUNK_ROWS
from srelm._statistics.hidden import hidden_outputs
from srelm._statistics.rows import Rows
from srelm._statistics.sums import Statistics, Units
from srelm._statistics.task import Task
from srelm._threads import spans
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class Relaxation:
    """Arrays have a row for each of the task's columns, as those of `Statistics` do."""

    loss: str
    coef: Array  # (n_columns, n_nodes) of the fit
    intercept: Array  # (n_columns,)
    cross: Array  # (n_columns, n_nodes) (T - Y)'U
    totals: Array  # (n_columns,) the sum of T - Y
    ridge_calibration: Calibration  # for the plain model that `forget` falls back to

    @classmethod
    def of(
        cls, loss: str, readout: Readout, sums: Statistics, ridge_calibration: Calibration
    ) -> Self:
        """The normal equations, read backwards: the sums for which this readout is the solution."""
        coef, intercept, alpha = readout
        if len(coef) < len(sums.totals) - 1:  # Of two classes, the first is the second negated.
            coef, intercept = np.r_[-coef, coef], np.r_[-intercept, intercept]
        units, weight, column_sums = sums.units, sums.totals[0], sums.cross[0]
        slopes, offsets = coef * units.step, intercept + coef @ units.origin - units.target_origin
        lower = np.tril(sums.gram, -1)
        cross = slopes @ lower + slopes @ lower.T + slopes * sums.gram.diagonal()
        cross += np.outer(offsets, column_sums) + alpha * coef / units.step
        totals = slopes @ column_sums + offsets * weight
        excess = cross - sums.cross[1:], totals - sums.totals[1:]
        return cls(loss, coef, intercept, *excess, ridge_calibration)

    def add(self, rows: Rows, layer: Layer, task: Task, units: Units, n_threads: int) -> Self:
        cross, totals = self.cross.copy(), self.totals.copy()
        for chunk in (rows[span] for span in spans(len(rows), CHUNK_ROWS)):
            H, Y = hidden_outputs(layer, chunk.X, units.precision, n_threads), task.code(chunk.y)
            outputs = H @ self.coef.T + self.intercept
            relaxed = outputs + Y * MARGIN_LOSSES[self.loss].pull(Y * outputs)
            excess = (relaxed - Y).T * task.weigh(chunk.y, chunk.weights)
            cross += (excess @ H - np.outer(excess.sum(axis=1), units.origin)) / units.step
            totals += excess.sum(axis=1)
        return replace(self, cross=cross, totals=totals)

    def applied_to(self, sums: Statistics) -> Statistics:
        """The statistics of the relaxed targets."""
        cross = sums.cross + np.vstack([np.zeros(len(sums.gram)), self.cross])
        return replace(sums, cross=cross, totals=sums.totals + np.r_[0, self.totals])

    def with_classes(self, places: Array, n_classes: int) -> Self:
        """A new class's output has always been -1."""

        def widened(values: Array, fill: float = 0) -> Array:
            wide = np.full((n_classes, *values.shape[1:]), float(fill))
            wide[places] = values
            return wide

        arrays = (
            widened(self.coef),
            widened(self.intercept, -1),
            widened(self.cross),
            widened(self.totals),
        )
        return type(self)(
            self.loss, *arrays, self.ridge_calibration.with_classes(places, n_classes)
        )
