"""Rows that are unlike training's: no images at all, or in other units."""

import pickle
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import ndimage, sparse
from sklearn.datasets import load_digits

from srelm import Predictor, RELMClassifier, RELMRegressor, load
from srelm._model.envelope import guess_image_shape

SHAPE = 16, 16
DIGITS = load_digits()
LARGE = ndimage.zoom(DIGITS.images[:900], (1, 1.5, 1.5), order=1) * 255 / 16
X = np.pad(LARGE, [(0, 0), (2, 2), (2, 2)]).round().astype(np.uint8).reshape(900, -1)
Y = DIGITS.target[:900]
UNITS = {
    "bytes": lambda X: X,
    "shares": lambda X: X / 255,
    "signed": lambda X: X / 127.5 - 1,
    "words": lambda X: X.astype(np.uint16) * 257,
}


def fit(X, y=Y, n_rows=600, **params):
    params = {"image_shape": SHAPE, "hidden": "local", "random_state": 0} | params
    return RELMClassifier(60, **params).fit(X[:n_rows], y[:n_rows])


def non_images():
    rng, size = np.random.default_rng(0), (200, *SHAPE)
    smooth = ndimage.gaussian_filter(rng.normal(size=size), (0, 2, 2))
    waves = np.sin(rng.uniform(0.5, 3, (200, 1, 1)) * np.arange(16) + rng.random((200, 1, 1)) * 6)
    kinds = {
        "noise": rng.integers(256, size=size),
        "faint noise": rng.integers(30, size=size),
        "smooth noise": (128 + 400 * smooth).clip(0, 255),
        "salt": 255 * (rng.random(size) < 0.2),
        "shuffled": rng.permuted(X[:200], axis=1),
        "constant": np.broadcast_to(np.arange(200)[:, None, None], size),
        "stripes": np.broadcast_to(255 * (waves > 0), size),
        "negative": 255 - X[:200],
    }
    return {name: images.astype(np.uint8).reshape(200, -1) for name, images in kinds.items()}


def tinted(X):
    return (X[:, :, None] * [1, 0.6, 0.3]).reshape(len(X), -1)


@pytest.mark.parametrize(
    ("convert", "y", "params"),
    [
        (UNITS["bytes"], Y, {}),
        (UNITS["bytes"], Y % 2, {"n_rows": 60}),
        (UNITS["shares"], np.column_stack([Y % 2, Y > 4]), {"hidden": "gaussian"}),
        (UNITS["signed"], Y % 2, {"hidden": "gaussian", "image_shape": None}),
        (tinted, Y % 2, {"image_shape": (*SHAPE, 3)}),
        (sparse.csr_array, Y % 2, {}),
    ],
)
def test_non_images_are_declined_and_images_are_not(convert, y, params):
    model = fit(convert(X), y, **params)
    labels, confidence, _ = model.classify(convert(X[600:]), 0.4)
    assert_array_equal(labels, model.predict(convert(X[600:])))
    assert np.mean(confidence == 0) < 0.01
    for name, rows in non_images().items():
        assert model.classify(convert(rows), 0.4).accepted.mean() < 0.05, name
    assert model.classify(convert(0 * X[:1]), 0.4).confidence == 0


@pytest.mark.parametrize("shape", [None, (80, 80)])
def test_a_wide_linear_model_of_images(shape):
    large = ndimage.zoom(X[:80].reshape(-1, *SHAPE), (1, 5, 5), order=1).reshape(80, -1)
    model = RELMClassifier(hidden="identity", image_shape=shape).fit(large, Y[:80] % 2)
    rows = np.vstack([large[:2], 255 - large[:1]])
    for form in (rows, rows.astype(int), sparse.csr_array(rows)):
        assert (model.classify(form, None).confidence > 0).tolist() == [True, True, False]


def test_blanks_are_accepted_if_training_had_them():
    model = fit(X * (Y > 0)[:, None], Y > 0)
    assert model.classify(np.vstack([0 * X[0], 0 * X[0] + 200])).accepted.tolist() == [True, False]


@pytest.mark.parametrize("n_rows", [1, 50])
def test_a_later_batch_widens_the_envelope(n_rows):
    batch = np.vstack([255 - X[:n_rows], 0 * X[:1]])
    gate = fit(X)._model.ranges.with_batch(batch).with_batch(X[:0]).envelope.gate()
    assert gate(np.vstack([X[:50], batch, batch[-1] + 255])) == [50 + len(batch)]


def test_the_envelope_is_saved_and_pickled(tmp_path):
    model, rows = fit(X), np.vstack([X[:5], 255 - X[:5]])
    model.save(tmp_path / "m")
    served = Predictor.load(tmp_path / "m")
    for other in (served, load(tmp_path / "m"), *pickle.loads(pickle.dumps((model, served)))):
        assert (other.classify(rows, None).confidence == 0).tolist() == [False] * 5 + [True] * 5
    envelope = replace(model._model.envelope, image_shape=(99, 99, 1))
    with pytest.raises(ValueError, match="do not match"):
        replace(model._model, ranges=replace(model._model.ranges, envelope=envelope))


def test_signals_and_tables_are_not_taken_for_images():
    table = np.random.default_rng(0).normal(size=(100, 256))
    for rows in (table, table.cumsum(axis=1), np.sin(table[:, :1] + np.arange(256) / 9)):
        assert guess_image_shape(rows, np.ptp(rows)) is None
    assert guess_image_shape(DIGITS.data, 16) == (8, 8, 1)


@pytest.mark.parametrize("params", [{}, {"hidden": "gaussian", "image_shape": None}])
@pytest.mark.parametrize("own", UNITS)
def test_other_units_are_refused_at_every_call(own, params):
    model = fit(UNITS[own](X), n_rows=200, **params)
    for served in (model, Predictor(model._model)):
        for row in range(20):
            served.predict(UNITS[own](X[row : row + 1]))
        for other in UNITS.keys() - {own}:
            wrong = UNITS[other](X[:30])
            for rows in (wrong[:1], wrong, wrong.astype("float32"), sparse.csr_array(wrong)):
                with pytest.raises(ValueError, match=r"Row 0 of X runs from .* Scale the images"):
                    served.predict(rows)


@pytest.mark.parametrize("own", UNITS)
def test_odd_pictures_in_the_right_units_are_answered(own):
    convert, some = UNITS[own], X[:9]
    model, hot = fit(convert(X), n_rows=200), convert(some).astype(float)
    hot[:, 7] = 1e6
    for rows in (0 * some, some // 40, some // 200, some * 0.02, 0 * some + 255):
        assert len(model.predict(convert(rows))) == 9
    for rows in (convert(some) * 1.3, convert(some) - 0.05, hot):
        assert len(model.predict(rows)) == 9


def test_a_table_outside_training_gets_its_notice_at_every_call():
    rows = np.random.default_rng(0).normal(size=(100, 3))
    model = RELMRegressor(10, random_state=0).fit(rows, rows[:, 0])
    for _ in range(20):
        model.predict(rows)
        with pytest.warns(UserWarning, match="in column 1, from .* Check its units"):
            model.predict(rows * [1, 1_000, 1])
