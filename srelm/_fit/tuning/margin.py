"""A pool under a loss of the margin. It starts from the ridge model, and chooses all again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from srelm._data.sources import Source
from srelm._fit.calibration import HeldOut
from srelm._fit.plan import MAX_KEPT_SHARE
from srelm._fit.tuning.margin_solver import MarginSolver
from srelm._fit.tuning.ridge import TunedRidge, sensitivities_of
from srelm._fit.tuning.rounds import Selection, run_round
from srelm._fit.tuning.search import ALPHA_STEP, Scores, accuracy_measure, best_alpha, fewest_nodes
from srelm._fit.tuning.tuned import Solution, Tuned, gather_held_out, prefix_sizes
from srelm._network import Layer
from srelm._solvers.line_search import line_search
from srelm._solvers.losses import MARGIN_LOSSES
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

# Alpha during rounds, over the mean squared length of a centred row of H. Held-out log loss on
# MNIST and Fashion-MNIST is level from 0.02 to 0.1.
ROUND_NOISE_RATIO = 0.07
STEPS_IN_A_ROUND = 10  # On MNIST they come within 6% of the optimum, and show which rows are hard.
ALPHA_RANGE = 1e3  # The search goes no further than this factor from its start.
N_SAMPLES = 2  # of a source that is too large to hold: the second knows better which rows are hard
_NO_ROWS = np.empty(0, np.int64)


class TunedMargin(Tuned):
    def __init__(self, ridge: TunedRidge, source: Source) -> None:
        pool, runtime = ridge.pool, ridge.runtime
        self.plan, self.task, self._source, self._runtime = pool.plan, pool.task, source, runtime
        self._pool, self._ridge, self._loss = pool, ridge, MARGIN_LOSSES[pool.plan.loss]
        self._folds, depth, start = ridge.folds, ridge.size, ridge.alpha
        held_out = [fold.rows for fold in self._folds if fold.rows is not None]
        if self.plan.rounds and not self.plan.n_keep:
            depth = min(depth, int(MAX_KEPT_SHARE * self.plan.n_hidden))

        self._solvers = []
        for fold, order in zip(self._folds, ridge.choice.orders, strict=True):
            selection = Selection(fold.layer or pool.layer, order, fold.ridge, ridge.alpha)
            solver = MarginSolver(pool, selection, depth, runtime)
            solver.gather(source, _NO_ROWS if fold.left_out is None else fold.left_out)
            self._solvers.append(solver)
        if self.plan.rounds:
            start = self._run_rounds(depth)
            (fold,), (rows,), last = self._folds, held_out, self._solvers[0].selection
            H = hidden_outputs(last.layer, rows.X, self.plan.precision, runtime.n_threads)
            self._folds = [replace(fold, ridge=last.ridge, H=H)]
        self._tried: dict[tuple[float, int], list[Array]] = {}
        self._search(start, depth)

    @property
    def alpha(self) -> float:
        return self._alpha

    @property
    def size(self) -> int:
        return self._size

    @property
    def scores(self) -> Scores:
        alphas, sizes = (np.unique(values) for values in zip(*self._tried, strict=True))
        alphas = np.array(self.plan.alphas or alphas)
        surface = np.array([[self._score_if_tried(a, size) for size in sizes] for a in alphas])
        return Scores(alphas, sizes, surface, self._curve())

    def held_out(self, size: int) -> HeldOut:
        return gather_held_out(self._folds, self._outputs(self._alpha, size))

    def first_nodes(self, size: int) -> Layer:
        return self._solvers[0].layer.take(np.arange(size))

    def solve(self, sizes: Sequence[int]) -> Solution:
        solver, self._folds = self._solvers[0], []
        # Five folds have five rankings, so rank again. That of one holdout is good enough.
        if len(self._solvers) > 1:
            tuned, order = self._ridge, self._ridge.rank_on_all_rows(sizes[-1])
            selection = Selection(self._pool.layer, order, tuned.problem.ridge, tuned.alpha)
            solver = MarginSolver(self._pool, selection, sizes[-1], self._runtime)
        solver.shorten(sizes[-1])
        with self._runtime.progress("Solving", "nodes", sizes[-1]):
            for _ in range(N_SAMPLES):
                is_whole = solver.gather(self._source, _NO_ROWS)
                readouts = [solver.solve(self._alpha, size) for size in sizes]
                if is_whole:
                    break
        _, order, ridge, alpha = solver.selection
        magnitudes = ridge.mean_magnitudes[order[: sizes[-1]]]
        sensitivities = sensitivities_of(ridge, alpha, self.plan.ranking)
        return Solution(solver.layer, readouts, magnitudes, order, sensitivities)

    def _run_rounds(self, depth: int) -> float:
        """Returns the alpha that they used."""
        plan, solver = self.plan, self._solvers[0]
        ridge = solver.selection.ridge
        mean_square = ridge.diagonal[solver.selection.order[:depth]].sum() / ridge.n_rows
        alpha = float(np.median(plan.alphas)) if plan.alphas else ROUND_NOISE_RATIO * mean_square
        alpha = max(alpha, ridge.floor)
        with self._runtime.progress("Drawing from hard rows", "rounds", plan.rounds) as bar:
            for index in range(plan.rounds):
                margins = solver.margins(solver.solve(alpha, depth, STEPS_IN_A_ROUND))
                kept, rows, is_last = solver.layer, solver.rows, index == plan.rounds - 1
                solver.release()
                selection = run_round(
                    self._pool, kept, rows, margins, alpha, is_last, self._runtime
                )
                solver = self._solvers[0] = MarginSolver(
                    self._pool, selection, depth, self._runtime
                )
                solver.use(rows)
                bar.update()
        return alpha

    def _search(self, start: float, depth: int) -> None:
        """Settle alpha on the largest model, and then the size."""
        with self._runtime.progress(f"Choosing alpha by {self.plan.loss}", "alphas"):
            if self.plan.alphas:
                scores = np.array([self._score(alpha, depth) for alpha in self.plan.alphas])
                self._alpha = self.plan.alphas[best_alpha(self.plan.alphas, scores)]
            else:
                bounds = start / ALPHA_RANGE, start * ALPHA_RANGE
                # Accuracy has plateaus on which a line search would stall; the loss has none.
                self._alpha = line_search(
                    lambda a: self._mean_loss(a, depth), start, ALPHA_STEP, *bounds
                )
        for size in prefix_sizes(depth)[::-1]:
            self._outputs(self._alpha, size)
        self._size = fewest_nodes(self._curve(), self.plan) if self.plan.ranking else depth

    def _curve(self) -> Array:
        curve = np.full(self.plan.n_keep or self.plan.n_hidden, np.nan)
        for alpha, size in self._tried:
            if alpha == self._alpha:
                curve[size - 1] = self._score(alpha, size)
        return curve

    def _outputs(self, alpha: float, size: int) -> list[Array]:
        if (alpha, size) not in self._tried:
            self._tried[alpha, size] = [
                fold.outputs([solver.solve(alpha, size)], solver.selection.order)[0]
                for fold, solver in zip(self._folds, self._solvers, strict=True)
            ]
        return self._tried[alpha, size]

    def _mean_loss(self, alpha: float, size: int) -> float:
        pairs = zip(self._folds, self._outputs(alpha, size), strict=True)
        total = sum(fold.weights @ self._loss.value(y * fold.Y).mean(axis=1) for fold, y in pairs)
        return float(total / sum(fold.weights.sum() for fold in self._folds))

    def _score(self, alpha: float, size: int) -> float:
        if self.plan.scoring != "accuracy":
            return -self._mean_loss(alpha, size)
        pairs = zip(self._folds, self._outputs(alpha, size), strict=True)
        right = sum(fold.score(outputs, accuracy_measure(self.task)) for fold, outputs in pairs)
        return right / sum(fold.weights.sum() for fold in self._folds)

    def _score_if_tried(self, alpha: float, size: int) -> float:
        return self._score(alpha, size) if (alpha, size) in self._tried else np.nan
