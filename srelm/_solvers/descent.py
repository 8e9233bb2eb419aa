"""A linear model of sparse rows, by dual coordinate descent. Its time follows the stored values.

The intercept is the weight of a constant column, and so is penalised a little with the others.
"""

import numpy as np
from scipy import sparse

from srelm._core.dual import sweep
from srelm._data.rows import Matrix
from srelm._solvers.ridge import Readout
from srelm._typing import Array

# A sweep is the last if it gains less than this share of all that has been gained. Held-out
# accuracy in the `text` benchmark is then that of liblinear's solution.
TOLERANCE, MAX_SWEEPS = 1e-4, 300


class Descent:
    """Squared error or the squared hinge, for targets Y. Each solve starts from the last."""

    def __init__(
        self,
        X: Matrix,
        Y: Array,
        weights: Array,
        constant: float,
        is_hinge: bool,
        spread: float,
        seed: int,
    ) -> None:
        """`constant` is the value of the intercept's column, and `spread` the size of Y."""
        kept = np.flatnonzero(weights)
        X = sparse.hstack([X[kept], np.full((len(kept), 1), constant)], format="csr")
        self._X = X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64)
        self._weights, self._constant, self._is_hinge = weights[kept], constant, is_hinge
        self._means = np.average(Y[kept], 0, self._weights) * bool(constant and not is_hinge)
        self._Y = (Y[kept] - self._means) / spread
        self._spread, self._rng = spread, np.random.default_rng(seed)
        self._duals, self._W = np.zeros_like(self._Y), np.zeros((X.shape[1], Y.shape[1]))
        self._gained = 0.0

    def solve(self, alpha: float) -> Readout:
        for _ in range(MAX_SWEEPS):
            order, ridges = self._rng.permutation(len(self._Y)), alpha / self._weights
            gain = sweep(*self._X, order, self._Y, ridges, self._is_hinge, self._duals, self._W)
            self._gained += gain
            if gain <= TOLERANCE * self._gained:
                break
        W = self._W * self._spread
        return Readout(W[:-1].T, self._means + self._constant * W[-1], alpha)
