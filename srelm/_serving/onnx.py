"""A model as an ONNX graph: one function for each stage of `srelm._model.network`.

Only standard operators are used, and in float64 only those that ONNX Runtime has in float64. It
lacks Conv, AveragePool and Asinh, and has gained Cos only lately, so these are spelled out.
"""

import json
import math
from importlib.metadata import version
from typing import TYPE_CHECKING, Any

import numpy as np

from srelm._extras import require
from srelm._model.file import PathLike, write_atomically
from srelm._model.model import Model
from srelm._model.network import Array, Convolution, Layer, Scaling

if TYPE_CHECKING:
    from onnx import ModelProto

OPSET = 17
IR_VERSION = 8  # The oldest that has this opset, so that old runtimes load the file.
MAX_BYTES = 2**31 - 2**27  # Protocol Buffers stop at 2 GiB; the rest is room for the metadata.

INTAKE_NOTE = (
    "X holds numeric features. Encoding a table's cells or preparing pictures is not part of this "
    "graph: do it first, as the metadata under srelm.intake describes."
)


def export_onnx(model: Model, path: PathLike) -> None:
    """Write `to_onnx(model)` to a file, atomically."""
    with write_atomically(path) as file:
        file.write(to_onnx(model).SerializeToString())


def to_onnx(model: Model) -> "ModelProto":
    """Translate a model. docs/onnx.md describes the graph's input, outputs and metadata."""
    network, layer = model.network, model.network.layer
    graph = _Graph(network.precision)
    # A large offset comes off before anything is rounded to float32, so the input cannot be.
    input_type = "float64" if layer.scaling else network.precision

    u = _scale(graph, layer.scaling, "X") if layer.scaling else "X"
    if layer.convolution:
        u = _convolve(graph, layer.convolution, u)
    h = _activate(graph, layer, _project(graph, layer, u), u)
    y = graph.op("Gemm", h, graph.real(network.coef), graph.real(network.intercept), transB=1)
    _add_outputs(graph, model, _refuse_non_finite(graph, "X", y))

    helper = graph.onnx.helper
    inputs = [graph.describe("X", input_type, layer.n_features)]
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


class _Graph:
    """A graph under construction. Methods return the name of the value that they add."""

    def __init__(self, precision: str) -> None:
        self.onnx = require("onnx", "onnx")
        self.precision = precision
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.outputs: list[Any] = []
        self.n_bytes = 0

    def op(self, kind: str, *inputs: str | Array, name: str = "", **attributes: Any) -> str:
        """Apply an operator to values, given by name, and to arrays, which become constants."""
        names = [value if isinstance(value, str) else self.constant(value) for value in inputs]
        name = name or f"{kind}_{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(kind, names, [name], name, **attributes))
        return name

    def constant(self, array: Array) -> str:
        self.n_bytes += array.nbytes
        if self.n_bytes > MAX_BYTES:
            raise ValueError("This model is past the 2 GiB limit of an ONNX file. Lower n_keep.")
        name = f"constant_{len(self.constants)}"
        self.constants.append(self.onnx.numpy_helper.from_array(array, name))
        return name

    def real(self, values: Any) -> str:
        """A constant in the network's precision."""
        return self.constant(np.asarray(values, self.precision))

    def cast(self, value: str | Array, dtype: Any) -> str:
        return self.op("Cast", value, to=self._element_type(dtype))

    def reshape(self, value: str, *row_shape: int) -> str:
        return self.op("Reshape", value, np.array([-1, *row_shape], np.int64))

    def output(self, name: str, value: str, dtype: Any, *row_shape: int) -> None:
        self.op("Identity", value, name=name)
        self.outputs.append(self.describe(name, dtype, *row_shape))

    def describe(self, name: str, dtype: Any, *row_shape: int) -> Any:
        shape = ["rows", *row_shape]
        return self.onnx.helper.make_tensor_value_info(name, self._element_type(dtype), shape)

    def _element_type(self, dtype: Any) -> int:
        return self.onnx.helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def _scale(graph: _Graph, scaling: Scaling, x: str) -> str:
    z = graph.op("Mul", graph.op("Sub", x, scaling.offset), scaling.scale)
    if scaling.squashed.any():
        z = graph.op("Where", scaling.squashed, _asinh(graph, z), z)
    return graph.cast(z, graph.precision)


def _asinh(graph: _Graph, z: str) -> str:
    """log(|z| + sqrt(z**2 + 1)) with the sign of z, in float64."""
    # Past 1e8 it grows by just the logarithm of the excess, and z**2 would go on to overflow.
    size = graph.op("Abs", z)
    limit, one = graph.constant(np.array(1e8)), graph.constant(np.array(1.0))
    low = graph.op("Min", size, limit)
    excess = graph.op("Div", graph.op("Max", size, limit), limit)
    root = graph.op("Sqrt", graph.op("Add", graph.op("Mul", low, low), one))
    log = graph.op("Add", graph.op("Log", graph.op("Add", low, root)), graph.op("Log", excess))
    return graph.op("Mul", graph.op("Sign", z), log)


def _convolve(graph: _Graph, convolution: Convolution, z: str) -> str:
    pooled_maps = _pool_natively if graph.precision == "float32" else _pool_by_gathering
    pooled = pooled_maps(graph, convolution, graph.reshape(z, *convolution.image_shape))
    return graph.op("Sqrt", graph.reshape(pooled, math.prod(convolution.output_shape)))


def _pool_natively(graph: _Graph, convolution: Convolution, images: str) -> str:
    channels_first, channels_last = [0, 3, 1, 2], [0, 2, 3, 1]
    maps = graph.op(
        "Conv",
        graph.op("Transpose", images, perm=channels_first),
        graph.real(convolution.filters.transpose(channels_first)),
        graph.real(convolution.bias),
    )
    pooled = graph.op(
        "AveragePool",
        graph.op("Relu", maps),
        kernel_shape=[convolution.pool] * 2,
        strides=[convolution.stride] * 2,
    )
    return graph.op("Transpose", pooled, perm=channels_last)


def _pool_by_gathering(graph: _Graph, convolution: Convolution, images: str) -> str:
    def windows(value: str, axis: int, count: int, side: int, step: int) -> str:
        """Turn an axis into two: the windows, and the places in each."""
        starts = step * np.arange(count, dtype=np.int64)
        return graph.op("Gather", value, starts[:, None] + np.arange(side), axis=axis)

    n_filters, size, _, channels = convolution.filters.shape
    height, width = (side - size + 1 for side in convolution.image_shape[:2])
    patches = windows(windows(images, 2, width, size, 1), 1, height, size, 1)
    patches = graph.op("Transpose", patches, perm=[0, 1, 3, 2, 4, 5])
    maps = graph.op(
        "Gemm",
        graph.reshape(patches, size * size * channels),
        graph.real(convolution.filters.reshape(n_filters, -1)),
        graph.real(convolution.bias),
        transB=1,
    )
    pooled = graph.reshape(graph.op("Relu", maps), height, width, n_filters)
    for axis, count in enumerate(convolution.output_shape[:2], start=1):
        pooled = windows(pooled, axis, count, convolution.pool, convolution.stride)
        pooled = graph.op("ReduceMean", pooled, axes=[axis + 1], keepdims=0)
    return pooled


def _project(graph: _Graph, layer: Layer, u: str) -> str:
    gain, bias = graph.real(layer.gain), graph.real(layer.bias)
    if layer.columns is not None:
        picked = graph.op("Gather", u, layer.columns, axis=1)
        return graph.op("Add", graph.op("Mul", picked, gain), bias)
    assert layer.weights is not None
    # The file keeps the weights' own small type; a runtime folds these two steps as it loads.
    weights = graph.op("Mul", graph.cast(layer.weights, graph.precision), graph.reshape(gain, 1))
    return graph.op("Gemm", u, weights, bias, transB=1)


def _activate(graph: _Graph, layer: Layer, a: str, u: str) -> str:
    match layer.activation:
        case "cosine" if graph.precision == "float64":
            return graph.op("Sin", graph.op("Add", a, graph.real(np.pi / 2)))
        case "rbf":
            metric = graph.real(np.array(layer.metric)[:, None])
            a = graph.op("Sub", a, graph.op("Gemm", graph.op("Mul", u, u), metric))
            return graph.op("Exp", graph.op("Min", a, graph.real(0)))
        case "cosine":
            return graph.op("Cos", a)
        case activation:
            return graph.op(activation.capitalize(), a)


def _refuse_non_finite(graph: _Graph, x: str, y: str) -> str:
    """`y`, by a route that fails if a row of `x` or `y` is not finite.

    ONNX cannot raise, and ArgMax would label a row of NaN. But an index out of range is an error,
    and ONNX Runtime's message for it quotes the node's name.
    """

    def is_bad(rows: str) -> str:
        total = graph.op("ReduceSum", rows, np.array([1], np.int64))
        return graph.op("IsNaN", graph.cast(graph.op("Sub", total, total), "float32"))

    index = graph.cast(graph.op("Or", is_bad(x), is_bad(y)), "int64")
    zero = graph.op("Gather", graph.real([0]), index, name="X_must_not_hold_NaN_or_infinity")
    return graph.op("Add", y, zero)


def _add_outputs(graph: _Graph, model: Model, y: str) -> None:
    real, n_outputs = graph.precision, len(model.network.intercept)
    flat = n_outputs == 1 and (model.flat or model.task == "classification")
    scores, score_shape = (graph.reshape(y), ()) if flat else (y, (n_outputs,))
    if model.task == "regression":
        graph.output("prediction", scores, real, *score_shape)
        return

    logits = graph.op("Mul", y, graph.real(model.sharpness))
    if model.task == "multilabel":
        positive = graph.cast(graph.op("Greater", y, graph.real(0)), "int64")
        graph.output("prediction", positive, "int64", n_outputs)
        graph.output("probabilities", graph.op("Sigmoid", logits), real, n_outputs)
    else:
        if flat:  # The first of two classes scores zero, and so wins a tie.
            y, logits = (graph.op("Mul", value, graph.real([0, 1])) for value in (y, logits))
        labels = _portable_labels(np.asarray(model.classes))
        winner = graph.op("ArgMax", y, axis=1, keepdims=0)
        graph.output("prediction", graph.op("Gather", labels, winner), labels.dtype)
        graph.output("probabilities", graph.op("Softmax", logits), real, len(labels))
    graph.output("scores", scores, real, *score_shape)


def _portable_labels(classes: Array) -> Array:
    """Numbers and Booleans as they are, and all else as text: ONNX has no other types."""
    if classes.dtype == object and len(set(map(type, classes))) == 1:
        typed = np.array(classes.tolist())
        if typed.dtype.kind in "biuf" and typed.tolist() == classes.tolist():
            classes = typed
    if classes.dtype.kind in "biuf":
        return classes
    texts = [
        label.decode(errors="backslashreplace") if isinstance(label, bytes) else str(label)
        for label in classes
    ]
    return np.array(texts, object)


def _metadata(model: Model) -> dict[str, str]:
    intake = model.intake
    facts = {
        "task": model.task,
        "classes": None if model.classes is None else _portable_labels(model.classes).tolist(),
        "feature_names": getattr(intake, "feature_names", model.feature_names),
        "image_shape": model.image_shape,
        "intake": intake and intake.to_record(),
    }
    return {f"srelm.{key}": json.dumps(fact) for key, fact in facts.items() if fact is not None}
