"""The C kernels of kernels/kernels.h, called without the GIL."""

from cpython.buffer cimport (
    PyBUF_C_CONTIGUOUS,
    PyBUF_STRIDES,
    PyBUF_WRITABLE,
    PyBuffer_Release,
    PyObject_GetBuffer,
)
from libc.stddef cimport ptrdiff_t
from libc.stdint cimport int64_t, uint8_t, uint64_t, uintptr_t


cdef extern from "kernels.h" nogil:
    enum:
        SRELM_NO_MEMORY
        SRELM_GRAM_MAX_ROWS
        SRELM_GRAM_BAND

    ctypedef struct srelm_affine:
        ptrdiff_t n_inputs, n_nodes, on_bytes
        const void *weights
        const uint64_t *used
        const void *gain
        const void *bias

    ctypedef struct srelm_plan:
        ptrdiff_t n_features, n_squashed, activation, n_outputs
        ptrdiff_t height, width, channels, filter_size, pool, stride
        srelm_affine filters, nodes
        const double *offset
        const double *scale
        const int64_t *squashed
        const int64_t *columns
        const double *metric
        const int64_t *place
        const void *coef
        const double *magnitude
        const double *intercept

    ctypedef struct srelm_rows:
        const char *data
        ptrdiff_t n_rows, item_size, row_stride, column_stride

    ctypedef struct srelm_routines:
        ptrdiff_t panel_width, gram_depth
        ptrdiff_t (*run)(const srelm_plan *, const srelm_rows *, void *) noexcept nogil
        void (*to_bytes)(
            const float *, const float *, const float *, uint8_t *, ptrdiff_t
        ) noexcept nogil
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

    def bind(self, plan, precision):
        """The program that runs a plan, which was packed for this kernel and precision."""
        cdef Program program = Program.__new__(Program)
        program.routines = self.routines(precision)
        program.owner = plan
        program.plan = read_plan(plan)
        program.out_width = plan.n_outputs or plan.nodes.n_nodes
        program.out_item_size = 8 if plan.n_outputs or precision == "float64" else 4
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


def gram_size(n_rows, n_nodes, depth):
    """The bytes that Q takes when packed."""
    return 4 * ((n_rows + depth - 1) // depth) * (n_nodes + -n_nodes % GRAM_BAND)


cdef class Program:
    """A plan and the routines that run it. It never changes, so threads may share it.

    A call fills `out` from uint8, float32 or float64 rows, and returns how many were refused.
    """

    cdef const srelm_routines *routines
    cdef object owner  # of the arrays that `plan` points to
    cdef srelm_plan plan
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
        if not (X.ndim == 2 and X.shape[1] == self.plan.n_features and X.itemsize in (1, 4, 8)):
            raise ValueError("X does not match the plan.")
        if not (
            out.ndim == 2
            and out.shape[0] == X.shape[0]
            and out.shape[1] == self.out_width
            and out.itemsize == self.out_item_size
            and <uintptr_t> out.buf % out.itemsize == 0
        ):
            raise ValueError("out must be aligned, and match X and the plan.")
        rows.data = <const char *> X.buf
        rows.n_rows, rows.item_size = X.shape[0], X.itemsize
        rows.row_stride, rows.column_stride = X.strides[0], X.strides[1]
        with nogil:
            n_refused = self.routines.run(&self.plan, &rows, out.buf)
        if n_refused == SRELM_NO_MEMORY:
            raise MemoryError("There is no memory for the kernel's workspace.")
        return n_refused


cdef void *address(array) except? NULL:
    return NULL if array is None else <void *> <uintptr_t> array.ctypes.data


cdef srelm_affine read_affine(affine) except *:
    cdef srelm_affine c
    c.n_inputs, c.n_nodes, c.on_bytes = affine.n_inputs, affine.n_nodes, affine.on_bytes
    c.weights = address(affine.weights)
    c.used = <const uint64_t *> address(affine.used)
    c.gain, c.bias = address(affine.gain), address(affine.bias)
    return c


cdef srelm_plan read_plan(plan) except *:
    cdef srelm_plan c
    c.n_features, c.n_squashed = plan.n_features, plan.n_squashed
    c.offset, c.scale = <const double *> address(plan.offset), <const double *> address(plan.scale)
    c.squashed = <const int64_t *> address(plan.squashed)
    c.height, c.width, c.channels = plan.height, plan.width, plan.channels
    c.filter_size, c.pool, c.stride = plan.filter_size, plan.pool, plan.stride
    c.filters, c.nodes = read_affine(plan.filters), read_affine(plan.nodes)
    c.columns = <const int64_t *> address(plan.columns)
    c.metric = <const double *> address(plan.metric)
    c.activation, c.n_outputs = plan.activation, plan.n_outputs
    c.place = <const int64_t *> address(plan.place)
    c.coef = address(plan.coef)
    c.magnitude = <const double *> address(plan.magnitude)
    c.intercept = <const double *> address(plan.intercept)
    return c
