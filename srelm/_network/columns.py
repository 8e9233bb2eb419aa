"""Nodes that each read a single input."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from srelm._core.structs import Struct, enum_value
from srelm._network.activations import ACTIVATIONS, check_activation
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.codegen.graph import Graph
from srelm._network.codegen.literals import as_indices, index_size
from srelm._network.packing.layout import Layout
from srelm._network.parts import ColumnReaders, check_array, check_counts, check_indices
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class ColumnNodes(ColumnReaders):
    """h = activation(gain * u[columns] + bias)"""

    TYPE = "columns"
    FACTORS = "gain", "bias"
    BY_UNIT = "columns", "gain", "bias"

    gain: Array  # (n_nodes,) float64
    bias: Array  # (n_nodes,) float64
    activation: str

    def __post_init__(self) -> None:
        check_activation(self.activation)
        check_counts("n_inputs", self.width)
        check_array("gain", self.gain, (None,), "float64")
        check_array("bias", self.bias, self.gain.shape, "float64")
        check_indices("columns", self.columns, len(self), self.width)

    @classmethod
    def identity(cls, width: int) -> Self:
        """The inputs themselves."""
        columns = np.arange(width, dtype=np.int64)
        return cls(width, columns, np.ones(width), np.zeros(width), "identity")

    def __len__(self) -> int:
        return len(self.gain)

    @property
    def operations(self) -> Array:
        return np.ones(len(self), int)

    @property
    def flash(self) -> Array:
        return np.full(len(self), index_size(self.width - 1) + 4 + 4)

    def backward(self, inputs: Array, upstream: Array) -> Array:
        slopes = ACTIVATIONS[self.activation].slope(self.gain * inputs[:, self.columns] + self.bias)
        result = np.zeros_like(inputs)
        np.add.at(result.T, self.columns, (upstream * slopes * self.gain).T)
        return result

    def pack(self, layout: Layout) -> tuple[Struct, Array]:
        return Struct(
            "srelm_columns",
            columns=np.pad(self.columns, (0, -len(self) % layout.panel_width)),
            gain=layout.padded(self.gain),
            bias=layout.padded(self.bias),
            activation=enum_value(self.activation),
        ), np.arange(len(self))

    def to_onnx(self, graph: Graph, inputs: str) -> str:
        picked = graph.op("Gather", inputs, self.columns, axis=1)
        a = graph.op("Add", graph.op("Mul", picked, graph.real(self.gain)), graph.real(self.bias))
        return ACTIVATIONS[self.activation].to_onnx(graph, a)

    def to_c(self, source: CSource, inputs: Vector, h: Vector) -> Array:
        source.call(
            "columns",
            inputs,
            h,
            **source.reading(inputs),
            put=source.put,
            n_nodes=len(self),
            columns=as_indices(self.columns),
            gain=source.real(self.gain),
            bias=source.real(self.bias),
            activation=source.expand(ACTIVATIONS[self.activation].in_c),
        )
        return np.arange(len(self))
