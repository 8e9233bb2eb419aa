"""What an explanation compares a row with: summaries of training's rows, and none of the rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from srelm._network import Block, BoxNodes, ColumnNodes, Convolution, Layer, Network
from srelm._network.parts import check_array, read_fields
from srelm._typing import Array, Record

MAX_BOX_COLUMNS = 8  # so that a byte holds the set of those that a row fails


class _Shares(NamedTuple):
    base: Any
    shares: Array


class Explanation(_Shares):
    """What `explain` returns. It unpacks as base and shares."""

    columns: list[str]  # the name of each, along the second axis of the shares

    @classmethod
    def of(cls, base: Any, shares: Array, columns: list[str]) -> Self:
        made = cls(base, shares)
        made.columns = list(columns)
        return made


@dataclass(frozen=True, eq=False)
class Background:
    """For the nodes of the last exit. It does not depend on their readout."""

    node_means: Array  # (n_nodes,) float64
    # (n_points, n_features) float64: blends of rows, on which smooth nodes have about their means.
    points: Array | None
    # float32. For each box in turn, the share of the rows that fail each subset of its columns.
    patterns: Array | None
    is_whole: Array | None  # (n_features,) bool, by which rules are worded

    def check(self, network: Network) -> None:
        layer = network.without_early_exits().layer
        check_array("node_means", self.node_means, (layer.n_nodes,), "float64")
        if any(map(needs_points, layer.blocks)):
            check_array("points", self.points, (None, layer.n_features), "float64")
        if (counts := count_patterns(layer)).any():
            if counts.max() > 2**MAX_BOX_COLUMNS:
                raise ValueError("A box reads too many columns to have a background.")
            check_array("patterns", self.patterns, (int(counts.sum()),), "float32")
            check_array("is_whole", self.is_whole, (layer.n_features,), "bool")

    def to_record(self) -> Record:
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(*read_fields(record, "background", *cls.__dataclass_fields__))


def needs_points(block: Block) -> bool:
    is_convolved = any(isinstance(stage, Convolution) for stage in block.stages)
    return is_convolved or not isinstance(block.nodes, BoxNodes | ColumnNodes)


def count_patterns(layer: Layer) -> Array:
    """For each hidden output: the subsets of its columns if it is a box, and otherwise 0."""
    counts = [
        2 << number_distinct(block.nodes.columns).max(axis=1)
        if isinstance(block.nodes, BoxNodes)
        else np.zeros(len(block.nodes), int)
        for block in layer.blocks
    ]
    return np.concatenate(counts)[layer.places]


def number_distinct(values: Array) -> Array:
    """In each row of a matrix, number the distinct values in the order of their first places."""
    firsts = (values[:, :, None] == values[:, None]).argmax(axis=2)
    numbers = (firsts == np.arange(values.shape[1])).cumsum(axis=1) - 1
    return np.take_along_axis(numbers, firsts, axis=1)


def failures(boxes: BoxNodes, bits: Array, U: Array) -> Array:
    """(boxes, rows) uint8: for each condition that a row fails, its one of `bits` is set."""
    by_column, found = U.T.astype(np.float32, order="C"), np.zeros((len(boxes), len(U)), np.uint8)
    for columns, cuts, above, bit in zip(
        boxes.columns.T, boxes.cuts.T, boxes.above.T, bits.T, strict=True
    ):
        fails = (by_column[columns] > cuts[:, None]) != above[:, None]
        found |= fails.view(np.uint8) * (1 << bit[:, None]).astype(np.uint8)
    return found
