"""The activations. Each has its formula for ONNX here, and for the kernels in activations.h."""

from collections.abc import Callable

import numpy as np

from srelm._model.network.graph import Graph


def _cosine(graph: Graph, a: str) -> str:
    if graph.precision == "float64":  # Older releases of ONNX Runtime have no Cos for it.
        return graph.op("Sin", graph.op("Add", a, graph.real(np.pi / 2)))
    return graph.op("Cos", a)


# In the order of the enum in kernels.h.
ACTIVATIONS: dict[str, Callable[[Graph, str], str]] = {
    "identity": lambda graph, a: a,
    "relu": lambda graph, a: graph.op("Relu", a),
    "sigmoid": lambda graph, a: graph.op("Sigmoid", a),
    "tanh": lambda graph, a: graph.op("Tanh", a),
    "cosine": _cosine,
}


def activation_code(name: str) -> int:
    """The activation's number in the kernels. It must have one."""
    if name not in list(ACTIVATIONS):
        raise ValueError(f"activation must be one of {tuple(ACTIVATIONS)}, not {name!r}.")
    return list(ACTIVATIONS).index(name)
