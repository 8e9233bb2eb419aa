"""Keep the filters that pay for their time, by how a linear model of their features does."""

from dataclasses import replace

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._data.sources import InMemory
from srelm._network import Layer
from srelm._nodes.context import Context
from srelm._solvers.ranking import forward_by_units
from srelm._solvers.ridge import GramRidge
from srelm._statistics.accumulate import sum_rows
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

NOISE_RATIO = 0.002  # alpha, over the mean squared length of a row of features
SCORED_SHARE = 0.2  # of the sample, on which the gains are measured


def filter_counts(most: int) -> Array:
    """The numbers of filters, up to this one, that every kernel runs at its full rate."""
    return np.r_[8, 16 : most + 1 : 16].astype(int)


def choose_filters(features: Layer, context: Context, most: int, min_gain: float) -> Array:
    """The indices of the filters to keep, of those whose outputs are `features`.

    They are added in steps, as long as each is expected to gain `min_gain` of accuracy or R^2.
    """
    task, sample, units = context.task, context.sample, features.shared_units
    assert units is not None
    is_scored = sample.keys(second=True) < SCORED_SHARE
    fitted, scored = (sample[np.flatnonzero(rows)] for rows in (~is_scored, is_scored))
    weights = task.weigh(scored.y, scored.weights)
    if not (weights.any() and task.weigh(fitted.y, fitted.weights).any()):
        return np.arange(most)
    # The sample has its distorted copies already.
    task, runtime = replace(task, augmentation=None), Runtime(context.n_threads)
    sums = sum_rows(InMemory(fitted), features, task, "float32", runtime)
    ridge = GramRidge(sums, task, context.settings.fit_intercept, context.n_threads)
    alpha = max(NOISE_RATIO * ridge.diagonal.sum() / ridge.n_rows, ridge.floor)
    per_filter = int(np.count_nonzero(units == 0))
    order = forward_by_units(ridge, alpha, most * per_filter, units).order

    H, Y = hidden_outputs(features, scored.X, "float32", context.n_threads), task.targets(scored.y)
    counts, losses, errors = filter_counts(most), [], []
    for coef, intercept, _ in ridge.prefix_solver(order, counts * per_filter)(alpha):
        outputs = H[:, order[: coef.shape[1]]] @ coef.T + intercept
        loss = weights @ np.square((Y - outputs) / task.spread).sum(axis=1) or 1
        # Least squares on n rows adds d / n to the loss of d features. The whole fit has more rows.
        losses.append(loss * max(0.5, 1 - coef.shape[1] / len(fitted)))
        errors.append(1 - (task.score(outputs, Y, weights) or 0))
    # A count of mistakes is too noisy to take differences of, so it falls as the loss does.
    gains = np.array(errors[:-1]) * -np.diff(losses) / losses[:-1] / np.diff(counts)
    count = counts[np.argmin(np.r_[gains >= min_gain, False])]
    return units[order[: count * per_filter : per_filter]]
