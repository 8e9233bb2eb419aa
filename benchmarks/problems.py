"""Ordinary hard problems, generated from a seed, each with fresh rows that show the true score."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from scipy.signal import lfilter

from srelm import SRELMClassifier, SRELMRegressor
from srelm._typing import Array

N_FRESH = 8_000
Rng = np.random.Generator


@dataclass(frozen=True)
class Problem:
    X: Any
    y: Array
    X_new: Any
    y_new: Array
    is_regression: bool = False
    groups: Array | None = None  # that srelm is told of
    n_independent: int | None = None  # if the rows are worth fewer than their number
    params: dict[str, Any] = field(default_factory=dict)
    batches: int = 0  # With these, the rows come by `partial_fit`.
    n_first: int = 0  # rows that `fit` gets before that

    def fit(self, seed: int = 0) -> Any:
        kind = SRELMRegressor if self.is_regression else SRELMClassifier
        model, first = kind(random_state=seed, n_jobs=1, **self.params), self.n_first
        if not self.batches:
            return model.fit(self.X, self.y, groups=self.groups)
        if first:
            model.fit(self.X[:first], self.y[:first])
        for rows in np.array_split(np.arange(first, len(self.y)), self.batches):
            model.partial_fit(self.X[rows], self.y[rows])
        return model

    def true_score(self, predicted: Array) -> tuple[float, float]:
        """Accuracy or R^2 on the fresh rows, and the standard error of a held-out score less that.

        An R^2 under zero counts as zero: either way, the model has no skill.
        """
        if self.is_regression:
            errors, spreads = (
                np.square(predicted - self.y_new),
                np.square(self.y_new - self.y_new.mean()),
            )
            lost = min(1, errors.sum() / spreads.sum())
            deviation = np.std(errors - lost * spreads) / spreads.mean()
        else:
            lost = np.mean(predicted != self.y_new)
            deviation = np.sqrt(max(lost, 1 / len(self.y)) * (1 - lost))
        n_scored = self.n_independent or (len(self.y) if len(self.y) <= 5_000 else len(self.y) // 8)
        return 1 - lost, deviation * np.sqrt(1 / n_scored + 1 / len(self.y_new))


def printed_score(model: Any) -> float | None:
    """What `srelm info` shows as held out."""
    score = model._solved_state().fit.report.held_out_score.get()
    return score and max(score, 0)


def parted(X: Array, y: Array, n: int, **more: Any) -> Problem:
    return Problem(X[:n], y[:n], X[n:], y[n:], y.dtype.kind == "f", **more)


def shifted(n: int, width: int, n_shifted: int, shift: float, rng: Rng, **more: Any) -> Problem:
    """Normal columns, some of which are shifted in one of two classes."""
    y = rng.integers(2, size=n + min(N_FRESH, 2**22 // width))
    X = rng.standard_normal((len(y), width))
    X[:, :n_shifted] += shift * y[:, None]
    return parted(X, y, n, **more)


def clusters(
    n: int, width: int, n_classes: int, gap: float, rng: Rng, tail: float = 0, **more: Any
) -> Problem:
    """A normal cloud for each class. With a `tail`, the classes' shares fall as a power."""
    shares = np.arange(1, n_classes + 1.0) ** -tail
    y = rng.choice(n_classes, n + N_FRESH, p=shares / shares.sum())
    centres = gap * rng.standard_normal((n_classes, width))
    return parted(centres[y] + rng.standard_normal((len(y), width)), y, n, **more)


def embeddings(n: int, n_classes: int, rng: Rng) -> Problem:
    """Rows of length 1 whose variance falls off, as a language model's does."""
    y, sizes = rng.integers(n_classes, size=n + 4_000), np.arange(1, 385.0) ** -0.5
    X = (
        0.3 * rng.standard_normal((n_classes, 384))[y] + rng.standard_normal((len(y), 384))
    ) * sizes
    X = X @ np.linalg.qr(rng.standard_normal((384, 384)))[0]
    return parted(X / np.linalg.norm(X, axis=1, keepdims=True), y, n)


def _signal(X: Array) -> Array:
    return np.sin(2 * X[:, 0]) + X[:, 1] * X[:, 2] + 0.7 * X[:, 3] + (X[:, 4] > 0.5)


def curved(
    n: int, width: int, noise: float, rng: Rng, is_regression: bool = False, **more: Any
) -> Problem:
    """Five columns matter, and not linearly."""
    X = rng.standard_normal((n + N_FRESH, width))
    y = _signal(X) + noise * rng.standard_normal(len(X))
    return parted(X, y if is_regression else (y > 0.3).astype(int), n, **more)


def linear(n: int, width: int, n_used: int, rng: Rng) -> Problem:
    X = rng.standard_normal((n + 4_000, width))
    y = X[:, :n_used] @ rng.choice([-1, 1], n_used) / n_used**0.5
    return parted(X, y + 0.5 * rng.standard_normal(len(X)), n)


def rare_cluster(n: int, n_rare: int, rng: Rng, **more: Any) -> Problem:
    """Two classes that overlap, and a rare third in a tight cluster."""
    X = rng.standard_normal((n + 5 * N_FRESH, 10))
    y = (X[:, 0] + X[:, 1] + rng.standard_normal(len(X)) > 0).astype(int)
    rare = np.r_[rng.choice(n, n_rare, False), n + np.arange(5 * N_FRESH * n_rare // n)]
    y[rare], X[rare] = 2, 0.3 * X[rare] + np.r_[0, 0, 2.2, 2.2, 2.2, np.zeros(5)]
    return parted(X, y, n, **more)


def far_counts(n: int, rng: Rng) -> Problem:
    """A count of 0 to 5, which is in the hundreds in the ten rows of one class."""
    X = np.column_stack([rng.integers(6, size=n + N_FRESH), rng.standard_normal((n + N_FRESH, 5))])
    y = (X[:, 1] + 0.5 * rng.standard_normal(len(X)) > 0).astype(int)
    far = np.r_[rng.choice(n, 10, False), n + np.arange(10 * N_FRESH // n)]
    y[far], X[far, 0] = 2, rng.integers(200, 900, len(far))
    return parted(X, y, n)


def patients(n_groups: int, size: int, effect: float, rng: Rng) -> Problem:
    """Each group has one class, and quirks that give it away."""
    group = np.r_[np.arange(n_groups).repeat(size), n_groups + np.arange(N_FRESH)]
    y = group % 2
    X = rng.standard_normal((len(group), 12))[group] + 0.5 * rng.standard_normal((len(group), 12))
    X[:, :3] += effect * y[:, None]
    n = n_groups * size
    return parted(X, y, n, groups=group[:n], n_independent=n_groups)


def duplicated(n: int, times: int, rng: Rng) -> Problem:
    once, rows = curved(n, 8, 1.0, rng), rng.permutation(np.arange(n).repeat(times))
    return Problem(once.X[rows], once.y[rows], once.X_new, once.y_new, n_independent=n)


def in_time(n: int, memory: float, effect: float, rng: Rng, is_regression: bool = True) -> Problem:
    """A day's number and five series, each of which keeps this share of the day before."""
    series = lfilter([1], [1, -memory], rng.standard_normal((n + n // 2, 6)), axis=0)
    X = np.column_stack([19_000 + np.arange(len(series)), series[:, 1:]])
    y = series[:, 0] + effect * series[:, 1]
    y = y if is_regression else (y > np.median(y[:n])).astype(int)
    return parted(X, y, n, n_independent=max(5, int(n * (1 - memory) / 2)))


def heavy_inputs(n: int, rng: Rng) -> Problem:
    Z = rng.standard_normal((n + N_FRESH, 8))
    return parted(
        np.exp(2 * Z), (_signal(Z) + 0.5 * rng.standard_normal(len(Z)) > 0.3).astype(int), n
    )


def prices(n: int, factor: float, rng: Rng) -> Problem:
    """Skewed targets, of which one in training is too large by this factor."""
    X = rng.standard_normal((n + N_FRESH, 8))
    y = np.exp(12 + 0.3 * X[:, 0] + 0.2 * X[:, 1] + 0.2 * rng.standard_normal(len(X)))
    y[rng.integers(n)] *= factor
    return parted(X, y, n)


def late_class(n: int, rng: Rng) -> Problem:
    """`fit` sees two classes, and updates bring the third."""
    whole = clusters(n, 6, 3, 1.5, rng)
    rows = np.argsort(whole.y == 2, kind="stable")
    first = int((whole.y < 2).sum())
    return Problem(whole.X[rows], whole.y[rows], whole.X_new, whole.y_new, batches=4, n_first=first)


def drifting(n: int, rng: Rng) -> Problem:
    """`fit` sees x from 0 to 1, and updates bring it up to 3."""
    X = rng.random((n + N_FRESH, 2)) * [3, 1]
    X[:n] = X[:n][np.argsort(X[:n, 0] > 1, kind="stable")]
    y = (np.sin(4 * X[:, 0]) > 2 * X[:, 1] - 1).astype(int)
    return parted(X, y, n, batches=5, n_first=int((X[:n, 0] <= 1).sum()))


GENERATED: dict[str, Callable[[Rng], Problem]] = {
    "40 rows": partial(shifted, 40, 5, 3, 1.2),
    "100 rows of noise": partial(shifted, 100, 20, 0, 0),
    "100 rows, curved": partial(curved, 100, 6, 0.3),
    "300 rows, 60 idle columns": partial(curved, 300, 65, 0.3),
    "100 rows, curved, regression": partial(curved, 100, 6, 0.3, is_regression=True),
    "400 rows, 30 idle columns, regression": partial(curved, 400, 35, 0.5, is_regression=True),
    "100 x 2,000, 100 shifted": partial(shifted, 100, 2_000, 100, 0.6),
    "60 x 5,000, 300 shifted": partial(shifted, 60, 5_000, 300, 0.5),
    "200 x 1,000, 5 shifted": partial(shifted, 200, 1_000, 5, 1.2),
    "150 x 500 of noise": partial(shifted, 150, 500, 0, 0),
    "200 x 400, dense regression": partial(linear, 200, 400, 400),
    "150 x 600, sparse regression": partial(linear, 150, 600, 4),
    "60 embeddings, 3 classes": partial(embeddings, 60, 3),
    "200 embeddings, 20 classes": partial(embeddings, 200, 20),
    "50 classes, 500 rows": partial(clusters, 500, 20, 50, 1.0),
    "200 classes, 5,200 rows, linear": partial(
        clusters, 5_200, 64, 200, 0.8, params={"hidden": "identity"}
    ),
    "30 classes with a long tail": partial(clusters, 800, 12, 30, 1.1, tail=1.3),
    "22 rare rows in 8,000": partial(rare_cluster, 8_000, 22),
    "8 rare rows in 800": partial(rare_cluster, 800, 8),
    "Far counts mark a class": partial(far_counts, 2_000),
    "5 groups, 6,000 rows": partial(patients, 5, 1_200, 0),
    "30 groups, 600 rows": partial(patients, 30, 20, 1.5),
    "200 groups, 6,000 rows": partial(patients, 200, 30, 1.0),
    "Each row twice": partial(duplicated, 300, 2),
    "Each row five times": partial(duplicated, 150, 5),
    "Unrelated random walks": partial(in_time, 700, 1, 0),
    "Related series": partial(in_time, 900, 0.9, 2),
    "Related series, classes": partial(in_time, 900, 0.95, 1.5, is_regression=False),
    "Log-normal inputs": partial(heavy_inputs, 700),
    "Skewed prices": partial(prices, 800, 1),
    "One price 1,000 times too large": partial(prices, 800, 1_000),
    "A stream of 600 rows": partial(curved, 600, 8, 0.5, batches=60),
    "A stream of 14,000 rows": partial(curved, 14_000, 8, 0.5, batches=14),
    "A fit, then updates": partial(curved, 1_200, 8, 0.5, batches=6, n_first=600),
    "A fit, then a new class": partial(late_class, 500),
    "A fit, then a wider range": partial(drifting, 900),
}
