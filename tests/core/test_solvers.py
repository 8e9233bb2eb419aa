"""The compiled loops of trees and of dual descent, against their NumPy twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from srelm._core.dual import sweep
from srelm._core.histograms import add_rows, best_cut


@pytest.mark.parametrize("seed", range(15))
def test_histograms_and_their_best_cut(seed):
    rng = np.random.default_rng(seed)
    n_rows, sizes = rng.integers(1, 60), rng.integers(1, 9, rng.integers(1, 6))
    ends = np.cumsum(sizes)
    firsts, unlisted = ends - sizes, ends - 1 - rng.integers(sizes)
    bins = firsts + rng.integers(sizes, size=(n_rows, len(sizes)))
    values = np.column_stack([rng.normal(size=n_rows), rng.uniform(0.5, 1, n_rows)])
    rows, is_listed = np.flatnonzero(rng.random(n_rows) < 0.8), bins != unlisted
    sums, starts = np.zeros((ends[-1], 2)), np.r_[0, np.cumsum(is_listed.sum(axis=1))]
    add_rows(bins[is_listed].astype(np.int32), starts, rows, values, sums)
    expected = (bins[rows, :, None] == np.arange(ends[-1])).sum(axis=1).T @ values[rows]
    expected[unlisted] = 0
    assert_allclose(sums, expected, atol=1e-12)

    def gain(column, last):
        low = values[rows[bins[rows, column] <= last]].sum(axis=0)
        (g, c), whole = np.transpose([low, totals - low]), totals[0] ** 2 / (totals[1] + 2)
        return (g**2 / (c + 2)).sum() - whole if c.min() >= 1.01 else 0

    totals = values[rows].sum(axis=0)
    found, column, last = best_cut(
        sums, np.column_stack([firsts, unlisted, ends]), *totals, 2, 1.01
    )
    gains = [gain(j, b) for j in range(len(sizes)) for b in range(firsts[j], ends[j])]
    assert found == pytest.approx(max(0, *gains))
    assert column == -1 or gain(column, last) == pytest.approx(found)


@pytest.mark.parametrize("seed", range(12))
def test_a_sweep_of_dual_descent(seed):
    rng, is_hinge = np.random.default_rng(seed), bool(seed % 2)
    n_rows, width, n_outputs = rng.integers(1, 20, 3)
    X = rng.normal(size=(n_rows, width)) * (rng.random((n_rows, width)) < 0.3)
    Y, ridges = rng.choice([-1.0, 1], (n_rows, n_outputs)), rng.uniform(0.1, 2, n_rows)
    order, expected = rng.integers(n_rows, size=3 * n_rows), np.zeros_like(Y)
    for i in order:
        residual = Y[i] - X[i] @ X.T @ expected - ridges[i] * expected[i]
        expected[i] += residual / (X[i] @ X[i] + ridges[i])
        expected[i] *= (expected[i] * Y[i] > 0) | (not is_hinge)
    matrix, duals, W = sparse.csr_array(X), np.zeros_like(Y), np.zeros((width, n_outputs))
    parts = matrix.data, matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    gain = sweep(*parts, order, Y, ridges, is_hinge, duals, W)
    assert_allclose(duals, expected, atol=1e-12)
    assert_allclose(W, X.T @ expected, atol=1e-12)
    assert gain == pytest.approx(np.sum(duals * (2 * Y - ridges[:, None] * duals)) - np.sum(W**2))


def test_indices_outside_their_arrays_are_refused():
    one, starts, pair = np.ones(1), np.array([0, 1]), np.ones((1, 2))
    for columns, order in (([1], [0]), ([-1], [0]), ([0], [1])):
        with pytest.raises(ValueError, match="outside"):
            sweep(one, np.array(columns), starts, np.array(order), pair, one, True, pair, pair)
    for ends, rows in (([0, 2], [0]), ([-1, 1], [0]), ([0, 1], [1])):
        with pytest.raises(ValueError, match="outside"):
            add_rows(np.zeros(1, "i4"), np.array(ends), np.array(rows), pair, pair)
    with pytest.raises(ValueError, match="outside"):
        best_cut(pair, np.array([[0, 0, 2]]), 1, 1, 1, 1)
