"""A small convolutional network, trained in PyTorch and served by ONNX Runtime."""

import tempfile
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnx
from onnx import ModelProto, TensorProto, helper, numpy_helper
from onnxruntime import quantization

from srelm._typing import Array

BATCH_ROWS = 128
PEAK_RATE, WEIGHT_DECAY = 8e-3, 0.05


@dataclass(frozen=True)
class Design:
    """Two 5 x 5 convolutions, each with ReLU and 2 x 2 max pooling, and then one hidden layer."""

    filters: tuple[int, int]
    n_units: int
    n_epochs: int


DESIGNS = {"mnist": Design((8, 16), 64, 5), "fashion-mnist": Design((16, 32), 128, 6)}


def train(design: Design, X: Array, y: Array, seed: int) -> list[Array]:
    """The weights and biases of each layer in turn, from rows of 28 x 28 bytes, on one thread."""
    import torch
    from torch import nn

    torch.set_num_threads(1)
    torch.manual_seed(seed)
    first, second = design.filters
    network = nn.Sequential(
        *(nn.Conv2d(1, first, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Conv2d(first, second, 5), nn.MaxPool2d(2), nn.ReLU()),
        *(nn.Flatten(), nn.Linear(16 * second, design.n_units), nn.ReLU()),
        nn.Linear(design.n_units, 10),
    ).to(memory_format=torch.channels_last)  # which trains faster on a CPU
    images, labels = torch.tensor(X / np.float32(255)).view(-1, 1, 28, 28), torch.tensor(y).long()
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=WEIGHT_DECAY, fused=True)
    n_steps = design.n_epochs * -(-len(y) // BATCH_ROWS)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, PEAK_RATE, total_steps=n_steps)
    for _ in range(design.n_epochs):
        for rows in torch.randperm(len(y)).split(BATCH_ROWS):
            optimiser.zero_grad()
            nn.functional.cross_entropy(network(images[rows]), labels[rows]).backward()
            optimiser.step()
            schedule.step()
    return [parameter.detach().contiguous().numpy() for parameter in network.parameters()]


def float_graph(parameters: list[Array]) -> ModelProto:
    """From rows of bytes to labels, with the division by 255 folded into the first filters."""
    names = [f"{kind}{layer}" for layer in range(4) for kind in "wb"]
    arrays = dict(zip(names, parameters, strict=True))
    arrays |= {"w0": arrays["w0"] / 255, "shape": np.array([-1, 1, 28, 28], np.int64)}
    pooling = {"kernel_shape": [2, 2], "strides": [2, 2]}
    steps: list[tuple[str, list[str], dict[str, Any]]] = [
        ("Cast", [], {"to": TensorProto.FLOAT}),
        ("Reshape", ["shape"], {}),
        *(("Conv", ["w0", "b0"], {}), ("Relu", [], {}), ("MaxPool", [], pooling)),
        *(("Conv", ["w1", "b1"], {}), ("Relu", [], {}), ("MaxPool", [], pooling)),
        ("Flatten", [], {}),
        *(("Gemm", ["w2", "b2"], {"transB": 1}), ("Relu", [], {})),
        ("Gemm", ["w3", "b3"], {"transB": 1}),
        ("ArgMax", [], {"axis": 1, "keepdims": 0}),
    ]
    values = ["X", *(f"value{i}" for i in range(1, len(steps))), "label"]
    graph = helper.make_graph(
        [
            helper.make_node(kind, [values[i], *inputs], [values[i + 1]], f"node{i}", **attributes)
            for i, (kind, inputs, attributes) in enumerate(steps)
        ],
        "cnn",
        [helper.make_tensor_value_info("X", TensorProto.UINT8, ["rows", 784])],
        [helper.make_tensor_value_info("label", TensorProto.INT64, ["rows"])],
        [numpy_helper.from_array(array, name) for name, array in arrays.items()],
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8)


def int8_graph(graph: ModelProto, X: Array) -> ModelProto:
    """ONNX Runtime's static quantisation, with its ranges taken from these rows."""
    feeds = iter([{"X": X}, None])
    with tempfile.TemporaryDirectory() as folder:
        source, target = Path(folder) / "float.onnx", Path(folder) / "int8.onnx"
        onnx.save(graph, source)
        quantization.quant_pre_process(source, source, skip_symbolic_shape=True)
        quantization.quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(feeds)),
            quantization.QuantFormat.QOperator,
            activation_type=quantization.QuantType.QUInt8,
        )
        return onnx.load(target)
