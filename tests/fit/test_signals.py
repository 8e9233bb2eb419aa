"""Signals as a kind of input: in every form, on every path, and scored without a leak."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from srelm import (
    HiddenLayer,
    Predictor,
    RELMClassifier,
    RELMRegressor,
    SRELMClassifier,
    SRELMRegressor,
)
from srelm.io import windows
from srelm.plots import TimeScaleDisplay

SHAPE = 3, 40


def waves(n_rows, seed=0, length=SHAPE[1]):
    """The class is the period of channel 1, at any phase. Channel 0 is noise in huge units."""
    rng = np.random.default_rng(seed)
    y, X = rng.integers(3, size=n_rows), rng.normal(0, 0.3, (n_rows, 3, length))
    X[:, 1] += np.sin(np.arange(length) / (0.7 + y[:, None]) + rng.uniform(0, 7, (n_rows, 1)))
    return X * [[1e6], [1], [1e-6]] + [[0], [50], [0]], y


def fitted(X, y, kind=SRELMClassifier, **options):
    options = {"n_hidden": 400, "signal_shape": SHAPE, "random_state": 0} | options
    return kind(**options).fit(X, y)


@pytest.fixture(scope="module")
def model():
    return fitted(*waves(150))


@pytest.mark.parametrize("kind", [SRELMClassifier, RELMClassifier, SRELMRegressor, RELMRegressor])
@pytest.mark.parametrize("n_rows", [150, 1_100])
def test_every_estimator_learns_a_period_whatever_the_units(kind, n_rows):
    model = fitted(*waves(n_rows), kind)
    assert model.plan_["hidden"] == "filters" and model.n_hidden_ % 5 == 0
    assert model.score(*waves(300, 1)) > 0.85


def test_the_defaults_need_few_rows_and_name_the_channel():
    model = fitted(*waves(30), n_hidden="auto")
    assert model.score(*waves(300, 1)) > 0.9 and model.n_hidden_ >= 5 * 150
    assert model.feature_importances_.reshape(SHAPE).sum(axis=1).argmax() == 1
    assert TimeScaleDisplay.from_estimator(model).shares.sum(axis=1).argmax() == 1


def test_a_level_alone_is_learnt_though_taps_sum_to_zero():
    X, _ = waves(1_200)
    level = np.random.default_rng(0).uniform(0, 5, 1_200)
    X[:, 2] += 1e-6 * level[:, None]
    assert fitted(X, level, SRELMRegressor).score(X, level) > 0.99


def test_any_form_of_the_rows_gives_the_same_outputs(tmp_path):
    X, y = waves(90)
    X = np.rint(X * [[1e-3], [100], [1e9]])
    model, X = fitted(X, y), X[:9]
    model.save(tmp_path / "m.srelm")
    expected = model.decision_function(X)
    for server in model, Predictor.load(tmp_path / "m.srelm"), pickle.loads(pickle.dumps(model)):
        for rows in X.reshape(9, -1), list(X), X.astype("f4"), X.astype("i2"), np.asfortranarray(X):
            assert_array_equal(server.decision_function(rows), expected)
    H = model.hidden_layer_.transform(X)
    assert_allclose(H @ model.output_weights_.T + model.output_bias_, expected, atol=1e-4)
    assert HiddenLayer(35, signal_shape=SHAPE).fit_transform(X).shape == (9, 35)


def test_rows_of_unequal_length_are_padded_or_listed():
    (X, y), lengths = waves(200), np.random.default_rng(0).integers(25, 41, 200)
    rows = [x[:, :n] for x, n in zip(X, lengths, strict=True)]
    padded = np.where(np.arange(40) < lengths[:, None, None], X, np.nan)
    model = fitted(rows, y)
    assert model.score(*waves(300, 1)) > 0.9
    assert_array_equal(model.decision_function(padded), fitted(padded, y).decision_function(rows))
    padded[3, 1] = np.nan
    for server in model, Predictor(model._model):
        with pytest.raises(ValueError, match=r"Row 3 .*no samples in channel 1"):
            server.predict(padded)


def test_a_gap_takes_its_channel_s_last_value():
    X, y = waves(90)
    X[::3, 1, 5:9], X[::4, 0, :2], X[::5, 2, 37:] = X[::3, 1, 4:5], X[::4, 0, 2:3], X[::5, 2, 36:37]
    gapped = X.copy()
    gapped[::3, 1, 5:9] = gapped[::4, 0, :2] = gapped[::5, 2, 37:] = np.nan
    expected, model = fitted(X, y).decision_function(X), fitted(gapped, y)
    assert_allclose(Predictor(model._model).decision_function(gapped), expected, atol=1e-6)
    assert np.isnan(gapped).any()


@pytest.mark.parametrize("length", [1, 2, 8])
def test_rows_shorter_than_a_filter(length):
    X = np.random.default_rng(0).normal(size=(300, 2, length))
    y = X[:, 0, -1] > 0
    assert fitted(X[:200], y[:200], signal_shape=(2, length)).score(X[200:], y[200:]) > 0.7


def test_swapped_axes_are_refused_with_the_cause(model):
    X, y = waves(20)
    for call in model.predict, Predictor(model._model).predict, lambda rows: fitted(rows, y):
        with pytest.raises(ValueError, match="swapped"):
            call(X.transpose(0, 2, 1))
    with pytest.raises(ValueError, match="signal_shape"):
        SRELMClassifier().fit(X, y)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_values_beyond_the_range_saturate(model):
    X = waves(5, 1)[0]
    outputs = [model.decision_function(np.where(np.arange(40) == 20, v, X)) for v in (1e12, 1e300)]
    assert_array_equal(*outputs)


def test_exits_probabilities_and_acceptance():
    model, (X, y) = (
        fitted(*waves(1_500), early_exit=True, n_keep=1_500, n_hidden=1_500),
        waves(1_000, 1),
    )
    labels, _, accepted = model.classify(X, 0.02)
    assert len(model._model.network.exits) > 1
    assert accepted.mean() > 0.8 and (labels != y)[accepted].mean() < 0.02
    assert_array_equal(model.predict_proba(X).argmax(axis=1), labels)


@pytest.mark.parametrize("how", ["mapped", "dask", "batches", "update"])
def test_rows_may_arrive_in_any_way(how, tmp_path):
    (X, y), model = waves(300), SRELMClassifier(300, signal_shape=SHAPE, random_state=0)
    if how == "mapped":
        np.save(tmp_path / "X.npy", X)
        model.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    elif how == "dask":
        array = pytest.importorskip("dask.array")
        lazy = array.from_array(X, (100, *SHAPE))
        assert_array_equal(model.fit(lazy, y).predict(lazy).compute(), model.predict(X))
    elif how == "batches":
        model.fit_batches(zip(np.split(X, 3), np.split(y, 3), strict=True))
    else:
        before = model.fit(X[:200], y[:200]).decision_function(X)
        model.partial_fit(X[200:], y[200:]).forget(X[200:], y[200:])
        assert_allclose(model.decision_function(X), before, atol=1e-3)
    assert model.score(*waves(300, 1)) > 0.9


@pytest.mark.parametrize("shuffled", [False, True])
def test_overlapping_windows_do_not_flatter_the_score(shuffled):
    """The labels are random, so only the samples that windows share could tell them."""
    rng = np.random.default_rng(0)
    recording = rng.normal(size=(60 * 70, 1))
    X, y, _ = windows(
        recording, 40, 3, rng.integers(2, size=60).repeat(70), np.arange(60).repeat(70)
    )
    rows = rng.permutation(len(y)) if shuffled else np.arange(len(y))
    model = fitted(X[rows], y[rows], signal_shape=(1, 40))
    assert model._state.fit.report.held_out_score.get() < 0.7
