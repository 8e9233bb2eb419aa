"""Training rows, and the bounded samples of them that statistics cannot stand in for."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import sparse

from srelm._model.inputs import InputKind, SparseRows
from srelm._network.layer import MIN_WIDE_FEATURES
from srelm._typing import Array

Matrix = Any  # an array, perhaps memory-mapped, or a sparse matrix in CSR form

SAMPLE_SIZE = 10_000  # rows that scaling and nodes are drawn from, at most
MAX_ROWS_FOR_FOLDS = 5_000  # Above this, one holdout scores well enough.
HELD_OUT_SHARE = 0.125
MAX_HELD_OUT = 5_000
MIN_HELD_OUT_GROUPS = 10  # if the share allows, however many rows they have
MAX_DENSITY = 0.05  # of rows that count as sparse: dense kernels do 20 values in the time of one
GOLDEN_RATIO, ROOT_TWO = 0x9E3779B97F4A7C15, 0x6A09E667F3BCC909  # their fractions, times 2^64


@dataclass(frozen=True, eq=False)
class Rows:
    X: Matrix  # (n, n_features)
    y: Array  # (n,) class indices, or (n, n_outputs)
    weights: Array  # (n,) float64
    positions: Array  # (n,) int64: where each row stood in the whole data
    groups: Array | None = None  # (n,) int64: equal for rows that no split may part

    def __len__(self) -> int:
        return len(self.y)

    def __getitem__(self, rows: slice | Array) -> Self:
        groups = None if self.groups is None else self.groups[rows]
        return type(self)(
            self.X[rows], self.y[rows], self.weights[rows], self.positions[rows], groups
        )

    @property
    def group_ids(self) -> Array:
        """`groups`, spelt out."""
        return self.positions if self.groups is None else self.groups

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
        if all(part.groups is None for part in parts):
            return cls(X, y, weights, positions)
        return cls(X, y, weights, positions, np.concatenate([part.group_ids for part in parts]))

    def without_zero_weights(self) -> Self:
        return self if self.weights.all() else self[np.flatnonzero(self.weights)]

    def keys(self, second: bool = False) -> Array:
        """A number in [0, 1) for each row that depends on its position alone, not on batching.

        Multiples of the golden ratio spread evenly over any run or stride of positions, so a
        range of keys is a fair sample even of sorted or periodic data. The `second` keys are
        multiples of sqrt(2), for a sample that is independent of the first.
        """
        return _multiples(self.positions, ROOT_TWO if second else GOLDEN_RATIO)

    def group_keys(self) -> Array:
        """The same, but equal within a group."""
        return _multiples(self.group_ids, GOLDEN_RATIO)

    @cached_property
    def has_few_groups(self) -> bool:
        """Whether one holdout would have too few groups to stand for them all."""
        if self.groups is None:
            return False
        keys = self.group_keys()
        return len(np.unique(keys[keys < HELD_OUT_SHARE])) < MIN_HELD_OUT_GROUPS

    def held_out(self) -> Self:
        """The whole groups that score a large fit. Those of a union are among its parts'."""
        keys = self.group_keys()
        rows = np.flatnonzero((keys < HELD_OUT_SHARE) & (self.weights > 0))
        lowest = np.r_[
            np.sort(keys[rows])[:MAX_HELD_OUT], np.unique(keys[rows])[:MIN_HELD_OUT_GROUPS]
        ]
        return self[rows[keys[rows] <= lowest.max(initial=0)]]

    def sample(self, size: int = SAMPLE_SIZE) -> Self:
        """The rows that a large fit is planned from, none of which is ever held out."""
        rows = np.flatnonzero((self.group_keys() >= HELD_OUT_SHARE) & (self.weights > 0))
        return self[np.sort(rows[np.argsort(-self.keys()[rows])[:size]])]

    def at_most(self, count: int) -> Self:
        """A fair sample, if there are more."""
        if len(self) <= count:
            return self
        return self[np.sort(np.argsort(self.keys(second=True))[:count])]


def groups_by_holdout() -> Array:
    """The numbers of just enough groups for one holdout, ending with those that it takes."""
    count = round(MIN_HELD_OUT_GROUPS / HELD_OUT_SHARE)
    return np.argsort(-_multiples(np.arange(count), GOLDEN_RATIO))


def _multiples(counts: Array, fraction: int) -> Array:
    return counts.astype(np.uint64) * np.uint64(fraction) / 2.0**64


class TableFeatures(sparse.csr_array):
    """A table's features, stored sparsely. Unlike counts of words, they are fitted as if dense."""


def ends_of(X: Matrix, axis: int = 0) -> Array:
    """The least value of each column, or row, and the greatest: (2, n) float64. NaN is skipped."""
    if isinstance(X, np.ndarray) and X.dtype.kind == "f":
        return np.array([np.fmin.reduce(X, axis), np.fmax.reduce(X, axis)], float)
    return np.array([dense(X.min(axis=axis)).ravel(), dense(X.max(axis=axis)).ravel()])


def kind_of(X: Matrix, declared: InputKind) -> InputKind:
    """The kind that the user declared, unless that is a table and X is wide and sparse."""
    if declared.shape or not sparse.issparse(X) or isinstance(X, TableFeatures):
        return declared
    is_sparse = X.shape[1] >= MIN_WIDE_FEATURES and X.nnz < MAX_DENSITY * X.shape[0] * X.shape[1]
    return SparseRows() if is_sparse else declared


def n_bytes_of(X: Matrix) -> int:
    return int(X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes)


def dense(X: Matrix) -> Array:
    """A part of the data as float64, the same whatever form it had."""
    return np.array(X.toarray() if sparse.issparse(X) else X, dtype=float, order="C")
