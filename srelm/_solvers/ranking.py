"""Put a pool's nodes in order, best first."""

from typing import NamedTuple

import numpy as np

from srelm._compute.linalg import add_gram, divide, factorise
from srelm._compute.threads import spans
from srelm._core.forward import select_panel
from srelm._solvers.ridge import Ridge
from srelm._typing import Array

NODES_IN_A_BLOCK = 128  # nodes chosen between two updates of the whole matrix


class Ranking(NamedTuple):
    order: Array  # (n_nodes,) all of the pool's indices
    factor: Array | None = None  # of the first nodes' H'H + alpha I, if it came for free


def rank(
    ridge: Ridge, method: str | None, alpha: float, depth: int, with_sensitivities: bool = False
) -> Ranking:
    """Order the pool. Only the first `depth` places need care.

    `with_sensitivities` says that the ridge will be asked for those, which the ranking's own
    factorisation can then supply.
    """
    if method is None:
        return Ranking(np.arange(ridge.n_nodes))
    if method == "sensitivity":
        return Ranking(by_sensitivity(ridge, alpha))
    return forward(ridge, alpha, depth, with_sensitivities)


def by_sensitivity(ridge: Ridge, alpha: float) -> Array:
    return np.argsort(-ridge.sensitivities(alpha), kind="stable")


def forward(
    ridge: Ridge,
    alpha: float,
    depth: int,
    with_sensitivities: bool = False,
    costs: Array | None = None,
) -> Ranking:
    """Add, one at a time, the node that lowers the refitted ridge objective most for its cost.

    In a pool too wide for one Gram matrix, the most sensitive nodes compete and the rest follow.
    """
    asked, alpha, n = alpha, max(alpha, ridge.floor), ridge.max_gram
    order = np.arange(n) if n == ridge.n_nodes else by_sensitivity(ridge, alpha)
    order, depth = order.astype(np.int64), min(depth, n)
    completes = (with_sensitivities or depth == n) and n == ridge.n_nodes and alpha == asked
    A = ridge.gram(order[:n], ridge.search_dtype(alpha))
    cross, diagonal = ridge.cross.take(order[:n], axis=1), A.diagonal().astype(float) + alpha
    costs = np.ones(n) if costs is None else costs[order[:n]]
    for span in spans(depth, NODES_IN_A_BLOCK):
        # Without rounding, no residual diagonal could fall below alpha.
        panel = select_panel(A, cross, diagonal, costs, order[:n], span.start, span.stop, alpha / 2)
        A[span.start :, span] = panel[:, span.start :].T
        if span.stop < depth or completes:
            rest = slice(span.stop, None)
            add_gram(A[rest, rest], panel[:, rest], ridge.n_threads, factor=-1)
    sound = bool((diagonal[:depth] > alpha / 2).all())
    if completes and sound and (coef := _complete(A, cross, diagonal, depth, ridge)) is not None:
        ridge.sensitivities(alpha, coef[:, np.argsort(order)])
    gains = np.square(cross[:, depth:]).sum(axis=0) / np.maximum(diagonal[depth:], alpha)
    order[depth:n] = order[depth:n][np.argsort(-gains / costs[depth:], kind="stable")]
    return Ranking(order, A[:depth, :depth] if sound else None)


def _complete(A: Array, cross: Array, diagonal: Array, depth: int, ridge: Ridge) -> Array | None:
    """The whole pool's coef, by factorising the Schur complement that the selection has left."""
    rest, coef = A[depth:, depth:], cross.astype(A.dtype)
    if depth < len(A):
        np.fill_diagonal(rest, diagonal[depth:])
        if not factorise(rest, ridge.n_threads):
            return None
        divide(coef[:, depth:], rest, ridge.n_threads, transpose=True)
    divide(coef, A, ridge.n_threads)
    return coef
