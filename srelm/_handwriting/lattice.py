"""Fit the judge's readout so that the true paths through fields outscore all others.

This is a conditional random field. A path's score is the sum of its pieces' outputs, and the loss
is the log of the sum of exp(score) over all paths, less that over the true ones.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cholesky, solve_triangular
from scipy.optimize import minimize

from srelm._typing import Array

ALPHA = 0.5  # on the weights of nodes that have a deviation of 1
MAX_STEPS = 80


class Lattice(NamedTuple):
    """One field's pieces."""

    X: Array  # the judge's inputs
    ends: Array  # (n, 2): each one's cuts
    truth: Array  # the class that each has in a true path, or -1 if it is in none


class Lattices:
    """Many fields as one graph, so that each step of a pass takes them all."""

    def __init__(self, lattices: list[Lattice]) -> None:
        n_cuts = np.array([each.ends.max() + 1 for each in lattices])
        self._firsts, self._lasts = n_cuts.cumsum() - n_cuts, n_cuts.cumsum() - 1
        self._fields = np.repeat(np.arange(len(lattices)), [len(each.X) for each in lattices])
        self.X, ends, self.truth = map(np.concatenate, zip(*lattices, strict=True))
        self._starts, self._stops = (ends + self._firsts[self._fields, None]).T
        order = np.argsort(ends[:, 0], kind="stable")
        self._levels = np.split(order, np.flatnonzero(np.diff(ends[order, 0])) + 1)

    def sums(self, scores: Array) -> tuple[Array, Array]:
        """Each field's log of the sum over its paths, and each piece's chance to be on the path."""
        before, after = np.full((2, self._lasts[-1] + 1), -np.inf)
        before[self._firsts] = after[self._lasts] = 0
        starts, stops = self._starts, self._stops
        for at in self._levels:
            np.logaddexp.at(before, stops[at], before[starts[at]] + scores[at])
        for at in self._levels[::-1]:
            np.logaddexp.at(after, starts[at], after[stops[at]] + scores[at])
        totals = after[self._firsts]
        through = before[starts] + scores + after[stops]
        return totals, np.exp(through - np.where(np.isfinite(totals), totals, 0)[self._fields])

    def loss(self, outputs: Array) -> tuple[float, Array]:
        """Also its gradient. Fields with no true path, for want of a cut, are left out."""
        pieces, most = np.arange(len(outputs)), outputs.max(axis=1, keepdims=True)
        shares = np.exp(outputs - most)
        every, chances = self.sums(most[:, 0] + np.log(totals := shares.sum(axis=1)))
        true, true_chances = self.sums(
            np.where(self.truth < 0, -np.inf, outputs[pieces, self.truth])
        )
        counts = np.isfinite(true)
        shares *= (chances * counts[self._fields] / totals)[:, None]
        shares[pieces, self.truth] -= true_chances
        return float(np.sum(every[counts] - true[counts])), shares


def fit_readout(lattices: Lattices, H: Array, n_classes: int) -> tuple[Array, Array]:
    """The weights and biases on the hidden outputs `H`, which are overwritten."""
    mean, deviation = H.mean(axis=0), H.std(axis=0) + 1e-6
    H -= mean
    H /= deviation
    # L-BFGS works on whitened nodes, where it needs few steps.
    scatter = (H.T @ H).astype(float) / len(H)
    factor = cholesky(scatter + 0.01 * np.eye(len(scatter)))

    def readout(point: Array) -> tuple[Array, Array]:
        rows = point.reshape(-1, n_classes)
        return solve_triangular(factor, rows[:-1]), rows[-1]

    def objective(point: Array) -> tuple[float, Array]:
        coef, intercept = readout(point)
        loss, slopes = lattices.loss(H @ coef.astype(H.dtype) + intercept)
        by_coef = H.T @ slopes.astype(H.dtype) + 2 * ALPHA * coef
        gradient = np.vstack([solve_triangular(factor, by_coef, trans="T"), slopes.sum(axis=0)])
        return loss + ALPHA * float(np.square(coef).sum()), gradient.ravel()

    start, options = np.zeros((len(scatter) + 1) * n_classes), {"maxiter": MAX_STEPS}
    coef, intercept = readout(
        minimize(objective, start, jac=True, method="L-BFGS-B", options=options).x
    )
    coef = coef.T / deviation
    return coef, intercept - coef @ mean
