"""Accuracy and fitting time on images, beside scikit-learn's."""

from typing import Any

import numpy as np
from sklearn.svm import SVC

from benchmarks import peers
from benchmarks.harness import calibration_error, table, timed
from srelm import RELMClassifier, SRELMClassifier
from srelm.io import Dataset, load_dataset

PEERS = ("scikit-learn",)
LARGE_CONV = {"n_hidden": 12_000, "hidden": "conv", "alpha": 150}  # chosen on training rows alone


def our_row(data: str, label: str, model: Any) -> list[str]:
    train, test = load_dataset(data), load_dataset(data, "test")
    model.set_params(image_shape=train.image_shape, random_state=0)
    seconds, _ = timed(lambda: model.fit(train.X, train.y))
    return [
        data,
        label,
        f"{model.n_hidden_:,} of {model.plan_['n_hidden']:,}",
        f"{model.score(test.X, test.y):.2%}",
        f"{seconds:.1f}",
        f"{calibration_error(model.predict_proba(test.X), test.y):.2%}",
    ]


def peer_row(name: str, label: str, test: Dataset) -> list[str]:
    seconds, model = peers.fit_on_mnist(name)
    X = peers.pixels(test.X)
    error = f"{calibration_error(model.predict_proba(X), test.y):.2%}" if name == "MLP" else ""
    return ["mnist", label, "", f"{model.score(X, test.y):.2%}", f"{seconds:.1f}", error]


def few_rows(n_runs: int = 20) -> str:
    """The paper's protocol: 1,000 training and 500 validation rows, and 1,000 test rows."""
    train, test = load_dataset("mnist"), load_dataset("mnist", "test")
    ours, theirs = [], []
    for seed in range(n_runs):
        rng = np.random.default_rng(seed)
        fit, val = np.split(rng.permutation(len(train.y))[:1500], [1000])
        rows = rng.permutation(len(test.y))[:1000]
        model = SRELMClassifier(image_shape=(28, 28), random_state=seed)
        model.fit(train.X[fit], train.y[fit], X_val=train.X[val], y_val=train.y[val])
        ours.append(model.score(test.X[rows], test.y[rows]))
        svm = SVC(C=4, gamma=2**-5).fit(train.X[fit] / 255, train.y[fit])
        theirs.append(svm.score(test.X[rows] / 255, test.y[rows]))
    return table(
        [f"1,000 MNIST rows, {n_runs} runs", "Mean accuracy", "Standard deviation"],
        [
            [label, f"{np.mean(scores):.2%}", f"{np.std(scores, ddof=1):.2%}"]
            for label, scores in (
                ("`SRELMClassifier()`", ours),
                ("`SVC(C=4, gamma=2**-5)`", theirs),
            )
        ],
    )


def run() -> str:
    test = load_dataset("mnist", "test")
    large = '`RELMClassifier(12_000, hidden="conv", alpha=150)`'
    rows = [
        our_row("mnist", "`SRELMClassifier()`, as in `srelm train`", SRELMClassifier()),
        our_row("mnist", large, RELMClassifier(**LARGE_CONV)),
        *(
            our_row(
                "mnist",
                f'`SRELMClassifier(hidden="local", n_keep={n})`',
                SRELMClassifier(hidden="local", n_keep=n),
            )
            for n in (250, 1000)
        ),
        peer_row("MLP", "`MLPClassifier((256,), early_stopping=True)`", test),
        peer_row("SVC", "`SVC(C=10)`", test),
        our_row("fashion-mnist", "`SRELMClassifier()`", SRELMClassifier()),
        our_row("fashion-mnist", large, RELMClassifier(**LARGE_CONV)),
    ]
    header = ["Data", "Model", "Nodes", "Test accuracy", "Fit, s", "Calibration error"]
    return f"{table(header, rows)}\n\n{few_rows()}"
