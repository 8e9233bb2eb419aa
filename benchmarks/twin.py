"""A network in plain NumPy: the tests' oracle for the kernels, and a speed baseline."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from srelm._model.network import Array, Convolution, Layer, Network

ACTIVATIONS = {
    "identity": lambda a: a,
    "relu": lambda a: np.maximum(a, 0),
    "sigmoid": lambda a: 0.5 + 0.5 * np.tanh(a / 2),
    "tanh": np.tanh,
    "cosine": np.cos,
    "rbf": lambda a: np.exp(np.minimum(a, 0)),
}


def convolve(convolution: Convolution, Z: Array) -> Array:
    size, pool, stride = convolution.filters.shape[1], convolution.pool, convolution.stride
    patches = sliding_window_view(Z.reshape(-1, *convolution.image_shape), (size, size), (1, 2))
    maps = np.tensordot(patches, convolution.filters.astype(float), ((4, 5, 3), (1, 2, 3)))
    maps = np.maximum(maps + convolution.bias, 0)
    windows = sliding_window_view(maps, (pool, pool), (1, 2))[:, ::stride, ::stride]
    return np.sqrt(windows.mean(axis=(4, 5))).reshape(len(Z), -1)


def hidden(layer: Layer, X: Array) -> Array:
    U = np.asarray(X, dtype=float)
    if layer.scaling:
        U = (U - layer.scaling.offset) * layer.scaling.scale
        U = np.where(layer.scaling.squashed, np.arcsinh(U), U)
    if layer.convolution:
        U = convolve(layer.convolution, U)
    A = U[:, layer.columns] if layer.weights is None else U @ layer.weights.T.astype(float)
    A = layer.gain * A + layer.bias
    if layer.metric is not None:
        A -= (U**2 @ layer.metric)[:, None]
    return ACTIVATIONS[layer.activation](A)


def outputs(network: Network, X: Array) -> Array:
    return hidden(network.layer, X) @ network.coef.T + network.intercept
