"""How time and memory grow when rows, columns, classes or updates grow tenfold, each alone."""

from functools import partial

import numpy as np

from benchmarks.harness import table, timed
from benchmarks.memory import in_new_process, peak_bytes
from srelm import SRELMClassifier

PEERS = ()
BASE = {"rows": 12_000, "columns": 30, "classes": 100, "updates": 30}
N_NODES, UPDATE_ROWS = 300, 10


def work(what: str, rows: int, columns: int, classes: int, updates: int) -> tuple[float, int]:
    """The seconds of a fit, or of the updates after it; and the bytes that were held before."""
    rng = np.random.default_rng(0)
    y = rng.integers(classes, size=rows)
    X = rng.standard_normal((rows, columns), np.float32)
    X[:, :20] += 1.5 * rng.standard_normal((classes, 20), np.float32)[y]
    model, before = SRELMClassifier(N_NODES, n_jobs=1, random_state=0), peak_bytes()
    if what != "updates":
        return timed(partial(model.fit, X, y))[0], before

    def update() -> None:
        for some in rng.integers(rows, size=(updates, UPDATE_ROWS)):
            model.partial_fit(X[some], y[some]).predict(X[:1])

    model.set_params(loss="squared_error").fit(X, y)
    return timed(update)[0], before


def measure(what: str, **sizes: int) -> tuple[float, float]:
    (seconds, before), peak = in_new_process(partial(work, what, **BASE | sizes))
    return seconds, (peak - before) / 1e6


def run() -> str:
    rows, fit = [], measure("fit")
    for what, size in BASE.items():
        small, large = (
            measure(what) if what == "updates" else fit,
            measure(what, **{what: 10 * size}),
        )
        cells = [
            (f"{a:.1f} to {b:.1f}", f"{b / a:.1f}x") for a, b in zip(small, large, strict=True)
        ]
        rows.append([f"{size:,} to {10 * size:,} {what}", *cells[0], *cells[1]])
    return table(["Tenfold", "Seconds", "Ratio", "Extra MB", "Ratio"], rows)
