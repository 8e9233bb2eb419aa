"""Turn outputs into probabilities: the softmax of `sharpness * (outputs + offsets)`.

The offsets go into the network's intercept, so the most probable class is always the one that is
predicted. They undo the ridge's pull towards the common classes, and are zero unless that matters.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from srelm._data.task import Task
from srelm._fit.acceptance import fit_acceptance
from srelm._model.acceptance import Acceptance
from srelm._model.inputs import InputKind
from srelm._typing import Array

CLEAR_GAIN = 0.04  # the share of the log loss that offsets must save
LOG_SHARPNESS = (-5, 15)  # from all but equal probabilities to all but 0 and 1
MAX_EVALUATIONS = 60  # of the loss. Later ones only move the biases of all but separable classes.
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


class HeldOut(NamedTuple):
    """A model's outputs on rows that it has not seen."""

    outputs: Array  # (n_rows, n_outputs)
    Y: Array  # (n_rows, n_outputs)
    weights: Array  # (n_rows,)

    def shifted(self, calibration: Calibration | None) -> "HeldOut":
        return self._replace(outputs=self.outputs + calibration.offsets) if calibration else self

    def score(self, task: Task) -> float | None:
        return task.score(*self)

    def calibrate(self, task: Task, shift: bool) -> Calibration:
        """Fit the sharpness; and offsets too, if they may `shift` the outputs."""
        outputs, Y, weights = self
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
        """These outputs have its offsets already."""
        acceptance = fit_acceptance(*self, calibration.sharpness, task, kind)
        return replace(calibration, acceptance=acceptance)

    def log_loss(self, task: Task, calibration: Calibration) -> float:
        logits = self.shifted(calibration).outputs * calibration.sharpness
        if task.has_many_classes:
            losses = -log_softmax(logits, axis=1)[self.Y > 0]
        else:
            losses = np.logaddexp(0, -self.Y * logits).sum(axis=1)
        return float(np.average(losses, weights=self.weights))


def _fit_softmax(outputs: Array, truth: Array, weights: Array, shift: bool) -> tuple[float, Array]:
    n_rows, n_classes = truth.shape
    shares = (weights / weights.sum())[:, None]
    # As if one more row had any label at all: without errors, the factor would grow for ever.
    mass = (truth * n_rows + 1 / n_classes) / (n_rows + 1) * shares

    # A bias curves the loss in proportion to its class's share. In these units all curve alike, so
    # the number of steps does not grow with the classes.
    units = np.maximum(mass.sum(axis=0), 1 / n_rows) ** -0.5

    def log_loss(values: Array) -> tuple[float, Array]:
        """Of the factor's logarithm and a bias for each class; with its gradient."""
        scaled = np.exp(values[0]) * outputs
        logs = log_softmax(scaled + units * values[1:], axis=1)
        excess = np.exp(logs) * shares - mass
        return -np.vdot(mass, logs), np.r_[np.vdot(excess, scaled), units * excess.sum(axis=0)]

    def fit(start: Array, reach: float) -> tuple[float, Array]:
        bounds = [LOG_SHARPNESS, *zip(-reach / units, reach / units, strict=True)]
        limit = {"maxfun": MAX_EVALUATIONS}
        found = minimize(log_loss, start, jac=True, bounds=bounds, tol=1e-10, options=limit)
        return found.fun, found.x

    loss, values = fit(np.r_[1.0, np.zeros(n_classes)], reach=0)
    # By chance alone, k free biases lower the total log loss by k / 2. They must gain 2 k.
    needed = max(CLEAR_GAIN * loss, 2 * n_classes / n_rows)
    if shift and loss > needed:
        shifted_loss, shifted = fit(values, reach=MAX_OFFSET)
        if loss - shifted_loss > needed:
            values = shifted
    factor, biases = float(np.exp(values[0])), units * values[1:]
    return factor, (biases - biases.mean()) / factor  # A softmax ignores what all have in common.
