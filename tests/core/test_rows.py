"""The compiled loops over rows and images, against their NumPy twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse
from scipy.special import expit

from srelm._core import fingerprint
from srelm._core.probabilities import Judge
from srelm._core.warp import warp


def twin_fingerprints(X, first_column):
    bits, columns = (
        X.astype(float).view(np.uint64),
        first_column + np.arange(X.shape[1], dtype="u8"),
    )
    golden, root_two, shift = (
        np.uint64(0x9E3779B97F4A7C15),
        np.uint64(0x6A09E667F3BCC909),
        np.uint64,
    )
    bits = (bits ^ bits >> shift(32)) * golden + columns
    bits = (bits ^ bits >> shift(29)) * root_two
    bits = (bits ^ bits >> shift(32)) * golden
    return ((bits ^ bits >> shift(29)) * (X != 0)).sum(axis=1, dtype=np.uint64)


@pytest.mark.parametrize("seed", range(12))
def test_fingerprints(seed):
    rng = np.random.default_rng(seed)
    X = rng.integers(0, 3, rng.integers(0, 20, 2)).astype(["u1", "f4", "f8"][seed % 3])
    dense, stored, matrix = np.zeros(len(X), "u8"), np.zeros(len(X), "u8"), sparse.csr_array(X)
    fingerprint.add_dense(X, seed, dense)
    assert_array_equal(dense, twin_fingerprints(X, np.uint64(seed)))
    parts = matrix.data.astype(float), matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    fingerprint.add_sparse(*parts, stored)
    assert_array_equal(stored, twin_fingerprints(X, np.uint64(0)))
    assert len(set(stored)) == len({row.tobytes() for row in X})


def twin_warp(image, mesh, stroke):
    knots = np.meshgrid(*(np.linspace(0, len(mesh) - 1, n) for n in image.shape[:2]), indexing="ij")
    places = [
        ndimage.map_coordinates(mesh[..., axis], knots, float, order=1, mode="nearest")
        for axis in (0, 1)
    ]
    planes = [
        ndimage.map_coordinates(plane, places, float, order=1, mode="nearest")
        for plane in np.moveaxis(image, 2, 0)
    ]
    warped, cross = np.dstack(planes), ndimage.generate_binary_structure(2, 1)[..., None]
    extreme = ndimage.maximum_filter if stroke > 0 else ndimage.minimum_filter
    return warped + abs(stroke) * (extreme(warped, footprint=cross, mode="nearest") - warped)


@pytest.mark.parametrize("seed", range(20))
def test_warp(seed):
    rng = np.random.default_rng(seed)
    shape, n_knots = (3, *rng.integers(1, 13, 2), rng.integers(1, 4)), rng.integers(2, 6)
    images = (rng.integers(0, 256, shape) * (rng.random(shape) < 0.4)).astype(
        ["u1", "f8"][seed % 2]
    )
    meshes = rng.uniform(-2, 14, (3, n_knots, n_knots, 2)).astype("f4")
    strokes, out = np.array([-0.4, 0, 0.7]), np.empty_like(images)
    warp(images, meshes, strokes, out)
    expected = list(map(twin_warp, images, meshes, strokes))
    assert_allclose(out, expected, atol=0.01 if seed % 2 else 0.51)


def test_warp_survives_any_mesh_and_refuses_wrong_shapes():
    images, meshes = np.ones((2, 5, 4, 1)), np.full((2, 2, 2, 2), np.nan, "f4")
    meshes[1] = [np.inf, -1e30]
    warp(images, meshes, np.zeros(2), out := np.empty_like(images))
    assert_array_equal(out, images)
    for wrong in [
        (images, meshes[:1], np.zeros(2), out),
        (images, meshes[:, :1, :1].copy(), np.zeros(2), out),
        (images, meshes, np.zeros(1), out),
        (images, meshes, np.zeros(2), out[:1]),
        (images[:, :0], meshes, np.zeros(2), out[:, :0]),
    ]:
        with pytest.raises(ValueError, match=r"shape|mesh"):
            warp(*wrong)


@pytest.mark.parametrize("n_outputs", [1, 2, 3, 17])
@pytest.mark.parametrize(("compete", "cutoffs"), [(False, None), (True, None), (True, (-0.3, 0.4))])
def test_judge(n_outputs, compete, cutoffs):
    rng = np.random.default_rng(n_outputs)
    outputs = rng.normal(size=(50, n_outputs + compete)).round(1)  # with ties
    sharpness = rng.uniform(1, 3, outputs.shape[1])
    winners, logits = outputs[:, 0] > 0, (sharpness * np.abs(outputs)).min(axis=1)
    if compete:
        winners, (second, best) = outputs.argmax(axis=1), np.sort(outputs)[:, -2:].T
        low, high = cutoffs or (-np.inf, np.inf)
        logits = sharpness[0] * np.minimum(best - second, 2 * np.minimum(best - low, high - second))
    verdicts = Judge(sharpness, compete, cutoffs, 0.61)(outputs)
    assert_array_equal(verdicts["winner"], winners)
    assert_allclose(verdicts["confidence"], expit(logits))
    assert_array_equal(verdicts["accepted"], expit(logits) > 0.61)


def test_judge_refuses_wrong_shapes():
    with pytest.raises(ValueError, match="too few"):
        Judge(np.ones(1), True, None, 0)
    for outputs in (np.ones((3, 3)), np.ones(2), np.ones((3, 2), "f4")):
        with pytest.raises(ValueError, match="a column for each"):
            Judge(np.ones(2), True, None, 0)(outputs)
