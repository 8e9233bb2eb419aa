"""Default settings on tables, beside scikit-learn's defaults."""

import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.base import clone, is_classifier
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import train_test_split
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from benchmarks.harness import data_folder, table, timed
from srelm import SRELMClassifier, SRELMRegressor
from srelm._typing import Array

PEERS = ("scikit-learn",)
NAMES = ("letter", "phoneme", "satimage", "segment", "spambase", "vehicle", "vowel", "wdbc")
N_SPLITS = 5


def read(name: str) -> tuple[Array, Array]:
    frame = pd.read_csv(data_folder() / "tabular" / f"{name}.csv")
    return frame.drop(columns="class").to_numpy(float), pd.factorize(frame["class"])[0]


def scaled(model: Any) -> Any:
    return make_pipeline(StandardScaler(), model)


def measure(model: Any, X: Array, y: Array) -> tuple[float, float]:
    """The mean test score over 70/30 splits, and the seconds that all the fits took."""
    scores, total = [], 0.0
    for seed in range(N_SPLITS):
        X_fit, X_test, y_fit, y_test = train_test_split(
            X, y, test_size=0.3, random_state=seed, stratify=y if is_classifier(model) else None
        )
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            seconds, fitted = timed(partial(clone(model).fit, X_fit, y_fit))
        scores.append(fitted.score(X_test, y_test))
        total += seconds
    return float(np.mean(scores)), total


def compare(
    title: str, models: dict[str, Any], data: dict[str, Any], show: Callable[[float], str]
) -> str:
    results = np.array(
        [[measure(model, *pair) for model in models.values()] for pair in data.values()]
    )
    scores, seconds = results[..., 0], results[..., 1]
    return table(
        [title, *models],
        [
            *([name, *map(show, row)] for name, row in zip(data, scores, strict=True)),
            ["**Mean**", *(f"**{show(mean)}**" for mean in scores.mean(axis=0))],
            ["All fits, s", *(f"{total:.1f}" for total in seconds.sum(axis=0))],
        ],
    )


def run() -> str:
    classifiers = {
        "srelm": SRELMClassifier(random_state=0),
        "`SVC`": scaled(SVC()),
        "`MLPClassifier`": scaled(MLPClassifier(random_state=0)),
        "`HistGradientBoostingClassifier`": HistGradientBoostingClassifier(random_state=0),
    }
    regressors = {
        "srelm": SRELMRegressor(random_state=0),
        "`RidgeCV`": scaled(RidgeCV(np.logspace(-3, 3, 13))),
        "`SVR`": TransformedTargetRegressor(scaled(SVR()), transformer=StandardScaler()),
    }
    regressions = {
        "diabetes": datasets.load_diabetes(return_X_y=True),
        "Friedman 1": datasets.make_friedman1(1000, noise=1, random_state=0),
        "Friedman 2": datasets.make_friedman2(1000, noise=125, random_state=0),
        "Friedman 3": datasets.make_friedman3(1000, noise=0.1, random_state=0),
    }
    return "\n\n".join(
        [
            compare("Accuracy", classifiers, {name: read(name) for name in NAMES}, "{:.2%}".format),
            compare("R²", regressors, regressions, "{:.3f}".format),
        ]
    )
