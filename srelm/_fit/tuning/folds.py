"""A ridge problem beside rows that it has not seen, which score its solutions."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from srelm._compute import linalg
from srelm._compute.threads import for_each, spans
from srelm._core.scores import Measure, score, score_prefixes
from srelm._data.rows import Rows
from srelm._network import Layer
from srelm._network.exits import in_byte_steps
from srelm._solvers.ranking import Ranking
from srelm._solvers.ridge import Readout, Ridge
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class Fold:
    """Scores are sums over the weighted rows, so those of several folds add up."""

    ridge: Ridge
    H: Array  # (n_rows, n_nodes) of the whole pool
    Y: Array  # (n_rows, n_outputs)
    weights: Array  # (n_rows,)
    rows: Rows | None = None  # the held-out rows, from which H can be made for other nodes
    left_out: Array | None = None  # positions of all rows not in `ridge`; some may go unscored
    layer: Layer | None = None  # its own pool, if targets have shaped the nodes
    rounds_readout: bool = False  # as the plan does

    def outputs(self, readouts: Sequence[Readout], nodes: Array) -> list[Array]:
        """Those of each readout, which is of the first few of these nodes."""
        coef = np.zeros((len(readouts), self.Y.shape[1], self.ridge.n_nodes), self.H.dtype)
        for part, readout in zip(coef, readouts, strict=True):
            part[:, nodes[: readout.coef.shape[1]]] = self._as_served(readout.coef)
        stacked = coef.reshape(-1, self.ridge.n_nodes)
        product = linalg.multiply(self.H, stacked, self.ridge.n_threads, transpose_b=True)
        pairs = zip(np.hsplit(product, len(readouts)), readouts, strict=True)
        return [part + readout.intercept for part, readout in pairs]

    def _as_served(self, coef: Array) -> Array:
        return in_byte_steps(coef) if self.rounds_readout else coef

    def score(self, outputs: Array, measure: Measure) -> float:
        return score(measure, outputs, self.Y, self.weights)

    def score_prefixes(self, ranking: Ranking, alpha: float, depth: int, measure: Measure) -> Array:
        """Score the refitted model of the first k nodes, for every k up to `depth`.

        With H'H + alpha I = C C', the leading block of C is the factor for the first k nodes. So
        their outputs are Q[:, :k] z[:k], where Q = H C^-T and z = C^-1 H'Y serve every k.
        """
        ridge, nodes, C = self.ridge, ranking.order[:depth], ranking.factor
        if C is None:
            C = ridge.factor(max(alpha, ridge.floor), nodes)
        z, mean = (
            ridge.cross.take(nodes, axis=1).astype(C.dtype),
            ridge.mean_h[nodes].astype(C.dtype),
        )
        linalg.divide(z, C, ridge.n_threads, transpose=True)
        z = np.ascontiguousarray(z.T, float)
        blocks = spans(len(self.H), 256)
        scores = np.empty((len(blocks), depth))

        def score_block(index: int) -> None:
            rows = blocks[index]
            Q = np.subtract(self.H[rows].take(nodes, axis=1), mean, dtype=C.dtype)
            linalg.divide(Q, C, n_threads=1, transpose=True)
            Y, weights = self.Y[rows], self.weights[rows]
            scores[index] = score_prefixes(
                measure, ridge.mean_y, Q.astype(float, copy=False), z, Y, weights
            )

        for_each(score_block, range(len(blocks)), ridge.n_threads)
        return scores.sum(axis=0)
