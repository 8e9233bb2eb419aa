"""Run the searches, and then section 4.3: repeated fits, scored on test rows."""

from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np
from sklearn.svm import SVC

from srelm._compute.runtime import Runtime
from srelm._estimators.classifiers import RELMClassifier, SRELMClassifier
from srelm._paper.grids import GRIDS, Grid
from srelm._paper.protocol import PUBLISHED, Protocol, Sample, Settings
from srelm._typing import Array
from srelm.io import Dataset

# The paper's RELM and SRELM differ in lambda and L as well as in pruning. RELM on SRELM's own pool
# and lambda shows what pruning does alone.
UNPRUNED = "SRELM's pool, unpruned"
SEARCH_SEED = 0


class Runs(NamedTuple):
    """One method at one setting. Each array has an entry for each run."""

    settings: Settings
    accuracy: Array
    fit_time: Array
    test_time: Array
    size: Array  # kept nodes, or support vectors


@dataclass(frozen=True, eq=False)
class Results:
    protocol: Protocol
    grids: dict[str, Grid]
    search_times: dict[str, float]
    as_published: dict[str, Runs]  # at the settings of the paper's table 1
    as_found: dict[str, Runs]  # at those that are best in `grids`


def run(train: Dataset, test: Dataset, protocol: Protocol, runtime: Runtime) -> Results:
    """The search has a draw of its own. In each run, all methods get the same new draw."""
    protocol.check(train, test)
    grids, search_times = {}, {}
    sample = protocol.draw(train, test, SEARCH_SEED)
    for method, search in GRIDS.items():
        start = perf_counter()
        grids[method] = search(sample, protocol, runtime)
        search_times[method] = perf_counter() - start

    def repeat(settings: dict[str, Settings], stage: str) -> dict[str, Runs]:
        settings = settings | {UNPRUNED: settings["SRELM"]}
        trials = np.empty((len(settings), 4, protocol.n_runs))
        with runtime.progress(stage, "runs", protocol.n_runs) as bar:
            for index in range(protocol.n_runs):
                sample = protocol.draw(train, test, SEARCH_SEED + 1 + index)
                trials[..., index] = [_try(*case, sample, runtime) for case in settings.items()]
                bar.update()
        pairs = zip(settings, trials, strict=True)
        return {method: Runs(settings[method], *measures) for method, measures in pairs}

    published = {method: entry.settings for method, entry in PUBLISHED.items()}
    found = {method: grid.best for method, grid in grids.items()}
    return Results(
        protocol,
        grids,
        search_times,
        as_published=repeat(published, "The paper's settings"),
        as_found=repeat(found, "The settings found"),
    )


def _try(method: str, settings: Settings, sample: Sample, runtime: Runtime) -> tuple[float, ...]:
    """One run's entries in `Runs`."""
    exponent, width = settings
    if method == "SVM":
        model = SVC(C=2.0**exponent, gamma=2.0**width)
    else:
        kind = SRELMClassifier if method == "SRELM" else RELMClassifier
        options = {"n_jobs": runtime.n_threads, "random_state": sample.seed}
        model = kind.from_paper(n_hidden=width, alpha=2.0**-exponent, **options)
    # RELM has nothing left to choose, but would otherwise cross-validate for its probabilities.
    validation = {} if method == "SVM" else {"X_val": sample.X_val, "y_val": sample.y_val}

    start = perf_counter()
    model.fit(sample.X, sample.y, **validation)
    fitted = perf_counter()
    predictions = model.predict(sample.X_test)
    tested = perf_counter()
    size = len(model.support_) if method == "SVM" else model.n_hidden_
    return np.mean(predictions == sample.y_test), fitted - start, tested - fitted, size
