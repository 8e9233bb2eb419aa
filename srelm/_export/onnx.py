"""A model as an ONNX graph. Each stage and type of node adds its own operators."""

import json
import re
from importlib.metadata import version
from itertools import takewhile
from typing import TYPE_CHECKING, Any

import numpy as np

from srelm._format.outputs import Kind, PathLike, open_output
from srelm._model.labels import portable_labels
from srelm._model.model import Model
from srelm._network import Network
from srelm._network.codegen.c_source import LARGEST_INPUT
from srelm._network.codegen.graph import Graph
from srelm._network.exits import magnitudes_of
from srelm._network.parts import Stage
from srelm._typing import Array

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 17
IR_VERSION = 8  # The oldest that has this opset, so that old runtimes load the file.
# The file's first two fields are the version of its format and the name of its producer.
ONNX = Kind(
    "an ONNX model",
    re.compile(rb"\x08.\x12\x05srelm", re.DOTALL).match,
    (".h", ".cc", ".cpp", ".hpp", ".ino"),
)

INTAKE_NOTE = (
    "X holds numeric features. Encoding a table's cells or preparing pictures is not part of this "
    "graph: do it first, as the metadata under srelm.intake describes."
)


def export_onnx(model: Model, path: PathLike) -> None:
    """Write `to_onnx(model)` to a file, atomically."""
    with open_output(path, ONNX) as file:
        file.write(to_onnx(model).SerializeToString())


def to_onnx(model: Model) -> "ModelProto":
    """Translate a model. docs/onnx.md describes the graph's input, outputs and metadata."""
    network = model.network
    graph = Graph(network.precision if network.layer.fits_float32 else "float64")
    sum_type = "float64" if model.head.needs_float64 else graph.precision
    takes_doubles = any(stage.takes_doubles for stage in network.layer.stages)
    input_type = "float64" if takes_doubles else network.precision
    y = _add_network(graph, network, "X", sum_type)
    is_bad = _is_not_finite(graph, y)
    if not network.layer.takes_padding:
        is_bad = graph.op("Or", is_bad, _is_not_finite(graph, "X"))
    y = _refuse(graph, y, sum_type, is_bad, "X_must_not_hold_NaN_or_infinity")
    model.head.to_onnx(graph, y, network.n_outputs)

    helper = graph.onnx.helper
    inputs = [graph.describe("X", input_type, network.n_features)]
    proto = helper.make_model(
        helper.make_graph(graph.nodes, "srelm", inputs, graph.outputs, graph.constants),
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
        producer_name="srelm",
        producer_version=version("srelm"),
        doc_string=INTAKE_NOTE if model.intake else "",
    )
    helper.set_model_props(proto, _metadata(model))
    return proto


def _add_network(graph: Graph, network: Network, x: str, sum_type: str) -> str:
    """The outputs. Rows that stop at an exit are taken out of every value that is still needed."""
    waiting: dict[Any, str] = {"x": x}  # and "u", "rows" and, by its index, each exit's sum so far
    blocks, y = network.layer.blocks, ""
    for index, block in enumerate(blocks):
        if index == 0 or block.stages != blocks[index - 1].stages:
            waiting["u"] = _add_stages(graph, block.stages, waiting["x"])
        h = block.nodes.to_onnx(graph, waiting["u"])
        for e, coef in network.readouts(index).items():
            earlier = waiting.get(e) or graph.constant(network.exits[e].intercept.astype(sum_type))
            waiting[e] = _add_readout(graph, h, coef, earlier, sum_type)
        if (done := network.exit_after(index)) is None:
            continue
        outputs = waiting.pop(done)
        y = graph.op("ScatterND", y, waiting["rows"], outputs) if y else outputs
        if (threshold := network.exits[done].threshold) is not None:
            gaps = _gaps(graph, outputs, network.n_outputs)
            unsure = graph.op("LessOrEqual", gaps, graph.real(threshold))
            places = graph.op("Transpose", graph.op("NonZero", unsure))
            waiting = {key: graph.op("GatherND", value, places) for key, value in waiting.items()}
            waiting.setdefault("rows", places)
    return y


def _add_stages(graph: Graph, stages: tuple[Stage, ...], x: str) -> str:
    """What a block's nodes read. As in C, a scaled row whose sums could overflow is refused."""
    for stage in takewhile(lambda stage: stage.takes_doubles, stages):
        x, stages = stage.to_onnx(graph, x), stages[1:]
    x = graph.cast(x, graph.precision)
    largest = graph.op("ReduceMax", graph.op("Abs", x), axes=[1])
    is_large = graph.op("Greater", largest, graph.real(LARGEST_INPUT[graph.precision]))
    name = f"X_must_not_hold_NaN_or_infinity_or_overflow_{len(graph.nodes)}"
    x = _refuse(graph, x, graph.precision, is_large, name)
    for stage in stages:
        x = stage.to_onnx(graph, x)
    return graph.cast(x, graph.precision)


def _add_readout(graph: Graph, h: str, coef: Array, earlier: str, sum_type: str) -> str:
    """earlier + h @ coef.T"""
    if sum_type == graph.precision:
        return graph.op("Gemm", h, graph.real(coef), earlier, transB=1)
    magnitude = magnitudes_of(coef)
    scaled = graph.op("Gemm", h, graph.real(coef / magnitude[:, None]), transB=1)
    return graph.op("Add", graph.op("Mul", graph.cast(scaled, sum_type), magnitude), earlier)


def _gaps(graph: Graph, y: str, n_outputs: int) -> str:
    if n_outputs == 1:
        return graph.reshape(graph.op("Abs", y))
    # Not by TopK, in which ONNX Runtime 1.20 divides by zero when every row has stopped already.
    is_best = graph.op("Equal", graph.op("ArgMax", y, axis=1), np.arange(n_outputs, dtype=np.int64))
    others = graph.op("Where", is_best, graph.real(-np.inf), y)
    best, second = (graph.op("ReduceMax", each, axes=[1], keepdims=0) for each in (y, others))
    return graph.op("Sub", best, second)


def _is_not_finite(graph: Graph, rows: str) -> str:
    total = graph.op("ReduceSum", rows, np.array([1], np.int64))
    return graph.op("IsNaN", graph.cast(graph.op("Sub", total, total), "float32"))


def _refuse(graph: Graph, rows: str, dtype: str, is_bad: str, name: str) -> str:
    """`rows`, by a route that fails at a node of this name if any of them is bad.

    ONNX cannot raise, and ArgMax would label a row of NaN. But an index out of range is an error,
    and ONNX Runtime's message for it quotes the node's name.
    """
    zero = graph.op("Gather", np.zeros(1, dtype), graph.cast(is_bad, "int64"), name=name)
    return graph.op("Add", rows, zero)


def _metadata(model: Model) -> dict[str, str]:
    intake, classes = model.intake, model.head.classes
    facts = {
        "task": model.head.TASK,
        "classes": None if classes is None else portable_labels(classes).tolist(),
        "feature_names": model.input_names,
        "image_shape": model.image_shape,
        "signal_shape": model.signal_shape,
        "intake": intake and intake.to_record(),
    }
    return {f"srelm.{key}": json.dumps(fact) for key, fact in facts.items() if fact is not None}
