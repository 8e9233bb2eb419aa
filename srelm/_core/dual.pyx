"""One sweep of dual coordinate descent over sparse rows (Hsieh and others, 2008), for all outputs.

    minimise  sum_i w_i loss(y_i, W' x_i) + alpha ||W||^2,   where W = sum_i x_i a_i'

Under squared error, the best a_i given the others moves by (y_i - W' x_i - r_i a_i) / (||x_i||^2 +
r_i), for r_i = alpha / w_i. The squared hinge is the same, with y_i a_i held to at least zero.
"""

from libc.stdint cimport int64_t

import numpy as np


def sweep(
    const double[::1] values,
    const int64_t[::1] columns,
    const int64_t[::1] starts,
    const int64_t[::1] order,
    const double[:, ::1] Y,
    const double[::1] ridges,
    bint is_hinge,
    double[:, ::1] duals,
    double[:, ::1] W,
):
    """Visit these rows of a CSR matrix, and return what their steps gained in the dual."""
    cdef Py_ssize_t n_rows = Y.shape[0], n = Y.shape[1], i, k, o, row, n_moved
    cdef double gain = 0, value, curvature, step
    cdef double *weights
    _check(values, columns, starts, order, n_rows, W.shape[0])
    if not (duals.shape[0] == ridges.shape[0] == n_rows and duals.shape[1] == W.shape[1] == n > 0):
        raise ValueError("Y, the ridges, the duals and W must have matching shapes.")
    cdef double[::1] steps_array = np.empty(n)
    cdef int64_t[::1] moved = np.empty(n, np.int64)
    cdef double *steps = &steps_array[0]
    with nogil:
        for i in range(order.shape[0]):
            row = order[i]
            curvature = ridges[row]
            for o in range(n):
                steps[o] = Y[row, o] - ridges[row] * duals[row, o]
            for k in range(starts[row], starts[row + 1]):
                value, weights = values[k], &W[columns[k], 0]
                curvature += value * value
                for o in range(n):
                    steps[o] -= value * weights[o]
            n_moved = 0
            for o in range(n):
                step = steps[o] / curvature
                if is_hinge and Y[row, o] * (duals[row, o] + step) < 0:
                    step = -duals[row, o]
                if step != 0:  # Under the hinge, few of a row's outputs are near their margin.
                    gain += step * (2 * steps[o] - curvature * step)
                    duals[row, o] += step
                    steps[o], moved[n_moved] = step, o
                    n_moved += 1
            for k in range(starts[row], starts[row + 1]):
                value, weights = values[k], &W[columns[k], 0]
                for o in range(n_moved):
                    weights[moved[o]] += value * steps[moved[o]]
    return gain


cdef _check(values, columns, starts, order, Py_ssize_t n_rows, Py_ssize_t n_columns):
    if len(starts) != n_rows + 1 or len(values) != len(columns):
        raise ValueError("Each row needs a start, and each value a column.")
    for indices, end in ((columns, n_columns), (starts, len(values) + 1), (order, n_rows)):
        if len(indices) and np.asarray(indices).view(np.uint64).max() >= end:
            raise ValueError("An index lies outside its matrix.")
