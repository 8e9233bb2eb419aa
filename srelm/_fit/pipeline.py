"""The one way from rows to a network: draw a pool, tune a model of it, and solve that."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from srelm._compute.blas_threads import serial_blas
from srelm._compute.runtime import Runtime
from srelm._data.outliers import RangeScan
from srelm._data.rows import Matrix, Rows, n_bytes_of
from srelm._data.sources import Source
from srelm._data.task import Task
from srelm._fit.calibration import Calibration
from srelm._fit.early_exit import choose_stops
from srelm._fit.on_demand import MAX_KEPT_BYTES, OnDemand
from srelm._fit.plan import Pool, draw_pool, settle_task
from srelm._fit.readout import make_network, solve_stops, verified
from srelm._fit.report import Fit, Report
from srelm._fit.settings import Settings
from srelm._fit.tuning import sparse as tuned_sparse
from srelm._fit.tuning.margin import TunedMargin
from srelm._fit.tuning.problem import pose
from srelm._fit.tuning.ridge import TunedRidge
from srelm._fit.tuning.search import Scores
from srelm._fit.tuning.tuned import Tuned
from srelm._fit.updates.margin import MarginReadout
from srelm._network import Layer
from srelm._nodes.family import CANDIDATES_IN_A_ROUND
from srelm._nodes.gradients import MAX_ROWS, importances_of
from srelm._statistics.sums import Statistics
from srelm._typing import Array

# With early exits, a model of this many cheap nodes may go before a convolution. It is sure of four
# MNIST rows in five.
N_FRONT_NODES = 256


class Outcome(NamedTuple):
    """A fit, and what updates would need."""

    fit: Fit
    task: Task
    layer: Layer  # the last exit's nodes
    calibration: Calibration | None  # of the last exit, if all rows were to reach it
    sums: Statistics | None = None  # of those nodes, if they are kept
    margin: MarginReadout | None = None  # beside them, after a margin fit
    rows: Rows | None = None  # in their place, if those are sparse and far smaller


def fit_source(
    settings: Settings,
    task: Task,
    source: Source,
    validation: Rows | None,
    keep_statistics: bool | None,
    runtime: Runtime,
) -> Outcome:
    if settings.balanced and (rows := source.rows) is not None:  # Otherwise a sample settles them.
        task = replace(task, class_weights=task.balanced_weights(rows.y, rows.weights))

    survey = RangeScan.of(source, task, bool(settings.image_shape), runtime)

    if tuned_sparse.suits(settings, source):
        survey.warn(is_bounded=False)
        with serial_blas():
            return _fit_sparse(settings, task, source, survey, validation, keep_statistics, runtime)

    def draw(settings: Settings) -> Pool:
        return draw_pool(settings, task, source, survey, runtime)

    with serial_blas():
        pool, front = draw(settings), None
        survey.warn(pool.layer.is_bounded)
        assert pool.recipe
        if settings.early_exit and source.can_reread and (name := pool.recipe.family.cheaper):
            front = draw(_front_settings(settings, name, pool.plan.n_hidden))
        return fit_pool(pool, source, validation, keep_statistics, runtime, front)


def fit_pool(
    pool: Pool,
    source: Source,
    validation: Rows | None,
    keep_statistics: bool | None,
    runtime: Runtime,
    front: Pool | None = None,
) -> Outcome:
    """`keep_statistics=None` keeps them if they are small. A `front` pool may give early exits."""
    model, ridge = _tune(pool, source, validation, runtime)
    n_rows, shares = ridge.problem.n_rows, None
    served: Calibration | None
    calibration, ridge_calibration = _calibrate(model, pool.are_images), None
    if model is not ridge:
        ridge_calibration = _calibrate(ridge, pool.are_images)
    if pool.plan.early_exit and ridge.folds:
        models = [_tune(front, source, validation, runtime)[0], model] if front else [model]
        stops, held_out = choose_stops(models)
        shares = np.array([stop.share for stop in stops])
        served = held_out.with_acceptance(stops[-1].calibration, pool.task, pool.are_images)
        scores, score = OnDemand.known(model.scores), OnDemand.known(held_out.score(model.task))
        network, solution = solve_stops(stops)
    else:
        scores, score = _judge(model, ridge, calibration)
        solution = model.solve([model.size])
        layer, (readout,), magnitudes, *_ = solution
        network = make_network(layer, readout, magnitudes, model.task, calibration)
        served = calibration

    importances: OnDemand[Array | None] = OnDemand.known(None)
    if (X := _some_held_out(source, validation, pool.task)) is not None:
        network = verified(network, X, pool.task, pool.plan.precision)
        importances = importances_of(network, pool.task, X)
    order, sensitivities = solution.order, solution.sensitivities
    report = Report(
        model.plan, model.alpha, n_rows, order, scores, score, sensitivities, importances, shares
    )
    fit = Fit(network, served, report, pool.ranges)

    layer, sums, margin = solution.layer.pruned(), ridge.problem.sums, None
    if keep_statistics is None:
        keep_statistics = 8 * layer.n_nodes**2 <= MAX_KEPT_BYTES
    if not keep_statistics:
        return Outcome(fit, pool.task, layer, calibration)
    if sums and not model.plan.rounds:
        sums = sums.take(solution.order[: layer.n_nodes], runtime.n_threads)
    else:
        sums = source.statistics(layer, pool.task, pool.plan.precision, runtime)
    if ridge_calibration:
        coef, intercept, _ = solution.readouts[-1]
        margin = MarginReadout(coef, intercept, ridge_calibration)
    return Outcome(fit, pool.task, layer, calibration, sums, margin)


def _fit_sparse(
    settings: Settings,
    task: Task,
    source: Source,
    survey: RangeScan,
    validation: Rows | None,
    keep_rows: bool | None,
    runtime: Runtime,
) -> Outcome:
    """`fit_pool` for a model that needs no pool, no statistics and no exits."""
    rows = source.rows
    assert rows is not None and source.n_rows
    task = settle_task(task, source.sample(), settings.balanced)
    model = tuned_sparse.TunedSparse(settings, task, rows, validation, runtime)
    calibration, held_out = _calibrate(model, False), model.held_out(model.size)
    layer, (readout,), magnitudes, order, sensitivities = model.solve([model.size])
    network = make_network(layer, readout, magnitudes, task, calibration)
    scores, importances = OnDemand.known(model.scores), importances_of(network, task, rows.X)
    score = OnDemand.known(held_out and held_out.shifted(calibration).score(task))
    report = Report(
        model.plan, model.alpha, source.n_rows, order, scores, score, sensitivities, importances
    )
    keep_rows = n_bytes_of(rows.X) <= MAX_KEPT_BYTES if keep_rows is None else keep_rows
    fit = Fit(network, calibration, report, survey.ranges)
    return Outcome(fit, task, layer, calibration, rows=rows if keep_rows else None)


def _front_settings(settings: Settings, family: str, n_hidden: int) -> Settings:
    """Its pool is no larger than the main one, unless that is too small to choose from."""
    n_hidden = int(np.clip(n_hidden, 2 * N_FRONT_NODES, N_FRONT_NODES + CANDIDATES_IN_A_ROUND))
    nodes = replace(settings, hidden=family, activation=None, n_hidden=n_hidden)
    return replace(nodes, ranking="forward", n_keep=N_FRONT_NODES)


def _tune(
    pool: Pool, source: Source, validation: Rows | None, runtime: Runtime
) -> tuple[Tuned, TunedRidge]:
    """The model of the plan's loss, and that of ridge, from which every loss starts."""
    ridge = TunedRidge(pool, pose(pool, source, validation, runtime), runtime)
    if pool.plan.loss == "squared_error" or not ridge.folds:
        return ridge, ridge
    margin = TunedMargin(ridge, source)
    return (min(ridge, margin, key=_log_loss) if pool.may_keep_ridge else margin), ridge


def _log_loss(model: Tuned) -> float:
    """Of the calibrated probabilities: the one score by which outputs of any loss compare."""
    held_out = model.held_out(model.size)
    assert held_out
    return held_out.log_loss(model.task, held_out.calibrate(model.task, model.plan.may_shift))


def _calibrate(model: Tuned, are_images: bool) -> Calibration | None:
    if model.task.kind == "regression":
        return None
    if held_out := model.held_out(model.size):
        plain = held_out.calibrate(model.task, model.plan.may_shift)
        return held_out.shifted(plain).with_acceptance(plain, model.task, are_images)
    return Calibration.neutral(model.task.n_outputs)


def _judge(
    model: Tuned, ridge: TunedRidge, calibration: Calibration | None
) -> tuple[OnDemand[Scores], OnDemand[float | None]]:
    """The scores of the search, and that of the model that it chose."""

    def judge() -> float | None:
        held_out = model.held_out(model.size)
        return held_out and held_out.shifted(calibration).score(model.task)

    problem, n_bytes = ridge.problem, ridge.problem.ridge.n_bytes
    score, scores = OnDemand(judge, n_bytes), OnDemand(lambda: model.scores, n_bytes)
    # Scoring can wait only if nothing else needs the folds, and they are not the caller's X_val.
    if calibration or not model.plan.is_settled or problem.validation is not None:
        score.get()
        scores.get()
    return scores, score


def _some_held_out(source: Source, validation: Rows | None, task: Task) -> Matrix | None:
    """In an order of which any beginning is a fair sample."""
    parts = [validation] if validation else source.held_out(task)
    parts = parts or ([source.rows] if source.rows else [])
    if not sum(map(len, parts)):
        return None
    rows = Rows.join([part.at_most(MAX_ROWS) for part in parts])
    return rows.X[np.argsort(rows.keys(second=True))]
