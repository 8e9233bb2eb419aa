"""The activations. Their formulas for the kernels are in activations.h."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from srelm._network.codegen.graph import Graph
from srelm._typing import Array


class Activation(NamedTuple):
    to_onnx: Callable[[Graph, str], str]
    in_c: str  # of `a`, where $f is the suffix of libm's functions for the precision
    slope: Callable[[Array], Array]


def _cosine(graph: Graph, a: str) -> str:
    if graph.precision == "float64":  # Older releases of ONNX Runtime have no Cos for it.
        return graph.op("Sin", graph.op("Add", a, graph.real(np.pi / 2)))
    return graph.op("Cos", a)


ACTIVATIONS = {
    "identity": Activation(lambda graph, a: a, "a", np.ones_like),
    "relu": Activation(lambda graph, a: graph.op("Relu", a), "a < 0 ? 0 : a", lambda a: a > 0),
    "sigmoid": Activation(
        lambda graph, a: graph.op("Sigmoid", a),
        "1 / (1 + exp$f(-a))",
        lambda a: (1 - np.tanh(a / 2) ** 2) / 4,
    ),
    "tanh": Activation(
        lambda graph, a: graph.op("Tanh", a), "tanh$f(a)", lambda a: 1 - np.tanh(a) ** 2
    ),
    "cosine": Activation(_cosine, "cos$f(a)", lambda a: -np.sin(a)),
}


def check_activation(name: str) -> None:
    if name not in list(ACTIVATIONS):
        raise ValueError(f"activation must be one of {tuple(ACTIVATIONS)}, not {name!r}.")
