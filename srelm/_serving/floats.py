"""Refuse a model that C with floats alone would not serve rightly."""

from dataclasses import replace

import numpy as np

from srelm._model.model import Model
from srelm._network import Scaling, SignalFilters
from srelm._network.signal_filters import MAX_LEVEL
from srelm._serving.engine import Engine
from srelm._typing import Array

ROUNDING = 2.0**-24  # of a float, relative to its size
# That rounding may move an input, or the outputs, by these shares of their spread.
MAX_INPUT_ERROR, MAX_OUTPUT_ERROR = 5e-4, 2e-3
LARGEST = 1e30  # of any value or factor, so that a float has room for their sums
N_ROWS = 64

_OTHERWISE = "or else give no budget, and export it with real='double' or --real double."


def check_floats(model: Model) -> None:
    check_inputs(model)
    network, rng = model.network, np.random.default_rng(0)
    readouts = [array for each in network.exits for array in (each.coef, each.intercept)]
    sizes = [float(np.abs(array).max()) for array in readouts]
    is_sound = network.layer.fits_float32 and max(sizes) < LARGEST
    is_sound &= not 0 < max(sizes[::2]) < 1 / LARGEST
    if is_sound and model.ranges and not network.layer.is_wide_and_plain:
        network = network.without_early_exits()
        low, high = model.ranges.ends
        X = rng.uniform(low, high, (N_ROWS, network.n_features))
        single, double = (
            Engine(replace(network, precision=precision), 1).map(np.asarray, X)
            for precision in ("float32", "float64")
        )
        errors = np.sqrt(np.square(single - double).mean(axis=0)) + ROUNDING * np.abs(double).max(0)
        spreads = double.std(axis=0) if model.head.needs_float64 else max(1, double.std())
        is_sound = bool(((errors <= MAX_OUTPUT_ERROR * spreads) | (spreads == 0)).all())
    if not is_sound:
        raise ValueError(
            "A float is too coarse for this model's outputs. Fit it to targets less their usual "
            f"value, in moderate units, or with a larger alpha; {_OTHERWISE}"
        )


def check_inputs(model: Model) -> None:
    errors = np.zeros(model.network.n_features)
    for stages, _ in model.network.layer.pruned().groups():
        places, own = _input_errors(model, stages[0] if stages else None)
        errors[places] = np.maximum(errors[places], own)
    if errors.max() > MAX_INPUT_ERROR:
        name = model.name_input(int(errors.argmax()))
        raise ValueError(
            f"A float cannot tell the values of {name} apart: they are too large beside their "
            f"spread. Fit the model without them, or less an origin such as the first; {_OTHERWISE}"
        )


def _input_errors(model: Model, stage: object) -> tuple[Array, Array]:
    """Some inputs, and how far rounding moves each, as a share of its spread."""
    every = np.arange(model.network.n_features)
    if isinstance(stage, SignalFilters):
        errors = _moved(stage.offset, stage.scale[0] / MAX_LEVEL)
        return every, errors.repeat(stage.signal_shape[1])
    if isinstance(stage, Scaling) and stage.offset.any():
        return stage.columns, _moved(stage.offset, stage.scale)
    if model.ranges is None:
        return every, np.zeros(len(every))
    low, high = np.broadcast_to(model.ranges.ends, (2, len(every)))
    scale = np.divide(4, high - low, out=np.zeros(len(every)), where=high - low > 1e-300)
    return every, _moved(low / 2 + high / 2, scale) * model.network.layer.reads


def _moved(centre: Array, scale: Array) -> Array:
    is_held = (scale < LARGEST) & (scale > 1 / LARGEST)
    return np.where(is_held, ROUNDING * np.abs(centre) * scale, scale > 0)
