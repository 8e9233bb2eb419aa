"""The paper's eq. 13: R_j = mean_i |H[i, j]| * ||beta_j||.

The mean is gathered chunk by chunk beside the other statistics, so H is never needed whole.
"""

from cython cimport floating
from libc.math cimport fabs, hypot

import numpy as np


def magnitudes(const floating[:, ::1] H, const double[::1] weights):
    """sum_i weights[i] |H[i, j]|, for each node j."""
    if weights.shape[0] != H.shape[0]:
        raise ValueError("H needs one weight for each row.")
    result = np.zeros(H.shape[1])
    cdef double[::1] sums = result
    cdef double weight
    cdef Py_ssize_t i, j
    with nogil:
        for i in range(H.shape[0]):
            weight = weights[i]
            for j in range(H.shape[1]):
                sums[j] += weight * fabs(H[i, j])
    return result


def sensitivities(const double[::1] mean_magnitudes, const double[:, :] coef):
    """R for each node, where beta_j is column j of `coef`."""
    if coef.shape[1] != mean_magnitudes.shape[0]:
        raise ValueError("coef needs one column for each node.")
    result = np.empty(coef.shape[1])
    cdef double[::1] R = result
    cdef double norm
    cdef Py_ssize_t j, output
    with nogil:
        for j in range(coef.shape[1]):
            norm = 0
            for output in range(coef.shape[0]):
                norm = hypot(norm, coef[output, j])
            R[j] = mean_magnitudes[j] * norm
    return result
