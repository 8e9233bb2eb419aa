"""Small models that between them use every field of every record."""

from dataclasses import fields, is_dataclass, replace

import numpy as np

from srelm._compute.on_demand import OnDemand
from srelm._encoding.columns import Column
from srelm._encoding.intake import PictureIntake, TableIntake
from srelm._model.heads import ClassHead
from srelm._model.model import Model
from srelm._network import (
    AffineNodes,
    ColumnNodes,
    Convolution,
    Exit,
    Layer,
    Network,
    RadialNodes,
    Scaling,
)

INTAKES = {
    "dense": None,
    "columns": TableIntake(
        (Column("age", "number", 41.5), Column("town", "text", categories=tuple("abcdefghijk")))
    ),
    "conv": PictureIntake((4, 3)),
}


CLASSES = np.array(["ant", "bee", "émeu"])


def make_model(kind="dense", classes=CLASSES, **changes):
    rng = np.random.default_rng(0)
    n_nodes, n_outputs = 4, 3
    gain, bias = rng.random(n_nodes), rng.random(n_nodes)
    scaling = Scaling.of_all(rng.normal(size=12), rng.random(12), rng.random(12) < 0.5)
    convolution = Convolution((4, 3, 1), rng.random((3, 2, 2, 1), np.float32), rng.random(3), 2, 1)
    to_bytes = replace(convolution, padding=1, byte_scale=np.ones(3, np.float32))
    layer = {
        "dense": Layer.of(AffineNodes(rng.integers(-63, 64, (4, 12), np.int8), gain, bias, "relu")),
        "columns": Layer.of(
            ColumnNodes(12, np.array([3, 0, 11, 5], np.int64), gain, bias, "identity"), [scaling]
        ),
        "conv": Layer.of(
            RadialNodes(
                AffineNodes(rng.random((4, 6), np.float32), gain, bias, "identity"), rng.random(6)
            ),
            [convolution],
        ),
        "exits": Layer.of(AffineNodes(np.eye(4, 36, dtype="i1"), gain, bias, "tanh"), [to_bytes]),
    }[kind]
    exits = (Exit(rng.normal(size=(n_outputs, n_nodes)), rng.normal(size=n_outputs)),)
    if kind == "exits":
        layer = layer.split([np.array([1]), np.array([0, 2, 3])])
        exits = (Exit(np.ones((n_outputs, 1)), np.zeros(n_outputs), threshold=0.5), *exits)
    network = Network(layer, exits)
    defaults = {
        "head": ClassHead(np.full(n_outputs, 2.0), classes=classes),
        "feature_names": tuple("abcdefghijkl"),
        "intake": INTAKES.get(kind),
        "training": {"alpha": 0.5, "scores": [np.nan, 0.75], "gram": np.eye(2)},
    }
    return Model(network, **(defaults | changes))


def assert_same(actual, expected):
    """Equal in value and in type, to any depth."""
    assert type(actual) is type(expected)
    if is_dataclass(expected):
        for field in fields(expected):
            assert_same(getattr(actual, field.name), getattr(expected, field.name))
    elif isinstance(expected, OnDemand):
        assert_same(actual.get(), expected.get())
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray) and expected.dtype == object:
        assert_same(list(actual), list(expected))
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)
