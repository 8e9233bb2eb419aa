"""The C kernels of kernels/kernels.h, called without the GIL."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_STRIDES,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint8_t, uintptr_t

import numpy as np


cdef extern from "kernels.h" nogil:
    enum:
        SRELM_NO_MEMORY
        SRELM_GRAM_MAX_ROWS
        SRELM_GRAM_BAND

    ctypedef struct srelm_network:
        ptrdiff_t n_features

    ctypedef struct srelm_bytes:
        const uint8_t *data
        ptrdiff_t n_nodes
        const int64_t *rows
        ptrdiff_t n_rows

    ctypedef struct srelm_rows:
        const char *data
        ptrdiff_t n_rows, item_size, row_stride, column_stride

    ctypedef struct srelm_routines:
        ptrdiff_t panel_width, gram_depth
        ptrdiff_t (*run)(const srelm_network *, const srelm_rows *, void *) noexcept nogil
        void (*to_bytes)(
            const float *, const float *, const float *, uint8_t *, ptrdiff_t
        ) noexcept nogil
        void (*bytes_times)(const srelm_bytes *, const float *, ptrdiff_t, double *) noexcept nogil
        void (*times_bytes)(const srelm_bytes *, const float *, ptrdiff_t, double *) noexcept nogil
        void (*gram_pack)(
            const uint8_t *, ptrdiff_t, ptrdiff_t, ptrdiff_t, uint8_t *
        ) noexcept nogil
        void (*gram_add)(const uint8_t *, ptrdiff_t, ptrdiff_t, ptrdiff_t, double *) noexcept nogil

    ctypedef struct srelm_kernel:
        const char *name
        const srelm_routines *float32
        const srelm_routines *float64

    const srelm_kernel *srelm_supported_kernel(int index)


GRAM_MAX_ROWS = SRELM_GRAM_MAX_ROWS
GRAM_BAND = SRELM_GRAM_BAND


def supported_kernels():
    """The kernels that this machine can run, by name, fastest first."""
    cdef Kernel kernel
    kernels = {}
    while True:
        kernel = Kernel.__new__(Kernel)
        kernel.table = srelm_supported_kernel(len(kernels))
        if kernel.table == NULL:
            return kernels
        kernels[kernel.name] = kernel


cdef class Kernel:
    """The routines of one instruction set. Get one from `supported_kernels`."""

    cdef const srelm_kernel *table

    def __init__(self):
        raise TypeError("Get a kernel from supported_kernels().")

    @property
    def name(self):
        return self.table.name.decode()

    @property
    def gram_depth(self):
        """The rows in each step of the Gram product of bytes, or 0 if the kernel has none."""
        return self.table.float32.gram_depth

    cdef const srelm_routines *routines(self, precision) except NULL:
        return self.table.float64 if precision == "float64" else self.table.float32

    def panel_width(self, precision):
        return self.routines(precision).panel_width

    def bind(self, network, precision):
        """The program that runs a `srelm_network`, packed for this kernel and precision."""
        cdef Program program = Program.__new__(Program)
        program.routines = self.routines(precision)
        program.arrays = []
        program.network = <const srelm_network *> <uintptr_t> link(network, program.arrays)
        n_nodes = sum([block["n_nodes"] for block in network["blocks"]])
        program.out_width = network["n_outputs"] or n_nodes
        program.out_item_size = 8 if network["n_outputs"] or precision == "float64" else 4
        return program

    def to_bytes(
        self,
        const float[:, ::1] H,
        const float[::1] low,
        const float[::1] step,
        uint8_t[:, ::1] out,
    ):
        """out = clip(round((H - low) / step), 0, 255)."""
        cdef Py_ssize_t row, width = H.shape[1]
        if not (H.shape[0] == out.shape[0] and width == out.shape[1] == len(low) == len(step)):
            raise ValueError("H, low, step and out must have matching shapes.")
        with nogil:
            for row in range(H.shape[0]):
                self.table.float32.to_bytes(&H[row, 0], &low[0], &step[0], &out[row, 0], width)

    def bytes_times(
        self,
        const uint8_t[:, ::1] Q,
        const int64_t[::1] rows,
        const float[:, ::1] coef,
        double[:, ::1] out,
    ):
        """out = Q[rows] @ coef.T"""
        cdef srelm_bytes q = select_rows(Q, rows)
        if not (coef.shape[1] == q.n_nodes and out.shape[0] == q.n_rows):
            raise ValueError("Q, coef and out must have matching shapes.")
        if out.shape[1] != coef.shape[0]:
            raise ValueError("out needs a column for each row of coef.")
        with nogil:
            self.table.float32.bytes_times(&q, &coef[0, 0], coef.shape[0], &out[0, 0])

    def times_bytes(
        self,
        const uint8_t[:, ::1] Q,
        const int64_t[::1] rows,
        const float[:, ::1] R,
        double[:, ::1] out,
    ):
        """out += R.T @ Q[rows]"""
        cdef srelm_bytes q = select_rows(Q, rows)
        if not (R.shape[0] == q.n_rows and out.shape[1] == q.n_nodes):
            raise ValueError("Q, R and out must have matching shapes.")
        if out.shape[0] != R.shape[1]:
            raise ValueError("out needs a row for each column of R.")
        with nogil:
            self.table.float32.times_bytes(&q, &R[0, 0], R.shape[1], &out[0, 0])

    def gram_pack(self, const uint8_t[:, ::1] Q, Py_ssize_t band, uint8_t[::1] packed):
        """Lay out one band of Q's columns for `gram_add`."""
        self.check_gram(Q.shape[0], Q.shape[1], band, packed.shape[0])
        with nogil:
            self.table.float32.gram_pack(&Q[0, 0], Q.shape[0], Q.shape[1], band, &packed[0])

    def gram_add(
        self, const uint8_t[::1] packed, Py_ssize_t n_rows, Py_ssize_t band, double[:, ::1] gram
    ):
        """gram += Q'Q, in one band of rows of the lower triangle."""
        if gram.shape[0] != gram.shape[1]:
            raise ValueError("gram must be square.")
        self.check_gram(n_rows, gram.shape[0], band, packed.shape[0])
        with nogil:
            self.table.float32.gram_add(&packed[0], n_rows, gram.shape[0], band, &gram[0, 0])

    cdef check_gram(self, n_rows, n_nodes, band, packed_size):
        if not self.gram_depth:
            raise ValueError(f"The {self.name} kernel has no Gram product of bytes.")
        if not 0 < n_rows <= GRAM_MAX_ROWS:
            raise ValueError(f"Q must have 1 to {GRAM_MAX_ROWS} rows, not {n_rows}.")
        expected_size = gram_size(n_rows, n_nodes, self.gram_depth)
        if not 0 <= band * GRAM_BAND < n_nodes or packed_size != expected_size:
            raise ValueError("The band or the packed bytes do not match Q.")


cdef srelm_bytes select_rows(const uint8_t[:, ::1] Q, const int64_t[::1] rows) except *:
    cdef Py_ssize_t i
    for i in range(rows.shape[0]):
        if not 0 <= rows[i] < Q.shape[0]:
            raise ValueError("A row lies outside Q.")
    return srelm_bytes(&Q[0, 0], Q.shape[1], &rows[0], rows.shape[0])


def gram_size(n_rows, n_nodes, depth):
    """The bytes that Q takes when packed."""
    return 4 * ((n_rows + depth - 1) // depth) * (n_nodes + -n_nodes % GRAM_BAND)


cdef class Program:
    """A network and the routines that run it. It never changes, so threads may share it.

    A call fills `out` from uint8, float32 or float64 rows, and returns how many were refused.
    """

    cdef const srelm_routines *routines
    cdef const srelm_network *network
    cdef list arrays  # all that `network` points to
    cdef Py_ssize_t out_width, out_item_size

    def __init__(self):
        raise TypeError("Get a program from Kernel.bind().")

    def __call__(self, X, out):
        # Plain buffers: typed memoryviews would add a microsecond to every call.
        cdef Py_buffer source, target
        PyObject_GetBuffer(X, &source, PyBUF_STRIDES)
        try:
            PyObject_GetBuffer(out, &target, PyBUF_C_CONTIGUOUS | PyBUF_WRITABLE)
            try:
                return self.run(&source, &target)
            finally:
                PyBuffer_Release(&target)
        finally:
            PyBuffer_Release(&source)

    cdef ptrdiff_t run(self, const Py_buffer *X, const Py_buffer *out) except -1:
        cdef ptrdiff_t n_refused
        cdef srelm_rows rows
        if not (X.ndim == 2 and X.shape[1] == self.network.n_features and X.itemsize in (1, 4, 8)):
            raise ValueError("X does not match the network.")
        if not (
            out.ndim == 2
            and out.shape[0] == X.shape[0]
            and out.shape[1] == self.out_width
            and out.itemsize == self.out_item_size
            and <uintptr_t> out.buf % out.itemsize == 0
        ):
            raise ValueError("out must be aligned, and match X and the network.")
        rows.data = <const char *> X.buf
        rows.n_rows, rows.item_size = X.shape[0], X.itemsize
        rows.row_stride, rows.column_stride = X.strides[0], X.strides[1]
        with nogil:
            n_refused = self.routines.run(self.network, &rows, out.buf)
        if n_refused == SRELM_NO_MEMORY:
            raise MemoryError("There is no memory for the kernel's workspace.")
        return n_refused


cdef link(field, list arrays):
    """A Struct's field as an integer or an address. `arrays` keeps what it points to alive."""
    if isinstance(field, dict):
        field = [field]
    if isinstance(field, list):
        words = [link(value, arrays) for struct in field for value in struct.in_order()]
        field = np.array(words, np.uintp)
    if isinstance(field, np.ndarray):
        arrays.append(field)
        return field.ctypes.data
    return int(field or 0)
