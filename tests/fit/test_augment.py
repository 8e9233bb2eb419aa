"""Distorted copies: what they teach, and that they stay with their source."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage, sparse
from sklearn.datasets import load_digits

from srelm import RELMClassifier, SRELMClassifier, load
from srelm._data.copies import are_originals, count_copies, with_copies
from srelm._data.distortions import DISTORTIONS
from srelm._data.rows import Rows
from srelm._data.task import NO_CLASS, Augmentation, ClassTask

SMALL, Y = load_digits(return_X_y=True)
SHAPE = (16, 16)
IMAGES = np.pad(ndimage.zoom(SMALL.reshape(-1, 8, 8), (1, 1.5, 1.5), order=1), [(0,), (2,), (2,)])
IMAGES = np.rint(IMAGES * 15).astype(np.uint8)
X = IMAGES.reshape(len(IMAGES), -1)


def fit(n_rows, X=X, y=Y, kind=SRELMClassifier, **params):
    params = {"n_hidden": 200, "hidden": "local", "random_state": 0, **params}
    return kind(image_shape=SHAPE, **params).fit(X[:n_rows], y[:n_rows])


def copies(X, kind="handwriting", shape=(*SHAPE, 1), are_bytes=True, rows=slice(None)):
    how = Augmentation(kind, shape, count_copies(kind, 10**5), True, are_bytes, seed=5)
    sources = Rows(X, Y[: X.shape[0]], np.ones(X.shape[0]), np.arange(X.shape[0]))
    return with_copies(sources[rows], ClassTask(10, augmentation=how), 2)


@pytest.mark.parametrize(
    ("augment", "change"),
    [
        ("shifts", lambda images: np.roll(images, (1, -1), (1, 2))),
        ("flips", lambda images: images[:, :, ::-1]),
        ("handwriting", lambda images: ndimage.rotate(images, 15, (1, 2), reshape=False, order=1)),
    ],
)
def test_copies_teach_their_change(augment, change):
    plain, augmented = fit(500), fit(500, augment=augment)
    changed = change(IMAGES[1000:])
    assert augmented.score(changed, Y[1000:]) > max(0.8, plain.score(changed, Y[1000:]) + 0.03)
    assert augmented._state.fit.report.n_rows == 500


@pytest.mark.parametrize("n_rows", [100, 600])
def test_copies_of_held_out_rows_do_not_train_their_fold(n_rows):
    # With labels at random, only a row's own copies could give its label away.
    y = np.random.default_rng(0).integers(3, size=n_rows)
    noise = np.random.default_rng(0).integers(0, 256, X.shape, np.uint8)
    mirrored = np.maximum(noise, noise.reshape(IMAGES.shape)[:, :, ::-1].reshape(X.shape))
    for augment, images in (("flips", mirrored), ("handwriting", X)):
        model = fit(n_rows, images, y, RELMClassifier, n_hidden=800, augment=augment, alpha=1)
        assert model.score(images[:n_rows], y) > 0.5
        assert model._state.fit.report.held_out_score.get() < 0.45


@pytest.mark.parametrize("kind", DISTORTIONS)
def test_a_copy_depends_on_its_source_alone(kind):
    whole, part = copies(X[:50], kind), copies(X[:50], kind, rows=slice(20, 30))
    assert_array_equal(part.X, whole.X[np.isin(whole.positions, part.positions)])
    assert_array_equal(copies(X[:50].astype(float), kind).X, whole.X)
    assert_array_equal(copies(sparse.csr_array(X[:50]), kind).X, whole.X)
    assert_array_equal(whole.X[are_originals(whole)], X[:50])
    assert_array_equal(whole.y[whole.y != NO_CLASS], Y[whole.groups][whole.y != NO_CLASS])
    assert 0 < np.mean(whole.y == NO_CLASS) < 0.25


@pytest.mark.parametrize("kind", DISTORTIONS)
@pytest.mark.parametrize("shape", [(1, 1, 1), (1, 7, 2), (5, 3, 3)])
def test_copies_of_any_shape_stay_in_their_source_s_range(kind, shape):
    images = np.random.default_rng(0).normal(100, 1, (40, np.prod(shape)))
    made = copies(images, kind, shape, are_bytes=False)
    assert (images.min(axis=1)[made.groups] - 1e-9 <= made.X.T).all()
    assert (images.max(axis=1)[made.groups] + 1e-9 >= made.X.T).all()


def test_dark_ink_is_distorted_as_light_ink_is():
    light, dark = copies(X[:200]), copies(255 - X[:200])
    assert (255 - dark.X[200:600]).mean() == pytest.approx(light.X[200:600].mean(), rel=0.03)


def test_fewer_rows_get_more_copies():
    counts = [count_copies("handwriting", n) for n in (100, 30_000, 60_000, 10**7, None)]
    assert counts == sorted(counts, reverse=True) and counts[0] == 20 and counts[-1] >= 1


def test_what_is_of_no_class_is_not_accepted():
    model = fit(1_000, augment="handwriting", n_hidden=600, hidden="conv")
    noise = np.random.default_rng(0).integers(0, 256, (200, X.shape[1]), np.uint8)
    assert model.classify(X[1_500:], max_error=0.05).accepted.mean() > 0.7
    assert model.classify(noise, max_error=0.05).accepted.mean() < 0.05
    assert not model.classify(0 * X[:1], max_error=0.05).accepted.any()


def test_updates_add_and_forget_the_same_copies(tmp_path):
    model = fit(300, kind=RELMClassifier, augment="handwriting", alpha=10, precision="float64")
    model.save(tmp_path / "m.srelm", statistics=True)
    updated = load(tmp_path / "m.srelm").partial_fit(X[300:400], Y[300:400])
    assert np.abs(updated.output_weights_ - model.output_weights_).max() > 1e-3
    updated = pickle.loads(pickle.dumps(updated)).forget(X[300:400], Y[300:400])
    assert_allclose(updated.output_weights_, model.output_weights_, atol=1e-7)


@pytest.mark.parametrize("params", [{"class_weight": "balanced"}, {"early_exit": True}])
@pytest.mark.parametrize("y", [Y, Y % 2], ids=["ten", "two"])
def test_it_goes_with_other_options(params, y):
    model = fit(400, X / 255, y, augment="shifts", n_hidden=120, **params)
    assert model.score(X[1000:] / 255, y[1000:]) > 0.75


def test_a_stream_is_augmented():
    rows = np.arange(11_000) % 1_000
    model = RELMClassifier(150, hidden="local", image_shape=SHAPE, augment="flips", random_state=0)
    model.fit_batches((X[part], Y[part]) for part in np.array_split(rows, 4))
    assert model.score(IMAGES[1000:, :, ::-1], Y[1000:]) > 0.75


@pytest.mark.parametrize(
    ("params", "message"),
    [({"augment": "shifts"}, "give image_shape"), ({"augment": True}, "must be None or one of")],
)
def test_bad_settings(params, message):
    with pytest.raises(ValueError, match=message):
        SRELMClassifier(**params).fit(X[:50], Y[:50])
