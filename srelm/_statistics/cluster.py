"""Rows in Dask blocks: workers make statistics, and a tree adds them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from srelm._extras import require
from srelm._linalg import serial_blas
from srelm._runtime import Runtime
from srelm._statistics.accumulate import Accumulator
from srelm._statistics.rows import SAMPLE_SIZE, Rows
from srelm._statistics.sums import Statistics

FAN_IN = 4
MIN_TASK_ROWS = 16_384  # Each task sends a Gram matrix, so small blocks share one.


@dataclass(frozen=True)
class Blocks:
    """Delayed `Rows`, with their positions in the whole, and how many each has."""

    parts: Sequence[Any]
    lengths: Sequence[int]

    def gather(self) -> Rows:
        return _tree(Rows.join, self.parts)

    def sample(self) -> Rows:
        delayed = require("dask", "dask").delayed
        # Keys are spread evenly, so all that are needed lie within this of either end.
        reach = 4 * SAMPLE_SIZE / sum(self.lengths)
        return _tree(_merge_samples, [delayed(_extremes)(part, reach) for part in self.parts])

    def statistics(self, accumulate: Accumulator) -> Statistics:
        delayed = require("dask", "dask").delayed
        shared = delayed(accumulate)  # One key in the graph, so each worker gets the nodes once.
        groups: list[list[Any]] = []
        n_rows = MIN_TASK_ROWS
        for part, length in zip(self.parts, self.lengths, strict=True):
            if n_rows >= MIN_TASK_ROWS:
                groups.append([])
                n_rows = 0
            groups[-1].append(part)
            n_rows += length
        return _tree(_total, [delayed(_summarise)(shared, group) for group in groups])


def _tree(combine: Callable[[list[Any]], Any], parts: Sequence[Any]) -> Any:
    delayed = require("dask", "dask").delayed
    while len(parts) > 1:
        parts = [delayed(combine)(parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
    return parts[0].compute()


def _extremes(rows: Rows, reach: float) -> Rows:
    keys = rows.keys()
    return _merge_samples([rows[np.flatnonzero((keys < reach) | (keys > 1 - reach))]])


def _merge_samples(parts: list[Rows]) -> Rows:
    rows = Rows.join(parts)
    return Rows.join([rows.held_out(), rows.sample()])


def _summarise(accumulate: Accumulator, parts: list[Rows]) -> Statistics:
    with serial_blas():  # Dask spreads the tasks over the cores, so each takes one thread.
        return accumulate(parts[0] if len(parts) == 1 else Rows.join(parts), Runtime())


def _total(parts: list[Statistics]) -> Statistics:
    return reduce(add, parts)
