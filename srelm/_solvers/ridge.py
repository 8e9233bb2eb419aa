"""The ridge problem over a pool of nodes, held as statistics or, if that is smaller, as rows.

    minimise  sum_i w_i ||y_i - coef h_i - intercept||^2 + alpha ||coef||^2

With an intercept, H and Y below are centred on their means; without one, the means count as zero.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cache, cached_property, partial
from typing import NamedTuple

import numpy as np
from scipy.linalg import get_blas_funcs

from srelm._compute import linalg
from srelm._compute.threads import for_each, spans
from srelm._core import blas
from srelm._core.gather import gather_rows
from srelm._core.sensitivity import magnitudes, sensitivities
from srelm._data.overflow import check_overflow
from srelm._data.task import Task
from srelm._statistics.sums import Statistics
from srelm._typing import Array

# Above this many nodes, a pool with fewer rows than nodes is never put into one Gram matrix.
MAX_WIDE_GRAM = 4096

# Times the floor of float32, from which its rounding moves a solution by under 1%.
MIN_COARSE_ALPHA = 30


class Readout(NamedTuple):
    coef: Array  # (n_outputs, n_nodes)
    intercept: Array  # (n_outputs,)
    alpha: float  # above the one asked for, if that left the system singular


class Ridge(ABC):
    n_threads: int
    n_rows: int
    weight: float  # of all rows
    mean_h: Array  # (n_nodes,)
    mean_y: Array  # (n_outputs,)
    mean_magnitudes: Array  # (n_nodes,) the mean of |H|, not centred
    cross: Array  # (n_outputs, n_nodes) Y'H
    diagonal: Array  # (n_nodes,) of H'H
    floor: float  # the alpha below which rounding in H'H outweighs it

    @property
    def n_nodes(self) -> int:
        return len(self.mean_h)

    @property
    def max_gram(self) -> int:
        """The most nodes for which `gram` is worth its memory."""
        return self.n_nodes

    @property
    @abstractmethod
    def n_bytes(self) -> int:
        """About how much memory it holds."""

    def search_dtype(self, alpha: float) -> type:
        """The arithmetic that is enough to compare and to rank models at this alpha."""
        return np.float64

    @abstractmethod
    def gram(self, nodes: Array, dtype: type = np.float64) -> Array:
        """H'H of these nodes, as the lower triangle of a new matrix."""

    def solve(self, alpha: float, nodes: Array) -> Readout:
        """The readout of these nodes that is served."""
        return self.solver(nodes, is_final=True)(alpha)

    def solver(self, nodes: Array, is_final: bool = False) -> Callable[[float], Readout]:
        """The readout for any alpha, with the work that alphas can share done once."""
        return self._primal(partial(self.gram, nodes), nodes, is_final)

    def prefix_solver(self, nodes: Array, sizes: Array) -> Callable[[float], list[Readout]]:
        """For any alpha, the readouts of the first few of these nodes, from one factorisation."""
        nodes = nodes[: sizes.max()]
        gram = cache(partial(self.gram, nodes))

        def solve(alpha: float) -> list[Readout]:
            C, alpha = self._factor(lambda dtype: gram(dtype).copy(), alpha)
            z = self.cross.take(nodes, axis=1).astype(C.dtype)
            linalg.divide(z, C, self.n_threads, transpose=True)
            coefs = [z[:, :size].copy() for size in sizes]
            for coef, size in zip(coefs, sizes, strict=True):
                linalg.divide(coef, C[:size, :size], self.n_threads)
            return [self._readout(coef, alpha, nodes[: coef.shape[1]]) for coef in coefs]

        return solve

    def has_sensitivities(self, alpha: float) -> bool:
        return alpha in self._sensitivities

    def sensitivities(self, alpha: float, coef: Array | None = None) -> Array:
        """Eq. 13 for the whole pool. Whoever has the pool's `coef` at hand saves it a solve."""
        if alpha not in self._sensitivities:
            if coef is None:
                coef = self.solver(np.arange(self.n_nodes))(alpha).coef
            self._sensitivities[alpha] = sensitivities(self.mean_magnitudes, coef.astype(float))
        return self._sensitivities[alpha]

    @cached_property
    def _sensitivities(self) -> dict[float, Array]:
        return {}

    def factor(self, alpha: float, nodes: Array) -> Array:
        """The Cholesky factor of H'H + alpha I."""
        return self._factor(partial(self.gram, nodes), alpha)[0]

    def inverse(self, alpha: float, nodes: Array) -> Callable[[Array], Array]:
        """The function from B to B (H'H + alpha I)^-1, for these nodes."""
        return partial(_solve_with, self.factor(alpha, nodes))

    def _factor(self, gram: Callable[[type], Array], alpha: float) -> tuple[Array, float]:
        matrix = partial(gram, self.search_dtype(alpha))
        return self._regularised(matrix, alpha, lambda A: linalg.factorise(A, self.n_threads))

    def _primal(
        self, gram: Callable[[type], Array], nodes: Array, is_final: bool
    ) -> Callable[[float], Readout]:
        cross = self.cross[:, nodes]
        return lambda alpha: self._readout(*self._solve(gram, cross, alpha, is_final), nodes)

    def _solve(
        self, matrix: Callable[[type], Array], B: Array, alpha: float, is_final: bool
    ) -> tuple[Array, float]:
        dtype = np.float64 if is_final else self.search_dtype(alpha)
        method = linalg.solve_by_dposv if is_final else linalg.solve
        solution: Array = np.empty(B.shape, dtype)

        def attempt(A: Array) -> bool:
            solution[:] = B
            return method(A, solution, self.n_threads)

        alpha = self._regularised(partial(matrix, dtype), alpha, attempt)[1]
        return solution.astype(float, copy=False), alpha

    def _regularised(
        self, matrix: Callable[[], Array], alpha: float, attempt: Callable[[Array], bool]
    ) -> tuple[Array, float]:
        """Raise alpha until `attempt` succeeds. A failure destroys the matrix, so it is remade."""
        while np.isfinite(alpha):
            A = matrix()
            np.fill_diagonal(A, A.diagonal() + alpha)
            if attempt(A):
                return A, alpha
            del A
            alpha = max(10 * alpha, self.floor)
        raise ValueError("The statistics hold NaN or infinity: no alpha gives a solution.")

    def _readout(self, coef: Array, alpha: float, nodes: Array) -> Readout:
        return Readout(coef, self.mean_y - coef @ self.mean_h[nodes], alpha)


class GramRidge(Ridge):
    """The problem as statistics: primal, for any number of rows."""

    def __init__(self, sums: Statistics, task: Task, fit_intercept: bool, n_threads: int) -> None:
        self.n_threads, self._sums = n_threads, sums
        self.n_rows = sums.n_rows * task.examples_per_row
        units, weight = sums.units, sums.totals[0]
        self.weight = weight
        shift_h, shift_y = sums.cross[0] * units.step / weight, sums.totals[1:] / weight
        mean_h, mean_y = units.origin + shift_h, units.target_origin + shift_y
        cross = sums.cross[1:] * units.step - weight * np.outer(shift_y, shift_h)
        # H'H = step U'U step - minus minus' + plus plus'
        self._minus, self._plus = np.sqrt(weight) * shift_h, np.zeros_like(mean_h)
        if not fit_intercept:
            cross += weight * np.outer(mean_y, mean_h)
            self._plus = np.sqrt(weight) * mean_h
            mean_h, mean_y = np.zeros_like(mean_h), np.zeros_like(mean_y)
        self.mean_h, self.mean_y = mean_h, mean_y[task.outputs]
        self.cross = cross[task.outputs]
        self.mean_magnitudes = sums.magnitudes / weight
        stored = sums.gram.diagonal() * units.step**2
        self.diagonal = np.maximum(stored - self._minus**2, 0) + self._plus**2
        self.floor = _floor(np.abs(stored) + self._plus**2, units.precision)
        self._coarse_alpha = MIN_COARSE_ALPHA * _floor(self.diagonal, "float32")

    @property
    def n_bytes(self) -> int:
        return self._sums.gram.nbytes

    @cached_property
    def _symmetric(self) -> Array:
        return self._sums.symmetric_gram(self.n_threads)

    def search_dtype(self, alpha: float) -> type:
        # The sums are no finer than float32 already, and it halves the time and memory.
        is_coarse = self._sums.units.precision != "float64" and alpha >= self._coarse_alpha
        return np.float32 if is_coarse else np.float64

    def gram(self, nodes: Array, dtype: type = np.float64) -> Array:
        ascending = bool((np.diff(nodes) > 0).all())  # Then only the lower triangle is read.
        pool = self._sums.gram if ascending else self._symmetric
        terms = self._sums.units.step[nodes], self._minus[nodes], self._plus[nodes]
        gram: Array = np.zeros((len(nodes), len(nodes)), dtype)
        for_each(
            lambda rows: gather_rows(pool, nodes, *terms, gram, rows.start, rows.stop),
            spans(len(nodes), 256),
            self.n_threads,
        )
        return gram


class RowRidge(Ridge):
    """The problem as H and Y themselves: primal or dual, whichever is smaller."""

    def __init__(
        self, H: Array, Y: Array, weights: Array, fit_intercept: bool, n_threads: int
    ) -> None:
        self.n_threads, self._H, self._rows = n_threads, H, np.flatnonzero(weights)
        self._Y, self._weights, self._fit_intercept = Y, weights, fit_intercept
        self._whole: RowRidge | None = None
        self.n_rows, self.weight = len(self._rows), weights.sum()
        shares = weights / weights.sum()
        self.mean_h = shares @ H if fit_intercept else np.zeros(H.shape[1])
        self.mean_y = shares @ Y if fit_intercept else np.zeros(Y.shape[1])
        self.mean_magnitudes = magnitudes(H, shares)
        self._roots = np.sqrt(weights[self._rows])[:, None]
        self._targets = np.ascontiguousarray(((Y[self._rows] - self.mean_y) * self._roots).T)
        self.cross, self.diagonal = np.empty((Y.shape[1], H.shape[1])), np.empty(H.shape[1])

        def summarise(span: slice) -> None:
            block = self._columns(np.arange(span.start, span.stop))
            self.cross[:, span] = self._targets @ block
            self.diagonal[span] = np.einsum("ij,ij->j", block, block)

        for_each(summarise, spans(H.shape[1], 512), n_threads)
        check_overflow(self.diagonal, self.cross)
        self.floor = _floor(self.diagonal, "float64")

    def without(self, held: Array) -> "RowRidge":
        """The problem of the other rows, which shares this one's H and the work of its H H'."""
        weights = self._weights.copy()
        weights[held] = 0
        part = RowRidge(self._H, self._Y, weights, self._fit_intercept, self.n_threads)
        part._whole = self
        return part

    @property
    def n_bytes(self) -> int:
        return self._H.nbytes + 8 * self.n_rows**2

    @property
    def max_gram(self) -> int:
        return min(self.n_nodes, max(self.n_rows, MAX_WIDE_GRAM))

    def _columns(self, nodes: Array) -> Array:
        """These nodes' centred and weighted outputs."""
        block = self._H.take(nodes, axis=1)
        if self.n_rows < len(block):
            block = block[self._rows]
        block -= self.mean_h[nodes]
        block *= self._roots
        return block

    def gram(self, nodes: Array, dtype: type = np.float64) -> Array:
        gram: Array = np.zeros((len(nodes), len(nodes)), dtype)
        linalg.add_gram(gram, self._columns(nodes), self.n_threads)
        return gram

    def solver(self, nodes: Array, is_final: bool = False) -> Callable[[float], Readout]:
        if len(nodes) <= self.n_rows:
            return self._primal(self.gram(nodes).astype, nodes, is_final)

        kernel = self._pool_kernel if len(nodes) == self.n_nodes else self._kernel(nodes)

        def solve_dual(alpha: float) -> Readout:
            duals, alpha = self._solve(kernel.astype, self._targets, alpha, is_final)
            loads = np.zeros((len(duals), len(self._H)))
            loads[:, self._rows] = duals * self._roots.T
            coef = linalg.multiply(loads, self._H, self.n_threads)[:, nodes]
            coef -= np.outer(loads.sum(axis=1), self.mean_h[nodes])
            return self._readout(coef, alpha, nodes)

        return solve_dual

    def inverse(self, alpha: float, nodes: Array) -> Callable[[Array], Array]:
        if len(nodes) <= self.n_rows:
            return super().inverse(alpha, nodes)
        # Woodbury: (H'H + alpha I)^-1 = (I - H' (H H' + alpha I)^-1 H) / alpha.
        H, (C, alpha) = self._columns(nodes), self._factor(self._kernel(nodes).astype, alpha)
        return lambda B: (B - _solve_with(C, B @ H.T) @ H) / alpha

    def _kernel(self, nodes: Array) -> Array:
        """H H' of these nodes."""
        kernel = np.zeros((self.n_rows, self.n_rows))
        for span in spans(len(nodes), 2048):
            linalg.add_gram(kernel, self._columns(nodes[span]), self.n_threads, of_rows=True)
        linalg.mirror(kernel, self.n_threads)
        return kernel

    @cached_property
    def _pool_kernel(self) -> Array:
        if self._whole is None:
            return self._kernel(np.arange(self.n_nodes))
        rows = np.searchsorted(self._whole._rows, self._rows)
        kernel = self._whole._pool_kernel[np.ix_(rows, rows)]
        if self._fit_intercept:
            # Centred anew, with u the unit vector of the weights' roots: (I - uu') K (I - uu'),
            # which is K - u p' - p u' for p = K u - u (u'K u) / 2.
            unit = self._roots / np.linalg.norm(self._roots)
            p = kernel @ unit
            p -= unit * (unit.T @ p) / 2
            blas.gemm(np.hstack([unit, p]), np.hstack([p, unit]), kernel, -1, 1, False, True)
        return kernel


class Imitation(Ridge):
    """Another problem's rows, with the outputs of a readout of all its nodes for their targets."""

    def __init__(self, ridge: Ridge, coef: Array, alpha: float) -> None:
        """`alpha` is that which it will be solved with."""
        for name in Ridge.__annotations__:
            setattr(self, name, getattr(ridge, name))
        self._ridge, gram = ridge, ridge.gram(np.arange(ridge.n_nodes), ridge.search_dtype(alpha))
        scale = np.abs(coef).max() or 1.0  # which keeps it within float32's range
        symm = get_blas_funcs("symm", [gram])
        self.cross = np.ascontiguousarray(symm(1, gram.T, coef.T / scale).T, float) * scale

    @property
    def n_bytes(self) -> int:
        return self._ridge.n_bytes

    def search_dtype(self, alpha: float) -> type:
        return self._ridge.search_dtype(alpha)

    def gram(self, nodes: Array, dtype: type = np.float64) -> Array:
        return self._ridge.gram(nodes, dtype)


def _solve_with(C: Array, B: Array) -> Array:
    """B (C C')^-1, for a B of few rows."""
    scale = np.abs(B).max() or 1.0  # which keeps it within float32's range
    solution = np.array(B / scale, C.dtype, order="C")
    linalg.divide(solution, C, n_threads=1, transpose=True)
    linalg.divide(solution, C, n_threads=1)
    return solution * np.float64(scale)


def _floor(diagonal: Array, precision: str) -> float:
    """About the norm of the rounding error in a Gram matrix. Products of bytes have none."""
    trace = float(diagonal.sum()) or 1.0
    floor = 4 * float(np.finfo(np.float64).eps) * trace
    if precision == "float32":
        floor += 4 * float(np.finfo(np.float32).eps) * trace / len(diagonal) ** 0.5
    return floor
