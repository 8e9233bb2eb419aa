"""Distorted copies on the paper's 1,000 rows."""

import numpy as np

from benchmarks.harness import table
from benchmarks.suites.handwriting import fit
from srelm.io import load_dataset

PEERS = ()


def run(n_runs: int = 20) -> str:
    train, test, scores = load_dataset("mnist"), load_dataset("mnist", "test"), []
    for seed in range(n_runs):
        rng = np.random.default_rng(seed)
        fitted, tested = rng.permutation(len(train.y))[:1000], rng.permutation(len(test.y))[:1000]
        model = fit(train.X[fitted], train.y[fitted], seed, augment="handwriting")
        scores.append(model.score(test.X[tested], test.y[tested]))
    return table(
        [f"1,000 MNIST rows, {n_runs} runs", "Mean accuracy", "Standard deviation"],
        [['`augment="handwriting"`', f"{np.mean(scores):.2%}", f"{np.std(scores, ddof=1):.2%}"]],
    )
