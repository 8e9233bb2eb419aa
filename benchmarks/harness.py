"""What every suite shares: data, clocks and tables."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import TypeVar

import numpy as np

from srelm._typing import Array

Result = TypeVar("Result")

DOCS = Path(__file__).parents[1] / "docs"
IMAGES = DOCS / "images"


def data_folder() -> Path:
    return Path(os.environ["SRELM_DATA"])


def timed(work: Callable[[], Result]) -> tuple[float, Result]:
    """Seconds that one call took, and what it returned."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def race(calls: Sequence[Callable[[], object]], seconds: float = 0.1) -> list[float]:
    """The median seconds of each call. They take three turns of this length, so noise is shared."""
    durations: list[list[float]] = [[] for _ in calls]
    for _ in range(3):
        for call, own in zip(calls, durations, strict=True):
            end = time.perf_counter() + seconds
            own.append(timed(call)[0])
            while time.perf_counter() < end:
                own.append(timed(call)[0])
    return [float(np.median(own)) for own in durations]


def time_each_row(run: Callable[[Array], object], X: Array) -> list[float]:
    run(X[:1])  # The last contender's weights are in the cache.
    seconds = []
    for row in X[:, None]:
        start = time.perf_counter()
        run(row)
        seconds.append(time.perf_counter() - start)
    return seconds


def calibration_error(probabilities: Array, y: Array, n_bins: int = 15) -> float:
    """The gap between confidence and accuracy, averaged over equally wide bins of confidence."""
    confidence, right = probabilities.max(axis=1), probabilities.argmax(axis=1) == y
    bins = np.minimum(confidence * n_bins, n_bins - 1).astype(int)
    return float(np.abs(np.bincount(bins, confidence - right)).sum() / len(y))


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table."""
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)
