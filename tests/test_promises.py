"""What programs written against a release rely on.

released_interface.json lists each release's callables and flags. In it, `*` marks an argument
that was keyword-only, and `=` one that had a default. Add to it, and take nothing out.
"""

import inspect
import json
import pkgutil
import warnings
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits
from sklearn.linear_model import Ridge

from srelm import RELMClassifier, SRELMClassifier, SRELMRegressor
from srelm._cli import main

RELEASED = json.loads(Path(__file__).with_name("released_interface.json").read_text())

# Enough rows for every rule that a large fit follows: four noisy copies of each digit.
X, Y = (np.concatenate([part] * 4) for part in load_digits(return_X_y=True))
X = (12 * X + np.random.default_rng(0).integers(0, 60, X.shape)).astype(np.uint8)
MODELS = {
    "table": lambda **params: SRELMClassifier(150, activation="relu", random_state=0, **params),
    "images": lambda **params: SRELMClassifier(300, image_shape=(8, 8), random_state=0, **params),
}
each_model = pytest.mark.parametrize("make", MODELS.values(), ids=MODELS)


def ridge_of(model, rows):
    targets = np.where(Y[rows, None] == np.arange(10), 1.0, -1.0)
    return Ridge(model.alpha_).fit(model.hidden_layer_.transform(X[rows]), targets)


@pytest.mark.parametrize(("name", "arguments"), RELEASED["callables"].items())
def test_every_call_still_binds(name, arguments):
    signature = inspect.signature(pkgutil.resolve_name(name))
    now = {key: value for key, value in signature.parameters.items() if key != "self"}
    then = arguments.split()
    positional = [word.rstrip("=") for word in then if not word.startswith("*")]
    assert list(now)[: len(positional)] == positional
    assert all(now[key].kind is inspect.Parameter.POSITIONAL_OR_KEYWORD for key in positional)
    assert {word.strip("*=") for word in then} <= now.keys()
    required = {key for key, value in now.items() if value.default is value.empty}
    assert required <= {word.strip("*") for word in then}


@pytest.mark.parametrize(("command", "flags"), RELEASED["commands"].items())
def test_every_flag_is_still_there(command, flags):
    assert set(flags.split()) <= {o for p in main.commands[command].params for o in p.opts}


@each_model
def test_a_given_alpha_gets_the_plain_ridge_solution(make):
    model = make(alpha=30.0).fit(X, Y)
    assert_allclose(model.coef_, ridge_of(model, slice(None)).coef_, atol=1e-8)


@each_model
def test_the_attributes_make_up_the_decision_function(make):
    model = make().fit(X, Y)
    outputs = model.hidden_layer_.transform(X) @ model.coef_.T + model.intercept_
    assert model.coef_.shape == (10, model.n_hidden_)
    assert_allclose(outputs, model.decision_function(X), atol=5e-3)


def test_coef_is_in_ranked_order():
    rows = np.random.default_rng(0).standard_normal((300, 6))
    model = SRELMRegressor(hidden="identity", scale=False, n_keep=3)
    model.fit(rows, rows @ [0, 1, 0, 9, 0, -3])
    assert_array_equal(model.node_order_[:3], [3, 5, 1])
    assert_allclose(model.coef_, [[9, -3, 1]], atol=1e-2)


@each_model
def test_forget_leaves_the_ridge_model_of_the_other_rows(make):
    model = make().fit(X, Y)
    with warnings.catch_warnings(action="ignore"):
        model.forget(X[:500], Y[:500])
    assert_allclose(model.coef_, ridge_of(model, slice(500, None)).coef_, atol=1e-8)


def test_plain_arrays_with_nan_are_refused_even_where_no_node_reads_them():
    rows = np.random.default_rng(0).standard_normal((50, 6))
    model = SRELMClassifier(hidden="identity", n_keep=1).fit(rows, rows[:, 0] > 0)
    rows[7, 5] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(rows)
    with pytest.raises(ValueError, match="NaN"):
        RELMClassifier().fit(rows, rows[:, 0] > 0)
