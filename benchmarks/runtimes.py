"""A one-hidden-layer classifier in NumPy and in ONNX Runtime, each written to be fast.

Each runner is a function from the caller's array to labels. None checks its input.
"""

import itertools
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import onnxruntime
from onnx import ModelProto, TensorProto, helper, numpy_helper

from srelm._compute.threads import spans
from srelm._network import Network
from srelm._typing import Array

Runner = Callable[[Array], Array]

PIECE_SIZES = (16, 32, 64, 128, 512)


@dataclass(frozen=True)
class Dense:
    """argmax(activation(X @ weights * gain + bias) @ coef + intercept)."""

    weights: Array  # (n_features, n_nodes)
    gain: Array
    bias: Array
    activation: str  # "relu" or "sigmoid"
    coef: Array  # (n_nodes, n_classes)
    intercept: Array

    @classmethod
    def of(cls, network: Network) -> Self:
        """The same network with its scaling folded into the weights, so that it costs nothing."""
        (block,), (readout,) = network.layer.blocks, network.exits
        nodes = block.nodes
        weights, bias = nodes.weights.T, nodes.bias
        for scaling in block.stages:
            assert not scaling.squashed.any()
            weights = weights * scaling.scale[:, None]
            bias = bias - nodes.gain * (scaling.offset @ weights)
        return cls(weights, nodes.gain, bias, nodes.activation, readout.coef.T, readout.intercept)

    def reals(self, dtype: str) -> list[Array]:
        arrays = (self.weights * self.gain, self.bias, self.coef, self.intercept)
        return [np.ascontiguousarray(array, dtype) for array in arrays]


def in_numpy(network: Dense, dtype: str) -> Runner:
    weights, bias, coef, intercept = network.reals(dtype)
    if network.activation == "sigmoid":
        weights, bias = -weights, -bias

    def run(X: Array) -> Array:
        H = X.astype(dtype, copy=False) @ weights
        H += bias
        if network.activation == "relu":
            np.maximum(H, 0, out=H)
        else:
            np.exp(H, out=H)
            H += 1
            np.reciprocal(H, out=H)
        Y = H @ coef
        Y += intercept
        return Y.argmax(axis=1)

    return run


def float_graph(network: Dense, input_dtype: np.dtype) -> ModelProto:
    weights, bias, _, _ = network.reals("float32")
    nodes = [
        helper.make_node("Cast", ["X"], ["reals"], to=TensorProto.FLOAT),
        helper.make_node("Gemm", ["reals", "weights", "bias"], ["A"]),
    ]
    return _finish_graph(network, nodes, input_dtype, weights=weights, bias=bias)


def int8_graph(network: Dense) -> ModelProto:
    """For rows of bytes and int8 weights: one fused operator, with no quantising at run time."""
    inputs = ["X", "weights", "one", "gain", "", "", "bias"]
    node = helper.make_node("MatMulIntegerToFloat", inputs, ["A"], domain="com.microsoft")
    return _finish_graph(
        network,
        [node],
        np.dtype(np.uint8),
        weights=np.ascontiguousarray(network.weights),
        one=np.ones((), np.float32),
        gain=network.gain.astype(np.float32),
        bias=network.bias.astype(np.float32),
    )


def _finish_graph(network: Dense, nodes: list[Any], dtype: np.dtype, **arrays: Array) -> ModelProto:
    _, _, arrays["coef"], arrays["intercept"] = network.reals("float32")
    nodes = [
        *nodes,
        helper.make_node(network.activation.capitalize(), ["A"], ["H"]),
        helper.make_node("Gemm", ["H", "coef", "intercept"], ["Y"]),
        helper.make_node("ArgMax", ["Y"], ["label"], axis=1, keepdims=0),
    ]
    element = helper.np_dtype_to_tensor_dtype(dtype)
    graph = helper.make_graph(
        nodes,
        "dense",
        [helper.make_tensor_value_info("X", element, ["rows", len(network.weights)])],
        [helper.make_tensor_value_info("label", TensorProto.INT64, ["rows"])],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("com.microsoft", 1)]
    return helper.make_model(graph, opset_imports=opsets, ir_version=8)


def in_onnx_runtime(graph: ModelProto, n_threads: int, output: str = "label") -> Runner:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = n_threads
    session = onnxruntime.InferenceSession(
        graph.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    return lambda X: session.run([output], {"X": X})[0]


def fastest_way(run: Runner, X: Array) -> Runner:
    """The runner as it is, or on pieces of X whose hidden outputs stay in the cache."""

    def in_pieces(size: int) -> Runner:
        return lambda X: np.concatenate([run(X[span]) for span in spans(len(X), size)])

    # The ways take turns. Slow ones are tried once in each; quick ones get past their allocations.
    ways = [run, *map(in_pieces, PIECE_SIZES)]
    rounds = [[min(time_calls(way, itertools.repeat(X), 0.05)) for way in ways] for _ in range(2)]
    return ways[np.min(rounds, axis=0).argmin()]


def time_calls(run: Runner, batches: Iterator[Array], seconds: float) -> list[float]:
    """The duration of each call, for at least one call and about this long in all."""
    durations, end = [], time.perf_counter() + seconds
    while True:
        batch = next(batches)
        start = time.perf_counter()
        run(batch)
        stop = time.perf_counter()
        durations.append(stop - start)
        if stop > end:
            return durations
