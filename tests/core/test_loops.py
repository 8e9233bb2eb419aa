"""The typed loops against their NumPy twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import special

from srelm._core.forward import select_panel
from srelm._core.gather import gather_rows
from srelm._core.probabilities import Link
from srelm._core.scores import Measure, score, score_prefixes
from srelm._core.sensitivity import magnitudes, sensitivities

TWINS = {
    Measure.SQUARED_ERROR: lambda F, Y: -np.square(F - Y).mean(axis=1),
    Measure.SIGNS: lambda F, Y: ((F > 0) == (Y > 0)).mean(axis=1),
    Measure.ARG_MAX: lambda F, Y: Y[np.arange(len(Y)), F.argmax(axis=1)] > 0,
}


@pytest.fixture(params=range(10))
def rng(request):
    return np.random.default_rng(request.param)


def sizes(rng):
    return rng.choice([1, 2, 3, 17, 40], 3)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_eq_13(rng, dtype):
    n, n_nodes, n_outputs = sizes(rng)
    H, shares = rng.standard_normal((n, n_nodes)).astype(dtype), rng.dirichlet(np.ones(n))
    beta = rng.standard_normal((n_nodes, n_outputs))
    expected = shares @ np.abs(H) * np.linalg.norm(beta, axis=1)
    assert_allclose(sensitivities(magnitudes(H, shares), beta.T), expected)


@pytest.mark.parametrize("measure", TWINS)
def test_scores(rng, measure):
    n, n_nodes, n_outputs = sizes(rng)
    # Small integers, so that outputs tie.
    start, Q, z = (
        rng.integers(-2, 3, s) * 1.0 for s in (n_outputs, (n, n_nodes), (n_nodes, n_outputs))
    )
    Y, weights = rng.choice([-1.0, 1.0], (n, n_outputs)), rng.random(n)
    models = [start + Q[:, :k] @ z[:k] for k in range(1, n_nodes + 1)]
    expected = [weights @ TWINS[measure](F, Y) for F in models]
    assert_allclose(score_prefixes(measure, start, Q, z, Y, weights), expected)
    assert_allclose([score(measure, F, Y, weights) for F in models], expected)


def test_gather(rng):
    n, extra, _ = sizes(rng)
    gram, nodes = rng.standard_normal((n + extra, n + extra)), rng.permutation(n + extra)[:n]
    step, minus, plus = rng.standard_normal((3, n))
    out = np.zeros((n, n))
    gather_rows(gram, nodes, step, minus, plus, out, 0, n)
    whole = gram[np.ix_(nodes, nodes)] * np.outer(step, step)
    assert_allclose(out, np.tril(whole - np.outer(minus, minus) + np.outer(plus, plus)), atol=1e-13)


def test_a_panel_is_the_cholesky_factor_in_greedy_order(rng):
    n, _, n_outputs = sizes(rng)
    H, Y = rng.standard_normal((n + 5, n)), rng.standard_normal((n + 5, n_outputs))
    A, cross, order = H.T @ H + np.eye(n), Y.T @ H, np.arange(n, dtype=np.int64)
    z, costs = cross.copy(), rng.uniform(1, 9, n)
    panel = select_panel(np.tril(A), z, A.diagonal().copy(), costs.copy(), order, 0, n, 0.5)
    C = np.linalg.cholesky(A[np.ix_(order, order)])
    assert_allclose(panel.T, C, atol=1e-10)
    assert_allclose(z.T, np.linalg.solve(C, cross[:, order].T), atol=1e-10)
    assert order[0] == np.argmax(np.square(cross).sum(axis=0) / A.diagonal() / costs)


def test_a_panel_of_nan_still_gives_a_permutation():
    order = np.arange(5, dtype=np.int64)
    select_panel(
        np.full((5, 5), np.nan), np.full((2, 5), np.nan), np.ones(5), np.ones(5), order, 0, 5, 0.5
    )
    assert_array_equal(np.sort(order), np.arange(5))


def test_arrays_that_do_not_match_are_refused():
    v, M, nodes = np.ones(3), np.ones((3, 3)), np.arange(3, dtype=np.int64)
    for call in (
        lambda: magnitudes(M, v[:2]),
        lambda: sensitivities(v[:2], M),
        lambda: score(Measure.SIGNS, M, M[:2], v),
        lambda: score_prefixes(Measure.SIGNS, v, M, M[:2], M, v),
        lambda: gather_rows(M, nodes + 1, v, v, v, M, 0, 3),
        lambda: gather_rows(M, nodes, v, v, v, M, 0, 4),
        lambda: select_panel(M, M, v[:2], v, nodes, 0, 3, 0),
        lambda: select_panel(M, M, v, v, nodes, 0, 4, 0),
    ):
        with pytest.raises(ValueError, match=r"match|outside|needs one"):
            call()


@pytest.mark.parametrize("shape", [(0, 2), (1, 1), (7, 3), (33, 101)])
def test_probabilities(shape):
    rng = np.random.default_rng(shape)
    outputs, sharpness = rng.normal(0, 9, shape), rng.uniform(0.1, 5, shape[1])
    assert_allclose(Link(sharpness).sigmoid(outputs.copy()), special.expit(sharpness * outputs))
    softmax = Link(np.full(shape[1], 2.0)).softmax
    assert_allclose(softmax(outputs.copy()), special.softmax(2 * outputs, axis=1))
    for wrong in (outputs.astype("f"), outputs[:, 1:].copy(), outputs.ravel()):
        with pytest.raises(ValueError, match="float64 matrix"):
            softmax(wrong)
