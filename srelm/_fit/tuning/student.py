"""A pool of several draws of boxes: the mean of their models, and a small one that imitates it.

Boxes fit the noise of their rows, and each draw fits it in another way. One ridge of them all would
learn that noise better still, so each draw is solved apart. Their mean is again a readout of the
pool. It has little noise, so nodes that are selected against it are not chosen for their luck.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from srelm._compute.on_demand import OnDemand
from srelm._core.scores import Measure
from srelm._fit.calibration import HeldOut
from srelm._fit.tuning.folds import Fold
from srelm._fit.tuning.ridge import TunedRidge
from srelm._fit.tuning.search import ALPHA_STEP, MAX_ALPHA, Choice, Scores, first_alpha
from srelm._fit.tuning.tuned import Solution, gather_held_out
from srelm._network import BoxNodes, Layer
from srelm._solvers.line_search import line_search
from srelm._solvers.ranking import Ranking, forward
from srelm._solvers.ridge import GramRidge, Imitation, Readout, Ridge
from srelm._statistics.sums import Statistics
from srelm._typing import Array

STUDENT_ALPHA = 0.1  # times that of the draws
# The student may miss the mean's outputs by this share of their error, or of what they explain if
# that is less. It trades speed for accuracy and steadiness, in the `mixed` benchmark.
MISFIT = 0.002


class TunedStudent(TunedRidge):
    @cached_property
    def choice(self) -> Choice:
        """The size goes by the misfit on training's rows, and not by noisy held-out scores."""
        folds, means = self.folds, {}
        solvers = [self._mean_solver(fold.ridge) for fold in folds]
        weight, errors = sum(fold.weights.sum() for fold in folds), {}

        def error(alpha: float) -> float:
            means[alpha] = [solve(alpha) for solve in solvers]
            errors[alpha] = sum(map(_error_of, folds, means[alpha])) / weight
            return errors[alpha]

        ridge, lowest = folds[0].ridge, max(fold.ridge.floor for fold in folds)
        start = max(first_alpha(ridge, replace(self.plan, max_keep=None, n_keep=None)), lowest)
        with self.runtime.progress("Choosing alpha", "alphas"):
            alpha = line_search(error, start, ALPHA_STEP, lowest, MAX_ALPHA * ridge.diagonal.sum())
        low, curve = self._low_alpha(alpha), np.zeros(self.plan.depth)
        self._students, orders = [], []
        with self.runtime.progress("Ranking", "folds", len(folds)) as bar:
            for fold, mean in zip(folds, means[alpha], strict=True):
                fold.ridge.sensitivities(alpha, mean.coef)
                student = replace(fold, ridge=Imitation(fold.ridge, mean.coef, low))
                layer = fold.layer or self.pool.layer
                ranking = self._select(student.ridge, layer, mean.coef, low, errors[alpha])
                n = self.pool.affordable(layer, ranking.order[: ranking.n_enough or len(curve)])
                factor = None if ranking.factor is None else ranking.factor[:n, :n]
                ranking = Ranking(ranking.order, factor)
                curve[:n] += student.score_prefixes(ranking, low, n, Measure.SQUARED_ERROR) / weight
                curve[n:] = np.nan
                self._students.append(student)
                orders.append(ranking.order)
                bar.update()
        size, alphas = int(np.count_nonzero(~np.isnan(curve))), sorted(errors)
        surface = np.array(
            [[curve[size - 1] if a == alpha else np.nan, -errors[a]] for a in alphas]
        )
        sizes, places = np.unique([size, ridge.n_nodes], return_index=True)
        scores = Scores(np.array(alphas), sizes, surface[:, places], curve)
        return Choice(alpha, size, scores, orders, self._outputs(orders, size, low))

    def held_out(self, size: int) -> HeldOut | None:
        outputs = self.choice.outputs
        if size != self.size:
            outputs = self._outputs(self.choice.orders, size, self._low_alpha(self.alpha))
        return gather_held_out(self.held_rows, outputs, self.task)

    def solve(self, sizes: Sequence[int]) -> Solution:
        with self.runtime.progress("Solving", "nodes", sizes[-1]):
            order, student = self.rank_on_all_rows(sizes[-1]), self._student
            sizes = [self.pool.affordable(self.pool.layer, order[:size]) for size in sizes]
            readouts = [student.solve(self._low_alpha(self.alpha), order[:size]) for size in sizes]
        kept, sensitivities = order[: sizes[-1]], self.problem.ridge.sensitivities(self.alpha)
        layer, magnitudes = self.pool.layer.select(kept), student.mean_magnitudes[kept]
        return Solution(layer, readouts, magnitudes, order, OnDemand.known(sensitivities))

    def pull(self, sums: Statistics, coef: Array) -> Array:
        plain = GramRidge(sums, self.task, self.plan.fit_intercept, self.runtime.n_threads)
        return Imitation(plain, coef, 0).cross + self.alpha * coef - plain.cross

    def rank_on_all_rows(self, depth: int) -> Array:
        if len(self.choice.orders) == 1 and self.folds[0].layer is None:
            return self.choice.orders[0]
        low, costs = self._low_alpha(self.alpha), self.pool.flash_costs(self.pool.layer)
        return forward(self._student, low, depth, False, costs).order

    @cached_property
    def _student(self) -> Ridge:
        """Of all rows."""
        ridge = self.problem.ridge
        coef = self._mean_solver(ridge)(self.alpha).coef
        ridge.sensitivities(self.alpha, coef)
        return Imitation(ridge, coef, self._low_alpha(self.alpha))

    def _low_alpha(self, alpha: float) -> float:
        return max(STUDENT_ALPHA * alpha, self.problem.ridge.floor)

    def _mean_solver(self, ridge: Ridge) -> Callable[[float], Readout]:
        """The boxes are of each draw in turn. All draws share the other nodes."""
        n_draws, layer = self.plan.n_draws, self.pool.layer
        owners = np.concatenate(
            [
                np.arange(len(b.nodes)) % n_draws
                if isinstance(b.nodes, BoxNodes)
                else np.full(len(b.nodes), -1)
                for b in layer.blocks
            ]
        )
        members = [np.flatnonzero(np.isin(owners, [-1, draw])) for draw in range(n_draws)]
        solvers = [ridge.solver(nodes) for nodes in members]

        def solve(alpha: float) -> Readout:
            coef = np.zeros(ridge.cross.shape)
            for nodes, solver in zip(members, solvers, strict=True):
                coef[:, nodes] += solver(alpha).coef / n_draws
            return Readout(coef, ridge.mean_y - coef @ ridge.mean_h, alpha)

        return solve

    def _select(
        self, ridge: Ridge, layer: Layer, coef: Array, alpha: float, error: float
    ) -> Ranking:
        """`error` is that of the mean, for each output of a held-out row."""
        explained, error = np.vdot(coef, ridge.cross), error * len(coef) * ridge.weight
        misfit = MISFIT * error * explained / (error + explained or 1)
        enough = np.inf if self.plan.n_keep else explained - alpha * np.vdot(coef, coef) - misfit
        return forward(ridge, alpha, self.plan.depth, False, self.pool.flash_costs(layer), enough)

    def _outputs(self, orders: list[Array], size: int, alpha: float) -> list[Array]:
        return [
            fold.outputs([fold.ridge.solver(nodes := np.sort(order[:size]))(alpha)], nodes)[0]
            for fold, order in zip(self._students, orders, strict=True)
        ]


def _error_of(fold: Fold, readout: Readout) -> float:
    (outputs,) = fold.outputs([readout], np.arange(fold.ridge.n_nodes))
    return -fold.score(outputs, Measure.SQUARED_ERROR)
