"""A linear model of wide sparse rows, such as words. Its Gram matrix would dwarf the rows.

So the readout is found by dual coordinate descent, whose time follows the stored values. The
intercept is the weight of a constant column, and is penalised a little with the others.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from srelm._compute.runtime import Runtime
from srelm._compute.threads import for_each
from srelm._core.dual import sweep
from srelm._core.sensitivity import sensitivities
from srelm._data.rows import Matrix, Rows, is_wide_and_sparse, split
from srelm._data.sources import Source
from srelm._data.task import Task
from srelm._fit.calibration import HeldOut
from srelm._fit.on_demand import OnDemand
from srelm._fit.plan import Plan
from srelm._fit.settings import Settings
from srelm._fit.tuning.search import ALPHA_STEP, Scores, best_alpha
from srelm._fit.tuning.tuned import Solution, Tuned
from srelm._network import ColumnNodes, Layer
from srelm._solvers.line_search import line_search
from srelm._solvers.ridge import Readout
from srelm._typing import Array

NOISE_RATIO = 0.5  # where the search starts. For rows of length 1 it is the SVM's usual C = 1.
ALPHA_RANGE = (1e-2, 1e3)  # of that. Below it, descent is slow and has all but stopped moving.
# The share of all that has been gained, under which a sweep is the last. Held-out accuracy on
# banking77 is then that of liblinear's solution.
TOLERANCE, MAX_SWEEPS = 1e-4, 300
MAX_PEAK_RATIO = 4  # A column is scaled down until its largest value is this many typical ones'.


def suits(settings: Settings, source: Source) -> bool:
    """Whoever asks for other nodes, or for the exact ridge solution, gets that instead."""
    asks_for_nodes = settings.layer or settings.activation or settings.n_hidden
    asks_for_more = settings.image_shape or settings.early_exit or settings.precision
    asks_for_ridge = settings.alphas and settings.loss != "squared_hinge"
    is_open = settings.hidden in (None, "identity") and settings.loss != "log_loss"
    is_at_hand = source.can_reread and source.rows is not None and is_wide_and_sparse(source.rows.X)
    return is_at_hand and is_open and not (asks_for_nodes or asks_for_more or asks_for_ridge)


class _Descent:
    """Some rows' problem. Each solve starts from the last."""

    def __init__(self, rows: Rows, task: Task, constant: float, is_hinge: bool, seed: int) -> None:
        weights = task.weigh(rows.y, rows.weights)
        rows, self._weights = rows[np.flatnonzero(weights)], weights[weights > 0]
        X = sparse.hstack([rows.X, np.full((len(rows), 1), constant)], format="csr")
        self._X = X.data, X.indices.astype(np.int64), X.indptr.astype(np.int64)
        self._Y, self._constant, self._is_hinge = task.targets(rows.y), constant, is_hinge
        is_centred = constant and not is_hinge
        self._means = np.average(self._Y, 0, self._weights) * bool(is_centred)
        self._Y = (self._Y - self._means) / task.spread
        self._spread, self._rng = task.spread, np.random.default_rng(seed)
        self._duals, self._W = np.zeros_like(self._Y), np.zeros((X.shape[1], task.n_outputs))
        self._gained = 0.0

    def solve(self, alpha: float) -> Readout:
        for _ in range(MAX_SWEEPS):
            order, ridges = self._rng.permutation(len(self._Y)), alpha / self._weights
            gain = sweep(*self._X, order, self._Y, ridges, self._is_hinge, self._duals, self._W)
            self._gained += gain
            if gain <= TOLERANCE * self._gained:
                break
        W = self._W * self._spread
        return Readout(W[:-1].T, self._means + self._constant * W[-1], alpha)


class TunedSparse(Tuned):
    """Its nodes are the columns, ranked by eq. 13. All are kept, unless `n_keep` is given."""

    def __init__(
        self, settings: Settings, task: Task, rows: Rows, validation: Rows | None, runtime: Runtime
    ) -> None:
        X = sparse.csr_array(rows.X, dtype=float, copy=True)
        X.sum_duplicates()
        self._gains = _gains(X) if settings.scale else np.ones(X.shape[1])
        self._rows = rows = replace(rows, X=_scaled(X, self._gains))
        mean_square = float(np.square(rows.X.data).sum() / len(rows)) or 1.0
        self._constant = mean_square**0.5 * settings.fit_intercept
        self.plan, self.task = _plan(settings, task, X.shape[1]), task
        self._seed, self._n_threads = settings.seed, runtime.n_threads

        weights = task.weigh(rows.y, rows.weights)
        if validation is not None:
            pairs = [(rows, replace(validation, X=_scaled(validation.X, self._gains)))]
        else:
            pairs = [
                (rows[np.delete(np.arange(len(rows)), held)], rows[held])
                for held in split(rows, task)
                if 0 < np.count_nonzero(weights[held]) < np.count_nonzero(weights)
            ]
        self._folds = [(rest, held, self._descent(rest)) for rest, held in pairs]
        self._tried: dict[float, HeldOut] = {}
        start = NOISE_RATIO * mean_square * weights[weights > 0].mean()
        with runtime.progress("Choosing alpha", "alphas"):
            self._alpha = self._search(start) if pairs else max(settings.alphas or [start])

    @property
    def alpha(self) -> float:
        return self._alpha

    @property
    def size(self) -> int:
        return self.plan.n_keep or self.plan.n_hidden

    @property
    def scores(self) -> Scores:
        alphas, curve = self.plan.alphas or sorted(self._tried), np.full(self.size, np.nan)
        surface = np.array([[self._score(alpha) if self._folds else np.nan] for alpha in alphas])
        curve[-1] = self._score(self._alpha) if self._folds else np.nan
        return Scores(np.array(alphas), np.array([self.size]), surface.reshape(-1, 1), curve)

    def held_out(self, size: int) -> HeldOut | None:
        return self._tried.get(self._alpha)

    def first_nodes(self, size: int) -> Layer:
        return self._layer(np.arange(size))

    def solve(self, sizes: Sequence[int]) -> Solution:
        readout, order, all_sensitivities = self._prune(self._rows, self._descent(self._rows))
        kept = order[: self.size]
        ranked = OnDemand.known(all_sensitivities if self.plan.ranking else None)
        return Solution(self._layer(kept), [readout], _magnitudes(self._rows)[kept], order, ranked)

    def _search(self, start: float) -> float:
        if alphas := self.plan.alphas:
            return alphas[best_alpha(alphas, np.array([self._score(alpha) for alpha in alphas]))]
        return line_search(self._error, start, ALPHA_STEP, *np.multiply(start, ALPHA_RANGE))

    def _prune(
        self, rows: Rows, descent: _Descent, alpha: float | None = None
    ) -> tuple[Readout, Array, Array]:
        """The readout of the kept columns, the order of all, and their sensitivities."""
        readout = descent.solve(alpha or self._alpha)
        values = sensitivities(_magnitudes(rows), np.ascontiguousarray(readout.coef))
        order = np.argsort(-values, kind="stable") if self.plan.ranking else np.arange(len(values))
        if self.size == len(order):
            return readout._replace(coef=readout.coef[:, order]), order, values
        fewer = replace(rows, X=rows.X[:, order[: self.size]])
        return self._descent(fewer).solve(readout.alpha), order, values

    def _outputs(self, alpha: float) -> HeldOut:
        parts: dict[int, tuple[Array, ...]] = {}

        def work(index: int) -> None:
            rest, held, descent = self._folds[index]
            (coef, intercept, _), order, _ = self._prune(rest, descent, alpha)
            outputs = held.X[:, order[: self.size]] @ coef.T + intercept
            parts[index] = outputs, self.task.targets(held.y), self.task.weigh(held.y, held.weights)

        if alpha not in self._tried:
            for_each(work, range(len(self._folds)), self._n_threads)
            columns = zip(*(parts[index] for index in sorted(parts)), strict=True)
            self._tried[alpha] = HeldOut(*map(np.concatenate, columns))
        return self._tried[alpha]

    def _error(self, alpha: float) -> float:
        """Small outputs raise the loss, but change no class. Calibration discounts their size."""
        if self.task.kind == "regression":
            return self._mean_loss(alpha)
        held_out = self._outputs(alpha)
        return held_out.log_loss(self.task, held_out.calibrate(self.task, shift=False))

    def _mean_loss(self, alpha: float) -> float:
        outputs, Y, weights = self._outputs(alpha)
        errors = np.maximum(1 - Y * outputs, 0) if self._is_hinge else Y - outputs
        return float(np.average(np.square(errors).mean(axis=1), weights=weights))

    def _score(self, alpha: float) -> float:
        if self.plan.scoring != "accuracy":
            return -self._mean_loss(alpha)
        return self._outputs(alpha).score(self.task) or 0.0

    @property
    def _is_hinge(self) -> bool:
        return self.plan.loss == "squared_hinge"

    def _descent(self, rows: Rows) -> _Descent:
        return _Descent(rows, self.task, self._constant, self._is_hinge, self._seed)

    def _layer(self, columns: Array) -> Layer:
        return Layer.of(
            replace(ColumnNodes.identity(len(self._gains)), gain=self._gains).take(columns)
        )


def _plan(settings: Settings, task: Task, n_features: int) -> Plan:
    is_plain = task.kind == "regression" or settings.scoring == "squared_error"
    loss = settings.loss or ("squared_error" if is_plain else "squared_hinge")
    if settings.n_keep and settings.n_keep > n_features:
        raise ValueError(f"n_keep={settings.n_keep} is more than the pool of {n_features} nodes.")
    return Plan(
        hidden="identity",
        activation="identity",
        n_hidden=n_features,
        scaling="none",
        width=1.0,
        precision="float64",
        fit_intercept=settings.fit_intercept,
        alphas=settings.alphas,
        noise_ratio=NOISE_RATIO,
        ranking=settings.ranking and "sensitivity",
        n_keep=settings.n_keep,
        scoring=settings.scoring or loss,
        tol=0.0,
        relative_tol=0.0,
        loss=loss,
        rounds=0,
        early_exit=False,
        n_copies=0,
    )


def _gains(X: Matrix) -> Array:
    """Words keep their weights. A price beside them would swamp the descent."""
    peaks = abs(X).max(axis=0).toarray().ravel()
    limit = MAX_PEAK_RATIO * np.median(peaks[peaks > 0]) if peaks.any() else 1
    return limit / np.maximum(peaks, limit)


def _scaled(X: Matrix, gains: Array) -> Matrix:
    return sparse.csr_array(sparse.csr_array(X).multiply(gains))


def _magnitudes(rows: Rows) -> Array:
    return rows.weights @ abs(rows.X) / rows.weights.sum()
