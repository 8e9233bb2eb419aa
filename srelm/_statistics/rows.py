"""Training rows, and the bounded samples of them that statistics cannot stand in for."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from scipy import sparse

from srelm._statistics.task import Task
from srelm._typing import Array

Matrix = Any  # an array, perhaps memory-mapped, or a sparse matrix in CSR form

SAMPLE_SIZE = 10_000  # rows that scaling and nodes are drawn from, at most
N_FOLDS = 5
MAX_ROWS_FOR_FOLDS = 5_000  # Above this, one holdout scores well enough.
HELD_OUT_SHARE = 0.125
MAX_HELD_OUT = 5_000


@dataclass(frozen=True, eq=False)
class Rows:
    X: Matrix  # (n, n_features)
    y: Array  # (n,) class indices, or (n, n_outputs)
    weights: Array  # (n,) float64
    positions: Array  # (n,) int64: where each row stood in the whole data

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | Array) -> Self:
        return type(self)(self.X[rows], self.y[rows], self.weights[rows], self.positions[rows])

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """All the parts' rows, in new memory."""
        blocks = [part.X for part in parts]
        if any(map(sparse.issparse, blocks)):
            X = sparse.vstack([sparse.csr_array(block) for block in blocks], format="csr")
        else:
            X = np.concatenate(blocks)
        y, weights, positions = (
            np.concatenate([getattr(part, name) for part in parts])
            for name in ("y", "weights", "positions")
        )
        return cls(X, y, weights, positions)

    def without_zero_weights(self) -> Self:
        return self if self.weights.all() else self[np.flatnonzero(self.weights)]

    def keys(self, second: bool = False) -> Array:
        """A number in [0, 1) for each row that depends on its position alone, not on batching.

        Multiples of the golden ratio spread evenly over any run or stride of positions, so a
        range of keys is a fair sample even of sorted or periodic data. The `second` keys are
        multiples of sqrt(2), for a sample that is independent of the first.
        """
        fraction = np.uint64(0x6A09E667F3BCC909 if second else 0x9E3779B97F4A7C15)  # times 2^64
        return self.positions.astype(np.uint64) * fraction / 2.0**64

    def held_out(self) -> Self:
        """The rows that score a large fit. Those of a union are among those of its parts."""
        keys = self.keys()
        return self._lowest(keys, keys < HELD_OUT_SHARE, MAX_HELD_OUT)

    def sample(self) -> Self:
        """The rows that a large fit is planned from, none of which is ever held out."""
        keys = self.keys()
        return self._lowest(-keys, keys >= HELD_OUT_SHARE, SAMPLE_SIZE)

    def _lowest(self, ranks: Array, eligible: Array, count: int) -> Self:
        rows = np.flatnonzero(eligible & (self.weights > 0))
        return self[np.sort(rows[np.argsort(ranks[rows])[:count]])]

    def without(self, others: Self) -> Self:
        """These rows, less the latest equal one for each of `others` that has an equal here."""
        places = defaultdict(list)
        for place, content in enumerate(self._contents()):
            places[content].append(place)
        kept = np.ones(len(self), bool)
        for content in others._contents():
            if places.get(content):
                kept[places[content].pop()] = False
        return self[np.flatnonzero(kept)]

    def _contents(self) -> Iterator[bytes]:
        for i in range(len(self)):
            values = np.hstack([dense(self.X[i : i + 1])[0], self.y[i], self.weights[i]])
            filled = np.flatnonzero(values)
            yield filled.tobytes() + values[filled].tobytes()


def split(rows: Rows, task: Task) -> list[Array]:
    """The indices of the rows to hold out in turn: folds of small data, or else one holdout."""
    if len(rows) > MAX_ROWS_FOR_FOLDS:
        return [np.flatnonzero(np.isin(rows.positions, rows.held_out().positions))]
    if len(rows) < 2:
        return []
    # Dealing out rows in order of their target gives each fold its share of every class.
    dealt = np.lexsort((rows.keys(), rows.y if task.kind == "classification" else rows.y[:, 0]))
    return [np.sort(dealt[start::N_FOLDS]) for start in range(min(N_FOLDS, len(rows)))]


def dense(X: Matrix) -> Array:
    """A part of the data as float64, the same whatever form it had."""
    return np.array(X.toarray() if sparse.issparse(X) else X, dtype=float, order="C")
