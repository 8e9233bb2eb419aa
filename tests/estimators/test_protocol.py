"""scikit-learn's protocol."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_iris, load_wine
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    check_sample_weight_equivalence_on_dense_data,
    check_sample_weight_equivalence_on_sparse_data,
    parametrize_with_checks,
)

from srelm import HiddenLayer, RELMClassifier, RELMRegressor, SRELMClassifier, SRELMRegressor

ESTIMATORS = [RELMClassifier, SRELMClassifier, RELMRegressor, SRELMRegressor]
EQUIVALENCE = [
    check_sample_weight_equivalence_on_dense_data,
    check_sample_weight_equivalence_on_sparse_data,
]


@parametrize_with_checks(
    [cls() for cls in [*ESTIMATORS, HiddenLayer]],
    expected_failed_checks=lambda _: {
        check.__name__: "nodes and folds are drawn from the rows" for check in EQUIVALENCE
    },
)
def test_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("check", EQUIVALENCE)
@pytest.mark.parametrize(
    "estimator",
    [RELMRegressor(40), SRELMRegressor(40, n_keep=5), RELMRegressor(5)],
    ids=["dual", "ranked", "primal"],
)
def test_weights_equal_repeats_once_nodes_and_alpha_are_fixed(estimator, check):
    check("srelm", clone(estimator).set_params(hidden="uniform", scale=False, alpha=0.1))


@pytest.mark.parametrize("n_hidden", [20, 400])
def test_weights_equal_repeats_in_the_search_once_its_rows_are_fixed(n_hidden):
    X, y = load_iris(return_X_y=True)
    weights = np.random.default_rng(0).integers(0, 4, 75)
    layer = HiddenLayer(n_hidden, random_state=0).fit(X)
    model = SRELMClassifier(hidden=FrozenEstimator(layer), alpha=[0.1, 1, 10], n_keep=12)
    validation = {"X_val": X[1::2], "y_val": y[1::2]}
    weighted = clone(model).fit(X[::2], y[::2], weights, **validation)
    repeated = clone(model).fit(X[::2].repeat(weights, 0), y[::2].repeat(weights), **validation)
    assert_allclose(weighted.score_surface_, repeated.score_surface_, rtol=1e-8)
    assert_allclose(weighted.sensitivities_, repeated.sensitivities_, rtol=1e-6, atol=1e-12)
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X), atol=1e-6)


@pytest.mark.parametrize("cls", [*ESTIMATORS, HiddenLayer])
def test_feature_names(cls):
    check_dataframe_column_names_consistency(cls.__name__, cls(20))


def test_pipeline_grid_search_and_cross_validation():
    X, y = load_wine(return_X_y=True)
    search = GridSearchCV(SRELMClassifier(60, random_state=0), {"n_keep": [1, 20]}, cv=3).fit(X, y)
    assert search.best_params_ == {"n_keep": 20}
    pipeline = make_pipeline(HiddenLayer(50, random_state=0), LogisticRegression(max_iter=999))
    assert cross_val_score(pipeline, X, y, cv=3).mean() > 0.9


def test_hidden_layer_is_the_one_under_the_readout():
    X, y = load_wine(return_X_y=True, as_frame=True)
    model = SRELMClassifier(60, random_state=0).fit(X, y)
    H = model.hidden_layer_.set_output(transform="pandas").transform(X)
    assert isinstance(H, pd.DataFrame)
    assert_allclose(
        H @ model.output_weights_.T + model.output_bias_, model.decision_function(X), atol=1e-3
    )


def test_a_pickled_stream_goes_on():
    X, y = load_iris(return_X_y=True)
    model = RELMClassifier(30, keep_statistics=True, random_state=0).partial_fit(X[::2], y[::2])
    model.predict(X)
    copy = pickle.loads(pickle.dumps(model))
    for each in (model, copy):
        each.partial_fit(X[1::2], y[1::2])
    assert_array_equal(copy.output_weights_, model.output_weights_)


def test_importing_srelm_leaves_scikit_learn_out(tmp_path):
    code = "import sys, srelm; srelm.Predictor; sys.exit('sklearn' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True, cwd=tmp_path)
