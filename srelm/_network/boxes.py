"""Nodes that are constant where a few conditions on single inputs all hold, and zero elsewhere."""

from dataclasses import dataclass

import numpy as np

from srelm._compute.threads import spans
from srelm._core.structs import Struct
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.codegen.graph import Graph
from srelm._network.codegen.literals import as_indices, index_size
from srelm._network.packing.layout import Layout, pad
from srelm._network.parts import ColumnReaders, check_array, check_counts, check_indices
from srelm._typing import Array

PAGE_BOXES = 512  # SRELM_PAGE_BOXES in kernels.h
MAX_CONDITIONS = 32
BOX_COST = 16  # multiply-adds that take as long as a box does


@dataclass(frozen=True, eq=False)
class BoxNodes(ColumnReaders):
    """h = heights * all((float32(u[columns]) > cuts) == above)

    A box with fewer conditions than others repeats one. Rounding u makes every precision agree.
    """

    TYPE = "boxes"
    FACTORS = ("heights",)
    BY_UNIT = "columns", "cuts", "above", "heights"
    activation = "step"

    cuts: Array  # (n_nodes, n_conditions) float32; `columns` has this shape too
    above: Array  # (n_nodes, n_conditions) bool
    heights: Array  # (n_nodes,) float64

    def __post_init__(self) -> None:
        check_counts("n_inputs", self.width)
        check_array("heights", self.heights, (None,), "float64")
        check_array("cuts", self.cuts, (len(self), None), "float32")
        check_array("above", self.above, self.cuts.shape, "bool")
        check_array("columns", self.columns, self.cuts.shape, "int64")
        check_indices("columns", self.columns.ravel(), self.cuts.size, self.width)
        if self.cuts.shape[1] > MAX_CONDITIONS:
            raise ValueError(f"A box can have at most {MAX_CONDITIONS} conditions.")

    def __len__(self) -> int:
        return len(self.heights)

    @property
    def operations(self) -> Array:
        return np.full(len(self), BOX_COST)

    @property
    def flash(self) -> Array:
        condition = index_size(self.width - 1) + 4 + 1  # a column, a cut and a side
        return self._distinct().sum(axis=1) * condition + 2 + 4

    def backward(self, inputs: Array, upstream: Array) -> Array:
        """A step has no slope, so use the change as each input takes a neighbouring row's value.

        For a staircase along a line, its root mean square is the line's slope.
        """
        others, result = np.roll(inputs, 1, axis=0), np.zeros_like(inputs)
        fails = (inputs[:, self.columns] > self.cuts) != self.above
        n_failed, spreads = fails.sum(axis=2), np.sqrt(2) * inputs.std(axis=0)
        for column in np.flatnonzero(self.reads & (spreads > 0)):
            is_on = self.columns == column
            boxes = np.flatnonzero(is_on.any(axis=1))
            was_in = n_failed[:, boxes] == 0
            rest_hold = n_failed[:, boxes] == (fails[:, boxes] & is_on[boxes]).sum(axis=2)
            moved = (others[:, column, None, None] > self.cuts[boxes]) != self.above[boxes]
            is_in = rest_hold & ~(moved & is_on[boxes]).any(axis=2)
            change = (upstream[:, boxes] * (is_in - was_in.astype(float))) @ self.heights[boxes]
            direction = np.sign(others[:, column] - inputs[:, column])
            result[:, column] = change * direction / spreads[column]
        return result

    def pack(self, layout: Layout) -> tuple[Struct, Array]:
        order = np.arange(len(self))
        pages = [self.take(order[span])._pack_page() for span in spans(len(self), PAGE_BOXES)]
        return Struct("srelm_boxes", pages=pages, heights=layout.padded(self.heights)), order

    def _pack_page(self) -> Struct:
        # Complex numbers sort as pairs do, and far faster.
        distinct, numbers = np.unique(self.columns + 1j * self.cuts, return_inverse=True)
        columns, counts = np.unique(distinct.real.astype(np.int64), return_counts=True)
        # Each column has one more bin than it has cuts, so cut k ends bin k + its column's place.
        places, firsts = columns.searchsorted(self.columns), np.r_[0, np.cumsum(counts + 1)]
        next_bins = numbers.reshape(self.cuts.shape) + places + 1
        # A condition rules out a run of bins. Count the runs that have begun and not ended.
        changes, boxes = np.zeros((firsts[-1] + 1, len(self)), np.int8), np.arange(len(self))
        for place, next_bin, above in zip(places.T, next_bins.T, self.above.T, strict=True):
            changes[np.where(above, firsts[place], next_bin), boxes] += 1
            changes[np.where(above, next_bin, firsts[place + 1]), boxes] -= 1
        allowed = changes[:-1].cumsum(axis=0, dtype=np.int8) == 0
        return Struct(
            "srelm_box_page",
            n_columns=len(columns),
            columns=columns,
            starts=np.r_[0, np.cumsum(counts)].astype(np.int64),
            cuts=distinct.imag.astype(np.float32),
            masks=pad(np.packbits(allowed, 1, "little"), PAGE_BOXES // 8, np.uint8),
        )

    def to_onnx(self, graph: Graph, inputs: str) -> str:
        rounded, inside = graph.cast(inputs, "float32"), None
        for columns, cuts, above in zip(self.columns.T, self.cuts.T, self.above.T, strict=True):
            is_above = graph.op("Greater", graph.op("Gather", rounded, columns, axis=1), cuts)
            holds = graph.op("Xor", is_above, ~above)
            inside = graph.op("And", inside, holds) if inside else holds
        assert inside
        return graph.op("Mul", graph.cast(inside, graph.precision), graph.real(self.heights))

    def _distinct(self) -> Array:
        """The mask of the conditions that do not repeat an earlier one of their box."""
        conditions = np.stack([self.columns, self.cuts, self.above], axis=2)
        are_same = (conditions[:, :, None] == conditions[:, None]).all(axis=3)
        return ~np.tril(are_same, -1).any(axis=2)

    def to_c(self, source: CSource, inputs: Vector, h: Vector) -> Array:
        is_new = self._distinct()
        source.call(
            "boxes",
            inputs,
            h,
            **source.reading(inputs),
            put=source.put,
            n_nodes=len(self),
            ends=as_indices(is_new.sum(axis=1).cumsum()),
            columns=as_indices(self.columns[is_new]),
            cuts=self.cuts[is_new],
            above=self.above[is_new],
            heights=source.real(self.heights),
        )
        return np.arange(len(self))
