"""Wide sparse rows, which stay sparse from the fit to the prediction."""

import pickle
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.linear_model import Ridge
from sklearn.svm import LinearSVC

from benchmarks import twin
from srelm import Predictor, RELMClassifier, RELMRegressor, SRELMClassifier, SRELMRegressor, load
from srelm._solvers import descent

WIDTH = 20_000


def documents(n_rows, seed, n_classes=4):
    """Three of each row's twelve words come from forty that belong to its class."""
    rng = np.random.default_rng(seed)
    y, words = rng.integers(n_classes, size=n_rows), rng.integers(WIDTH, size=(n_rows, 12))
    words[:, :3] = 40 * y[:, None] + rng.integers(60, size=(n_rows, 3))
    starts = np.arange(0, words.size + 1, 12, dtype=np.int32)
    parts = np.full(words.size, 12**-0.5), words.ravel().astype(np.int32), starts
    return sparse.csr_array(parts, shape=(n_rows, WIDTH)), y  # unsorted, and some twice


X, Y = documents(900, 0)
X_NEW, Y_NEW = documents(2_000, 1)


@pytest.mark.parametrize(("n_rows", "n_classes"), [(900, 2), (900, 4), (6_000, 4)])
def test_the_default_is_linear_as_good_as_an_svm_and_never_dense(n_rows, n_classes):
    train, test = documents(n_rows, 0, n_classes), documents(2_000, 1, n_classes)
    tracemalloc.start()
    model = SRELMClassifier(random_state=0).fit(*train)
    score, peak = model.score(*test), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 50e6 < 8 * n_rows * WIDTH / 2
    assert (model.plan_["hidden"], model.plan_["loss"]) == ("identity", "squared_hinge")
    assert score > LinearSVC().fit(*train).score(*test) - 0.015
    assert model._state.fit.report.held_out_score.get() == pytest.approx(score, abs=0.05)
    assert model.feature_importances_.argmax() < 40 * n_classes + 20


def test_the_readouts_are_those_of_scikit_learn(monkeypatch):
    monkeypatch.setattr(descent, "TOLERANCE", 1e-12)
    weights, summed = np.random.default_rng(0).uniform(0.5, 2, len(Y)), X.copy()
    summed.sum_duplicates()
    ours = RELMClassifier(alpha=0.5, loss="squared_hinge", fit_intercept=False).fit(X, Y, weights)
    theirs = LinearSVC(C=1, fit_intercept=False, tol=1e-8, dual=False).fit(summed, Y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=1e-4)
    ours = RELMRegressor(fit_intercept=False).fit(X, 1e6 * Y, weights)
    theirs = Ridge(ours.alpha_, fit_intercept=False, tol=1e-10).fit(summed, 1e6 * Y, weights)
    assert_allclose(ours.coef_, theirs.coef_, atol=100)


def test_a_column_in_large_units_and_a_large_mean_do_no_harm():
    def with_price(X, seed):
        price = np.random.default_rng(seed).normal(0, 1e5, (X.shape[0], 1))
        return sparse.hstack([X, sparse.csr_array(price)], format="csr"), price[:, 0] / 1e5 + 1e4

    (train, effect), (test, new_effect) = with_price(X, 0), with_price(X_NEW, 1)
    assert SRELMRegressor().fit(train, Y + effect).score(test, Y_NEW + new_effect) > 0.75


def test_n_keep_keeps_the_words_that_matter(tmp_path):
    model = SRELMClassifier(n_keep=150, random_state=0).fit(X, Y)
    assert model.output_weights_.shape == (4, 150) and np.mean(model.node_order_[:150] < 180) > 0.9
    assert model.score(X_NEW, Y_NEW) > 0.8
    H = model.hidden_layer_.transform(X_NEW[:9])
    assert_allclose(
        H @ model.output_weights_.T + model.output_bias_, model.decision_function(X_NEW[:9])
    )


def test_a_row_s_result_does_not_depend_on_its_form(tmp_path):
    SRELMClassifier(random_state=0).fit(X, Y).save(tmp_path / "m.srelm")
    predictor, rows = Predictor.load(tmp_path / "m.srelm", 2), X_NEW[:150]
    outputs = predictor.decision_function(rows)
    assert_allclose(outputs, twin.outputs(predictor._model.network, rows.toarray()))
    for form in (rows.toarray(), rows.tocsc(), sparse.csr_matrix(rows)):
        assert_array_equal(predictor.decision_function(form), outputs)
    assert_array_equal(predictor.decision_function(rows[7:8]), outputs[7:8])
    assert predictor.predict(rows[:0]).shape == (0,)
    rows.data[rows.indptr[5]] = np.nan
    with pytest.raises(ValueError, match="nan in row 5"):
        predictor.predict(rows)


def test_updates_fit_the_retained_rows_again(tmp_path):
    model = SRELMClassifier(keep_statistics=True, random_state=0).fit(X[Y < 3], Y[Y < 3])
    before = model.decision_function(X_NEW[:20])
    model.save(tmp_path / "m.srelm", statistics=True)
    for each in (load(tmp_path / "m.srelm"), pickle.loads(pickle.dumps(model))):
        assert each.partial_fit(X[Y == 3], Y[Y == 3]).score(X_NEW, Y_NEW) > 0.8
    model.partial_fit(X_NEW[Y_NEW < 3][:9], Y_NEW[Y_NEW < 3][:9])
    model.forget(X_NEW[Y_NEW < 3][:9], Y_NEW[Y_NEW < 3][:9])
    assert_allclose(model.decision_function(X_NEW[:20]), before)


def test_the_caller_s_matrix_is_left_as_it_was():
    X, y = documents(100, 0)
    indices = X.indices.copy()
    SRELMClassifier().fit(X, y).predict(X)
    assert_array_equal(X.indices, indices)


def test_other_nodes_can_still_be_asked_for():
    assert SRELMClassifier(20).fit(X[:60], Y[:60]).plan_["hidden"] == "gaussian"
