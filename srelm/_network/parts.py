"""What every type of stage and of node provides, and the checks that they share."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.codegen.graph import Graph
from srelm._network.packing.layout import Descriptor, Layout
from srelm._typing import Array, Record

# AVX2 adds two products of a byte and a weight in a saturating int16: 2 * 255 * 63 just fits.
MAX_INTEGER_WEIGHT = 63
MAX_BYTE_INPUTS = 2**31 // (255 * MAX_INTEGER_WEIGHT)  # Their sum fits an int32.


class Part(ABC):
    """A stage, or some nodes."""

    TYPE: ClassVar[str]  # its name in a model file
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
    @abstractmethod
    def factors(self) -> list[Array]:
        """The parameters that the kernels hold in the network's precision."""

    @abstractmethod
    def to_record(self) -> Record:
        """Its fields in a model file. docs/model-format.md is the specification."""

    @classmethod
    @abstractmethod
    def from_record(cls, record: Record) -> Self: ...

    @abstractmethod
    def to_onnx(self, graph: Graph, inputs: str) -> str:
        """Add its operators to the graph, and return the name of their result."""


class Stage(Part):
    """A step on the way from a row to the input of some nodes."""

    @property
    @abstractmethod
    def n_outputs(self) -> int: ...

    @property
    def gives_bytes(self) -> bool:
        """Whether its outputs are always whole numbers from 0 to 255."""
        return False

    @property
    @abstractmethod
    def multiply_adds(self) -> int:
        """For one row."""

    @abstractmethod
    def take(self, needed: Array) -> tuple[Self, Array]:
        """The least stage that gives the outputs in this mask, and the mask of those it gives."""

    @abstractmethod
    def pack(self, layout: Layout) -> Descriptor: ...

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
    def multiply_adds(self) -> Array:
        """Of each node, for one row."""

    @abstractmethod
    def take(self, nodes: Array) -> Self:
        """Just these nodes, in this order."""

    def followed_by(self, others: "Nodes") -> Self | None:
        """These and the others, on the same input, if one block can hold them."""
        return None

    @abstractmethod
    def backward(self, inputs: Array, upstream: Array) -> Array:
        """The gradient of sum(upstream * outputs) by each row's inputs."""

    @abstractmethod
    def take_inputs(self, kept: Array) -> Self:
        """The same nodes, on just the inputs in this mask."""

    @abstractmethod
    def pack(self, layout: Layout) -> tuple[Descriptor, Array]:
        """The descriptor, and the order in which it holds the nodes."""

    @abstractmethod
    def to_c(self, source: CSource, inputs: Vector, h: Vector) -> Array:
        """Add code that fills `h` from bytes or reals, and return the order of the nodes there."""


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
