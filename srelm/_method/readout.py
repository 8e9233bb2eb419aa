"""From a solution of the ridge problem to the network that is served."""

import warnings

import numpy as np
from scipy.linalg import LinAlgWarning

from srelm._core.sensitivity import sensitivities
from srelm._method.calibration import Calibration
from srelm._method.ridge import Ridge
from srelm._model.network import Layer, Network
from srelm._statistics.task import Task
from srelm._typing import Array

# Serving moves to float64 where float32's rounding would pass this share of the targets' spread.
SERVING_TOLERANCE = {"classification": 2e-3, "multilabel": 2e-3, "regression": 1e-4}
# A node's relative error in float32: the activations' 4 eps, and three times that for its sum.
NODE_ROUNDING = 16 * float(np.finfo(np.float32).eps)


def ridge_network(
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
    magnitudes = ridge.mean_magnitudes[nodes]
    return make_network(layer.take(nodes), coef, intercept, magnitudes, task, calibration)


def make_network(
    layer: Layer,
    coef: Array,
    intercept: Array,
    mean_magnitudes: Array,
    task: Task,
    calibration: Calibration | None,
) -> Network:
    """The network with this readout, in the targets' own units and in the precision it needs."""
    # Nodes are rounded independently, so the outputs' error is the 2-norm of eq. 13's terms.
    rounding = NODE_ROUNDING * np.hypot.reduce(sensitivities(mean_magnitudes, coef))
    # For a linear model, float64 costs no more.
    exact = layer.is_linear or rounding > SERVING_TOLERANCE[task.kind] * task.spread
    if task.units is not None:
        coef, intercept = coef * task.units[:, None], intercept * task.units
    if calibration:
        intercept = intercept + calibration.offsets
    coef = np.ascontiguousarray(coef)
    return Network.of(layer, coef, intercept, "float64" if exact else "float32")
