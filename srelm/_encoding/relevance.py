"""Statistical tests of whether a column helps to predict the target, or only identifies rows."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import sparse
from scipy.special import chdtrc

from srelm._typing import Array

MAX_OUTPUTS = 16  # Further classes are folded onto these, to bound a test's cost.
SIGNIFICANCE = 0.005  # the chance that mere variants of a spelling are kept apart
N_SHUFFLES = 50
# The standard deviations above its shuffles that a statistic needs. Chance gives each to about one
# column in 300. The sum over groups is nearly normal, and the largest group's term is Gumbel.
SUM_MARGIN, PEAK_MARGIN = 3.2, 4.5
MIN_COUNTED_ROWS = 20
MIN_COUNTED_SHARE = 0.5  # of a counter's range must occur. Rows may have been filtered out.

_ID = re.compile(r"(?:(?<![^\W_])(?i:id)|(?<=[a-z])I[Dd])$")  # id, user_id, UserID
_COUNTER = re.compile(
    r"(?:(?:s|sl|sr|row|line|serial|record|case|sample|obs)[\W_]*)?"
    r"(?:no|nr|num|number|#|№|index|idx|row|line|serial|record|obs|seq)\.?",
    re.IGNORECASE,
)
_QUANTITY = re.compile(
    r"x\d?|(?i:t|(?:.*[\W_])?(?:year|yr|month|week|day|hour|minute|second|time|age|step|epoch|cycle"
    r"|period|dose|depth|distance|size|temp|temperature)s?(?:[\W_].*)?)"
)


@dataclass(frozen=True, eq=False)
class Target:
    """The target of the rows that columns are judged on."""

    values: Array  # (n,) class indices, or (n, n_outputs) quantities
    n_rows: int  # in the whole table

    @classmethod
    def of(cls, y: Array, is_quantity: bool, n_rows: int) -> Self:
        if is_quantity or y.ndim > 1:
            return cls(y.reshape(len(y), -1).astype(float), n_rows)
        return cls(np.unique(y, return_inverse=True)[1], n_rows)

    def differs_between(self, groups: Array, n_tests: int) -> bool:
        """Whether it differs by more than chance between a few groups of rows. -1 is in none.

        This is the test of Kruskal and Wallis, or for classes nearly Pearson's chi-squared.
        """
        rows = np.flatnonzero(groups >= 0)
        members = np.unique(groups[rows], return_inverse=True)[1]
        # An orthonormal basis, since the outputs of classes depend on each other.
        basis, sizes, _ = np.linalg.svd(_ranks(self._outputs(rows)), full_matrices=False)
        basis = basis[:, sizes > 1e-6]
        terms = sum(np.bincount(members, column) ** 2 for column in basis.T) / np.bincount(members)
        freedom = members.max() * basis.shape[1]
        return bool(freedom and chdtrc(freedom, len(rows) * terms.sum()) < SIGNIFICANCE / n_tests)

    def is_told_by(self, groups: Array, others: Callable[[], Array]) -> bool:
        """Whether the groups predict it: alone, beyond the `others` features, or times one."""
        return any(_differ(groups, view) for view in self._views(others))

    def is_sorted_by(self, counter: Array) -> bool:
        """Whether the rows were sorted by their target, and then counted."""
        y = self.values[np.argsort(counter)]
        if y.ndim == 1:
            shares = np.bincount(y) / len(y)
            by_chance = len(y) * float(1 - shares @ shares)
            return bool(int(np.count_nonzero(np.diff(y))) < max(len(shares), 0.1 * by_chance))
        # A smooth function of the counter rises evenly, and sorted measurements in uneven steps.
        steps = np.diff(y[:, 0])
        is_uneven = np.abs(np.diff(steps)).mean() > 0.5 * np.abs(steps).mean()
        return bool(is_uneven and ((steps >= 0).all() or (steps <= 0).all()))

    def _outputs(self, rows: Array | slice) -> Array:
        y = self.values[rows]
        if y.ndim > 1:
            return y[:, :MAX_OUTPUTS]
        outputs = np.unique(y, return_inverse=True)[1] % MAX_OUTPUTS
        return np.eye(outputs.max() + 1)[outputs]

    def _views(self, others: Callable[[], Array]) -> Iterator[Array]:
        """The target, its residuals after a linear fit, and their products with each feature."""
        Y = self._outputs(slice(None))
        yield _ranks(Y)
        if (X := _standardised(others())).size:
            Y = _standardised(Y)
            residuals = Y - X @ np.linalg.lstsq(X.T @ X, X.T @ Y)[0]
            yield _ranks(residuals)
            yield _ranks(residuals[:, :1]) * _ranks(X[:, :MAX_OUTPUTS])


def why_it_labels_rows(name: str, values: Array, target: Target | None, n_rows: int) -> str | None:
    """Why a column of numbers only identifies its rows, if it does.

    New rows have numbers beyond the range of these, where a model would give nonsense.
    """
    if len(values) <= MIN_COUNTED_ROWS // 2 or (values % 1).any():
        return None
    low, high = values.min(), values.max()
    is_id = bool(_ID.search(name))
    is_dense = len(values) >= MIN_COUNTED_ROWS and len(values) <= high - low + 1
    is_dense &= MIN_COUNTED_SHARE * (high - low) <= n_rows
    if not (is_id or is_dense) or len(np.unique(values)) < len(values):
        return None
    if is_id:
        return "it is named as an id, and no value repeats"
    if _COUNTER.fullmatch(name):
        return "it counts the rows"
    is_measured = _QUANTITY.fullmatch(name) or (low >= 1500 and high <= 2200)  # such as a year
    if target and not is_measured and target.is_sorted_by(values):
        return "it counts the rows, which were sorted by the target"
    return None


def _differ(groups: Array, Y: Array) -> bool:
    """A permutation test of one-way analysis of variance, for centred columns Y.

    Unlike a table of chi-squared, shuffles also hold for groups of three rows and rare classes.
    """
    sizes = np.unique(groups, return_counts=True)[1]
    starts, ones, rng = np.r_[0, sizes.cumsum()], np.ones(len(Y)), np.random.default_rng(0)

    def statistics(order: Array) -> tuple[float, float]:
        sums = sparse.csr_array((ones, order, starts), shape=(len(sizes), len(Y))) @ Y
        terms = np.square(sums).sum(axis=1) / sizes
        return terms.sum(), terms.max()

    found = np.array(statistics(np.argsort(groups, kind="stable")))
    chance = np.array([statistics(rng.permutation(len(Y))) for _ in range(N_SHUFFLES)])
    bar = chance.mean(axis=0) + chance.std(axis=0) * (SUM_MARGIN, PEAK_MARGIN)
    return bool((found > np.maximum(bar, chance.max(axis=0)) + 1e-6).any())


def _ranks(Y: Array) -> Array:
    """Standardised ranks, which no outlier can dominate. Ties share theirs."""
    ranks = np.empty(Y.shape)
    for j, column in enumerate(Y.T):
        _, places, counts = np.unique(column, return_inverse=True, return_counts=True)
        ranks[:, j] = (counts.cumsum() - counts / 2)[places]
    return _standardised(ranks)


def _standardised(X: Array) -> Array:
    peaks = np.abs(X).max(axis=0, initial=np.finfo(float).tiny)
    X = X / peaks  # Squares of the values themselves may overflow.
    X -= X.mean(axis=0)
    spreads = X.std(axis=0)
    return X / np.where(spreads > 1e-12, spreads, np.inf)
