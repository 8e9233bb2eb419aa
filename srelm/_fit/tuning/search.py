"""Choose alpha and the number of nodes by their scores on held-out rows."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from srelm._compute.runtime import Runtime
from srelm._core.scores import Measure
from srelm._data.task import Task
from srelm._fit.plan import Plan
from srelm._fit.pool import Pool
from srelm._fit.tuning.folds import Fold
from srelm._solvers.line_search import line_search
from srelm._solvers.ranking import Ranking, rank
from srelm._solvers.ridge import Ridge
from srelm._typing import Array

ALPHA_STEP = 3.0
MAX_ALPHA = 100  # times the trace of H'H, at which the readout is within 1% of zero
SMALL_SHARE = 0.1  # of the pool: a model within it gets an alpha of its own
LEAST_SHARE = 1 / 8  # of the filters that a signal of few rows may keep
PRIOR_MISTAKES = 2  # that few rows may hide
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


@dataclass(frozen=True, eq=False)
class Ranked:
    alpha: float
    orders: list[Array]
    parts: Array  # (n_folds, depth) what each fold adds to the curve

    @property
    def curve(self) -> Array:
        return self.parts.sum(axis=0)


class Search:
    def __init__(self, folds: Sequence[Fold], plan: Plan, pool: Pool, runtime: Runtime) -> None:
        self.folds, self.plan, self.pool, self.runtime = folds, plan, pool, runtime
        self.units = pool.layer.shared_units  # the filter of each node, if those go whole
        self.depth = plan.depth
        self.weights = np.array([fold.weights.sum() for fold in folds])
        self.total_weight = self.weights.sum()
        by_accuracy = plan.scoring == "accuracy"
        self.task, self.slack = pool.task, 0.0
        self.measure = accuracy_measure(pool.task) if by_accuracy else Measure.SQUARED_ERROR

    def run(self) -> Choice:
        if self.plan.ranking and self.plan.alphas:
            return self._rank_at_every_alpha(self.plan.alphas)
        return self._choose_alpha_first()

    def _rank_at_every_alpha(self, alphas: Sequence[float]) -> Choice:
        """The paper's search: at each alpha, rank afresh and score every size."""
        results = []
        with self.runtime.progress("Ranking", "alphas", len(alphas)) as bar:
            for alpha in alphas:
                results.append(self.rank(alpha))
                bar.update()
        surface = np.array([ranked.curve for ranked in results])
        best = results[best_alpha(alphas, surface[:, -1] if self.plan.n_keep else surface)]
        scores = Scores(np.array(alphas), np.arange(1, self.depth + 1), surface, best.curve)
        return self._choose_size(best, scores)

    def _choose_alpha_first(self) -> Choice:
        """Settle alpha on the largest model, one factorisation for each, and then rank once."""
        ridge = self.folds[0].ridge
        start = first_alpha(ridge, self.plan)
        method = self.plan.ranking if self.depth < ridge.n_nodes else None
        orders = [self._rank(fold, method, start, self.depth).order for fold in self.folds]
        tried = self._try_alphas(self.outputs(orders, self.depth), start)
        alphas = list(self.plan.alphas or sorted(tried))
        largest = np.array([self._score(tried[alpha], self.measure) for alpha in alphas])
        alpha, ranking = alphas[best_alpha(alphas, largest)], self.plan.ranking

        ranked, self.slack = None, self._slack(tried[alpha])
        # If eq. 13 is to keep every node, no other size needs a score.
        if ranking and (ranking, self.plan.n_keep) != ("sensitivity", ridge.n_nodes):
            # Whole units are slow to rank, and their order hardly depends on alpha.
            is_ranked = method is not None and self.units is not None
            with self.runtime.progress("Ranking", "alphas", 1):
                ranked = self._relax(self.rank(alpha, known=orders if is_ranked else None))
            alpha, orders = ranked.alpha, ranked.orders
            if not np.isclose(alphas, alpha, rtol=1e-9, atol=0).any():
                alphas, largest = [alpha, *alphas], np.r_[np.nan, largest]
        # The rest of the surface is only for looking at, so the slow dual solves are left out.
        sizes = halvings(self.depth)
        sizes = sizes[(sizes <= ridge.n_rows) | (sizes == self.depth)]
        surface = np.column_stack([self.surface(orders, alphas, sizes[:-1]), largest])
        if ranked:
            return self._choose_size(ranked, Scores(np.array(alphas), sizes, surface, ranked.curve))
        curve = np.full(self.depth, np.nan)
        curve[sizes - 1] = surface[alphas.index(alpha)]
        scores = Scores(np.array(alphas), sizes, surface, curve)
        return Choice(alpha, self.depth, scores, orders, tried[alpha])

    def _choose_size(self, ranked: Ranked, scores: Scores) -> Choice:
        """Each fold is scored at the size that the others choose, since a curve's peak flatters."""
        size, shares = self._fewest(ranked.curve), self.weights / self.weights.sum()
        sizes = [
            self._fewest((ranked.curve - part) / (1 - share)) if share < 1 else size
            for part, share in zip(ranked.parts, shares, strict=True)
        ]
        outputs = self.outputs(ranked.orders, sizes)(ranked.alpha)
        return Choice(ranked.alpha, size, scores, ranked.orders, outputs)

    def _slack(self, outputs: list[Array]) -> float:
        """The score that the plan's `accuracy_tol` is worth, if mistakes grow as the loss does."""
        if not self.plan.accuracy_tol or self.plan.scoring == "accuracy":
            return self.plan.accuracy_tol
        Y, weights = (np.concatenate([getattr(f, a) for f in self.folds]) for a in ("Y", "weights"))
        error = 1 - (self.task.score(np.concatenate(outputs), Y, weights) or 0)
        loss = -self._score(outputs, self.measure)
        return self.plan.accuracy_tol * loss / (error + PRIOR_MISTAKES / len(Y))

    def _fewest(self, curve: Array) -> int:
        if self.plan.accuracy_tol and self.plan.ranking == "sensitivity":
            # On few rows, a handful of filters may score best by luck alone.
            least = min(int(LEAST_SHARE * len(curve)), np.flatnonzero(~np.isnan(curve))[-1] + 1)
            curve = np.where(np.arange(len(curve)) + 1 < least, np.nan, curve)
        return fewest_nodes(curve, self.plan, self.units, self.slack)

    def _relax(self, ranked: Ranked) -> Ranked:
        """The same at a lower alpha, if only a few nodes are kept and they gain by it.

        On few rows, a pool of mostly idle nodes needs an alpha that shrinks the good ones too.
        """
        size = self._fewest(ranked.curve)
        if self.plan.alphas or len(self.folds) < 2 or size > SMALL_SHARE * self.depth:
            return ranked
        tried = self._try_alphas(self.outputs(ranked.orders, size), ranked.alpha)
        alpha = max(tried, key=lambda each: self._score(tried[each], Measure.SQUARED_ERROR))
        if alpha >= ranked.alpha:
            return ranked
        known = None if self.units is None else ranked.orders
        relaxed = self.rank(alpha, int(2 * SMALL_SHARE * self.depth), known)
        return max(ranked, relaxed, key=lambda each: np.nanmax(each.curve))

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

    def rank(
        self, alpha: float, limit: int | None = None, known: list[Array] | None = None
    ) -> Ranked:
        """Rank in each fold, and score every size; or, past what a Gram matrix holds, a few."""
        exact = min(limit or self.depth, *(fold.ridge.max_gram for fold in self.folds))
        if self.units is not None and self.plan.ranking == "sensitivity":
            exact = min(exact, self.folds[0].ridge.n_rows)  # Only the halves are worth a solve.
        orders, parts = [], np.full((len(self.folds), self.depth), np.nan)
        for index, (fold, part) in enumerate(zip(self.folds, parts, strict=True)):
            method = self.plan.ranking
            ranking = Ranking(known[index]) if known else self._rank(fold, method, alpha, exact)
            part[:exact] = fold.score_prefixes(ranking, alpha, exact, self.measure)
            orders.append(ranking.order)
            del ranking  # and its factor, before the next is made
        sizes = halvings(limit or self.depth)
        for size in sizes[sizes > exact]:
            pairs = zip(self.folds, self.outputs(orders, size)(alpha), strict=True)
            parts[:, size - 1] = [fold.score(outputs, self.measure) for fold, outputs in pairs]
        for fold, order, part in zip(self.folds, orders, parts, strict=True):
            part[self.pool.affordable(fold.layer or self.pool.layer, order[: self.depth]) :] = (
                np.nan
            )
        return Ranked(alpha, orders, parts / self.total_weight)

    def _rank(self, fold: Fold, method: str | None, alpha: float, depth: int) -> Ranking:
        costs = self.pool.flash_costs(fold.layer or self.pool.layer)
        return rank(fold.ridge, method, alpha, depth, self.units, costs=costs)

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

    def outputs(self, orders: list[Array], size: ArrayLike) -> Callable[[float], list[Array]]:
        """Each fold's held-out outputs from its first `size` nodes, as a function of alpha."""
        sizes = np.broadcast_to(size, len(orders))
        kept = [np.sort(order[:n]) for order, n in zip(orders, sizes, strict=True)]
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


def fewest_nodes(curve: Array, plan: Plan, units: Array | None = None, slack: float = 0) -> int:
    """The least size whose score is within the tolerance of the best, in whole `units`."""
    if plan.n_keep:
        return plan.n_keep
    best = np.nanmax(curve)
    error = 1 - best if plan.scoring == "accuracy" else -best
    slack += plan.tol + plan.relative_tol * error
    # Weighted sums that tie can differ in their last bits.
    size = int(np.argmax(curve >= best - slack - 1e-13 * abs(best))) + 1
    whole = 1 if units is None else int(np.bincount(units).max())
    return min(size + -size % whole, len(curve))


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
