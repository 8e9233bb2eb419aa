"""Nodes that activate a weighted sum."""

import math
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Self

import numpy as np

from srelm._core.structs import Struct, enum_value
from srelm._network.activations import ACTIVATIONS, check_activation
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.codegen.graph import Graph
from srelm._network.codegen.literals import as_indices, c_type, index_size
from srelm._network.codegen.runs import group_by_runs, own_runs
from srelm._network.packing.layout import Layout
from srelm._network.packing.sparsity import group_by_support, pack_sparsely
from srelm._network.parts import (
    MAX_BYTE_INPUTS,
    Nodes,
    check_array,
    check_counts,
    read_fields,
)
from srelm._typing import Array, Record


@dataclass(frozen=True, eq=False)
class AffineNodes(Nodes):
    """h = activation(gain * (weights @ u) + bias)"""

    TYPE = "affine"
    FACTORS = BY_UNIT = "weights", "gain", "bias"

    weights: Array  # (n_nodes, n_inputs) int8 or float32
    gain: Array  # (n_nodes,) float64
    bias: Array  # (n_nodes,) float64
    activation: str

    def __post_init__(self) -> None:
        check_activation(self.activation)
        check_array("gain", self.gain, (None,), "float64")
        check_array("bias", self.bias, self.gain.shape, "float64")
        check_array("weights", self.weights, (len(self), None), "int8", "float32")

    def __len__(self) -> int:
        return len(self.gain)

    @property
    def n_inputs(self) -> int:
        return int(self.weights.shape[1])

    @property
    def takes_bytes(self) -> bool:
        return self.weights.dtype == np.int8 and self.n_inputs <= MAX_BYTE_INPUTS

    @property
    def operations(self) -> Array:
        return 1 + np.count_nonzero(self.weights, axis=1)

    @property
    def flash(self) -> Array:
        nodes, _, lengths = own_runs(self.weights)
        sizes = lengths * self.weights.itemsize + index_size(self.n_inputs) + 1
        return np.bincount(nodes, sizes, len(self)) + 2 + 4 + 4

    @property
    def reads(self) -> Array:
        return np.asarray(self.weights.any(axis=0))

    def followed_by(self, others: Nodes) -> Self | None:
        if not isinstance(others, AffineNodes) or others.activation != self.activation:
            return None
        weights, gain, bias = map(np.concatenate, zip(self.factors, others.factors, strict=True))
        return replace(self, weights=weights, gain=gain, bias=bias)

    def take_inputs(self, kept: Array) -> Self:
        return replace(self, weights=self.weights.compress(kept, axis=1))

    def sums(self, inputs: Array) -> Array:
        """What the activation is applied to."""
        return self.gain * (inputs @ self.weights.T) + self.bias

    def backward(self, inputs: Array, upstream: Array) -> Array:
        slopes = ACTIVATIONS[self.activation].slope(self.sums(inputs))
        return (upstream * slopes * self.gain) @ self.weights

    def shifted(self, shift: Array) -> Self:
        """The nodes that give the same outputs from `u + shift`."""
        return replace(self, bias=self.bias - self.gain * np.einsum("ij,j->i", self.weights, shift))

    def to_record(self) -> Record:
        # Nodes that read a window are mostly zeros, which then take a bit each.
        is_sparse = np.count_nonzero(self.weights) < self.weights.size / 2
        support = self.weights != 0 if is_sparse else None
        return {
            "n_inputs": self.n_inputs,
            "weights": self.weights if support is None else self.weights[support],
            "support": None if support is None else np.packbits(support, axis=1),
            "gain": self.gain,
            "bias": self.bias,
            "activation": self.activation,
        }

    @classmethod
    def from_record(cls, record: Record) -> Self:
        keys = "n_inputs", "weights", "support", "gain", "bias", "activation"
        n_inputs, weights, support, *rest = read_fields(record, cls.TYPE, *keys)
        check_counts("n_inputs", n_inputs)
        if support is not None:
            check_array("support", support, (None, math.ceil(n_inputs / 8)), "uint8")
            support = np.unpackbits(support, axis=1, count=n_inputs).view(bool)
            if weights.shape != (np.count_nonzero(support),):
                raise ValueError("the weights do not match their support")
            values, weights = weights, np.zeros(support.shape, weights.dtype)
            weights[support] = values
        check_array("weights", weights, (None, n_inputs), "int8", "float32")
        return cls(weights, *rest)

    def pack(self, layout: Layout) -> tuple[Struct, Array]:
        steps, order = layout.as_steps(self.weights), np.arange(len(self))
        if (grouped := group_by_support(steps, layout.panel_width)) is not None:
            steps, order = steps[grouped], grouped
        return Struct(
            "srelm_affine",
            n_steps=steps.shape[1],
            on_bytes=layout.on_bytes,
            has_short_sums=layout.has_short_sums(self.weights),
            centring=layout.centring(self.weights[order]),
            **pack_sparsely(steps, layout),
            gain=layout.padded(self.gain[order]),
            bias=layout.padded(self.bias[order]),
            activation=enum_value(self.activation),
        ), order

    def to_onnx(self, graph: Graph, inputs: str) -> str:
        # The file keeps the weights' own small type; a runtime folds these two steps as it loads.
        gain = graph.real(self.gain[:, None])
        weights = graph.op("Mul", graph.cast(self.weights, graph.precision), gain)
        a = graph.op("Gemm", inputs, weights, graph.real(self.bias), transB=1)
        return ACTIVATIONS[self.activation].to_onnx(graph, a)

    def to_c(self, source: CSource, inputs: Vector, h: Vector) -> Array:
        activation = source.expand(ACTIVATIONS[self.activation].in_c)
        if source.is_small:
            return self.to_small_c(source, inputs, h, activation)
        on_bytes = inputs.dtype == "uint8" and self.takes_bytes
        inputs = inputs if on_bytes else source.as_reals(inputs)
        groups, weight, n_done = group_by_runs(self.weights), c_type(self.weights.dtype), 0
        dots, factor = ("dots_of_bytes", "int16") if on_bytes else ("dots_of_reals", inputs.dtype)
        # A function for each length of product, which the compiler can then unroll.
        for (n_runs, run), alike in groupby(groups, lambda group: group.shape):
            _, starts, nodes, weights = zip(*alike, strict=True)
            ends = n_done + np.cumsum(list(map(len, nodes)))
            source.call(
                "products",
                inputs,
                source.buffer("gathered", factor, n_runs * run),
                h,
                **source.reading(inputs),
                factor=c_type(factor),
                weight=weight,
                dots=source.define(dots, weight=weight, n=n_runs * run),
                run=run,
                n_runs=n_runs,
                n_groups=len(starts),
                first_node=n_done,
                starts=as_indices(np.array(starts)),
                ends=as_indices(ends),
                weights=np.concatenate(weights),
            )
            n_done = ends[-1]
        order = np.concatenate([group.nodes for group in groups])
        source.call(
            "affine",
            h,
            n_nodes=len(self),
            gain=source.real(self.gain[order]),
            bias=source.real(self.bias[order]),
            activation=activation,
        )
        return order

    def to_small_c(
        self, source: CSource, inputs: Vector, h: Vector, activation: str, shift: str = "0"
    ) -> Array:
        nodes, starts, lengths = own_runs(self.weights)
        within = np.arange(lengths.sum()) - np.repeat(lengths.cumsum() - lengths, lengths)
        source.call(
            "small/affine",
            inputs,
            h,
            **source.reading(inputs),
            put=source.put,
            sum="int32_t" if inputs.dtype == "uint8" and self.takes_bytes else "real",
            weight=c_type(self.weights.dtype),
            weights=self.weights[nodes.repeat(lengths), starts.repeat(lengths) + within],
            n_nodes=len(self),
            ends=as_indices(np.bincount(nodes).cumsum()),
            starts=as_indices(starts),
            lengths=as_indices(lengths),
            gain=source.real(self.gain),
            bias=source.real(self.bias),
            shift=shift,
            activation=activation,
        )
        return np.arange(len(self))
