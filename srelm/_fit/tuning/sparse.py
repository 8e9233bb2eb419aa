"""A linear model of wide sparse rows, such as words, whose Gram matrix would dwarf the rows."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from srelm._compute.on_demand import OnDemand
from srelm._compute.runtime import Runtime
from srelm._compute.threads import for_each
from srelm._core.sensitivity import sensitivities
from srelm._data.rows import Matrix, Rows
from srelm._data.sources import Source
from srelm._data.splits import rest_and_held
from srelm._fit.pool import Pool
from srelm._fit.tuning.iterative import TunedIteratively
from srelm._fit.tuning.tuned import Solution
from srelm._network import ColumnNodes, Layer
from srelm._solvers.descent import Descent
from srelm._solvers.ridge import Readout
from srelm._typing import Array

ALPHA_RANGE = (1e-2, 1e3)  # times the first guess. Below it, descent is slow and gains little.
MAX_PEAK_RATIO = 4  # A column is scaled down until its largest value is this many typical ones'.


class TunedSparse(TunedIteratively):
    """Its nodes are the columns, ranked by eq. 13. All are kept, unless `n_keep` is given."""

    def __init__(
        self, pool: Pool, source: Source, validation: Rows | None, runtime: Runtime
    ) -> None:
        assert source.rows
        X = sparse.csr_array(source.rows.X, dtype=float, copy=True)
        X.sum_duplicates()
        self._gains = _gains(X) if pool.settings.scale else np.ones(X.shape[1])
        self._rows = rows = self._scaled(replace(source.rows, X=X))
        pairs = (
            [(rows, self._scaled(validation))]
            if validation
            else list(rest_and_held(rows, pool.task))
        )
        super().__init__(pool, [held for _, held in pairs], runtime)

        mean_square = float(np.square(rows.X.data).sum() / len(rows)) or 1.0
        self._constant = mean_square**0.5 * self.plan.fit_intercept
        self._folds = [(rest, self._descent(rest)) for rest, _ in pairs]
        weights = self.task.weigh(rows.y, rows.weights)
        start = self.plan.noise_ratio * mean_square * weights[weights > 0].mean()
        self._alpha, self._size = max(self.plan.alphas or [start]), self.plan.depth
        if pairs:
            self._alpha = self._choose_alpha(self._size, self._error, start, ALPHA_RANGE)

    @property
    def n_rows(self) -> int:
        return int(np.count_nonzero(self._rows.weights))

    def first_nodes(self, size: int) -> Layer:
        return self._layer(np.arange(size))

    def solve(self, sizes: Sequence[int]) -> Solution:
        readout, order, values = self._prune(self._rows, self._descent(self._rows), self._alpha)
        kept, ranked = order[: self.size], OnDemand.known(values if self.plan.ranking else None)
        return Solution(self._layer(kept), [readout], _magnitudes(self._rows)[kept], order, ranked)

    def _prune(self, rows: Rows, descent: Descent, alpha: float) -> tuple[Readout, Array, Array]:
        """The readout of the kept columns, the order of all, and their sensitivities."""
        readout = descent.solve(alpha)
        values = sensitivities(_magnitudes(rows), np.ascontiguousarray(readout.coef))
        order = np.argsort(-values, kind="stable") if self.plan.ranking else np.arange(len(values))
        if self.size == len(order):
            return readout._replace(coef=readout.coef[:, order]), order, values
        fewer = replace(rows, X=rows.X[:, order[: self.size]])
        return self._descent(fewer).solve(alpha), order, values

    def _solve_folds(self, alpha: float, size: int) -> list[Array]:
        outputs: list[Array] = [np.empty(0)] * len(self._folds)

        def work(index: int) -> None:
            (coef, intercept, _), order, _ = self._prune(*self._folds[index], alpha)
            outputs[index] = self._held[index].X[:, order[:size]] @ coef.T + intercept

        for_each(work, range(len(outputs)), self.runtime.n_threads)
        return outputs

    def _error(self, alpha: float) -> float:
        """A large alpha shrinks the outputs, which raises their loss but not the calibrated one."""
        if not self.task.has_signs:
            return self._mean_loss(alpha, self.size)
        held_out = self._all_held_out(alpha, self.size)
        return held_out.mean_and_error(held_out.losses(self.task, shift=False))[0]

    def _descent(self, rows: Rows) -> Descent:
        task, is_hinge = self.task, self.plan.loss == "squared_hinge"
        Y, weights = task.targets(rows.y), task.weigh(rows.y, rows.weights)
        return Descent(
            rows.X, Y, weights, self._constant, is_hinge, task.spread, self.pool.settings.seed
        )

    def _scaled(self, rows: Rows) -> Rows:
        return replace(rows, X=sparse.csr_array(sparse.csr_array(rows.X).multiply(self._gains)))

    def _layer(self, columns: Array) -> Layer:
        nodes = replace(ColumnNodes.identity(len(self._gains)), gain=self._gains)
        return Layer.of(nodes.take(columns))


def _gains(X: Matrix) -> Array:
    """Scale down only unusually large columns. A price beside words would swamp the descent."""
    peaks = abs(X).max(axis=0).toarray().ravel()
    limit = MAX_PEAK_RATIO * np.median(peaks[peaks > 0]) if peaks.any() else 1
    return limit / np.maximum(peaks, limit)


def _magnitudes(rows: Rows) -> Array:
    return rows.weights @ abs(rows.X) / rows.weights.sum()
