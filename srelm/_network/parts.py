"""What every type of stage and of node provides, and the checks that they share."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields, replace
from typing import Any, ClassVar, Self

import numpy as np

from srelm._core.structs import Struct
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.codegen.graph import Graph
from srelm._network.packing.layout import Layout
from srelm._typing import Array, Record

# AVX2 adds two products of a byte and a weight in a saturating int16: 2 * 255 * 63 just fits.
MAX_INTEGER_WEIGHT = 63
MAX_BYTE_INPUTS = 2**31 // (255 * MAX_INTEGER_WEIGHT)  # Their sum fits an int32.


@dataclass(frozen=True, eq=False)
class Part(ABC):
    """A stage, or some nodes.

    It is made of *units*, each of which can be kept or dropped alone: a filter, a column, a node.
    """

    TYPE: ClassVar[str]  # its name in a model file and in kernels.h
    FACTORS: ClassVar[tuple[str, ...]] = ()  # the fields that kernels hold in their own precision
    # The fields with an entry for each unit, along their first axis. They may be None.
    BY_UNIT: ClassVar[tuple[str, ...]] = ()
    pools: ClassVar[bool] = False  # whether each output sums many responses, and so is seldom zero

    @property
    @abstractmethod
    def n_inputs(self) -> int: ...

    @property
    def reads(self) -> Array:
        """The mask of the inputs that some output may depend on."""
        return np.ones(self.n_inputs, bool)

    @property
    def takes_bytes(self) -> bool:
        """Whether its products with an input of bytes are exact in integers."""
        return False

    @property
    def factors(self) -> list[Array]:
        return [getattr(self, name) for name in self.FACTORS]

    @property
    @abstractmethod
    def operations(self) -> Array:
        """The multiply-adds of each unit, for one row."""

    def take(self, units: Array) -> Self:
        """Just these units, in this order."""
        arrays = {name: getattr(self, name) for name in self.BY_UNIT}
        return replace(self, **{name: a[units] for name, a in arrays.items() if a is not None})

    @abstractmethod
    def backward(self, inputs: Array, upstream: Array) -> Array:
        """The gradient of sum(upstream * outputs) by each row's inputs."""

    def to_record(self) -> Record:
        """Its fields in a model file. docs/model-format.md is the specification."""
        return dict(zip(self._keys(), (getattr(self, f.name) for f in fields(self)), strict=True))

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(*read_fields(record, cls.TYPE, *cls._keys()))

    @classmethod
    def _keys(cls) -> list[str]:
        return [each.metadata.get("key", each.name) for each in fields(cls)]

    @abstractmethod
    def to_onnx(self, graph: Graph, inputs: str) -> str:
        """Add its operators to the graph, and return the name of their result."""


class Stage(Part):
    """A step on the way from a row to the input of some nodes."""

    takes_doubles: ClassVar[bool] = False  # whether it removes an offset before anything is rounded
    takes_padding: ClassVar[bool] = False  # whether a row may end early, in NaN
    is_divisible: ClassVar[bool] = False  # whether its units cost no more apart than together

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @property
    def gives_bytes(self) -> bool:
        """Whether its outputs are always whole numbers from 0 to 255."""
        return False

    @property
    def is_bounded(self) -> bool:
        """Whether it clips some input."""
        return False

    def objection(self, row: Array) -> str | None:
        """If it takes padding: why it refuses a row, as the rest of a sentence about that."""
        return None

    @property
    def origins(self) -> Array | None:
        """If the stage only rescales columns one by one, the input behind each output."""
        return None

    @property
    def units(self) -> Array:
        """The unit that makes each output. By default the outputs cycle through the units."""
        return np.arange(self.n_outputs) % len(self.operations)

    def units_for(self, outputs: Array) -> Array:
        """The mask of the units that make the outputs in this mask."""
        return np.bincount(self.units[outputs], minlength=len(self.operations)) > 0

    @abstractmethod
    def pack(self, layout: Layout) -> Struct: ...

    @abstractmethod
    def to_c(self, source: CSource, inputs: Vector) -> Vector:
        """Add its code to the source, and return where that leaves its outputs."""


class Nodes(Part):
    """Hidden nodes of one type, which all have the same input `u`."""

    activation: str

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def flash(self) -> Array:
        """About the bytes of each node in C with floats alone, without its readout."""

    def followed_by(self, others: "Nodes") -> Self | None:
        """These and the others, on the same input, if one block can hold them."""
        return None

    @abstractmethod
    def take_inputs(self, kept: Array) -> Self:
        """The same nodes, on just the inputs in this mask."""

    @abstractmethod
    def pack(self, layout: Layout) -> tuple[Struct, Array]:
        """Its struct, and the order in which it holds the nodes."""

    @abstractmethod
    def to_c(self, source: CSource, inputs: Vector, h: Vector) -> Array:
        """Add code that puts each node's output in `h`, and return the order of the nodes there."""


@dataclass(frozen=True, eq=False)
class ColumnReaders(Nodes):
    """Nodes that each read a few inputs, which they name by index."""

    width: int = field(metadata={"key": "n_inputs"})  # the length of u
    columns: Array  # (n_nodes, ...) int64

    @property
    def n_inputs(self) -> int:
        return self.width

    @property
    def reads(self) -> Array:
        return np.bincount(self.columns.ravel(), minlength=self.width) > 0

    def take_inputs(self, kept: Array) -> Self:
        places = np.cumsum(kept, dtype=np.int64) - 1
        return replace(self, width=int(kept.sum()), columns=places[self.columns])


def read_fields(record: Record, what: str, *keys: str) -> list[Any]:
    """The values of a record that must have exactly these keys."""
    # A default in place of a lost field would be a different model, silently.
    if odd := record.keys() ^ set(keys):
        raise ValueError(f"the {what} has missing or unknown fields, {sorted(odd)}")
    return [record[key] for key in keys]


def check_counts(name: str, *values: object) -> None:
    if not all(type(value) is int and 0 < value < 2**31 for value in values):
        raise ValueError(f"{name} must be positive 32-bit integers, not {values}.")


def check_array(name: str, array: object, shape: tuple[int | None, ...], *dtypes: str) -> None:
    """Require a finite, non-empty array of this shape, in which None is any length."""
    if not isinstance(array, np.ndarray) or array.dtype not in dtypes:
        raise ValueError(f"{name} must be an array of {' or '.join(dtypes)}.")
    fits = array.ndim == len(shape) and all(
        wanted in (None, length) for wanted, length in zip(shape, array.shape, strict=True)
    )
    if not fits or array.size == 0:
        raise ValueError(f"{name} has shape {array.shape}, but needs {shape}.")
    if array.dtype.kind == "f" and not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity.")
    if array.dtype == "int8" and max(-int(array.min()), int(array.max())) > MAX_INTEGER_WEIGHT:
        raise ValueError(f"Integer {name} must lie within +-{MAX_INTEGER_WEIGHT}.")


def check_indices(name: str, indices: Array, count: int, n_items: int) -> None:
    check_array(name, indices, (count,), "int64")
    if indices.min() < 0 or indices.max() >= n_items:
        raise ValueError(f"{name} must lie between 0 and {n_items - 1}.")
