"""What every learner does: those of `_fit/streams.py`, and `ReadoutOnly`.

Rows wait in `pending` until there are enough of them to be worth a pass over the statistics.
"""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, dataclass, replace
from typing import Self

import numpy as np

from srelm._compute.blas_threads import serial_blas
from srelm._compute.runtime import Runtime
from srelm._data.duplicates import without
from srelm._data.outliers import far_rows, warn_of_far_rows
from srelm._data.overflow import check_range
from srelm._data.rows import SAMPLE_SIZE, Rows
from srelm._data.task import Task
from srelm._fit.report import Fit
from srelm._fit.settings import Settings
from srelm._model.ranges import Ranges
from srelm._network import Layer
from srelm._notices import notify
from srelm._serving.engine import Engine
from srelm._statistics.accumulate import Accumulator
from srelm._statistics.hidden import share_clipped
from srelm._statistics.sums import Statistics
from srelm._typing import Array

N_CHECKED_ROWS = 64  # of each batch, for hidden outputs that bytes would clip
MAX_CLIPPED = 0.005  # of those outputs
FAR = 0.25  # widths of an input's range, beyond it
# Unfamiliar rows are first tested once they are this many, and this share of all rows.
MIN_UNFAMILIAR_ROWS, MIN_UNFAMILIAR_SHARE = 10, 0.005
MAX_TESTED_ROWS = 1_000
# A target is refused if it is this many spreads from the mean, and would add this share of the
# targets' variance to the model's error.
OUTLIER_SPREADS, MAX_HARM = 30, 0.05
OUTLIER_WIDTHS = 1_000  # beyond its range, at which an input that nothing bounds is refused

CANNOT_FORGET = (
    "These rows cannot be forgotten: they were not all learnt, with these labels and weights, "
    "or no others would be left."
)


class Outgrown(ValueError):
    """An update brings rows that the model's nodes cannot learn."""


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
    """The phases that have nodes, and their statistics.

    The nodes were drawn for earlier rows, and may not be able to learn others. So unfamiliar rows
    are collected, and the model is tested on them each time that their number doubles.
    """

    layer: Layer
    sums: Statistics
    ranges: Ranges | None  # of the rows that the nodes were drawn for
    _: KW_ONLY
    unfamiliar: Rows | None = None  # some of them; these three are never saved
    n_unfamiliar: int = 0
    n_tested: int = 0

    def remove(self, rows: Rows, runtime: Runtime) -> Self:
        rows = rows.without_zero_weights()
        self._check(rows)
        with serial_blas():
            learner = self._absorb(runtime)
            gone = Accumulator(self.layer, self.task, self.sums.units)(rows, runtime)
        sums = learner.sums - gone
        # No weight, of all rows or of a class, can fall below zero if the rows were there.
        weights = sums.totals if self.task.has_signs else sums.totals[:1]
        if sums.n_rows < 1 or weights[0] <= 0 or weights.min() < -1e-9 * learner.sums.totals[0]:
            raise ValueError(CANNOT_FORGET)
        if gone.cancels(sums):
            raise ValueError(
                "These rows so outweigh the others that their rounding errors would swamp what is "
                "left. Fit again without them."
            )
        return replace(
            learner, sums=sums, unfamiliar=self.unfamiliar and without(self.unfamiliar, rows)
        )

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
        unfamiliar = self.unfamiliar and replace(self.unfamiliar, y=places[self.unfamiliar.y])
        return replace(super().with_classes(places, task), sums=sums, unfamiliar=unfamiliar)

    def up_to_date(self, runtime: Runtime) -> Self:
        with serial_blas():
            return self._absorb(runtime)

    def add(self, rows: Rows, runtime: Runtime) -> Learner:
        learner = super().add(rows, runtime)
        assert isinstance(learner, Summing)
        return learner.vetted(rows.without_zero_weights(), runtime)

    def vetted(self, rows: Rows, runtime: Runtime) -> Self:
        """Raise `Outgrown` if these rows, which have been added, show that the nodes fall short."""
        if not len(rows):
            return self
        ranges = self.ranges and self.ranges.with_batch(rows.X)
        return replace(self._tested(rows, runtime), ranges=ranges)

    def _tested(self, rows: Rows, runtime: Runtime) -> Self:
        is_new = self._are_unfamiliar(rows, runtime)
        self._check_targets(rows[np.flatnonzero(~is_new)] if is_new.any() else rows)
        if not is_new.any():
            return self
        new = rows[np.flatnonzero(is_new)]
        self._check_inputs(new)
        self._check_targets(new, leeway=OUTLIER_WIDTHS)  # A trend may have taken them far.
        kept = Rows.join([*filter(None, [self.unfamiliar]), new.at_most(MAX_TESTED_ROWS)])
        count, n_rows = self.n_unfamiliar + len(new), self.sums.n_rows + sum(map(len, self.pending))
        learner = replace(self, unfamiliar=kept[-MAX_TESTED_ROWS:], n_unfamiliar=count)
        if count >= max(self._least_tested, MIN_UNFAMILIAR_SHARE * n_rows, 2 * self.n_tested):
            learner._test(kept, runtime)
            return replace(learner, n_tested=count)
        if self.ranges:
            warn_of_far_rows(new, self.ranges)
        return learner

    @property
    def _least_tested(self) -> int:
        return MIN_UNFAMILIAR_ROWS

    @abstractmethod
    def _worst_allowed_error(self, fit: Fit) -> float:
        """On unfamiliar rows that the fit has learnt, as `_error` measures it."""

    def _are_unfamiliar(self, rows: Rows, runtime: Runtime) -> Array:
        """Those far beyond the inputs' ranges; or all, if bytes would clip their hidden outputs."""
        if (units := self.sums.units).precision == "uint8":
            some = rows[:: -(-len(rows) // N_CHECKED_ROWS)]
            if share_clipped(self.layer, units, some.X, runtime.n_threads) > MAX_CLIPPED:
                return np.ones(len(rows), bool)
        if self.ranges is None:
            return np.zeros(len(rows), bool)
        low, high = self.ranges.ends
        return far_rows(rows, np.array([low - FAR * (high - low), high + FAR * (high - low)]))

    def _test(self, unfamiliar: Rows, runtime: Runtime) -> None:
        if self.layer.is_linear and not self.layer.is_bounded and self.settings.hidden:
            return  # A new fit would have the same nodes.
        fit = self.solve(False, runtime.quiet())[0]
        if self._error(fit, unfamiliar) > self._worst_allowed_error(fit):
            raise Outgrown(
                "The model cannot learn these rows, since its nodes were drawn for other classes "
                "or for a narrower range. Fit it again on all the rows, and shuffle a stream."
            )

    def _error(self, fit: Fit, rows: Rows) -> float:
        """The share of the rows that are wrong, or their squared error over y's variance."""
        task = replace(self.task, bounds=None)
        outputs = Engine(fit.network, 1).map(np.asarray, rows.X)
        Y = task.targets(rows.y)
        if task.has_signs:
            return 1 - float(task.are_right(outputs, Y).mean())
        errors = outputs / (1 if task.units is None else task.units) - Y
        return float(np.square(errors).mean() / max(task.spread**2, Y.var(axis=0).mean()))

    def _check_inputs(self, rows: Rows) -> None:
        if self.ranges is None or self.layer.is_bounded:
            return
        low, high = self.ranges.ends
        reach = np.where(high > low, OUTLIER_WIDTHS * (high - low), np.inf)
        if (is_far := far_rows(rows, np.array([low - reach, high + reach]))).any():
            raise Outgrown(
                f"Row {rows.positions[is_far][0]} has a value in X so far from the others that it "
                "would spoil the model. Correct it, or fit again on all rows."
            )

    def _check_targets(self, rows: Rows, leeway: float = 1) -> None:
        if self.task.has_signs or not len(rows):
            return
        Y = replace(self.task, bounds=None).code(rows.y)
        distances = np.abs(Y - self.sums.units.target_origin) / self.task.spread
        n_rows = self.sums.n_rows + sum(map(len, self.pending))
        harmless = n_rows * (MAX_HARM / self.layer.n_nodes) ** 0.5
        row, column = np.unravel_index(distances.argmax(), distances.shape)
        if distances.max() > leeway * max(OUTLIER_SPREADS, harmless):
            raise Outgrown(
                f"Row {rows.positions[row]} has {rows.y[row, column]:,.7g} in y, so far from the "
                "other targets that it would spoil the model. Correct it, or fit again on all rows."
            )

    def _check(self, rows: Rows) -> None:
        check_range(rows, self.layer)

    def _absorb(self, runtime: Runtime) -> Self:
        sums, accumulate = self.sums, Accumulator(self.layer, self.task, self.sums.units)
        for rows in self._lots():
            sums = sums + accumulate(rows, runtime.quiet())
        return replace(self, pending=(), sums=sums)


def allowed_error(usual: float | None, can_refit: bool) -> float:
    """The limit on unfamiliar rows, from that on others. Refusing needs more cause than a refit."""
    usual = 0.5 if usual is None else min(usual, 1)
    return usual + (0.02 if can_refit else 0.2 * max(1 - usual, 0.5))
