"""What a confidence and a verdict add to a prediction's time, and which rows are declined."""

import warnings

import numpy as np
from scipy import ndimage

from benchmarks.harness import race, table
from benchmarks.signals import activities, archived
from srelm import Predictor, SRELMClassifier
from srelm.io import load_dataset

PEERS = ()
N_TRAINING_ROWS = 20_000
MODELS = {"No options": {}, '`hidden="local", n_keep=256`': {"hidden": "local", "n_keep": 256}}


def run() -> str:
    return f"{_times()}\n\n{_declined()}\n\n{_declined_signals()}"


def _declined() -> str:
    """Two classes are the hard case: nearly any image gets a clear winner."""
    columns = []
    for name in ("mnist", "fashion-mnist"):
        train, test = load_dataset(name), load_dataset(name, "test")
        model = SRELMClassifier(300, image_shape=(28, 28), random_state=0)
        model.fit(train.X[:3_000], train.y[:3_000] < 2)
        kinds = _variants(test.X.reshape(-1, 28, 28))
        for_each = (model.classify(X.astype(np.uint8)) for X in kinds.values())
        columns.append([f"{(c > 0).mean():.2%} / {a.mean():.1%}" for _, c, a in for_each])
    header = ["Inside the envelope / accepted", "MNIST", "Fashion-MNIST"]
    return table(header, [list(row) for row in zip(kinds, *columns, strict=True)])


def _declined_signals() -> str:
    columns = []
    for split in activities(), archived("cwru"):
        model = SRELMClassifier(signal_shape=split.X.shape[1:], random_state=0)
        model.fit(split.X, split.y)
        X, rng = split.X_test.astype(float), np.random.default_rng(0)
        kinds = {
            "Test signals": X,
            "Ten times as large": 10 * X,
            "A hundredth as large": X / 100,
            "One channel dead": X * (np.arange(X.shape[1]) > 0)[:, None],
            "Shuffled samples": rng.permuted(X, axis=2),
        }
        with warnings.catch_warnings(action="ignore"):  # of the units
            for_each = [model.classify(each, 0.05) for each in kinds.values()]
        columns.append([f"{(c > 0).mean():.2%} / {a.mean():.1%}" for _, c, a in for_each])
    header = ["Inside the envelope / accepted at 0.05", "Activities", "Bearings"]
    return table(header, [list(row) for row in zip(kinds, *columns, strict=True)])


def _variants(images: np.ndarray) -> dict[str, np.ndarray]:
    rng, some = np.random.default_rng(0), images[:2_000]
    smooth = ndimage.gaussian_filter(rng.normal(size=some.shape), (0, 2, 2))
    return {
        "Test images": images,
        "Moved by 2 pixels": ndimage.shift(some, (0, 2, -2), order=0),
        "Turned by 12 degrees": ndimage.rotate(some, 12, (1, 2), reshape=False, order=1),
        "Noise": rng.integers(256, size=some.shape),
        "Smooth noise": (128 + 400 * smooth).clip(0, 255),
        "Salt and pepper": 255 * (rng.random(some.shape) < 0.13),
        "Shuffled pixels": rng.permuted(some.reshape(len(some), -1), axis=1),
        "Negatives": 255 - some,
    }


def _times() -> str:
    train, test, rows = load_dataset("mnist"), load_dataset("mnist", "test"), []
    for label, options in MODELS.items():
        model = SRELMClassifier(image_shape=(28, 28), random_state=0, **options)
        model.fit(train.X[:N_TRAINING_ROWS], train.y[:N_TRAINING_ROWS])
        predictor = Predictor(model._model)
        for X in (test.X[:1], test.X):
            calls = [
                lambda X=X, p=predictor: p.predict(X),
                lambda X=X, p=predictor: p.classify(X, 0.01),
            ]
            plain, judged = (1e6 * seconds / len(X) for seconds in race(calls, 0.4))
            rows.append(
                [label, f"{len(X):,}", f"{plain:.2f}", f"{judged:.2f}", f"{judged / plain:.2f}x"]
            )
    return table(["MNIST, µs a row", "Rows", "`predict`", "`classify`", "Ratio"], rows)
