"""Data that could make a fit print a good score and serve a bad model."""

import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import datasets
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

from benchmarks import twin
from srelm import RELMRegressor, SRELMClassifier, SRELMRegressor, load
from srelm._data.duplicates import with_groups
from srelm._data.rows import Rows
from srelm._data.splits import split
from srelm._data.task import ClassTask
from srelm._nodes import families

PIXELS, DIGITS = datasets.load_digits(return_X_y=True)


def printed_score(model):
    return model._state.fit.report.held_out_score.get()


def smooth(rng, n_rows, noise=0.3):
    X = rng.normal(size=(n_rows, 5))
    return X, np.sin(X[:, 0]) + X[:, 1] * X[:, 2] / 2 + X[:, 3] + noise * rng.normal(size=n_rows)


@pytest.mark.parametrize("n_rows", [600, 6_000])
def test_one_gross_input_is_named_and_does_no_harm(n_rows):
    rng = np.random.default_rng(0)
    (X, y), fresh = smooth(rng, n_rows), smooth(rng, 2_000)
    clean = SRELMRegressor(200, random_state=0).fit(X, y).score(*fresh)
    X[17, 3] = 999_999
    with pytest.warns(UserWarning, match="Row 17 has 999,999 in column 3 of X"):
        model = SRELMRegressor(200, random_state=0).fit(X, y)
    assert model.score(*fresh) > clean - 0.02


def test_one_gross_pixel_does_no_harm():
    X, model = PIXELS / 16, SRELMClassifier(300, image_shape=(8, 8), random_state=0)
    clean = model.fit(X[:500], DIGITS[:500]).score(X[500:], DIGITS[500:])
    X[3, 20] = -9999
    with pytest.warns(UserWarning, match="Row 3 has -9,999 in column 20"):
        model.fit(X[:500], DIGITS[:500])
    assert model.score(X[500:], DIGITS[500:]) > clean - 0.02


def test_a_gross_target_is_named():
    X, y = smooth(np.random.default_rng(0), 500)
    y += 5
    y[40] *= 100
    with pytest.warns(UserWarning, match="Row 40 has .* in y"):
        SRELMRegressor(50).fit(X, y)


def test_a_long_tail_is_no_gross_value():
    rng = np.random.default_rng(0)
    X = rng.lognormal(0, 1.5, (3_000, 8))
    assert SRELMRegressor(100).fit(X, np.log(X[:, 0])).score(X, np.log(X[:, 0])) > 0.95


@pytest.mark.parametrize(("n_rows", "how"), [(400, "fit"), (3_000, "fit"), (6_000, "stream")])
def test_rows_that_occur_twice_score_as_if_once(n_rows, how):
    rng = np.random.default_rng(0)
    (X, y), fresh = smooth(rng, n_rows, noise=1), smooth(rng, 4_000, noise=1)
    once = SRELMRegressor(400, random_state=0).fit(X, y)
    rows, model = rng.permutation(2 * n_rows) // 2, SRELMRegressor(400, random_state=0)
    if how == "fit":
        model.fit(X[rows], y[rows])
    else:
        model.fit_batches((X[part], y[part]) for part in np.array_split(rows, 5))
    assert model.score(*fresh) > once.score(*fresh) - 0.04
    assert printed_score(model) == pytest.approx(model.score(*fresh), abs=0.1)


@pytest.mark.parametrize("n_rows", [600, 6_000])
def test_groups_keep_what_only_they_share_out_of_the_score(n_rows):
    rng = np.random.default_rng(0)
    groups = rng.integers(n_rows // 20, size=n_rows)
    X = rng.normal(size=(n_rows, 3))[groups] + rng.normal(0, 0.01, (n_rows, 3))
    y = rng.normal(size=n_rows)[groups]  # Nothing about a new group can be known.
    model = SRELMRegressor(400, random_state=0)
    assert printed_score(model.fit(X, y)) > 0.5
    assert printed_score(model.fit(X, y, groups=[f"patient {g}" for g in groups])) < 0.2


@pytest.mark.parametrize("n_rows", [90, 7_000])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_no_split_parts_duplicates(n_rows, form):
    rng = np.random.default_rng(0)
    sources = rng.integers(n_rows // 2, size=n_rows)
    X = rng.normal(size=(n_rows, 3))[sources]
    rows = with_groups(Rows(form(X), sources % 2, np.ones(n_rows), np.arange(n_rows)), 10_000)
    splits = split(rows, ClassTask(2))
    assert splits
    for held in splits:
        assert len(held) and not np.isin(np.delete(sources, held), sources[held]).any()


@pytest.mark.parametrize(
    ("groups", "message"),
    [([0, 1], "has shape"), ([0] * 30, "one group"), ([np.nan, 1] * 15, "missing labels")],
)
def test_bad_groups(groups, message):
    with pytest.raises(ValueError, match=message):
        RELMRegressor().fit(*smooth(np.random.default_rng(0), 30), groups=groups)


@pytest.mark.parametrize("seed", range(2))
def test_a_rare_class_is_ranked_as_well_as_by_logistic_regression(seed):
    rng = np.random.default_rng(seed)
    X, y = rng.normal(size=(120_000, 10)), rng.random(120_000) < 1 / 500
    X[y, :3] += 1.8
    model, peer = SRELMClassifier(600, random_state=0), LogisticRegression()
    ours, theirs = (
        roc_auc_score(y[20_000:], each.fit(X[:20_000], y[:20_000]).decision_function(X[20_000:]))
        for each in (model, peer)
    )
    assert ours > theirs - 0.02


@pytest.mark.parametrize("activation", ["auto", "rbf", "relu"])
def test_a_classifier_answers_far_outside_as_at_the_edge(activation):
    X, y = smooth(np.random.default_rng(0), 500)
    model = SRELMClassifier(100, activation=activation, random_state=0).fit(X, y > 0)
    edge, far = X[:4].copy(), X[:4].copy()
    edge[:, 3], far[:, 3] = X[:, 3].max(), 1e6
    assert_array_equal(model.predict_proba(far), model.predict_proba(edge))


def test_a_table_in_other_units_gets_a_warning():
    X, y = smooth(np.random.default_rng(0), 200)
    with pytest.warns(UserWarning, match="outside the values that the model learnt in column 2"):
        RELMRegressor(20).fit(X, y).predict(X * [1, 1, 1000, 1, 1])


@pytest.mark.parametrize(
    "hidden", [h for h in families.NAMES if h not in ("local", "conv", "filters")]
)
def test_importances_name_the_columns_that_matter_whatever_their_units(hidden, tmp_path):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(600, 8))
    y = 2 * X[:, 5] - X[:, 2] + rng.normal(0, 0.1, 600)
    model = SRELMRegressor("auto" if hidden == "identity" else 150, hidden=hidden, random_state=0)
    importances = model.fit(X * np.logspace(3, -3, 8), y).feature_importances_
    assert importances.sum() == pytest.approx(1)
    assert np.argsort(-importances)[:2].tolist() == [5, 2]
    assert importances[5] / importances[2] == pytest.approx(2, rel=0.35)
    model.save(tmp_path / "m.srelm")
    assert_array_equal(load(tmp_path / "m.srelm").feature_importances_, importances)


@pytest.mark.parametrize(("hidden", "activation"), [("local", "auto"), ("conv", "relu")])
def test_pixels_that_never_vary_have_no_importance(hidden, activation):
    model = SRELMClassifier(200, hidden=hidden, activation=activation, image_shape=(8, 8))
    importances = model.fit(PIXELS[:400], DIGITS[:400]).feature_importances_
    assert not importances[PIXELS[:400].std(axis=0) == 0].any()
    assert importances.reshape(8, 8)[:, 2:6].sum() > 0.7


@pytest.mark.parametrize("selector", [RFE, SelectFromModel])
def test_importances_select_columns(selector):
    X = np.random.default_rng(0).normal(size=(400, 6))
    count = {"n_features_to_select": 2, "step": 2} if selector is RFE else {"max_features": 2}
    model = SRELMClassifier(100, random_state=0)
    chosen = selector(model, importance_getter="feature_importances_", **count)
    assert chosen.fit(X, X[:, 1] * X[:, 4] > 0).get_support(indices=True).tolist() == [1, 4]


def awkward(seed):
    """Training rows with several kinds of trouble, and clean fresh ones."""
    rng = np.random.default_rng(seed)
    n_rows, is_regression = int(rng.choice([500, 1_500, 6_000])), bool(seed % 2)
    X, y = smooth(rng, n_rows + 4_000, noise=rng.choice([0.1, 0.7]))
    if not is_regression:
        y = np.digitize(y, np.quantile(y, [0.5, rng.choice([0.75, 0.99])]))
    flags = rng.random((len(X), 2)) < [0.5, 0.003]
    X = np.column_stack([X, np.full(len(X), 7), X[:, 0] - X[:, 1], X[:, 3], flags])
    X = (X + rng.choice([0, 0, 1e4, 1e9], 10)) * 10.0 ** rng.choice([-12, 0, 0, 12], 10)
    y = y * 10.0 ** rng.choice([-9, 0, 9]) if is_regression else y
    rows = rng.integers(n_rows // 2, size=n_rows) if rng.random() < 0.5 else np.arange(n_rows)
    train = X[rows]
    for column in rng.choice(5, rng.integers(3), replace=False):
        train[rng.integers(n_rows), column] += X[:, column].std() * rng.choice([-1e3, 1e6])
    return train, y[rows], X[n_rows:], y[n_rows:]


@pytest.mark.parametrize("seed", range(16))
def test_what_is_scored_is_what_is_served(seed):
    X, y, X_fresh, y_fresh = awkward(seed)
    hidden, activation = [("auto", "auto"), ("gaussian", "rbf"), ("pairs", "tanh")][seed % 3]
    model = (SRELMRegressor if seed % 2 else SRELMClassifier)(150, random_state=seed)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Row .* whose usual values")
        model.set_params(hidden=hidden, activation=activation).fit(X, y)
    own = twin.outputs(model._model.network, X_fresh)
    served = getattr(model, "decision_function", model.predict)(X_fresh)
    assert_allclose(served.reshape(own.shape), own, atol=1e-2 * own.std())
    assert printed_score(model) == pytest.approx(model.score(X_fresh, y_fresh), abs=0.1)
    assert model.score(X_fresh, y_fresh) > 0.5
