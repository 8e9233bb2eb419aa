"""Lay a network's arrays out as the kernels read them."""

import math
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import DTypeLike

from srelm._model.network import ACTIVATIONS, MAX_INTEGER_WEIGHT, Array, Layer, Network
from srelm._threads import spans

CACHE_LINE = 64
MAX_BYTE_INPUTS = 2**31 // (255 * MAX_INTEGER_WEIGHT)  # Their sum fits an int32.
# Float32 kernels take inputs up to 1e18. Their sums cannot overflow with weights within this.
MAX_FLOAT32_PARAMETER = 1e15
# In scaled units, where inputs are about 1: leaving such an offset in costs a bit of precision.
MAX_MOVED_OFFSET = 2


@dataclass(frozen=True, eq=False)
class Affine:
    """`srelm_affine` of kernels.h, field for field."""

    n_inputs: int = 0
    n_nodes: int = 0
    on_bytes: bool = False
    weights: Array | None = None
    used: Array | None = None
    gain: Array | None = None
    bias: Array | None = None


@dataclass(frozen=True, eq=False)
class Plan:
    """`srelm_plan` of kernels.h, field for field."""

    n_features: int
    offset: Array | None = None
    scale: Array | None = None
    n_squashed: int = 0
    squashed: Array | None = None
    height: int = 0
    width: int = 0
    channels: int = 0
    filter_size: int = 0
    pool: int = 0
    stride: int = 0
    filters: Affine = Affine()
    nodes: Affine = Affine()
    columns: Array | None = None
    metric: Array | None = None
    activation: int = 0
    place: Array | None = None
    n_outputs: int = 0
    coef: Array | None = None
    magnitude: Array | None = None
    intercept: Array | None = None


def takes_bytes(layer: Layer) -> bool:
    """Whether the layer's first product is exact in integers, for rows of bytes."""
    weights = layer.convolution.filters if layer.convolution else layer.weights
    if layer.scaling or weights is None:
        return False
    return weights.dtype == np.int8 and weights[0].size <= MAX_BYTE_INPUTS


def fits_float32(layer: Layer) -> bool:
    arrays = [layer.gain, layer.bias, layer.weights, layer.metric]
    if layer.convolution:
        arrays += [layer.convolution.filters, layer.convolution.bias]
    extremes = (float(max(a.max(), -a.min())) for a in arrays if a is not None)
    return max(extremes) <= MAX_FLOAT32_PARAMETER


def pack(source: Layer | Network, precision: str, on_bytes: bool, panel_width: int) -> Plan:
    """The plan for a layer's hidden outputs, or for a network's outputs."""
    layer = _keep_zeros(source.layer if isinstance(source, Network) else source)
    plan = Plan(layer.n_features, activation=ACTIVATIONS.index(layer.activation))

    if scaling := layer.scaling:
        squashed = np.flatnonzero(scaling.squashed).astype(np.int64)
        offset, scale = scaling.offset.copy(), scaling.scale.copy()
        plan = replace(
            plan, offset=offset, scale=scale, n_squashed=len(squashed), squashed=squashed
        )

    if convolution := layer.convolution:
        n_filters, size = convolution.filters.shape[:2]
        height, width, channels = convolution.image_shape
        filters = convolution.filters.reshape(n_filters, -1)
        affine = _pack_affine(np.ones(n_filters), convolution.bias, precision, panel_width)
        plan = replace(
            plan,
            height=height,
            width=width,
            channels=channels,
            filter_size=size,
            pool=convolution.pool,
            stride=convolution.stride,
            filters=_add_weights(affine, filters, precision, on_bytes, panel_width),
        )
        on_bytes = False  # Pooled features are reals.

    order = None if layer.weights is None else _group_nodes(layer.weights, on_bytes, panel_width)
    if order is not None:
        layer = layer.take(order)
    nodes = _pack_affine(layer.gain, layer.bias, precision, panel_width)
    if layer.weights is None:
        plan = replace(plan, nodes=replace(nodes, n_inputs=layer.n_inputs))
    else:
        plan = replace(
            plan, nodes=_add_weights(nodes, layer.weights, precision, on_bytes, panel_width)
        )
    plan = replace(plan, columns=_copy(layer.columns), metric=_copy(layer.metric))

    if not isinstance(source, Network):
        return replace(plan, place=None if order is None else np.argsort(order).astype(np.int64))
    coef = source.coef if order is None else source.coef[:, order]
    # Powers of two come out exactly, and bring any target's units within float32's range.
    magnitude = np.ldexp(0.5, np.frexp(np.abs(coef).max(axis=1))[1])
    return replace(
        plan,
        n_outputs=len(coef),
        coef=_padded(coef / magnitude[:, None], panel_width, precision),
        magnitude=magnitude,
        intercept=source.intercept.copy(),
    )


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> Array:
    """Zeros that start on a cache line, so that no vector's load straddles two."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    memory = np.zeros(size + CACHE_LINE, np.uint8)
    start = -memory.ctypes.data % CACHE_LINE
    return memory[start : start + size].view(dtype).reshape(shape)


def _keep_zeros(layer: Layer) -> Layer:
    """The same layer with small offsets moved into its bias, so that zeros stay skippable."""
    scaling = layer.scaling
    if not scaling or layer.weights is None or layer.convolution or layer.metric is not None:
        return layer
    with np.errstate(over="ignore", under="ignore"):
        shift = scaling.offset * scaling.scale
    moved = (np.abs(shift) <= MAX_MOVED_OFFSET) & ~scaling.squashed
    sums = np.einsum("ij,j->i", layer.weights, np.where(moved, shift, 0))
    scaling = replace(scaling, offset=np.where(moved, 0, scaling.offset))
    return replace(layer, scaling=scaling, bias=layer.bias - layer.gain * sums)


def _copy(array: Array | None) -> Array | None:
    return None if array is None else array.copy()


def _padded(array: Array, multiple: int, dtype: DTypeLike) -> Array:
    """An aligned copy whose last axis is filled up with zeros."""
    *leading, length = array.shape
    padded = aligned_zeros((*leading, length + -length % multiple), dtype)
    with np.errstate(under="ignore"):
        padded[..., :length] = array
    return padded


def _pack_affine(gain: Array, bias: Array, precision: str, panel_width: int) -> Affine:
    return Affine(
        n_nodes=len(gain),
        gain=_padded(gain, panel_width, precision),
        bias=_padded(bias, panel_width, precision),
    )


def _add_weights(
    affine: Affine, weights: Array, precision: str, on_bytes: bool, panel_width: int
) -> Affine:
    steps = _as_steps(weights, on_bytes)
    panels = spans(len(steps), panel_width)
    shape = (len(panels), steps.shape[1], panel_width)
    packed = aligned_zeros(shape, steps.dtype if on_bytes else precision)
    for panel, nodes in zip(packed, panels, strict=True):
        panel[:, : nodes.stop - nodes.start] = steps[nodes].T
    used = _as_words(np.array([steps[nodes].any(axis=0) for nodes in panels]))
    return replace(affine, n_inputs=weights.shape[1], on_bytes=on_bytes, weights=packed, used=used)


def _as_steps(weights: Array, on_bytes: bool) -> Array:
    """A column for each step of the kernel: a weight, or four bytes of weights as one integer."""
    return _padded(weights, 4, np.int8).view(np.int32) if on_bytes else weights


def _as_words(flags: Array) -> Array:
    """Each row of flags as the bits of 64-bit words."""
    octets = np.packbits(flags, axis=1, bitorder="little")
    return _padded(octets, 8, np.uint8).view("<u8").astype(np.uint64)


def _group_nodes(weights: Array, on_bytes: bool, panel_width: int) -> Array | None:
    """An order in which each panel's nodes share their zeros, or None if there are few zeros."""
    sample = weights[:: max(1, len(weights) // 64)]
    if len(weights) <= panel_width or np.count_nonzero(sample) > sample.size / 2:
        return None
    support = _as_steps(weights, on_bytes) != 0
    # The greedy search is quadratic, so it runs within groups of nodes that start near each other.
    by_start = np.argsort(support.argmax(axis=1), kind="stable")
    groups = (by_start[span] for span in spans(len(by_start), 64 * panel_width))
    return np.concatenate([group[_fill_panels(support[group], panel_width)] for group in groups])


def _fill_panels(support: Array, panel_width: int) -> Array:
    """Start each panel with the node that has least company, and add those that widen it least."""
    n_at_once = 4
    words, sizes = _as_words(support).T.copy(), support.sum(axis=1)
    popularity = support.sum(axis=0, dtype=np.float32)
    left, order = np.arange(len(support)), []
    while len(left):
        rarity = np.einsum("ij,j->i", support[left], 1 / np.maximum(popularity, 1))
        union = words[:, left[rarity.argmax()], None]
        for _ in range(0, min(panel_width, len(left)), n_at_once):
            growth = np.bitwise_count(words.take(left, axis=1) & ~union).sum(axis=0)
            # Large nodes go first, since small ones will fit elsewhere.
            best = np.argsort(growth - sizes[left] / 10, kind="stable")[:n_at_once]
            order.append(chosen := left[best])
            union = union | np.bitwise_or.reduce(words[:, chosen], axis=1, keepdims=True)
            popularity -= support[chosen].sum(axis=0)
            left = np.delete(left, best)
    return np.concatenate(order)
