"""`explain`, against Shapley values by brute force."""

import math
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.datasets import load_digits

from srelm import Predictor, RELMRegressor, SRELMClassifier, SRELMRegressor
from tests.format.test_saved_models import SAVED


def table(n_rows, seed=0):
    """Its first two columns go together, and `id` will be left out."""
    rng = np.random.default_rng(seed)
    a, town = rng.normal(size=n_rows), rng.choice(["Bern", "Oslo", "Rome", "Wien"], n_rows)
    b, c = a + rng.normal(size=n_rows), rng.choice([1, 2, 3, 4, np.nan], n_rows)
    y = a * (town == "Oslo") + np.sin(b) + (c > 2) * (b > 0) + (town == "Rome")
    frame = pd.DataFrame({"a": a, "id": np.arange(n_rows), "b": b, "town": town, "c": c})
    return frame, y + rng.normal(0, 0.1, n_rows)


def shapley(function, row, background):
    n, sets = background.shape[1], range(2 ** background.shape[1])
    names = [[name for j, name in enumerate(background) if s >> j & 1] for s in sets]
    worth = [function(background.assign(**row[own].to_dict())).mean(axis=0) for own in names]
    return [
        sum(
            (worth[s | 1 << j] - worth[s]) / n / math.comb(n - 1, s.bit_count())
            for s in sets
            if not s >> j & 1
        )
        for j in range(n)
    ]


@pytest.mark.filterwarnings("ignore:.*'id' is left out")
@pytest.mark.parametrize(
    ("options", "tolerance"),
    [
        ({"hidden": "identity"}, 1e-6),
        ({"hidden": "boxes"}, 1e-5),
        ({}, 0.15),
        ({"activation": "relu", "hidden": "gaussian"}, 0.25),
        ({"activation": "rbf", "hidden": "gaussian"}, 0.25),
    ],
)
def test_shares_are_shapley_values_against_the_training_rows(options, tolerance):
    (X, y), (rows, _) = table(500), table(6, seed=1)
    model = SRELMRegressor(random_state=0, **options).fit(X, y)
    base, shares = explanation = model.explain(rows)
    exact = np.array([shapley(model.predict, row, X) for _, row in rows.iterrows()])
    assert np.linalg.norm(shares - exact) <= tolerance * np.linalg.norm(exact)
    assert base == pytest.approx(model.predict(X).mean(), abs=1e-5)
    assert_allclose(base + shares.sum(axis=1), model.predict(rows), atol=1e-12)
    assert explanation.columns == list(X) and not shares[:, 1].any()


def test_a_file_a_pickle_and_records_give_the_same_shares(tmp_path):
    X, y = table(1_200)
    X = X.drop(columns="id")
    model = SRELMClassifier(random_state=0).fit(X, y > 0.5)
    model.save(tmp_path / "m.srelm")
    base, shares = model.explain(X[:5])
    assert_allclose(base + shares.sum(axis=1), model.decision_function(X[:5]), atol=1e-12)
    for twin in Predictor.load(tmp_path / "m.srelm"), pickle.loads(pickle.dumps(model)):
        assert_allclose(twin.explain(X[:5].to_dict("records")).shares, shares, atol=1e-9)
    assert model._state.predictor(1).explain([]).shares.shape == (0, 4)
    base, shares = model.partial_fit(X[:50], y[:50] > 0.5).explain(X[:5])
    assert_allclose(base + shares.sum(axis=1), model.decision_function(X[:5]), atol=1e-12)


@pytest.mark.parametrize("kind", ["conv", "exits", "sparse", "signals", "stream"])
def test_every_kind_of_model_adds_up_and_spares_what_it_does_not_read(kind):
    X, y = (each[:400] for each in load_digits(return_X_y=True))
    options, n_columns = {"n_hidden": 80, "image_shape": (8, 8)}, 64
    if kind == "exits":
        options |= {"n_hidden": 400, "hidden": "local", "early_exit": True}
    elif kind == "sparse":
        X, options, n_columns = sparse.csr_array(np.pad(X, [(0, 0), (0, 2_000)])), {}, 2_064
    elif kind == "signals":
        X, options, n_columns = np.pad(X, [(0, 0), (0, 32)]), {"signal_shape": (3, 32)}, 3
    model = SRELMClassifier(random_state=0, **options)
    model = model.partial_fit(X, y) if kind == "stream" else model.fit(X, y)
    base, shares = model.explain(X[:7])
    assert shares.shape == (7, n_columns, 10)
    assert_allclose(base + shares.sum(axis=1), model.decision_function(X[:7]), atol=1e-9)
    assert not shares[:, 0 if n_columns == 64 else -1].any()  # which is zero in every row


def test_the_pixels_that_decide_get_the_shares():
    rng = np.random.default_rng(0)
    X, y = rng.integers(40, size=(600, 12, 12)), rng.integers(2, size=600)
    X[y == 1, 1:4, 1:4] += 200
    model = SRELMClassifier(80, image_shape=(12, 12), random_state=0).fit(X, y)
    shares = model.explain(X[y == 1][:5]).shares.reshape(5, 12, 12)
    assert (shares[:, 1:4, 1:4].sum(axis=(1, 2)) > 0.8 * shares.sum(axis=(1, 2))).all()


def test_what_cannot_be_explained_is_refused():
    X = np.random.default_rng(0).random((30, 2))
    model = RELMRegressor(5).fit(X, X[:, :1])
    assert model.explain(X).shares.shape == (30, 2, 1)
    with pytest.raises(ValueError, match="NaN"):
        model.explain(X * np.nan)
    old = Predictor.load(SAVED / "2-mixed.srelm")
    with pytest.raises(ValueError, match="older format"):
        old.explain(np.zeros((1, old.n_features_in_)))
