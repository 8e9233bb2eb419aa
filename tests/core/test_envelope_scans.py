"""The scans of served rows, against NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from srelm._core.envelope import ChannelGate, Gate, Sieve, count_outside, measure, measure_channels

DTYPES = "uint8", "float32", "float64"


def twin(image):
    variance = image.var(axis=(0, 1)).mean()
    steps = [np.diff(image, axis=axis).ravel() for axis in (0, 1)]
    both = [step @ step / max(1, len(step)) / (2 * variance) for step in steps]
    roughness = min(both), np.mean(both)
    border = np.vstack([image[0], image[-1], image[:, 0], image[:, -1]]).mean()
    corners, spread = image[[0, 0, -1, -1], [0, -1, 0, -1]].mean(), np.sqrt(variance)
    return [spread, *roughness, image.mean(), border, corners, (border - image.mean()) / spread]


@pytest.mark.parametrize("shape", [(5, 7, 1), (6, 3, 3), (1, 9, 1), (9, 1, 2), (200, 190, 1)])
def test_statistics_match_numpy_in_every_dtype_and_layout(shape):
    images = np.random.default_rng(0).integers(256, size=(4, *shape)).astype(float)
    images[0] = 255 * (images[0] > 9)
    images[0, 0, 0] = 0
    X = images.reshape(4, -1)
    found = measure(X, shape)
    assert_allclose(found, [twin(image) for image in images], atol=1e-9)
    for dtype in DTYPES:
        assert_array_equal(measure(X.astype(dtype, order="F"), shape), found)


def test_one_colour_all_over_is_a_blank():
    X = np.tile([0.1, 0.7, 0.3], (1, 20))
    assert measure(X, (4, 5, 3))[0, 0] == 0
    ends = np.zeros((2, 7))
    assert Gate((4, 5, 3), ends, None)(X) == Gate((4, 5, 3), ends, np.array([0, 0.1]))(X) == [0]
    assert Gate((4, 5, 3), ends, np.array([0.3, 0.4]))(X) == []


@pytest.mark.parametrize("dtype", DTYPES)
def test_finders_match_numpy(dtype):
    X = np.random.default_rng(0).integers(256, size=(200, 35)).astype(dtype)
    found = measure(X, (5, 7, 1))
    ends = np.quantile(found, [0.03, 0.97], axis=0)
    is_out = ((found < ends[0]) | (found > ends[1])).any(axis=1)
    assert Gate((5, 7, 1), ends, None)(X) == np.flatnonzero(is_out).tolist()
    is_caught = (X.min(axis=1) == 0) | ((X.min(axis=1) >= 5) & (X.max(axis=1) <= 250))
    sieve = Sieve(np.array([[0.0, 0, 0, 255], [5, 255, 0, 250]]), 35)
    assert sieve(X) == np.flatnonzero(is_caught).tolist()
    assert count_outside(X, np.tile([[3.0], [255]], 35)) == np.sum(X.min(axis=1) < 3)
    with pytest.raises(ValueError, match="35 columns"):
        sieve(X[:, 1:])


def channel_twin(samples):
    samples = samples[~np.isnan(samples)]
    deviations = np.abs(samples - samples.mean()).sum()
    roughness = np.abs(np.diff(samples)).sum() / (deviations or 1)
    return [deviations / len(samples), roughness, samples.mean()]


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(1, 1), (1, 2), (3, 17), (7, 130)])
def test_statistics_of_channels_match_numpy(shape, dtype):
    rng = np.random.default_rng(0)
    X = rng.integers(256, size=(40, *shape)).astype(dtype)
    X[0] = 7
    if dtype != "uint8":
        X[1, :, shape[1] // 2 + 1 :] = X[2, 0, 1::3] = X[3, 0, : shape[1] // 2] = np.nan
    rows = np.asfortranarray(X.reshape(40, -1))
    found = measure_channels(rows, *shape)
    assert_allclose(found, np.apply_along_axis(channel_twin, 2, X.astype(float)), atol=1e-9)
    ends = np.quantile(found, [0.01, 0.99], axis=0)
    is_outside = ((found < ends[0]) | (found > ends[1])).any(axis=(1, 2))
    assert ChannelGate(ends, shape[1])(rows) == np.flatnonzero(is_outside).tolist()
