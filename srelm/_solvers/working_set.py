"""The rows that a margin readout is solved on, with their hidden outputs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from srelm._compute.linalg import multiply
from srelm._data.rows import Rows
from srelm._data.task import Task
from srelm._network import Layer
from srelm._solvers.ridge import Readout
from srelm._statistics.byte_products import bytes_times, times_bytes
from srelm._statistics.hidden import InUnits, choose_units
from srelm._statistics.sums import Units
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class WorkingSet:
    U: Array  # (n_rows, n_nodes) H in `units`
    units: Units
    signs: Array  # (n_outputs, n_rows) the targets
    weights: Array  # (n_rows,)
    n_threads: int

    @classmethod
    def of(cls, layer: Layer, task: Task, rows: Rows, precision: str, n_threads: int) -> Self:
        units = choose_units(layer, task, rows, precision, n_threads)
        U = np.empty((len(rows), layer.n_nodes), precision)
        InUnits(layer, units).fill(U, rows.X, n_threads)
        signs = np.ascontiguousarray(task.targets(rows.y).T)
        return cls(U, units, signs, task.weigh(rows.y, rows.weights), n_threads)

    def first(self, n_nodes: int) -> Self:
        U = np.ascontiguousarray(self.U[:, :n_nodes])
        return replace(self, U=U, units=self.units.take(np.arange(n_nodes)))

    def take(self, rows: Array) -> Self:
        signs = self.signs.take(rows, axis=1)
        return replace(self, U=self.U[rows], signs=signs, weights=self.weights[rows])

    def margins(self, readout: Readout) -> Array:
        """y * o, of shape (n_outputs, n_rows)."""
        coef = readout.coef * self.units.step
        if self.U.dtype == np.uint8:
            outputs = bytes_times(self.U, np.arange(len(self.U)), coef, self.n_threads).T
        else:
            outputs = multiply(
                coef.astype(self.U.dtype, order="C"), self.U, self.n_threads, transpose_b=True
            )
        intercept = readout.intercept + readout.coef @ self.units.origin
        margins = np.add(outputs, intercept[:, None], order="C")
        margins *= self.signs
        return margins

    def cross(self, pulls: Array) -> tuple[Array, Array]:
        """R H and the sums of R's rows, for the weighted residuals R = w y pulls."""
        R = pulls * self.signs * self.weights
        totals, largest = R.sum(axis=1), self.weights.max() or 1  # Relative to it, R fits float32.
        if self.U.dtype == np.uint8:
            pulling = np.flatnonzero(pulls.any(axis=0))
            cross = times_bytes(R[:, pulling].T / largest, self.U, pulling, self.n_threads)
        else:
            cross = multiply((R / largest).astype(self.U.dtype), self.U, self.n_threads)
        return cross * (largest * self.units.step) + np.outer(totals, self.units.origin), totals
