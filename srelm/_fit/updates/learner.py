"""What every learner does. `_fit/streams.py` has the first three, and `readout_only.py` the last:

    Buffering    holds the rows themselves, until there are enough to draw a pool from
    Streaming    holds that pool's statistics, and makes every choice afresh at each solve
    Retaining    follows a fit of wide sparse rows: it holds them all, and fits them again
    ReadoutOnly  follows a finished fit: its nodes and alpha stay, and only the readout moves

Rows wait in `pending` until there are enough of them to be worth a pass over the statistics.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from srelm._compute.blas_threads import serial_blas
from srelm._compute.runtime import Runtime
from srelm._data.outliers import warn_of_far_rows
from srelm._data.overflow import check_range
from srelm._data.rows import SAMPLE_SIZE, Rows
from srelm._data.task import Task
from srelm._fit.report import Fit
from srelm._fit.settings import Settings
from srelm._model.ranges import Ranges
from srelm._network import Layer
from srelm._notices import notify
from srelm._statistics.accumulate import Accumulator
from srelm._statistics.hidden import share_clipped
from srelm._statistics.sums import Statistics
from srelm._typing import Array

N_CHECKED_ROWS = 64  # of each batch, for clipping
MAX_CLIPPED = 0.005  # of their hidden outputs

CANNOT_FORGET = (
    "These rows cannot be forgotten: they were not all learnt, with these labels and weights, "
    "or no others would be left."
)


@dataclass(frozen=True, eq=False)
class Learner(ABC):
    settings: Settings
    task: Task
    n_seen: int
    pending: tuple[Rows, ...]

    @property
    def is_empty(self) -> bool:
        return False

    def add(self, rows: Rows, runtime: Runtime) -> "Learner":
        """Take in a batch, whose positions count from zero."""
        n_seen = self.n_seen + len(rows)
        rows = replace(rows, positions=rows.positions + self.n_seen).without_zero_weights()
        self._check(rows)
        is_enough = sum(map(len, self.pending)) + len(rows) > SAMPLE_SIZE
        if not is_enough:
            rows = Rows.join([rows])  # a copy, since the caller may refill its arrays
        grown = replace(self, n_seen=n_seen, pending=(*self.pending, rows))
        with serial_blas():
            return grown._absorb(runtime) if is_enough else grown

    def with_classes(self, places: Array, task: Task) -> Self:
        """Move the classes so far to these places among the more of `task`."""
        pending = tuple(replace(rows, y=places[rows.y]) for rows in self.pending)
        return replace(self, task=task, pending=pending)

    def up_to_date(self, runtime: Runtime) -> Self:
        """The same, with no pending rows that statistics could stand in for."""
        return self

    def compacted(self) -> Self:
        """The same, with the pending rows in one piece."""
        return replace(self, pending=(Rows.join(self.pending),)) if self.pending else self

    @abstractmethod
    def without_rows(self, fit: Fit | None, runtime: Runtime) -> tuple["Learner | None", Fit]:
        """A learner that holds no training row, if one can go on; and the fit, solved if None."""

    @abstractmethod
    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        """Take out rows that were added earlier."""

    @abstractmethod
    def solve(self, keep_statistics: bool | None, runtime: Runtime) -> tuple[Fit, "Learner | None"]:
        """Fit all rows so far."""

    @abstractmethod
    def _check(self, rows: Rows) -> None:
        """Refuse, on arrival, rows that would fail when their turn came."""

    @abstractmethod
    def _absorb(self, runtime: Runtime) -> "Learner":
        """Move the pending rows into the statistics."""

    def _lots(self) -> list[Rows]:
        """The pending rows. A large batch may be mapped, and is not copied to join the rest."""
        small = [rows for rows in self.pending if len(rows) <= SAMPLE_SIZE]
        large = [rows for rows in self.pending if len(rows) > SAMPLE_SIZE]
        return [Rows.join(small), *large] if small else large


@dataclass(frozen=True, eq=False)
class Summing(Learner):
    """The phases that have nodes, and their statistics."""

    layer: Layer
    sums: Statistics
    ranges: Ranges | None  # of the rows that the nodes were drawn for

    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        rows = rows.without_zero_weights()
        self._check(rows)
        with serial_blas():
            learner = self._absorb(runtime)
            gone = Accumulator(self.layer, self.task, self.sums.units)(rows, runtime)
        sums = learner.sums - gone
        # No weight, of all rows or of a class, can fall below zero if the rows were there.
        weights = sums.totals[: 1 if not self.task.has_signs else None]
        if sums.n_rows < 1 or weights[0] <= 0 or weights.min() < -1e-9 * learner.sums.totals[0]:
            raise ValueError(CANNOT_FORGET)
        if gone.cancels(sums):
            raise ValueError(
                "These rows so outweigh the others that their rounding errors would swamp what is "
                "left. Fit again without them."
            )
        return replace(learner, sums=sums)

    def with_classes(self, places: Array, task: Task) -> Self:
        task = replace(task, augmentation=self.task.augmentation)
        if self.settings.balanced:
            notify(
                "A class has first appeared after the 'balanced' weights were fixed, so it weighs "
                "one. Shuffle the rows, or give class_weight as a dict."
            )
            weights = np.ones(task.n_columns)
            weights[places] = self.task.class_weights
            task = replace(task, class_weights=weights)
        sums = self.sums.with_classes(places, task.n_columns)
        return replace(super().with_classes(places, task), sums=sums)

    def up_to_date(self, runtime: Runtime) -> Self:
        with serial_blas():
            return self._absorb(runtime)

    def add(self, rows: Rows, runtime: Runtime) -> Learner:
        learner, units = super().add(rows, runtime), self.sums.units
        self._warn_if_far(rows.without_zero_weights())
        if units.precision == "uint8":
            some = rows[:: -(-len(rows) // N_CHECKED_ROWS)]
            if (share := share_clipped(self.layer, units, some.X, runtime.n_threads)) > MAX_CLIPPED:
                notify(
                    f"These rows are unlike those that the model began with: {share:.1%} of their "
                    "hidden outputs pass the range of its statistics, and are clipped. Fit on rows "
                    "that include such, or with precision='float32'."
                )
        return learner

    def _check(self, rows: Rows) -> None:
        check_range(rows, self.layer)

    def _warn_if_far(self, rows: Rows) -> None:
        if self.ranges and len(rows):
            origin = self.sums.units.target_origin
            warn_of_far_rows(rows, self.ranges, self.layer.is_bounded, self.task, origin)

    def _absorb(self, runtime: Runtime) -> Self:
        sums, accumulate = self.sums, Accumulator(self.layer, self.task, self.sums.units)
        for rows in self._lots():
            sums = sums + accumulate(rows, runtime.quiet())
        return replace(self, pending=(), sums=sums)
