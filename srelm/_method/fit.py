"""The one way from rows to a network: draw a pool, search, rank, solve and calibrate."""

import numpy as np

from srelm._linalg import serial_blas
from srelm._method.calibration import Calibration, calibrate
from srelm._method.on_demand import MAX_KEPT_BYTES, OnDemand
from srelm._method.plan import Pool, draw_pool
from srelm._method.problem import Problem, pose
from srelm._method.ranking import rank
from srelm._method.readout import ridge_network
from srelm._method.report import Fit, Outcome, Report
from srelm._method.search import Choice, Search, guess
from srelm._method.settings import Settings
from srelm._runtime import Runtime
from srelm._statistics.rows import Rows
from srelm._statistics.sources import Source
from srelm._statistics.task import Task
from srelm._typing import Array


def fit_source(
    settings: Settings,
    task: Task,
    source: Source,
    validation: Rows | None,
    keep_statistics: bool | None,
    runtime: Runtime,
) -> Outcome:
    with serial_blas():
        pool = draw_pool(settings, task, source.sample(), source.n_rows, source.can_reread, runtime)
        return fit_pool(pool, source, validation, keep_statistics, runtime)


def fit_pool(
    pool: Pool,
    source: Source,
    validation: Rows | None,
    keep_statistics: bool | None,
    runtime: Runtime,
) -> Outcome:
    """`keep_statistics=None` keeps them if they are small."""
    problem = pose(pool, source, validation, runtime)
    fit = _fit_ridge(pool, problem, runtime)
    layer, sums = fit.network.layer, None
    if keep_statistics is None:
        keep_statistics = 8 * layer.n_nodes**2 <= MAX_KEPT_BYTES
    if keep_statistics and problem.sums:
        sums = problem.sums.take(fit.report.order[: layer.n_nodes], runtime.n_threads)
    elif keep_statistics:
        sums = source.statistics(layer, pool.task, pool.plan.precision, runtime)
    return Outcome(fit, pool.task, sums)


def _fit_ridge(pool: Pool, problem: Problem, runtime: Runtime) -> Fit:
    plan, task, ridge = pool.plan, pool.task, problem.ridge
    verdict = OnDemand(lambda: _judge(pool, problem, runtime), ridge.n_bytes)
    if task.kind == "regression" and plan.is_settled and problem.validation is None:
        assert plan.alphas  # Held-out rows could change nothing, so their scores can wait.
        alpha, size, calibration = plan.alphas[0], plan.n_keep or plan.n_hidden, None
    else:
        choice, calibration, _ = verdict.get()
        alpha, size = choice.alpha, choice.size

    with runtime.progress("Solving", "nodes", size):
        if problem.validation is not None:  # Its fold was ranked on all rows.
            order = verdict.get()[0].orders[0]
        else:
            order = rank(ridge, plan.ranking, alpha, size, ridge.n_bytes > MAX_KEPT_BYTES).order
        sensitivities: OnDemand[Array | None] = OnDemand.known(None)
        if plan.ranking:
            sensitivities = OnDemand(lambda: ridge.sensitivities(alpha), ridge.n_bytes)
        network = ridge_network(ridge, alpha, order[:size], pool.layer, task, calibration)
    scores = OnDemand(lambda: verdict.get()[0].scores)
    score = OnDemand(lambda: verdict.get()[2])
    return Fit(
        network, calibration, Report(plan, alpha, ridge.n_rows, order, scores, score, sensitivities)
    )


def _judge(
    pool: Pool, problem: Problem, runtime: Runtime
) -> tuple[Choice, Calibration | None, float | None]:
    """The search's choice; and its calibration and score, both from its held-out outputs."""
    plan, task, folds = pool.plan, pool.task, problem.make_folds()
    is_regression = task.kind == "regression"
    if not folds:
        neutral = Calibration.neutral(len(problem.ridge.mean_y))
        return guess(problem.ridge, plan), None if is_regression else neutral, None
    choice = Search(folds, plan, task, runtime).run()
    outputs = np.concatenate(choice.outputs)
    Y = np.concatenate([fold.Y for fold in folds])
    weights = np.concatenate([fold.weights for fold in folds])
    if is_regression:
        return choice, None, task.score(outputs, Y, weights)
    # Whoever gives alpha gets the solution as it is.
    calibration = calibrate(outputs, Y, weights, task, plan.fit_intercept and not plan.alphas)
    return choice, calibration, task.score(outputs + calibration.offsets, Y, weights)
