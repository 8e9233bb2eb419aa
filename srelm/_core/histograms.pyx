"""The two loops of growing a tree: sums over each bin of each column, and the best cut of those."""

from libc.stdint cimport int32_t, int64_t


def add_rows(
    const int32_t[::1] bins,
    const int64_t[::1] starts,
    const int64_t[::1] rows,
    const double[:, ::1] values,
    double[:, ::1] sums,
):
    """Add each of these rows' pair of values to `sums`, in every bin that it lists.

    Row i lists bins[starts[i] : starts[i + 1]], as in a CSR matrix.
    """
    cdef Py_ssize_t i, k, row
    cdef double first, second
    cdef double *pair
    cdef bint is_sound = True
    if values.shape[1] != 2 or sums.shape[1] != 2 or starts.shape[0] != values.shape[0] + 1:
        raise ValueError("Each row needs a start and two values, and each bin two sums.")
    with nogil:
        for i in range(rows.shape[0]):
            row = rows[i]
            is_sound = 0 <= row < values.shape[0] and 0 <= starts[row]
            is_sound = is_sound and starts[row + 1] <= bins.shape[0]
            if not is_sound:
                break
            first, second = values[row, 0], values[row, 1]
            for k in range(starts[row], starts[row + 1]):
                if <size_t>bins[k] < <size_t>sums.shape[0]:
                    pair = &sums[bins[k], 0]
                    pair[0] += first
                    pair[1] += second
    if not is_sound:
        raise ValueError("A row lies outside the matrix.")


def best_cut(
    const double[:, ::1] sums,
    const int64_t[:, ::1] columns,
    double gradient,
    double curvature,
    double penalty,
    double min_curvature,
):
    """The gain of the best cut, its row of `columns`, and the last bin on its lower side.

    `sums` holds each bin's gradient and curvature, whose totals are given. A row of `columns` is
    (first bin, unlisted bin, end): the unlisted one has whatever the others lack of the totals.
    The gain is G_low^2 / (C_low + penalty) + G_high^2 / (C_high + penalty) - G^2 / (C + penalty).
    """
    cdef double best = 0, gain, g, c, whole = gradient * gradient / (curvature + penalty)
    cdef Py_ssize_t j, b, step, stop, best_column = -1, best_bin = -1
    if sums.shape[1] != 2 or columns.shape[1] != 3:
        raise ValueError("Each bin needs two sums, and each column three bins.")
    for j in range(columns.shape[0]):
        if not 0 <= columns[j, 0] <= columns[j, 1] < columns[j, 2] <= sums.shape[0]:
            raise ValueError("A column's bins lie outside the sums.")
    with nogil:
        for j in range(columns.shape[0]):
            stop = columns[j, 1]
            # Scan from each end towards the unlisted bin, so that its own sums are never needed.
            for step in range(-1, 2, 2):
                b, g, c = columns[j, 0] if step > 0 else columns[j, 2] - 1, 0, 0
                while b != stop:
                    g, c = g + sums[b, 0], c + sums[b, 1]
                    if sums[b, 1] > 0 and c >= min_curvature and curvature - c >= min_curvature:
                        gain = g * g / (c + penalty) - whole
                        gain += (gradient - g) * (gradient - g) / (curvature - c + penalty)
                        if gain > best:
                            best, best_column, best_bin = gain, j, b - (step < 0)
                    b += step
    return best, best_column, best_bin
