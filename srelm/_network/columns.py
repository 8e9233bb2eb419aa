"""Nodes that each read a single input."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from srelm._network.activations import ACTIVATIONS, activation_code
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.codegen.graph import Graph
from srelm._network.codegen.literals import as_indices, c_type
from srelm._network.packing.layout import Descriptor, Layout
from srelm._network.parts import Nodes, check_array, check_counts, check_indices, read_fields
from srelm._typing import Array, Record


@dataclass(frozen=True, eq=False)
class ColumnNodes(Nodes):
    """h = activation(gain * u[columns] + bias)"""

    TYPE = "columns"

    width: int  # the length of u
    columns: Array  # (n_nodes,) int64
    gain: Array  # (n_nodes,) float64
    bias: Array  # (n_nodes,) float64
    activation: str

    def __post_init__(self) -> None:
        activation_code(self.activation)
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
    def n_inputs(self) -> int:
        return self.width

    @property
    def factors(self) -> list[Array]:
        return [self.gain, self.bias]

    @property
    def multiply_adds(self) -> Array:
        return np.ones(len(self), int)

    @property
    def reads(self) -> Array:
        return np.bincount(self.columns, minlength=self.width) > 0

    def take(self, nodes: Array) -> Self:
        return replace(
            self, columns=self.columns[nodes], gain=self.gain[nodes], bias=self.bias[nodes]
        )

    def take_inputs(self, kept: Array) -> Self:
        places = np.cumsum(kept, dtype=np.int64) - 1
        return replace(self, width=int(kept.sum()), columns=places[self.columns])

    def backward(self, inputs: Array, upstream: Array) -> Array:
        slopes = ACTIVATIONS[self.activation].slope(self.gain * inputs[:, self.columns] + self.bias)
        result = np.zeros_like(inputs)
        np.add.at(result.T, self.columns, (upstream * slopes * self.gain).T)
        return result

    def to_record(self) -> Record:
        return {
            "n_inputs": self.width,
            "columns": self.columns,
            "gain": self.gain,
            "bias": self.bias,
            "activation": self.activation,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        keys = "n_inputs", "columns", "gain", "bias", "activation"
        return cls(*read_fields(record, cls.TYPE, *keys))

    def pack(self, layout: Layout) -> tuple[Descriptor, Array]:
        return {
            "columns": np.pad(self.columns, (0, -len(self) % layout.panel_width)),
            "gain": layout.padded(self.gain),
            "bias": layout.padded(self.bias),
            "activation": activation_code(self.activation),
        }, np.arange(len(self))

    def to_onnx(self, graph: Graph, inputs: str) -> str:
        picked = graph.op("Gather", inputs, self.columns, axis=1)
        a = graph.op("Add", graph.op("Mul", picked, graph.real(self.gain)), graph.real(self.bias))
        return ACTIVATIONS[self.activation].to_onnx(graph, a)

    def to_c(self, source: CSource, inputs: Vector, h: Vector) -> Array:
        source.call(
            "columns",
            inputs,
            h,
            input=c_type(inputs.dtype),
            n_nodes=len(self),
            columns=as_indices(self.columns),
            gain=source.real(self.gain),
            bias=source.real(self.bias),
            activation=source.expand(ACTIVATIONS[self.activation].in_c),
        )
        return np.arange(len(self))
