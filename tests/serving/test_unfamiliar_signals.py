"""Signals that are unlike training's are declined, and have no band."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from srelm import Predictor, SRELMClassifier, SRELMRegressor

SHAPE = 3, 48


def waves(n_rows, seed):
    """The last channel is idle."""
    rng = np.random.default_rng(seed)
    y, sizes = rng.integers(2, size=n_rows), rng.uniform(1, 2, (n_rows, 1, 1))
    phases = np.arange(SHAPE[1]) / (2 + 2 * y[:, None, None]) + rng.uniform(0, 7, (n_rows, 3, 1))
    X = sizes * np.sin(phases) + rng.normal(0, 0.1, phases.shape)
    X[:, 2] = 0
    return X, y, sizes.ravel()


(X, Y, SIZES), (FRESH, *_) = waves(400, 0), waves(200, 1)
FAULTS = {
    "smaller units": FRESH / 10,
    "larger units": FRESH * 10,
    "an offset": FRESH + 5,
    "one dead channel": FRESH * [[1], [0], [1]],
    "noise": np.random.default_rng(0).normal(size=FRESH.shape),
}


@pytest.fixture(scope="module")
def model():
    return SRELMClassifier(100, signal_shape=SHAPE, random_state=0).fit(X, Y)


@pytest.mark.filterwarnings("ignore:Most of X")
@pytest.mark.parametrize("fault", FAULTS)
def test_a_faulty_signal_is_declined(model, fault, tmp_path):
    model.save(tmp_path / "m.srelm")
    for each in model, Predictor.load(tmp_path / "m.srelm"), pickle.loads(pickle.dumps(model)):
        _, confidence, accepted = each.classify(FAULTS[fault], 0.05)
        assert not confidence.any() and not accepted.any()


@pytest.mark.filterwarnings("ignore:Most of X")
def test_sound_signals_are_accepted_with_gaps_cut_short_or_with_an_idle_channel_alive(model):
    gapped, alive = FRESH.copy(), FRESH.copy()
    gapped[:, 0, 5:7], alive[:, 2] = np.nan, FRESH[:, 0]
    for rows in FRESH, FRESH.astype(np.float32), gapped, alive, list(FRESH[:, :, :40]):
        assert model.classify(rows, None).confidence.min() > 0


@pytest.mark.parametrize("n_rows", [1, 50])
def test_a_later_batch_widens_the_envelope(model, n_rows):
    batch = 10 * FRESH[:n_rows].reshape(n_rows, -1)
    ranges = model._model.ranges
    assert len(ranges.envelope.gate()(batch)) == n_rows
    assert ranges.with_batch(batch).with_batch(batch[:0]).envelope.gate()(batch) == []


def test_a_band_is_infinite_where_the_filters_are_clipped():
    model = SRELMRegressor(100, signal_shape=SHAPE, random_state=0).fit(X, SIZES)
    bands = model.predict_interval(np.array([FRESH[0], 10 * FRESH[0]]))
    assert np.ptp(bands[0]) < 1
    assert_array_equal(bands[1], [-np.inf, np.inf])
