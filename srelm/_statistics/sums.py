"""The statistics of a set of rows. They add and subtract.

Chunked fits, folds, updates, unlearning and Dask are all that one fact.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from srelm._compute.linalg import mirror
from srelm._compute.threads import for_each, spans
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class Units:
    """How values are written before they are multiplied: `(H - origin) / step`.

    An origin near the mean keeps rounding small. Units are frozen with the nodes, since only
    statistics in the same units can be added.
    """

    precision: str  # of the products: "float64", "float32" or "uint8"; sums are always float64
    origin: Array  # (n_nodes,)
    step: Array  # (n_nodes,) ones, except for "uint8"
    target_origin: Array  # (n_columns,)

    def take(self, nodes: Array) -> Self:
        return replace(self, origin=self.origin[nodes], step=self.step[nodes])


@dataclass(frozen=True, eq=False)
class Statistics:
    """Weighted sums over rows, with U = H in `units` and T = [1, Y - units.target_origin]."""

    units: Units
    n_rows: int
    totals: Array  # (1 + n_columns,) the sum of T, which begins with the total weight
    cross: Array  # (1 + n_columns, n_nodes) T'U
    gram: Array  # (n_nodes, n_nodes) U'U, in the lower triangle
    magnitudes: Array  # (n_nodes,) the sum of |H|

    @classmethod
    def of_no_rows(cls, units: Units) -> Self:
        n_nodes, width = len(units.origin), 1 + len(units.target_origin)
        cross, gram = np.zeros((width, n_nodes)), np.zeros((n_nodes, n_nodes))
        return cls(units, 0, np.zeros(width), cross, gram, np.zeros(n_nodes))

    def __add__(self, other: Self) -> Self:
        return self._combine(other, np.add)

    def __sub__(self, other: Self) -> Self:
        return self._combine(other, np.subtract)

    def _combine(self, other: Self, operation: Callable[..., Array]) -> Self:
        return type(self)(
            self.units,
            int(operation(self.n_rows, other.n_rows)),
            operation(self.totals, other.totals),
            operation(self.cross, other.cross),
            operation(self.gram, other.gram),
            operation(self.magnitudes, other.magnitudes),
        )

    def taken_from(self, total: Self, n_threads: int) -> Self:
        """`total - self`, in this one's own Gram matrix, which saves the page faults of another."""

        def subtract(rows: slice) -> None:
            part = rows, slice(rows.stop)
            np.subtract(total.gram[part], self.gram[part], out=self.gram[part])

        for_each(subtract, spans(len(self.gram), 256), n_threads)
        nothing = np.empty((0, 0))
        return replace(replace(total, gram=nothing) - replace(self, gram=nothing), gram=self.gram)

    def cancels(self, rest: Self) -> bool:
        """Whether `rest`, a total less these, has lost over half of its digits to cancellation."""
        eps = np.finfo(np.float32 if self.units.precision == "float32" else np.float64).eps
        pairs = (self.gram.diagonal(), rest.gram.diagonal()), (self.cross, rest.cross)
        return any(np.abs(gone).max() * eps**0.5 > np.abs(left).max() for gone, left in pairs)

    def symmetric_gram(self, n_threads: int) -> Array:
        """With its upper triangle filled in: in place, unless it is mapped read-only."""
        gram = np.require(self.gram, requirements="W")
        mirror(gram, n_threads)
        return gram

    def take(self, nodes: Array, n_threads: int) -> Self:
        """The statistics of just these nodes."""
        return replace(
            self,
            units=self.units.take(nodes),
            cross=self.cross[:, nodes],
            gram=self.symmetric_gram(n_threads)[np.ix_(nodes, nodes)],
            magnitudes=self.magnitudes[nodes],
        )

    def with_classes(self, places: Array, n_classes: int) -> Self:
        """Move the classes to these places among more. A new one's target has always been -1."""
        rows = np.r_[0, 1 + places]
        totals, cross = np.zeros(1 + n_classes), np.zeros((1 + n_classes, len(self.gram)))
        totals[rows], cross[rows] = self.totals, self.cross
        units = replace(self.units, target_origin=np.full(n_classes, -1.0))
        return replace(self, units=units, totals=totals, cross=cross)
