"""Turn outputs into probabilities: the softmax of `sharpness * (outputs + offsets)`.

The offsets go into the network's intercept, so the most probable class is always the one that is
predicted. They undo the ridge's pull towards the common classes, and are zero unless that matters.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from srelm._data.splits import N_FOLDS
from srelm._data.task import Task
from srelm._fit.acceptance import TINY, fit_acceptance
from srelm._model.acceptance import Acceptance
from srelm._model.inputs import InputKind
from srelm._typing import Array

CLEAR_GAIN = 0.04  # the share of the log loss that offsets must save
LOG_SHARPNESS = (-5, 15)  # from all but equal probabilities to all but 0 and 1
MAX_EVALUATIONS = 60  # of the loss. Later ones only move the biases of all but separable classes.
# A class with fewer held-out rows shares one offset with the others like it. An offset of its own
# would fit those few rows, and flatter the score. With too few in all, they get none.
MIN_OWN_ROWS, MIN_SHARED_ROWS = 20, 5
N_SHARE_STEPS = 3
MAX_OFFSET = 50  # in logits, where exp(-50) is as good as never


@dataclass(frozen=True, eq=False)
class Calibration:
    sharpness: Array  # (n_outputs,) as `Model.sharpness` describes it
    offsets: Array  # (n_outputs,)
    acceptance: Acceptance | None = None

    @classmethod
    def neutral(cls, n_outputs: int) -> "Calibration":
        return cls(np.ones(n_outputs), np.zeros(n_outputs))

    def with_classes(self, places: Array, n_classes: int) -> "Calibration":
        """The same for these places among more classes, for which no threshold is known."""
        sharpness, offsets = self.sharpness[0], self.offsets
        if len(offsets) == 1:  # The sigmoid of f is the softmax of (-f, f), at half the factor.
            sharpness, offsets = sharpness / 2, offsets * [-1, 1]
        widened = np.zeros(n_classes)
        widened[places] = offsets
        return Calibration(np.full(n_classes, sharpness), widened)

    def held_to_shares(self, outputs: Array, shares: Array, is_new: Array) -> "Calibration":
        """Lower the offsets of new classes, until none is on average likelier than its share.

        No held-out row has calibrated them. `outputs` has a typical row's for each class.
        """
        offsets, wanted = self.offsets, np.maximum(shares, np.exp(-MAX_OFFSET))
        for _ in range(N_SHARE_STEPS):
            found = shares @ softmax((outputs + offsets) * self.sharpness, axis=1)
            offsets = offsets - is_new * np.log(np.maximum(found / wanted, 1)) / self.sharpness
        return replace(self, offsets=offsets)


class HeldOut(NamedTuple):
    """A model's outputs on rows that it has not seen."""

    outputs: Array  # (n_rows, n_outputs)
    Y: Array  # (n_rows, n_outputs)
    weights: Array  # (n_rows,)
    groups: Array  # (n_rows,) equal for rows that are not independent

    def shifted(self, calibration: Calibration | None) -> "HeldOut":
        return self._replace(outputs=self.outputs + calibration.offsets) if calibration else self

    def score(self, task: Task) -> float | None:
        """With a handful of groups, such as blocks of time, R^2 is that within each."""
        outputs, Y, weights, groups = self
        numbers, sizes = np.unique(groups, return_inverse=True, return_counts=True)[1:]
        if not task.has_signs and len(sizes) <= N_FOLDS and sizes.min() >= MIN_OWN_ROWS:
            shares = (numbers == np.arange(len(sizes))[:, None]) * weights
            levels = (shares @ Y / shares.sum(axis=1, keepdims=True).clip(TINY))[numbers]
            if not np.allclose(Y, levels, rtol=1e-12, atol=0):
                outputs, Y = outputs - levels, Y - levels
        return task.score(outputs, Y, weights)

    def calibrate(self, task: Task, shift: bool) -> Calibration:
        """Fit the sharpness; and offsets too, if they may `shift` the outputs."""
        outputs, Y, weights, _ = self
        if task.has_many_classes:
            sharpness, offsets = _fit_softmax(outputs, Y > 0, weights, shift)
            return Calibration(np.full(task.n_columns, sharpness), offsets)
        # A sigmoid of f is the softmax of (0, f).
        fits = [
            _fit_softmax(
                np.column_stack([0 * f, f]), np.column_stack([y < 0, y > 0]), weights, shift
            )
            for f, y in zip(outputs.T, Y.T, strict=True)
        ]
        return Calibration(
            *np.array([(factor, pair[1] - pair[0]) for factor, pair in fits]).T.copy()
        )

    def with_acceptance(self, calibration: Calibration, task: Task, kind: InputKind) -> Calibration:
        """Add thresholds to a calibration. These outputs must already include its offsets."""
        acceptance = fit_acceptance(*self, calibration.sharpness, task, kind)
        return replace(calibration, acceptance=acceptance)

    def losses(self, task: Task, shift: bool) -> Array:
        """Each row's calibrated log loss, or its squared error. Any two models compare by these."""
        if not task.has_signs:
            return np.square((self.Y - self.outputs) / task.spread).sum(axis=1)
        calibration = self.calibrate(task, shift)
        logits = self.shifted(calibration).outputs * calibration.sharpness
        if task.has_many_classes:
            return -log_softmax(logits, axis=1)[self.Y > 0]
        return np.logaddexp(0, -self.Y * logits).sum(axis=1)

    def mean_and_error(self, values: Array) -> tuple[float, float]:
        """Of a value for each row. The standard error allows for groups."""
        shares, numbers = (
            self.weights / self.weights.sum(),
            np.unique(self.groups, return_inverse=True)[1],
        )
        mean = float(shares @ values)
        return mean, float(np.linalg.norm(np.bincount(numbers, shares * (values - mean))))


def _fit_softmax(outputs: Array, truth: Array, weights: Array, shift: bool) -> tuple[float, Array]:
    n_rows, n_classes = truth.shape
    shares = (weights / weights.sum())[:, None]
    # As if one more row had any label at all: without errors, the factor would grow for ever.
    mass = (truth * n_rows + 1 / n_classes) / (n_rows + 1) * shares

    counts = truth.sum(axis=0)
    is_scarce = counts < MIN_OWN_ROWS
    # A column for each free bias says which classes get it.
    basis = np.eye(n_classes)[:, ~is_scarce]
    if counts[is_scarce].sum() >= MIN_SHARED_ROWS:
        basis = np.column_stack([basis, is_scarce])
    elif is_scarce.any() and basis.size:
        basis[is_scarce] = 1 / basis.shape[1]  # They follow the mean of the others.
    # A bias curves the loss in proportion to its class's share. In these units all curve alike, so
    # the number of steps does not grow with the classes.
    units = np.maximum(mass.sum(axis=0) @ basis, 1 / n_rows) ** -0.5
    basis *= units

    def log_loss(values: Array) -> tuple[float, Array]:
        """Of the factor's logarithm and a bias for each class; with its gradient."""
        scaled = np.exp(values[0]) * outputs
        logs = log_softmax(scaled + basis @ values[1:], axis=1)
        excess = np.exp(logs) * shares - mass
        return -np.vdot(mass, logs), np.r_[np.vdot(excess, scaled), excess.sum(axis=0) @ basis]

    def fit(start: Array, reach: float) -> tuple[float, Array]:
        bounds = [LOG_SHARPNESS, *zip(-reach / units, reach / units, strict=True)]
        limit = {"maxfun": MAX_EVALUATIONS}
        found = minimize(log_loss, start, jac=True, bounds=bounds, tol=1e-10, options=limit)
        return found.fun, found.x

    loss, values = fit(np.r_[1.0, np.zeros(len(units))], reach=0)
    # By chance alone, k free biases lower the total log loss by k / 2. They must gain 2 k.
    needed = max(CLEAR_GAIN * loss, 2 * len(units) / n_rows)
    if shift and len(units) > 1 and loss > needed:
        shifted_loss, shifted = fit(values, reach=MAX_OFFSET)
        if loss - shifted_loss > needed:
            values = shifted
    factor, biases = float(np.exp(values[0])), basis @ values[1:]
    return factor, (biases - biases.mean()) / factor  # A softmax ignores what all have in common.
