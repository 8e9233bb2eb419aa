"""A model whose choices are made, and which is yet to be solved on all rows."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from srelm._data.copies import are_originals
from srelm._data.task import Task
from srelm._fit.calibration import HeldOut
from srelm._fit.on_demand import OnDemand
from srelm._fit.plan import Plan
from srelm._fit.tuning.folds import Fold
from srelm._fit.tuning.search import Scores
from srelm._network import Layer
from srelm._solvers.ridge import Readout
from srelm._typing import Array

# Multiply-adds of bytes that a node costs beyond its own: for its readout in float32, and for the
# inputs that only its neighbours in a panel need. Against ranking by gain alone, this saves a
# quarter of the default image model's work at equal accuracy; 256 local nodes lose 0.1 points.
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

    plan: Plan
    task: Task

    @property
    @abstractmethod
    def alpha(self) -> float: ...

    @property
    @abstractmethod
    def size(self) -> int: ...

    @property
    @abstractmethod
    def scores(self) -> Scores: ...

    @abstractmethod
    def held_out(self, size: int) -> HeldOut | None:
        """The outputs of a prefix on rows that it has not seen, if there are any."""

    @abstractmethod
    def first_nodes(self, size: int) -> Layer:
        """A prefix of one fold's nodes, to estimate what the final prefix will cost."""

    @abstractmethod
    def solve(self, sizes: Sequence[int]) -> Solution:
        """On all rows, for these prefixes, which ascend. It can be called once."""


def prefix_sizes(size: int) -> list[int]:
    """About half of `size`, a quarter and so on, smallest first."""
    halves = (size >> shift for shift in range(1, N_PREFIXES + 1))
    return sorted({n - n % PANEL if n > PANEL else n for n in halves if n})


def gather_held_out(folds: Sequence[Fold], outputs: Sequence[Array]) -> HeldOut:
    """Of the rows as they came. Their copies help to choose, but do not score or calibrate."""
    Y, weights = [fold.Y for fold in folds], [fold.weights for fold in folds]
    kept = np.concatenate([are_originals(fold.rows) for fold in folds if fold.rows])
    return HeldOut(*(np.concatenate(parts)[kept] for parts in (outputs, Y, weights)))
