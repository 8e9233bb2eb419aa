"""A layer's outputs for training: as they are, or in the units that its statistics use."""

import threading
from collections.abc import Callable
from copy import copy
from weakref import WeakKeyDictionary

import numpy as np

from srelm._compute.threads import for_each, spans
from srelm._data.copies import are_originals, with_copies
from srelm._data.rows import Matrix, Rows
from srelm._data.task import Task
from srelm._network import Layer
from srelm._serving.engine import Projector
from srelm._statistics.byte_products import to_bytes
from srelm._statistics.sums import Units
from srelm._typing import Array

BLOCK_ROWS = 192  # that one thread projects at a time
N_UNIT_ROWS = 1024  # that each node's origin and range are taken from

_projectors: WeakKeyDictionary[Layer, dict[str, Projector]] = WeakKeyDictionary()


def _projector(layer: Layer, precision: str) -> Projector:
    """The projector for products of this precision, packed once for as long as the layer lives."""
    dtype = "float64" if precision == "float64" else "float32"
    packed = _projectors.setdefault(layer, {})
    if dtype not in packed:
        packed[dtype] = Projector(copy(layer), dtype)  # The layer itself would keep its key alive.
    return packed[dtype]


def hidden_outputs(layer: Layer, X: Matrix, precision: str, n_threads: int) -> Array:
    """H, for rows that are few enough to hold it."""
    projector = _projector(layer, precision)
    H = np.empty((X.shape[0], layer.n_nodes), projector.precision)
    for_each(lambda rows: projector(X[rows], H[rows]), spans(len(H), BLOCK_ROWS), n_threads)
    return H


def choose_units(layer: Layer, task: Task, sample: Rows, precision: str, n_threads: int) -> Units:
    if task.augmentation and are_originals(sample).all():
        sample = with_copies(sample.at_most(N_UNIT_ROWS // task.examples_per_row), task, n_threads)
    sample = sample[:: -(-len(sample) // N_UNIT_ROWS)]
    H = hidden_outputs(layer, sample.X, precision, n_threads)
    origin, step = H.mean(axis=0), np.ones(layer.n_nodes)
    if precision == "uint8":
        low, high = H.min(axis=0), H.max(axis=0)
        # Values beyond the 256 levels are clipped, so these span 1.5 times the sample's range.
        room = np.maximum(high - low, np.median(high - low) or 1) / 2
        origin = np.where(low < 0, low - room, np.maximum(low - room, 0))
        step = (low + 3 * room - origin) / 255
    target_origin = (
        np.full(task.n_columns, -1.0) if task.has_signs else task.code(sample.y).mean(axis=0)
    )
    return Units(precision, origin.astype(float), step.astype(float), target_origin)


def share_clipped(layer: Layer, units: Units, X: Matrix, n_threads: int) -> float:
    """Of these rows' hidden outputs, those beyond the 256 levels of bytes."""
    levels = (hidden_outputs(layer, X, "uint8", n_threads) - units.origin) / units.step
    return float(np.mean((levels < -1) | (levels > 256)))


class InUnits(threading.local):
    """Writes U = (H - origin) / step.

    Each thread keeps its own block of H. Under the allocator settings of Dask's workers, new arrays
    would cost half as much time again in page faults.
    """

    def __init__(self, layer: Layer, units: Units) -> None:
        self._projector = projector = _projector(layer, units.precision)
        self._origin, self._step = np.array([units.origin, units.step], projector.precision)
        n_rows = BLOCK_ROWS if units.precision == "uint8" else 0
        self._block = np.empty((n_rows, layer.n_nodes), np.float32)

    def fill(
        self,
        U: Array,
        X: Matrix,
        n_threads: int,
        look: Callable[[Array, slice], None] | None = None,
    ) -> None:
        """`look` is shown each block of H itself, with its place in the rows."""

        def fill_block(rows: slice) -> None:
            H = self._block[: len(U[rows])] if U.dtype == np.uint8 else U[rows]
            self._projector(X[rows], H)
            if look:
                look(H, rows)
            if U.dtype == np.uint8:
                to_bytes(H, self._origin, self._step, U[rows])
            else:
                H -= self._origin

        for_each(fill_block, spans(len(U), BLOCK_ROWS), n_threads)
