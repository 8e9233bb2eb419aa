"""Run layers and networks on the C kernels."""

import math
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from srelm._compute.threads import for_each, spans
from srelm._core import engine as core
from srelm._core.kernel import current_kernel
from srelm._model.inputs import InputKind
from srelm._model.ranges import Ranges
from srelm._network import PRECISIONS, Layer, Network
from srelm._network.packing.layout import Layout
from srelm._network.signal_filters import with_gaps_held
from srelm._serving.packing import pack
from srelm._serving.rows import KERNEL_DTYPES, TableRows, check_rows, to_matrix
from srelm._serving.units import MIN_CHECKED_ROWS, ColumnUnits, PixelUnits
from srelm._typing import Array

# A batch is cut into pieces, which bounds the copies of its rows and the wait for Ctrl-C.
MAX_PIECE_VALUES = 2**21
MAX_PIECE_PRODUCTS = 2**34
# About 150 microseconds of float32 products: less is not worth waking a thread for.
MIN_THREAD_PRODUCTS = 2**23
TILE_ROWS = 12  # a multiple of every kernel's tile


class _Programs:
    """One computation in several kinds of arithmetic, the fastest first.

    Each row is computed by the first program that accepts it, so its result depends on its own
    values alone. The slower programs are packed only once a row needs them.
    """

    def __init__(
        self, source: Layer | Network, precisions: tuple[str, ...], pixels: PixelUnits | None = None
    ) -> None:
        layer = source.layer if isinstance(source, Network) else source
        self._source, self._layer, self._kernel = source, layer, current_kernel()
        self._kinds = [(precision, False) for precision in precisions]
        if precisions[0] == "float32" and layer.takes_bytes:
            self._kinds.insert(0, ("float32", True))
        # Rows that the program of bytes takes need no check, if any bytes are in the right units.
        is_spared = pixels and pixels.admits_bytes and self._kinds[0][1]
        self._check_first = None if is_spared else pixels
        self._check_retried = pixels if is_spared else None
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
        if self._check_first:
            self._check_first.check(X, first_row)
        if self._first(X, out):
            self._retry(X, out, first_row)
        return out

    def _retry(self, X: Array, out: Array, first_row: int) -> None:
        """Compute the rows that the first program refused."""
        rows = np.flatnonzero(np.isnan(out[:, 0]))
        if self._check_retried:
            self._check_retried.check(X, first_row)
        if (shape := self._layer.signal_shape) and X.dtype.kind == "f":
            X = with_gaps_held(X.reshape(-1, *shape)).reshape(X.shape)  # Kernels refuse gaps.
            if not self._first(X, out):
                return
            rows = np.flatnonzero(np.isnan(out[:, 0]))
        for level in range(1, len(self._kinds)):
            results = out if len(rows) == len(X) else np.empty_like(out[: len(rows)])
            n_refused = self._fallback(level)(X if results is out else X[rows], results)
            if results is not out:
                out[rows] = results
            if not n_refused:
                return
            rows = rows[np.isnan(results[:, 0])]
        _refuse(X[rows[0]], first_row + rows[0], self._kinds[-1][0], self._layer)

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

    def __init__(self, network: Network, pixels: PixelUnits | None) -> None:
        from srelm._serving.sparse_product import SparseProduct  # Only this needs SciPy.

        self._product, self._check_first = SparseProduct(network), pixels
        self._dense_rows = max(1, MAX_PIECE_VALUES // network.n_features)
        self.piece_rows = self.thread_rows = max(1, MAX_PIECE_VALUES // 8 // network.n_outputs)
        if pixels:  # Images are looked at as wholes, so each piece of them is made dense.
            self.piece_rows = self.thread_rows = min(self.piece_rows, self._dense_rows)

    def prepare(self, X: Any) -> Any:
        if self._check_first:
            return to_matrix(X)
        return X.toarray() if isinstance(X, TableRows) else X

    def fill(self, X: Any, out: Array, first_row: int) -> Array:
        if self._check_first:
            self._check_first.check(X, first_row)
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


def _refuse(values: Array, row: int, precision: str, layer: Layer | None = None) -> NoReturn:
    if layer and layer.takes_padding:
        if objection := layer.stages[0].objection(values):
            raise ValueError(f"Row {row} of X {objection}.")
        values = np.nan_to_num(values, posinf=np.inf, neginf=-np.inf)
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
        name_input: Callable[[int], str] | None = None,
    ) -> None:
        precisions = PRECISIONS if network.safe_precision == "float32" else ("float64",)
        self._n_features, self._kind = network.n_features, kind or InputKind()
        pixels, self._columns = None, None
        if ranges and ranges.are_pixels(self._kind, network.layer.is_wide_and_plain):
            pixels = PixelUnits(ranges, network.n_features)
        elif ranges:
            self._columns = ColumnUnits(
                ranges, network.n_features, name_input or self._kind.name_value
            )
        if network.layer.is_wide_and_plain:
            programs: _Programs = _SparsePrograms(network, pixels)
        else:
            programs = _Programs(network, precisions, pixels)
        self._programs = programs
        self._n_threads = n_threads
        self._row_shapes = self._kind.row_shapes(network.n_features)
        self._n_outputs = network.n_outputs
        self._direct_rows = programs.piece_rows
        if n_threads > 1:
            self._direct_rows = min(self._direct_rows, 2 * programs.thread_rows - 1)

    def map(self, finish: Callable[..., Array], X: Any, with_rows: bool = False) -> Array:
        """`finish(outputs)` or `finish(outputs, rows)` by pieces, so that few are ever stored."""
        if type(X) is np.ndarray and (
            (is_ready := X.dtype in KERNEL_DTYPES) or X.dtype.kind == "i"
        ):
            shape = X.shape
            if shape[1:] in self._row_shapes and shape[0] <= self._direct_rows:
                rows = X if len(shape) == 2 else X.reshape(-1, self._n_features)
                rows = rows if is_ready else rows.astype(float)
                if shape[0] >= MIN_CHECKED_ROWS and self._columns:
                    self._columns.check(rows)
                outputs = self._programs.fill(rows, np.empty((shape[0], self._n_outputs)), 0)
                return finish(outputs, rows) if with_rows else finish(outputs)

        X = check_rows(X, self._n_features, self._kind)
        if self._columns:
            self._columns.check(X)
        conclude = finish if with_rows else lambda outputs, _: finish(outputs)
        template = conclude(np.empty((0, self._n_outputs)), np.empty((0, self._n_features)))
        results = np.empty((X.shape[0], *template.shape[1:]), template.dtype)

        def work(span: slice) -> None:
            outputs = np.empty((span.stop - span.start, self._n_outputs))
            piece = self._programs.prepare(X if len(outputs) == len(results) else X[span])
            results[span] = conclude(self._programs.fill(piece, outputs, span.start), piece)

        n_threads = max(1, min(self._n_threads, len(results) // self._programs.thread_rows))
        for_each(work, self._cut(len(results), n_threads), n_threads)
        return results

    def _cut(self, n_rows: int, n_threads: int) -> list[slice]:
        """Pieces of whole tiles, equally many for each thread."""
        piece_rows = self._programs.piece_rows
        n_pieces = n_threads * max(1, math.ceil(n_rows / (n_threads * piece_rows)))
        n_tiles = max(1, math.ceil(n_rows / (n_pieces * TILE_ROWS)))
        return spans(n_rows, min(piece_rows, n_tiles * TILE_ROWS))
