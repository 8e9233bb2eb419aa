"""Radial basis functions."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from srelm._core.structs import Struct
from srelm._network.affine import AffineNodes
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.codegen.graph import Graph
from srelm._network.packing.layout import Layout
from srelm._network.parts import Nodes, check_array, read_fields
from srelm._typing import Array, Record


@dataclass(frozen=True, eq=False)
class RadialNodes(Nodes):
    """h = exp(min(0, affine(u) - metric @ u^2)), which is how exp(-metric @ (u - c)^2) expands."""

    TYPE = "radial"
    activation = "rbf"

    affine: AffineNodes  # with the identity for an activation
    metric: Array  # (n_inputs,) float64

    def __post_init__(self) -> None:
        check_array("metric", self.metric, (self.n_inputs,), "float64")
        if self.affine.activation != "identity":
            raise ValueError("The affine part of radial nodes takes no activation.")

    def __len__(self) -> int:
        return len(self.affine)

    @property
    def n_inputs(self) -> int:
        return self.affine.n_inputs

    @property
    def takes_bytes(self) -> bool:
        return self.affine.takes_bytes

    @property
    def factors(self) -> list[Array]:
        return [*self.affine.factors, self.metric]

    @property
    def operations(self) -> Array:
        return self.affine.operations

    @property
    def flash(self) -> Array:
        return self.affine.flash

    @property
    def reads(self) -> Array:
        return self.affine.reads | (self.metric != 0)

    def take(self, units: Array) -> Self:
        return replace(self, affine=self.affine.take(units))

    def take_inputs(self, kept: Array) -> Self:
        return type(self)(self.affine.take_inputs(kept), self.metric[kept])

    def backward(self, inputs: Array, upstream: Array) -> Array:
        exponents = self.affine.sums(inputs) - (np.square(inputs) @ self.metric)[:, None]
        by_exponent = upstream * np.exp(np.minimum(exponents, 0))
        by_norm = by_exponent.sum(axis=1, keepdims=True)
        return self.affine.backward(inputs, by_exponent) - 2 * by_norm * self.metric * inputs

    def to_record(self) -> Record:
        return {"affine": self.affine.to_record(), "metric": self.metric}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        affine, metric = read_fields(record, cls.TYPE, "affine", "metric")
        return cls(AffineNodes.from_record(affine), metric)

    def pack(self, layout: Layout) -> tuple[Struct, Array]:
        affine, order = self.affine.pack(layout)
        metric = self.metric.copy()
        return Struct("srelm_radial", affine=affine, n_inputs=len(metric), metric=metric), order

    def to_onnx(self, graph: Graph, inputs: str) -> str:
        norms = graph.op("Gemm", graph.op("Mul", inputs, inputs), graph.real(self.metric[:, None]))
        a = graph.op("Sub", self.affine.to_onnx(graph, inputs), norms)
        return graph.op("Exp", graph.op("Min", a, graph.real(0)))

    def to_c(self, source: CSource, inputs: Vector, h: Vector) -> Array:
        reading, activation = source.reading(inputs), source.expand("a > 0 ? 1 : exp$f(a)")
        metric = source.wide(self.metric)
        norm = source.define("norm", **reading, metric=metric, n_inputs=self.n_inputs)
        if source.is_small:
            return self.affine.to_small_c(source, inputs, h, activation, f"{norm}(u)")
        order = self.affine.to_c(source, inputs, h)
        source.call(
            "radial", inputs, h, **reading, norm=norm, activation=activation, n_nodes=len(self)
        )
        return order
