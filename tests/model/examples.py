"""Small models that between them use every field of every record."""

from dataclasses import fields, is_dataclass

import numpy as np

from srelm._model.intake import Column, PictureIntake, TableIntake
from srelm._model.model import Model
from srelm._model.network import Convolution, Layer, Network, Scaling

INTAKES = {
    "dense": None,
    "columns": TableIntake(
        (Column("age", "number", 41.5), Column("town", "text", categories=tuple("abcdefghijk")))
    ),
    "conv": PictureIntake((4, 3)),
}


def make_model(kind="dense", **changes):
    rng = np.random.default_rng(0)
    n_nodes, n_outputs = 4, 3
    parts = {
        "dense": {"activation": "relu", "weights": rng.integers(-63, 64, (4, 12), np.int8)},
        "columns": {
            "activation": "identity",
            "columns": np.array([3, 0, 11, 5], np.int64),
            "scaling": Scaling(rng.normal(size=12), rng.random(12), rng.random(12) < 0.5),
        },
        "conv": {
            "activation": "rbf",
            "weights": rng.random((4, 6), np.float32),
            "metric": rng.random(6),
            "convolution": Convolution(
                (4, 3, 1), rng.random((3, 2, 2, 1), np.float32), rng.random(3), pool=2, stride=1
            ),
        },
    }[kind]
    layer = Layer(12, gain=rng.random(n_nodes), bias=rng.random(n_nodes), **parts)
    network = Network(layer, rng.normal(size=(n_outputs, n_nodes)), rng.normal(size=n_outputs))
    defaults = {
        "task": "classification",
        "classes": np.array(["ant", "bee", "émeu"]),
        "sharpness": np.full(n_outputs, 2.0),
        "feature_names": tuple("abcdefghijkl"),
        "intake": INTAKES[kind],
        "training": {"alpha": 0.5, "scores": [np.nan, 0.75], "gram": np.eye(2)},
    }
    return Model(network, **(defaults | changes))


def assert_same(actual, expected):
    """Equal in value and in type, to any depth."""
    assert type(actual) is type(expected)
    if is_dataclass(expected):
        for field in fields(expected):
            assert_same(getattr(actual, field.name), getattr(expected, field.name))
    elif isinstance(expected, dict):
        assert_same(list(actual.items()), list(expected.items()))
    elif isinstance(expected, list | tuple):
        for pair in zip(actual, expected, strict=True):
            assert_same(*pair)
    elif isinstance(expected, np.ndarray) and expected.dtype == object:
        assert_same(list(actual), list(expected))
    else:
        np.testing.assert_array_equal(actual, expected, strict=True)
