"""Section 4.2: each method's validation accuracy over the grid of its two parameters.

The rows or columns of a grid are independent, so each gets one thread: systems this small gain
more from that than from a threaded factorisation.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from sklearn.metrics import euclidean_distances
from sklearn.svm import SVC

from srelm._compute.blas_threads import serial_blas
from srelm._compute.runtime import Runtime
from srelm._compute.threads import for_each
from srelm._data.sources import InMemory
from srelm._estimators.classifiers import SRELMClassifier
from srelm._estimators.parameters import read_settings
from srelm._estimators.targets import make_rows, read_targets
from srelm._fit import pool
from srelm._fit.pool import Pool
from srelm._fit.tuning.folds import Fold
from srelm._fit.tuning.search import Search
from srelm._paper.protocol import Protocol, Sample, Settings
from srelm._solvers.ridge import RowRidge
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array


class Grid(NamedTuple):
    exponents: range
    widths: range
    accuracy: Array  # (n_exponents, n_widths)

    @property
    def best(self) -> Settings:
        """Of settings that score alike, the most regularised, and then the narrowest."""
        row, column = divmod(int(self.accuracy.argmax()), len(self.widths))
        return Settings(self.exponents[row], self.widths[column])


def svm_grid(sample: Sample, protocol: Protocol, runtime: Runtime) -> Grid:
    """An RBF SVM at every C and gamma. All values of C share one kernel matrix."""
    exponents = protocol.exponents
    distances = [euclidean_distances(X, sample.X, squared=True) for X in (sample.X, sample.X_val)]

    def score_column(exponent: int) -> list[float]:
        K, K_val = (np.exp(-(2.0**exponent) * squares) for squares in distances)
        machines = (SVC(C=2.0**penalty, kernel="precomputed") for penalty in exponents)
        return [svm.fit(K, sample.y).score(K_val, sample.y_val) for svm in machines]

    return Grid(exponents, exponents, _stack(score_column, exponents, runtime, "SVM").T)


def relm_grid(sample: Sample, protocol: Protocol, runtime: Runtime) -> Grid:
    """The first L nodes of one pool, as they were drawn. All lambdas share one Gram matrix."""
    search = _search(sample, protocol, runtime)
    order, alphas = np.arange(protocol.sizes[-1]), [2.0**-power for power in protocol.exponents]

    def score_column(size: int) -> Array:
        return search.surface([order], alphas, np.array([size]))[:, 0]

    accuracy = _stack(score_column, protocol.sizes, runtime, "RELM").T
    return Grid(protocol.exponents, protocol.sizes, accuracy)


def srelm_grid(sample: Sample, protocol: Protocol, runtime: Runtime) -> Grid:
    """The L most sensitive nodes of that pool at each lambda. All sizes share one factorisation."""
    search = _search(sample, protocol, runtime)

    def score_row(exponent: int) -> Array:
        curve = search.rank(2.0**-exponent).curve
        return curve[np.array(protocol.sizes) - 1]

    accuracy = _stack(score_row, protocol.exponents, runtime, "SRELM")
    return Grid(protocol.exponents, protocol.sizes, accuracy)


GRIDS = {"SVM": svm_grid, "RELM": relm_grid, "SRELM": srelm_grid}


def draw_pool(sample: Sample, n_nodes: int) -> Pool:
    """The nodes that `from_paper` draws for this sample."""
    estimator = SRELMClassifier.from_paper(n_nodes, random_state=sample.seed)
    task, y = read_targets(sample.y, False)
    source = InMemory(make_rows(task, sample.X, y), can_reread=False)
    return pool.draw_pool(read_settings(estimator), task, source, Runtime())


def _search(sample: Sample, protocol: Protocol, runtime: Runtime) -> Search:
    """The estimators' own search, on one thread, over a pool of the largest size."""
    pool, classes = draw_pool(sample, protocol.sizes[-1]), np.unique(sample.y)

    def prepare(X: Array, y: Array) -> tuple[Array, Array, Array]:
        H = hidden_outputs(pool.layer, X, "float64", runtime.n_threads)
        return H, pool.task.targets(np.searchsorted(classes, y)), np.ones(len(y))

    with serial_blas():
        ridge = RowRidge(*prepare(sample.X, sample.y), pool.plan.fit_intercept, n_threads=1)
        fold = Fold(ridge, *prepare(sample.X_val, sample.y_val))
    return Search([fold], pool.plan, pool, Runtime())


def _stack(score: Callable[[int], object], values: range, runtime: Runtime, method: str) -> Array:
    """The scores at each value, as the rows of a matrix."""
    rows = {}

    def work(value: int) -> None:
        rows[value] = score(value)
        bar.update()

    with serial_blas(), runtime.progress(f"{method}'s grid", "lines", len(values)) as bar:
        for_each(work, values, runtime.n_threads)
    return np.array([rows[value] for value in values])
