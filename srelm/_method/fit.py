"""From a pool and its ridge problem to a network: search, rank, solve and calibrate."""

import warnings
from dataclasses import dataclass

import numpy as np
from scipy.linalg import LinAlgWarning

from srelm._core.sensitivity import sensitivities as eq13
from srelm._method.calibration import Calibration, calibrate
from srelm._method.folds import Fold, split
from srelm._method.plan import Plan, Pool
from srelm._method.ranking import rank
from srelm._method.ridge import GramRidge, Ridge, RowRidge
from srelm._method.search import Choice, Scores, Search, first_alpha
from srelm._model.network import Array, Layer, Network
from srelm._runtime import Runtime
from srelm._statistics.accumulate import Accumulator, hidden_outputs
from srelm._statistics.rows import Rows
from srelm._statistics.sums import Statistics
from srelm._statistics.task import Task

# Serving moves to float64 where float32's rounding would pass this share of the targets' spread.
SERVING_TOLERANCE = {"classification": 2e-3, "multilabel": 2e-3, "regression": 1e-4}


@dataclass(frozen=True, eq=False)
class Report:
    """What a fit chose, and on what evidence."""

    plan: Plan
    alpha: float
    n_rows: int
    scores: Scores
    order: Array  # (n_pool,)
    sensitivities: Array | None  # (n_pool,), if the nodes were ranked
    held_out_score: float | None = None  # accuracy or R^2, weighted as the rows are


@dataclass(frozen=True, eq=False)
class Fit:
    network: Network
    calibration: Calibration | None  # The network's intercept includes its offsets.
    report: Report


def fit_wide(pool: Pool, rows: Rows, validation: Rows | None, runtime: Runtime) -> Fit:
    """Fit fewer rows than nodes, from H itself."""
    H = hidden_outputs(pool.layer, rows.X, "float64", runtime.n_threads)
    Y, weights = pool.task.targets(rows.y), pool.task.weigh(rows.y, rows.weights)
    ridge = RowRidge(H, Y, weights, pool.plan.fit_intercept, runtime.n_threads)
    if validation is not None:
        return _fit(pool, ridge, [_fold(pool, ridge, validation, "float64")], runtime)
    folds = [
        Fold(ridge.without(held), H[held], Y[held], weights[held])
        for held in split(rows, pool.task)
        if 0 < np.count_nonzero(weights[held]) < ridge.n_rows
    ]
    return _fit(pool, ridge, folds, runtime)


def fit_statistics(
    pool: Pool, sums: Statistics, held_out: list[Rows], validation: Rows | None, runtime: Runtime
) -> Fit:
    """Fit from the statistics of all rows. Each set of `held_out` is taken off them in turn."""
    plan, task, precision = pool.plan, pool.task, sums.units.precision
    ridge = GramRidge(sums, task, plan.fit_intercept, runtime.n_threads)
    if validation is not None:
        return _fit(pool, ridge, [_fold(pool, ridge, validation, precision)], runtime)
    accumulate, folds = Accumulator(pool.layer, task, sums.units), []
    for rows in held_out:
        weight = task.weigh(rows.y, rows.weights).sum()
        if 0 < weight < sums.totals[0] * (1 - 1e-9):
            others = sums - accumulate(rows, Runtime(runtime.n_threads))
            part = GramRidge(others, task, plan.fit_intercept, runtime.n_threads)
            folds.append(_fold(pool, part, rows, precision))
            del others, part
    return _fit(pool, ridge, folds, runtime)


def solve_network(
    ridge: Ridge,
    alpha: float,
    nodes: Array,
    layer: Layer,
    task: Task,
    calibration: Calibration | None,
) -> Network:
    """The network of these nodes of `layer`."""
    coef, intercept, used = ridge.solve(alpha, nodes)
    if used > alpha:
        warnings.warn(
            f"The system is too ill-conditioned for alpha={alpha:.3g}, so it was solved with "
            f"alpha={used:.3g}. Raise alpha, or use fewer nodes.",
            LinAlgWarning,
            stacklevel=2,
        )
    # Each node's output is rounded on its own, so their errors add like eq. 13's terms.
    rounding = (
        16 * np.finfo(np.float32).eps * np.hypot.reduce(eq13(ridge.mean_magnitudes[nodes], coef))
    )
    linear = layer.weights is None and layer.convolution is None  # Then float64 costs no more.
    exact = linear or rounding > SERVING_TOLERANCE[task.kind] * task.spread
    if task.units is not None:
        coef, intercept = coef * task.units[:, None], intercept * task.units
    if calibration:
        intercept = intercept + calibration.offsets
    coef = np.ascontiguousarray(coef)
    return Network(layer.take(nodes), coef, intercept, "float64" if exact else "float32")


def _fold(pool: Pool, ridge: Ridge, rows: Rows, precision: str) -> Fold:
    H = hidden_outputs(pool.layer, rows.X, precision, ridge.n_threads)
    return Fold(ridge, H, pool.task.targets(rows.y), pool.task.weigh(rows.y, rows.weights))


def _fit(pool: Pool, ridge: Ridge, folds: list[Fold], runtime: Runtime) -> Fit:
    plan, task = pool.plan, pool.task
    choice = Search(folds, plan, task, runtime).run() if folds else _guess(ridge, plan)
    calibration, score = _judge(pool, ridge, folds, choice)
    ranked_on_all_rows = bool(folds) and folds[0].ridge is ridge
    folds.clear()  # Their memory is needed below.

    with runtime.progress("Solving", "nodes", choice.size):
        order, sensitivities = np.arange(plan.n_hidden), None
        if plan.ranking:
            sensitivities = ridge.sensitivities(choice.alpha)
            if ranked_on_all_rows:
                order = choice.orders[0]
            else:
                order = rank(ridge, plan.ranking, choice.alpha, choice.size).order
        nodes = order[: choice.size]
        network = solve_network(ridge, choice.alpha, nodes, pool.layer, task, calibration)
    report = Report(plan, choice.alpha, ridge.n_rows, choice.scores, order, sensitivities, score)
    return Fit(network, calibration, report)


def _judge(
    pool: Pool, ridge: Ridge, folds: list[Fold], choice: Choice
) -> tuple[Calibration | None, float | None]:
    """The chosen model's calibration and its score, both from its held-out outputs."""
    task, is_regression = pool.task, pool.task.kind == "regression"
    if not folds:
        neutral = Calibration(np.ones_like(ridge.mean_y), np.zeros_like(ridge.mean_y))
        return None if is_regression else neutral, None
    outputs = np.concatenate(choice.outputs)
    Y = np.concatenate([fold.Y for fold in folds])
    weights = np.concatenate([fold.weights for fold in folds])
    if is_regression:
        return None, task.score(outputs, Y, weights)
    # Whoever gives alpha gets the ridge solution as it is.
    shift = pool.plan.fit_intercept and not pool.plan.alphas
    calibration = calibrate(outputs, Y, weights, task, shift)
    return calibration, task.score(outputs + calibration.offsets, Y, weights)


def _guess(ridge: Ridge, plan: Plan) -> Choice:
    """The choice when there is not even a row to hold out."""
    alpha = max(plan.alphas) if plan.alphas else first_alpha(ridge, plan)
    size = plan.n_keep or plan.n_hidden
    scores = Scores(
        np.array([alpha]), np.array([size]), np.full((1, 1), np.nan), np.full(size, np.nan)
    )
    return Choice(alpha, size, scores, [], [])
