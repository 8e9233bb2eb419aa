"""Put a pool's nodes in order, best first."""

from contextlib import suppress
from typing import NamedTuple

import numpy as np

from srelm._compute.linalg import add_gram, divide, factorise, mirror
from srelm._compute.threads import spans
from srelm._core.forward import select_panel
from srelm._core.sensitivity import sensitivities
from srelm._solvers.ridge import Ridge
from srelm._typing import Array

NODES_IN_A_BLOCK = 128  # nodes chosen between two updates of the whole matrix
N_HALVINGS = 4


class Ranking(NamedTuple):
    order: Array  # (n_nodes,) all of the pool's indices
    factor: Array | None = None  # of the first nodes' H'H + alpha I, if it came for free
    n_enough: int | None = None  # if the selection ended early, and the later places are rough


def rank(
    ridge: Ridge,
    method: str | None,
    alpha: float,
    depth: int,
    units: Array | None = None,
    with_sensitivities: bool = False,
    costs: Array | None = None,
) -> Ranking:
    """Order the pool. Only the first `depth` places need care.

    If nodes share costly `units`, such as filters, those are taken whole.
    `with_sensitivities` says that the ridge will be asked for those, which the ranking's own
    factorisation can then supply.
    """
    if method is None:
        return Ranking(np.arange(ridge.n_nodes))
    if method == "sensitivity":
        return Ranking(
            by_sensitivity(ridge, alpha) if units is None else by_halving(ridge, alpha, units)
        )
    if units is not None:
        return forward_by_units(ridge, alpha, depth, units)
    return forward(ridge, alpha, depth, with_sensitivities, costs)


def by_sensitivity(ridge: Ridge, alpha: float) -> Array:
    return np.argsort(-ridge.sensitivities(alpha), kind="stable")


def by_halving(ridge: Ridge, alpha: float, units: Array) -> Array:
    """Keep the half of the units with the most of eq. 13, solve again, and so on."""
    dropped: list[Array] = []
    nodes, values = np.arange(ridge.n_nodes), ridge.sensitivities(alpha)
    for _ in range(N_HALVINGS):
        totals = np.bincount(units[nodes], values)[units[nodes]]
        ranked = nodes[np.lexsort((units[nodes], -totals))]
        n_kept = np.flatnonzero(units[ranked] == units[ranked[(len(ranked) - 1) // 2]])[-1] + 1
        nodes, dropped = np.sort(ranked[:n_kept]), [ranked[n_kept:], *dropped]
        coef = ridge.solver(nodes)(alpha * len(nodes) / ridge.n_nodes).coef
        values = sensitivities(ridge.mean_magnitudes[nodes], coef)
    return np.concatenate([ranked[:n_kept], *dropped])


def forward(
    ridge: Ridge,
    alpha: float,
    depth: int,
    with_sensitivities: bool = False,
    costs: Array | None = None,
    enough: float = np.inf,
) -> Ranking:
    """Add, one at a time, the node that lowers the refitted ridge objective most for its cost.

    That ends at `depth`, or when the objective has fallen by `enough`.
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
        if (fall := np.square(cross[:, : span.stop]).sum(axis=0).cumsum())[-1] >= enough:
            n = int(fall.searchsorted(enough)) + 1
            return Ranking(order, A[:n, :n] if (diagonal[:n] > alpha / 2).all() else None, n)
        if span.stop < depth or completes:
            rest = slice(span.stop, None)
            add_gram(A[rest, rest], panel[:, rest], ridge.n_threads, factor=-1)
    sound = bool((diagonal[:depth] > alpha / 2).all())
    if completes and sound and (coef := _complete(A, cross, diagonal, depth, ridge)) is not None:
        ridge.sensitivities(alpha, coef[:, np.argsort(order)])
    gains = np.square(cross[:, depth:]).sum(axis=0) / np.maximum(diagonal[depth:], alpha)
    order[depth:n] = order[depth:n][np.argsort(-gains / costs[depth:], kind="stable")]
    return Ranking(order, A[:depth, :depth] if sound else None)


def forward_by_units(ridge: Ridge, alpha: float, depth: int, units: Array) -> Ranking:
    """Add, one at a time, the unit whose nodes together lower the refitted ridge objective most.

    `units` has the number of each node's unit. This is a Cholesky factorisation that pivots on
    blocks. In a pool too wide for one Gram matrix, the units with the most of eq. 13 compete.
    """
    alpha, units = max(alpha, ridge.floor), np.unique(units, return_inverse=True)[1]
    n_units, size = units.max() + 1, int(np.bincount(units).max())
    if ridge.max_gram < ridge.n_nodes:
        totals = np.bincount(units, ridge.sensitivities(alpha))
        units = np.argsort(np.argsort(-totals, kind="stable"))[units]
        n_units = min(n_units, max(1, ridge.max_gram // size))
    pool = np.argsort(units, kind="stable")
    nodes = pool[units[pool] < n_units]
    # Each unit gets a row of places among the nodes. Short ones are filled up with a node of zeros.
    is_real = np.arange(size) < np.bincount(units[nodes])[:, None]
    places = np.where(is_real, np.cumsum(is_real).reshape(is_real.shape) - 1, len(nodes))
    A = np.pad(ridge.gram(nodes, ridge.search_dtype(alpha)), (0, 1))
    mirror(A, ridge.n_threads)
    cross = np.pad(ridge.cross[:, nodes].T, ((0, 1), (0, 0)))[places]
    blocks = A[places[:, :, None], places[:, None, :]] + alpha * np.eye(size)
    counts = np.cumsum(np.sort(is_real.sum(axis=1)))
    n_steps = min(n_units, int(np.searchsorted(counts, depth)) + 1)
    C = np.zeros((n_steps * size, n_units, size), A.dtype)  # transposed, so that it grows by rows

    n_done = 0
    with suppress(np.linalg.LinAlgError):  # Rounding has swamped what the other units would add.
        for j in range(n_steps):
            gains = np.einsum("uik,uik->u", cross[j:], np.linalg.solve(blocks[j:], cross[j:]))
            for each in (places, cross, blocks, C[: j * size].swapaxes(0, 1)):
                each[[j, j + gains.argmax()]] = each[[j + gains.argmax(), j]]
            pivot, done, own = np.linalg.cholesky(blocks[j]), C[: j * size], C[j * size :][:size]
            inverse, rest = np.linalg.inv(pivot), done.reshape(-1, places.size)[:, (j + 1) * size :]
            rows = inverse @ (A[places[j]][:, places[j + 1 :].ravel()] - done[:, j].T @ rest)
            own[:, j], own[:, j + 1 :] = pivot.T, rows.reshape(size, -1, size)
            column = np.ascontiguousarray(rows.T).reshape(-1, size, size)
            blocks[j + 1 :] -= column @ column.swapaxes(1, 2)
            cross[j + 1 :] -= column @ (inverse @ cross[j])
            n_done = j + 1
    real = np.flatnonzero(places < len(nodes))
    order = np.r_[nodes[places.ravel()[real]], pool[len(nodes) :]]
    if n_done < n_steps or depth > len(nodes):
        return Ranking(order)
    return Ranking(order, C.reshape(len(C), -1).T[np.ix_(real[:depth], real[:depth])])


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
