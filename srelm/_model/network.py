"""The arrays of a fitted network: all that kernels, model files and ONNX ever see.

A row `x` becomes outputs in five stages, of which the first two are optional::

    z = (x - offset) * scale, then asinh of the squashed columns      Scaling
    u = sqrt(mean_pool(relu(convolve(z) + bias)))                     Convolution
    a = gain * (weights @ u) + bias                                   Layer
    h = activation(a)
    y = coef @ h + intercept                                          Network

Every record checks itself when made, so that no inconsistent one reaches a kernel.
"""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

# "rbf" is exp(min(0, a - metric @ u**2)), which is how exp(-gamma ||u - c||^2) expands.
ACTIVATIONS = ("identity", "relu", "sigmoid", "tanh", "cosine", "rbf")
PRECISIONS = ("float32", "float64")

# AVX2 adds two products of a byte and a weight in a saturating int16: 2 * 255 * 63 just fits.
MAX_INTEGER_WEIGHT = 63


@dataclass(frozen=True, eq=False)
class Scaling:
    """A change of units for each column, done in float64 before any cast to float32."""

    offset: Array  # (n_features,) float64
    scale: Array  # (n_features,) float64
    squashed: Array  # (n_features,) bool: columns with long tails, which then go through asinh

    def __post_init__(self) -> None:
        _check("offset", self.offset, (None,), "float64")
        _check("scale", self.scale, self.offset.shape, "float64")
        _check("squashed", self.squashed, self.offset.shape, "bool")


@dataclass(frozen=True, eq=False)
class Convolution:
    """Square filters slid over an image without padding, then pooled.

    Pixels are in (row, column, channel) order and features in (row, column, filter) order.
    """

    image_shape: tuple[int, int, int]
    filters: Array  # (n_filters, size, size, channels) int8 or float32
    bias: Array  # (n_filters,) float64
    pool: int  # side of the averaged window
    stride: int  # step between windows; only whole windows count

    def __post_init__(self) -> None:
        if len(self.image_shape) != 3:
            raise ValueError(f"image_shape must have three sizes, not {self.image_shape}.")
        _check_counts("image_shape, pool and stride", *self.image_shape, self.pool, self.stride)
        height, width, channels = self.image_shape
        _check("filters", self.filters, (None, None, None, channels), "int8", "float32")
        _check("filter bias", self.bias, self.filters.shape[:1], "float64")
        size = self.filters.shape[1]
        if self.filters.shape[2] != size or size + self.pool - 1 > min(height, width):
            raise ValueError("Filters must be square and, with their pooling, fit the image.")

    @property
    def output_shape(self) -> tuple[int, int, int]:
        n_filters, size = self.filters.shape[:2]
        rows, columns = (
            (side - size + 1 - self.pool) // self.stride + 1 for side in self.image_shape[:2]
        )
        return rows, columns, n_filters


@dataclass(frozen=True, eq=False)
class Layer:
    """Everything from a row to its hidden outputs.

    Exactly one of `weights` and `columns` is set. With `columns`, node j reads the one input
    `u[columns[j]]`. Weights or filters of type int8 make the projection of byte rows exact.
    """

    n_features: int
    activation: str
    gain: Array  # (n_nodes,) float64
    bias: Array  # (n_nodes,) float64
    weights: Array | None = None  # (n_nodes, n_inputs) int8 or float32
    columns: Array | None = None  # (n_nodes,) int64
    metric: Array | None = None  # (n_inputs,) float64, for "rbf" alone
    scaling: Scaling | None = None
    convolution: Convolution | None = None

    def __post_init__(self) -> None:
        _check_counts("n_features", self.n_features)
        if self.activation not in ACTIVATIONS:
            raise ValueError(f"activation must be one of {ACTIVATIONS}, not {self.activation!r}.")
        if self.scaling and len(self.scaling.offset) != self.n_features:
            raise ValueError(f"The scaling does not have {self.n_features} columns.")
        if self.convolution:
            height, width, channels = self.convolution.image_shape
            if height * width * channels != self.n_features:
                raise ValueError(f"image_shape does not have {self.n_features} values.")
        _check("gain", self.gain, (None,), "float64")
        _check("bias", self.bias, (self.n_nodes,), "float64")
        if self.columns is None:
            _check("weights", self.weights, (self.n_nodes, self.n_inputs), "int8", "float32")
        else:
            _check("columns", self.columns, (self.n_nodes,), "int64")
            inside = self.columns.min() >= 0 and self.columns.max() < self.n_inputs
            if self.weights is not None or not inside:
                raise ValueError("columns must index the inputs, and cannot come with weights.")
        if self.activation == "rbf":
            _check("metric", self.metric, (self.n_inputs,), "float64")
        elif self.metric is not None:
            raise ValueError("Only the rbf activation takes a metric.")

    @property
    def n_nodes(self) -> int:
        return len(self.gain)

    @property
    def n_inputs(self) -> int:
        """The length of `u`."""
        if self.convolution is None:
            return self.n_features
        rows, columns, n_filters = self.convolution.output_shape
        return rows * columns * n_filters

    def take(self, nodes: Array) -> Self:
        """The layer of just these nodes, in this order."""
        return replace(
            self,
            gain=self.gain[nodes],
            bias=self.bias[nodes],
            weights=None if self.weights is None else self.weights[nodes],
            columns=None if self.columns is None else self.columns[nodes],
        )


@dataclass(frozen=True, eq=False)
class Network:
    """A hidden layer and its readout."""

    layer: Layer
    coef: Array  # (n_outputs, n_nodes) float64
    intercept: Array  # (n_outputs,) float64
    # The arithmetic of inference: float64 where the readout would magnify float32's rounding.
    precision: str = "float32"

    def __post_init__(self) -> None:
        _check("coef", self.coef, (None, self.layer.n_nodes), "float64")
        _check("intercept", self.intercept, self.coef.shape[:1], "float64")
        if self.precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {PRECISIONS}, not {self.precision!r}.")


def _check_counts(name: str, *values: object) -> None:
    if not all(type(value) is int and 0 < value < 2**31 for value in values):
        raise ValueError(f"{name} must be positive 32-bit integers, not {values}.")


def _check(name: str, array: object, shape: tuple[int | None, ...], *dtypes: str) -> None:
    """Require a finite, non-empty array of this shape, in which None is any length."""
    if not isinstance(array, np.ndarray) or array.dtype not in dtypes:
        raise ValueError(f"{name} must be an array of {' or '.join(dtypes)}.")
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not fits or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}, but needs {shape}.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity.")
    if array.dtype == "int8" and max(-int(array.min()), int(array.max())) > MAX_INTEGER_WEIGHT:
        raise ValueError(f"Integer {name} must lie within +-{MAX_INTEGER_WEIGHT}.")
