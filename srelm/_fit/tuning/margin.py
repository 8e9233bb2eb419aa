"""A pool under a loss of the margin. It starts from the ridge model, and chooses all again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from srelm._data.sources import Source
from srelm._fit.plan import MAX_KEPT_SHARE
from srelm._fit.tuning.iterative import TunedIteratively
from srelm._fit.tuning.margin_solver import MarginSolver
from srelm._fit.tuning.ridge import TunedRidge, sensitivities_of
from srelm._fit.tuning.rounds import Selection, run_round
from srelm._fit.tuning.search import fewest_nodes
from srelm._fit.tuning.tuned import Solution, prefix_sizes
from srelm._network import Layer
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

ROUND_NOISE_RATIO = 0.07  # alpha during rounds, over the mean squared length of a centred row of H
STEPS_IN_A_ROUND = 10  # enough to show which rows are hard
ALPHA_RANGE = (1e-3, 1e3)  # times its start, beyond which the search does not go
N_SAMPLES = 2  # of a source that is too large to hold: the second knows better which rows are hard
_NO_ROWS = np.empty(0, np.int64)


class TunedMargin(TunedIteratively):
    def __init__(self, ridge: TunedRidge, source: Source) -> None:
        pool, runtime = ridge.pool, ridge.runtime
        self._folds, depth, start = ridge.folds, ridge.size, ridge.alpha
        super().__init__(pool, [fold.rows for fold in self._folds if fold.rows], runtime)
        self._ridge, self._source = ridge, source
        if self.plan.rounds and not self.plan.n_keep:
            depth = min(depth, int(MAX_KEPT_SHARE * self.plan.n_hidden))

        self._solvers = []
        for fold, order in zip(self._folds, ridge.choice.orders, strict=True):
            selection = Selection(fold.layer or pool.layer, order, fold.ridge, ridge.alpha)
            solver = MarginSolver(pool, selection, depth, runtime)
            solver.gather(source, _NO_ROWS if fold.left_out is None else fold.left_out)
            self._solvers.append(solver)
        if self.plan.rounds:
            start, depth = self._run_rounds(depth), self._solvers[0].layer.n_nodes
            (fold,), (rows,), last = self._folds, self._held, self._solvers[0].selection
            H = hidden_outputs(last.layer, rows.X, self.plan.precision, runtime.n_threads)
            self._folds = [replace(fold, ridge=last.ridge, H=H)]
        # Accuracy has plateaus on which a line search would stall. The loss has none.
        self._alpha = self._choose_alpha(
            depth, lambda a: self._mean_loss(a, depth), start, ALPHA_RANGE
        )
        self._size = depth
        if self.plan.n_draws == 1:  # Otherwise the student's size stands.
            for size in prefix_sizes(depth)[::-1]:
                self._outputs(self._alpha, size)
            if self.plan.ranking:
                self._size = fewest_nodes(self._curve(), self.plan, pool.layer.shared_units)

    @property
    def n_rows(self) -> int:
        return self._ridge.n_rows

    def first_nodes(self, size: int) -> Layer:
        return self._solvers[0].layer.take(np.arange(size))

    def solve(self, sizes: Sequence[int]) -> Solution:
        solver, self._folds = self._solvers[0], []
        # Five folds have five rankings, so rank again. That of one holdout is good enough.
        if len(self._solvers) > 1:
            tuned, order = self._ridge, self._ridge.rank_on_all_rows(sizes[-1])
            selection = Selection(self.pool.layer, order, tuned.problem.ridge, tuned.alpha)
            sizes = [self.pool.affordable(self.pool.layer, order[:size]) for size in sizes]
            solver = MarginSolver(self.pool, selection, sizes[-1], self.runtime)
        solver.shorten(sizes[-1])
        with self.runtime.progress("Solving", "nodes", sizes[-1]):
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
        with self.runtime.progress("Drawing from hard rows", "rounds", plan.rounds) as bar:
            for index in range(plan.rounds):
                margins = solver.margins(solver.solve(alpha, depth, STEPS_IN_A_ROUND))
                kept, rows, is_last = solver.layer, solver.rows, index == plan.rounds - 1
                solver.release()
                selection = run_round(self.pool, kept, rows, margins, alpha, is_last, self.runtime)
                if self.pool.purse and not plan.n_keep:  # Other nodes cost more, or less.
                    most = min(plan.depth, int(MAX_KEPT_SHARE * plan.n_hidden))
                    depth = self.pool.affordable(selection.layer, selection.order[:most])
                solver = self._solvers[0] = MarginSolver(self.pool, selection, depth, self.runtime)
                solver.use(rows)
                bar.update()
        return alpha

    def _solve_folds(self, alpha: float, size: int) -> list[Array]:
        return [
            fold.outputs([solver.solve(alpha, size)], solver.selection.order)[0]
            for fold, solver in zip(self._folds, self._solvers, strict=True)
        ]
