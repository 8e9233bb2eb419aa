"""Scans of the rows that a model is given, to tell whether they are like those of training.

Rows are a matrix of uint8, float32 or float64. Sums of whole numbers are exact in each of those, so
no result depends on the dtype. Plain buffers keep a lone row quick.
"""

cimport cython
from cpython.buffer cimport (
    PyBUF_STRIDES,
    PyBuffer_IsContiguous,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.math cimport fabs, isnan, sqrt
from libc.stdint cimport int16_t, int32_t, uint8_t, uintptr_t

import numpy as np

ctypedef fused pixel:
    uint8_t
    float
    double

cdef enum:
    N_STATISTICS = 7
    N_CHANNEL_STATISTICS = 3
    MAX_RUN = 32768  # squares of bytes, whose sum fits 32 bits

cdef struct Shape:
    Py_ssize_t height, width, channels

STATISTICS = "spread", "least roughness", "mean roughness", "mean", "border", "corners", "contrast"
CHANNEL_STATISTICS = "spread", "roughness", "mean"


cdef int _open(rows, Py_buffer *view, Py_ssize_t width) except -1:
    """A view of the rows, or of a copy if they are not contiguous and aligned."""
    PyObject_GetBuffer(rows, view, PyBUF_STRIDES)
    if view.ndim != 2 or view.shape[1] != width or view.itemsize not in (1, 4, 8):
        PyBuffer_Release(view)
        raise ValueError(f"rows must be a matrix of {width} columns.")
    if <uintptr_t> view.buf % view.itemsize or not PyBuffer_IsContiguous(view, b"C"):
        PyBuffer_Release(view)
        PyObject_GetBuffer(np.array(rows, order="C"), view, PyBUF_STRIDES)
    return 0


cdef inline double _at(const Py_buffer *view, Py_ssize_t i) noexcept nogil:
    if view.itemsize == 1:
        return (<const uint8_t *> view.buf)[i]
    return (<const float *> view.buf)[i] if view.itemsize == 4 else (<const double *> view.buf)[i]


cdef inline double _sum(
    const pixel *a, const pixel *b, Py_ssize_t b_step, Py_ssize_t n, bint squared
) noexcept nogil:
    """The sum of a[i] - b[i * b_step], or of its squares."""
    cdef double total = 0, d
    cdef double[4] lanes = [0, 0, 0, 0]  # Separate sums need not wait for each other.
    cdef int32_t run
    cdef int16_t step
    cdef Py_ssize_t i, j
    if pixel is uint8_t:
        for j in range(n // MAX_RUN + 1):
            run = 0
            for i in range(j * MAX_RUN, min(n, (j + 1) * MAX_RUN)):
                step = a[i] - b[i * b_step]
                run += step * step if squared else step
            total += run
        return total
    else:
        for i in range(n // 4):
            for j in range(4):
                d = <double> a[4 * i + j] - b[(4 * i + j) * b_step]
                lanes[j] += d * d if squared else d
        for i in range(n - n % 4, n):
            d = <double> a[i] - b[i * b_step]
            total += d * d if squared else d
        return total + lanes[0] + lanes[1] + lanes[2] + lanes[3]


cdef void _measure(const pixel *x, Shape shape, double *out) noexcept nogil:
    cdef Py_ssize_t depth = shape.channels, line = shape.width * depth, n = shape.height * line
    cdef Py_ssize_t c, i, n_pixels = n // depth
    cdef double squares = _sum(x, x, 0, n, True), total = _sum(x, x, 0, n, False)
    cdef double own, rest = total, corners = 0, border, variance, steps, across, down
    # Each channel varies about its own mean, so that one colour all over has no spread.
    for c in range(1, depth):
        own = 0
        for i in range(n_pixels):
            own += <double> x[i * depth + c] - x[0]
        squares, rest = squares - own * own / n_pixels, rest - own
    variance = (squares - rest * rest / n_pixels) / n
    # One long run is quicker than a run for each line. The steps between lines are then taken out.
    across = steps = _sum(x + depth, x, 1, n - depth, True)
    for c in range(depth):
        for i in range(1, shape.height):
            own = <double> x[i * line + c] - x[i * line - depth + c]
            across -= own * own
    across = across / (n - shape.height * depth) if across > 1e-10 * steps else 0
    down = _sum(x + line, x, 1, n - line, True) / max(n - line, 1)
    border = _sum(x, x, 0, line, False) + _sum(x + n - line, x, 0, line, False)
    for c in range(depth):
        corners += <double> x[c] + x[line - depth + c] + x[n - line + c] + x[n - depth + c]
        for i in range(shape.height):
            border += <double> x[i * line + c] + x[i * line + line - depth + c] - 2.0 * x[0]
    out[0] = out[1] = out[2] = out[6] = 0
    out[3] = x[0] + total / n
    out[4] = x[0] + border / (2 * (line + shape.height * depth))
    out[5] = corners / (4 * depth)
    if steps > 0 and variance > 0:
        out[0] = sqrt(variance)
        out[1], out[2] = min(across, down) / (2 * variance), (across + down) / (4 * variance)
        out[6] = (out[4] - out[3]) / out[0]


cdef void _measure_row(
    const Py_buffer *view, Py_ssize_t row, Shape shape, double *out
) noexcept nogil:
    cdef Py_ssize_t start = row * view.shape[1]
    if view.itemsize == 1:
        _measure(<const uint8_t *> view.buf + start, shape, out)
    elif view.itemsize == 4:
        _measure(<const float *> view.buf + start, shape, out)
    else:
        _measure(<const double *> view.buf + start, shape, out)


cdef Shape _shape(height, width, channels) except *:
    if min(height, width, channels) < 1 or height * width * channels > 2**40:
        raise ValueError("A row's sides must be positive, and fit in memory.")
    return Shape(height, width, channels)


def measure(rows, image_shape):
    """Each image's STATISTICS, which docs/serving.md defines. A blank has a spread of exactly 0."""
    cdef Shape shape = _shape(image_shape[0], image_shape[1], image_shape[2])
    cdef Py_buffer view
    cdef Py_ssize_t row
    result = np.empty((len(rows), N_STATISTICS))
    cdef double[:, ::1] out = result
    _open(rows, &view, shape.height * shape.width * shape.channels)
    with nogil:
        for row in range(out.shape[0]):
            _measure_row(&view, row, shape, &out[row, 0])
    PyBuffer_Release(&view)
    return result


cdef class _Finder:
    """A call lists the rows for which `finds` is true."""

    cdef Py_ssize_t width

    def __call__(self, rows):
        cdef Py_buffer view
        cdef Py_ssize_t row = 0
        found = []
        _open(rows, &view, self.width)
        try:
            while row < view.shape[0]:
                with nogil:
                    while row < view.shape[0] and not self.finds(&view, row):
                        row += 1
                if row < view.shape[0]:
                    found.append(row)
                row += 1
        finally:
            PyBuffer_Release(&view)
        return found

    cdef bint finds(self, const Py_buffer *view, Py_ssize_t row) noexcept nogil:
        return False


@cython.final
cdef class Gate(_Finder):
    """Lists the images whose statistics leave `ends`, and the blanks whose mean leaves `blanks`."""

    cdef Shape shape
    cdef double[N_STATISTICS] low, high
    cdef double darkest_blank, lightest_blank

    def __cinit__(self, image_shape, ends, blanks):
        self.shape = _shape(image_shape[0], image_shape[1], image_shape[2])
        self.width = self.shape.height * self.shape.width * self.shape.channels
        self.low = ends[0].tolist()
        self.high = ends[1].tolist()
        self.darkest_blank, self.lightest_blank = (1, 0) if blanks is None else blanks

    cdef bint finds(self, const Py_buffer *view, Py_ssize_t row) noexcept nogil:
        cdef double[N_STATISTICS] found
        cdef Py_ssize_t k
        _measure_row(view, row, self.shape, found)
        if found[0] == 0:
            return not self.darkest_blank <= found[3] <= self.lightest_blank
        for k in range(N_STATISTICS):
            if not self.low[k] <= found[k] <= self.high[k]:
                return True
        return False


cdef void _measure_samples(const pixel *x, Py_ssize_t length, double *out) noexcept nogil:
    """NaN is left out. Sums are from the first sample, so a flat channel has no spread at all."""
    cdef Py_ssize_t t, n = 0
    cdef double first = 0, last = 0, total = 0, steps = 0, deviations = 0, mean
    for t in range(length):
        if not isnan(<double> x[t]):
            if n == 0:
                first = last = x[t]
            total, steps = total + (x[t] - first), steps + fabs(x[t] - last)
            last, n = x[t], n + 1
    mean = total / max(n, 1)
    for t in range(length):
        if not isnan(<double> x[t]):
            deviations += fabs(x[t] - first - mean)
    out[0], out[2] = deviations / max(n, 1), first + mean
    out[1] = steps / deviations if deviations > 0 else 0


cdef void _measure_channel(
    const Py_buffer *view, Py_ssize_t channel, Py_ssize_t length, double *out
) noexcept nogil:
    """Channels are counted through all the rows."""
    if view.itemsize == 1:
        _measure_samples(<const uint8_t *> view.buf + channel * length, length, out)
    elif view.itemsize == 4:
        _measure_samples(<const float *> view.buf + channel * length, length, out)
    else:
        _measure_samples(<const double *> view.buf + channel * length, length, out)


def measure_channels(rows, Py_ssize_t n_channels, Py_ssize_t length):
    """(rows, channels, 3): the CHANNEL_STATISTICS of signals, which docs/serving.md defines."""
    cdef Py_buffer view
    cdef Py_ssize_t channel
    _shape(1, length, n_channels)
    result = np.empty((len(rows) * n_channels, N_CHANNEL_STATISTICS))
    cdef double[:, ::1] out = result
    _open(rows, &view, n_channels * length)
    with nogil:
        for channel in range(out.shape[0]):
            _measure_channel(&view, channel, length, &out[channel, 0])
    PyBuffer_Release(&view)
    return result.reshape(-1, n_channels, N_CHANNEL_STATISTICS)


@cython.final
cdef class ChannelGate(_Finder):
    """Lists the signals with a statistic that leaves `ends`, which is (2, channels, 3)."""

    cdef const double[:, :, ::1] ends
    cdef Py_ssize_t length

    def __cinit__(self, const double[:, :, ::1] ends not None, Py_ssize_t length):
        if ends.shape[0] != 2 or ends.shape[2] != N_CHANNEL_STATISTICS:
            raise ValueError("Each statistic of each channel needs two ends.")
        _shape(1, length, ends.shape[1])
        self.ends, self.length, self.width = ends, length, ends.shape[1] * length

    cdef bint finds(self, const Py_buffer *view, Py_ssize_t row) noexcept nogil:
        cdef double[N_CHANNEL_STATISTICS] found
        cdef Py_ssize_t c, k, n_channels = self.ends.shape[1]
        for c in range(n_channels):
            _measure_channel(view, row * n_channels + c, self.length, found)
            for k in range(N_CHANNEL_STATISTICS):
                if not self.ends[0, c, k] <= found[k] <= self.ends[1, c, k]:
                    return True
        return False


cdef (double, double) _extremes(const pixel *x, Py_ssize_t n) noexcept nogil:
    cdef pixel[16] least, most  # Separate lanes need not wait for each other.
    cdef pixel low = x[0], high = x[0]
    cdef Py_ssize_t i, j
    for j in range(16):
        least[j] = most[j] = x[0]
    for i in range(n // 16):
        for j in range(16):
            least[j], most[j] = min(least[j], x[16 * i + j]), max(most[j], x[16 * i + j])
    for i in range(n - n % 16, n):
        low, high = min(low, x[i]), max(high, x[i])
    for j in range(16):
        low, high = min(low, least[j]), max(high, most[j])
    return low, high


@cython.final
cdef class Sieve(_Finder):
    """Lists the rows whose least and greatest values fall in one of some windows.

    A window is (from, to) for the least value, and then (from, to) for the greatest.
    """

    cdef const double[:, ::1] windows

    def __cinit__(self, const double[:, ::1] windows not None, Py_ssize_t width):
        if windows.shape[1] != 4 or width < 1:
            raise ValueError("A window has four ends, and a row at least one value.")
        self.windows, self.width = windows, width

    cdef bint finds(self, const Py_buffer *view, Py_ssize_t row) noexcept nogil:
        cdef double low, high
        cdef const double *window
        cdef Py_ssize_t k, start = row * self.width
        if view.itemsize == 1:
            low, high = _extremes(<const uint8_t *> view.buf + start, self.width)
        elif view.itemsize == 4:
            low, high = _extremes(<const float *> view.buf + start, self.width)
        else:
            low, high = _extremes(<const double *> view.buf + start, self.width)
        for k in range(self.windows.shape[0]):
            window = &self.windows[k, 0]
            if window[0] <= low <= window[1] and window[2] <= high <= window[3]:
                return True
        return False


def count_outside(rows, const double[:, ::1] ends not None):
    """How many rows have a value outside its column's range. `ends` is (2, columns)."""
    cdef Py_buffer view
    cdef Py_ssize_t row, column, count = 0, width = ends.shape[1]
    if ends.shape[0] != 2:
        raise ValueError("ends must have two rows.")
    _open(rows, &view, width)
    for row in range(view.shape[0]):
        for column in range(width):
            if not ends[0, column] <= _at(&view, row * width + column) <= ends[1, column]:
                count += 1
                break
    PyBuffer_Release(&view)
    return count
