"""Resample images along a mesh, and thicken or thin their strokes."""

from libc.stdint cimport uint8_t

import numpy as np

ctypedef fused pixel_t:
    uint8_t
    double


def warp(
    const pixel_t[:, :, :, ::1] images,
    const float[:, :, :, ::1] meshes,
    const double[::1] strokes,
    pixel_t[:, :, :, ::1] out,
):
    """Fill `out` by bilinear interpolation. Beyond an image, its edge goes on.

    `meshes` is (n_images, n_knots, n_knots, 2). Its knots lie evenly over the output from corner to
    corner, and each holds the (row, column) that it reads. Each pixel then moves by its image's
    share in `strokes` towards the greatest of itself and its four neighbours or, if that is
    negative, the least. Bytes are rounded.
    """
    cdef Py_ssize_t n = images.shape[0], height = images.shape[1], width = images.shape[2]
    cdef Py_ssize_t depth = images.shape[3], n_knots = meshes.shape[1], i, c
    if np.shape(out) != np.shape(images) or height * width * depth == 0:
        raise ValueError("The output must have the images' shape, which cannot be empty.")
    if np.shape(meshes) != (n, n_knots, n_knots, 2) or n_knots < 2 or strokes.shape[0] != n:
        raise ValueError("Each image needs a stroke, and a square mesh of 2 x 2 or more.")
    if (height + 2) * (width + 2) >= 2**24:
        raise ValueError("The images are too large to distort.")
    cdef const float[:, ::1] down = _hats(height, n_knots), across = _hats(width, n_knots)
    cdef float[:, :, ::1] places = np.empty((2, height, width), np.float32)
    # One channel before and after, each in a frame that repeats its edge.
    cdef double[:, :, ::1] framed = np.zeros((2, height + 2, width + 2))
    cdef double *source = &framed[0, 0, 0]
    cdef double *warped = &framed[1, 0, 0]
    with nogil:
        for i in range(n):
            _place(&meshes[i, 0, 0, 0], down, across, height - 1, &places[0, 0, 0])
            _place(&meshes[i, 0, 0, 1], down, across, width - 1, &places[1, 0, 0])
            for c in range(depth):
                _load(&images[i, 0, 0, c], height, width, depth, source)
                _sample(source, &places[0, 0, 0], &places[1, 0, 0], height, width, warped)
                _restroke(warped, strokes[i], height, width, depth, source, &out[i, 0, 0, c])


cdef _hats(Py_ssize_t size, Py_ssize_t n_knots):
    """Each knot's weight at each pixel along a side."""
    distances = np.linspace(0, n_knots - 1, size) - np.arange(n_knots)[:, None]
    return np.maximum(1 - np.abs(distances), 0).astype(np.float32)


cdef void _place(
    const float *mesh, const float[:, ::1] down, const float[:, ::1] across, float last, float *out
) noexcept nogil:
    """One coordinate of where each pixel reads, from 0 to `last`."""
    cdef Py_ssize_t n_knots = down.shape[0], width = across.shape[1], row, j, k, x
    cdef const float *hat
    cdef float knot
    for row in range(down.shape[1]):
        for x in range(width):
            out[x] = 0
        for k in range(n_knots):
            knot, hat = 0, &across[k, 0]
            for j in range(n_knots):
                knot += down[j, row] * mesh[2 * (j * n_knots + k)]
            for x in range(width):
                out[x] += knot * hat[x]
        for x in range(width):
            out[x] = min(last, max(<float>0, out[x]))  # NaN becomes 0.
        out += width


cdef void _load(
    const pixel_t *image, Py_ssize_t height, Py_ssize_t width, Py_ssize_t depth, double *out
) noexcept nogil:
    cdef Py_ssize_t row, x
    for row in range(height):
        for x in range(width):
            out[(row + 1) * (width + 2) + x + 1] = image[(row * width + x) * depth]
    _fill_frame(out, height, width)


cdef void _fill_frame(double *framed, Py_ssize_t height, Py_ssize_t width) noexcept nogil:
    cdef Py_ssize_t stride = width + 2, k
    for k in range(1, height + 1):
        framed[k * stride] = framed[k * stride + 1]
        framed[k * stride + width + 1] = framed[k * stride + width]
    for k in range(stride):
        framed[k] = framed[stride + k]
        framed[(height + 1) * stride + k] = framed[height * stride + k]


cdef void _sample(
    const double *source,
    const float *rows,
    const float *columns,
    Py_ssize_t height,
    Py_ssize_t width,
    double *out,
) noexcept nogil:
    cdef Py_ssize_t stride = width + 2, row, x, top, left
    cdef double upper, lower, u
    cdef const double *p
    for row in range(height):
        for x in range(width):
            top, left = <Py_ssize_t>rows[x], <Py_ssize_t>columns[x]
            p = source + (top + 1) * stride + left + 1
            upper = p[0]
            if upper != p[1] or upper != p[stride] or upper != p[stride + 1]:  # Most is blank.
                u = columns[x] - left
                upper += u * (p[1] - upper)
                lower = p[stride] + u * (p[stride + 1] - p[stride])
                upper += (rows[x] - top) * (lower - upper)
            out[(row + 1) * stride + x + 1] = upper
        rows, columns = rows + width, columns + width
    _fill_frame(out, height, width)


cdef void _restroke(
    const double *framed,
    double amount,
    Py_ssize_t height,
    Py_ssize_t width,
    Py_ssize_t depth,
    double *scratch,
    pixel_t *out,
) noexcept nogil:
    cdef Py_ssize_t stride = width + 2, row, k
    cdef double sign = -1 if amount < 0 else 1, own, most
    for k in range(stride, (height + 1) * stride):
        own = sign * framed[k]
        most = max(own, sign * framed[k - 1], sign * framed[k + 1])
        most = max(most, sign * framed[k - stride], sign * framed[k + stride])
        own = framed[k] + amount * (most - own)
        if pixel_t is uint8_t:
            own = min(255.0, max(0.0, own)) + 0.5
        scratch[k] = own
    for row in range(height):
        for k in range(width):
            out[(row * width + k) * depth] = <pixel_t>scratch[(row + 1) * stride + k + 1]
