"""Scores of outputs against targets, summed over weighted rows. Higher is better."""

import numpy as np


cpdef enum Measure:
    SQUARED_ERROR  # negated, and averaged over the outputs
    SIGNS  # the share of outputs that have their target's sign
    ARG_MAX  # whether the first largest output has a positive target


cdef inline double _score(
    Measure measure, const double *outputs, const double *targets, Py_ssize_t n_outputs
) noexcept nogil:
    cdef double total = 0
    cdef Py_ssize_t o, best = 0
    if measure == ARG_MAX:
        for o in range(1, n_outputs):
            if outputs[o] > outputs[best]:
                best = o
        return targets[best] > 0
    if measure == SIGNS:
        for o in range(n_outputs):
            total += (outputs[o] > 0) == (targets[o] > 0)
    else:
        for o in range(n_outputs):
            total -= (outputs[o] - targets[o]) * (outputs[o] - targets[o])
    return total / n_outputs


def score(
    Measure measure, const double[:, ::1] outputs, const double[:, ::1] Y, const double[::1] weights
):
    """The score of one model, whose `outputs` have the shape of Y."""
    cdef Py_ssize_t i, n_rows = Y.shape[0], n_outputs = Y.shape[1]
    cdef double total = 0
    if not (outputs.shape[0] == weights.shape[0] == n_rows and outputs.shape[1] == n_outputs > 0):
        raise ValueError("The outputs, targets and weights do not match.")
    with nogil:
        for i in range(n_rows):
            total += weights[i] * _score(measure, &outputs[i, 0], &Y[i, 0], n_outputs)
    return total


def score_prefixes(
    Measure measure,
    const double[::1] start,
    const double[:, ::1] Q,
    const double[:, ::1] z,
    const double[:, ::1] Y,
    const double[::1] weights,
):
    """The score of every model `start + Q[:, :k] @ z[:k]`, at index k - 1, by a running sum."""
    cdef Py_ssize_t i, j, o, n_rows = Y.shape[0], n_outputs = Y.shape[1], n_nodes = z.shape[0]
    if not (
        Q.shape[0] == weights.shape[0] == n_rows
        and Q.shape[1] == n_nodes
        and start.shape[0] == z.shape[1] == n_outputs > 0
    ):
        raise ValueError("The factors, targets and weights do not match.")
    result = np.zeros(n_nodes)
    cdef double[::1] totals = result, outputs = np.empty(n_outputs)
    cdef double q
    with nogil:
        for i in range(n_rows):
            for o in range(n_outputs):
                outputs[o] = start[o]
            for j in range(n_nodes):
                q = Q[i, j]
                for o in range(n_outputs):
                    outputs[o] += q * z[j, o]
                totals[j] += weights[i] * _score(measure, &outputs[0], &Y[i, 0], n_outputs)
    return result
