"""A hidden layer with its readouts."""

import math
from dataclasses import dataclass, fields, replace
from itertools import pairwise
from typing import Self

import numpy as np

from srelm._network.layer import Layer
from srelm._network.parts import check_array, read_fields
from srelm._typing import Array, Record

PRECISIONS = ("float32", "float64")


@dataclass(frozen=True, eq=False)
class Exit:
    """y = coef @ h[nodes] + intercept, and when a row may stop with that.

    A row stops if its gap passes the threshold. The gap is that between its two largest outputs,
    or the size of its only one.
    """

    coef: Array  # (n_outputs, n_nodes) float64
    intercept: Array  # (n_outputs,) float64
    first_node: int = 0  # It reads the hidden outputs from here on, which are whole blocks.
    threshold: float | None = None  # None for the last exit, where every row stops

    def __post_init__(self) -> None:
        check_array("coef", self.coef, (None, None), "float64")
        check_array("intercept", self.intercept, self.coef.shape[:1], "float64")
        if type(self.first_node) is not int:
            raise ValueError("An exit's first node must be an integer.")
        threshold = self.threshold
        if threshold is not None and not (type(threshold) is float and math.isfinite(threshold)):
            raise ValueError("An exit's threshold must be a finite number.")

    @property
    def nodes(self) -> slice:
        return slice(self.first_node, self.first_node + self.coef.shape[1])


_EXIT_KEYS = [each.name for each in fields(Exit)]


@dataclass(frozen=True, eq=False)
class Network:
    """A row passes the exits in turn, and the blocks beyond its own are never computed."""

    layer: Layer
    exits: tuple[Exit, ...]
    # The arithmetic of inference: float64 where the readout would magnify float32's rounding.
    precision: str = "float32"

    def __post_init__(self) -> None:
        if self.precision not in PRECISIONS:
            raise ValueError(f"precision must be one of {PRECISIONS}, not {self.precision!r}.")
        if len({len(each.intercept) for each in self.exits}) != 1:
            raise ValueError("A network needs exits, which have equally many outputs.")
        *early, last = self.exits
        if last.threshold is not None or any(each.threshold is None for each in early):
            raise ValueError("Every exit but the last needs a threshold.")
        for each in self.exits:
            start, stop = each.nodes.start, each.nodes.stop
            places = self.layer.places[each.nodes]
            if not {start, stop} <= set(self.layer.starts.tolist()) or not (
                start <= places.min() and places.max() < stop
            ):
                raise ValueError("An exit must read whole blocks.")
        in_order = all(
            a.first_node <= b.first_node <= a.nodes.stop < b.nodes.stop
            for a, b in pairwise(self.exits)
        )
        if not in_order or self.exits[0].first_node or last.nodes.stop != self.layer.n_nodes:
            raise ValueError("The exits must read the blocks in turn, and all of them.")

    @classmethod
    def of(cls, layer: Layer, coef: Array, intercept: Array, precision: str = "float32") -> Self:
        """A network of one exit."""
        return cls(layer, (Exit(coef, intercept),), precision)

    @property
    def n_features(self) -> int:
        return self.layer.n_features

    @property
    def n_outputs(self) -> int:
        return len(self.exits[0].intercept)

    @property
    def safe_precision(self) -> str:
        """`precision`, or float64 if the layer's parameters could overflow float32."""
        return self.precision if self.layer.fits_float32 else "float64"

    def without_early_exits(self) -> Self:
        """The last exit alone, with the nodes that it reads."""
        last = self.exits[-1]
        nodes = np.arange(self.layer.n_nodes)[last.nodes]
        layer = self.layer.take(nodes) if last.first_node else self.layer
        return replace(self, layer=layer, exits=(replace(last, first_node=0),))

    def multiply_adds(self, exit_index: int) -> int:
        """For a row that stops at this exit: of the blocks so far, and of their readouts."""
        stop = self.exits[exit_index].nodes.stop
        n_blocks = int(np.searchsorted(self.layer.starts, stop))
        n_read = sum(max(0, min(stop, each.nodes.stop) - each.first_node) for each in self.exits)
        return Layer(self.layer.blocks[:n_blocks]).multiply_adds + n_read * self.n_outputs

    def readouts(self, block: int) -> dict[int, Array]:
        """By the index of each exit that reads this block, its coef for the block's nodes."""
        start, stop = self.layer.starts[block : block + 2]
        outputs = np.argsort(self.layer.places)[start:stop]
        return {
            index: each.coef[:, outputs - each.first_node]
            for index, each in enumerate(self.exits)
            if each.first_node <= start < each.nodes.stop
        }

    def exit_after(self, block: int) -> int | None:
        """The index of the exit whose last block this is, if any."""
        stops = [each.nodes.stop for each in self.exits]
        stop = self.layer.starts[block + 1]
        return stops.index(stop) if stop in stops else None

    def to_record(self) -> Record:
        exits = [{key: getattr(each, key) for key in _EXIT_KEYS} for each in self.exits]
        return {"layer": self.layer.to_record(), "exits": exits, "precision": self.precision}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        layer, exits, precision = read_fields(record, "network", "layer", "exits", "precision")
        exits = tuple(Exit(*read_fields(each, "exit", *_EXIT_KEYS)) for each in exits)
        return cls(Layer.from_record(layer), exits, precision)


def magnitudes_of(coef: Array) -> Array:
    """A power of two for each output. Dividing by it is exact, and brings coef within float32."""
    return np.ldexp(0.5, np.frexp(np.abs(coef).max(axis=1))[1])


def byte_steps(coef: Array) -> Array:
    """For each node, the step in which a signed byte holds its weights."""
    largest = np.abs(coef).max(axis=0)
    return np.where(largest > 0, largest / 127, 1)


def in_byte_steps(coef: Array) -> Array:
    """The nearest readout that C with floats alone stores in bytes."""
    return np.rint(coef / byte_steps(coef)) * byte_steps(coef)
