"""Choose the rows of a working set, in bounded memory.

If a source has too many, a sample stands in for them by priority sampling (Duffield, Lund and
Thorup, 2007). Each row is kept with a chance in proportion to its hardness, up to 1, and weighs
that much more. So sums over the sample are unbiased, and the rows that shape the readout all stay.
"""

from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._compute.threads import spans
from srelm._data.copies import with_copies
from srelm._data.rows import Rows, n_bytes_of
from srelm._data.sources import Source
from srelm._data.task import Task
from srelm._fit.memory import MAX_WORKING_BYTES
from srelm._network import Network
from srelm._serving.engine import Engine
from srelm._solvers.losses import Loss
from srelm._typing import Array

# A row counts as hard up to this many times the loss's reach, since the readout will yet move.
HARD_REACH = 1.5
MIN_HARDNESS = 0.05  # which leaves every row a chance, for readouts unlike the one that ranks them
PIECE_ROWS = 65_536  # of a mapped array, ranked at a time


def choose_rows(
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
