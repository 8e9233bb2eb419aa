"""The speed and memory of a fit, against other libraries of extreme learning machines."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import psutil

from benchmarks import peers
from benchmarks.harness import table, timed
from benchmarks.memory import in_new_process
from srelm import RELMClassifier, SRELMClassifier
from srelm.io import load_dataset

PEERS = ("hpelm", "scikit-elm")
NODES = {"n_hidden": 4000, "hidden": "pairs", "image_shape": (28, 28), "random_state": 0}
ALPHA = 100.0

plain = partial(RELMClassifier, **NODES, alpha=ALPHA)
searched = partial(SRELMClassifier, **NODES)


def fit_in_memory(make: Callable[[], Any], dtype: str | None) -> tuple[float, float, int]:
    """Seconds, test accuracy, and the bytes held before the fit. Peers get floats ready-made."""
    train, test = load_dataset("mnist"), load_dataset("mnist", "test")
    X, X_test = (data.X if dtype is None else peers.pixels(data.X, dtype) for data in (train, test))
    make().fit(X[:300], train.y[:300])  # Imports and first calls are not part of the time.
    before = psutil.Process().memory_info().rss
    seconds, model = timed(lambda: make().fit(X, train.y))
    blocks = np.array_split(X_test, 10)
    return seconds, np.mean(np.concatenate([model.predict(b) for b in blocks]) == test.y), before


def run() -> str:
    ours = {
        "srelm RELM": (plain, None),
        'srelm RELM, `precision="float32"`': (partial(plain, precision="float32"), None),
        'srelm RELM, `precision="float64"`': (partial(plain, precision="float64"), None),
        "srelm SRELM: ranks, and chooses alpha and size by squared error": (
            partial(searched, loss="squared_error"),
            None,
        ),
        "srelm SRELM: the same, and then by the squared hinge": (searched, None),
    }
    theirs = {
        "hpelm, float32": (peers.Hpelm, "float32"),
        "hpelm, float64": (partial(peers.Hpelm, precision="double"), "float64"),
        "scikit-elm": (peers.ScikitElm, "float32"),
    }
    results = {
        name: in_new_process(partial(fit_in_memory, *case))
        for name, case in (ours | theirs).items()
    }
    fastest = min(results[name][0][0] for name in theirs)
    return table(
        ["MNIST, 4,000 dense nodes", "Fit, s", "Against the fastest peer", "Accuracy", "Extra MB"],
        [
            [
                name,
                f"{s:.2f}",
                f"{fastest / s:.2f}x",
                f"{score:.2%}",
                f"{(peak - before) / 1e6:.0f}",
            ]
            for name, ((s, score, before), peak) in results.items()
        ],
    )
