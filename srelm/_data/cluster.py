"""Rows in Dask blocks: workers summarise them, and a tree merges the summaries."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial, reduce
from typing import Any, Self

import numpy as np

from srelm._compute.blas_threads import serial_blas
from srelm._compute.runtime import Runtime
from srelm._data.duplicates import Duplicates
from srelm._data.order import in_blocks
from srelm._data.rows import MIN_HELD_OUT_GROUPS, SAMPLE_SIZE, Rows
from srelm._data.sources import Source, Summary
from srelm._data.task import Task
from srelm._extras import require
from srelm._model.inputs import InputKind

FAN_IN = 4
MIN_SCORED_GROUPS = 40  # of which five are held out
MIN_GROUP_ROWS = 16_384  # Each group of blocks sends a Gram matrix, so small blocks share one.


@dataclass(frozen=True)
class OnCluster(Source):
    """Delayed `Rows`, with their positions in the whole, and how many each has."""

    parts: Sequence[Any]
    lengths: Sequence[int]
    n_groups: int | None = None  # if the user gave groups, which are numbered from zero
    is_ordered: bool = False  # in time, which a holdout by position would not respect

    @property
    def can_score(self) -> bool:  # type: ignore[override]
        return not self.is_ordered and (self.n_groups or np.inf) >= MIN_SCORED_GROUPS

    def with_duplicates_grouped(self, kind: InputKind) -> Self:
        delayed = require("dask", "dask").delayed
        starts = np.cumsum([0, *self.lengths[:-1]])
        pairs = zip(self.parts, starts, strict=True)
        first = [part[: SAMPLE_SIZE - start] for part, start in pairs if start < SAMPLE_SIZE]
        rows, parts = _tree(Rows.join, first), self.parts
        if duplicates := Duplicates.judge(rows):
            parts = list(map(delayed(duplicates.group), parts))
        return replace(self, parts=parts, is_ordered=in_blocks(rows, kind).groups is not None)

    def gather(self) -> Rows:
        return _tree(Rows.join, self.parts)

    def sample(self) -> Rows:
        return self._samples.sample()

    def held_out(self, task: Task) -> list[Rows]:
        return [self._samples.held_out()]

    @cached_property
    def _samples(self) -> Rows:
        """Both at once, in one reading."""
        delayed = require("dask", "dask").delayed
        # Keys are spread evenly, so all that are needed lie within this of either end.
        reach = 4 * SAMPLE_SIZE / sum(self.lengths)
        group_reach = max(reach, 4 * MIN_HELD_OUT_GROUPS / (self.n_groups or np.inf))
        parts = [delayed(_extremes)(part, reach, group_reach) for part in self.parts]
        return _tree(_merge_samples, parts)

    def summarise(
        self,
        work: Callable[[Rows, Runtime], Summary],
        merge: Callable[[Summary, Summary], Summary],
        runtime: Runtime,
    ) -> Summary:
        delayed = require("dask", "dask").delayed
        # One key in the graph, so each worker gets the nodes once.
        shared = delayed(partial(work), traverse=False)
        groups: list[list[Any]] = []
        n_rows = MIN_GROUP_ROWS
        for part, length in zip(self.parts, self.lengths, strict=True):
            if n_rows >= MIN_GROUP_ROWS:
                groups.append([])
                n_rows = 0
            groups[-1].append(part)
            n_rows += length
        summaries = [delayed(_summarise)(shared, group) for group in groups]
        return _tree(partial(reduce, merge), summaries)


def _tree(combine: Callable[[list[Any]], Any], parts: Sequence[Any]) -> Any:
    delayed = require("dask", "dask").delayed
    while len(parts) > 1:
        parts = [delayed(combine)(parts[i : i + FAN_IN]) for i in range(0, len(parts), FAN_IN)]
    return parts[0].compute()


def _extremes(rows: Rows, reach: float, group_reach: float) -> Rows:
    is_needed = (rows.group_keys() < group_reach) | (rows.keys() > 1 - reach)
    return _merge_samples([rows[np.flatnonzero(is_needed)]])


def _merge_samples(parts: list[Rows]) -> Rows:
    rows = Rows.join(parts)
    return Rows.join([rows.held_out(), rows.sample()])


def _summarise(work: Callable[[Rows, Runtime], Summary], parts: list[Rows]) -> Summary:
    with serial_blas():  # Dask spreads the groups over the cores, so each takes one thread.
        return work(parts[0] if len(parts) == 1 else Rows.join(parts), Runtime())
