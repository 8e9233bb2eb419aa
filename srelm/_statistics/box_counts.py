"""The part of a Gram product in which boxes meet boxes, from counts of the rows that they share.

A box's column of U has two values: u = outside + rise * b, where b is 1 inside it and otherwise 0.
The counts B'B are a product of bytes. For 1,400 boxes on AVX2, this is 1.6 times as fast as BLAS in
float32, and 2.5 times in float64.
"""

from typing import Self

import numpy as np

from srelm._compute.threads import spans
from srelm._network import BoxNodes, Layer
from srelm._statistics.byte_products import ByteGram, byte_gram_available
from srelm._statistics.sums import Units
from srelm._typing import Array

MIN_ROWS = 2_048  # At half of this, in float32, `add_to` costs about what counting saves.


class BoxCounts:
    def __init__(self, nodes: slice, heights: Array, units: Units) -> None:
        self.nodes, origin = nodes, units.origin[nodes].astype(units.precision)
        self._outside, self._inside = -origin, heights.astype(origin.dtype) - origin
        self._n_rows, self._counts = 0, np.zeros([len(heights)] * 2)

    @classmethod
    def of(cls, layer: Layer, units: Units, n_rows: int) -> Self | None:
        """For the layer's first block of boxes, if it has one and counting pays."""
        are_reals = units.precision != "uint8"
        if n_rows >= MIN_ROWS and are_reals and layer.order is None and byte_gram_available():
            for block, start in zip(layer.blocks, layer.starts, strict=False):
                if isinstance(block.nodes, BoxNodes):
                    return cls(slice(start, start + len(block.nodes)), block.nodes.heights, units)
        return None

    def count(self, U: Array, byte_gram: ByteGram, n_threads: int) -> None:
        """Take in rows of weight 1."""
        B = U[:, self.nodes] != self._outside
        byte_gram.add(B.view(np.uint8), self._counts, n_threads)
        self._n_rows += len(U)

    def add_to(self, gram: Array) -> None:
        """U'U = rise rise' * B'B + outside m' + m outside', with m = rise * B'1 + n outside / 2."""
        if not self._n_rows:  # Every chunk had weights.
            return
        outside = self._outside.astype(float)
        rise = self._inside - outside
        m = rise * self._counts.diagonal() + self._n_rows * outside / 2
        left, right = np.column_stack([outside, m]), np.array([m, outside])
        for rows in spans(len(m), 32):  # A strip of the lower triangle stays in the cache.
            part = rows, slice(rows.stop)
            products = self._counts[part] * rise[part[1]] * rise[rows, None]
            gram[self.nodes, self.nodes][part] += products + left[rows] @ right[:, part[1]]
