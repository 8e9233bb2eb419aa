"""Find a penalty for each block of a small pool, on rows that did not shape its nodes."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from srelm._compute import linalg
from srelm._data.rows import Rows
from srelm._nodes.context import Context
from srelm._nodes.family import Draw, Recipe
from srelm._solvers.line_search import line_search
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

MAX_ROWS = 6_000
N_PARTS = 3  # Each is held out in turn, until this many rows have been:
ENOUGH_SCORED = 1_000
PENALTY_STEP = 8.0
PENALTY_RANGE = (1e-7, 1e3)  # over the mean squared length of a block's row of H


class _Split(NamedTuple):
    gram: Array
    cross: Array  # (n_outputs, n_nodes)
    H: Array  # of the held-out rows, as is Y
    Y: Array


class BlockTrial:
    """Each block's outputs are scaled to a mean squared length of 1. Infinity leaves one out."""

    def __init__(self, recipe: Recipe, sizes: Array, context: Context) -> None:
        """The recipe draws blocks of these sizes."""
        self._recipe, self._sizes, self._context = recipe, sizes, context
        sample, seed, self._n_threads = context.trial_rows, context.settings.seed, context.n_threads
        self._kinds = np.repeat(np.arange(len(self._sizes)), self._sizes)
        self._errors: dict[tuple[object, ...], float] = {}
        self._splits: list[_Split] = []
        rows, rng, n_scored = sample.at_most(MAX_ROWS), np.random.default_rng(seed), 0
        groups = np.unique(rows.group_ids, return_inverse=True)[1]
        parts = rng.permutation(groups.max() + 1)[groups] % N_PARTS
        for part in range(N_PARTS):
            held, rest = rows[np.flatnonzero(parts == part)], rows[np.flatnonzero(parts != part)]
            if n_scored < ENOUGH_SCORED and self._weigh(held).any() and self._weigh(rest).any():
                self._splits.append(self._pose(rest, held, rng))
                n_scored += len(held)
        # The share of the error that a free penalty saves by chance, or about that.
        self.noise = 4 / max(n_scored, 8)

    def first_penalties(self) -> Array:
        """The recipe's own for the last block, and for the others a cautious one."""
        penalties = np.where(self._sizes > 0, 3.0, np.inf)
        penalties[-1] = np.clip(self._recipe.noise_ratio, *PENALTY_RANGE)
        return penalties

    def tune(self, penalties: Array, kinds: Iterable[int] | None = None) -> Array:
        """Search along each of these blocks' penalties in turn: by default all, from the last."""
        penalties = penalties.copy()

        def error(kind: int, value: float) -> float:
            penalties[kind] = value
            return self.error(penalties)

        every = [*range(len(penalties) - 1, -1, -1), len(penalties) - 1]
        for kind in kinds or every:
            if np.isfinite(start := penalties[kind]):
                penalties[kind] = line_search(
                    lambda value, kind=kind: error(kind, value),  # type: ignore[misc]
                    start,
                    PENALTY_STEP,
                    *PENALTY_RANGE,
                )
        return penalties

    def tune_together(self, penalties: Array) -> Array:
        """Search along one factor for them all."""
        penalties = np.where(self._sizes > 0, penalties, np.inf)
        return penalties * line_search(lambda f: self.error(f * penalties), 1, 3, *PENALTY_RANGE)

    def error(self, penalties: Array, halved: int | None = None) -> float:
        """On the held-out rows. A `halved` block has every second node, and half the penalty."""
        if (key := (*penalties, halved)) not in self._errors:
            alphas, is_halved = penalties[self._kinds], self._kinds == halved
            alphas[is_halved] *= np.resize([0.5, np.inf], np.count_nonzero(is_halved))
            self._errors[key] = sum(self._score(split, alphas) for split in self._splits)
        return self._errors[key]

    def _score(self, split: _Split, alphas: Array) -> float:
        nodes = np.flatnonzero(np.isfinite(alphas))
        A = split.gram.copy() if len(nodes) == len(alphas) else split.gram[nodes].take(nodes, 1)
        A[np.diag_indices_from(A)] += alphas[nodes]
        solution, coef = split.cross.take(nodes, axis=1), np.zeros_like(split.cross)
        if not linalg.solve(A, solution, self._n_threads):
            return np.inf
        coef[:, nodes] = solution
        return float(np.square(split.Y - split.H @ coef.T).sum())

    def _pose(self, rest: Rows, held: Rows, rng: np.random.Generator) -> _Split:
        task = self._context.task
        layer = Draw(self._recipe, self._context, rest, int(self._sizes.sum()), rng).layer()
        H, H_held = (hidden_outputs(layer, r.X, "float64", self._n_threads) for r in (rest, held))
        Y, Y_held = (task.targets(rows.y) / task.spread for rows in (rest, held))
        weights, held_weights = (self._weigh(r) / self._weigh(rest).mean() for r in (rest, held))
        for own, others in ((H, H_held), (Y, Y_held)):
            mean = weights @ own / len(own)
            for values, each in ((own, weights), (others, held_weights)):
                values -= mean
                values *= np.sqrt(each)[:, None]
        gram = np.zeros((layer.n_nodes, layer.n_nodes))
        linalg.add_gram(gram, H, self._n_threads)
        lengths = np.bincount(self._kinds, gram.diagonal()) / len(H)
        scales = np.where(lengths > 0, lengths, 1)[self._kinds] ** -0.5
        return _Split(gram * scales * scales[:, None], Y.T @ H * scales, H_held * scales, Y_held)

    def _weigh(self, rows: Rows) -> Array:
        return self._context.task.weigh(rows.y, rows.weights)
