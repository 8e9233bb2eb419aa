"""Give the copies of a row one group, so that no split parts them.

Rows of a few discrete columns also agree by chance. Fresh rows will then agree with them too, so a
score that counts such twins is fair, and one that does not is too low. Those are left apart.
"""

from collections import defaultdict
from dataclasses import dataclass, replace
from itertools import chain
from typing import Self

import numpy as np
from scipy import sparse

from srelm._compute.threads import spans
from srelm._core import fingerprint
from srelm._data.rows import MAX_ROWS_FOR_FOLDS, Rows, dense
from srelm._serving.rows import to_matrix
from srelm._typing import Array

MAX_CHANCE_TWINS = 0.01  # that a row may be expected to have, if twins are to count as copies
N_COMPARED_ROWS = 500
# A row that makes up more than this of the data, such as an empty one, would swamp a holdout.
COMMON_SHARE, MIN_COMMON_COUNT = 1 / 16, 16
CHUNK_VALUES = 2**20


@dataclass(frozen=True, eq=False)
class Duplicates:
    """Groups rows by their fingerprints, which needs no memory of the rows that came before."""

    common: Array  # int64: the fingerprints whose rows are not grouped

    @classmethod
    def judge(cls, first_rows: Rows) -> Self | None:
        """None if equal rows are to be expected."""
        hashes, places, counts = np.unique(
            fingerprints(first_rows), return_index=True, return_counts=True
        )
        distinct = first_rows[np.sort(places[:N_COMPARED_ROWS])]
        if len(distinct) < 2 or _are_twins_likely(distinct, len(first_rows)):
            return None
        return cls(hashes[counts > max(MIN_COMMON_COUNT, COMMON_SHARE * len(first_rows))])

    def group(self, rows: Rows) -> Rows:
        hashes = fingerprints(rows)
        return replace(rows, groups=np.where(np.isin(hashes, self.common), rows.positions, hashes))


def with_groups(rows: Rows, n_judged: int) -> Rows:
    """Rows that are all at hand. Few rows with no copies among them need no groups."""
    if rows.groups is not None or not (duplicates := Duplicates.judge(rows[:n_judged])):
        return rows
    grouped = duplicates.group(rows)
    is_plain = len(rows) <= MAX_ROWS_FOR_FOLDS and len(set(grouped.group_ids)) == len(rows)
    return rows if is_plain else grouped


def without(rows: Rows, others: Rows) -> Rows:
    """The rows, less the latest equal one for each of `others` that has an equal among them."""
    ours, theirs = fingerprints(rows), fingerprints(others)
    places = defaultdict(list)
    for place in np.flatnonzero(np.isin(ours, theirs)):
        places[ours[place], rows.y[place].tobytes(), rows.weights[place]].append(place)
    keys = zip(theirs, (y.tobytes() for y in others.y), others.weights, strict=True)
    found = [places[key].pop() for key in keys if places[key]]
    return rows[np.delete(np.arange(len(rows)), found)]


def fingerprints(rows: Rows) -> Array:
    """Of X and, in a regression, of y: repeated measurements at one point are not copies."""
    X, hashes = rows.X, np.zeros(len(rows), np.uint64)
    if sparse.issparse(X):
        X = X.astype(float)
        X.sum_duplicates()
        fingerprint.add_sparse(X.data, X.indices.astype("i8"), X.indptr.astype("i8"), hashes)
    else:
        for span in spans(len(X), max(1, CHUNK_VALUES // X.shape[1])):
            fingerprint.add_dense(np.require(to_matrix(X[span]), None, ["C", "A"]), 0, hashes[span])
    if rows.y.dtype.kind == "f":
        fingerprint.add_dense(np.require(rows.y, float, ["C", "A"]), X.shape[1], hashes)
    return hashes.view(np.int64)


def _are_twins_likely(distinct: Rows, n_rows: int) -> bool:
    """By n_rows * prod(the chance that two rows agree in a column), as for independent columns."""
    n, n_twins = len(distinct), float(n_rows)
    X = distinct.X
    if sparse.issparse(X):  # The fullest columns settle it soonest.
        X = X[:, np.argsort(-np.bincount(X.indices, minlength=X.shape[1]), kind="stable")]
    blocks = (dense(X[:, span]) for span in spans(X.shape[1], 64))
    for block in chain([distinct.y] if distinct.y.dtype.kind == "f" else [], blocks):
        for column in block.T:
            counts = np.unique(column, return_counts=True)[1]
            n_twins *= int(counts @ (counts - 1)) / (n * (n - 1))
            if n_twins < MAX_CHANCE_TWINS:
                return False
    return True
