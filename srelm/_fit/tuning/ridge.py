"""A pool under squared error: the search on folds, and the last ranking and solve."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from scipy.linalg import LinAlgWarning

from srelm._compute.on_demand import MAX_KEPT_BYTES, NOTHING, OnDemand
from srelm._compute.runtime import Runtime
from srelm._data.rows import Rows
from srelm._fit.calibration import HeldOut
from srelm._fit.pool import Pool
from srelm._fit.tuning.folds import Fold
from srelm._fit.tuning.problem import Problem
from srelm._fit.tuning.search import Choice, Scores, Search, guess
from srelm._fit.tuning.tuned import Solution, Tuned, gather_held_out
from srelm._network import Layer
from srelm._notices import notify
from srelm._solvers.ranking import rank
from srelm._solvers.ridge import Readout, Ridge
from srelm._typing import Array


class TunedRidge(Tuned):
    """The search is lazy: with alpha and the size given, it may never run."""

    def __init__(self, pool: Pool, problem: Problem, runtime: Runtime) -> None:
        super().__init__(pool, runtime)
        scoring = "accuracy" if pool.plan.scoring == "accuracy" else "squared_error"
        self.plan = replace(pool.plan, loss="squared_error", scoring=scoring, rounds=0)
        self.problem = problem

    @property
    def n_rows(self) -> int:
        return self.problem.n_rows

    @cached_property
    def folds(self) -> list[Fold]:
        rounds = self.plan.rounds_readout
        return [replace(fold, rounds_readout=rounds) for fold in self.problem.make_folds()]

    @cached_property
    def choice(self) -> Choice:
        return self._search.run() if self.folds else guess(self.problem.ridge, self.plan)

    @property
    def _search(self) -> Search:
        return Search(self.folds, self.plan, self.pool, self.runtime)

    @property
    def alpha(self) -> float:
        alphas = self.plan.alphas
        return alphas[0] if alphas and self.plan.is_settled else self.choice.alpha

    @property
    def size(self) -> int:
        return self.plan.depth if self.plan.is_settled else self.choice.size

    @property
    def scores(self) -> Scores:
        return self.choice.scores

    @property
    def held_rows(self) -> list[Rows]:
        return [fold.rows for fold in self.folds if fold.rows]

    def held_out(self, size: int) -> HeldOut | None:
        if not self.folds:
            return None
        outputs = self.choice.outputs
        if size != self.size:
            outputs = self._search.outputs(self.choice.orders, size)(self.alpha)
        return gather_held_out(self.held_rows, outputs, self.task)

    def first_nodes(self, size: int) -> Layer:
        return (self.folds[0].layer or self.pool.layer).take(self.choice.orders[0][:size])

    def solve(self, sizes: Sequence[int]) -> Solution:
        ridge, alpha = self.problem.ridge, self.alpha
        with self.runtime.progress("Solving", "nodes", sizes[-1]):
            order = self.rank_on_all_rows(sizes[-1])
            sizes = [self.pool.affordable(self.pool.layer, order[:size]) for size in sizes]
            readouts = [solve_ridge(ridge, alpha, order[:size]) for size in sizes]
        kept = order[: sizes[-1]]
        sensitivities = sensitivities_of(ridge, alpha, self.plan.ranking)
        layer = self.pool.layer.select(kept)
        return Solution(layer, readouts, ridge.mean_magnitudes[kept], order, sensitivities)

    def rank_on_all_rows(self, depth: int) -> Array:
        if self.problem.validation is not None and self.folds:  # That fold has all rows.
            return self.choice.orders[0]
        ridge, alpha = self.problem.ridge, self.alpha
        vars(self).pop("folds", None)  # Ranking needs their memory.
        units, is_large = self.pool.layer.shared_units, ridge.n_bytes > MAX_KEPT_BYTES
        costs = self.pool.flash_costs(self.pool.layer)
        return rank(ridge, self.plan.ranking, alpha, depth, units, is_large, costs).order


def solve_ridge(ridge: Ridge, alpha: float, nodes: Array) -> Readout:
    """The readout that is served."""
    readout = ridge.solve(alpha, nodes)
    if readout.alpha > alpha:
        notify(
            LinAlgWarning(
                f"The system is too ill-conditioned for alpha={alpha:.3g}, so it was solved with "
                f"alpha={readout.alpha:.3g}. Raise alpha, or use fewer nodes."
            )
        )
    return readout


def sensitivities_of(ridge: Ridge, alpha: float, ranking: str | None) -> OnDemand[Array | None]:
    """Eq. 13 for a ranked pool: what the ranking left, or else a solve of its own when asked."""
    if ranking is None:
        return NOTHING
    if ridge.has_sensitivities(alpha):
        return OnDemand.known(ridge.sensitivities(alpha))
    return OnDemand(lambda: ridge.sensitivities(alpha), ridge.n_bytes)
