"""Turn outputs into probabilities or verdicts, in one call to keep a single row quick.

Rounding can turn a narrow win into a tie. Both functions keep the winner ahead by the last bit, so
that probabilities always agree with `predict`.
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_FORMAT,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.float cimport DBL_EPSILON
from libc.math cimport INFINITY, exp, fabs
from libc.stdint cimport int64_t
from libc.string cimport strcmp

import numpy as np

ctypedef void (*row_function)(double *, const double *, Py_ssize_t) noexcept nogil


cdef void _softmax(double *y, const double *sharpness, Py_ssize_t n) noexcept nogil:
    cdef double best = y[0], total = 0
    cdef Py_ssize_t o
    for o in range(1, n):
        best = max(best, y[o])
    for o in range(n):
        y[o] = 1 if y[o] == best else min(exp((y[o] - best) * sharpness[o]), 1 - 2 * DBL_EPSILON)
        total += y[o]
    for o in range(n):
        y[o] /= total


cdef void _sigmoid(double *y, const double *sharpness, Py_ssize_t n) noexcept nogil:
    cdef double p
    cdef Py_ssize_t o
    for o in range(n):
        p = 1 / (1 + exp(-y[o] * sharpness[o]))
        y[o] = max(p, (1 + DBL_EPSILON) / 2) if y[o] > 0 else p


cdef int _open_outputs(outputs, Py_buffer *view, Py_ssize_t n) except -1:
    # A plain buffer: a typed memoryview would add half a microsecond to every call.
    PyObject_GetBuffer(outputs, view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | PyBUF_WRITABLE)
    if view.ndim != 2 or view.shape[1] != n or n == 0 or strcmp(view.format, b"d"):
        PyBuffer_Release(view)
        raise ValueError("outputs must be a float64 matrix with a column for each sharpness.")
    return 0


cdef _apply(row_function function, outputs, const double[::1] sharpness):
    cdef Py_buffer view
    cdef Py_ssize_t row, n = sharpness.shape[0]
    _open_outputs(outputs, &view, n)
    with nogil:
        for row in range(view.shape[0]):
            function(<double *> view.buf + row * n, &sharpness[0], n)
    PyBuffer_Release(&view)
    return outputs


cdef class Link:
    """The functions of `sharpness * outputs`. Each overwrites its argument, and returns it."""

    cdef const double[::1] sharpness

    def __cinit__(self, const double[::1] sharpness not None):
        self.sharpness = sharpness

    def softmax(self, outputs):
        return _apply(_softmax, outputs, self.sharpness)

    def sigmoid(self, outputs):
        return _apply(_sigmoid, outputs, self.sharpness)


cdef struct Verdict:
    int64_t winner
    double confidence
    char accepted


_VERDICT = np.dtype([("winner", "i8"), ("confidence", "f8"), ("accepted", "?")], align=True)
_empty = np.empty


@cython.final
cdef class Judge:
    """Finds each row's winner and its confidence, the sigmoid of these logits:

        outputs decided by their signs   min(sharpness * |output|)
        classes that compete             sharpness * (best - second)
        the same, given two cutoffs      that, or 2 sharpness * min(best - low, high - second)

    With cutoffs the smaller logit counts. It is negative if no class claims the row, or two do.
    A `gate` lists the rows that are unlike training's, and those have a confidence of 0.
    """

    cdef const double[::1] sharpness
    cdef bint compete
    cdef double low, high, threshold
    cdef object gate

    def __cinit__(
        self, const double[::1] sharpness not None, bint compete, cutoffs, threshold, gate=None
    ):
        if sharpness.shape[0] < 1 + compete:
            raise ValueError("There are too few outputs to judge.")
        self.sharpness, self.compete, self.threshold = sharpness, compete, threshold
        self.low, self.high = (-INFINITY, INFINITY) if cutoffs is None else cutoffs
        self.gate = gate

    def __call__(self, outputs, rows=None):
        cdef Py_buffer view, out
        cdef Py_ssize_t row, n = self.sharpness.shape[0]
        _open_outputs(outputs, &view, n)
        try:
            verdicts = _empty(view.shape[0], _VERDICT)
            PyObject_GetBuffer(verdicts, &out, PyBUF_WRITABLE)
            with nogil:
                for row in range(view.shape[0]):
                    self.judge(<double *> view.buf + row * n, n, <Verdict *> out.buf + row)
            PyBuffer_Release(&out)
        finally:
            PyBuffer_Release(&view)
        if self.gate is not None and (strangers := self.gate(rows)):
            verdicts["confidence"][strangers] = 0
            verdicts["accepted"][strangers] = self.threshold < 0
        return verdicts

    cdef inline void judge(self, const double *y, Py_ssize_t n, Verdict *verdict) noexcept nogil:
        cdef double best = y[0], second = -INFINITY, logit = INFINITY
        cdef Py_ssize_t o, winner = 0
        if self.compete:
            for o in range(1, n):
                winner = o if y[o] > best else winner
                second, best = max(second, min(best, y[o])), max(best, y[o])
            logit = min(best - second, 2 * (best - self.low), 2 * (self.high - second))
            logit *= self.sharpness[0]
        else:
            winner = y[0] > 0
            for o in range(n):
                logit = min(logit, self.sharpness[o] * fabs(y[o]))
        verdict.winner, verdict.confidence = winner, 1 / (1 + exp(-logit))
        verdict.accepted = verdict.confidence > self.threshold
