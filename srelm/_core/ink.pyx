"""Passes over a scan's bytes, which in a small one take NumPy and SciPy several times as long."""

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


def label_blots(const uint8_t[:, ::1] ink not None, uint8_t above):
    """Find the groups of pixels over `above` that touch by sides or corners.

    Returns each pixel's group, counted from 1 or else 0; each group's sum; and its box as
    [[top, bottom], [left, right]].
    """
    cdef Py_ssize_t height = ink.shape[0], width = ink.shape[1]
    cdef Py_ssize_t row, column, y, x, v, start, stop, bottom, left, right, mass, n_waiting
    cdef int label = 0
    result, masses, boxes = np.zeros((height, width), np.intc), [], []
    cdef int[:, ::1] labels = result
    # Runs along a row are filled whole. A pixel is labelled as it starts to wait, so it waits once.
    cdef Py_ssize_t[:, ::1] waiting = np.empty((height * width, 2), np.intp)
    for row in range(height):
        for column in range(width):
            if ink[row, column] <= above or labels[row, column]:
                continue
            label += 1
            bottom, left, right, mass = row, column, column, 0
            labels[row, column], waiting[0, 0], waiting[0, 1], n_waiting = label, row, column, 1
            while n_waiting:
                n_waiting -= 1
                y, start = waiting[n_waiting, 0], waiting[n_waiting, 1]
                stop = start + 1
                while start > 0 and ink[y, start - 1] > above and not labels[y, start - 1]:
                    start -= 1
                while stop < width and ink[y, stop] > above and not labels[y, stop]:
                    stop += 1
                for x in range(start, stop):
                    labels[y, x] = label
                    mass += ink[y, x]
                bottom, left, right = max(bottom, y), min(left, start), max(right, stop)
                for v in range(y - 1 if y else 1, min(height, y + 2), 2):
                    x = max(0, start - 1)
                    while x < min(width, stop + 1):
                        if ink[v, x] > above and not labels[v, x]:
                            labels[v, x], waiting[n_waiting, 0], waiting[n_waiting, 1] = label, v, x
                            n_waiting += 1
                            while x + 1 < width and ink[v, x + 1] > above and not labels[v, x + 1]:
                                x += 1
                        x += 1
            masses.append(mass)
            boxes += [row, bottom + 1, left, right]
    return result, np.array(masses, float), np.array(boxes, np.intp).reshape(-1, 2, 2)
