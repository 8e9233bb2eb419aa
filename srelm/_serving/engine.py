"""Run layers and networks. NumPy stands in here until the C kernels land."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from srelm._model.network import Array, Layer, Network
from srelm._serving.rows import check_rows, to_matrix
from srelm._threads import spans

_ACTIVATIONS: dict[str, Any] = {
    "identity": lambda a: a,
    "relu": lambda a: np.maximum(a, 0),
    "sigmoid": lambda a: 0.5 + 0.5 * np.tanh(a / 2),
    "tanh": np.tanh,
    "cosine": np.cos,
    "rbf": lambda a: np.exp(np.minimum(a, 0)),
}


def kernel_name() -> str:
    return "numpy"


def byte_gram_available() -> bool:
    return False


class Projector:
    def __init__(self, layer: Layer, precision: str) -> None:
        self.layer, self.precision = layer, precision
        self._weights = None if layer.weights is None else layer.weights.T.astype(float)

    def __call__(self, X: Any, out: Array | None = None) -> Array:
        layer = self.layer
        X = check_rows(X, layer)
        if out is None:
            out = np.empty((X.shape[0], layer.n_nodes), self.precision)
        for span in spans(X.shape[0], 256):
            U = to_matrix(X[span]).astype(float)
            if not np.isfinite(U).all():
                raise ValueError("X holds NaN or infinity.")
            if layer.scaling:
                U = (U - layer.scaling.offset) * layer.scaling.scale
                U = np.where(layer.scaling.squashed, np.arcsinh(U), U)
            if c := layer.convolution:
                size = c.filters.shape[1]
                U = sliding_window_view(U.reshape(-1, *c.image_shape), (size, size), (1, 2))
                U = np.tensordot(U, c.filters.astype(float), ((4, 5, 3), (1, 2, 3)))
                U = sliding_window_view(np.maximum(U + c.bias, 0), (c.pool, c.pool), (1, 2))
                U = np.sqrt(U[:, :: c.stride, :: c.stride].mean(axis=(4, 5))).reshape(len(U), -1)
            A = U[:, layer.columns] if self._weights is None else U @ self._weights
            A = layer.gain * A + layer.bias
            if layer.metric is not None:
                A -= (U**2 @ layer.metric)[:, None]
            out[span] = _ACTIVATIONS[layer.activation](A)
        return out


class Engine:
    def __init__(self, network: Network) -> None:
        self._network, self._projector = network, Projector(network.layer, "float64")

    def map(self, finish: Callable[[Array], Array], X: Any, n_threads: int) -> Array:
        return finish(self._projector(X) @ self._network.coef.T + self._network.intercept)
