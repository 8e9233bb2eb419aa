"""Dense linear algebra in tiles, on srelm's own threads.

While a fit runs, BLAS is held to one thread and the tiles are shared out instead. That keeps
OpenBLAS's idle threads from spinning against the kernels, lets Ctrl-C in between tiles, and stays
far below order 16,000, from which its threaded `dsyrk` and `dposv` crash the process.

Symmetric matrices are lower triangles; what lies above the diagonal is scratch.
"""

import itertools

import numpy as np

from srelm._compute.blas_threads import threaded_blas
from srelm._compute.threads import for_each, spans
from srelm._core import blas
from srelm._typing import Array

# The orders at which one call of dposv gains from threads, and is still safe and brief.
THREADED_DPOSV = range(768, 8192 + 1)
CHOLESKY_PANEL = 512


def tiles(order: int) -> list[slice]:
    """Spans long enough for BLAS's full rate, and the same on any number of threads."""
    return spans(order, min(1024, max(256, -(-order // 192) * 48)))


def multiply(A: Array, B: Array, n_threads: int, transpose_b: bool = False) -> Array:
    """A B, or A B'."""
    result = np.empty((len(A), B.shape[not transpose_b]), A.dtype)

    def fill(tile: tuple[slice, slice]) -> None:
        right = B[tile[1]] if transpose_b else B[:, tile[1]]
        blas.gemm(A[tile[0]], right, result[tile], transpose_b=transpose_b)

    for_each(fill, itertools.product(tiles(len(A)), tiles(result.shape[1])), n_threads)
    return result


def add_gram(
    gram: Array,
    A: Array,
    n_threads: int,
    factor: float = 1,
    of_rows: bool = False,
    without: slice = slice(0, 0),
) -> None:
    """Add `factor` times A'A, or AA', to `gram`, multiplying in A's own precision.

    `gram[without, without]` is left as it is.
    """

    def add_tile(tile: tuple[slice, slice]) -> None:
        left, right = (A[span] if of_rows else A[:, span] for span in tile)
        in_place = A.dtype == gram.dtype
        product = gram[tile] if in_place else np.zeros(gram[tile].shape, A.dtype)
        alpha = factor if in_place else 1
        if tile[0] == tile[1]:
            blas.syrk(left, product, alpha, 1, not of_rows)
        else:
            blas.gemm(left, right, product, alpha, 1, not of_rows, of_rows)
        if not in_place:
            gram[tile] += product if factor == 1 else product * np.float64(factor)

    # The half-size tiles on the diagonal come last, where they even out the threads' loads.
    before, within, after = (
        [slice(first + tile.start, first + tile.stop) for tile in tiles(stop - first)]
        for first, stop in itertools.pairwise([0, without.start, without.stop, len(gram)])
    )
    sides = before + within + after
    below = [(rows, columns) for i, rows in enumerate(sides) for columns in sides[:i]]
    wanted = [tile for tile in below if tile[0] not in within or tile[1] not in within]
    for_each(add_tile, wanted + [(side, side) for side in before + after], n_threads)


def mirror(A: Array, n_threads: int) -> None:
    """Copy the lower triangle over the upper."""

    def mirror_strip(rows: slice) -> None:
        A[: rows.start, rows] = A[rows, : rows.start].T
        A[rows, rows] = np.tril(A[rows, rows]) + np.tril(A[rows, rows], -1).T

    for_each(mirror_strip, spans(len(A), 64), n_threads)


def divide(B: Array, C: Array, n_threads: int, transpose: bool = False) -> None:
    """Replace B by B C^-1, or B C^-T, for a lower triangular C."""
    for_each(lambda rows: blas.trsm(C, B[rows], transpose), spans(len(B), 384), n_threads)


def factorise(A: Array, n_threads: int) -> bool:
    """Replace A by its Cholesky factor, and say whether it has one."""
    for panel in spans(len(A), CHOLESKY_PANEL):
        if not blas.potrf(A[panel, panel]):
            return False
        rest = slice(panel.stop, None)
        divide(A[rest, panel], A[panel, panel], n_threads, transpose=True)
        add_gram(A[rest, rest], A[rest, panel], n_threads, factor=-1, of_rows=True)
    return bool(np.isfinite(A.diagonal()).all())  # LAPACK reports success on NaN.


def solve(A: Array, B: Array, n_threads: int) -> bool:
    """Replace B by B A^-1, destroying A, and say whether A was positive definite."""
    if len(A) < THREADED_DPOSV.start and A.dtype == np.float64:
        return blas.posv(A, B) and bool(np.isfinite(B).all())
    if not factorise(A, n_threads):
        return False
    divide(B, A, n_threads, transpose=True)
    divide(B, A, n_threads)
    return bool(np.isfinite(B).all())


def solve_by_dposv(A: Array, B: Array, n_threads: int) -> bool:
    """`solve` as one LAPACK call on BLAS's own threads, at the orders where that is safe.

    It is for a fit's last system alone: on a busy machine, BLAS's threads are far slower.
    """
    if len(A) not in THREADED_DPOSV:
        return solve(A, B, n_threads)
    with threaded_blas(n_threads):
        return blas.posv(A, B) and bool(np.isfinite(B).all())
