"""The search of alpha for solvers that iterate, where each alpha and size takes a solve."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._core.scores import score
from srelm._data.rows import Rows
from srelm._fit.calibration import HeldOut
from srelm._fit.pool import Pool
from srelm._fit.tuning.search import ALPHA_STEP, Scores, accuracy_measure, best_alpha
from srelm._fit.tuning.tuned import Tuned, gather_held_out
from srelm._solvers.line_search import line_search
from srelm._solvers.losses import MARGIN_LOSSES
from srelm._typing import Array


class TunedIteratively(Tuned):
    """Only the alphas and sizes that were tried have scores."""

    _alpha: float
    _size: int

    def __init__(self, pool: Pool, held: list[Rows], runtime: Runtime) -> None:
        """`held` has each fold's held-out rows."""
        super().__init__(pool, runtime)
        self._held = held
        self._tried: dict[tuple[float, int], list[Array]] = {}

    @abstractmethod
    def _solve_folds(self, alpha: float, size: int) -> list[Array]:
        """Each fold's outputs on its held-out rows."""

    @property
    def alpha(self) -> float:
        return self._alpha

    @property
    def size(self) -> int:
        return self._size

    @property
    def held_rows(self) -> list[Rows]:
        return self._held

    @property
    def scores(self) -> Scores:
        tried = self._tried or [(self._alpha, self._size)]
        alphas, sizes = (np.unique(values) for values in zip(*tried, strict=True))
        alphas = np.array(self.plan.alphas or alphas)
        surface = np.array([[self._score_if_tried(a, size) for size in sizes] for a in alphas])
        return Scores(alphas, sizes, surface, self._curve())

    def held_out(self, size: int) -> HeldOut | None:
        return (
            gather_held_out(self._held, self._outputs(self._alpha, size), self.task)
            if self._held
            else None
        )

    def _choose_alpha(
        self, size: int, error: Callable[[float], float], start: float, bounds: tuple[float, float]
    ) -> float:
        """The best of the plan's alphas by their scores, or else that of the least `error`."""
        with self.runtime.progress(f"Choosing alpha by {self.plan.loss}", "alphas"):
            if alphas := self.plan.alphas:
                return alphas[best_alpha(alphas, np.array([self._score(a, size) for a in alphas]))]
            return line_search(error, start, ALPHA_STEP, start * bounds[0], start * bounds[1])

    def _curve(self) -> Array:
        curve = np.full(self.plan.depth, np.nan)
        for _, size in self._tried:
            curve[size - 1] = self._score_if_tried(self._alpha, size)
        return curve

    def _outputs(self, alpha: float, size: int) -> list[Array]:
        if (alpha, size) not in self._tried:
            self._tried[alpha, size] = self._solve_folds(alpha, size)
        return self._tried[alpha, size]

    def _all_held_out(self, alpha: float, size: int) -> HeldOut:
        return gather_held_out(self._held, self._outputs(alpha, size), self.task, with_copies=True)

    def _mean_loss(self, alpha: float, size: int) -> float:
        outputs, Y, weights, _ = self._all_held_out(alpha, size)
        loss = MARGIN_LOSSES.get(self.plan.loss)
        losses = loss.value(outputs * Y) if loss else np.square(Y - outputs)
        return float(np.average(losses.mean(axis=1), weights=weights))

    def _score(self, alpha: float, size: int) -> float:
        if self.plan.scoring != "accuracy":
            return -self._mean_loss(alpha, size)
        outputs, Y, weights, _ = self._all_held_out(alpha, size)
        return score(accuracy_measure(self.task), outputs, Y, weights) / weights.sum()

    def _score_if_tried(self, alpha: float, size: int) -> float:
        return self._score(alpha, size) if (alpha, size) in self._tried else np.nan
