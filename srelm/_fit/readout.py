"""From solved readouts to the network that is served."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import groupby, pairwise

import numpy as np

from srelm._core.sensitivity import sensitivities
from srelm._data.rows import Matrix
from srelm._data.task import Task
from srelm._fit.calibration import Calibration
from srelm._fit.early_exit import Stop
from srelm._fit.tuning.tuned import Solution
from srelm._network import ColumnNodes, Exit, Layer, Network, Scaling
from srelm._network.exits import in_byte_steps
from srelm._serving.engine import Engine
from srelm._solvers.ridge import Readout
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

# Serving moves to float64 where float32's rounding would pass this share of the targets' spread.
SIGN_TOLERANCE, QUANTITY_TOLERANCE = 2e-3, 1e-4
# A node's relative error in float32: the activations' 4 eps, and three times that for its sum.
NODE_ROUNDING = 16 * float(np.finfo(np.float32).eps)
N_VERIFIED_ROWS = 128


def make_network(
    layer: Layer,
    readout: Readout,
    mean_magnitudes: Array,
    task: Task,
    calibration: Calibration | None,
    rounds_readout: bool = False,
) -> Network:
    """The network of one exit, in the targets' own units and in the precision that it needs."""
    coef, intercept, _ = readout
    coef = in_byte_steps(coef) if rounds_readout else coef
    # Nodes are rounded independently, so the outputs' error is the 2-norm of eq. 13's terms.
    rounding = NODE_ROUNDING * np.hypot.reduce(sensitivities(mean_magnitudes, coef))
    # For a linear model, float64 costs no more.
    exact = layer.is_linear or rounding > _tolerance(task) * task.spread
    if task.units is not None:
        coef, intercept = coef * task.units[:, None], intercept * task.units
    if calibration:
        intercept = intercept + calibration.offsets
    coef = np.ascontiguousarray(coef)
    return Network.of(layer.pruned(), coef, intercept, "float64" if exact else "float32")


def verified(network: Network, X: Matrix, task: Task, precision: str) -> Network:
    """Run some rows through the engine, and move to float64 if it disagrees with the fit.

    `make_network` predicts the rounding in the readout, but not cancellation inside a node.
    """
    if network.precision == "float64":
        return network
    X, last = X[:N_VERIFIED_ROWS], network.without_early_exits()
    (readout,) = last.exits
    own = hidden_outputs(last.layer, X, precision, 1) @ readout.coef.T + readout.intercept
    errors = (Engine(last, 1).map(np.asarray, X) - own) / task.spread
    errors = errors if task.units is None else errors / task.units
    agrees = np.sqrt(np.mean(np.square(errors))) <= _tolerance(task)
    return network if agrees else replace(network, precision="float64")


def solve_stops(stops: Sequence[Stop]) -> tuple[Network, Solution]:
    """The network with these exits, and the solution of the last one's model.

    Early readouts are scaled so that the last exit's sharpness calibrates them all.
    """
    layers: list[Layer] = []
    exits, precisions = [], []
    for model, group in groupby(stops, lambda stop: stop.model):
        own = list(group)
        sizes, first_node = [stop.size for stop in own], sum(layer.n_nodes for layer in layers)
        solution = model.solve(sizes)
        layers.append(solution.layer.in_turn([np.arange(*ends) for ends in pairwise([0, *sizes])]))
        for stop, readout in zip(own, solution.readouts, strict=True):
            nodes = np.arange(stop.size)
            magnitudes = solution.mean_magnitudes[nodes]
            alone = make_network(
                solution.layer.select(nodes), readout, magnitudes, model.task, stop.calibration
            )
            factor = float(stop.calibration.sharpness[0] / stops[-1].calibration.sharpness[0])
            exits.append(
                replace(_scaled(alone.exits[0], factor, stop.threshold), first_node=first_node)
            )
            precisions.append(alone.precision)
    precision = "float64" if "float64" in precisions else "float32"
    return Network(Layer.join(layers).pruned(), tuple(exits), precision), solution


def _tolerance(task: Task) -> float:
    return SIGN_TOLERANCE if task.has_signs else QUANTITY_TOLERANCE


def _scaled(way_out: Exit, factor: float, threshold: float | None) -> Exit:
    scaled = None if threshold is None else factor * threshold
    return Exit(factor * way_out.coef, factor * way_out.intercept, threshold=scaled)


def linear_map(network: Network) -> tuple[Array, Array]:
    """The weights and biases by input, of a network whose one exit reads a linear layer."""
    coef, intercept = np.zeros((network.n_outputs, network.n_features)), network.exits[0].intercept
    for index, block in enumerate(network.layer.blocks):
        nodes, by_node = block.nodes, network.readouts(index)[0]
        assert isinstance(nodes, ColumnNodes)
        columns, gain, bias = nodes.columns, nodes.gain, nodes.bias
        for stage in reversed(block.stages):
            assert isinstance(stage, Scaling)
            gain = gain * stage.scale[columns]
            columns, bias = stage.columns[columns], bias - gain * stage.offset[columns]
        np.add.at(coef.T, columns, (by_node * gain).T)
        intercept = intercept + by_node @ bias
    return coef, intercept
