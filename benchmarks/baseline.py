"""The paper's SRELM in plain NumPy: the speed baseline, and the tests' oracle for fitting.

Each function is one equation or step of the paper, in float64, and every model is fitted afresh.
`H` is (n_rows, n_nodes), `Y` is (n_rows, n_outputs), and `alpha` is the paper's 1 / lambda.
"""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


class Problem(NamedTuple):
    """Hidden outputs and targets, of the training rows and of the validation rows."""

    H: Array
    Y: Array
    H_val: Array
    Y_val: Array

    def take(self, nodes: Array | slice) -> "Problem":
        return self._replace(H=self.H[:, nodes], H_val=self.H_val[:, nodes])


class Fit(NamedTuple):
    order: Array  # (n_nodes,) most sensitive first
    scores: Array  # (n_nodes,) [k - 1] is the validation accuracy of the first k
    beta: Array  # (n_kept, n_outputs) the readout of the first nodes in `order`


def hidden(X: Array, weights: Array, biases: Array) -> Array:
    """Eq. 2 and 5 with the sigmoid, in place, since H is the largest array of a fit."""
    H = X @ -weights.T
    H -= biases
    np.exp(H, out=H)
    H += 1
    return np.reciprocal(H, out=H)


def targets(y: Array, classes: Array) -> Array:
    """+1 for a row's class and -1 for the others. Two classes need only the second's column."""
    Y = np.where(y[:, None] == classes, 1.0, -1.0)
    return Y[:, 1:] if len(classes) == 2 else Y


def readout(H: Array, Y: Array, alpha: float) -> Array:
    """Eq. 8, or its primal form where that is the smaller system."""
    dual = len(H) < H.shape[1]
    A = H @ H.T if dual else H.T @ H
    A[np.diag_indices_from(A)] += alpha
    return H.T @ np.linalg.solve(A, Y) if dual else np.linalg.solve(A, H.T @ Y)


def decide(outputs: Array) -> Array:
    """Eq. 9 and 10: the index of the class, by the sign of one output or the largest of several."""
    return (outputs[:, 0] > 0).astype(int) if outputs.shape[1] == 1 else outputs.argmax(axis=1)


def accuracy(outputs: Array, Y: Array) -> float:
    return float(np.mean(decide(outputs) == decide(Y)))


def sensitivities(H: Array, Y: Array, alpha: float) -> Array:
    """Eq. 13."""
    return np.abs(H).mean(axis=0) * np.linalg.norm(readout(H, Y, alpha), axis=1)


def rank(H: Array, Y: Array, alpha: float) -> Array:
    """Step 2: the nodes, most sensitive first."""
    return np.argsort(-sensitivities(H, Y, alpha), kind="stable")


def score_prefixes(problem: Problem, alpha: float, sizes: Iterable[int]) -> Array:
    """Step 3: for each size, the validation accuracy of that many first nodes, refitted."""
    prefixes = (problem.take(slice(size)) for size in sizes)
    return np.array([accuracy(p.H_val @ readout(p.H, p.Y, alpha), p.Y_val) for p in prefixes])


def fit(problem: Problem, alpha: float) -> Fit:
    """Steps 2 to 4. Of sizes that score alike, the smallest is kept."""
    order = rank(problem.H, problem.Y, alpha)
    scores = score_prefixes(problem.take(order), alpha, range(1, len(order) + 1))
    kept = order[: scores.argmax() + 1]
    return Fit(order, scores, readout(problem.H[:, kept], problem.Y, alpha))


def relm_grid(problem: Problem, alphas: Iterable[float], sizes: Sequence[int]) -> Array:
    """Validation accuracy (n_alphas, n_sizes) of the first nodes, as they were drawn."""
    return np.array([score_prefixes(problem, alpha, sizes) for alpha in alphas])


def srelm_grid(problem: Problem, alphas: Iterable[float], sizes: Sequence[int]) -> Array:
    """Validation accuracy (n_alphas, n_sizes) of the most sensitive nodes at each alpha."""
    return np.array(
        [
            score_prefixes(problem.take(rank(problem.H, problem.Y, alpha)), alpha, sizes)
            for alpha in alphas
        ]
    )
