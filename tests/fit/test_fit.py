"""What a fit gives, on ordinary and on awkward data."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.linalg import LinAlgWarning
from sklearn import datasets
from sklearn.linear_model import Ridge, RidgeClassifier
from sklearn.metrics import r2_score
from sklearn.utils.class_weight import compute_sample_weight

from srelm import HiddenLayer, RELMClassifier, RELMRegressor, SRELMClassifier, SRELMRegressor
from srelm._fit.settings import NONLINEARITIES
from srelm._nodes import families
from srelm._nodes.families.adapted import AdaptedFamily
from srelm._solvers import ridge

X_DIGITS, Y_DIGITS = datasets.load_digits(return_X_y=True)
X_WINE, Y_WINE = datasets.load_wine(return_X_y=True)


def held_out_score(model, X, y):
    return model.set_params(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2])


@pytest.mark.parametrize("activation", NONLINEARITIES)
@pytest.mark.parametrize(
    "hidden", [name for name in families.NAMES if name not in ("identity", "boxes", "filters")]
)
def test_every_family_learns_digits(hidden, activation):
    model = RELMClassifier(150, hidden=hidden, activation=activation, image_shape=(8, 8))
    assert held_out_score(model, X_DIGITS[:600], Y_DIGITS[:600]) > (
        0.85 if isinstance(families.family_named(hidden), AdaptedFamily) else 0.75
    )
    assert (model.plan_["hidden"], model.plan_["activation"]) == (hidden, activation)
    rounded = hidden != "uniform" and activation != "rbf"
    assert model.hidden_layer_.layer_.blocks[-1].nodes.takes_bytes == rounded


@pytest.mark.parametrize("hidden", ["local", "conv"])
@pytest.mark.parametrize("shape", [(9, 13, 3), (1, 30, 1), (30, 2, 2), (1, 1, 1)])
def test_images_of_any_shape_and_range(shape, hidden):
    rng = np.random.default_rng(0)
    y = rng.integers(0, 2, 200)
    images = 1e6 + rng.standard_normal((200, *shape)) + 6 * y[:, None, None, None]
    assert held_out_score(SRELMClassifier(60, hidden=hidden, image_shape=shape), images, y) > 0.95


@pytest.mark.parametrize(
    "labels",
    [
        np.array(["b", "007", "NA"]),
        np.array([-5, 9, 2**60]),
        np.array([2.0, 0, 1]),
        np.array(["x", "y", ""], object),
    ],
)
def test_labels_come_back_as_given(labels):
    model = SRELMClassifier(60, random_state=0).fit(X_WINE, labels[Y_WINE])
    assert model.predict(X_WINE).dtype == labels.dtype
    assert model.score(X_WINE, labels[Y_WINE]) > 0.97


@pytest.mark.parametrize("image_shape", [None, (8, 8)])
@pytest.mark.parametrize(
    "form", [np.uint8, np.int64, np.float32, np.asfortranarray, sparse.csr_matrix, sparse.coo_array]
)
def test_the_same_values_give_the_same_model(form, image_shape):
    X, y = X_DIGITS[:150], Y_DIGITS[:150]
    model = SRELMClassifier(70, image_shape=image_shape, random_state=0)
    expected = model.fit(X, y).output_weights_
    assert_allclose(model.set_params(n_jobs=3).fit(form(X), y).output_weights_, expected, rtol=1e-9)


def test_awkward_columns_cost_little():
    rng, n = np.random.default_rng(0), len(X_WINE)
    rare = np.zeros(n)
    rare[[0, 1]] = 1e-9, 1e-8
    offset, tiny, huge = X_WINE[:, :4] + 1e12, X_WINE[:, 4:8] * 1e-40, X_WINE[:, 11:] * 1e40
    skewed = np.column_stack([np.exp(X_WINE[:, 8:11] * 3), rng.pareto(0.5, n)])
    constant, duplicate = np.full((n, 2), [0, 0.1]), X_WINE[:, [12, 12]]
    X = np.column_stack([offset, tiny, huge, skewed, constant, duplicate, rare])
    with pytest.warns(UserWarning, match="whose usual values"):
        assert held_out_score(SRELMClassifier(), X, Y_WINE) > 0.93


@pytest.mark.parametrize(
    "rows", [np.r_[0:5, 60:65], np.r_[0:40, 60:100, 170], np.r_[0, 60]], ids=["ten", "lone", "two"]
)
def test_tiny_data_and_a_class_of_one_row(rows):
    model = SRELMClassifier(random_state=0).fit(X_WINE[rows], Y_WINE[rows])
    assert_array_equal(model.classes_, np.unique(Y_WINE[rows]))
    assert_allclose(model.predict_proba(X_WINE[::40]).sum(axis=1), 1)
    assert model.score(X_WINE[rows], Y_WINE[rows]) > 0.95


def test_columns_that_say_nothing_give_the_commonest_class():
    y = np.arange(40) % 4 == 0
    assert not SRELMClassifier(random_state=0).fit(np.ones((40, 3)), y).predict([[1, 5, 1]])[0]


def test_repeated_rows_are_learnt():
    X = np.tile([[0, 0], [0, 1], [1, 0], [1, 1]], (30, 1))
    assert (
        SRELMClassifier(random_state=0).fit(X, X[:, 0] ^ X[:, 1]).score(X, X[:, 0] ^ X[:, 1]) == 1
    )


def test_irrelevant_columns_are_played_down():
    X, y = datasets.make_friedman1(600, n_features=20, noise=0.5, random_state=0)
    assert held_out_score(SRELMRegressor(), X, y) > 0.9


def test_outputs_in_different_units_all_count():
    X = np.random.default_rng(0).uniform(-2, 2, (400, 2))
    Y = np.column_stack([1e9 + 1e4 * X[:, 0], 1e-6 * np.sin(2 * X[:, 1])])
    model = SRELMRegressor(random_state=0).fit(X[::2], Y[::2])
    assert r2_score(Y[1::2], model.predict(X[1::2]), multioutput="raw_values").min() > 0.99


def test_multilabel():
    X = np.random.default_rng(0).standard_normal((500, 3))
    Y = np.column_stack([X[:, 0] > 0, X[:, 1] * X[:, 2] > 0, X[:, 2] > 1]).astype(int)
    model = SRELMClassifier(class_weight="balanced", random_state=0)
    assert held_out_score(model, X, Y) > 0.8
    assert_array_equal(model.predict_proba(X) > 0.5, model.predict(X))


@pytest.mark.parametrize("n_classes", [2, 4])
def test_probabilities_are_calibrated(n_classes):
    X, y = datasets.make_classification(
        9000, 6, n_informative=4, n_classes=n_classes, class_sep=0.8, random_state=0
    )
    model = SRELMClassifier(200, random_state=0).fit(X[:3000], y[:3000])
    probabilities, predicted = model.predict_proba(X[3000:]), model.predict(X[3000:])
    assert_array_equal(probabilities.argmax(axis=1), predicted)
    confidence, right = probabilities.max(axis=1), predicted == y[3000:]
    for part in np.array_split(np.argsort(confidence), 3):
        assert confidence[part].mean() == pytest.approx(right[part].mean(), abs=0.05)


@pytest.mark.parametrize("hidden", ["auto", "identity"])
def test_a_rare_class_gets_its_true_probability(hidden):
    rng = np.random.default_rng(0)
    X = rng.standard_normal((23_000, 3))
    truth = 1 / (1 + np.exp(6 - 2.5 * X[:, 0]))
    model = SRELMClassifier(200 if hidden == "auto" else 3, hidden=hidden, random_state=0)
    model.fit(X[:3000], rng.random(3000) < truth[:3000])
    likely = (truth > 0.3) & (truth < 0.8)
    assert model.predict_proba(X[likely])[:, 1].mean() == pytest.approx(
        truth[likely].mean(), abs=0.15
    )


def test_a_column_that_the_sample_never_saw_vary_still_counts():
    X = np.random.default_rng(0).standard_normal((12_000, 2))
    X[:11_000, 1] = 0
    model = RELMRegressor(hidden="identity", alpha=1e-3).fit_batches([(X, X.sum(axis=1))])
    assert model.score(X[11_000:], X[11_000:].sum(axis=1)) > 0.999


def test_balancing_many_labels_keeps_all_rows_in_play():
    X, Y = datasets.make_multilabel_classification(600, 40, n_classes=20, random_state=0)
    plain, balanced = (
        RELMClassifier(hidden="identity", class_weight=weights).fit(X[::2], Y[::2])
        for weights in (None, "balanced")
    )
    errors = [np.mean(model.predict(X[1::2]) != Y[1::2]) for model in (plain, balanced)]
    assert errors[1] < 1.2 * errors[0]


@pytest.mark.parametrize(
    ("dtype", "labels"),
    [("Int64", [2**60, 2**60 + 1, 5]), ("boolean", [True, False, True]), (object, [3, 1, 2]),
     ("string", ["a", "1", "NA"]), ("category", [7, 8, 9])],
)  # fmt: skip
def test_labels_in_pandas_types_keep_their_values(dtype, labels):
    y = pd.Series([labels[i] for i in Y_WINE], dtype=dtype)
    classes = RELMClassifier(10).fit(X_WINE, y).classes_.tolist()
    assert [(c, type(c)) for c in classes] == [(c, type(c)) for c in sorted(set(labels))]


@pytest.mark.parametrize("class_weight", ["balanced", {0: 5, 2: 0.5}])
@pytest.mark.parametrize("n_rows", [178, 11], ids=["primal", "dual"])
def test_identity_is_ridge(n_rows, class_weight):
    rows = np.linspace(0, 177, n_rows).astype(int)
    X, y = X_WINE[rows], Y_WINE[rows]
    ours = RELMClassifier(hidden="identity", alpha=2, scale=False, class_weight=class_weight)
    theirs = RidgeClassifier(2).fit(X, y, compute_sample_weight(class_weight, y))
    assert_allclose(ours.fit(X, y).decision_function(X), theirs.decision_function(X), atol=1e-7)


def test_identity_names_the_kept_columns_of_very_wide_rows(monkeypatch):
    monkeypatch.setattr(ridge, "MAX_WIDE_GRAM", 200)
    X = np.random.default_rng(0).standard_normal((120, 1000))
    model = SRELMRegressor(hidden="identity", scale=False, alpha=1.0).fit(X, X[:, 7] - X[:, 900])
    kept = model.node_order_[: model.n_hidden_]
    assert set(kept[:2]) == {7, 900}
    assert_allclose(
        model.output_weights_[0], Ridge(model.alpha_).fit(X[:, kept], X[:, 7] - X[:, 900]).coef_
    )
    scored = np.flatnonzero(np.isfinite(model.validation_scores_)) + 1
    assert_array_equal(scored, [*range(1, 201), 250, 500, 1000])


def test_sparse_rows_are_never_dense_all_at_once():
    X = sparse.random_array((12_000, 2_000), density=0.002, format="csr", random_state=0)
    model = RELMClassifier(20, hidden="uniform", alpha=1, random_state=0)
    tracemalloc.start()
    model.fit(X, np.arange(12_000) % 2).predict(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 12_000 * 2_000 * 8 / 4


def test_the_search_keeps_its_surface_and_takes_the_fewest_nodes_within_tol():
    model = SRELMClassifier(80, alpha=[1e3, 0.1, 1], tol=0.01, random_state=0).fit(X_WINE, Y_WINE)
    assert model.score_surface_.shape == (3, 80)
    assert model.alpha_ == model.alphas_[model.score_surface_.max(axis=1).argmax()]
    close = model.validation_scores_ >= model.score_surface_.max() - 0.01
    assert model.n_hidden_ == close.argmax() + 1 < 80
    assert model.set_params(n_keep=7).fit(X_WINE, Y_WINE).output_weights_.shape == (3, 7)


def test_validation_rows_never_enter_the_fit_and_held_out_rows_go_back_in():
    model = RELMClassifier(40, hidden="uniform", alpha=1, random_state=0)
    alone = model.fit(X_WINE[::2], Y_WINE[::2]).output_weights_
    H = model.hidden_layer_.transform(X_WINE[::2])
    assert_allclose(alone, RidgeClassifier(1).fit(H, Y_WINE[::2]).coef_, atol=1e-9)
    model.fit(X_WINE[::2], Y_WINE[::2], X_val=X_WINE[1::2], y_val=Y_WINE[1::2])
    assert_array_equal(model.output_weights_, alone)


def test_held_out_scores_are_not_flattered_by_the_ranking():
    rng = np.random.default_rng(0)
    X, y = rng.standard_normal((200, 300)), rng.integers(0, 2, 200)
    model = SRELMClassifier(hidden="identity", scoring="accuracy", alpha=1, n_keep=40).fit(X, y)
    assert model.score(X, y) > 0.9
    assert model.validation_scores_[-1] < 0.62


@pytest.mark.parametrize("n_hidden", [100, 400], ids=["primal", "dual"])
def test_an_ill_conditioned_system_recovers_with_a_warning(n_hidden):
    X = np.linspace(-3, 3, 200)[:, None]
    model = RELMRegressor(n_hidden, hidden="uniform", alpha=1e-300, random_state=0)
    with pytest.warns(LinAlgWarning, match="ill-conditioned"):
        model.fit(X, np.sinc(X[:, 0] / 2))
    assert model.score(X, np.sinc(X[:, 0] / 2)) > 0.999


@pytest.mark.parametrize("precision", ["float32", "uint8"])
def test_coarse_products_give_nearly_the_same_model(precision):
    layer = HiddenLayer(100, hidden="pairs", image_shape=(8, 8), random_state=0)
    model = RELMClassifier(hidden=layer.fit(X_DIGITS, Y_DIGITS), alpha=10)
    exact = model.fit(X_DIGITS, Y_DIGITS).decision_function(X_DIGITS)
    coarse = model.set_params(precision=precision).fit(X_DIGITS, Y_DIGITS)
    assert_allclose(coarse.decision_function(X_DIGITS), exact, atol=0.03)


@pytest.mark.parametrize("n_hidden", [50, 400], ids=["primal", "dual"])
def test_a_regression_with_nothing_to_choose_solves_once_until_asked(n_hidden, monkeypatch):
    solves, solve = [], ridge.Ridge._regularised
    monkeypatch.setattr(ridge.Ridge, "_regularised", lambda *args: solves.append(1) or solve(*args))
    X = X_WINE[:, 1:].copy()
    model = RELMRegressor(n_hidden, alpha=1.0, random_state=0).fit(X, X_WINE[:, 0])
    model.predict(X)
    assert len(solves) == 1
    X[:] = 0  # The caller's array is the caller's again.
    searched = RELMRegressor(n_hidden, alpha=[1.0, 1e9], random_state=0)
    expected = searched.fit(X_WINE[:, 1:], X_WINE[:, 0]).validation_scores_
    assert_allclose(model.validation_scores_, expected)


def test_progress_goes_to_standard_error_when_asked(capsys):
    SRELMClassifier(20).fit(X_WINE, Y_WINE)
    assert capsys.readouterr() == ("", "")
    SRELMClassifier(20, verbose=1).fit(X_WINE, Y_WINE)
    printed = capsys.readouterr()
    assert "Statistics" in printed.err and not printed.out


def test_many_one_hot_columns_do_not_drown_the_numbers():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(1_200, 3))
    X = np.column_stack([Z * [1, 1, 1_000], np.eye(150)[rng.integers(150, size=len(Z))]])
    assert held_out_score(SRELMRegressor(300), X, Z[:, 0] * Z[:, 1] + Z[:, 2]) > 0.9
