"""Run layers and networks on the C kernels."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from srelm._compute.threads import for_each, spans
from srelm._core import engine as core
from srelm._core.kernel import current_kernel
from srelm._model.inputs import InputKind
from srelm._model.ranges import N_CHECKED_ROWS, Ranges
from srelm._network import PRECISIONS, Layer, Network
from srelm._network.packing.layout import Layout
from srelm._notices import notify
from srelm._serving.packing import pack
from srelm._serving.rows import KERNEL_DTYPES, TableRows, check_rows, to_matrix
from srelm._typing import Array

# A batch is cut into pieces, which bounds the copies of its rows and the wait for Ctrl-C.
MAX_PIECE_VALUES = 2**21
MAX_PIECE_PRODUCTS = 2**34
# About 150 microseconds of float32 products: less is not worth waking a thread for.
MIN_THREAD_PRODUCTS = 2**23
TILE_ROWS = 12  # a multiple of every kernel's tile
# Checking the rows' units takes as long as computing several rows. So only these are checked: the
# first calls, large batches, and rows that a model of bytes cannot take as bytes.
N_CHECKED_CALLS, MIN_CHECKED_BATCH = 16, 4_096


class _Programs:
    """One computation in several kinds of arithmetic, the fastest first.

    Each row is computed by the first program that accepts it, so its result depends on its own
    values alone. The slower programs are packed only once a row needs them.
    """

    def __init__(
        self, source: Layer | Network, precisions: tuple[str, ...], ranges: Ranges | None = None
    ) -> None:
        layer = source.layer if isinstance(source, Network) else source
        self._source, self._kernel = source, current_kernel()
        self._kinds = [(precision, False) for precision in precisions]
        if precisions[0] == "float32" and layer.takes_bytes:
            self._kinds.insert(0, ("float32", True))
        self._ranges = ranges
        self._fallbacks: dict[int, core.Program] = {}
        self._first = self._pack(0)

        products = _count_products(source, on_bytes=self._kinds[0][1])
        self.thread_rows = max(TILE_ROWS, MIN_THREAD_PRODUCTS // products)
        width = max(layer.n_features, source.n_outputs if isinstance(source, Network) else 0)
        most = min(MAX_PIECE_VALUES // width, MAX_PIECE_PRODUCTS // products)
        self.piece_rows = max(1, most - most % TILE_ROWS if most > TILE_ROWS else most)

    def prepare(self, X: Any) -> Any:
        """A piece of the batch, in the form that `fill` takes."""
        return to_matrix(X)

    def fill(self, X: Array, out: Array, first_row: int) -> Array:
        """Compute `out` from a piece of the batch that begins at `first_row`, and return it."""
        if self._first(X, out):
            self._retry(X, out, first_row)
        return out

    def check_units(self, X: Any) -> None:
        if self._ranges and X.shape[0]:
            some = to_matrix(X[:: math.ceil(X.shape[0] / N_CHECKED_ROWS)])
            if doubt := self._ranges.doubt_units(some):
                notify(f"{doubt}. Check its units.")

    def _retry(self, X: Array, out: Array, first_row: int) -> None:
        """Compute the rows that the first program refused."""
        rows = np.flatnonzero(np.isnan(out[:, 0]))
        self.check_units(X)
        for level in range(1, len(self._kinds)):
            results = out if len(rows) == len(X) else np.empty_like(out[: len(rows)])
            n_refused = self._fallback(level)(X if results is out else X[rows], results)
            if results is not out:
                out[rows] = results
            if not n_refused:
                return
            rows = rows[np.isnan(results[:, 0])]
        _refuse(X[rows[0]], first_row + rows[0], self._kinds[-1][0])

    def _pack(self, level: int) -> core.Program:
        precision, on_bytes = self._kinds[level]
        layout = Layout(precision, self._kernel.panel_width(precision), on_bytes)
        return self._kernel.bind(pack(self._source, layout), precision)

    def _fallback(self, level: int) -> core.Program:
        # Threads that race here pack equal programs. A lock could be left held by a fork.
        if level not in self._fallbacks:
            self._fallbacks[level] = self._pack(level)
        return self._fallbacks[level]


class _SparsePrograms(_Programs):
    """Replaces the kernels, for a wide linear model."""

    def __init__(self, network: Network, ranges: Ranges | None) -> None:
        from srelm._serving.sparse_product import SparseProduct  # Only this needs SciPy.

        self._product, self._ranges = SparseProduct(network), ranges
        self._dense_rows = max(1, MAX_PIECE_VALUES // network.n_features)
        self.piece_rows = self.thread_rows = max(1, MAX_PIECE_VALUES // 8 // network.n_outputs)

    def prepare(self, X: Any) -> Any:
        return X.toarray() if isinstance(X, TableRows) else X

    def fill(self, X: Any, out: Array, first_row: int) -> Array:
        if isinstance(X, np.ndarray):
            for span in spans(len(X), self._dense_rows):
                out[span] = self._product(X[span])
        else:
            out = self._product(X)
        if not np.isfinite(out).all():
            row = int(np.isfinite(out).all(axis=1).argmin())
            _refuse(to_matrix(X[row : row + 1])[0], first_row + row, "float64")
        return out


def _count_products(source: Layer | Network, on_bytes: bool) -> int:
    """A row's work if it takes no early exit, in products of reals. Four of bytes make one."""
    work = source.multiply_adds(-1) if isinstance(source, Network) else source.multiply_adds
    return source.n_features + work // (4 if on_bytes else 1)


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
        if precision == "float32" and not layer.fits_float32:
            raise ValueError("The hidden layer's weights overflow float32 arithmetic. Rescale X.")
        self.layer, self.precision = layer, precision
        self._programs = _Programs(layer, (precision,))

    def __call__(self, X: Any, out: Array | None = None) -> Array:
        """H of shape (n_rows, n_nodes), written to the C-contiguous `out` if that is given."""
        X = check_rows(X, self.layer.n_features)
        shape = (X.shape[0], self.layer.n_nodes)
        if out is None:
            out = np.empty(shape, self.precision)
        elif out.shape != shape or out.dtype != self.precision:
            raise ValueError(f"out must be a {self.precision} array of shape {shape}.")
        for span in spans(len(out), self._programs.piece_rows):
            self._programs.fill(to_matrix(X[span]), out[span], span.start)
        return out

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.layer, self.precision)


class Engine:
    """Computes a network's outputs without ever storing its hidden layer."""

    def __init__(
        self,
        network: Network,
        n_threads: int,
        kind: InputKind | None = None,
        ranges: Ranges | None = None,
    ) -> None:
        precisions = PRECISIONS if network.safe_precision == "float32" else ("float64",)
        if network.layer.is_wide_and_plain:
            programs: _Programs = _SparsePrograms(network, ranges)
        else:
            programs = _Programs(network, precisions, ranges)
        self._programs = programs
        self._n_calls_to_check = N_CHECKED_CALLS if ranges else 0
        self._n_threads = n_threads
        self._n_features, self._kind = network.n_features, kind or InputKind()
        self._row_shapes = self._kind.row_shapes(network.n_features)
        self._n_outputs = network.n_outputs
        self._direct_rows = min(programs.piece_rows, MIN_CHECKED_BATCH - 1)
        if n_threads > 1:
            self._direct_rows = min(self._direct_rows, 2 * programs.thread_rows - 1)

    def map(self, finish: Callable[[Array], Array], X: Any) -> Array:
        """`finish(outputs)`, piece by piece, so that the outputs of all rows are never stored."""
        if type(X) is np.ndarray and X.dtype in KERNEL_DTYPES and self._n_calls_to_check <= 0:
            shape = X.shape
            if shape[1:] in self._row_shapes and shape[0] <= self._direct_rows:
                rows = X if len(shape) == 2 else X.reshape(-1, self._n_features)
                return finish(self._programs.fill(rows, np.empty((shape[0], self._n_outputs)), 0))

        X = check_rows(X, self._n_features, self._kind)
        if self._n_calls_to_check > 0 or X.shape[0] >= MIN_CHECKED_BATCH:
            self._n_calls_to_check -= 1
            self._programs.check_units(X)
        template = finish(np.empty((0, self._n_outputs)))
        results = np.empty((X.shape[0], *template.shape[1:]), template.dtype)

        def work(span: slice) -> None:
            outputs = np.empty((span.stop - span.start, self._n_outputs))
            piece = self._programs.prepare(X if len(outputs) == len(results) else X[span])
            results[span] = finish(self._programs.fill(piece, outputs, span.start))

        n_threads = max(1, min(self._n_threads, len(results) // self._programs.thread_rows))
        for_each(work, self._cut(len(results), n_threads), n_threads)
        return results

    def _cut(self, n_rows: int, n_threads: int) -> list[slice]:
        """Pieces of whole tiles, equally many for each thread."""
        piece_rows = self._programs.piece_rows
        n_pieces = n_threads * max(1, math.ceil(n_rows / (n_threads * piece_rows)))
        n_tiles = max(1, math.ceil(n_rows / (n_pieces * TILE_ROWS)))
        return spans(n_rows, min(piece_rows, n_tiles * TILE_ROWS))
