"""Declining the rows that a classifier is unsure of."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_digits

from benchmarks.problems import printed_score
from srelm import Predictor, RELMClassifier, RELMRegressor, SRELMClassifier


def blobs(n_rows, kind, seed):
    rng = np.random.default_rng(seed)
    classes = rng.integers(2 if kind == "two" else 4, size=n_rows)
    bits = np.column_stack([classes % 2, classes // 2])
    X = np.column_stack([3.5 * bits, np.zeros(n_rows)]) + rng.normal(size=(n_rows, 3))
    return X, bits if kind == "multilabel" else np.array(list("abcd"))[classes]


@pytest.mark.parametrize(
    ("kind", "params"),
    [("two", {}), ("four", {}), ("multilabel", {}), ("four", {"early_exit": True})],
)
def test_accepted_rows_keep_to_the_rate(kind, params):
    model = SRELMClassifier(100, random_state=0, **params).fit(*blobs(24_000, kind, 0))
    (X, y), shares = blobs(50_000, kind, 1), []
    for rate in (0.01, 0.025):
        labels, confidence, accepted = model.classify(X, max_error=rate)
        assert_array_equal(labels, model.predict(X))
        assert confidence[accepted].min() > confidence[~accepted].max()
        is_wrong = (labels != y).reshape(len(y), -1).any(axis=1)
        assert 0.2 * rate < is_wrong[accepted].mean() < 1.6 * rate
        shares.append(accepted.mean())
    assert 0.1 < shares[0] < shares[1] < 1
    assert_array_equal(model.classify(X).accepted, model.classify(X, 0.01).accepted)
    assert model.classify(X, None).accepted.all() and model.classify(X, 0.5).accepted.all()


def test_confidence_in_two_classes_is_the_winner_s_probability():
    X, y = blobs(300, "two", 0)
    model = RELMClassifier(20).fit(X, y)
    assert_allclose(model.classify(X, None).confidence, model.predict_proba(X).max(axis=1))


def test_too_few_rows_for_the_rate_are_said_to_be_so():
    X, y = blobs(300, "two", 0)
    model = RELMClassifier(20, random_state=0).fit(X, y)
    for _ in range(2):
        with pytest.warns(UserWarning, match="300 held-out rows are too few .* rate of 0.001"):
            assert not model.classify(X, max_error=0.001).accepted.any()
    with pytest.warns(UserWarning, match="Even the surest"):
        model.fit(X, y[::-1]).classify(X, max_error=0.02)


def test_a_saved_or_pickled_model_accepts_the_same_rows(tmp_path):
    X, y = load_digits(return_X_y=True)
    model = SRELMClassifier(200, image_shape=(8, 8), random_state=0).fit(X[:1000], y[:1000])
    model.save(tmp_path / "m.srelm")
    predictor, expected = Predictor.load(tmp_path / "m.srelm", 2), model.classify(X[1000:], 0.006)
    assert 0.5 < expected.accepted.mean() < 1
    for other in (predictor, *pickle.loads(pickle.dumps((model, predictor)))):
        for found, wanted in zip(other.classify(X[1000:], 0.006), expected, strict=True):
            assert_array_equal(found, wanted)
    assert predictor.classify(X[:0], 0.006).labels.shape == (0,)


@pytest.mark.parametrize("update", ["partial_fit", "forget"])
def test_an_update_withdraws_the_score_and_the_thresholds(update):
    X, y = blobs(600, "four", 0)
    model = RELMClassifier(20, random_state=0).fit(X, y)
    assert model.classify(X, 0.05).accepted.any()
    getattr(model, update)(X[:500], y[:500])
    assert printed_score(model) is None
    with pytest.warns(UserWarning, match="no thresholds, so no row is accepted"):
        assert not model.classify(X, 0.05).accepted.any()


@pytest.mark.parametrize("rate", [0, 1, -0.1, np.nan, "0.01"])
def test_bad_rates(rate):
    X, y = blobs(50, "two", 0)
    with pytest.raises(ValueError, match="between 0 and 1"):
        RELMClassifier(5).fit(X, y).classify(X, rate)


def test_models_that_cannot_decline(tmp_path):
    X = blobs(50, "two", 0)[0]
    RELMRegressor(5).fit(X, X[:, 0]).save(tmp_path / "m.srelm")
    with pytest.raises(ValueError, match="regression"):
        Predictor.load(tmp_path / "m.srelm").classify(X)
    old = Predictor.load(Path(__file__).parents[1] / "format" / "saved" / "local.srelm")
    X = load_digits().data[:5]
    with pytest.warns(UserWarning, match="no thresholds, so no row is accepted"):
        labels, confidence, accepted = old.classify(X)
    assert_array_equal(labels, old.predict(X))
    assert confidence.min() > 0.5 and not accepted.any()
    assert old.classify(X, None).accepted.all()
