"""Run layers and networks on the C kernels."""

import math
import os
from collections.abc import Callable
from functools import cache
from typing import Any, NoReturn

import numpy as np

from srelm._core import engine as core
from srelm._model.network import PRECISIONS, Array, Layer, Network
from srelm._serving.packing import Plan, aligned_zeros, fits_float32, pack, takes_bytes
from srelm._serving.rows import KERNEL_DTYPES, check_rows, to_matrix
from srelm._threads import for_each, spans

# A batch is cut into pieces, which bounds the copies of its rows and the wait for Ctrl-C.
MAX_PIECE_VALUES = 2**20
MAX_PIECE_PRODUCTS = 2**34
# About 150 microseconds of float32 products: less is not worth waking a thread for.
MIN_THREAD_PRODUCTS = 2**23
TILE_ROWS = 12  # a multiple of every kernel's tile
GRAM_STEPS = 1024  # to a piece of a Gram product, so that a band stays in the L2 cache


def kernel_name() -> str:
    """The kernel in use: the fastest that this machine runs, or the one in `SRELM_KERNEL`."""
    return _kernel().name


def _kernel() -> core.Kernel:
    kernels = _supported_kernels()
    name = os.environ.get("SRELM_KERNEL") or next(iter(kernels))
    if name not in kernels:
        raise ValueError(
            f"SRELM_KERNEL is {name!r}, which this machine cannot run. "
            f"Unset it, or choose from {', '.join(kernels)}."
        )
    return kernels[name]


_supported_kernels = cache(core.supported_kernels)


class _Cascade:
    """One computation in several kinds of arithmetic, the fastest first.

    Each row falls to the first that accepts it, so its result depends on its own values alone.
    Most never see a second, which is only packed once a row needs it.
    """

    def __init__(self, source: Layer | Network, precisions: tuple[str, ...]) -> None:
        self.layer = layer = source.layer if isinstance(source, Network) else source
        self._source, self._kernel = source, _kernel()
        self._kinds = [(precision, False) for precision in precisions]
        if precisions[0] == "float32" and takes_bytes(layer):
            self._kinds.insert(0, ("float32", True))
        self._fallbacks: dict[int, core.Program] = {}
        plan, self._first = self._pack(0)

        products = _count_products(plan, self._kernel.panel_width(precisions[0]))
        self.thread_rows = max(TILE_ROWS, MIN_THREAD_PRODUCTS // products)
        width = max(plan.n_features, plan.n_outputs)
        most = min(MAX_PIECE_VALUES // width, MAX_PIECE_PRODUCTS // products)
        self.piece_rows = max(1, most - most % TILE_ROWS if most > TILE_ROWS else most)

    def fill(self, X: Array, out: Array, first_row: int) -> Array:
        """Compute `out` from a piece of the batch that begins at `first_row`, and return it."""
        if self._first(X, out):
            self._retry(X, out, first_row)
        return out

    def _retry(self, X: Array, out: Array, first_row: int) -> None:
        """Compute the rows that the first program refused."""
        rows = np.flatnonzero(np.isnan(out[:, 0]))
        for level in range(1, len(self._kinds)):
            results = out if len(rows) == len(X) else np.empty_like(out[: len(rows)])
            n_refused = self._fallback(level)(X if results is out else X[rows], results)
            if results is not out:
                out[rows] = results
            if not n_refused:
                return
            rows = rows[np.isnan(results[:, 0])]
        _refuse(X[rows[0]], first_row + rows[0], self._kinds[-1][0])

    def _pack(self, level: int) -> tuple[Plan, core.Program]:
        precision, on_bytes = self._kinds[level]
        plan = pack(self._source, precision, on_bytes, self._kernel.panel_width(precision))
        return plan, self._kernel.bind(plan, precision)

    def _fallback(self, level: int) -> core.Program:
        # Threads that race here pack equal programs. A lock could be left held by a fork.
        if level not in self._fallbacks:
            _, self._fallbacks[level] = self._pack(level)
        return self._fallbacks[level]


def _count_products(plan: Plan, panel_width: int) -> int:
    """A row's work, in products of reals. A quad of bytes takes the time of one."""
    in_filters, in_nodes = (
        0 if affine.used is None else panel_width * int(np.bitwise_count(affine.used).sum())
        for affine in (plan.filters, plan.nodes)
    )
    in_readout = plan.nodes.n_nodes * (1 + plan.n_outputs)
    return plan.n_features + plan.height * plan.width * in_filters + in_nodes + in_readout


def _refuse(values: Array, row: int, precision: str) -> NoReturn:
    if not np.isfinite(values).all():
        column = np.argmin(np.isfinite(values))
        raise ValueError(
            f"X holds NaN or infinity: {values[column]} in row {row}, column {column}. "
            "Fill in such values, or drop their rows."
        )
    raise ValueError(
        f"Row {row} of X, with values up to {np.abs(values).max():.3g}, overflows the model's "
        f"{precision} arithmetic. Check its units, or rescale X."
    )


class Projector:
    """Computes a layer's hidden outputs on the calling thread. Threads may share one."""

    def __init__(self, layer: Layer, precision: str) -> None:
        if precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {PRECISIONS}, not {precision!r}.")
        if precision == "float32" and not fits_float32(layer):
            raise ValueError("The hidden layer's weights overflow float32 arithmetic. Rescale X.")
        self.layer, self.precision = layer, precision
        self._cascade = _Cascade(layer, (precision,))

    def __call__(self, X: Any, out: Array | None = None) -> Array:
        """H of shape (n_rows, n_nodes), written to the C-contiguous `out` if that is given."""
        X = check_rows(X, self.layer)
        shape = (X.shape[0], self.layer.n_nodes)
        if out is None:
            out = np.empty(shape, self.precision)
        elif out.shape != shape or out.dtype != self.precision:
            raise ValueError(f"out must be a {self.precision} array of shape {shape}.")
        for span in spans(len(out), self._cascade.piece_rows):
            self._cascade.fill(to_matrix(X[span]), out[span], span.start)
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.layer, self.precision)


class Engine:
    """Computes a network's outputs without ever storing its hidden layer."""

    def __init__(
        self, network: Network, n_threads: int, image_shape: tuple[int, ...] | None = None
    ) -> None:
        is_single = network.precision == "float32" and fits_float32(network.layer)
        self._cascade = cascade = _Cascade(network, PRECISIONS if is_single else ("float64",))
        self._n_threads = n_threads
        self._row_shape, self._image_shape = (network.layer.n_features,), image_shape
        self._n_outputs = len(network.coef)
        self._direct_rows = cascade.piece_rows
        if n_threads > 1:
            self._direct_rows = min(cascade.piece_rows, 2 * cascade.thread_rows - 1)

    def map(self, finish: Callable[[Array], Array], X: Any) -> Array:
        """`finish(outputs)`, taken piece by piece so that only its results are ever whole."""
        if (
            type(X) is np.ndarray
            and X.shape[1:] == self._row_shape
            and X.dtype in KERNEL_DTYPES
            and len(X) <= self._direct_rows
        ):
            return finish(self._outputs(X, 0))

        X = check_rows(X, self._cascade.layer, self._image_shape)
        template = finish(np.empty((0, self._n_outputs)))
        results = np.empty((X.shape[0], *template.shape[1:]), template.dtype)

        def work(span: slice) -> None:
            results[span] = finish(self._outputs(to_matrix(X[span]), span.start))

        n_threads = max(1, min(self._n_threads, len(results) // self._cascade.thread_rows))
        for_each(work, self._cut(len(results), n_threads), n_threads)
        return results

    def _outputs(self, X: Array, first_row: int) -> Array:
        return self._cascade.fill(X, np.empty((len(X), self._n_outputs)), first_row)

    def _cut(self, n_rows: int, n_threads: int) -> list[slice]:
        """Pieces of whole tiles, equally many for each thread."""
        piece_rows = self._cascade.piece_rows
        n_pieces = n_threads * max(1, math.ceil(n_rows / (n_threads * piece_rows)))
        n_tiles = max(1, math.ceil(n_rows / (n_pieces * TILE_ROWS)))
        return spans(n_rows, min(piece_rows, n_tiles * TILE_ROWS))


def byte_gram_available() -> bool:
    """Whether the kernel in use has `add_byte_gram`, which it does where that beats BLAS."""
    return _kernel().gram_depth > 0


def add_byte_gram(Q: Array, gram: Array, n_threads: int) -> None:
    """Add Q'Q exactly to the lower triangle of `gram`, whose upper triangle is scratch.

    Parameters
    ----------
    Q : C-contiguous uint8 array of shape (n_rows, n_nodes)
    gram : C-contiguous float64 array of shape (n_nodes, n_nodes)
    """
    kernel = _kernel()
    n_rows, n_nodes = Q.shape
    if gram.shape != (n_nodes, n_nodes):
        raise ValueError(f"gram has shape {gram.shape}, but Q has {n_nodes} columns.")
    for rows in spans(n_rows, GRAM_STEPS * kernel.gram_depth):
        _add_gram_piece(kernel, Q[rows], gram, n_threads)


def _add_gram_piece(kernel: core.Kernel, Q: Array, gram: Array, n_threads: int) -> None:
    n_rows, n_nodes = Q.shape
    packed = aligned_zeros((core.gram_size(n_rows, n_nodes, kernel.gram_depth),), np.uint8)
    bands = range(math.ceil(n_nodes / core.GRAM_BAND))
    for_each(lambda band: kernel.gram_pack(Q, band, packed), bands, n_threads)
    # The longest bands go first, so that the threads end together.
    for_each(lambda band: kernel.gram_add(packed, n_rows, band, gram), bands[::-1], n_threads)


def to_bytes(H: Array, low: Array, step: Array, out: Array) -> None:
    """Write `clip(round((H - low) / step), 0, 255)` to uint8 `out`, from C-contiguous float32."""
    _kernel().to_bytes(H, low, step, out)
