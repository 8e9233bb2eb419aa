import numpy as np
import pytest
from numpy.testing import assert_allclose

from srelm._core import blas

SEEDS = range(32)


def block(rng, shape, dtype=float):
    """A random matrix that is a view into a larger one."""
    return rng.standard_normal((shape[0] + 2, shape[1] + 3)).astype(dtype)[1:-1, 2:-1]


def positive_definite(rng, n):
    A = block(rng, (n, n))
    A[:] = A @ A.T + np.eye(n)
    return A


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("seed", SEEDS)
def test_gemm_and_syrk(seed, dtype):
    rng = np.random.default_rng(seed)
    m, n, k = rng.choice([1, 2, 7, 33], 3)
    ta, tb = bool(seed & 1), bool(seed & 2)
    A, B = block(rng, (k, m) if ta else (m, k), dtype), block(rng, (n, k) if tb else (k, n), dtype)
    left, right, atol = A.T if ta else A, B.T if tb else B, 1000 * np.finfo(dtype).eps

    C = block(rng, (m, n), dtype)
    expected = 2 * left @ right - C
    blas.gemm(A, B, C, 2, -1, ta, tb)
    assert_allclose(C, expected, atol=atol)

    C = block(rng, (m, m), dtype)
    expected = np.tril(2 * left @ left.T - C) + np.triu(C, 1)
    blas.syrk(A, C, 2, -1, ta)
    assert_allclose(C, expected, atol=atol)


@pytest.mark.parametrize("seed", SEEDS)
def test_potrf_trsm_and_posv(seed):
    rng = np.random.default_rng(seed)
    m, n = rng.choice([1, 2, 7, 33], 2)
    A, B = positive_definite(rng, n), block(rng, (m, n))
    C = np.tril(A)
    assert blas.potrf(C)
    assert_allclose(C, np.linalg.cholesky(A), atol=1e-12)

    divided = B.copy()
    blas.trsm(C, divided, transpose=bool(seed & 1))
    assert_allclose(divided @ (C.T if seed & 1 else C), B, atol=1e-10)

    expected = np.linalg.solve(A, B.T).T
    assert blas.posv(A, B)
    assert_allclose(B, expected, atol=1e-10)


def test_an_indefinite_matrix_is_reported():
    assert not blas.potrf(np.array([[1.0, 2], [2, 1]]))
    assert not blas.posv(np.array([[1.0, 2], [2, 1]]), np.ones((1, 2)))


@pytest.mark.parametrize(
    "A",
    [
        np.ones((4, 8))[:, ::2],
        np.ones((4, 4))[::-1],
        np.ones((4, 4)).T,
        np.ones((4, 0)),
        np.ones((3, 4)),
    ],
    ids=["strided", "reversed", "column-major", "empty", "mismatched"],
)
def test_matrices_that_blas_would_misread_are_refused(A):
    square = np.eye(4)
    for call in (
        lambda: blas.gemm(A, square, square),
        lambda: blas.syrk(A, square),
        lambda: blas.trsm(A, square),
        lambda: blas.potrf(A),
        lambda: blas.posv(A, square),
    ):
        with pytest.raises(ValueError, match="BLAS was given"):
            call()
