"""The fitted attributes are the readout that the manual says they are."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge

from srelm import SRELMClassifier, SRELMRegressor

# Enough rows for every rule that a large fit follows: four noisy copies of each digit.
X, Y = (np.concatenate([part] * 4) for part in load_digits(return_X_y=True))
X = (12 * X + np.random.default_rng(0).integers(0, 60, X.shape)).astype(np.uint8)
MODELS = {
    "table": lambda **params: SRELMClassifier(150, activation="relu", random_state=0, **params),
    "images": lambda **params: SRELMClassifier(120, image_shape=(8, 8), random_state=0, **params),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def ridge_of(model, rows):
    targets = np.where(Y[rows, None] == np.arange(10), 1.0, -1.0)
    return Ridge(model.alpha_).fit(model.hidden_layer_.transform(X[rows]), targets)


@each_model
def test_a_given_alpha_gets_the_plain_ridge_solution(make):
    model = make(alpha=30.0).fit(X, Y)
    assert_allclose(model.output_weights_, ridge_of(model, slice(None)).coef_, atol=1e-8)


@each_model
def test_the_attributes_make_up_the_decision_function(make):
    model = make().fit(X, Y)
    outputs = model.hidden_layer_.transform(X) @ model.output_weights_.T + model.output_bias_
    assert model.output_weights_.shape == (10, model.n_hidden_)
    assert_allclose(outputs, model.decision_function(X), atol=5e-3)


def test_coef_is_in_ranked_order():
    rows = np.random.default_rng(0).standard_normal((300, 6))
    model = SRELMRegressor(hidden="identity", scale=False, n_keep=3)
    model.fit(rows, rows @ [0, 1, 0, 9, 0, -3])
    assert_array_equal(model.node_order_[:3], [3, 5, 1])
    assert_allclose(model.output_weights_, [[9, -3, 1]], atol=1e-2)


@each_model
def test_forget_leaves_the_ridge_model_of_the_other_rows(make):
    model = make(loss="squared_error", alpha=3.0).fit(X, Y).forget(X[:500], Y[:500])
    assert_allclose(model.output_weights_, ridge_of(model, slice(500, None)).coef_, atol=1e-8)
