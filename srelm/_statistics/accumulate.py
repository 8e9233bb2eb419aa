"""From rows to statistics, a chunk at a time: H is never held whole."""

from dataclasses import dataclass, replace
from typing import NoReturn

import numpy as np

from srelm._compute.linalg import add_gram
from srelm._compute.runtime import Runtime
from srelm._compute.threads import for_each, spans
from srelm._core import blas
from srelm._core.sensitivity import magnitudes
from srelm._data.copies import with_copies
from srelm._data.overflow import check_overflow
from srelm._data.rows import Rows
from srelm._data.sources import Source
from srelm._data.task import Task
from srelm._network import Layer
from srelm._statistics.box_counts import BoxCounts
from srelm._statistics.byte_products import ByteGram, byte_gram_available, times_bytes
from srelm._statistics.hidden import InUnits, choose_units
from srelm._statistics.sums import Statistics, Units
from srelm._typing import Array

CHUNK_ROWS = 4096  # rows to a Gram product: enough to hide the pass over the float64 sums


@dataclass(frozen=True, eq=False)
class Accumulator:
    """Makes the statistics of any rows, for one layer, task and units."""

    layer: Layer
    task: Task
    units: Units

    def __call__(self, rows: Rows, runtime: Runtime) -> Statistics:
        n_nodes, n_rows = self.layer.n_nodes, int(np.count_nonzero(rows.weights))
        sums = replace(Statistics.of_no_rows(self.units), n_rows=n_rows)
        chunk_rows = CHUNK_ROWS * (2 if self.units.precision == "uint8" else 1)
        most = self.task.examples_per_row + self.task.has_decoys  # from one row
        chunk_rows = max(1, chunk_rows // most)
        buffer = np.empty((min(len(rows), chunk_rows) * most, n_nodes), self.units.precision)
        in_units, byte_gram = InUnits(self.layer, self.units), ByteGram()
        boxes, n_threads = BoxCounts.of(self.layer, self.units, n_rows), runtime.n_threads
        with runtime.progress("Statistics", "rows", len(rows)) as bar:
            for span in spans(len(rows), chunk_rows):
                chunk = with_copies(rows[span].without_zero_weights(), self.task, n_threads)
                self._add(sums, chunk, buffer[: len(chunk)], in_units, byte_gram, boxes, n_threads)
                bar.update(span.stop - span.start)
        if boxes:
            boxes.add_to(sums.gram)
        check_overflow(sums.gram.diagonal(), sums.cross)
        return sums

    def _add(
        self,
        sums: Statistics,
        chunk: Rows,
        U: Array,
        in_units: InUnits,
        byte_gram: ByteGram,
        boxes: BoxCounts | None,
        n_threads: int,
    ) -> None:
        weights = self.task.weigh(chunk.y, chunk.weights)
        heaviest = weights.max(initial=0)  # Weights are relative to it, to fit float32's range.
        if heaviest == 0:
            return
        parts: dict[int, Array] = {}  # They are added in order, whichever thread ends first.

        def add_magnitudes(H: Array, rows: slice) -> None:
            parts[rows.start] = magnitudes(H, weights[rows])

        in_units.fill(U, chunk.X, n_threads, add_magnitudes)
        sums.magnitudes[:] += sum(parts[start] for start in sorted(parts))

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
            byte_gram.add(U, sums.gram, n_threads)
        elif boxes and (weights == 1).all():
            boxes.count(U, byte_gram, n_threads)
            add_gram(sums.gram, U, n_threads, without=boxes.nodes)
        else:
            add_gram(sums.gram, U, n_threads, heaviest)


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

    for_each(add_strip, spans(U.shape[1], 128 if len(cross) > 4 else 1_024), n_threads)


class Summed(Source):
    """What is left of a stream: its pool's statistics, and the rows that were held out."""

    can_reread = False

    def __init__(self, sums: Statistics, kept_rows: Rows) -> None:
        self.sums, self._kept_rows = sums, kept_rows

    def held_out(self, task: Task) -> list[Rows]:
        return [self._kept_rows]

    def sample(self) -> NoReturn:
        raise RuntimeError("A stream's rows are gone once they have been read.")

    def summarise(self, *_: object, **__: object) -> NoReturn:
        self.sample()


def sum_rows(
    source: Source, layer: Layer, task: Task, precision: str, runtime: Runtime
) -> Statistics:
    """The statistics of all the source's rows."""
    if isinstance(source, Summed):
        return source.sums
    units = choose_units(layer, task, source.sample(), precision, runtime.n_threads)
    return source.summarise(Accumulator(layer, task, units), Statistics.__add__, runtime)
