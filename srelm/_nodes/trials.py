"""Compare recipes by small models on the sample, with each group of rows left out in turn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from srelm._compute import linalg
from srelm._data.rows import Rows
from srelm._network import Layer
from srelm._nodes.context import Context
from srelm._nodes.family import Draw, Recipe
from srelm._nodes.gradients import gradients
from srelm._solvers.line_search import line_search
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

MAX_ROWS, MAX_NODES = 2_000, 500
# The rows taken from one group: fewer if there are many groups. Leaving one out costs the square.
GROUP_ROWS = (50, 150)
MAX_PRODUCTS = 2e9  # of one trial's projection: wide rows get smaller trials
NOISE_RATIOS = np.logspace(-8, 2, 21)  # alpha, over the mean squared length of a row of H
WIDTH_STEP = 1.6
WIDTH_RANGE = (0.05, 8)  # standard deviations: from nodes that see one row to all but linear ones
# The best bandwidth of a kernel smoother falls as n^(-1 / (4 + d)); this is that for d = 2.
NARROWING_EXPONENT = -1 / 6
MAX_GROWTH = 8  # of the pool over a trial's: that of the default 4,000 nodes
# The next three are judgements, checked on the training rows of docs/benchmarks.md#numeric-tables.
RELU_PREFERENCE = 1.04  # the factor by which a regression's other activations must do better
MIN_EMPHASIS_GAIN = 0.01  # the share of the error that a step of emphasis must save
MAX_EMPHASIS_STEPS = 3


@dataclass(frozen=True, eq=False)
class Trial:
    recipe: Recipe
    error: float
    layer: Layer
    coef: Array  # (n_nodes, n_outputs)


class Trials:
    """Every trial draws with the same seed, so that only the recipes differ."""

    def __init__(self, context: Context, n_nodes: int, max_nodes: int = MAX_NODES) -> None:
        """They stand in for a pool of `n_nodes`."""
        self._context, sample, task = context, context.trial_rows, context.task
        seed, n_threads = context.settings.seed, context.n_threads
        shrink = min(1, (MAX_PRODUCTS / (MAX_ROWS * MAX_NODES * sample.X.shape[1])) ** 0.5)
        rows = np.argsort(sample.keys())
        if sample.groups is not None:
            members = _members(sample.groups[rows])
            most = np.clip(MAX_ROWS // sum(map(len, members)), *GROUP_ROWS)
            rows = rows[np.sort(np.concatenate([m[:, :most].ravel() for m in members]))]
        rows = rows[: max(2, int(MAX_ROWS * shrink))]
        self._sample, self._seed, self._n_threads = sample[np.sort(rows)], seed, n_threads
        self._groups = [each for each in _members(self._sample.group_ids) if each.shape[1] > 1]
        self._n_nodes = min(n_nodes, max_nodes, max(2, int(MAX_NODES * shrink)))
        # A model with more nodes than the trials' does best with narrower ones.
        growth = np.clip(min(n_nodes, len(sample)) / self._n_nodes, 1, MAX_GROWTH)
        self.narrowing = float(growth) ** NARROWING_EXPONENT
        weights = task.weigh(self._sample.y, self._sample.weights)
        self._shares = weights / weights.sum()
        self._Y = self._centred(task.targets(self._sample.y))

    def choose(
        self, scalings: Sequence[Recipe], activations: Sequence[str], emphasise: bool
    ) -> Recipe:
        """Settle the scaling, then each activation's width and emphasis, and take the best."""
        trials = [self._try(replace(recipe, activation=activations[0])) for recipe in scalings]
        best = min(trials, key=lambda trial: trial.error)
        others = [self._try(replace(best.recipe, activation=name)) for name in activations[1:]]
        trials = [self._tune_width(trial) for trial in (best, *others)]
        if emphasise:
            trials = [self._emphasise(trial) for trial in trials]
        recipe = min(trials, key=self._handicapped).recipe
        is_radial = recipe.activation == "rbf"
        return replace(recipe, width=recipe.width * self.narrowing) if is_radial else recipe

    def radial_gain(self, recipe: Recipe) -> float:
        """The share of a recipe's error that radial nodes would save, with the same emphasis."""
        radial = self._tune_width(self._try(replace(recipe, activation="rbf")))
        return 1 - radial.error / (self._try(recipe).error or 1)

    def retrace(self, steps: Sequence[Recipe]) -> Array | None:
        """The emphasis that the same steps reach on these trials' rows, at the alphas they had."""
        emphasis = steps[0].emphasis
        for step in steps:
            layer, H, gram = self._pose(replace(step, emphasis=emphasis))
            gram[np.diag_indices_from(gram)] += step.noise_ratio * (gram.trace() or 1) / len(H)
            coef = self._Y.T @ H
            if linalg.solve(gram, coef, self._n_threads):
                emphasis = self._slopes(Trial(step, 0, layer, coef.T))
        return emphasis

    def _handicapped(self, trial: Trial) -> float:
        """Favour ReLU for a regression: it continues trends past the data, which no trial sees."""
        loses_trends = not self._context.task.has_signs and trial.recipe.activation != "relu"
        return trial.error * (RELU_PREFERENCE if loses_trends else 1)

    def _emphasise(self, best: Trial) -> Trial:
        # Fitted on the n rows that judge them, d weights lower the error by about d / 2n by chance.
        margin = MIN_EMPHASIS_GAIN + best.layer.blocks[0].nodes.n_inputs / len(self._sample) / 2
        plain = best
        for _ in range(MAX_EMPHASIS_STEPS if margin < 1 else 0):
            steps = (*best.recipe.emphasis_steps, best.recipe)
            trial = self._try(
                replace(best.recipe, emphasis=self._slopes(best), emphasis_steps=steps)
            )
            if not trial.error < best.error * (1 - margin):
                break
            best = trial
        return best if best is plain else self._tune_width(best)

    def _tune_width(self, first: Trial) -> Trial:
        if first.recipe.activation == "relu":  # It looks the same at every scale.
            return first
        trials = {first.recipe.width: first}

        def error(width: float) -> float:
            if width not in trials:
                trials[width] = self._try(replace(first.recipe, width=width))
            return trials[width].error

        return trials[line_search(error, first.recipe.width, WIDTH_STEP, *WIDTH_RANGE)]

    def _pose(self, recipe: Recipe) -> tuple[Layer, Array, Array]:
        """Nodes, their centred and weighted outputs H, and H'H."""
        rng = np.random.default_rng(self._seed)
        layer = Draw(recipe, self._context, self._sample, self._n_nodes, rng).layer()
        H = self._centred(self._outputs(layer))
        gram = np.zeros((layer.n_nodes, layer.n_nodes))
        linalg.add_gram(gram, H, self._n_threads)
        return layer, H, gram

    def _try(self, recipe: Recipe) -> Trial:
        layer, H, gram = self._pose(recipe)
        variances, axes = np.linalg.eigh(gram)
        P = linalg.multiply(H, np.ascontiguousarray(axes), self._n_threads)
        alphas = NOISE_RATIOS * (gram.trace() or 1) / len(H)
        inverses = 1 / (np.maximum(variances, 0) + alphas[:, None])
        leverages = inverses @ np.square(P).T + self._shares
        loads = P.T @ self._Y
        errors = [
            self._left_out_error(self._Y - P @ (loads * inverse[:, None]), leverage, P, inverse)
            for inverse, leverage in zip(inverses, leverages, strict=True)
        ]
        best = int(np.argmin(errors))
        coef = axes @ (loads * inverses[best][:, None])
        return Trial(
            replace(recipe, noise_ratio=float(NOISE_RATIOS[best])), errors[best], layer, coef
        )

    def _left_out_error(self, residuals: Array, leverage: Array, P: Array, inverse: Array) -> float:
        """A group's residuals, had it been left out, are (I - its block of the hat matrix)^-1 r."""
        errors = residuals / np.maximum(1 - leverage, 1e-9)[:, None]
        for members in self._groups:
            own, roots = P[members], np.sqrt(self._shares[members])[:, :, None]
            hat = (own * inverse) @ own.swapaxes(1, 2) + roots * roots.swapaxes(1, 2)
            identity = (1 + 1e-9) * np.eye(members.shape[1])
            errors[members] = np.linalg.solve(identity - hat, residuals[members])
        return float(np.square(errors).sum())

    def _slopes(self, trial: Trial) -> Array:
        """How steeply the trial's outputs change with each input, as a root mean square."""
        # For random signs s, the mean of (s . g)^2 is ||g||^2: one sum stands in for all outputs.
        signs = np.random.default_rng(self._seed).choice([-1.0, 1.0], self._Y.shape)
        squares = np.square(gradients(trial.layer, self._sample.X, signs @ trial.coef.T))
        slopes = np.sqrt(self._shares @ squares)
        return slopes / (slopes.max() or 1)

    def _outputs(self, layer: Layer) -> Array:
        return hidden_outputs(layer, self._sample.X, "float64", self._n_threads)

    def _centred(self, values: Array) -> Array:
        return (values - self._shares @ values) * np.sqrt(self._shares)[:, None]


def with_emphasis_from(rows: Rows, draw: Draw) -> Draw:
    """The draw, with any emphasis that its recipe has learnt taken from these rows alone."""
    if not (steps := draw.recipe.emphasis_steps):
        return draw
    emphasis = Trials(replace(draw.context, sample=rows), draw.n_nodes).retrace(steps)
    return replace(draw, recipe=replace(draw.recipe, emphasis=emphasis))


def _members(groups: Array) -> list[Array]:
    """For each size that groups have, their rows: (n_groups, size), ascending in each group."""
    _, numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    rows = np.argsort(numbers, kind="stable")
    return [rows[sizes[numbers[rows]] == size].reshape(-1, size) for size in np.unique(sizes)]
