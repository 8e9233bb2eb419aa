"""A network in plain NumPy: the tests' oracle for the kernels and for ONNX."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from srelm._network import (
    AffineNodes,
    Block,
    BoxNodes,
    ColumnNodes,
    Convolution,
    Layer,
    Network,
    RadialNodes,
    Scaling,
    SignalFilters,
)
from srelm._typing import Array

ACTIVATIONS = {
    "identity": lambda a: a,
    "relu": lambda a: np.maximum(a, 0),
    "sigmoid": lambda a: 0.5 + 0.5 * np.tanh(a / 2),
    "tanh": np.tanh,
    "cosine": np.cos,
}


def scaling(stage: Scaling, X: Array) -> Array:
    X = X[:, stage.columns]
    Z = ((X if stage.bounds is None else X.clip(*stage.bounds)) - stage.offset) * stage.scale
    return np.where(stage.squashed, np.arcsinh(Z), Z)


def convolution(stage: Convolution, Z: Array) -> Array:
    size, window, stride, border = stage.size, stage.window, stage.stride, (stage.padding,) * 2
    images = np.pad(Z.reshape(-1, *stage.image_shape), ((0, 0), border, border, (0, 0)))
    patches = sliding_window_view(images, (size, size), (1, 2))
    maps = np.tensordot(patches, stage.filters.astype(float), ((4, 5, 3), (1, 2, 3)))
    maps = np.maximum(maps + stage.bias, 0)
    sums = sliding_window_view(maps, (window, window), (1, 2))[:, ::stride, ::stride].sum((4, 5))
    if stage.byte_scale is None:
        return np.sqrt(sums / window**2).reshape(len(Z), -1)
    levels = np.rint(np.sqrt(sums.astype(np.float32) * stage.byte_scale))
    return np.minimum(levels, 255).astype(float).reshape(len(Z), -1)


def signal_filters(stage: SignalFilters, X: Array) -> Array:
    features = np.empty((len(X), len(stage.dilation), 5))
    for row, out in zip(X.reshape(-1, *stage.signal_shape), features, strict=True):
        x = row[:, ~np.isnan(row[0])]
        tracks = np.vstack([x - stage.offset[:, None], np.diff(x, prepend=x[:, :1])])
        tracks, n = np.rint((tracks * stage.scale.reshape(-1, 1)).clip(-910, 910)), x.shape[1]
        for f, (own, d) in enumerate(zip(stage.tracks, stage.dilation, strict=True)):
            response = tracks[own[own >= 0]].sum(axis=0)
            if d:
                padded, taps = np.pad(response, 4 * d), 3 * np.isin(range(9), stage.raised[f]) - 1
                response = taps @ [padded[k * d :][:n] for k in range(9)]
                response = (
                    response if stage.is_padded[f] or n <= 8 * d else response[4 * d : -4 * d]
                )
            start, stop = len(response) * stage.span[f] / 8
            response = response[int(start) : int(np.ceil(stop))]
            shares = (response > stage.thresholds[f, :, None]).mean(axis=1)
            out[f] = *shares, np.sqrt(np.abs(response).mean()) if d else response.mean()
    return features.reshape(len(X), -1)


def affine(nodes: AffineNodes, U: Array) -> Array:
    A = nodes.gain * (U @ nodes.weights.T.astype(float)) + nodes.bias
    return ACTIVATIONS[nodes.activation](A)


def radial(nodes: RadialNodes, U: Array) -> Array:
    return np.exp(np.minimum(affine(nodes.affine, U) - (U**2 @ nodes.metric)[:, None], 0))


def columns(nodes: ColumnNodes, U: Array) -> Array:
    return ACTIVATIONS[nodes.activation](nodes.gain * U[:, nodes.columns] + nodes.bias)


def boxes(nodes: BoxNodes, U: Array) -> Array:
    with np.errstate(over="ignore"):
        holds = (U.astype(np.float32)[:, nodes.columns] > nodes.cuts) == nodes.above
    return nodes.heights * holds.all(axis=2)


PARTS = {
    part.__name__: part
    for part in (scaling, convolution, signal_filters, affine, radial, columns, boxes)
}


def block_outputs(block: Block, X: Array) -> Array:
    values = np.asarray(X, dtype=float)
    for part in block.parts:
        values = PARTS[part.TYPE](part, values)
    return values


def hidden(layer: Layer, X: Array) -> Array:
    return np.hstack([block_outputs(block, X) for block in layer.blocks])[:, layer.places]


def gaps(Y: Array) -> Array:
    return np.abs(Y[:, 0]) if Y.shape[1] == 1 else np.ptp(np.sort(Y)[:, -2:], axis=1)


def every_exit(network: Network, X: Array) -> Array:
    """The outputs of each exit, for every row."""
    H = hidden(network.layer, X)
    return np.array([H[:, each.nodes] @ each.coef.T + each.intercept for each in network.exits])


def exits_taken(network: Network, X: Array) -> Array:
    pairs = zip(network.exits, every_exit(network, X), strict=True)
    stops = [gaps(Y) > (-1 if each.threshold is None else each.threshold) for each, Y in pairs]
    return np.argmax(stops, axis=0)


def outputs(network: Network, X: Array) -> Array:
    return every_exit(network, X)[exits_taken(network, X), np.arange(len(X))]
