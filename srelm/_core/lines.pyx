"""Trace, measure and erase nearly level lines in a picture. Transpose it for upright ones.

A line's pixel in column x is in the row round(level + slope x), with halves rounded up. All that
lies outside a picture counts as 0.
"""

from libc.math cimport fabs, floor, sqrt
from libc.stdint cimport uint8_t

import numpy as np


cdef inline uint8_t pixel(const uint8_t[:, :] picture, Py_ssize_t y, Py_ssize_t x) noexcept nogil:
    # A negative index is too large once it is unsigned.
    if <size_t>y < <size_t>picture.shape[0] and <size_t>x < <size_t>picture.shape[1]:
        return picture[y, x]
    return 0


cdef inline Py_ssize_t row_at(double level, double slope, Py_ssize_t x) noexcept nogil:
    return <Py_ssize_t>floor(level + slope * x + 0.5)


cdef check(const uint8_t[:, :] picture, Py_ssize_t start, Py_ssize_t stop, double y, double slope):
    if not (0 <= start < stop <= picture.shape[1] and fabs(y) < 1e9 and fabs(slope) < 1e3):
        raise ValueError("The line does not lie in the picture.")


def longest_run(
    const uint8_t[:, :] mask not None, const int[:, ::1] paths not None, Py_ssize_t min_length
):
    """The first of the longest runs with mask[row + paths[path, x], x] set for start <= x < stop.

    Returns (start, stop, row, path), or None if no run has `min_length` pixels. Each path must
    only rise, or only fall.
    """
    cdef Py_ssize_t height = mask.shape[0], last = mask.shape[1] - 1, needed = min_length
    cdef Py_ssize_t path, row, x, start
    cdef (Py_ssize_t, Py_ssize_t, Py_ssize_t, Py_ssize_t) best = (0, 0, 0, -1)
    cdef const int *drop
    if paths.shape[1] != last + 1 or last < 0 or min_length < 1:
        raise ValueError("The paths must span the mask, and a run must have a length.")
    with nogil:
        for path in range(paths.shape[0]):
            drop = &paths[path, 0]
            for row in range(-max(drop[0], drop[last]), height - min(drop[0], drop[last])):
                start = 0
                while start <= last + 1 - needed:
                    # Test the shortest run that would do from its far end, to skip on a miss.
                    x = start + needed - 1
                    while x >= start and pixel(mask, row + drop[x], x):
                        x -= 1
                    if x < start:
                        x = start + needed
                        while x <= last and pixel(mask, row + drop[x], x):
                            x += 1
                        best, needed = (start, x, row, path), x - start + 1
                    start = x + 1
    return None if best[3] < 0 else best


def rises(
    const uint8_t[:, :] mask not None, Py_ssize_t start, Py_ssize_t stop, double level, double slope
):
    """For each pixel of a line, the length of the run that goes up from it at a right angle."""
    cdef Py_ssize_t x, y, k
    check(mask, start, stop, level, slope)
    result = np.empty(stop - start, np.intp)
    cdef Py_ssize_t[::1] lengths = result
    with nogil:
        for x in range(start, stop):
            y, k = row_at(level, slope, x), 0
            while pixel(mask, y - k, row_at(x, slope, k)):
                k += 1
            lengths[x - start] = k
    return result


def fit_line(
    const uint8_t[:, :] mask not None,
    Py_ssize_t start,
    Py_ssize_t stop,
    double level,
    double slope,
    double min_bare,
):
    """Fit a line to the middles of the vertical runs, or sections, that a rough line crosses.

    The usual section is the one at the quantile `min_bare` by length. Only those within a pixel of
    it count, since the others hold strokes too. Returns the level, the slope, the sections' mean
    length and their middles' root-mean-square distance from the line; or None if they are under
    three, or under the share `min_bare` of the columns.
    """
    cdef Py_ssize_t x, y, top, bottom, usual = 0, seen = 0, n_inked = 0
    cdef double v, n = 0, su = 0, sv = 0, suu = 0, suv = 0, svv = 0, thickness = 0
    check(mask, start, stop, level, slope)
    cdef int[::1] scratch = np.zeros(2 * stop + mask.shape[0] + 1, np.intc)
    cdef int *tops = &scratch[0]
    cdef int *lengths = tops + stop
    cdef int *counts = lengths + stop
    with nogil:
        for x in range(start, stop):
            y = row_at(level, slope, x)
            if pixel(mask, y, x):
                top, bottom = y, y + 1
                while pixel(mask, top - 1, x):
                    top -= 1
                while pixel(mask, bottom, x):
                    bottom += 1
                tops[x], lengths[x] = top, bottom - top
                counts[bottom - top] += 1
                n_inked += 1
        while seen < n_inked and seen <= min_bare * n_inked:
            usual += 1
            seen += counts[usual]
        for x in range(start, stop):
            if lengths[x] and usual - 1 <= lengths[x] <= usual + 1:
                v = tops[x] + (lengths[x] - 1) / 2.0
                n, su, sv, thickness = n + 1, su + x, sv + v, thickness + lengths[x]
                suu, suv, svv = suu + <double>x * x, suv + x * v, svv + v * v
    if n < max(3, min_bare * (stop - start)):
        return None
    suu, suv, svv = suu - su * su / n, suv - su * sv / n, svv - sv * sv / n
    slope = suv / suu
    return (sv - slope * su) / n, slope, thickness / n, sqrt(max(0, svv - slope * suv) / n)


def clear_band(
    uint8_t[:, :] mask not None,
    Py_ssize_t start,
    Py_ssize_t stop,
    double level,
    double slope,
    int half,
):
    """Zero a line's pixels, and those up to `half` above and below them."""
    cdef Py_ssize_t x, y, middle
    check(mask, start, stop, level, slope)
    with nogil:
        for x in range(start, stop):
            middle = row_at(level, slope, x)
            for y in range(max(0, middle - half), min(mask.shape[0], middle + half + 1)):
                mask[y, x] = 0


def erase_band(
    uint8_t[:, :] ink not None,
    Py_ssize_t start,
    Py_ssize_t stop,
    double level,
    double slope,
    int half,
    double min_bare,
    double darker,
):
    """Cap each column of the band that `clear_band` would zero at the darker of its two ends.

    The ends are paper where the line is bare, and ink where a stroke touches it. Pixels are left
    alone if they are above `darker` times the quantile `min_bare` of the columns' peaks.
    """
    cdef Py_ssize_t x, y, middle, usual = 0, seen
    cdef uint8_t peak, cap
    cdef Py_ssize_t[256] counts = [0] * 256
    check(ink, start, stop, level, slope)
    with nogil:
        for x in range(start, stop):
            middle, peak = row_at(level, slope, x), 0
            for y in range(max(0, middle - half), min(ink.shape[0], middle + half + 1)):
                peak = max(peak, ink[y, x])
            counts[peak] += 1
        seen = counts[0]
        while usual < 255 and seen <= min_bare * (stop - start):
            usual += 1
            seen += counts[usual]
        for x in range(start, stop):
            middle = row_at(level, slope, x)
            cap = max(pixel(ink, middle - half, x), pixel(ink, middle + half, x))
            for y in range(max(0, middle - half), min(ink.shape[0], middle + half + 1)):
                if ink[y, x] <= darker * usual:
                    ink[y, x] = min(ink[y, x], cap)
