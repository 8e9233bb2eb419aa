"""A fit keeps to its flash and RAM, or says what would do. test_firmware.py links it."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from srelm import RELMClassifier, SRELMClassifier, SRELMRegressor, load
from srelm._export.c import footprint
from srelm._network.exits import in_byte_steps
from tests.fit.test_signals import SHAPE, waves


def customers(n_rows=1_500):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "plan": rng.choice(["monthly", "yearly", "two years"], n_rows),
            "joined": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(rng.integers(900, size=n_rows), "D"),
            "bill": rng.gamma(4, 15, n_rows).round(2),
        }
    )
    return frame, (frame.plan == "monthly") * (frame.bill > 50) + rng.normal(0, 0.1, n_rows)


def problem(kind):
    """An estimator, X, y and a score that it should reach in 8 kB."""
    if kind == "images":
        X, y = load_digits(return_X_y=True)
        return SRELMClassifier(400, image_shape=(8, 8)), X[:900].astype(np.uint8), y[:900], 0.93
    if kind == "signals":
        X, y = waves(300)
        X = np.rint(X * [[1e-3], [100], [1e9]]).astype(np.int16)
        return SRELMClassifier(500, signal_shape=SHAPE), X, y, 0.95
    X, y = customers()
    if kind == "unpruned":
        return RELMClassifier(hidden="boxes"), X, y > 0.5, 0.95
    return (
        (SRELMRegressor(), X, y, 0.9)
        if kind == "quantities"
        else (SRELMClassifier(), X, y > 0.5, 0.95)
    )


def fit(kind, max_flash=8_000, max_ram=1_500):
    model, X, y, _ = problem(kind)
    return model.set_params(max_flash=max_flash, max_ram=max_ram, random_state=0).fit(X, y)


def needs(model):
    return footprint(model._model.without_unread_names(), "float")


@pytest.mark.parametrize("kind", ["images", "signals", "classes", "quantities", "unpruned"])
def test_the_export_fits_and_is_the_model_that_is_scored(kind, tmp_path):
    model, (_, X, y, least) = fit(kind), problem(kind)
    assert model.score(X, y) > least
    if len(coef := model.output_weights_) > 1:
        np.testing.assert_allclose(in_byte_steps(coef), coef, rtol=1e-12)
    model.save(tmp_path / "m.srelm")
    load(tmp_path / "m.srelm").export_c(tmp_path / "m.c")
    header, source = ((tmp_path / name).read_text() for name in ("m.h", "m.c"))
    flash, ram = map(int, re.findall(r"M_(?:FLASH|RAM)_BYTES (\d+)", header))
    assert (flash, ram) == needs(model) and flash <= 8_000 and ram <= 1_500
    assert "double" not in re.sub(r"(?s)/\*.*?\*/", "", header + source)


@pytest.mark.parametrize("kind", ["images", "signals", "quantities"])
def test_a_refusal_gives_a_budget_that_would_do(kind):
    with pytest.raises(ValueError, match="The least that would do") as refusal:
        fit(kind, 500, 20)
    least = re.findall(r"\d[\d,]*", str(refusal.value).partition("would do")[2])
    flash, ram = (int(text.replace(",", "")) for text in least)
    assert needs(fit(kind, flash, ram)) <= (flash, ram)


def test_sizes_that_are_given_are_not_bargained_with():
    model, X, y, _ = problem("images")
    with pytest.raises(ValueError, match="300 nodes needs"):
        model.set_params(n_keep=300, max_flash=4_000).fit(X, y)
    for value in 0, -1, 1.5, "4k":
        with pytest.raises(ValueError, match="max_ram"):
            model.set_params(max_ram=value).fit(X, y)


def test_streams_updates_and_pickles_keep_the_budget():
    model, X, y, _ = problem("images")
    model.set_params(max_flash=6_000, random_state=0, keep_statistics=True)
    assert needs(model.fit_batches([(X[:400], y[:400]), (X[400:], y[400:])])).flash <= 6_000
    model = pickle.loads(pickle.dumps(model)).partial_fit(X[:50], y[:50])
    assert needs(model).flash <= 6_000 and model._model.budget


def test_what_a_float_cannot_tell_apart_is_refused(tmp_path):
    seconds = 1.7e9 + np.random.default_rng(0).uniform(0, 600, (200, 1))
    y = seconds[:, 0] > 1.7e9 + 300
    with pytest.raises(ValueError, match="A float cannot tell"):
        SRELMClassifier(max_flash=8_000).fit(seconds, y)
    for model in (
        SRELMClassifier(20).fit(seconds, y),
        SRELMRegressor(20).fit(seconds % 1e8, seconds),
    ):
        with pytest.raises(ValueError, match="real='double'"):
            model.export_c(tmp_path / "m.c", real="float")
        assert not list(tmp_path.iterdir())
    model.export_c(tmp_path / "m.c")
