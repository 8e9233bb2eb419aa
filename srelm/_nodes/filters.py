"""Convolution filters drawn from the data: whitened patches of the sample's images."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from srelm._network import Convolution, Layer
from srelm._network.convolution import in_quads
from srelm._nodes.family import round_weights
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array

N_PATCHES = 8_000
# Whitening divides by sqrt(variance + damping * the mean variance), so that directions that hold
# only noise are not blown up.
PATCH_DAMPING = 0.1
# Clusters need less whitening than single patches do, since their means hold less noise.
CLUSTER_DAMPING = 0.5
K_MEANS_STEPS = 10
# The least side of an image, and its filters' side. The `frontier` benchmark measures 28 and 5.
FILTER_SIZES = ((64, 7), (16, 5), (0, 3))
N_STRIDES = 6  # of pooling, along a side; one more with padding.
JITTER = 1e-3  # of a patch's length


@dataclass(frozen=True)
class Geometry:
    image_shape: tuple[int, int, int]
    size: int
    window: int
    stride: int
    padding: int

    @classmethod
    def of(cls, image_shape: tuple[int, int, int], padded: bool) -> Self:
        """Small filters, pooled in half-overlapping windows to a grid of about 5 x 5, or 6 x 6.

        Padding lets the filters see the image's edge, which matters where objects fill the frame.
        """
        side = min(image_shape[:2])
        size = min(side, next(size for least, size in FILTER_SIZES if side >= least))
        padding = size // 2 if padded else 0
        down, across = (length + 2 * padding - size + 1 for length in image_shape[:2])
        room = min(down, across)
        stride = max(1, min(round((down * across) ** 0.5 / (N_STRIDES + padded)), room))
        return cls(image_shape, size, min(2 * stride, room), stride, padding)

    @property
    def n_windows(self) -> int:
        return self._windows_along(self.image_shape[0]) * self.n_across

    @property
    def n_across(self) -> int:
        return self._windows_along(self.image_shape[1])

    def _windows_along(self, side: int) -> int:
        return (side + 2 * self.padding - self.size - self.window + 1) // self.stride + 1

    def patches(self, pixels: Array, rng: np.random.Generator) -> Array:
        """Some from anywhere in an array of flattened images."""
        images = pixels.reshape(-1, *self.image_shape)
        shape = (self.size, self.size, self.image_shape[2])
        windows = sliding_window_view(images, shape, axis=(1, 2, 3))
        places = tuple(rng.integers(length, size=N_PATCHES) for length in windows.shape[:4])
        return windows[places].reshape(N_PATCHES, -1).astype(float)

    def stored(self, filters: Array, rounded: bool) -> Array:
        """Flat filters in the shape and type that a convolution holds."""
        filters = filters.reshape(len(filters), self.size, self.size, -1)
        return round_weights(filters, in_quads) if rounded else filters.astype(np.float32)

    def convolution(self, filters: Array, bias: Array) -> Convolution:
        return Convolution(self.image_shape, filters, bias, self.window, self.stride, self.padding)


def draw_patches(
    geometry: Geometry, pixels: Array, n_filters: int, rounded: bool, rng: np.random.Generator
) -> Convolution:
    """Filters that each respond to one patch. They suit a readout that takes many as they are."""
    patches = geometry.patches(pixels, rng)
    white, whitening = _whiten(patches, PATCH_DAMPING)
    filters = geometry.stored(_spread_out(white, n_filters, rng) @ whitening, rounded)
    bias = -(filters.reshape(n_filters, -1) @ patches.mean(axis=0))
    return geometry.convolution(filters, np.rint(bias) if rounded else bias)


def draw_clusters(
    geometry: Geometry, pixels: Array, n_filters: int, rounded: bool, rng: np.random.Generator
) -> Convolution:
    """Filters that each respond to the contrast of a cluster of patches. A few cover them all."""
    patches = geometry.patches(pixels, rng)
    if patches.shape[1] > 1:
        patches -= patches.mean(axis=1, keepdims=True)
    white, whitening = _whiten(patches, CLUSTER_DAMPING)
    directions = _spread_out(white, n_filters, rng)
    for _ in range(K_MEANS_STEPS):  # spherical: each patch pulls on the direction nearest its own
        responses = white @ directions.T
        directions += (responses * (responses == responses.max(axis=1, keepdims=True))).T @ white
        directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    filters = directions @ whitening
    if patches.shape[1] > 1:
        filters -= filters.mean(axis=1, keepdims=True)
    return geometry.convolution(geometry.stored(filters, rounded), np.zeros(n_filters))


def with_byte_features(convolution: Convolution, pixels: Array, n_threads: int) -> Convolution:
    """The convolution whose features are bytes: each filter's largest on these images is 255."""
    features = hidden_outputs(Layer.identity([convolution]), pixels, "float32", n_threads)
    largest = features.reshape(-1, len(convolution.filters)).max(axis=0) * convolution.window
    largest = np.where(largest > 0, largest, largest.max() or 1)
    return replace(convolution, byte_scale=np.square(255 / largest, dtype=np.float32))


def _whiten(patches: Array, damping: float) -> tuple[Array, Array]:
    """The patches, centred and whitened, and the matrix that whitens."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(patches.T)))
    whitening = axes / np.sqrt(variances + (damping * variances.mean() or 1)) @ axes.T
    return (patches - patches.mean(axis=0)) @ whitening, whitening


def _spread_out(white: Array, count: int, rng: np.random.Generator) -> Array:
    """Unit vectors of patches with contrast, each unlike those before it, as in k-means++."""
    lengths = np.linalg.norm(white, axis=1, keepdims=True)
    # The jitter gives blank images directions to choose from.
    units = white + JITTER * (lengths.mean() or 1) * rng.standard_normal(white.shape)
    units /= np.linalg.norm(units, axis=1, keepdims=True)
    novelty = np.ones(len(units))
    chosen = np.empty((count, white.shape[1]))
    for direction in chosen:
        odds = lengths[:, 0] ** 2 * novelty + 1e-30
        direction[:] = units[rng.choice(len(units), p=odds / odds.sum())]
        novelty = np.minimum(novelty, np.maximum(1 - units @ direction, 0))
    return chosen
