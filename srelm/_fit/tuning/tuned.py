"""A model whose choices are made, and which is yet to be solved on all rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from srelm._compute.on_demand import OnDemand
from srelm._compute.runtime import Runtime
from srelm._data.copies import are_originals
from srelm._data.rows import Rows
from srelm._data.task import Task
from srelm._fit.calibration import Calibration, HeldOut
from srelm._fit.pool import Pool
from srelm._fit.tuning.search import Scores
from srelm._network import Layer
from srelm._solvers.ridge import Readout
from srelm._statistics.sums import Statistics
from srelm._typing import Array

# Multiply-adds of bytes that a node costs beyond its own: for its readout in float32, and for the
# inputs that only its neighbours in a panel need. A lower value favours cheap nodes more.
NODE_OVERHEAD = 128
PANEL = 32  # The widest of any kernel. Fewer nodes than a whole number of panels save nothing.
N_PREFIXES = 4


class Solution(NamedTuple):
    layer: Layer  # the kept nodes, in ranked order
    readouts: list[Readout]  # of the prefixes that were asked for
    mean_magnitudes: Array  # (n_kept,)
    order: Array  # (n_pool,)
    sensitivities: OnDemand[Array | None]


class Tuned(ABC):
    """Its nodes are ranked, so every prefix of them is a model too."""

    def __init__(self, pool: Pool, runtime: Runtime) -> None:
        self.pool, self.plan, self.task, self.runtime = pool, pool.plan, pool.task, runtime

    @property
    @abstractmethod
    def n_rows(self) -> int:
        """Of training, without their copies."""

    @property
    @abstractmethod
    def alpha(self) -> float: ...

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def scores(self) -> Scores: ...

    @property
    @abstractmethod
    def held_rows(self) -> list[Rows]:
        """Those of each fold."""

    @abstractmethod
    def held_out(self, size: int) -> HeldOut | None:
        """The outputs of a prefix on rows that it has not seen, if there are any."""

    @abstractmethod
    def first_nodes(self, size: int) -> Layer:
        """A prefix of one fold's nodes, to estimate what the final prefix will cost."""

    @abstractmethod
    def solve(self, sizes: Sequence[int]) -> Solution:
        """On all rows, for these prefixes, which ascend. It can be called once."""

    def pull(self, sums: Statistics, coef: Array) -> Array | None:
        """What to add to Y'H, if anything, for ridge on the kept nodes' sums to give `coef`."""
        return None

    def calibrate(self) -> Calibration | None:
        """The probabilities and thresholds of the chosen model, unless it is a regression."""
        if not self.task.has_signs:
            return None
        if held_out := self.held_out(self.size):
            plain = held_out.calibrate(self.task, self.plan.may_shift)
            return held_out.shifted(plain).with_acceptance(
                plain, self.task, self.pool.settings.kind
            )
        return Calibration.neutral(self.task.n_outputs)

    def beats(self, other: "Tuned", n_errors: float = 0) -> bool:
        """Whether its held-out loss is lower, by this many standard errors of the difference."""
        own, others = self.held_out(self.size), other.held_out(other.size)
        if not (own and others):
            return True
        gains = others.losses(other.task, other.plan.may_shift)
        gain, error = own.mean_and_error(gains - own.losses(self.task, self.plan.may_shift))
        return gain >= n_errors * error


def prefix_sizes(size: int) -> list[int]:
    """About half of `size`, a quarter and so on, smallest first."""
    halves = (size >> shift for shift in range(1, N_PREFIXES + 1))
    return sorted({n - n % PANEL if n > PANEL else n for n in halves if n})


def gather_held_out(
    held: Sequence[Rows], outputs: Sequence[Array], task: Task, with_copies: bool = False
) -> HeldOut:
    """Of all folds together. Distorted copies help to choose, but do not score or calibrate."""
    y, weights, groups = (
        np.concatenate([getattr(rows, name) for rows in held])
        for name in ("y", "weights", "group_ids")
    )
    kept = np.concatenate([are_originals(rows) for rows in held]) | with_copies
    parts = np.concatenate(outputs), task.targets(y), task.weigh(y, weights), groups
    return HeldOut(*(part[kept] for part in parts))
