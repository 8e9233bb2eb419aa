"""A 64-bit hash of each row's values, whatever their type and whether zeros are stored."""

from libc.stdint cimport int64_t, uint8_t, uint64_t
from libc.string cimport memcpy

ctypedef fused value_t:
    uint8_t
    float
    double


cdef inline uint64_t _term(double value, uint64_t column) noexcept nogil:
    """0 for a zero. Otherwise a mix in which every bit of both arguments moves every bit."""
    cdef uint64_t bits = 0
    memcpy(&bits, &value, sizeof(double))
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL + column
    bits = (bits ^ bits >> 29) * 0x6A09E667F3BCC909ULL
    bits = (bits ^ bits >> 32) * 0x9E3779B97F4A7C15ULL
    return (bits ^ bits >> 29) * (value != 0)


def add_dense(const value_t[:, ::1] X, uint64_t first_column, uint64_t[::1] hashes):
    """Add each row's terms to its hash, with the columns numbered from `first_column`."""
    cdef Py_ssize_t i, j
    cdef uint64_t total
    if X.shape[0] != hashes.shape[0]:
        raise ValueError("There must be a hash for each row.")
    with nogil:
        for i in range(X.shape[0]):
            total = 0
            for j in range(X.shape[1]):
                total += _term(X[i, j], first_column + <uint64_t>j)
            hashes[i] += total


def add_sparse(
    const double[::1] values,
    const int64_t[::1] columns,
    const int64_t[::1] starts,
    uint64_t[::1] hashes,
):
    """The same for a CSR matrix that stores no cell twice."""
    cdef Py_ssize_t i, k
    if starts.shape[0] != hashes.shape[0] + 1 or values.shape[0] != columns.shape[0]:
        raise ValueError("There must be a hash for each row, and a column for each value.")
    for i in range(starts.shape[0]):
        if not 0 <= starts[i] <= values.shape[0]:
            raise ValueError("A row starts outside the values.")
    with nogil:
        for i in range(hashes.shape[0]):
            for k in range(starts[i], starts[i + 1]):
                hashes[i] += _term(values[k], <uint64_t>columns[k])
