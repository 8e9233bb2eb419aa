"""Test accuracy against the number of kept nodes, for each way to rank them."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from hpelm.modules import mrsr2
from matplotlib.ticker import NullLocator, PercentFormatter

from benchmarks.harness import IMAGES, table, timed
from srelm import HiddenLayer, RELMClassifier
from srelm._compute.blas_threads import serial_blas
from srelm._compute.threads import count_threads
from srelm._core.scores import Measure
from srelm._data.task import ClassTask
from srelm._fit.tuning.folds import Fold
from srelm._solvers.ranking import Ranking, rank
from srelm._solvers.ridge import RowRidge
from srelm.io import load_dataset

PEERS = ("hpelm",)
OP = "OP (hpelm)"
METHODS = {"Random order": None, "Eq. 13": "sensitivity", "Forward": "forward"}


def curves(n_rows: int, n_nodes: int, depth: int, with_op: bool) -> dict[str, tuple[float, Any]]:
    """For each ranking of one pool, its seconds and the test accuracy of every refitted prefix."""
    train, test = load_dataset("mnist"), load_dataset("mnist", "test")
    X, y, task = train.X[:n_rows], train.y[:n_rows], ClassTask(10)
    layer = HiddenLayer(n_nodes, hidden="local", image_shape=(28, 28), random_state=0).fit(X, y)
    alpha = RELMClassifier(hidden=layer).fit(X, y).alpha_
    H, Y = layer.transform(X), task.targets(y)

    def make_ridge() -> RowRidge:
        return RowRidge(H, Y, np.ones(n_rows), True, count_threads(None))

    found = {}
    if with_op:  # hpelm's own ranking for ten or more outputs
        found[OP] = timed(lambda: Ranking(np.array(mrsr2(H, Y, depth))))
    with serial_blas():
        for name, method in METHODS.items():
            found[name] = timed(lambda method=method: rank(make_ridge(), method, alpha, depth))
        shares = np.full(len(test.y), 1 / len(test.y))
        fold = Fold(make_ridge(), layer.transform(test.X), task.targets(test.y), shares)
        return {
            name: (seconds, fold.score_prefixes(ranking, alpha, depth, Measure.ARG_MAX))
            for name, (seconds, ranking) in found.items()
        }


def run() -> str:
    cases = [
        (60_000, 4_000, (100, 250, 1000, 4000), False),
        (10_000, 1_000, (50, 100, 250, 500), True),
    ]
    figure, axes = plt.subplots(1, 2, figsize=(10, 4), sharey=True, layout="constrained")
    tables = []
    for ax, (n_rows, n_nodes, sizes, with_op) in zip(axes, cases, strict=True):
        title = f"{n_rows:,} rows, pool of {n_nodes:,}"
        results = curves(n_rows, n_nodes, sizes[-1], with_op)
        rows = []
        for name in [name for name in (*METHODS, OP) if name in results]:
            seconds, curve = results[name]
            ax.plot(np.arange(25, len(curve) + 1), curve[24:], label=name)
            rows.append([name, *(f"{curve[k - 1]:.2%}" for k in sizes), f"{seconds:.2f}"])
        ax.set(title=title, xscale="log", xlabel="Nodes kept", ylim=(0.8, 0.99))
        ax.set_xticks((25, *sizes), map(str, (25, *sizes)))
        ax.xaxis.set_minor_locator(NullLocator())
        ax.yaxis.set_major_formatter(PercentFormatter(1, 0))
        ax.grid(alpha=0.3)
        ax.legend(loc="lower right")
        tables.append(table([title, *(f"{k:,} nodes" for k in sizes), "Ranking from H, s"], rows))
    axes[0].set(ylabel="MNIST test accuracy", yticks=np.arange(0.8, 0.99, 0.02))
    IMAGES.mkdir(exist_ok=True)
    figure.savefig(IMAGES / "ranking.png", dpi=110)
    return "\n\n".join(["![Accuracy against kept nodes](images/ranking.png)", *tables])
