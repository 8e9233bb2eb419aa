"""TF-IDF of banking77's words and pairs, beside a linear SVM, on one thread."""

from functools import partial
from typing import Any

import pandas as pd
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.svm import LinearSVC
from threadpoolctl import threadpool_limits

from benchmarks.harness import data_folder, race, table, timed
from benchmarks.memory import in_new_process
from srelm import Predictor, SRELMClassifier

PEERS = ("scikit-learn",)


def read(part: str) -> pd.DataFrame:
    return pd.read_csv(data_folder() / "text" / f"banking77-{part}.csv.gz")


def fit(model: Any) -> tuple[float, Any, Any]:
    train, words = read("train"), TfidfVectorizer(ngram_range=(1, 2))
    X = words.fit_transform(train["text"])
    with threadpool_limits(1):
        return *timed(partial(model.fit, X, train["category"])), words


def run() -> str:
    models = SRELMClassifier(n_jobs=1, random_state=0), LinearSVC()
    results, peaks = zip(*(in_new_process(partial(fit, model)) for model in models), strict=True)
    seconds, (ours, theirs), (words, _) = zip(*results, strict=True)
    test = read("test")
    X, calls = words.transform(test["text"]), (Predictor(ours._model).predict, theirs.predict)
    batch, lone = (race([partial(call, rows) for call in calls], 0.5) for rows in (X, X[:1]))
    return table(
        [f"banking77, {X.shape[1]:,} columns", "srelm", "`LinearSVC`"],
        [
            ["Test accuracy", *(f"{m.score(X, test['category']):.2%}" for m in (ours, theirs))],
            ["Fit, s; srelm's with its search", *(f"{each:.1f}" for each in seconds)],
            ["Peak memory of the process, MB", *(f"{peak / 1e6:.0f}" for peak in peaks)],
            [f"Predicting {X.shape[0]:,} rows, ms", *(f"{1e3 * each:.1f}" for each in batch)],
            ["Predicting one row, µs", *(f"{1e6 * each:.0f}" for each in lone)],
        ],
    )
