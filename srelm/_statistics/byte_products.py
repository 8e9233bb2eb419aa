"""Products with hidden outputs that were rounded to bytes, Q, on the kernels."""

import math

import numpy as np

from srelm._compute.threads import for_each, spans
from srelm._core import engine as core
from srelm._core.kernel import aligned_zeros, current_kernel
from srelm._typing import Array

GRAM_STEPS = 2048  # to a piece of a Gram product: 14% faster than 1,024, and a band still fits L2
PIECE_ROWS = 2048  # of a thin product. They are fixed, so that threads do not change its rounding.


def to_bytes(H: Array, low: Array, step: Array, out: Array) -> None:
    """Write `clip(round((H - low) / step), 0, 255)` to uint8 `out`, from C-contiguous float32."""
    current_kernel().to_bytes(H, low, step, out)


def bytes_times(Q: Array, rows: Array, coef: Array, n_threads: int) -> Array:
    """Q[rows] @ coef.T, from products in float32."""
    kernel, out = current_kernel(), np.empty((len(rows), len(coef)))
    coef = np.ascontiguousarray(coef, np.float32)
    pieces = spans(len(rows), PIECE_ROWS)
    for_each(lambda span: kernel.bytes_times(Q, rows[span], coef, out[span]), pieces, n_threads)
    return out


def times_bytes(R: Array, Q: Array, rows: Array, n_threads: int) -> Array:
    """R.T @ Q[rows], from products in float32. They are exact for small whole numbers."""
    kernel, R = current_kernel(), np.ascontiguousarray(R, np.float32)
    pieces = spans(len(rows), max(PIECE_ROWS, len(rows) // 8))
    sums = np.zeros((len(pieces), R.shape[1], Q.shape[1]))
    for_each(
        lambda i: kernel.times_bytes(Q, rows[pieces[i]], R[pieces[i]], sums[i]),
        range(len(pieces)),
        n_threads,
    )
    return sums.sum(axis=0)


def byte_gram_available() -> bool:
    """Whether the kernel in use has a `ByteGram`, which it does where that beats BLAS."""
    return current_kernel().gram_depth > 0


class ByteGram:
    """Exact Gram products. It keeps its memory for packing, which is dear to fault in anew."""

    def __init__(self) -> None:
        self._packed = np.empty(0, np.uint8)

    def add(self, Q: Array, gram: Array, n_threads: int) -> None:
        """Add Q'Q to the lower triangle of the float64 `gram`, whose upper triangle is scratch."""
        kernel, (n_rows, n_nodes) = current_kernel(), Q.shape
        if gram.shape != (n_nodes, n_nodes):
            raise ValueError(f"gram has shape {gram.shape}, but Q has {n_nodes} columns.")
        for rows in spans(n_rows, GRAM_STEPS * kernel.gram_depth):
            self._add_piece(kernel, Q[rows], gram, n_threads)

    def _add_piece(self, kernel: core.Kernel, Q: Array, gram: Array, n_threads: int) -> None:
        n_rows, n_nodes = Q.shape
        size = core.gram_size(n_rows, n_nodes, kernel.gram_depth)
        if size > len(self._packed):
            self._packed = aligned_zeros((size,), np.uint8)
        packed, bands = self._packed[:size], range(math.ceil(n_nodes / core.GRAM_BAND))
        for_each(lambda band: kernel.gram_pack(Q, band, packed), bands, n_threads)
        # The longest bands go first, so that the threads end together.
        for_each(lambda band: kernel.gram_add(packed, n_rows, band, gram), bands[::-1], n_threads)
