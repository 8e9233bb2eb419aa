"""Choose alpha and the number of nodes by their scores on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._core.scores import Measure
from srelm._data.task import Task
from srelm._fit.plan import Plan
from srelm._fit.tuning.folds import Fold
from srelm._solvers.line_search import line_search
from srelm._solvers.ranking import rank
from srelm._solvers.ridge import Ridge
from srelm._typing import Array

ALPHA_STEP = 3.0
MAX_ALPHA = 100  # times the trace of H'H, at which the readout is within 1% of zero
N_HALVINGS = 8  # sizes in the surface that `plots` draws


@dataclass(frozen=True, eq=False)
class Scores:
    """Mean held-out scores, higher being better, and NaN where there is none."""

    alphas: Array  # (n_alphas,)
    sizes: Array  # (n_sizes,)
    surface: Array  # (n_alphas, n_sizes)
    curve: Array  # at the chosen alpha: [k - 1] is the score of k nodes


@dataclass(frozen=True, eq=False)
class Choice:
    alpha: float
    size: int
    scores: Scores
    orders: list[Array]  # each fold's ranking of the pool
    outputs: list[Array]  # each fold's held-out outputs from the chosen model


class Search:
    def __init__(self, folds: Sequence[Fold], plan: Plan, task: Task, runtime: Runtime) -> None:
        self.folds, self.plan, self.runtime = folds, plan, runtime
        self.depth = plan.depth
        self.total_weight = sum(fold.weights.sum() for fold in folds)
        by_accuracy = plan.scoring == "accuracy"
        self.measure = accuracy_measure(task) if by_accuracy else Measure.SQUARED_ERROR

    def run(self) -> Choice:
        if self.plan.ranking and self.plan.alphas:
            return self._rank_at_every_alpha(self.plan.alphas)
        return self._choose_alpha_first()

    def _rank_at_every_alpha(self, alphas: Sequence[float]) -> Choice:
        """The paper's search: at each alpha, rank afresh and score every size."""
        results = []
        with self.runtime.progress("Ranking", "alphas", len(alphas)) as bar:
            for alpha in alphas:
                results.append(self.curve(alpha))
                bar.update()
        surface = np.array([curve for _, curve in results])
        best = best_alpha(alphas, surface[:, -1] if self.plan.n_keep else surface)
        orders, curve = results[best]
        size = fewest_nodes(curve, self.plan)
        scores = Scores(np.array(alphas), np.arange(1, self.depth + 1), surface, curve)
        return Choice(alphas[best], size, scores, orders, self.outputs(orders, size)(alphas[best]))

    def _choose_alpha_first(self) -> Choice:
        """Settle alpha on the largest model, one factorisation for each, and then rank once."""
        ridge = self.folds[0].ridge
        start = first_alpha(ridge, self.plan)
        method = self.plan.ranking if self.depth < ridge.n_nodes else None
        orders = [rank(fold.ridge, method, start, self.depth).order for fold in self.folds]
        tried = self._try_alphas(self.outputs(orders, self.depth), start)
        alphas = list(self.plan.alphas or sorted(tried))
        largest = np.array([self._score(tried[alpha], self.measure) for alpha in alphas])
        best = best_alpha(alphas, largest)
        alpha, size = alphas[best], self.depth

        if self.plan.ranking:
            with self.runtime.progress("Ranking", "alphas", 1):
                orders, curve = self.curve(alpha)
            size = fewest_nodes(curve, self.plan)
        # The rest of the surface is only for looking at, so the slow dual solves are left out.
        sizes = halvings(self.depth)
        sizes = sizes[(sizes <= ridge.n_rows) | (sizes == self.depth)]
        surface = np.column_stack([self.surface(orders, alphas, sizes[:-1]), largest])
        if not self.plan.ranking:
            curve = np.full(self.depth, np.nan)
            curve[sizes - 1] = surface[best]
        outputs = self.outputs(orders, size)(alpha) if size < self.depth else tried[alpha]
        return Choice(alpha, size, Scores(np.array(alphas), sizes, surface, curve), orders, outputs)

    def _try_alphas(
        self, outputs_at: Callable[[float], list[Array]], start: float
    ) -> dict[float, list[Array]]:
        """Held-out outputs at the plan's alphas, or along a line search from `start`."""
        tried = {}

        def error(alpha: float) -> float:
            # Accuracy has plateaus on which a line search would stall; squared error has none.
            tried[alpha] = outputs_at(alpha)
            bar.update()
            return -self._score(tried[alpha], Measure.SQUARED_ERROR)

        with self.runtime.progress("Choosing alpha", "alphas") as bar:
            if self.plan.alphas:
                for alpha in self.plan.alphas:
                    error(alpha)
            else:
                ridges = [fold.ridge for fold in self.folds]
                lowest = max(ridge.floor for ridge in ridges)
                line_search(error, start, ALPHA_STEP, lowest, MAX_ALPHA * ridges[0].diagonal.sum())
        return tried

    def curve(self, alpha: float) -> tuple[list[Array], Array]:
        """Rank in each fold, and score every size; or, past what a Gram matrix holds, a few."""
        exact = min(self.depth, *(fold.ridge.max_gram for fold in self.folds))
        orders, curve = [], np.full(self.depth, np.nan)
        curve[:exact] = 0
        for fold in self.folds:
            ranking = rank(fold.ridge, self.plan.ranking, alpha, exact)
            curve[:exact] += fold.score_prefixes(ranking, alpha, exact, self.measure)
            orders.append(ranking.order)
            del ranking  # and its factor, before the next is made
        curve /= self.total_weight
        beyond = halvings(self.depth)[halvings(self.depth) > exact]
        curve[beyond - 1] = self.surface(orders, [alpha], beyond)[0]
        return orders, curve

    def surface(self, orders: list[Array], alphas: Sequence[float], sizes: Array) -> Array:
        """The score at each alpha and size, for nodes in a fixed order."""
        surface = np.empty((len(alphas), len(sizes)))
        if len(sizes) > 1 and sizes.max() <= min(fold.ridge.n_rows for fold in self.folds):
            surface[:] = 0
            for fold, order in zip(self.folds, orders, strict=True):
                solve = fold.ridge.prefix_solver(order, sizes)
                for row, alpha in zip(surface, alphas, strict=True):
                    row += [fold.score(y, self.measure) for y in fold.outputs(solve(alpha), order)]
            return surface / self.total_weight
        for column, size in enumerate(sizes):
            outputs_at = self.outputs(orders, size)
            surface[:, column] = [self._score(outputs_at(alpha), self.measure) for alpha in alphas]
        return surface

    def outputs(self, orders: list[Array], size: int) -> Callable[[float], list[Array]]:
        """Each fold's held-out outputs from its first `size` nodes, as a function of alpha."""
        kept = [np.sort(order[:size]) for order in orders]
        solvers = [fold.ridge.solver(nodes) for fold, nodes in zip(self.folds, kept, strict=True)]
        return lambda alpha: [
            fold.outputs([solve(alpha)], nodes)[0]
            for fold, solve, nodes in zip(self.folds, solvers, kept, strict=True)
        ]

    def _score(self, outputs: list[Array], measure: Measure) -> float:
        pairs = zip(self.folds, outputs, strict=True)
        return sum(fold.score(values, measure) for fold, values in pairs) / self.total_weight


def accuracy_measure(task: Task) -> Measure:
    return Measure.ARG_MAX if task.has_many_classes else Measure.SIGNS


def fewest_nodes(curve: Array, plan: Plan) -> int:
    """The least size whose score is within the tolerance of the best."""
    if plan.n_keep:
        return plan.n_keep
    best = np.nanmax(curve)
    error = 1 - best if plan.scoring == "accuracy" else -best
    slack = plan.tol + plan.relative_tol * error
    # Weighted sums that tie can differ in their last bits.
    return int(np.argmax(curve >= best - slack - 1e-13 * abs(best))) + 1


def best_alpha(alphas: Sequence[float], scores: Array) -> int:
    """The index of the best row of scores; on a tie, that of the largest alpha."""
    best = np.nanmax(scores.reshape(len(alphas), -1), axis=1)
    return int(np.lexsort((alphas, best))[-1])


def guess(ridge: Ridge, plan: Plan) -> Choice:
    """The choice when there is not even a row to hold out."""
    alpha = max(plan.alphas) if plan.alphas else first_alpha(ridge, plan)
    size = plan.depth
    unknown = np.full((1, 1), np.nan), np.full(size, np.nan)
    return Choice(alpha, size, Scores(np.array([alpha]), np.array([size]), *unknown), [], [])


def first_alpha(ridge: Ridge, plan: Plan) -> float:
    """A guess, in proportion to the mean squared length of a row of H."""
    share = plan.depth / plan.n_hidden
    return max(plan.noise_ratio * share * float(ridge.diagonal.sum()) / ridge.n_rows, ridge.floor)


def halvings(size: int) -> Array:
    """`size`, its half, its quarter and so on, smallest first."""
    return np.array([size >> shift for shift in range(min(N_HALVINGS, size.bit_length()))][::-1])
