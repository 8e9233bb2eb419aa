"""Boxes, and the mixed pool that tables get."""

import numpy as np
import pytest

from srelm import HiddenLayer, RELMRegressor, SRELMClassifier, SRELMRegressor
from srelm._network import BoxNodes


def stepped(n_rows, seed, noise=0.2):
    """Sharp thresholds, a category of many, a trend and columns that say nothing."""
    rng = np.random.default_rng(seed)
    numbers, category = rng.uniform(-1, 1, (n_rows, 6)), rng.integers(30, size=n_rows)
    y = 2.0 * (numbers[:, 0] > 0.3) * (numbers[:, 1] < 0.5) + (category == 7) + numbers[:, 2] / 2
    return np.column_stack([numbers, np.eye(30)[category]]), y + rng.normal(0, noise, n_rows)


def kinds(model):
    return {block.nodes.activation for block in model.hidden_layer_.layer_.blocks}


@pytest.mark.parametrize("n_rows", [800, 12_000])
def test_thresholds_get_boxes_and_beat_smooth_nodes(n_rows):
    (X, y), fresh = stepped(n_rows, 0), stepped(3_000, 1)
    mixed = SRELMRegressor(300, random_state=0).fit(X, y)
    smooth = SRELMRegressor(300, hidden="gaussian", random_state=0).fit(X, y)
    assert mixed.plan_["hidden"] == "mixed" and mixed.plan_["n_hidden"] == 300
    assert "step" in kinds(mixed)
    assert mixed.score(*fresh) > max(0.9, smooth.score(*fresh) + 0.03)
    assert np.argsort(-mixed.feature_importances_)[:3].tolist() == [0, 1, 2]


def test_one_mistyped_cell_gives_no_wild_prediction():
    X, y = stepped(800, 0)
    model = SRELMRegressor(200, random_state=0).fit(X, y)
    X[:4, 2] = 1e4
    assert model.predict(X[:4]).max() < y.max() + 1


def test_a_smooth_function_gets_no_boxes_and_a_small_pool():
    X = np.random.default_rng(0).normal(size=(1_200, 3))
    model = SRELMRegressor(random_state=0).fit(X, np.sin(X[:, 0]) + X[:, 1] + X[:, 2] ** 2 / 4)
    assert "step" not in kinds(model)
    noisy = SRELMRegressor(random_state=0).fit(X[:, :2], X[:, 0] + X[:, 2])
    assert noisy.plan_["n_hidden"] < 600


@pytest.mark.parametrize("n_rows", [600, 6_000])
@pytest.mark.parametrize("loss", ["squared_error", "log_loss"])
def test_rows_that_score_boxes_have_not_shaped_them(n_rows, loss):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(n_rows, 20)), rng.random(n_rows) < 0.5
    model = SRELMClassifier(400, hidden="boxes", alpha=10, loss=loss, n_keep=400, random_state=0)
    assert model.fit(X, y).score(X, y) > 0.65
    assert model._state.fit.report.held_out_score.get() < 0.56


def test_boxes_do_not_depend_on_the_columns_units():
    X, y = stepped(500, 0)
    model = RELMRegressor(80, hidden="boxes", random_state=0)
    plain, moved = model.fit(X, y).score(X, y), X * 1e-3 + 1e6
    assert model.fit(moved, y).score(moved, y) == pytest.approx(plain, abs=0.01)


@pytest.mark.parametrize("X", [np.ones((30, 2)), np.eye(2)[np.arange(30) % 2]], ids=["none", "one"])
def test_a_pool_is_full_though_the_data_have_few_boxes(X):
    y = np.arange(30) % 2
    (block,) = HiddenLayer(9, hidden="boxes").fit(X, y).layer_.blocks
    assert isinstance(block.nodes, BoxNodes) and len(block.nodes) == 9
    assert SRELMClassifier(hidden="boxes").fit(X, y).score(X, y) == (1 if np.ptp(X) else 0.5)


def test_boxes_need_targets_and_take_no_activation():
    X, y = stepped(50, 0)
    with pytest.raises(ValueError, match="give y"):
        HiddenLayer(hidden="boxes").fit(X)
    with pytest.raises(ValueError, match="no activation"):
        SRELMRegressor(hidden="boxes", activation="relu").fit(X, y)


@pytest.mark.parametrize("is_quantity", [False, True])
def test_a_noisy_table_is_steady_between_seeds_and_under_updates(is_quantity):
    (X, y), (fresh, _) = stepped(2_000, 0, noise=1.5), stepped(2_000, 1)
    kind, y = (SRELMRegressor, y) if is_quantity else (SRELMClassifier, y > 1)
    model, other = (kind(random_state=seed).fit(X, y) for seed in range(2))
    outputs = getattr(model, "decision_function", model.predict)
    before, others = outputs(fresh), getattr(other, "decision_function", other.predict)(fresh)
    assert model.plan_["n_draws"] == 2 and model.n_hidden_ < model.plan_["n_hidden"] / 2
    assert np.corrcoef(before, others)[0, 1] > 0.97
    model.partial_fit(X[:5], y[:5])
    assert 0 < np.std(outputs(fresh) - before) < 0.03 * before.std()
    model.forget(X[:5], y[:5])
    assert np.std(outputs(fresh) - before) < 1e-4 * before.std()


def test_many_categories_each_get_their_effect():
    rng = np.random.default_rng(0)
    effects, towns = rng.normal(size=200), rng.integers(200, size=6_000)
    X = np.column_stack([rng.normal(size=6_000), np.eye(200)[towns]])
    y = effects[towns] + X[:, 0] + rng.normal(size=6_000)
    model = SRELMRegressor(random_state=0).fit(X[:3_000], y[:3_000])
    best = 1 - 1 / y.var()
    assert model.score(X[3_000:], y[3_000:]) > best - 0.05
