"""The estimators against benchmarks/baseline.py, which refits every model in plain NumPy."""

from typing import NamedTuple

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from benchmarks import baseline
from srelm import HiddenLayer, RELMClassifier, SRELMClassifier

ALPHA = 0.37

# Rows, nodes, features and classes. Some cross the edges of tiles and panels.
SHAPES = [
    (211, 37, 13, 2),
    (211, 37, 13, 5),
    (43, 131, 9, 2),
    (43, 131, 9, 7),
    (61, 61, 17, 3),
    (62, 61, 17, 3),
    (60, 61, 17, 3),
    (523, 263, 31, 4),
    (67, 531, 11, 3),
    (29, 1, 3, 2),
    (5, 3, 2, 3),
]


class Case(NamedTuple):
    X: np.ndarray
    y: np.ndarray
    X_val: np.ndarray
    y_val: np.ndarray
    layer: HiddenLayer
    problem: baseline.Problem

    def fit(self, kind, alpha=ALPHA, **params):
        model = kind.from_paper(self.layer.n_hidden_, alpha, hidden=self.layer, **params)
        return model.fit(self.X, self.y, X_val=self.X_val, y_val=self.y_val)


@pytest.fixture(params=SHAPES, ids=lambda shape: "N{}-L{}-d{}-c{}".format(*shape), scope="module")
def case(request):
    n_rows, n_nodes, n_features, n_classes = request.param
    rng = np.random.default_rng(request.param)
    y = np.arange(n_rows + 277) % n_classes
    X = rng.normal(size=(n_classes, n_features))[y] / 2 + rng.normal(size=(len(y), n_features))
    layer = HiddenLayer(n_nodes, hidden="uniform", scale=False, random_state=0).fit(X)
    H = baseline.hidden(X, *weights_and_bias(layer))
    Y = baseline.targets(y, np.arange(n_classes))
    train, val = slice(n_rows), slice(n_rows, None)
    problem = baseline.Problem(H[train], Y[train], H[val], Y[val])
    return Case(X[train], y[train], X[val], y[val], layer, problem)


def test_relm_has_the_weights_of_eq_8(case):
    model, beta = case.fit(RELMClassifier), baseline.readout(*case.problem[:2], ALPHA)
    assert_allclose(model.output_weights_, beta.T, atol=1e-9)
    assert not model.output_bias_.any()
    assert_array_equal(model.predict(case.X_val), baseline.decide(case.problem.H_val @ beta))


def test_srelm_follows_steps_1_to_5(case):
    model, expected = case.fit(SRELMClassifier), baseline.fit(case.problem, ALPHA)
    sensitivities = baseline.sensitivities(*case.problem[:2], ALPHA)
    assert_allclose(model.sensitivities_, sensitivities, atol=1e-9)
    assert_array_equal(model.node_order_, expected.order)
    assert_allclose(model.validation_scores_, expected.scores, atol=1e-12)
    assert model.n_hidden_ == len(expected.beta)
    assert_allclose(model.output_weights_, expected.beta.T, atol=1e-9)

    outputs = case.problem.H_val[:, expected.order[: model.n_hidden_]] @ expected.beta
    assert_allclose(model.decision_function(case.X_val), outputs.squeeze(), atol=1e-3)
    assert_array_equal(model.predict(case.X_val), baseline.decide(outputs))


@pytest.mark.parametrize(
    ("kind", "grid"), [(RELMClassifier, baseline.relm_grid), (SRELMClassifier, baseline.srelm_grid)]
)
def test_the_score_surface_is_that_of_refitting_each_cell(case, kind, grid):
    alphas = [1e-3, 0.5, 64.0]
    model = case.fit(kind, alphas)
    columns = slice(None, None, -(-len(model.sizes_) // 12))
    expected = grid(case.problem, alphas, model.sizes_[columns])
    assert_array_equal(model.alphas_, alphas)
    assert_allclose(model.score_surface_[:, columns], expected, atol=1e-12)


@pytest.mark.parametrize("shape", [(40, 7), (7, 40)])
def test_the_baseline_minimises_the_objective_of_eq_6(shape):
    rng = np.random.default_rng(0)
    H, Y = rng.random(shape), rng.normal(size=(shape[0], 3))
    beta = baseline.readout(H, Y, ALPHA)
    assert_allclose(H.T @ (H @ beta - Y) + ALPHA * beta, 0, atol=1e-11)


def test_the_papers_fit_on_mnist(real_data):
    from srelm.io import load_dataset

    mnist = load_dataset(real_data / "mnist")
    X, y = mnist.X[:1500] / 255, mnist.y[:1500]
    layer = HiddenLayer(2800, hidden="uniform", scale=False, random_state=0).fit(X)
    H = baseline.hidden(X, *weights_and_bias(layer))
    Y = baseline.targets(y, np.arange(10))
    problem = baseline.Problem(H[:1000], Y[:1000], H[1000:], Y[1000:])
    model = Case(X[:1000], y[:1000], X[1000:], y[1000:], layer, problem).fit(SRELMClassifier, 2**7)

    order = baseline.rank(problem.H, problem.Y, 2**7)
    sizes = np.array([1, 10, 513, 999, 1000, 1001, model.n_hidden_, 2800])
    scores = baseline.score_prefixes(problem.take(order), 2**7, sizes)
    assert_array_equal(model.node_order_, order)
    assert_allclose(model.validation_scores_[sizes - 1], scores, atol=1e-12)


def weights_and_bias(layer):
    nodes = layer.layer_.blocks[0].nodes
    return nodes.weights, nodes.bias
