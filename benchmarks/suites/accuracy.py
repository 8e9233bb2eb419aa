"""Accuracy on 1,000 images, beside scikit-learn's."""

import numpy as np
from sklearn.svm import SVC

from benchmarks.harness import table
from srelm import SRELMClassifier
from srelm.io import load_dataset

PEERS = ("scikit-learn",)


def run(n_runs: int = 20) -> str:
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
