"""Loops over a scan's pixels. On small pictures, NumPy and SciPy take several times as long."""

from libc.stdint cimport uint8_t
from libc.string cimport memset

import numpy as np


def find_paper(const uint8_t[:, ::1] grey not None):
    """For each pixel, the least of the maxima of the four rectangles between it and a corner."""
    cdef Py_ssize_t height = grey.shape[0], width = grey.shape[1], y
    result = np.full((height, width), 255, np.uint8)
    cdef uint8_t[:, ::1] paper = result
    cdef uint8_t[:, ::1] lightest = np.zeros((2, width), np.uint8)  # from the top; from the bottom
    with nogil:
        for y in range(height):
            _add_row(&grey[y, 0], &lightest[0, 0], &paper[y, 0], width)
            _add_row(&grey[height - 1 - y, 0], &lightest[1, 0], &paper[height - 1 - y, 0], width)
    return result


cdef void _add_row(
    const uint8_t *grey, uint8_t *lightest, uint8_t *paper, Py_ssize_t width
) noexcept nogil:
    """Add a row to the columns' maxima, and cap the paper at their running maximum each way."""
    cdef Py_ssize_t x
    cdef uint8_t from_left = 0, from_right = 0
    for x in range(width):
        lightest[x] = max(lightest[x], grey[x])
    for x in range(width):
        from_left = max(from_left, lightest[x])
        paper[x] = min(paper[x], from_left)
    for x in range(width - 1, -1, -1):
        from_right = max(from_right, lightest[x])
        paper[x] = min(paper[x], from_right)


def quantile(const uint8_t[:, :] values not None, double share, double above=-1):
    """np.quantile(values[values > above], share, method="lower"), or 0 if there are none."""
    cdef Py_ssize_t x, y, value, n = 0, seen = 0
    cdef Py_ssize_t[256] counts
    memset(counts, 0, sizeof(counts))
    with nogil:
        for y in range(values.shape[0]):
            for x in range(values.shape[1]):
                counts[values[y, x]] += 1
    for value in range(256):
        counts[value] *= value > above
        n += counts[value]
    for value in range(256):
        seen += counts[value]
        if n and seen > share * (n - 1):
            return value
    return 0
