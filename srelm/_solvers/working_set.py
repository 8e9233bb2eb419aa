"""The rows that a margin readout is solved on, with their hidden outputs, in bounded memory.

If a source has too many, a sample stands in for them by priority sampling (Duffield, Lund and
Thorup, 2007). Each row is kept with a chance in proportion to its hardness, up to 1, and weighs
that much more. So sums over the sample are unbiased, and the rows that shape the readout all stay.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from srelm._compute.linalg import multiply
from srelm._compute.runtime import Runtime
from srelm._compute.threads import spans
from srelm._data.copies import with_copies
from srelm._data.rows import Rows, n_bytes_of
from srelm._data.sources import Source
from srelm._data.task import Task
from srelm._network import Layer, Network
from srelm._serving.engine import Engine
from srelm._solvers.losses import Loss
from srelm._solvers.ridge import Readout
from srelm._statistics.byte_products import bytes_times, times_bytes
from srelm._statistics.hidden import InUnits, choose_units
from srelm._statistics.sums import Units
from srelm._typing import Array

# Of rows and their outputs; or as much as the nodes' Gram matrix, if that is more.
MAX_WORKING_BYTES = 200e6
# A row counts as hard up to this many times the loss's reach, since the readout will yet move.
HARD_REACH = 1.5
MIN_HARDNESS = 0.05  # which leaves every row a chance, for readouts unlike the one that ranks them
PIECE_ROWS = 65_536  # of a mapped array, ranked at a time


@dataclass(frozen=True, eq=False)
class WorkingSet:
    U: Array  # (n_rows, n_nodes) H in `units`
    units: Units
    signs: Array  # (n_outputs, n_rows) the targets
    weights: Array  # (n_rows,)
    n_threads: int

    @classmethod
    def of(cls, layer: Layer, task: Task, rows: Rows, precision: str, n_threads: int) -> Self:
        units = choose_units(layer, task, rows, precision, n_threads)
        U = np.empty((len(rows), layer.n_nodes), precision)
        InUnits(layer, units).fill(U, rows.X, n_threads)
        signs = np.ascontiguousarray(task.targets(rows.y).T)
        return cls(U, units, signs, task.weigh(rows.y, rows.weights), n_threads)

    def first(self, n_nodes: int) -> Self:
        U = np.ascontiguousarray(self.U[:, :n_nodes])
        return replace(self, U=U, units=self.units.take(np.arange(n_nodes)))

    def margins(self, readout: Readout) -> Array:
        """y * o, of shape (n_outputs, n_rows)."""
        coef = readout.coef * self.units.step
        if self.U.dtype == np.uint8:
            outputs = bytes_times(self.U, np.arange(len(self.U)), coef, self.n_threads).T
        else:
            outputs = multiply(
                coef.astype(self.U.dtype, order="C"), self.U, self.n_threads, transpose_b=True
            )
        intercept = readout.intercept + readout.coef @ self.units.origin
        margins = np.add(outputs, intercept[:, None], order="C")
        margins *= self.signs
        return margins

    def cross(self, pulls: Array) -> tuple[Array, Array]:
        """R H and the sums of R's rows, for the weighted residuals R = w y pulls."""
        R = pulls * self.signs * self.weights
        totals, largest = R.sum(axis=1), self.weights.max() or 1  # Relative to it, R fits float32.
        if self.U.dtype == np.uint8:
            pulling = np.flatnonzero(pulls.any(axis=0))
            cross = times_bytes(R[:, pulling].T / largest, self.U, pulling, self.n_threads)
        else:
            cross = multiply((R / largest).astype(self.U.dtype), self.U, self.n_threads)
        return cross * (largest * self.units.step) + np.outer(totals, self.units.origin), totals


def gather_rows(
    source: Source,
    excluded: Array,
    network: Network,
    task: Task,
    loss: Loss,
    precision: str,
    runtime: Runtime,
) -> tuple[Rows, bool]:
    """Rows for a working set, without those at the excluded positions; and whether that is all.

    `network` has the set's nodes, and its readout says which rows are hard.
    """
    X, n_nodes = source.sample().X, network.layer.n_nodes
    row_bytes = n_bytes_of(X) // X.shape[0]
    # The solver has about six arrays with a float64 for each output.
    row_bytes += n_nodes * np.dtype(precision).itemsize + 48 * network.n_outputs
    limit = max(n_nodes, int(max(MAX_WORKING_BYTES, 8 * n_nodes**2) / row_bytes))
    if (rows := source.rows) is not None and len(rows) * task.examples_per_row <= limit:
        return with_copies(_without(rows, excluded), task, runtime.n_threads), True

    draw = partial(_draw, network, task, loss, excluded, limit + 1)
    sample = source.summarise(draw, _Sample.merge, runtime)
    if len(sample.rows) <= limit:
        return sample.rows, True
    threshold = sample.priorities.min()
    weights = sample.rows.weights * np.maximum(1, threshold / sample.hardness)
    return replace(sample.rows, weights=weights)[sample.priorities > threshold], False


@dataclass(frozen=True, eq=False)
class _Sample:
    """The `size` rows of the highest priority so far. Those of a union are among its parts'."""

    rows: Rows
    hardness: Array
    size: int

    @property
    def priorities(self) -> Array:
        return self.hardness / (1 - self.rows.keys(second=True))

    def cut(self) -> Self:
        kept = np.argsort(-self.priorities, kind="stable")[: self.size]
        kept = kept[np.argsort(self.rows.positions[kept])]
        return replace(self, rows=self.rows[kept], hardness=self.hardness[kept])

    def merge(self, other: Self) -> Self:
        rows = Rows.join([self.rows, other.rows])
        return replace(self, rows=rows, hardness=np.r_[self.hardness, other.hardness]).cut()


def _draw(
    network: Network,
    task: Task,
    loss: Loss,
    excluded: Array,
    size: int,
    rows: Rows,
    runtime: Runtime,
) -> _Sample:
    engine, sample = Engine(network, runtime.n_threads), _Sample(rows[:0], np.empty(0), size)
    for span in spans(len(rows), max(1, min(size, PIECE_ROWS) // task.examples_per_row)):
        piece = with_copies(_without(rows[span], excluded), task, runtime.n_threads)
        piece = piece[np.flatnonzero(task.weigh(piece.y, piece.weights))]
        margins = engine.map(np.asarray, piece.X) * task.targets(piece.y)
        shortfall = np.maximum(HARD_REACH - margins / loss.reach, 0)
        hardness = MIN_HARDNESS + np.linalg.norm(shortfall, axis=1)
        sample = sample.merge(_Sample(piece, hardness * task.weigh(piece.y, piece.weights), size))
    return sample


def _without(rows: Rows, excluded: Array) -> Rows:
    kept = (rows.weights > 0) & ~np.isin(rows.positions, excluded)
    return rows if kept.all() else rows[np.flatnonzero(kept)]
