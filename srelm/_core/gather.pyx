"""The Gram matrix of some nodes, read out of the pool's statistics in one pass."""

from cython cimport floating
from libc.stdint cimport int64_t


def gather_rows(
    const double[:, ::1] gram,
    const int64_t[::1] nodes,
    const double[::1] step,
    const double[::1] minus,
    const double[::1] plus,
    floating[:, ::1] out,
    Py_ssize_t start,
    Py_ssize_t stop,
):
    """Fill these rows of the lower triangle of `out` with

    gram[nodes[i], nodes[j]] step[i] step[j] - minus[i] minus[j] + plus[i] plus[j]
    """
    cdef Py_ssize_t i, j, n = nodes.shape[0]
    cdef const double *row
    cdef double step_i, minus_i, plus_i
    if not (out.shape[0] == out.shape[1] == step.shape[0] == minus.shape[0] == plus.shape[0] == n):
        raise ValueError("The arrays do not match the nodes.")
    if not 0 <= start <= stop <= n:
        raise ValueError("The rows lie outside the matrix.")
    for i in range(stop):
        if not 0 <= nodes[i] < min(gram.shape[0], gram.shape[1]):
            raise ValueError("A node lies outside the pool.")
    with nogil:
        for i in range(start, stop):
            row = &gram[nodes[i], 0]
            step_i, minus_i, plus_i = step[i], minus[i], plus[i]
            for j in range(i + 1):
                out[i, j] = <floating>(
                    row[nodes[j]] * step_i * step[j] - minus_i * minus[j] + plus_i * plus[j]
                )
