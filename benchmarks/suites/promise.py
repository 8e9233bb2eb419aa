"""Whether the printed score and `max_error` hold on fresh rows, and how two peers do there."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import lightgbm
import numpy as np
from scipy.stats import binom
from sklearn import datasets
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import threadpool_limits

from benchmarks.harness import table, timed
from benchmarks.problems import GENERATED, Problem, Rng, parted, printed_score
from benchmarks.suites import tables
from srelm._typing import Array
from srelm.io import load_dataset

PEERS = ("scikit-learn", "lightgbm")
N_SEEDS = 3
RATES = (0.01, 0.05, 0.1)
FAR_BEHIND = 2  # points
CHANCE = 0.001  # below which a count of errors is beyond chance


def real(load: Callable[[], tuple[Array, Array]], n: int, rng: Rng) -> Problem:
    X, y = load()
    rows = rng.permutation(len(y))[: n + 8_000]
    return parted(X[rows], y[rows], n)


def flat_images(name: str) -> tuple[Array, Array]:
    data = load_dataset(name, "test")
    return data.X[:4_000].astype(float), np.asarray(data.y)[:4_000]


ROWS = {"letter": 520, "phoneme": 300, "satimage": 120, "segment": 140, "spambase": 200}
ROWS |= {"vehicle": 250, "vowel": 300, "wdbc": 60}
PROBLEMS = GENERATED | {
    **{
        f"`{name}`, {n} rows": partial(real, partial(tables.read, name), n)
        for name, n in ROWS.items()
    },
    "`diabetes`, 150 rows": partial(real, partial(datasets.load_diabetes, return_X_y=True), 150),
    "MNIST as a table, 150 rows": partial(real, partial(flat_images, "mnist"), 150),
}


class Result(NamedTuple):
    printed: float  # NaN if it is withheld
    true: float
    error: float  # the standard error of their difference
    linear: float
    trees: float
    seconds: float
    accepted: list[tuple[int, int]]  # at each rate: the rows, and the wrong ones among them


def measure(problem: Problem, seed: int) -> Result:
    seconds, (model, printed) = timed(lambda: ((m := problem.fit(seed)), printed_score(m)))
    X, y = problem.X_new, problem.y_new
    if problem.is_regression:
        peers, accepted = (Ridge(), lightgbm.LGBMRegressor(n_jobs=1, verbose=-1)), []
    else:
        peers = LogisticRegression(max_iter=1_000), lightgbm.LGBMClassifier(n_jobs=1, verbose=-1)
        verdicts = [model.classify(X, rate) for rate in RATES]
        accepted = [(v.accepted.sum(), (v.labels != y)[v.accepted].sum()) for v in verdicts]
    linear, trees = (
        problem.true_score(peer.fit(problem.X, problem.y).predict(X))[0]
        for peer in (tables.scaled(peers[0]), peers[1])
    )
    true = problem.true_score(model.predict(X))
    return Result(np.nan if printed is None else printed, *true, linear, trees, seconds, accepted)


def summarise(results: dict[str, list[Result]]) -> str:
    runs = [run for own in results.values() for run in own]
    printed, true, errors, linear, trees = 100 * np.array([run[:5] for run in runs]).T
    leads = true - np.maximum(
        *(x.reshape(len(results), -1).mean(axis=1) for x in (linear, trees))
    ).repeat(len(runs) // len(results))
    behind = [
        name
        for name, lead in zip(results, leads.reshape(len(results), -1).mean(axis=1), strict=True)
        if lead < -FAR_BEHIND
    ]
    rows = [
        ["Printed less true, on average", f"{np.nanmean(printed - true):+.2f} points"],
        ["The same at most, in standard errors", f"{np.nanmax((printed - true) / errors):+.1f}"],
        ["Fits whose score is withheld", f"{np.isnan(printed).sum()} of {len(runs)}"],
        ["Against the better peer, on average", f"{leads.mean():+.2f} points"],
        [f"Over {FAR_BEHIND} points behind it", "; ".join(behind) or "None"],
    ]
    counts = np.array([run.accepted for run in runs if run.accepted])
    for rate, (n_accepted, n_wrong) in zip(RATES, counts.transpose(1, 2, 0), strict=True):
        n_far_over = (binom.sf(n_wrong - 1, n_accepted, 2 * rate) < CHANCE).sum()
        held = f"{(n_wrong <= rate * n_accepted).mean():.1%} of {len(counts)} fits"
        rest = f"{np.count_nonzero(n_accepted)} accept any row, and {n_far_over} are over twice it"
        rows.append([f"Within `max_error={rate}`", f"{held}; {rest}"])
    return table(["On fresh rows", "Result"], rows)


def run() -> str:
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        results = {
            name: [
                measure(make(np.random.default_rng([seed, len(name)])), seed)
                for seed in range(N_SEEDS)
            ]
            for name, make in PROBLEMS.items()
        }
    rows = []
    for name, own in results.items():
        printed, true, _, linear, trees = 100 * np.mean([run[:5] for run in own], axis=0)
        shown = "Withheld" if np.isnan(printed) else f"{printed:.1f}"
        rows.append([name, shown, *(f"{x:.1f}" for x in (true, linear, trees))])
    header = ["Accuracy or R², in points", "Printed", "True", "Linear", "LightGBM"]
    return f"{summarise(results)}\n\n{table(header, rows)}"
