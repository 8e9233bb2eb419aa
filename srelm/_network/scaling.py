"""A change of units for each column."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from srelm._core.structs import Struct
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.codegen.graph import Graph
from srelm._network.codegen.literals import as_indices
from srelm._network.packing.layout import Layout
from srelm._network.parts import Stage, check_array, check_counts, check_indices
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class Scaling(Stage):
    """z = (clip(x[columns]) - offset) * scale, then asinh of the squashed ones; all in float64."""

    TYPE = "scaling"
    takes_doubles = True

    n_features: int
    columns: Array  # (n_outputs,) int64, ascending: all features, until pruning drops some
    offset: Array  # (n_outputs,) float64
    scale: Array  # (n_outputs,) float64
    squashed: Array  # (n_outputs,) bool: columns with long tails
    bounds: Array | None = None  # (2, n_outputs) float64: what x is clipped to

    def __post_init__(self) -> None:
        check_counts("n_features", self.n_features)
        check_array("offset", self.offset, (None,), "float64")
        check_array("scale", self.scale, self.offset.shape, "float64")
        check_array("squashed", self.squashed, self.offset.shape, "bool")
        check_indices("columns", self.columns, self.n_outputs, self.n_features)
        if (np.diff(self.columns) <= 0).any():
            raise ValueError("The scaling's columns must ascend.")
        if self.bounds is not None:
            check_array("bounds", self.bounds, (2, self.n_outputs), "float64")
            if (self.bounds[0] > self.bounds[1]).any():
                raise ValueError("The scaling's lower bounds must not pass its upper ones.")

    @classmethod
    def of_all(cls, offset: Array, scale: Array, squashed: Array | None = None) -> Self:
        n = len(offset)
        squashed = np.zeros(n, bool) if squashed is None else squashed
        return cls(n, np.arange(n, dtype=np.int64), offset, scale, squashed)

    @property
    def n_inputs(self) -> int:
        return self.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.offset)

    @property
    def origins(self) -> Array:
        return self.columns

    @property
    def is_bounded(self) -> bool:
        return self.bounds is not None

    @property
    def reads(self) -> Array:
        return np.bincount(self.columns, minlength=self.n_features) > 0

    @property
    def operations(self) -> Array:
        return np.ones(self.n_outputs, int)

    def take(self, units: Array) -> Self:
        arrays = (array[units] for array in (self.columns, self.offset, self.scale, self.squashed))
        columns, offset, scale, squashed = arrays
        bounds = None if self.bounds is None else self.bounds[:, units]
        return type(self)(self.n_features, columns, offset, scale, squashed, bounds)

    def backward(self, inputs: Array, upstream: Array) -> Array:
        x, result = inputs[:, self.columns], np.zeros_like(inputs)
        clipped = x if self.bounds is None else x.clip(*self.bounds)
        divisor = np.where(self.squashed, np.hypot(1, (clipped - self.offset) * self.scale), 1)
        result[:, self.columns] = upstream * (clipped == x) * self.scale / divisor
        return result

    def within(self, bounds: Array) -> Self:
        """Clip to these bounds, of shape (2, n_outputs) or (2, 1). An infinite one is no bound."""
        if np.isinf(bounds).all():
            return self
        return replace(self, bounds=np.nan_to_num(np.broadcast_to(bounds, (2, self.n_outputs))))

    def without_offsets(self, largest: float) -> tuple[Self, Array]:
        """Drop the offsets that scale to at most `largest`. Also return what that adds to z."""
        with np.errstate(over="ignore", under="ignore"):
            shift = self.offset * self.scale
        moved = (np.abs(shift) <= largest) & ~self.squashed
        return replace(self, offset=np.where(moved, 0, self.offset)), np.where(moved, shift, 0)

    def pack(self, layout: Layout) -> Struct:
        squashed = np.flatnonzero(self.squashed).astype(np.int64)
        return Struct(
            "srelm_scaling",
            n_inputs=self.n_inputs,
            n_outputs=self.n_outputs,
            columns=self.columns.copy() if self.n_outputs < self.n_inputs else None,
            bounds=None if self.bounds is None else self.bounds.flatten(),
            offset=self.offset.copy(),
            scale=self.scale.copy(),
            n_squashed=len(squashed),
            squashed=squashed,
        )

    def to_onnx(self, graph: Graph, inputs: str) -> str:
        x = graph.cast(inputs, "float64")
        if self.n_outputs < self.n_inputs:
            x = graph.op("Gather", x, self.columns, axis=1)
        if self.bounds is not None:
            x = graph.op("Min", graph.op("Max", x, self.bounds[0]), self.bounds[1])
        z = graph.op("Mul", graph.op("Sub", x, self.offset), self.scale)
        if self.squashed.any():
            z = graph.op("Where", self.squashed, _asinh(graph, z), z)
        return z

    def to_c(self, source: CSource, inputs: Vector) -> Vector:
        z = source.result(inputs, source.number, self.n_outputs)
        widest = np.tile([[-1], [1]], z.size) * np.finfo(float).max
        lower, upper = widest if self.bounds is None else self.bounds
        result = "value"
        if self.squashed.any():
            squashed = source.constant("squashed", self.squashed)
            result = source.expand(f"{squashed}[i] ? asinh$F(value) : value")
        source.call(
            "scaling",
            inputs,
            z,
            **source.reading(inputs),
            n=z.size,
            columns=as_indices(self.columns),
            lower=source.wide(lower),
            upper=source.wide(upper),
            offset=source.wide(self.offset),
            scale=source.wide(self.scale),
            result=result,
        )
        return z


def _asinh(graph: Graph, z: str) -> str:
    """log(|z| + sqrt(z**2 + 1)) with the sign of z, in float64."""
    # Past 1e8 it grows by just the logarithm of the excess, and z**2 would go on to overflow.
    size = graph.op("Abs", z)
    limit, one = graph.constant(np.array(1e8)), graph.constant(np.array(1.0))
    low = graph.op("Min", size, limit)
    excess = graph.op("Div", graph.op("Max", size, limit), limit)
    root = graph.op("Sqrt", graph.op("Add", graph.op("Mul", low, low), one))
    log = graph.op("Add", graph.op("Log", graph.op("Add", low, root)), graph.op("Log", excess))
    return graph.op("Mul", graph.op("Sign", z), log)
