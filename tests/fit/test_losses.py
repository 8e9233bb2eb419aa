"""The margin readouts: what they minimise, when they are chosen, and what updates make of them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import load_digits, make_classification
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import srelm
from srelm import HiddenLayer, RELMClassifier, SRELMClassifier
from srelm._fit.tuning import hard_rows
from srelm._solvers import margin, working_set

MARGIN_LOSSES = ["squared_hinge", "log_loss"]
each_loss = pytest.mark.parametrize("loss", MARGIN_LOSSES)


def noisy_digits(n_copies):
    """Bytes, with each digit's copies apart from the others'."""
    X, y = (part.repeat(n_copies, axis=0) for part in load_digits(return_X_y=True))
    return (9 * X + np.random.default_rng(0).integers(0, 110, X.shape)).astype(np.uint8), y


X_ALL, Y_ALL = noisy_digits(6)
SHUFFLED = np.random.default_rng(0).permutation(
    8_400
)  # In order, they would be held out in blocks.
X, Y, X_TEST, Y_TEST = X_ALL[SHUFFLED], Y_ALL[SHUFFLED], X_ALL[8_400:], Y_ALL[8_400:]
NODES = HiddenLayer(80, hidden="pairs", image_shape=(8, 8), random_state=0).fit(X, Y)


def errors(model):
    return np.sum(model.predict(X) != Y)


@pytest.fixture
def converged(monkeypatch):
    monkeypatch.setattr(margin, "TOLERANCE", 1e-13)


@pytest.mark.parametrize("shape", [(300, 12), (25, 60)], ids=["primal", "dual"])
@each_loss
def test_it_minimises_what_scikit_learn_does(loss, shape, converged):
    rows, y = make_classification(*shape, class_sep=0.7, random_state=0)
    weights, alpha = np.random.default_rng(0).integers(0, 3, len(y)) * 1.0, 4.0
    ours = RELMClassifier(hidden="identity", scale=False, alpha=alpha, loss=loss)
    if loss == "log_loss":  # Their default penalty is our alpha of 4.
        theirs = LogisticRegression(tol=1e-12, max_iter=999)
    else:  # LinearSVC would penalise an intercept.
        theirs = LinearSVC(C=0.5 / alpha, fit_intercept=False, tol=1e-10, dual=False)
        ours.set_params(fit_intercept=False)
    ours.fit(rows, y, weights)
    assert ours.plan_["loss"] == ours.scoring_ == loss
    theirs.fit(rows, y, weights)
    assert_allclose(ours.decision_function(rows), theirs.decision_function(rows), atol=1e-4)


@pytest.mark.parametrize("precision", ["float32", "uint8"])
def test_coarse_products_give_nearly_the_same_readout(precision):
    model = RELMClassifier(hidden=NODES, alpha=10, loss="squared_hinge")
    exact = model.fit(X, Y).decision_function(X_TEST)
    coarse = model.set_params(precision=precision).fit(X, Y).decision_function(X_TEST)
    assert np.abs(coarse - exact).mean() < 0.02


@each_loss
def test_a_margin_makes_fewer_errors_than_ridge_and_is_calibrated(loss):
    model, ridge = (
        RELMClassifier(hidden=NODES, loss=name).fit(X, Y) for name in (loss, "squared_error")
    )
    assert errors(model) < 0.7 * errors(ridge)
    confidence = model.predict_proba(X).max(axis=1).mean()
    assert confidence == pytest.approx(model.score(X, Y), abs=0.02)
    assert model.alpha_ == model.alphas_[np.nanargmax(model.score_surface_[:, -1])]


@pytest.mark.parametrize(
    ("params", "n_rows", "expected"),
    [
        ({}, 8_400, "squared_hinge"),
        ({}, 5_000, "squared_error"),
        ({"alpha": 3.0}, 8_400, "squared_error"),
        ({"scoring": "squared_error"}, 8_400, "squared_error"),
        ({"scoring": "accuracy"}, 8_400, "squared_hinge"),
        ({"alpha": [1.0, 30.0], "loss": "log_loss"}, 300, "log_loss"),
    ],
)
def test_which_loss_is_used(params, n_rows, expected):
    model = SRELMClassifier(hidden=NODES, **params).fit(X[:n_rows], Y[:n_rows])
    assert model.plan_["loss"] == expected
    assert model.validation_scores_.shape == model.sensitivities_.shape == (80,)
    assert np.isfinite(model.validation_scores_[model.n_hidden_ - 1])


def test_auto_keeps_ridge_where_the_margin_is_no_better(monkeypatch):
    monkeypatch.setattr(margin, "_descent", lambda gradient, *_: 0 * gradient)
    assert RELMClassifier(hidden=NODES).fit(X, Y).plan_["loss"] == "squared_error"


@pytest.mark.parametrize("n_copies", [1, 2])
def test_a_source_that_is_read_once_gets_ridge(n_copies):
    model = RELMClassifier(hidden=NODES, loss="squared_hinge").fit_batches([(X, Y)] * n_copies)
    assert model.plan_["loss"] == model.scoring_ == "squared_error"


def test_many_labels_and_validation_rows():
    tags = np.column_stack([Y % 2, Y > 4, Y == 3])
    fits = [
        SRELMClassifier(hidden=NODES, loss=loss).fit(X[::2], tags[::2], None, X[1::2], tags[1::2])
        for loss in ("squared_hinge", "squared_error")
    ]
    assert fits[0].score(X, tags) > fits[1].score(X, tags)


@pytest.mark.parametrize("form", ["array", "mapped", "sparse", "dask"])
def test_too_many_rows_are_sampled_with_little_loss(form, monkeypatch, tmp_path):
    rows, y = np.tile(X, (2, 1)), np.tile(Y, 2)
    model = RELMClassifier(hidden=NODES, alpha=10, loss="squared_hinge")
    whole = model.fit(rows, y).predict(X)
    sizes, make = [], working_set.WorkingSet.of
    monkeypatch.setattr(hard_rows, "MAX_WORKING_BYTES", 6e6)
    monkeypatch.setattr(
        working_set.WorkingSet, "of", lambda *a: sizes.append(len(a[2])) or make(*a)
    )
    if form == "mapped":
        np.save(tmp_path / "X.npy", rows)
        rows = np.load(tmp_path / "X.npy", mmap_mode="r")
    elif form == "dask":
        rows = pytest.importorskip("dask.array").from_array(rows, (3_000, -1))
    model.fit(sparse.csr_array(rows) if form == "sparse" else rows, y)
    assert max(sizes) < len(y) / 3
    assert np.mean(model.predict(X) == whole) > 0.985


def test_a_sample_s_weights_keep_its_sums_unbiased(monkeypatch):
    totals, make = [], working_set.WorkingSet.of
    monkeypatch.setattr(hard_rows, "MAX_WORKING_BYTES", 3e6)
    monkeypatch.setattr(
        working_set.WorkingSet, "of", lambda *a: totals.append(a[2].weights.sum()) or make(*a)
    )
    RELMClassifier(hidden=NODES, alpha=10, loss="log_loss").fit(X, Y, sample_weight=3)
    assert totals[-1] == pytest.approx(3 * len(Y), rel=0.05)


@pytest.mark.parametrize("hidden", ["local", "conv"])
def test_rounds_find_better_nodes_than_the_first_pool_has(hidden, monkeypatch):
    model = SRELMClassifier(400, hidden=hidden, n_keep=32, image_shape=(8, 8), random_state=0)
    with_rounds = model.fit(X, Y).validation_scores_[-1]
    assert model.plan_["rounds"] > 0
    assert_array_equal(np.sort(model.node_order_), np.arange(400))
    assert model.sensitivities_.shape == (400,)
    monkeypatch.setattr(f"srelm._nodes.families.{hidden}.FAMILY.n_rounds", 0)
    assert with_rounds > model.fit(X, Y).validation_scores_[-1]


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("n_classes", [2, 10])
@each_loss
def test_updates_keep_the_margin_s_gain(loss, n_classes, fit_intercept, tmp_path):
    y, first, rest = Y % n_classes, slice(0, None, 2), slice(1, None, 2)
    params = {"hidden": NODES, "alpha": 10, "fit_intercept": fit_intercept}
    model = RELMClassifier(**params, loss=loss).fit(X[first], y[first])
    before = model.decision_function(X)
    model.save(tmp_path / "m.srelm", statistics=True)
    unmoved = srelm.load(tmp_path / "m.srelm").partial_fit(X[:1], y[:1], sample_weight=1e-9)
    assert_allclose(unmoved.decision_function(X), before, atol=1e-3)

    def log_loss(fitted):
        return metrics.log_loss(y, fitted.predict_proba(X))

    first_loss, ridge_loss = log_loss(model), log_loss(RELMClassifier(**params).fit(X, y))
    assert log_loss(model.partial_fit(X[rest], y[rest])) < min(first_loss, ridge_loss)


@pytest.mark.parametrize(("batch_rows", "allowed"), [(8_400, 0.01), (700, 0.04)])
@each_loss
def test_updates_learn_rows_of_a_new_kind_as_ridge_does(loss, batch_rows, allowed):
    shifted = np.roll(X, 1, axis=1)
    scores = []
    for name in (loss, "squared_error"):
        model = RELMClassifier(hidden=NODES, alpha=10, loss=name).fit(X[::2], Y[::2])
        for rows in np.split(np.random.default_rng(0).permutation(len(Y)), len(Y) // batch_rows):
            model.partial_fit(shifted[rows], Y[rows]).predict(X[:1])
        scores.append((model.score(shifted, Y) + model.score(X, Y)) / 2)
    assert scores[0] > scores[1] - allowed


@each_loss
def test_an_update_that_outweighs_the_fit_comes_close_to_a_new_one(loss):
    model = RELMClassifier(hidden=NODES, alpha=10, loss=loss)
    whole = model.fit(X, Y).score(X, Y)
    assert model.fit(X[::29], Y[::29]).partial_fit(X, Y).score(X, Y) > whole - 0.01


@each_loss
def test_more_nodes_than_rows_and_many_classes(loss):
    model = SRELMClassifier(hidden=NODES, loss=loss, n_keep=70).fit(X[::150], Y[::150])
    assert model.score(X[::150], Y[::150]) > 0.9


def test_a_class_of_one_held_out_row_does_not_choose_the_model():
    y = np.r_[10, Y[1:]]  # The first row is always held out.
    assert SRELMClassifier(hidden=NODES, class_weight="balanced").fit(X, y).score(X, Y) > 0.85


def test_a_class_can_join_a_margin_fit():
    early = Y < 2
    model = RELMClassifier(hidden=NODES, alpha=10, loss="squared_hinge").fit(X[early], Y[early])
    assert (
        model.partial_fit(X[Y == 7], Y[Y == 7]).score(X[early | (Y == 7)], Y[early | (Y == 7)])
        > 0.95
    )


@each_loss
def test_forget_keeps_the_loss(loss):
    model = RELMClassifier(hidden=NODES, alpha=10, loss=loss).fit(X, Y)
    before = model.decision_function(X_TEST)
    rest = RELMClassifier(hidden=NODES, alpha=10, loss=loss).fit(X[500:], Y[500:])
    rest = rest.decision_function(X_TEST)
    after = model.forget(X[:500], Y[:500]).decision_function(X_TEST)
    assert model.plan_["loss"] == loss
    assert np.linalg.norm(after - rest) < np.linalg.norm(before - rest)
    ridge = RELMClassifier(hidden=NODES, alpha=10, loss="squared_error").fit(X[500:], Y[500:])
    assert errors(model) < 0.8 * errors(ridge)


@pytest.mark.parametrize(
    ("params", "message"),
    [
        ({"loss": "hinge"}, "loss must be one of"),
        ({"loss": "log_loss", "scoring": "squared_error"}, "cannot judge"),
    ],
)
def test_bad_settings(params, message):
    with pytest.raises(ValueError, match=message):
        RELMClassifier(**params).fit(X, Y)


@each_loss
def test_degenerate_data(loss):
    constant = SRELMClassifier(loss=loss).fit(np.ones((40, 3)), np.arange(40) % 4 == 0)
    assert not constant.predict([[1, 5, 1]])[0]
    pair = SRELMClassifier(loss=loss, random_state=0).fit([[0.0], [1.0]], ["a", "b"])
    assert pair.predict([[0.0], [1.0]]).tolist() == ["a", "b"]
