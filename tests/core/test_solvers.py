"""The compiled loops of trees and of dual descent, against their NumPy twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from srelm._core.dual import sweep
from srelm._core.trees import Grower


def grow_in_numpy(bins, counts, sizes, outputs, y, weights, are_signs, is_seen, may_cut):
    """Each cut's smaller side and gain, and the new outputs, at a penalty of 2 and rate of 0.3."""
    p, (n_leaves, max_depth) = 1 / (1 + np.exp(-outputs)), sizes
    pairs = (4 * ((y > 0) - p), 4 * p * (1 - p)) if are_signs else (y - outputs, 1 + 0 * y)
    values, firsts = weights * np.array(pairs), np.cumsum(counts) - counts

    def worth(rows):
        descent, curvature = values @ (rows & is_seen)
        return descent**2 / (curvature + 2) if curvature >= 1.01 else -np.inf

    leaves, made = [(np.ones(len(y), bool), 0)], []
    while len(leaves) < n_leaves:
        cuts = [
            (worth(rows & low) + worth(rows & ~low) - max(0, worth(rows)), k, low)
            for k, (rows, depth) in enumerate(leaves)
            for j, column in enumerate(bins)
            for low in (column <= b for b in range(counts[j] - 1) if may_cut[firsts[j] + b])
            if depth < max_depth
        ]
        gain, k, low = max(cuts, key=lambda cut: round(cut[0], 9), default=(0, 0, 0))
        if gain <= 0:
            break
        rows, depth = leaves[k]
        side = ~low if (rows & is_seen & low).sum() > (rows & is_seen & ~low).sum() else low
        leaves[k] = rows & ~side, depth + 1
        leaves.append((rows & side, depth + 1))
        made.append((rows & side, gain))
    steps = sum(rows * (values[0] @ rows) / (values[1] @ rows + 2) for rows, _ in leaves)
    return made, outputs + 0.3 * steps


@pytest.mark.parametrize("seed", range(24))
def test_a_tree_is_grown_as_in_numpy(seed):
    rng, are_signs = np.random.default_rng(seed), bool(seed % 2)
    n_rows, counts = rng.choice([1, 2, 150, 333]), rng.integers(1, 7, rng.integers(1, 5))
    bins = rng.integers(counts[:, None], size=(len(counts), n_rows)).astype(np.uint8)
    y = np.sign(rng.normal(bins[0] - 1.0 * bins[-1])) if are_signs else rng.normal(bins[0])
    outputs, weights = rng.normal(size=n_rows), rng.uniform(0, 2, n_rows)
    is_seen, may_cut = rng.random(n_rows) < 0.8, rng.random(counts.sum()) < 0.8
    sizes, given = (rng.integers(2, 7), rng.integers(1, 4)), (y, weights, are_signs)
    made, expected = grow_in_numpy(bins, counts, sizes, outputs, *given, is_seen, may_cut)
    grower = Grower(bins, counts, *sizes, 2, 1.01)
    boxes, gains = grower.grow(outputs, *given, is_seen.view("u1"), may_cut.view("u1"), 0.3)
    assert_allclose(gains, [gain for _, gain in made])
    assert_allclose(outputs, expected)
    owners = np.arange(len(counts)).repeat(counts)
    numbered = bins + (np.cumsum(counts) - counts)[:, None]
    for box, (rows, _) in zip(boxes, made, strict=True):
        holds = [(numbered[owners[c // 2]] > c // 2) == c % 2 for c in box[box >= 0]]
        assert (np.all(holds, axis=0) == rows).all()


def test_a_grower_refuses_what_it_would_read_beyond():
    bins, counts, vector = np.array([[0, 2]], np.uint8), np.array([3]), np.ones(2)
    for arguments in (counts - 1, 4, 2), (counts, 65, 2), (counts, 4, 9), (counts.repeat(2), 4, 2):
        with pytest.raises(ValueError):
            Grower(bins, *arguments, 1, 1)
    for n_rows, n_bins in (1, 3), (2, 2):
        flags = np.ones(n_rows, "u1"), np.ones(n_bins, "u1")
        with pytest.raises(ValueError, match="needs"):
            Grower(bins, counts, 4, 2, 1, 1).grow(vector, vector, vector, False, *flags, 1)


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
