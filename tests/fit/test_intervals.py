"""Bands cover what they promise on new rows, and follow the noise."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from srelm import Predictor, RELMRegressor, SRELMClassifier, SRELMRegressor, load


def skewed(n_rows, seed):
    """The noise grows with the second column, and is mostly upwards."""
    rng = np.random.default_rng(seed)
    X = rng.random((n_rows, 3))
    return X, 4 * X[:, 0] + (0.1 + X[:, 1]) * (rng.gamma(2, size=n_rows) - 2)


def inside(bands, y):
    return (bands[..., 0] <= y) & (y <= bands[..., 1])


@pytest.mark.parametrize("how", ["folds", "holdout", "validation", "stream", "settled"])
def test_coverage_holds_overall_and_along_the_predictions(how):
    (X, y), (fresh, truth) = (
        skewed(2_000 if how in ("folds", "settled") else 16_000, 0),
        skewed(8_000, 1),
    )
    model = RELMRegressor(60, alpha=0.1) if how == "settled" else SRELMRegressor(120)
    model.set_params(random_state=0)
    if how == "stream":
        model.fit_batches(zip(np.split(X, 4), np.split(y, 4), strict=True))
    else:
        model.fit(X, y, None, *(skewed(2_000, 2) if how == "validation" else ()))
    X[:] = 0  # The bands are worked out later, and not from the caller's array.
    bands, predicted = model.predict_interval(fresh), model.predict(fresh)
    assert inside(bands, truth).mean() == pytest.approx(0.9, abs=0.02)
    assert inside(model.predict_interval(fresh, 0.5), truth).mean() == pytest.approx(0.5, abs=0.04)
    for order in np.argsort(predicted), np.argsort(fresh[:, 1]):
        assert inside(bands, truth)[order].reshape(5, -1).mean(axis=1).min() > 0.84
    below, above = np.abs(bands - predicted[:, None]).T
    assert above.mean() > 1.3 * below.mean()
    assert above[fresh[:, 1] > 0.8].mean() > 3 * above[fresh[:, 1] < 0.2].mean()


def test_bands_follow_a_category_that_moves_only_the_noise():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"bill": rng.random(4_000), "plan": rng.choice(["a", "b", "c"], 4_000)})
    is_noisy = (X["plan"] == "a").to_numpy()
    y = (5 * X["bill"] + rng.normal(0, np.where(is_noisy, 1, 0.15))).to_numpy()
    model = SRELMRegressor(n_keep=1, hidden="identity", random_state=0).fit(X[:2_000], y[:2_000])
    is_inside = inside(model.predict_interval(X[2_000:]), y[2_000:])
    for rows in is_noisy[2_000:], ~is_noisy[2_000:]:
        assert is_inside[rows].mean() == pytest.approx(0.9, abs=0.04)


def test_few_rows_keep_the_promise_on_average_and_say_what_they_cannot():
    fresh, truth = skewed(2_000, 99)
    models = [SRELMRegressor(30, random_state=0).fit(*skewed(60, seed)) for seed in range(12)]
    assert np.mean([inside(m.predict_interval(fresh), truth) for m in models]) > 0.87
    with pytest.raises(ValueError, match="60 held-out rows are too few"):
        models[0].predict_interval(fresh, 0.99)


def test_each_output_has_its_own_units_and_a_file_keeps_them(tmp_path):
    (X, y), (fresh, truth) = skewed(1_000, 0), skewed(2_000, 1)
    model = SRELMRegressor(60, random_state=0).fit(X, np.column_stack([y, 1e6 * y + 1e9, 0 * y]))
    bands = model.predict_interval(fresh)
    covered = inside(bands, np.column_stack([truth, 1e6 * truth + 1e9, 0 * truth])).mean(axis=0)
    assert_allclose(covered, [0.9, 0.9, 1], atol=0.03)
    model.save(tmp_path / "m.srelm")
    for twin in load(tmp_path / "m.srelm"), Predictor.load(tmp_path / "m.srelm"):
        assert_allclose(twin.predict_interval(fresh), bands)


def test_bands_that_nothing_vouches_for_are_refused():
    X, y = skewed(200, 0)
    model = SRELMRegressor(20).fit(X, y)
    for coverage in 0, 1, 90, "0.9", np.nan:
        with pytest.raises(ValueError, match="between 0 and 1"):
            model.predict_interval(X, coverage)
    with pytest.raises(ValueError, match="updated since"):
        model.partial_fit(X, y).predict_interval(X)
    with pytest.raises(ValueError, match="Only a regression"):
        Predictor(SRELMClassifier(20).fit(X, y > 2)._model).predict_interval(X)
