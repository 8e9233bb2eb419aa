"""How much each input moves the outputs: the root mean square of its gradient, times its spread.

For a linear model that is the size of the standardised coefficient. The gradients are taken between
rows: at the rows themselves, the outputs for classes that lie well apart are flat.
"""

import numpy as np
from scipy import sparse

from srelm._compute.on_demand import OnDemand
from srelm._compute.threads import spans
from srelm._data.rows import Matrix, dense, n_bytes_of
from srelm._data.task import Task
from srelm._network import Layer, Network, Stage
from srelm._network.time_scales import filter_importances
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

# More rows give steadier importances. This many multiply-adds take NumPy about a tenth of a second.
MAX_PRODUCTS, MIN_ROWS, MAX_ROWS = 2e8, 64, 2_000
CHUNK_VALUES, MAX_CHUNK_VALUES = 2**16, 2**18


def importances_of(network: Network, task: Task, X: Matrix) -> OnDemand[Array | None]:
    """The last exit's importances, from the first rows of X. They sum to 1, unless all are 0."""
    if network.layer.is_wide_and_plain:
        return OnDemand.known(_of_plain_columns(network, task, sparse.csr_array(X, dtype=float)))
    if shape := network.layer.signal_shape:
        by_channel = filter_importances(network, _relative_coef(network, task)).sum(axis=1)
        return OnDemand.known(by_channel.repeat(shape[1]) / shape[1])
    X = X[: int(np.clip(MAX_PRODUCTS / network.layer.multiply_adds, MIN_ROWS, MAX_ROWS))].copy()
    return OnDemand(lambda: _importances(network.without_early_exits(), task, X), n_bytes_of(X))


def gradients(layer: Layer, X: Matrix, by_node: Array) -> Array:
    """The gradient of sum(by_node * H) by each column of X, in its scaled units if it has any."""
    result, in_blocks = np.zeros(X.shape), by_node[:, np.argsort(layer.places)]
    for block, upstream in zip(layer.blocks, np.hsplit(in_blocks, layer.starts[1:-1]), strict=True):
        origins = block.stages[0].origins if block.stages else None
        first, columns = (0, slice(None)) if origins is None else (1, origins)
        for depth in reversed(range(first, len(block.parts))):
            upstream = block.parts[depth].backward(_after(block.stages[:depth], X), upstream)
        result[:, columns] += upstream
    return result


def _importances(network: Network, task: Task, X: Matrix) -> Array:
    layer, coef = network.layer, _relative_coef(network, task)
    # For random signs s, the mean of (s . g)^2 is ||g||^2: one sum stands in for all outputs.
    rng, n_rows = np.random.default_rng(0), X.shape[0]
    signs = rng.choice([-1.0, 1.0], (n_rows, len(coef)))
    partners, shares = rng.permutation(n_rows), rng.random((n_rows, 1))
    squares, moments = np.zeros(X.shape[1]), np.zeros((2, X.shape[1]))
    origin = _scaled(layer, X[:1])
    n_at_once = min(max(16, CHUNK_VALUES // X.shape[1]), -(-MAX_CHUNK_VALUES // X.shape[1]))
    for rows in spans(X.shape[0], n_at_once):
        between = shares[rows] * dense(X[rows]) + (1 - shares[rows]) * dense(X[partners[rows]])
        squares += np.square(gradients(layer, between, signs[rows] @ coef)).sum(axis=0)
        Z = _scaled(layer, X[rows]) - origin
        moments += np.array([Z.sum(axis=0), np.square(Z).sum(axis=0)]) / X.shape[0]
    values = np.sqrt(squares) * np.sqrt(np.maximum(moments[1] - moments[0] ** 2, 0))
    return values / (values.sum() or 1)


def _of_plain_columns(network: Network, task: Task, X: Matrix) -> Array:
    """The gradient is the same for every row, so the rows need never be dense."""
    lengths = np.linalg.norm(_relative_coef(network, task), axis=0)
    slopes = gradients(network.layer, dense(X[:1]), lengths[None])[0]
    variances = X.power(2).mean(axis=0) - X.mean(axis=0) ** 2
    values = np.abs(slopes) * np.sqrt(np.maximum(variances, 0))
    return values / (values.sum() or 1)


def _relative_coef(network: Network, task: Task) -> Array:
    coef = network.exits[-1].coef
    coef = coef if task.units is None else coef / task.units[:, None]
    return coef / (np.abs(coef).max() or 1)


def _scaled(layer: Layer, X: Matrix) -> Array:
    Z = dense(X)
    for stages, _ in layer.groups():
        if stages and stages[0].origins is not None:
            Z[:, stages[0].origins] = _after(stages[:1], X)
    return Z


def _after(stages: tuple[Stage, ...], X: Matrix) -> Array:
    return hidden_outputs(Layer.identity(stages), X, "float64", 1) if stages else dense(X)
