"""The one way from rows to a network: draw a pool, tune a model of it, and solve that."""

from dataclasses import replace
from functools import partial, reduce

import numpy as np

from srelm._compute.blas_threads import serial_blas
from srelm._compute.on_demand import MAX_KEPT_BYTES, NOTHING, OnDemand
from srelm._compute.runtime import Runtime
from srelm._data.copies import are_originals
from srelm._data.rows import Matrix, Rows, n_bytes_of
from srelm._data.sources import InMemory, Source
from srelm._data.splits import are_folded
from srelm._data.task import Task
from srelm._fit.background import background_of
from srelm._fit.calibration import Calibration
from srelm._fit.early_exit import choose_stops
from srelm._fit.intervals import intervals_of
from srelm._fit.plan import stays_sparse
from srelm._fit.pool import Pool, draw_pool
from srelm._fit.readout import make_network, solve_stops, verified
from srelm._fit.report import Fit, Report
from srelm._fit.settings import Settings
from srelm._fit.tuning.margin import TunedMargin
from srelm._fit.tuning.problem import make_problem
from srelm._fit.tuning.ridge import TunedRidge
from srelm._fit.tuning.search import Scores
from srelm._fit.tuning.sparse import TunedSparse
from srelm._fit.tuning.student import TunedStudent
from srelm._fit.tuning.tuned import Tuned
from srelm._fit.updates.learner import Learner
from srelm._fit.updates.margin import MarginReadout
from srelm._fit.updates.readout_only import ReadoutOnly
from srelm._nodes.gradients import importances_of
from srelm._statistics.accumulate import sum_rows
from srelm._typing import Array

N_EXAMINED_ROWS = 2_000  # of each fold, on which the network is verified and importances are found


def fit_source(
    settings: Settings,
    task: Task,
    source: Source,
    validation: Rows | None,
    keep_statistics: bool | None,
    runtime: Runtime,
) -> tuple[Fit, Learner | None]:
    """The fit, and a learner for updates. `keep_statistics=None` keeps that if it is small."""
    with serial_blas():
        pool = draw_pool(settings, task, source, runtime)
        return fit_pool(pool, source, validation, keep_statistics, runtime)


def fit_pool(
    pool: Pool,
    source: Source,
    validation: Rows | None,
    keep_statistics: bool | None,
    runtime: Runtime,
) -> tuple[Fit, Learner | None]:
    settings = pool.settings
    tuned = (tune(each, source, validation, runtime) for each in (*pool.rivals, pool))
    # Each has had more choices made on these rows than the one before, so it must win clearly.
    model, ridge = reduce(lambda old, new: new if new[0].beats(old[0], n_errors=1) else old, tuned)
    pool = model.pool
    calibration, shares = model.calibrate(), None
    served: Calibration | None
    residuals: OnDemand[tuple[Rows, Array] | None] = NOTHING
    if pool.plan.early_exit and model.held_out(model.size):
        front = [tune(pool.front, source, validation, runtime)[0]] if pool.front else []
        stops, held_out = choose_stops([*front, model], is_asked=bool(settings.early_exit))
        shares = np.array([stop.share for stop in stops])
        served = held_out.with_acceptance(stops[-1].calibration, pool.task, pool.settings.kind)
        scores, score = OnDemand.known(model.scores), OnDemand.known(held_out.score(pool.task))
        network, solution = solve_stops(stops)
    else:
        scores, score, residuals = _scores_of(model, ridge, calibration, validation)
        solution, served = model.solve([model.size]), calibration
        layer, (readout,), magnitudes, *_ = solution
        rounds = pool.plan.rounds_readout
        network = make_network(layer, readout, magnitudes, pool.task, calibration, rounds)

    if not (pool.plan.can_score or validation):
        served, calibration = (c and replace(c, acceptance=None) for c in (served, calibration))
        score = residuals = NOTHING
    if pool.purse:
        served, calibration = map(pool.purse.thinned, (served, calibration))
    importances: OnDemand[Array | None] = NOTHING
    if (X := _rows_to_examine(source, validation, pool)) is not None:
        network = verified(network, X, pool.task, pool.plan.precision)
        importances = importances_of(network, pool.task, X)
    order, sensitivities = solution.order, solution.sensitivities
    report = Report(
        model.plan,
        model.alpha,
        model.n_rows,
        order,
        scores,
        score,
        sensitivities,
        importances,
        shares,
    )
    sample = pool.draw.sample if pool.draw else Rows.join(source.held_out(pool.task))
    sample = sample[np.flatnonzero(are_originals(sample))] if pool.task.augmentation else sample
    background = background_of(network.without_early_exits().layer, sample, settings.kind)
    is_shared = not validation and (not pool.draw or are_folded(source.rows, pool.task))
    intervals = intervals_of(network, pool.task, residuals, None if is_shared else sample)
    fit = Fit(network, served, report, pool.ranges, settings.budget, background, intervals)
    if pool.purse:
        pool.purse.check(network)

    layer = solution.layer.pruned()
    if keep_statistics is None:
        keep_statistics = 8 * layer.n_nodes**2 <= MAX_KEPT_BYTES
    if not (keep_statistics and ridge):
        return fit, None
    if (sums := ridge.problem.sums) and not model.plan.rounds:
        sums = sums.take(order[: layer.n_nodes], runtime.n_threads)
    else:
        sums = sum_rows(source, layer, pool.task, pool.plan.precision, runtime)
    margin = None if model is ridge else MarginReadout(*solution.readouts[-1][:2])
    is_small = source.rows is not None and n_bytes_of(source.rows.X) <= MAX_KEPT_BYTES
    rows = source.rows if is_small and not settings.layer else None  # A refit could change no node.
    return fit, ReadoutOnly(
        settings,
        pool.task,
        n_seen=int(rows.positions[-1]) + 1 if rows else 0,
        pending=(),
        layer=layer,
        sums=sums,
        ranges=pool.ranges,
        report=report,
        calibration=calibration,
        margin=margin,
        is_exact=network.precision == "float64",
        fitted_score=score,
        new_classes=None,
        background=background,
        pull=model.pull(sums, solution.readouts[-1].coef),
        kept_rows=(Rows.join([rows.without_zero_weights()]),) if rows else (),
        refit=partial(_refit, settings),
    )


def _refit(settings: Settings, task: Task, rows: Rows, runtime: Runtime) -> Learner:
    _, learner = fit_source(
        replace(settings, early_exit=False), task, InMemory(rows), None, True, runtime
    )
    assert learner
    return replace(learner, settings=settings)


def tune(
    pool: Pool, source: Source, validation: Rows | None, runtime: Runtime
) -> tuple[Tuned, TunedRidge | None]:
    """Choose alpha and the nodes. The ridge model, from which dense solvers start, comes second."""
    if pool.draw and pool.draw.recipe.family.is_sparse:
        return TunedSparse(pool, source, validation, runtime), None
    problem, is_student = make_problem(pool, source, validation, runtime), pool.plan.n_draws > 1
    ridge = (TunedStudent if is_student else TunedRidge)(pool, problem, runtime)
    if is_student and not ridge.folds:
        ridge = TunedRidge(pool, problem, runtime)
    if pool.plan.loss == "squared_error" or not ridge.folds:
        return ridge, ridge
    margin = TunedMargin(ridge, source)
    # A student is the steadier of the two, so the other must win clearly.
    keeps_ridge = pool.may_keep_ridge and ridge.beats(margin, n_errors=-2 if is_student else 0)
    return (ridge if keeps_ridge else margin), ridge


def _scores_of(
    model: Tuned, ridge: TunedRidge | None, calibration: Calibration | None, validation: Rows | None
) -> tuple[OnDemand[Scores], OnDemand[float | None], OnDemand[tuple[Rows, Array] | None]]:
    """The search's scores, that of its choice, and a regression's held-out rows and outputs."""

    def find_residuals() -> tuple[Rows, Array] | None:
        if model.task.has_signs or not (held_out := model.held_out(model.size)):
            return None
        rows = Rows.join(model.held_rows)
        return rows[np.flatnonzero(are_originals(rows))], held_out.outputs

    def find_score() -> float | None:
        held_out = model.held_out(model.size)
        return held_out and held_out.shifted(calibration).score(model.task)

    # Scoring can wait only if nothing else needs the folds, and they are not the caller's X_val.
    if ridge and not calibration and model.plan.is_settled and validation is None:
        size = ridge.problem.ridge.n_bytes
        scores = OnDemand(lambda: model.scores, size)
        return scores, OnDemand(find_score, size), OnDemand(find_residuals, size)
    scores = OnDemand.known(model.scores)
    return scores, OnDemand.known(find_score()), OnDemand.known(find_residuals())


def _rows_to_examine(source: Source, validation: Rows | None, pool: Pool) -> Matrix | None:
    """Some held-out rows. They are shuffled, so that a caller may take only the first few."""
    if source.rows and stays_sparse(pool.settings, source):
        return source.rows.X  # A sample would miss most of the rare columns.
    parts = [validation] if validation else source.held_out(pool.task)
    parts = parts or ([source.rows] if source.rows else [])
    if not sum(map(len, parts)):
        return None
    rows = Rows.join([part.at_most(N_EXAMINED_ROWS) for part in parts])
    return rows.X[np.argsort(rows.keys(second=True))]
