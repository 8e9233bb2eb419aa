"""Random networks of odd sizes, for the kernels and the exports to run."""

from dataclasses import replace

import numpy as np

from benchmarks import twin
from srelm import _network as parts
from srelm._model.heads import ClassHead
from srelm._model.model import Model
from srelm._network import (
    AffineNodes,
    Block,
    BoxNodes,
    ColumnNodes,
    Convolution,
    Exit,
    Layer,
    Network,
    RadialNodes,
    Scaling,
)
from srelm._network.convolution import in_quads
from srelm._nodes.families.filters import draw_filters
from srelm._nodes.family import round_weights

ACTIVATIONS = (*parts.ACTIVATIONS, "rbf")
KINDS = (
    *("float", "scaled", "bytes", "local", "columns"),
    *("conv", "conv_float", "conv_columns", "conv_bytes"),
    *("boxes", "scaled_boxes"),
    "signal_columns",
)


def draw_weights(rng, shape, integer):
    """Half of the integer ones are as a fit rounds them, so that their sums are short."""
    if integer:
        weights = rng.integers(-63, 64, shape).astype(np.int8)
        in_steps = in_quads if len(shape) > 2 else np.asarray
        return round_weights(weights / 1.0, in_steps) if weights.sum() % 2 else weights
    return rng.normal(0, 36, shape).astype(np.float32)


def draw_convolution(rng, kind):
    size, window, stride, channels = map(int, rng.integers(1, [9, 9, 5, 4]))
    padding = int(rng.integers(size))
    height, width = (
        max(1, int(size + window - 1 - 2 * padding + n)) for n in rng.integers([7, 19])
    )
    shape = (rng.choice([1, 2, 4, 7, 16, 24, 37]), size, size, channels)
    filters = draw_weights(rng, shape, kind != "conv_float")
    bias, byte_scale = rng.normal(0, 1000, len(filters)), None
    if kind == "conv_bytes":  # Whole sums, so that no rounding of theirs can tip a level.
        bias, byte_scale = (
            np.rint(bias),
            rng.uniform(0, 9 / size / window**2, len(bias)).astype("f"),
        )
    image_shape = (height, width, channels)
    return Convolution(image_shape, filters, bias, window, stride, padding, byte_scale)


def draw_signal_filters(rng):
    """Some rows are shorter than the taps, and some samples saturate."""
    channels, length = int(rng.choice([1, 2, 5])), int(rng.choice([1, 2, 7, 9, 32, 33, 100, 131]))
    X = rng.normal(60, 30, (4, channels, length))
    return draw_filters(X, int(rng.choice([1, 6, 40])), rng, are_many=False)


def draw_scaling(rng, n_features):
    offset, scale = rng.uniform(0, 100, n_features), rng.uniform(0.5, 1, n_features)
    scaling = Scaling.of_all(offset, scale, rng.random(n_features) < 0.3)
    (own,) = rng.spawn(1)
    bounds = np.where(own.random((2, n_features)) < 0.5, [[10], [200]], [[-np.inf], [np.inf]])
    return scaling.within(bounds) if own.random() < 0.5 else scaling


def draw_boxes(rng, n_nodes, n_inputs):
    """Some of the cuts are values that rows have."""
    shape = n_nodes, rng.choice([1, 2, 5])
    cuts = rng.integers(-3, 200, shape) + rng.choice([0, 0.37], shape)
    columns, above = rng.integers(0, n_inputs, shape, np.int64), rng.random(shape) < 0.3
    return BoxNodes(n_inputs, columns, cuts.astype("f4"), above, rng.normal(0, 1, n_nodes))


def draw_nodes(rng, kind, activation, n_nodes, n_inputs):
    if kind.endswith("boxes"):
        return draw_boxes(rng, n_nodes, n_inputs)
    bias = rng.normal(0, 1, n_nodes)
    if kind.endswith("columns") and activation != "rbf":
        columns = rng.integers(0, n_inputs, n_nodes, np.int64)
        return ColumnNodes(n_inputs, columns, rng.normal(0, 0.01, n_nodes), bias, activation)
    weights = draw_weights(rng, (n_nodes, n_inputs), kind in ("bytes", "local", "conv_bytes"))
    if kind in ("local", "conv_bytes"):
        distance = np.arange(n_inputs) - rng.integers(0, n_inputs, (n_nodes, 1))
        weights[np.abs(distance) > 20] = 0
    gain = rng.normal(0, 1 / (3600 * n_inputs**0.5), n_nodes)
    if activation != "rbf":
        return AffineNodes(weights, gain, bias, activation)
    metric = rng.uniform(0, 1e-4 / n_inputs, n_inputs)
    return RadialNodes(AffineNodes(weights, gain, bias, "identity"), metric)


def draw_rows(rng, n_rows, n_features):
    """Bytes, with runs of zeros."""
    X = rng.integers(0, 256, (n_rows, n_features), np.uint8)
    X[:, np.arange(n_features) % 50 > 30] = 0
    X[rng.random(X.shape) < rng.choice([0, 0.9])] = 0
    return X


def draw_readout(rng, n_outputs, n_nodes):
    return rng.normal(0, n_nodes**-0.5, (n_outputs, n_nodes)), rng.normal(size=n_outputs)


def draw_case(kind, activation, seed):
    """A network of one block, and rows for it."""
    rng = np.random.default_rng([KINDS.index(kind), ACTIVATIONS.index(activation), seed])
    n_features = n_inputs = int(rng.choice([1, 3, 17, 64, 255, 257, 530]))
    n_nodes, stages = int(rng.choice([1, 15, 33, 128, 161, 700])), []
    if kind.startswith("conv"):
        stages = [draw_convolution(rng, kind)]
        n_features, n_inputs, n_nodes = stages[0].n_inputs, stages[0].n_outputs, min(n_nodes, 161)
    if kind.startswith("signal"):
        stages = [draw_signal_filters(rng)]
        n_features, n_inputs = stages[0].n_inputs, stages[0].n_outputs
    if kind in ("scaled", "conv_float", "scaled_boxes"):
        stages.insert(0, draw_scaling(rng, n_features))
    layer = Layer.of(draw_nodes(rng, kind, activation, n_nodes, n_inputs), stages)
    network = Network.of(layer, *draw_readout(rng, rng.choice([1, 2, 5, 11]), n_nodes))
    return network, draw_rows(rng, rng.choice([1, 2, 7, 19, 43]), n_features)


def draw_cascade(seed, n_rows=90):
    """A network of several blocks and exits, and rows of which some stop at each."""
    rng = np.random.default_rng(seed)
    convolution = draw_convolution(rng, "conv_bytes")
    scaling = draw_scaling(rng, convolution.n_inputs)
    groups = [
        ((), ["local", "bytes", "columns"]),
        ((convolution,), ["conv_columns", "conv_bytes", "conv_bytes"]),
        ((scaling,), ["float", "float"]),
    ]
    blocks = []
    for index in rng.permutation(3):
        stages, kinds = groups[index]
        n_inputs = stages[-1].n_outputs if stages else convolution.n_inputs
        for kind in kinds:
            n_nodes, activation = int(rng.choice([5, 33, 70, 530])), str(rng.choice(ACTIVATIONS))
            blocks.append(Block(stages, draw_nodes(rng, kind, activation, n_nodes, n_inputs)))
    starts = Layer(tuple(blocks)).starts.tolist()
    stops = [*sorted(rng.choice(starts[1:-1], 3, replace=False).tolist()), starts[-1]]
    order = np.concatenate(
        [rng.permutation(part) for part in np.split(np.arange(stops[-1]), stops)]
    )
    layer, X = Layer(tuple(blocks), order), draw_rows(rng, n_rows, convolution.n_inputs)

    n_outputs, H, exits, waiting = (
        rng.choice([1, 3, 11]),
        twin.hidden(layer, X),
        [],
        np.arange(n_rows),
    )
    for first, stop in zip([0, 0, stops[seed % 2], stops[seed % 2]], stops, strict=True):
        each = Exit(*draw_readout(rng, n_outputs, stop - first), first)
        gaps = twin.gaps(H[waiting, each.nodes] @ each.coef.T + each.intercept)
        # The middle of the widest space between two middling gaps, so that no row is on the edge.
        middling = np.sort(gaps)[len(gaps) // 3 : -(len(gaps) // 3)]
        threshold = float(middling[np.diff(middling).argmax() :][:2].mean())
        exits.append(replace(each, threshold=threshold) if stop < stops[-1] else each)
        waiting = waiting[gaps <= threshold]
    return Network(layer, tuple(exits)), X


def classifier(network, classes=None):
    n_outputs = network.n_outputs
    classes = np.arange(max(2, n_outputs)) if classes is None else classes
    return Model(network, ClassHead(np.full(n_outputs, 1.7), classes=classes))


def with_readout(network, coef=None, intercept=None):
    (only,) = network.exits
    coef, intercept = (
        only.coef if coef is None else coef,
        only.intercept if intercept is None else intercept,
    )
    return replace(network, exits=(Exit(coef, intercept),))
