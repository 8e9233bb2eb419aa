"""Where a fit's rows come from. `cluster.py` adds Dask."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property, partial
from typing import TypeVar

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._data.duplicates import with_groups
from srelm._data.rows import MAX_ROWS_FOR_FOLDS, SAMPLE_SIZE, Rows
from srelm._data.splits import split
from srelm._data.task import Task

Summary = TypeVar("Summary")


class Source(ABC):
    can_reread = True  # whether a fit may ask for more than one `summarise`
    can_score = True  # False if its held-out rows would be too like the others, or too few groups

    @property
    def rows(self) -> Rows | None:
        """All of them, if they are at hand."""
        return None

    @property
    def n_rows(self) -> int | None:
        """How many of those have a weight. None stands for more than a sample's worth."""
        return None if self.rows is None else int(np.count_nonzero(self.rows.weights))

    @abstractmethod
    def sample(self) -> Rows:
        """The rows to plan from and to draw nodes from."""

    @abstractmethod
    def held_out(self, task: Task) -> list[Rows]:
        """The rows to hold out in turn."""

    @abstractmethod
    def summarise(
        self,
        work: Callable[[Rows, Runtime], Summary],
        merge: Callable[[Summary, Summary], Summary],
        runtime: Runtime,
    ) -> Summary:
        """Read all rows: apply `work` to each part of them, and merge the results."""

    def large_sample(self, size: int, runtime: Runtime) -> Rows:
        """As `sample` of many rows, but of this size. It costs a reading of them all."""
        return self.summarise(partial(_sample_of, size), partial(_sample_of_both, size), runtime)


def _sample_of(size: int, rows: Rows, runtime: Runtime) -> Rows:
    return rows.sample(size)


def _sample_of_both(size: int, first: Rows, second: Rows) -> Rows:
    return Rows.join([first, second]).sample(size)


class InMemory(Source):
    """An array, which may be mapped. If its rows came as a stream, it is treated as one."""

    def __init__(self, rows: Rows, can_reread: bool = True) -> None:
        is_small = np.count_nonzero(rows.weights) <= SAMPLE_SIZE  # Then a copy does no harm.
        self._rows = with_groups(rows.without_zero_weights() if is_small else rows, SAMPLE_SIZE)
        self.can_reread = can_reread

    @property
    def rows(self) -> Rows:
        return self._rows

    def sample(self) -> Rows:
        return self._sample

    @cached_property
    def _sample(self) -> Rows:
        return (
            self._rows
            if len(self._rows) <= MAX_ROWS_FOR_FOLDS
            else self.large_sample(SAMPLE_SIZE, Runtime())
        )

    def large_sample(self, size: int, runtime: Runtime) -> Rows:
        if self._rows.has_few_groups:  # There is no holdout to avoid, and every group is needed.
            return self._rows.at_most(size).without_zero_weights()
        return self._rows.sample(size)

    def held_out(self, task: Task) -> list[Rows]:
        return [self._rows[held] for held in split(self._rows, task)]

    def summarise(
        self,
        work: Callable[[Rows, Runtime], Summary],
        merge: Callable[[Summary, Summary], Summary],
        runtime: Runtime,
    ) -> Summary:
        return work(self._rows, runtime)
