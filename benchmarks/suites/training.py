"""The speed and memory of fitting, in memory, out of core and on Dask."""

import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import psutil

import srelm
from benchmarks import peers
from benchmarks.harness import table, timed
from benchmarks.memory import in_new_process
from srelm import HiddenLayer, RELMClassifier, SRELMClassifier
from srelm._typing import Array
from srelm.io import load_dataset

PEERS = ("hpelm", "scikit-elm", "dask")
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


def against_peers() -> str:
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


def fit_mapped(path: Path, y: Array) -> float:
    X = np.load(path, mmap_mode="r")
    model = searched()
    return timed(lambda: model.fit(X, y))[0]


def out_of_core(folder: Path) -> str:
    train, results = load_dataset("mnist"), []
    for copies in (1, 10):
        np.save(path := folder / f"{copies}.npy", np.tile(train.X, (copies, 1)))
        seconds, peak = in_new_process(partial(fit_mapped, path, np.tile(train.y, copies)))
        results.append((copies * len(train.y), seconds, (peak - path.stat().st_size) / 1e6))
    _, first_seconds, first_mb = results[0]
    return table(
        ["Memory-mapped rows, SRELM", "Fit, s", "Ratio", "Peak MB apart from the file", "Ratio"],
        [
            [
                f"{n:,}",
                f"{s:.1f}",
                f"{s / first_seconds:.1f}x",
                f"{mb:.0f}",
                f"{mb / first_mb:.2f}x",
            ]
            for n, s, mb in results
        ],
    )


def cluster(n_workers: int) -> Any:
    from distributed import Client

    return Client(
        n_workers=n_workers, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0"
    )


def lazy_mnist(folder: Path, copies: int) -> Any:
    """A Dask array whose blocks the workers read for themselves."""
    import dask
    import dask.array as da

    load = dask.delayed(np.load, pure=False)
    blocks = [load(str(folder / "1.npy")) for _ in range(copies)]
    return da.concatenate([da.from_delayed(block, (60_000, 784), np.uint8) for block in blocks])


def on_dask(folder: Path, copies: int = 10) -> str:
    X, y, seconds = lazy_mnist(folder, copies), np.tile(load_dataset("mnist").y, copies), []
    for n_workers in (1, 2):
        with cluster(n_workers) as client:
            client.run(lambda: srelm.RELMClassifier.__name__)  # Imports are not part of the time.
            seconds.append(timed(lambda: plain().fit(X, y))[0])
    return table(
        [f"One-thread Dask workers, {len(y):,} rows", "Fit, s", "Speed-up"],
        [[n, f"{s:.1f}", f"{seconds[0] / s:.2f}x"] for n, s in enumerate(seconds, start=1)],
    )


def agreement(folder: Path) -> str:
    train, test = load_dataset("mnist"), load_dataset("mnist", "test")
    X, y = train.X[:30_000], train.y[:30_000]
    layer = HiddenLayer(**NODES | {"n_hidden": 1000}).fit(X, y)

    def resumed(model: RELMClassifier) -> RELMClassifier:
        model.partial_fit(X[:17_000], y[:17_000]).save(folder / "m.srelm", statistics=True)
        return srelm.load(folder / "m.srelm").partial_fit(X[17_000:], y[17_000:])

    ways = {
        "Batches of 1,000": lambda model: model.fit_batches(
            zip(np.split(X, 30), np.split(y, 30), strict=True)
        ),
        "Saved and resumed": resumed,
        "Dask": lambda model: model.fit(lazy_mnist(folder, 1)[: len(y)].rechunk({0: 7_000}), y),
    }
    rows = []
    with cluster(2):
        for precision in ("float64", "float32", "uint8"):
            make = partial(RELMClassifier, hidden=layer, alpha=ALPHA, precision=precision)
            whole, cells = make().fit(X, y), []
            for way in ways.values():
                model = way(make())
                gap = np.linalg.norm(model.coef_ - whole.coef_) / np.linalg.norm(whole.coef_)
                changed = np.sum(model.predict(test.X) != whole.predict(test.X))
                cells.append(f"{gap:.0e} ({changed})")
            rows.append([precision, *cells])
    return table(["Relative gap to one fit (test labels changed)", *ways], rows)


def run() -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return "\n\n".join(
            [against_peers(), out_of_core(folder), on_dask(folder), agreement(folder)]
        )
