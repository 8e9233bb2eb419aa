"""Default settings on real tables of mixed columns, beside LightGBM and CatBoost, on one thread."""

from collections.abc import Callable
from functools import partial
from itertools import combinations
from typing import Any, NamedTuple

import catboost
import lightgbm
import numpy as np
import onnxmltools
import pandas as pd
from onnxmltools.convert.common.data_types import FloatTensorType
from sklearn.metrics import r2_score, roc_auc_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from benchmarks.harness import data_folder, race, table, timed
from benchmarks.runtimes import in_onnx_runtime
from srelm import Predictor, SRELMClassifier, SRELMRegressor
from srelm._typing import Array

PEERS = ("lightgbm", "catboost", "onnxruntime")
CLASSES, QUANTITIES = (
    ("adult", "credit", "telco", "electricity"),
    ("california", "diamonds", "taxis"),
)
DATES = ("pickup", "dropoff")
N_SPLITS, BATCHES, N_EXPLAINED = 3, (1, 10_000), 1_000
COVERAGE, THRESHOLD = 0.9, 0.2


def read(name: str) -> tuple[pd.DataFrame, pd.DataFrame, Array]:
    """The raw frame; the same for the peers, with numbers, categories and parts of dates; and y."""
    raw = pd.read_csv(data_folder() / "mixed" / f"{name}.csv.gz", na_values=" ")
    y, typed = raw.pop(raw.columns[-1]).to_numpy(), raw.copy()
    for column in raw.select_dtypes(exclude="number"):
        if column in DATES:
            dates = pd.to_datetime(raw[column]).dt
            typed[column] = dates.as_unit("s").astype("int64")
            for part in ("hour", "day_of_week", "month"):
                typed[f"{column}_{part}"] = getattr(dates, part)
        else:
            typed[column] = raw[column].fillna("").astype("category")
    return raw, typed, np.unique(y, return_inverse=True)[1] if name in CLASSES else y


def models(typed: pd.DataFrame, is_classification: bool) -> list[Any]:
    kinds = (
        (SRELMClassifier, lightgbm.LGBMClassifier, catboost.CatBoostClassifier)
        if is_classification
        else (SRELMRegressor, lightgbm.LGBMRegressor, catboost.CatBoostRegressor)
    )
    quiet = {"verbose": False, "allow_writing_files": False}
    return [
        kinds[0](n_jobs=1, random_state=0),
        kinds[1](n_jobs=1, verbose=-1),
        kinds[2](thread_count=1, cat_features=list(typed.select_dtypes("category")), **quiet),
    ]


def score(model: Any, X: pd.DataFrame, y: Array) -> float:
    if hasattr(model, "predict_proba"):
        return 100 * roc_auc_score(y, model.predict_proba(X)[:, 1])
    return 100 * r2_score(y, model.predict(X))


def servers(fitted: list[Any], raw: pd.DataFrame, typed: pd.DataFrame) -> list[Callable[[], Any]]:
    """Each library's quickest call for raw outputs, on rows that it has already encoded."""
    ours, lgbm, cat = fitted
    intake, categories = ours._model.intake, list(typed.select_dtypes("category"))
    features = intake.encode(raw) if intake else np.ascontiguousarray(raw, float)
    codes = typed.assign(**{name: typed[name].cat.codes for name in categories})
    codes, pool = np.ascontiguousarray(codes, "f4"), catboost.Pool(typed, cat_features=categories)
    types = [("X", FloatTensorType([None, codes.shape[1]]))]
    graph = onnxmltools.convert_lightgbm(lgbm, initial_types=types, zipmap=False)
    return [
        partial(Predictor(ours._model).decision_function, features),
        partial(lgbm.booster_.predict, codes, raw_score=True, num_threads=1),
        partial(cat.predict, pool, prediction_type="RawFormulaVal", thread_count=1),
        partial(in_onnx_runtime(graph, 1, graph.graph.output[-1].name), codes),
    ]


class Result(NamedTuple):
    scores: Array  # each library's mean
    seconds: Array
    speeds: list[str]
    bands: Array | None


def bands(
    model: Any, raw: pd.DataFrame, typed: pd.DataFrame, y: Array, split: list[Array]
) -> Array:
    """Our coverage, its least in a fifth of the predictions, our mean width, and LightGBM's.

    LightGBM's quantiles are moved apart until they cover as many test rows as our bands do.
    """
    (train, test), tail = split, (1 - COVERAGE) / 2
    truth, (lower, upper) = y[test], model.predict_interval(raw.iloc[test], COVERAGE).T
    inside = (lower <= truth) & (truth <= upper)
    fifths = np.array_split(inside[np.argsort(model.predict(raw.iloc[test]))], 5)
    low, high = (
        lightgbm.LGBMRegressor(objective="quantile", alpha=level, n_jobs=1, verbose=-1)
        .fit(typed.iloc[train], y[train])
        .predict(typed.iloc[test])
        for level in (tail, 1 - tail)
    )
    margin = np.quantile(np.maximum(low - truth, truth - high), inside.mean())
    widths = np.mean(upper - lower), np.mean(high - low) + 2 * margin
    return np.array([inside.mean(), min(map(np.mean, fifths)), *widths])


def changed_decisions() -> str:
    raw, _, y = read("telco")
    X, X_test, y, _ = train_test_split(raw, y, test_size=0.25, random_state=0)
    fitted = (SRELMClassifier(n_jobs=1, random_state=seed).fit(X, y) for seed in range(4))
    decisions = [model.predict_proba(X_test)[:, 1] > THRESHOLD for model in fitted]
    shares = [np.mean(a != b) for a, b in combinations(decisions, 2)]
    return (
        f"On `telco`, at a threshold of {THRESHOLD}, another seed changes {np.mean(shares):.1%} of "
        f"the decisions. The most between any two of four seeds is {max(shares):.1%}."
    )


def measure(name: str) -> Result:
    (raw, typed, y), scores, seconds, found = read(name), [], [], []
    for seed in range(N_SPLITS):
        train, test = split = train_test_split(np.arange(len(y)), test_size=0.25, random_state=seed)
        pairs = list(zip(models(typed, name in CLASSES), (raw, typed, typed), strict=True))
        seconds.append([timed(partial(m.fit, X.iloc[train], y[train]))[0] for m, X in pairs])
        scores.append([score(model, X.iloc[test], y[test]) for model, X in pairs])
        if name in QUANTITIES:
            found.append(bands(pairs[0][0], raw, typed, y, split))
    fitted, speeds = [model for model, _ in pairs], []
    for size in BATCHES:
        rows = np.resize(test, size)
        times = np.array(race(servers(fitted, raw.iloc[rows], typed.iloc[rows]))) * 1e6 / size
        speeds += [" / ".join(f"{t:.3g}" for t in times), f"**{times[1:].min() / times[0]:.1f}x**"]
    rows, (ours, lgbm, _) = test[:N_EXPLAINED], fitted
    contributions = partial(lgbm.predict, typed.iloc[rows], pred_contrib=True)
    own, theirs = race([partial(ours.explain, raw.iloc[rows]), contributions])
    row = [name, f"{ours.n_hidden_:,}", *speeds, f"{1e3 * own:.0f} / {1e3 * theirs:.0f}"]
    means = np.mean(scores, axis=0), np.mean(seconds, axis=0)
    return Result(*means, row, np.mean(found, axis=0) if found else None)


def run() -> str:
    names = [*CLASSES, *QUANTITIES]
    with threadpool_limits(1):
        scores, seconds, speeds, found = zip(*map(measure, names), strict=True)
        steadiness = changed_decisions()
    rows = [
        [name, *(f"{x:.2f}" for x in points), " / ".join(f"{t:.2f}" for t in times)]
        for name, points, times in zip(
            [*names, "**Mean**"],
            [*scores, np.mean(scores, axis=0)],
            [*seconds, np.mean(seconds, axis=0)],
            strict=True,
        )
    ]
    accuracy = table(["AUC or R², in points", "srelm", "LightGBM", "CatBoost", "Fits, s"], rows)
    header = ["µs a row", "Nodes", "One row", "Ratio", "10,000 rows", "Ratio", "Reasons"]
    rows = [
        [name, f"{covered:.1%}", f"{least:.1%}", f"{own / theirs:.2f}x"]
        for name, (covered, least, own, theirs) in zip(
            QUANTITIES, found[len(CLASSES) :], strict=True
        )
    ]
    intervals = table(
        ["90% intervals", "Covered", "In the worst fifth", "Width over LightGBM's"], rows
    )
    return "\n\n".join([accuracy, steadiness, table(header, speeds), intervals])
