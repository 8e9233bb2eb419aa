"""Everything from a row to its hidden outputs."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any, Self

import numpy as np

from srelm._network.affine import AffineNodes
from srelm._network.boxes import BoxNodes
from srelm._network.columns import ColumnNodes
from srelm._network.convolution import Convolution
from srelm._network.parts import Nodes, Part, Stage, check_indices, read_fields
from srelm._network.radial import RadialNodes
from srelm._network.scaling import Scaling
from srelm._network.signal_filters import SignalFilters
from srelm._typing import Array, Record

# The types that a model file may name.
STAGE_TYPES: tuple[type[Stage], ...] = (Scaling, Convolution, SignalFilters)
NODE_TYPES: tuple[type[Nodes], ...] = (AffineNodes, RadialNodes, ColumnNodes, BoxNodes)

# With this many columns, their Gram matrix costs as much as that of a whole pool of nodes.
MIN_WIDE_FEATURES = 2_000
# Float32 kernels take inputs up to 1e18. Their sums cannot overflow with weights within this.
MAX_FLOAT32_PARAMETER = 1e15


@dataclass(frozen=True, eq=False)
class Block:
    """Nodes of one type, and the stages that make their input from a row.

    Neighbouring blocks that hold the very same stages compute them once.
    """

    stages: tuple[Stage, ...]
    nodes: Nodes

    def __post_init__(self) -> None:
        for stage, reader in zip(self.stages, self.parts[1:], strict=True):
            if stage.n_outputs != reader.n_inputs:
                raise ValueError(
                    f"The {stage.TYPE} gives {stage.n_outputs} values, but the {reader.TYPE} "
                    f"after it takes {reader.n_inputs}."
                )

    @property
    def parts(self) -> tuple[Part, ...]:
        return *self.stages, self.nodes


@dataclass(frozen=True, eq=False)
class Layer:
    """Blocks side by side. With their nodes numbered in turn, hidden output j is node order[j]."""

    blocks: tuple[Block, ...]
    order: Array | None = None  # (n_nodes,) int64; None if the nodes are in order

    def __post_init__(self) -> None:
        if len({block.parts[0].n_inputs for block in self.blocks}) != 1:
            raise ValueError("A layer needs blocks, which take rows of one length.")
        if self.order is not None:
            check_indices("order", self.order, self.n_nodes, self.n_nodes)
            if len(np.unique(self.order)) < self.n_nodes:
                raise ValueError("order must name each node once.")

    @classmethod
    def of(cls, nodes: Nodes, stages: Iterable[Stage] = ()) -> Self:
        """A layer of one block."""
        return cls((Block(tuple(stages), nodes),))

    @classmethod
    def identity(cls, stages: Sequence[Stage], n_features: int = 0) -> Self:
        """The layer that gives the stages' outputs or, with no stages, a row's `n_features`."""
        return cls.of(ColumnNodes.identity(stages[-1].n_outputs if stages else n_features), stages)

    @classmethod
    def join(cls, layers: Sequence[Self]) -> Self:
        """The layer whose hidden outputs are those of each of these in turn."""
        starts = np.cumsum([0, *(layer.n_nodes for layer in layers[:-1])])
        order = np.concatenate([start + x.places for start, x in zip(starts, layers, strict=True)])
        return cls(
            tuple(block for layer in layers for block in layer.blocks), _unless_sorted(order)
        )

    @property
    def n_features(self) -> int:
        return self.blocks[0].parts[0].n_inputs

    @property
    def n_nodes(self) -> int:
        return int(self.starts[-1])

    @cached_property
    def starts(self) -> Array:
        """The number of each block's first node, and last the number of nodes."""
        return np.cumsum([0, *(len(block.nodes) for block in self.blocks)], dtype=np.int64)

    @property
    def places(self) -> Array:
        """`order` as an array, even if the nodes are in order."""
        return np.arange(self.n_nodes, dtype=np.int64) if self.order is None else self.order

    @property
    def stages(self) -> list[Stage]:
        """Each stage, as often as it is computed."""
        return [stage for stages, _ in self.groups() for stage in stages]

    @property
    def activation(self) -> str:
        """The last block's activation that is not the identity, if there is one."""
        names = [block.nodes.activation for block in self.blocks]
        return next((name for name in reversed(names) if name != "identity"), "identity")

    @property
    def parts(self) -> list[Part]:
        """Each stage, as often as it is computed, and each block's nodes."""
        return [*self.stages, *(block.nodes for block in self.blocks)]

    @property
    def takes_bytes(self) -> bool:
        """Whether some block's first product is exact in integers, for rows of bytes."""
        return any(block.parts[0].takes_bytes for block in self.blocks)

    @property
    def pools_or_takes_bytes(self) -> bool:
        """Whether some part pools the responses of filters, or has weights made for bytes."""
        return any(part.pools or part.takes_bytes for part in self.parts)

    @property
    def fits_float32(self) -> bool:
        """Whether its parameters are too small to overflow sums in float32."""
        arrays = (array for part in self.parts for array in part.factors)
        return max(float(max(a.max(), -a.min())) for a in arrays) <= MAX_FLOAT32_PARAMETER

    @property
    def is_linear(self) -> bool:
        """Whether the nodes are just the row's own columns, perhaps scaled."""
        are_columns = all(isinstance(block.nodes, ColumnNodes) for block in self.blocks)
        are_rescaled = all(stage.origins is not None for stage in self.stages)
        return are_columns and are_rescaled and self.activation == "identity"

    @property
    def is_wide_and_plain(self) -> bool:
        """Whether it is a linear map of very many columns, which can skip a row's zeros."""
        (first, *others), is_wide = self.blocks, self.n_features >= MIN_WIDE_FEATURES
        is_plain = isinstance(first.nodes, ColumnNodes) and first.nodes.activation == "identity"
        return is_wide and is_plain and not first.stages and not others

    @property
    def is_bounded(self) -> bool:
        """Whether some input is clipped."""
        return any(stage.is_bounded for stage in self.stages)

    @property
    def signal_shape(self) -> tuple[int, int] | None:
        """(channels, length), if its rows are signals."""
        shapes = (stage.signal_shape for stage in self.stages if isinstance(stage, SignalFilters))
        return next(shapes, None)

    @property
    def takes_padding(self) -> bool:
        """Whether a row may end early, in NaN."""
        return all(block.stages and block.stages[0].takes_padding for block in self.blocks)

    @property
    def reads(self) -> Array:
        """The mask of the features that some node may depend on."""
        mask = np.zeros(self.n_features, bool)
        for block in self.pruned().blocks:
            mask |= block.parts[0].reads
        return mask

    @property
    def node_costs(self) -> Array:
        """The multiply-adds of each hidden output, for one row, without those of the stages."""
        return np.concatenate([block.nodes.operations for block in self.blocks])[self.places]

    @property
    def node_flash(self) -> Array:
        """The same in bytes of exported C."""
        return np.concatenate([block.nodes.flash for block in self.blocks])[self.places]

    @property
    def shared_units(self) -> Array | None:
        """The filter behind each hidden output, if the nodes just pass pooled features on."""
        (first, *others), nodes = self.blocks, self.blocks[0].nodes
        if others or not (
            first.stages and first.stages[-1].pools and isinstance(nodes, ColumnNodes)
        ):
            return None
        return first.stages[-1].units[nodes.columns][self.places]

    @property
    def multiply_adds(self) -> int:
        """For one row."""
        return sum(int(part.operations.sum()) for part in self.parts)

    def groups(self) -> list[tuple[tuple[Stage, ...], list[Nodes]]]:
        """For each run of blocks that share their stages: the stages, and each block's nodes."""
        runs = groupby(self.blocks, lambda block: block.stages)
        return [(stages, [block.nodes for block in run]) for stages, run in runs]

    def take(self, nodes: Array) -> Self:
        """Just these hidden outputs, in this order, without the work that none of them reads."""
        return self.select(nodes).pruned()

    def select(self, nodes: Array) -> Self:
        """Just these hidden outputs, in this order, on the stages as they are."""
        return self.split([nodes])

    def split(self, parts: Sequence[Array]) -> Self:
        """`select` of each part in turn, where each part gets blocks of its own."""
        blocks: list[Block] = []
        order = np.empty(0, np.int64)
        for nodes in parts:
            places = self.places[nodes]
            owners = np.searchsorted(self.starts, places, side="right") - 1
            order = np.r_[order, len(order) + np.argsort(np.argsort(owners, kind="stable"))]
            for index in np.unique(owners):
                block, own = self.blocks[index], places[owners == index] - self.starts[index]
                blocks.append(Block(block.stages, block.nodes.take(own)))
        return type(self)(tuple(blocks), _unless_sorted(order))

    def in_turn(self, parts: Sequence[Array]) -> Self:
        """`split`, but a part does not wait for the filters of later ones, if it need not."""
        if self.shared_units is not None and self.stages[-1].is_divisible:
            return self.join([self.take(nodes) for nodes in parts])
        return self.split(parts)

    def pruned(self) -> Self:
        """Without the units of each block's last stage that no node reads."""
        blocks = tuple(block for group in self.groups() for block in _drop_unread(*group))
        return type(self)(blocks, self.order)

    def merged(self) -> Self:
        """The same hidden outputs, with neighbouring blocks as one where their nodes allow."""
        blocks = [self.blocks[0]]
        for block in self.blocks[1:]:
            both = blocks[-1].stages == block.stages and blocks[-1].nodes.followed_by(block.nodes)
            blocks[-1:] = [Block(block.stages, both)] if both else [blocks[-1], block]
        return type(self)(tuple(blocks), self.order)

    def to_record(self) -> Record:
        groups = [
            {"stages": list(map(_typed_record, stages)), "nodes": list(map(_typed_record, nodes))}
            for stages, nodes in self.groups()
        ]
        return {"groups": groups, "order": self.order}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        groups, order = read_fields(record, "layer", "groups", "order")
        blocks: list[Block] = []
        for group in groups:
            stages, nodes = read_fields(group, "group of blocks", "stages", "nodes")
            shared = tuple(_read_typed(stage, STAGE_TYPES) for stage in stages)
            blocks += [Block(shared, _read_typed(each, NODE_TYPES)) for each in nodes]
        return cls(tuple(blocks), order)


def _drop_unread(stages: tuple[Stage, ...], readers: list[Nodes]) -> list[Block]:
    needed = np.logical_or.reduce([nodes.reads for nodes in readers])
    if stages and needed.any() and not needed.all():
        units = stages[-1].units_for(needed)
        if not units.all():
            kept, last = units[stages[-1].units], stages[-1].take(np.flatnonzero(units))
            stages, readers = (*stages[:-1], last), [nodes.take_inputs(kept) for nodes in readers]
    return [Block(stages, nodes) for nodes in readers]


def _unless_sorted(order: Array) -> Array | None:
    return None if (np.diff(order) > 0).all() else order.astype(np.int64)


def _typed_record(part: Part) -> Record:
    return {"type": part.TYPE, **part.to_record()}


def _read_typed(record: Record, types: Sequence[type[Part]]) -> Any:
    for kind in types:
        if record["type"] == kind.TYPE:
            return kind.from_record({key: record[key] for key in record if key != "type"})
    raise ValueError(f"it has a part of the unknown type {record['type']!r}")
