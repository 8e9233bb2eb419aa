"""The readout for a loss of the margin, on the Cholesky factor of the ridge problem.

    minimise  sum_i w_i loss(y_i * (coef h_i + intercept)) + alpha ||coef||^2    for each output

Solving the ridge problem again for relaxed targets is a step of gradient descent, preconditioned by
that factor. L-BFGS and a line search on those steps cut their number from hundreds to about
twenty. A step costs two thin products with H, the second on just the rows that still pull.
"""

from collections import deque
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from srelm._solvers.losses import Loss
from srelm._solvers.ridge import Readout, Ridge
from srelm._solvers.working_set import WorkingSet
from srelm._typing import Array

MAX_STEPS = 100
# The share of the objective that a step must save, for another to follow. Held-out accuracy stops
# moving well before that, at about 1% above the optimum.
TOLERANCE = 1e-4
ACTIVE_MARGIN = 1.25  # times the loss's reach: rows within it may yet cross the margin
MAX_ACTIVE_SHARE, MAX_SHRINKINGS = 0.7, 2
MAX_MISSED_LOSS = 0.01  # the share of the loss that the rows left out may end with
MEMORY = 10  # steps that L-BFGS remembers
# The root mean square by which a step moves the margins. Far out, log loss hardly curves, and
# Newton's step has no bound.
MAX_MOVE = 4.0
NEWTON_STEPS = 3  # of a line search, whose function is piecewise quadratic or nearly so


class Preconditioner(NamedTuple):
    """From a ridge problem on the same nodes, whose rows and alpha need not be the same."""

    inverse: Callable[[Array], Array]  # B -> B (H'H + alpha I)^-1
    mean_h: Array  # zeros, if there is no intercept
    weight: float  # of its rows; infinite, if there is no intercept

    @classmethod
    def of(cls, ridge: Ridge, alpha: float, nodes: Array, fit_intercept: bool) -> "Preconditioner":
        inverse = ridge.inverse(max(alpha, ridge.floor), nodes)
        return cls(inverse, ridge.mean_h[nodes], ridge.weight if fit_intercept else np.inf)


class _Step(NamedTuple):
    move: Array
    change: Array  # of the gradient
    conditioned_change: Array
    inverse_product: Array  # 1 / (move . change) for each output, or 0 if that is not positive


def solve_margin(
    rows: WorkingSet,
    loss: Loss,
    alpha: float,
    start: Readout,
    preconditioner: Preconditioner,
    max_steps: int = MAX_STEPS,
    earlier: Callable[[Readout], tuple[Array, Array]] | None = None,
    alpha_shares: Array | float = 1.0,
) -> Readout:
    """The outputs are separate problems, which go side by side as the rows of every array.

    If `start` is the solution for other rows, `earlier` gives O'H and the sums of O on those, for
    any readout's outputs O. The penalty is then their ridge objective, which is least at `start`.
    `alpha_shares` scales alpha for each output.
    """
    descend = partial(_descend, loss, alpha, preconditioner, max_steps, earlier, alpha_shares)
    margins, is_active = rows.margins(start), np.zeros(len(rows.weights), bool)
    # Rows far outside the margin have no loss, so they are left out unless they turn out to.
    for _ in range(0 if earlier else MAX_SHRINKINGS):
        is_active |= margins.min(axis=0) < ACTIVE_MARGIN * loss.reach
        if not 0 < is_active.mean() < MAX_ACTIVE_SHARE:
            break
        active = np.flatnonzero(is_active)
        start = descend(rows.take(active), start, margins.take(active, axis=1))
        margins = rows.margins(start)
        losses = loss.value(margins).sum(axis=0) * rows.weights
        if losses[~is_active].sum() <= MAX_MISSED_LOSS * losses.sum():
            return start
    return descend(rows, start, margins)


def _descend(
    loss: Loss,
    alpha: float,
    preconditioner: Preconditioner,
    max_steps: int,
    earlier: Callable[[Readout], tuple[Array, Array]] | None,
    alpha_shares: Array | float,
    rows: WorkingSet,
    start: Readout,
    margins: Array,
) -> Readout:
    """L-BFGS from `start`, whose margins on these rows are given, and are overwritten."""
    inverse, mean_h, weight = preconditioner
    # The unknowns are coef and, last, the output at the mean of H, which leaves the two unlinked.
    point = np.column_stack([start.coef, start.intercept + start.coef @ mean_h])

    def readout(at: Array) -> Readout:
        return Readout(at[:, :-1], at[:, -1] - at[:, :-1] @ mean_h, alpha)

    def centred(cross: Array, totals: Array) -> Array:
        return np.column_stack([cross - np.outer(totals, mean_h), totals])

    def penalise(at: Array) -> Array:
        """The penalty's matrix times `at`."""
        product = at * np.outer(alpha_shares, np.r_[np.full(len(mean_h), alpha), 0])
        return product + centred(*earlier(readout(at))) if earlier else product

    least = point if earlier else 0 * point
    penalty = penalise(point - least)
    history: deque[_Step] = deque(maxlen=MEMORY)
    last: tuple[Array, Array, Array] | None = None
    for _ in range(max_steps):
        gradient = penalty - centred(*rows.cross(loss.pull(margins)))
        conditioned = np.column_stack([inverse(gradient[:, :-1]), gradient[:, -1] / weight])
        if last:
            move, change = point - last[0], gradient - last[1]
            history.append(_Step(move, change, conditioned - last[2], _over(1, _dot(move, change))))
        last = point, gradient, conditioned

        direction = _descent(gradient, conditioned, history)
        slopes, growth = rows.margins(readout(direction)), penalise(direction)
        terms = _dot(penalty, direction), _dot(growth, direction)
        length = _line_search(loss, margins, slopes, rows.weights, *terms)
        point, penalty = point + length * direction, penalty + length * growth
        margins += length * slopes
        saved = -np.sum(length * _dot(gradient, direction))
        objective = np.sum(loss.value(margins) @ rows.weights) + np.vdot(penalty, point - least)
        if saved <= TOLERANCE * objective:
            break
    return readout(point)


def _descent(gradient: Array, conditioned: Array, history: deque[_Step]) -> Array:
    """The two loops of L-BFGS, with the preconditioner already applied to each of their terms."""
    shares = []
    for step in reversed(history):
        shares.append(share := step.inverse_product * _dot(step.move, gradient))
        gradient = gradient - share * step.change
        conditioned = conditioned - share * step.conditioned_change
    if history:
        step = history[-1]
        scale = _over(1, step.inverse_product * _dot(step.change, step.conditioned_change))
        conditioned = conditioned * np.where(scale > 0, scale, 1)
    for step, share in zip(history, reversed(shares), strict=True):
        excess = step.inverse_product * _dot(step.change, conditioned)
        conditioned = conditioned + (share - excess) * step.move
    return -conditioned


def _line_search(
    loss: Loss, margins: Array, slopes: Array, weights: Array, linear: Array, quadratic: Array
) -> Array:
    """The t that minimises `weights @ loss(margins + t slopes) + 2 linear t + quadratic t^2`.

    Newton's method from t = 0, which halves its bracket rather than leave it.
    """
    weighted = slopes * weights
    squares = weighted * slopes
    longest = _over(MAX_MOVE, np.sqrt(squares.sum(axis=1, keepdims=True) / weights.sum()))
    t, low, high = np.zeros_like(linear), np.zeros_like(linear), np.full_like(linear, np.inf)
    for i in range(NEWTON_STEPS):
        pulls = loss.pull(margins + t * slopes if i else margins)
        first = linear + quadratic * t - _dot(pulls, weighted)
        second = quadratic + _dot(loss.curvature(pulls), squares)
        low, high = np.where(first < 0, t, low), np.where(first < 0, high, t)
        t = np.minimum(t - _over(first, second), t + longest)
        t = np.where((low <= t) & (t <= high), t, (low + high) / 2)
    return t


def _dot(A: Array, B: Array) -> Array:
    """Row by row, as a column."""
    return np.einsum("ij,ij->i", A, B)[:, None]


def _over(numerator: Array | float, denominator: Array) -> Array:
    """Their ratio, or zero where the denominator is not clearly positive."""
    return np.divide(
        numerator, denominator, out=np.zeros_like(denominator), where=denominator > 1e-200
    )
