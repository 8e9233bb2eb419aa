"""Convolution filters drawn from the data: whitened patches of the sample's images."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from srelm._method.families.base import round_weights
from srelm._model.network import Convolution
from srelm._typing import Array

N_PATCHES = 8_000


@dataclass(frozen=True)
class Geometry:
    image_shape: tuple[int, int, int]
    size: int
    window: int
    stride: int

    @classmethod
    def of(cls, image_shape: tuple[int, int, int]) -> Self:
        """Small filters, pooled in half-overlapping windows to a grid of about 5 by 5."""
        height, width, _ = image_shape
        side = min(height, width)
        size = min(side, 3 if side < 16 else 5 if side < 64 else 7)
        room = side - size + 1
        stride = round(((height - size + 1) * (width - size + 1)) ** 0.5 / 6)
        stride = max(1, min(stride, room))
        return cls(image_shape, size, min(2 * stride, room), stride)

    @property
    def n_windows(self) -> int:
        reach = self.size + self.window - 1
        rows, columns = ((side - reach) // self.stride + 1 for side in self.image_shape[:2])
        return rows * columns


def draw_filters(
    geometry: Geometry, pixels: Array, n_filters: int, rounded: bool, rng: np.random.Generator
) -> Convolution:
    """Filters that each respond to one patch of `pixels`, an array of scaled, flattened images."""
    size, channels = geometry.size, geometry.image_shape[2]
    images = pixels.reshape(-1, *geometry.image_shape)
    windows = sliding_window_view(images, (size, size, channels), axis=(1, 2, 3))
    places = tuple(rng.integers(length, size=N_PATCHES) for length in windows.shape[:4])
    patches = windows[places].reshape(N_PATCHES, -1).astype(float)

    mean = patches.mean(axis=0)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(patches.T)))
    # Damped, so that directions that hold only noise are not blown up.
    whitening = axes / np.sqrt(variances + 0.1 * variances.mean() + 1e-30) @ axes.T
    white = (patches - mean) @ whitening
    directions = _spread_out(white, n_filters, rng)

    filters = directions @ whitening
    stored = round_weights(filters) if rounded else filters.astype(np.float32)
    bias = -(stored @ mean)
    shape = (n_filters, size, size, channels)
    return Convolution(
        geometry.image_shape, stored.reshape(shape), bias, geometry.window, geometry.stride
    )


def _spread_out(white: Array, count: int, rng: np.random.Generator) -> Array:
    """Unit vectors of patches with contrast, each unlike those before it, as in k-means++."""
    lengths = np.linalg.norm(white, axis=1, keepdims=True)
    # The jitter gives blank images directions to choose from.
    units = white + 1e-3 * (lengths.mean() or 1) * rng.standard_normal(white.shape)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    novelty = np.ones(len(units))
    chosen = np.empty((count, white.shape[1]))
    for direction in chosen:
        odds = lengths[:, 0] ** 2 * novelty + 1e-30
        direction[:] = units[rng.choice(len(units), p=odds / odds.sum())]
        novelty = np.minimum(novelty, np.maximum(1 - units @ direction, 0))
    return chosen
