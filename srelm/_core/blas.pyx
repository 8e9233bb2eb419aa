"""SciPy's BLAS and LAPACK on row-major matrices, in place and without the GIL.

Fortran reads a row-major matrix as its transpose, so every call here swaps sides and triangles.
Matrices may be blocks of larger ones, but their rows must be contiguous.
"""

from cython cimport floating
from libc.limits cimport INT_MAX
from scipy.linalg.cython_blas cimport dgemm, dgemv, dsyrk, dtrsm, sgemm, sgemv, ssyrk, strsm
from scipy.linalg.cython_lapack cimport dposv, dpotrf, spotrf

include "blas_int.pxi"  # Meson writes it, to suit the SciPy at hand.


cdef int _leading(const floating[:, :] A) except -1:
    """The distance between rows, once it is certain that BLAS can address the matrix."""
    cdef Py_ssize_t size = sizeof(floating)
    cdef Py_ssize_t leading = A.strides[0] // size if A.shape[0] > 1 else A.shape[1]
    if A.shape[0] == 0 or A.shape[1] == 0:
        raise ValueError("BLAS was given an empty matrix.")
    if (A.shape[1] > 1 and A.strides[1] != size) or A.strides[0] % size or leading < A.shape[1]:
        raise ValueError("BLAS was given a matrix whose rows are not contiguous.")
    if max(leading, A.shape[0]) > INT_MAX:
        raise ValueError("The matrix is too large for BLAS's 32-bit indices.")
    return <int>leading


cdef int _require(bint shapes_match) except -1:
    if not shapes_match:
        raise ValueError("BLAS was given matrices whose shapes do not match.")
    return 0


def gemm(
    const floating[:, :] A,
    const floating[:, :] B,
    floating[:, :] C,
    double alpha=1,
    double beta=0,
    bint transpose_a=False,
    bint transpose_b=False,
):
    """C = alpha op(A) op(B) + beta C"""
    cdef blas_int lda = _leading[floating](A), ldb = _leading[floating](B)
    cdef blas_int ldc = _leading[floating](C)
    cdef blas_int m = <int>C.shape[0], n = <int>C.shape[1], k = <int>A.shape[not transpose_a]
    _require(
        A.shape[transpose_a] == m and B.shape[transpose_b] == k and B.shape[not transpose_b] == n
    )
    cdef char op_a = b"T" if transpose_a else b"N", op_b = b"T" if transpose_b else b"N"
    cdef floating scale = <floating>alpha, keep = <floating>beta
    cdef floating *a = <floating *>&A[0, 0]
    cdef floating *b = <floating *>&B[0, 0]
    cdef blas_int height = <int>B.shape[0], width = <int>B.shape[1]
    cdef blas_int step = lda if transpose_a else 1, one = 1
    with nogil:
        if m == 1:  # OpenBLAS's gemm would first copy all of B.
            if floating is float:
                sgemv(&op_b, &width, &height, &scale, b, &ldb, a, &step, &keep, &C[0, 0], &one)
            else:
                dgemv(&op_b, &width, &height, &scale, b, &ldb, a, &step, &keep, &C[0, 0], &one)
        elif floating is float:
            sgemm(&op_b, &op_a, &n, &m, &k, &scale, b, &ldb, a, &lda, &keep, &C[0, 0], &ldc)
        else:
            dgemm(&op_b, &op_a, &n, &m, &k, &scale, b, &ldb, a, &lda, &keep, &C[0, 0], &ldc)


def syrk(
    const floating[:, :] A, floating[:, :] C, double alpha=1, double beta=0, bint transpose=False
):
    """The lower triangle of C = alpha op(A) op(A)' + beta C"""
    cdef blas_int lda = _leading[floating](A), ldc = _leading[floating](C)
    cdef blas_int n = <int>A.shape[transpose], k = <int>A.shape[not transpose]
    _require(C.shape[0] == n and C.shape[1] == n)
    cdef char op = b"N" if transpose else b"T"
    cdef floating scale = <floating>alpha, keep = <floating>beta
    cdef floating *a = <floating *>&A[0, 0]
    with nogil:
        if floating is float:
            ssyrk(b"U", &op, &n, &k, &scale, a, &lda, &keep, &C[0, 0], &ldc)
        else:
            dsyrk(b"U", &op, &n, &k, &scale, a, &lda, &keep, &C[0, 0], &ldc)


def trsm(const floating[:, :] C, floating[:, :] B, bint transpose=False):
    """B = B op(C)^-1, for a lower triangular C"""
    cdef blas_int ldc = _leading[floating](C), ldb = _leading[floating](B)
    cdef blas_int m = <int>B.shape[0], n = <int>B.shape[1]
    _require(C.shape[0] == n and C.shape[1] == n)
    cdef char op = b"T" if transpose else b"N"
    cdef floating one = 1
    cdef floating *c = <floating *>&C[0, 0]
    with nogil:
        if floating is float:
            strsm(b"L", b"U", &op, b"N", &n, &m, &one, c, &ldc, &B[0, 0], &ldb)
        else:
            dtrsm(b"L", b"U", &op, b"N", &n, &m, &one, c, &ldc, &B[0, 0], &ldb)


def potrf(floating[:, :] A):
    """Replace the lower triangle of A by C, where C C' = A. False if A is not positive definite."""
    cdef blas_int lda = _leading[floating](A), n = <int>A.shape[0], info = 0
    _require(A.shape[1] == n)
    with nogil:
        if floating is float:
            spotrf(b"U", &n, &A[0, 0], &lda, &info)
        else:
            dpotrf(b"U", &n, &A[0, 0], &lda, &info)
    return info == 0


def posv(double[:, :] A, double[:, :] B):
    """B = B A^-1, leaving A and the result as `potrf` does."""
    cdef blas_int lda = _leading[double](A), ldb = _leading[double](B)
    cdef blas_int m = <int>B.shape[0], n = <int>B.shape[1], info = 0
    _require(A.shape[0] == n and A.shape[1] == n)
    with nogil:
        dposv(b"U", &n, &m, &A[0, 0], &lda, &B[0, 0], &ldb, &info)
    return info == 0
