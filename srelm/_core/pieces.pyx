"""Cut a strip of ink along seams, and measure and draw the pieces between them.

A seam has a column for each row, and passes to the left of that pixel.
"""

from libc.math cimport ceil, fabs, floor, sqrt
from libc.stdint cimport int32_t, int64_t, uint8_t
from libc.stdlib cimport llabs
from libc.string cimport memset

import numpy as np

cdef enum:
    SIDE = 28
    BOX = 20
    MAX_SIDE = 16384  # of a strip, so that no cost overflows
    MAX_BEND = 1024

cdef float BLUR = 1.15  # A pixel of ink spreads at least this far in the drawing.
cdef float BOLDNESS = 0.9  # the mean of a drawing's ink, weighted by itself, before it saturates
cdef double DEVIATION = 5.6  # pixels, of an upright drawing's ink along its longer side


def sweep(const uint8_t[:, ::1] ink not None, int leftward, int rightward):
    """For each place, the cost of the cheapest seam from the top, and its column one row up.

    Parting two neighbouring pixels costs the lesser of their ink. A step sideways also costs
    `leftward` or `rightward`. Both results have the shape (height, width + 1).
    """
    cdef Py_ssize_t height = ink.shape[0], width = ink.shape[1], x, y
    cdef int32_t cost
    if max(height, width) > MAX_SIDE or not (0 <= leftward < MAX_BEND > rightward >= 0):
        raise ValueError("The strip is too large, or a cost is out of range.")
    results = np.zeros((2, height, width + 1), np.int32)
    cdef int32_t[:, ::1] costs = results[0], origins = results[1]
    with nogil:
        for y in range(height):
            for x in range(width + 1):
                costs[y, x], origins[y, x] = costs[y - 1, x] if y else 0, x
            for x in range(width if y else 0):
                cost = costs[y, x] + rightward + min(ink[y - 1, x], ink[y, x])
                if cost < costs[y, x + 1]:
                    costs[y, x + 1], origins[y, x + 1] = cost, origins[y, x]
            for x in range(width - 1 if y else -1, -1, -1):
                cost = costs[y, x + 1] + leftward + min(ink[y - 1, x], ink[y, x])
                if cost < costs[y, x]:
                    costs[y, x], origins[y, x] = cost, origins[y, x + 1]
            for x in range(1, width):
                costs[y, x] += min(ink[y, x - 1], ink[y, x])
    return results[0], results[1]


def add_seams(
    const int32_t[:, ::1] known not None,
    const int64_t[::1] anchors not None,
    const int32_t[:, ::1] ups not None,
    const int32_t[:, ::1] downs not None,
    const int32_t[:, ::1] ink_to_left not None,
    int64_t tolerance,
    Py_ssize_t limit,
):
    """The known seams and, up to `limit` in all, those through each anchor in turn that are new.

    A seam is new if more than `tolerance` of ink lies between it and each earlier one. Anchors are
    flat indices. `ups` and `downs` have each place's column in the row above and the row below.
    """
    cdef Py_ssize_t height = ups.shape[0], n_places = ups.shape[1], n = known.shape[0], a, k, y, row
    cdef int64_t between
    if not (np.shape(ups) == np.shape(downs) == np.shape(ink_to_left) and known.shape[1] == height):
        raise ValueError("The shapes do not agree.")
    for columns in map(np.asarray, [known, ups, downs]):
        _check_indices(columns, n_places)
    _check_indices(anchors, height * n_places)
    result = np.empty((max(n, min(limit, n + anchors.shape[0])), height), np.int32)
    result[:n] = known
    cdef int32_t[:, ::1] seams = result, lefts = np.empty_like(result)
    cdef int64_t[::1] totals = np.zeros(len(result), np.int64)
    with nogil:
        for k in range(n):
            totals[k] = _ink_to_left(ink_to_left, &seams[k, 0], &lefts[k, 0])
        for a in range(anchors.shape[0]):
            if n == seams.shape[0]:
                break
            row = anchors[a] // n_places
            seams[n, row] = anchors[a] % n_places
            for y in range(row, 0, -1):
                seams[n, y - 1] = ups[y, seams[n, y]]
            for y in range(row, height - 1):
                seams[n, y + 1] = downs[y, seams[n, y]]
            totals[n] = _ink_to_left(ink_to_left, &seams[n, 0], &lefts[n, 0])
            for k in range(n):
                if llabs(totals[k] - totals[n]) <= tolerance:
                    between = 0
                    for y in range(height):
                        between += llabs(lefts[k, y] - lefts[n, y])
                    if between <= tolerance:
                        break
            else:
                n += 1
    return result[:n]


cdef int64_t _ink_to_left(
    const int32_t[:, ::1] table, const int32_t *seam, int32_t *by_row
) noexcept nogil:
    cdef int64_t total = 0
    cdef Py_ssize_t y
    for y in range(table.shape[0]):
        by_row[y] = table[y, seam[y]]
        total += by_row[y]
    return total


cdef _check_indices(indices, Py_ssize_t stop):
    values = np.asarray(indices)
    if values.size and not (0 <= values.min() and values.max() < stop):
        raise ValueError("An index is out of range.")


cdef struct Shape:
    int top, bottom, left, right  # of the ink that is at least a quarter as dark as the peak
    int peak
    double mass, y, x, yy, xy, xx  # the centre, and the second moments about it


cdef struct Placement:
    # A pixel goes to the row down + y_scale y, and the column across + x_scale x + shear y.
    float down, across, y_scale, x_scale, shear


def draw_pieces(
    const uint8_t[:, ::1] ink not None,
    const int32_t[:, ::1] seams not None,
    const int64_t[:, ::1] ends not None,
    bint upright,
):
    """For each pair of seams in `ends`: the ink between them in 28 x 28 bytes, and its shape.

    The centre of mass is in the middle. As in MNIST, the longer side has 20 pixels, unless the
    drawings are `upright`. Then the ink's moments give the size, the slant is sheared away, and the
    ratio of width to height becomes its square root. Hands differ less in that form.

    A shape is top, bottom, left, right, peak, mass, y, x, yy, xy, xx, or zeros if there is no ink.
    """
    cdef Py_ssize_t n = ends.shape[0], i
    if seams.shape[1] != ink.shape[0] or ends.shape[1] != 2 or not ink.size:
        raise ValueError("The shapes do not agree.")
    _check_indices(seams, ink.shape[1] + 1)
    _check_indices(ends, seams.shape[0])
    results = np.zeros((n, SIDE * SIDE), np.uint8), np.zeros((n, 11))
    cdef uint8_t[:, ::1] pictures = results[0]
    cdef double[:, ::1] out = results[1]
    cdef const int32_t *starts
    cdef const int32_t *stops
    cdef Shape s
    with nogil:
        for i in range(n):
            starts, stops = &seams[ends[i, 0], 0], &seams[ends[i, 1], 0]
            s = _measure(ink, starts, stops)
            if s.peak:
                _draw(ink, starts, stops, s, _upright(s) if upright else _boxed(s), &pictures[i, 0])
                out[i, 0], out[i, 1], out[i, 2], out[i, 3] = s.top, s.bottom, s.left, s.right
                out[i, 4], out[i, 5], out[i, 6], out[i, 7] = s.peak, s.mass, s.y, s.x
                out[i, 8], out[i, 9], out[i, 10] = s.yy, s.xy, s.xx
    return results


cdef Shape _measure(
    const uint8_t[:, ::1] ink, const int32_t *starts, const int32_t *stops
) noexcept nogil:
    cdef Shape s
    cdef int x, y, first, last
    cdef int64_t total, moment, square
    cdef uint8_t peak = 0
    cdef const uint8_t *row
    memset(&s, 0, sizeof(s))
    for y in range(ink.shape[0]):
        row, total, moment, square = &ink[y, 0], 0, 0, 0
        for x in range(starts[y], stops[y]):
            peak = max(peak, row[x])
            total += row[x]
            moment += row[x] * x
            square += <int64_t>(row[x] * x) * x
        s.mass += total
        s.y += total * y
        s.x += moment
        s.yy += total * y * y
        s.xy += moment * y
        s.xx += square
    if not peak:
        return s
    s.y, s.x = s.y / s.mass, s.x / s.mass
    s.yy, s.xx = s.yy / s.mass - s.y * s.y, s.xx / s.mass - s.x * s.x
    s.xy = s.xy / s.mass - s.x * s.y
    s.peak, s.top, s.left = peak, ink.shape[0], ink.shape[1]
    for y in range(ink.shape[0]):
        row, first, last = &ink[y, 0], starts[y], stops[y]
        while first < last and 4 * row[first] < peak:
            first += 1
        while first < last and 4 * row[last - 1] < peak:
            last -= 1
        if first < last:
            s.top, s.bottom = min(s.top, y), y + 1
            s.left, s.right = min(s.left, first), max(s.right, last)
    return s


cdef inline float _offset(double centre, int start, int stop, float scale) noexcept nogil:
    """Where pixel 0 goes, for the centre to be in the middle and the whole to stay inside."""
    cdef double offset = max(SIDE / 2. - scale * centre, 0.5 - scale * start)
    return min(offset, SIDE - 1.5 - scale * (stop - 1))


cdef Placement _boxed(Shape s) noexcept nogil:
    cdef float scale = <float>BOX / max(s.bottom - s.top, s.right - s.left)
    cdef float down = _offset(s.y, s.top, s.bottom, scale)
    return Placement(down, _offset(s.x, s.left, s.right, scale), scale, scale, 0)


cdef Placement _upright(Shape s) noexcept nogil:
    cdef double slant = max(-1., min(1., s.xy / (s.yy + 0.25)))
    cdef double high = sqrt(s.yy + 0.25)
    cdef double wide = sqrt(s.xx - 2 * slant * s.xy + slant * slant * s.yy + 0.25)
    cdef double size = DEVIATION / sqrt(max(high, wide))
    cdef double y_scale = size / sqrt(high), x_scale = size / sqrt(wide), middle = (SIDE - 1) / 2.
    cdef double across = middle - x_scale * (s.x - slant * s.y)
    return Placement(middle - y_scale * s.y, across, y_scale, x_scale, -x_scale * slant)


cdef void _draw(
    const uint8_t[:, ::1] ink,
    const int32_t *starts,
    const int32_t *stops,
    Shape s,
    Placement p,
    uint8_t *out,
) noexcept nogil:
    """Spread each pixel under a triangle, along its row and then down the drawing."""
    cdef float reach = max(BLUR, p.x_scale), y_reach = max(BLUR, p.y_scale), at, weight, gain
    cdef float[SIDE * SIDE] drawing
    cdef float[SIDE] line, totals, squares
    cdef double total = 0, square = 0
    cdef int x, y, j, k
    memset(drawing, 0, sizeof(drawing))
    for y in range(s.top, s.bottom):
        memset(line, 0, sizeof(line))
        for x in range(max(s.left, starts[y]), min(s.right, stops[y])):
            if ink[y, x]:
                at = p.across + p.shear * y + p.x_scale * x
                for j in range(max(0, <int>(at - reach + 1)), min(SIDE, <int>(at + reach + 1))):
                    line[j] += ink[y, x] * (reach - <float>fabs(j - at))
        at = p.down + p.y_scale * y
        for k in range(max(0, <int>ceil(at - y_reach)), min(SIDE, <int>floor(at + y_reach) + 1)):
            weight = y_reach - <float>fabs(k - at)
            for j in range(SIDE):
                drawing[k * SIDE + j] += weight * line[j]
    memset(totals, 0, sizeof(totals))
    memset(squares, 0, sizeof(squares))
    for k in range(SIDE):
        for j in range(SIDE):
            totals[j] += drawing[k * SIDE + j]
            squares[j] += drawing[k * SIDE + j] * drawing[k * SIDE + j]
    for j in range(SIDE):
        total, square = total + totals[j], square + squares[j]
    gain = 255 * BOLDNESS * total / square if square else 0
    for k in range(SIDE * SIDE):
        out[k] = <uint8_t>min(255, <int>(gain * drawing[k] + <float>0.5))
