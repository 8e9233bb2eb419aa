"""From rows to statistics, a chunk at a time: H is never held whole."""

import threading
from copy import copy
from dataclasses import dataclass, replace
from weakref import WeakKeyDictionary

import numpy as np
from numpy.typing import DTypeLike

from srelm._core import blas
from srelm._core.sensitivity import magnitudes
from srelm._linalg import add_gram
from srelm._model.network import Layer, Scaling
from srelm._runtime import Runtime
from srelm._serving.engine import Projector
from srelm._statistics.byte_products import (
    add_byte_gram,
    byte_gram_available,
    times_bytes,
    to_bytes,
)
from srelm._statistics.rows import Matrix, Rows, dense
from srelm._statistics.sums import Statistics, Units
from srelm._statistics.task import Task
from srelm._threads import for_each, spans
from srelm._typing import Array

CHUNK_ROWS = 4096  # rows to a Gram product: enough to hide the pass over the float64 sums
BLOCK_ROWS = 192  # rows that one thread projects at a time
N_UNIT_ROWS = 1024  # that each node's origin and range are taken from
MAX_VALUE = 1e100  # A weight times two such values still fits float64.
MAX_FLOAT32_INPUT = 1e15  # Sums of its squares still fit float32.

_TOO_LARGE = (
    "X, y or the weights hold values so large that their squares overflow. "
    "Rescale them, or remove the outliers."
)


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
    sample = sample[:: -(-len(sample) // N_UNIT_ROWS)]
    H = hidden_outputs(layer, sample.X, precision, n_threads)
    origin, step = H.mean(axis=0), np.ones(layer.n_nodes)
    if precision == "uint8":
        low, high = H.min(axis=0), H.max(axis=0)
        # Values beyond the 256 levels are clipped, so these span 1.5 times the sample's range.
        room = np.maximum(high - low, np.median(high - low) or 1) / 2
        origin = np.where(low < 0, low - room, np.maximum(low - room, 0))
        step = (low + 3 * room - origin) / 255
    classes = task.kind != "regression"
    target_origin = np.full(task.n_columns, -1.0) if classes else task.code(sample.y).mean(axis=0)
    return Units(precision, origin.astype(float), step.astype(float), target_origin)


class _Scratch(threading.local):
    """Memory that each thread uses again and again.

    Under the allocator settings of Dask's workers, new arrays would cost half as much time again
    in page faults.
    """

    _memory = np.empty(0, np.uint8)

    def like(self, U: Array, dtype: DTypeLike) -> Array:
        n_bytes = U.size * np.dtype(dtype).itemsize
        if n_bytes > len(self._memory):
            self._memory = np.empty(n_bytes, np.uint8)
        return self._memory[:n_bytes].view(dtype).reshape(U.shape)


@dataclass(frozen=True, eq=False)
class Accumulator:
    """Makes the statistics of any rows, for one layer, task and units."""

    layer: Layer
    task: Task
    units: Units

    def __call__(self, rows: Rows, runtime: Runtime) -> Statistics:
        n_nodes, n_rows = self.layer.n_nodes, int(np.count_nonzero(rows.weights))
        sums = replace(Statistics.of_no_rows(self.units), n_rows=n_rows)
        buffer = np.empty((min(len(rows), CHUNK_ROWS), n_nodes), self.units.precision)
        scratch = _Scratch()
        with runtime.progress("Statistics", "rows", len(rows)) as bar:
            for span in spans(len(rows), CHUNK_ROWS):
                chunk = rows[span].without_zero_weights()
                self._add(sums, chunk, buffer[: len(chunk)], scratch, runtime.n_threads)
                bar.update(span.stop - span.start)
        check_overflow(sums.gram.diagonal(), sums.cross)
        return sums

    def _add(
        self, sums: Statistics, chunk: Rows, U: Array, scratch: _Scratch, n_threads: int
    ) -> None:
        weights = self.task.weigh(chunk.y, chunk.weights)
        heaviest = weights.max(initial=0)  # Weights are relative to it, to fit float32's range.
        if heaviest == 0:
            return
        sums.magnitudes[:] += self._project(chunk.X, weights, U, scratch, n_threads)

        T = np.column_stack([np.ones(len(U)), self.task.code(chunk.y) - self.units.target_origin])
        sums.totals[:] += weights @ T
        if U.dtype == np.uint8 and not (byte_gram_available() and (weights == 1).all()):
            U = U.astype(float)
        if weights.min() < heaviest:
            roots = np.sqrt(weights / heaviest)[:, None]
            U *= roots.astype(U.dtype)
            T *= roots
        _add_cross(sums.cross, T, U, heaviest, n_threads)
        if U.dtype == np.uint8:
            add_byte_gram(U, sums.gram, n_threads)
        else:
            add_gram(sums.gram, U, n_threads, heaviest)

    def _project(
        self, X: Matrix, weights: Array, U: Array, scratch: _Scratch, n_threads: int
    ) -> Array:
        """Fill U, and return the weighted sum of |H|."""
        projector = _projector(self.layer, self.units.precision)
        origin, step = np.array([self.units.origin, self.units.step], projector.precision)
        blocks = spans(len(U), BLOCK_ROWS)
        sums = np.empty((len(blocks), U.shape[1]))

        def project_block(index: int) -> None:
            rows = blocks[index]
            H = scratch.like(U[rows], np.float32) if U.dtype == np.uint8 else U[rows]
            projector(X[rows], H)
            sums[index] = magnitudes(H, weights[rows])
            if U.dtype == np.uint8:
                to_bytes(H, origin, step, U[rows])
            else:
                H -= origin

        for_each(project_block, range(len(blocks)), n_threads)
        return sums.sum(axis=0)


def _add_cross(cross: Array, T: Array, U: Array, factor: float, n_threads: int) -> None:
    """Add `factor` times T'U."""
    if U.dtype == np.uint8:
        cross += factor * times_bytes(T, U, np.arange(len(U), dtype=np.int64), n_threads)
        return
    T = T.astype(U.dtype, order="C")

    def add_strip(nodes: slice) -> None:
        product = np.empty(cross[:, nodes].shape, T.dtype)
        blas.gemm(T, U[:, nodes], product, transpose_a=True)
        cross[:, nodes] += product * np.float64(factor)

    for_each(add_strip, spans(U.shape[1], 128), n_threads)


def check_range(rows: Rows, layer: Layer | None) -> None:
    """Refuse, on arrival, rows that would overflow the statistics when their turn came."""
    if not len(rows):
        return
    ends = np.vstack([dense(rows.X.min(axis=0)), dense(rows.X.max(axis=0))])
    if max(np.abs(ends).max(), np.abs(rows.y).max(), rows.weights.max()) > MAX_VALUE:
        raise ValueError(_TOO_LARGE)
    for first, *_ in (block.parts for block in layer.blocks) if layer else ():
        inputs = ends
        if isinstance(first, Scaling):
            inputs = (ends[:, first.columns] - first.offset) * first.scale
        if np.abs(inputs).max() > MAX_FLOAT32_INPUT:
            raise ValueError(_TOO_LARGE)


def check_overflow(*sums: Array) -> None:
    if not all(np.isfinite(values).all() for values in sums):
        raise ValueError(_TOO_LARGE)
