"""Default settings on signals, beside aeon's MiniRocket, on one thread."""

import csv
import tracemalloc
from functools import partial
from typing import NamedTuple

import numpy as np
from aeon.classification.convolution_based import MiniRocketClassifier
from threadpoolctl import threadpool_limits

from benchmarks.harness import data_folder, race, table, timed
from benchmarks.signals import Split, activities, archived
from srelm import Predictor, SRELMClassifier
from srelm._typing import Array

PEERS = ("aeon", "numba")
N_SEEDS = 3  # of srelm, on the first two sets
N_TIMED_ROWS = 100  # of an archive's set


class Result(NamedTuple):
    """For srelm and for MiniRocket."""

    accuracy: Array
    fit: Array
    batch: Array
    one: Array
    n_filters: float


def ours(X: Array, y: Array, seed: int = 0) -> SRELMClassifier:
    return SRELMClassifier(signal_shape=X.shape[1:], n_jobs=1, random_state=seed).fit(X, y)


def theirs(X: Array, y: Array) -> MiniRocketClassifier:
    return MiniRocketClassifier(random_state=0).fit(X, y)


def compare(data: Split, n_seeds: int, n_timed: int, is_scored: bool = True) -> Result:
    """MiniRocket gets float32, in which it works, with zeros for padding and gaps."""
    X, X_test = (np.nan_to_num(each).astype(np.float32) for each in (data.X, data.X_test))
    seconds, peer = timed(partial(theirs, X, data.y))
    fits = [timed(partial(ours, data.X, data.y, seed)) for seed in range(n_seeds)]
    models = [model for _, model in fits]
    sides = [(Predictor(model._model), data.X_test) for model in models] + [(peer, X_test)]
    times = [
        np.array(race([partial(model.predict, rows[:n]) for model, rows in sides], 0.02))
        / len(X_test[:n])
        for n in (n_timed, 1)
    ]
    scores = [model.score(data.X_test, data.y_test) for model in models]
    scores.append(peer.score(X_test, data.y_test) if is_scored else np.nan)
    columns = 100 * np.array(scores), [*(t for t, _ in fits), seconds], *times
    pairs = (np.array([np.mean(each[:-1]), each[-1]]) for each in columns)
    return Result(*pairs, np.mean([model.n_hidden_ / 5 for model in models]))


def one_set(name: str, data: Split) -> list[str]:
    accuracy, fit, batch, one, n_filters = compare(data, N_SEEDS, len(data.y_test))
    speeds = (
        f"{a:,.1f} / {b:,.{digits}f} **{b / a:.{digits}f}x**"
        for (a, b), digits in ((fit, 1), (1e6 * batch, 0), (1e6 * one, 0))
    )
    return [name, "{:.2f} / {:.2f}".format(*accuracy), f"{n_filters:.0f}", *speeds]


def archive(name: str) -> list[str]:
    """If an archive has published accuracies, it is the sets that have them, and those stand."""
    folder, published = data_folder() / "signals" / name, {}
    if (path := folder / "published.csv").exists():
        published = {row["dataset"]: row for row in csv.DictReader(path.read_text().splitlines())}
    names = sorted(published or (each.stem for each in folder.glob("*.npz")))
    results = [compare(archived(f"{name}/{n}"), 1, N_TIMED_ROWS, not published) for n in names]
    accuracy, fit, batch, one, n_filters = map(np.array, zip(*results, strict=True))
    best = "-"
    if published:
        accuracy[:, 1] = [float(published[each]["MiniRocket"]) for each in names]
        best = f"{np.mean([float(published[each]['MultiRocket-Hydra']) for each in names]):.2f}"
    gaps = accuracy[:, 0] - accuracy[:, 1]
    ratios = [f"{np.median(b / a):.1f}x" for a, b in (fit.T, batch.T, one.T)]
    return [
        f"{name.upper()}, {len(names)} sets",
        "{:.2f} / {:.2f}".format(*accuracy.mean(axis=0)),
        best,
        f"{np.sum(gaps > 0.01)}-{np.sum(abs(gaps) <= 0.01)}-{np.sum(gaps < -0.01)}",
        f"{names[gaps.argmin()]}, {gaps.min():.1f}",
        f"{np.median(n_filters):.0f}",
        *ratios,
    ]


def growth() -> str:
    """On simulated rows: noise, with a faint sine whose period tells the class."""
    rng, rows = np.random.default_rng(0), []
    base = 2_000, 2, 128
    for shape in base, (20_000, 2, 128), (200_000, 2, 128), (2_000, 20, 128), (2_000, 2, 1_280):
        y, X = rng.integers(3, size=shape[0]), rng.standard_normal(shape, np.float32)
        X += np.sin(np.arange(shape[2]) / (2 + y[:, None, None]), dtype=np.float32) / 4
        tracemalloc.start()
        seconds, model = timed(partial(ours, X, y))
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        (batch,) = race([partial(model.predict, X[:1_000])])
        sizes = " x ".join(f"{n:,}" for n in shape)
        rows.append([sizes, f"{seconds:.1f}", f"{peak / 1e6:.0f}", f"{1e3 * batch:.1f}"])
    return table(["Rows x channels x length", "Fit, s", "Its arrays, MB", "µs a row"], rows)


def run() -> str:
    with threadpool_limits(1):
        for channels in 1, 2:  # Numba compiles each of these.
            X = np.random.default_rng(0).random((10, channels, 20), np.float32)
            theirs(X, np.arange(10) % 2).predict(X)
        sets = [one_set("Activities", activities()), one_set("Bearings", archived("cwru"))]
        archives, sizes = [archive("ucr"), archive("uea")], growth()
    speeds = ["Fit, s", "In a batch, µs a row", "One row, µs"]
    versus = [
        "MultiRocket-Hydra",
        "Won-tied-lost",
        "Worst loss",
        "Filters",
        "Fit",
        "Batch",
        "One row",
    ]
    return "\n\n".join(
        [
            table(["srelm / MiniRocket", "Accuracy, %", "Filters", *speeds], sets),
            table(["srelm / MiniRocket", "Mean accuracy, %", *versus], archives),
            sizes,
        ]
    )
