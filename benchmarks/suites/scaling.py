"""Fits out of core and on Dask: their time, their memory, and how far they agree."""

import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import srelm
from benchmarks.harness import table, timed
from benchmarks.memory import in_new_process
from benchmarks.suites.training import ALPHA, NODES, plain, searched
from srelm import HiddenLayer, RELMClassifier
from srelm._typing import Array
from srelm.io import load_dataset

PEERS = ("dask",)


def fit_mapped(path: Path, y: Array, loss: str) -> float:
    X = np.load(path, mmap_mode="r")
    model = searched(loss=loss)
    return timed(lambda: model.fit(X, y))[0]


def out_of_core(folder: Path) -> str:
    train, rows = load_dataset("mnist"), []
    for copies in (1, 10):
        np.save(folder / f"{copies}.npy", np.tile(train.X, (copies, 1)))
    for loss in ("squared_error", "squared_hinge"):
        first = None
        for copies in (1, 10):
            path, y = folder / f"{copies}.npy", np.tile(train.y, copies)
            seconds, peak = in_new_process(partial(fit_mapped, path, y, loss))
            megabytes = (peak - path.stat().st_size) / 1e6
            first = first or (seconds, megabytes)
            times = f"{seconds:.1f}", f"{seconds / first[0]:.1f}x"
            sizes = f"{megabytes:.0f}", f"{megabytes / first[1]:.2f}x"
            rows.append([f"{len(y):,}", f"`{loss}`", *times, *sizes])
    header = ["Fit, s", "Ratio", "Peak MB apart from the file", "Ratio"]
    return table(["Memory-mapped rows, SRELM", "Loss", *header], rows)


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
                gap = np.linalg.norm(
                    model.output_weights_ - whole.output_weights_
                ) / np.linalg.norm(whole.output_weights_)
                changed = np.sum(model.predict(test.X) != whole.predict(test.X))
                cells.append(f"{gap:.0e} ({changed})")
            rows.append([precision, *cells])
    return table(["Relative gap to one fit (test labels changed)", *ways], rows)


def run() -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        return "\n\n".join([out_of_core(folder), on_dask(folder), agreement(folder)])
