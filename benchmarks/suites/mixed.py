"""Default settings on real tables of mixed columns, beside LightGBM and CatBoost, on one thread."""

from collections.abc import Callable
from functools import partial
from typing import Any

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
N_SPLITS, BATCHES = 3, (1, 10_000)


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


def measure(name: str) -> tuple[Array, Array, list[str]]:
    """Each library's mean score and mean seconds to fit, and a row of the table of speeds."""
    (raw, typed, y), scores, seconds = read(name), [], []
    for seed in range(N_SPLITS):
        train, test = train_test_split(np.arange(len(y)), test_size=0.25, random_state=seed)
        pairs = list(zip(models(typed, name in CLASSES), (raw, typed, typed), strict=True))
        seconds.append([timed(partial(m.fit, X.iloc[train], y[train]))[0] for m, X in pairs])
        scores.append([score(model, X.iloc[test], y[test]) for model, X in pairs])
    fitted, speeds = [model for model, _ in pairs], []
    for size in BATCHES:
        rows = np.resize(test, size)
        times = np.array(race(servers(fitted, raw.iloc[rows], typed.iloc[rows]))) * 1e6 / size
        speeds += [" / ".join(f"{t:.3g}" for t in times), f"**{times[1:].min() / times[0]:.1f}x**"]
    row = [name, f"{fitted[0].n_hidden_:,}", *speeds]
    return np.mean(scores, axis=0), np.mean(seconds, axis=0), row


def run() -> str:
    names = [*CLASSES, *QUANTITIES]
    with threadpool_limits(1):
        scores, seconds, speeds = zip(*map(measure, names), strict=True)
    rows = [
        [name, *(f"{x:.2f}" for x in points), " / ".join(f"{t:.1f}" for t in times)]
        for name, points, times in zip(
            [*names, "**Mean**"],
            [*scores, np.mean(scores, axis=0)],
            [*seconds, np.mean(seconds, axis=0)],
            strict=True,
        )
    ]
    accuracy = table(["AUC or R², in points", "srelm", "LightGBM", "CatBoost", "Fits, s"], rows)
    header = ["µs a row", "Nodes", "One row", "Ratio", "10,000 rows", "Ratio"]
    return f"{accuracy}\n\n{table(header, speeds)}"
