"""Forward selection: a Cholesky factorisation that pivots on the fall in the ridge objective."""

from cython cimport floating
from libc.math cimport sqrt
from libc.stdint cimport int64_t
from scipy.linalg.cython_blas cimport dgemv, sgemv

import numpy as np


cdef inline void _swap(floating *a, floating *b) noexcept nogil:
    a[0], b[0] = b[0], a[0]


cdef Py_ssize_t _best_node(
    const double[:, ::1] cross, const double[::1] diagonal, const double[::1] costs, double least,
    Py_ssize_t first, double[::1] gains,
) noexcept nogil:
    """The node from `first` on with the largest ||cross_j||^2 / diagonal_j / costs_j, or -1."""
    cdef Py_ssize_t i, o, best = -1, n = diagonal.shape[0]
    cdef double best_gain = -1
    for i in range(first, n):
        gains[i] = 0
    for o in range(cross.shape[0]):
        for i in range(first, n):
            gains[i] += cross[o, i] * cross[o, i]
    for i in range(first, n):
        if diagonal[i] > least and gains[i] > best_gain * diagonal[i] * costs[i]:
            best, best_gain = i, gains[i] / (diagonal[i] * costs[i])
    return best


cdef void _extract(
    floating[:, ::1] A, Py_ssize_t j, Py_ssize_t p, floating *column
) noexcept nogil:
    """Copy out node p's entries below the diagonal as if p stood at j, and move node j to p."""
    cdef Py_ssize_t i
    column[p] = A[p, j]
    for i in range(j + 1, p):
        column[i] = A[p, i]
        A[p, i] = A[i, j]
    for i in range(p + 1, A.shape[0]):
        column[i] = A[i, p]
        A[i, p] = A[i, j]


cdef void _eliminate(floating[:, ::1] panel, Py_ssize_t t, Py_ssize_t j) noexcept nogil:
    """Subtract the panel's first t columns' contribution from its next column, below row j."""
    cdef int n = <int>panel.shape[1], n_below = n - <int>j - 1, n_done = <int>t, unit = 1
    cdef floating one = 1, minus_one = -1
    if n_below == 0 or n_done == 0:
        return
    cdef floating *below = &panel[0, j + 1]
    cdef floating *row = &panel[0, j]
    cdef floating *column = &panel[t, j + 1]
    if floating is float:
        sgemv(b"N", &n_below, &n_done, &minus_one, below, &n, row, &n, &one, column, &unit)
    else:
        dgemv(b"N", &n_below, &n_done, &minus_one, below, &n, row, &n, &one, column, &unit)


def select_panel(
    floating[:, ::1] A,
    double[:, ::1] cross,
    double[::1] diagonal,
    double[::1] costs,
    int64_t[::1] order,
    Py_ssize_t start,
    Py_ssize_t stop,
    double least,
):
    """Choose the nodes for places `start` to `stop`, and return their columns of the factor.

    Parameters
    ----------
    A : (n, n)
        In its strict lower triangle: the factor so far left of column `start`, and the Schur
        complement from there on. It is only permuted: the caller applies the panel to it.
    cross : (n_outputs, n)
        The residual of Y'H. The column of each chosen node becomes its row of z = C^-1 H'Y.
    diagonal : (n,)
        The residual diagonal of H'H + alpha I.
    costs : (n,)
        What each node's gain is divided by.
    order : (n,)
        The node at each place.
    least : float
        A node whose diagonal has fallen to this is rounding noise, and contributes nothing.

    Returns
    -------
    panel : (stop - start, n)
        Row t is column `start + t` of the factor.
    """
    cdef Py_ssize_t n = A.shape[0], i, j, o, p, t
    if not (A.shape[1] == cross.shape[1] == len(diagonal) == len(costs) == len(order) == n):
        raise ValueError("The system's arrays do not match.")
    if not 0 <= start < stop <= n:
        raise ValueError("The panel lies outside the system.")
    result = np.zeros((stop - start, n), np.float32 if floating is float else np.float64)
    cdef floating[:, ::1] panel = result
    cdef double[::1] gains = np.empty(n)
    cdef floating *column
    cdef double pivot, z

    with nogil:
        for j in range(start, stop):
            column = &panel[j - start, 0]
            p = _best_node(cross, diagonal, costs, least, j, gains)
            if p < 0:
                column[j] = 1
                for o in range(cross.shape[0]):
                    cross[o, j] = 0
                continue

            _extract(A, j, p, column)
            for i in range(start):
                _swap[floating](&A[j, i], &A[p, i])
            for t in range(j - start):
                _swap[floating](&panel[t, j], &panel[t, p])
            for o in range(cross.shape[0]):
                _swap[double](&cross[o, j], &cross[o, p])
            _swap[double](&diagonal[j], &diagonal[p])
            _swap[double](&costs[j], &costs[p])
            order[j], order[p] = order[p], order[j]

            _eliminate(panel, j - start, j)
            pivot = sqrt(diagonal[j])
            column[j] = <floating>pivot
            for i in range(j + 1, n):
                column[i] /= <floating>pivot
                diagonal[i] -= <double>column[i] * column[i]
            for o in range(cross.shape[0]):
                z = cross[o, j] / pivot
                cross[o, j] = z
                for i in range(j + 1, n):
                    cross[o, i] -= z * column[i]
    return result
