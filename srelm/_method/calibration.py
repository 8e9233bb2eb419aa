"""Turn outputs into probabilities, by one positive factor fitted on held-out rows.

A factor alone, with no offset, cannot change which class wins.
"""

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax

from srelm._model.network import Array
from srelm._statistics.task import Task


def fit_sharpness(outputs: Array, Y: Array, weights: Array, task: Task) -> Array:
    """The factor for each output, as `Model.sharpness` describes it."""
    if task.kind == "classification" and task.n_columns > 2:
        return np.full(task.n_columns, _fit_softmax(outputs, Y > 0, weights))
    # A sigmoid of f is the softmax of (0, f).
    return np.array(
        [
            _fit_softmax(np.column_stack([0 * f, f]), np.column_stack([y < 0, y > 0]), weights)
            for f, y in zip(outputs.T, Y.T, strict=True)
        ]
    )


def _fit_softmax(logits: Array, truth: Array, weights: Array) -> float:
    # As if one more row had any label at all: without errors, the factor would grow for ever.
    doubt = 1 / (len(truth) + 1)
    mass = (truth * (1 - doubt) + doubt / truth.shape[1]) * (weights / weights.sum())[:, None]

    def log_loss(log_factor: float) -> float:
        return -np.vdot(mass, log_softmax(np.exp(log_factor) * logits, axis=1))

    found = minimize_scalar(log_loss, bounds=(-5, 15), method="bounded", options={"xatol": 1e-3})
    return float(np.exp(found.x))
