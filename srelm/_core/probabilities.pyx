"""From a network's outputs to probabilities, in one call so that a lone row pays little.

Rounding can turn a narrow win into a tie. Both functions keep the winner ahead by the last bit, so
that probabilities always agree with `predict`.
"""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_FORMAT,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.float cimport DBL_EPSILON
from libc.math cimport exp
from libc.string cimport strcmp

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


cdef _apply(row_function function, outputs, const double[::1] sharpness):
    # A plain buffer: a typed memoryview would add half a microsecond to every call.
    cdef Py_buffer view
    cdef Py_ssize_t row, n = sharpness.shape[0]
    PyObject_GetBuffer(outputs, &view, PyBUF_C_CONTIGUOUS | PyBUF_FORMAT | PyBUF_WRITABLE)
    try:
        if view.ndim != 2 or view.shape[1] != n or n == 0 or strcmp(view.format, b"d"):
            raise ValueError("outputs must be a float64 matrix with a column for each sharpness.")
        with nogil:
            for row in range(view.shape[0]):
                function(<double *> view.buf + row * n, &sharpness[0], n)
    finally:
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
