import os
import subprocess
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from srelm._compute import linalg
from srelm._compute.blas_threads import serial_blas
from srelm._compute.limits import bytes_available
from srelm._compute.threads import count_threads, for_each


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("of_rows", [False, True])
@pytest.mark.parametrize("order", [1, 257, 601])
def test_add_gram(order, of_rows, dtype):
    A = np.random.default_rng(order).standard_normal((order, 9)).astype(dtype)
    gram = np.ones((order, order))
    linalg.add_gram(gram, A if of_rows else A.T.copy(), 3, factor=-2, of_rows=of_rows)
    assert_allclose(np.tril(gram), np.tril(1 - 2 * A @ A.T), atol=1000 * np.finfo(dtype).eps)


@pytest.mark.parametrize("order", [1, 65, 700])
def test_mirror(order):
    A = np.random.default_rng(order).random((order, order))
    expected = np.tril(A) + np.tril(A, -1).T
    linalg.mirror(A, 2)
    assert_array_equal(A, expected)


@pytest.mark.parametrize("solve", [linalg.solve, linalg.solve_by_dposv])
@pytest.mark.parametrize("order", [1, 513, 1100])
def test_solve(order, solve):
    rng = np.random.default_rng(order)
    root, B = rng.standard_normal((order, 20)), rng.standard_normal((3, order))
    A, X = root @ root.T + np.eye(order), B.copy()
    with serial_blas():
        assert solve(np.tril(A), X, 2)
        assert_allclose(X @ A, B, atol=1e-9)
        assert not solve(-A, B.copy(), 2)
        A[-1, 0] = np.nan
        assert not solve(A, B, 2)


def test_tasks_share_threads_and_an_error_stops_them():
    both = threading.Barrier(min(2, os.cpu_count() + 1), timeout=30)
    for_each(lambda _: both.wait(), range(2), 2)

    begun = []
    with pytest.raises(ZeroDivisionError):
        for_each(lambda task: (begun.append(task), 1 / task), range(9), 1)
    assert begun == [0]


def test_thread_counts(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert [count_threads(n) for n in (None, -1, -5, 3)] == [1, 1, 1, 3]
    with pytest.raises(ValueError, match="non-zero integer"):
        count_threads(0)


WIDE_FIT = """
import sys
import numpy as np
from srelm import RELMRegressor

n_rows, n_nodes = map(int, sys.argv[1:])
X = np.random.default_rng(0).standard_normal((n_rows + 500, 4))
y = np.sin(X).sum(axis=1)
model = RELMRegressor(n_nodes, hidden="uniform", alpha=1e-3, n_jobs=2, random_state=0)
model.fit_batches([(X[500:], y[500:])]) if n_rows < 12_000 else model.fit(X[500:], y[500:])
assert model.n_hidden_ == n_nodes and model.score(X[:500], y[:500]) > 0.99
"""


@pytest.mark.skipif("SRELM_SLOW" not in os.environ, reason="SRELM_SLOW is not set")
@pytest.mark.parametrize("n_rows", [10_100, 17_100], ids=["primal", "dual"])
def test_orders_at_which_threaded_openblas_crashes(n_rows, tmp_path):
    if bytes_available() < 18e9:
        pytest.skip("needs 18 GB of memory")
    own_kernel = {key: value for key, value in os.environ.items() if "OPENBLAS" not in key}
    command = [sys.executable, "-c", WIDE_FIT, str(n_rows), "17200"]
    subprocess.run(command, env=own_kernel, cwd=tmp_path, check=True)
