"""What each channel of training's signals was like, so that `classify` can decline anything else.

Filters count, so a dead sensor, other units or a far louder signal all give some ordinary counts.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from srelm._core.envelope import CHANNEL_STATISTICS, ChannelGate, measure_channels
from srelm._model.envelope import MIN_ROWS, in_chunks, upper_tail
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.parts import check_array, check_counts, read_fields
from srelm._typing import Array, Record

# The margins trade the rows of new people and machines that are declined against faults that get
# through: see the `classify` benchmark.
FACTORS = np.array([2.0, 1.25])  # by which the spread and the roughness may pass training's
MEAN_ROOM = 0.5  # of the range of training's means, besides the largest spread


@dataclass(frozen=True, eq=False)
class SignalEnvelope:
    signal_shape: tuple[int, ...]  # (channels, length)
    ends: Array  # (2, channels, len(CHANNEL_STATISTICS)) float64: the least, and the most

    def __post_init__(self) -> None:
        if len(self.signal_shape) != 2:
            raise ValueError("An envelope's signal_shape must have two sides.")
        check_counts("signal_shape", *self.signal_shape)
        check_array(
            "ends", self.ends, (2, self.signal_shape[0], len(CHANNEL_STATISTICS)), "float64"
        )

    @property
    def n_features(self) -> int:
        return math.prod(self.signal_shape)

    @classmethod
    def of(cls, X: Any, signal_shape: tuple[int, ...]) -> Self | None:
        found = _measure(X, signal_shape)
        return cls(signal_shape, _ends_of(found)) if len(found) >= MIN_ROWS else None

    def including(self, X: Any) -> Self:
        """The same, widened for a later batch of any size."""
        found = _measure(X, self.signal_shape)
        ends = np.vstack([self.ends, _ends_of(found) if len(found) >= MIN_ROWS else found])
        return replace(self, ends=np.array([ends.min(axis=0), ends.max(axis=0)]))

    def gate(self) -> ChannelGate:
        return ChannelGate(np.ascontiguousarray(self.ends), self.signal_shape[1])

    def to_record(self) -> Record:
        return vars(self) | {"signal_shape": list(self.signal_shape)}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        shape, ends = read_fields(record, "envelope", *cls.__dataclass_fields__)
        return cls(tuple(shape), ends)

    def to_c(self, source: CSource, row: Vector) -> str:
        """Define the function that says whether a row lies inside."""
        channels, length = self.signal_shape
        low, high = (source.wide(each.ravel()) for each in self.ends)
        fields = {"channels": channels, "length": length, "low": low, "high": high}
        return source.define("signal_envelope", **source.reading(row), **fields)


def _measure(X: Any, signal_shape: tuple[int, ...]) -> Array:
    parts = [measure_channels(rows, *signal_shape) for rows in in_chunks(X)]
    found = np.vstack([np.empty((0, signal_shape[0], len(CHANNEL_STATISTICS))), *parts])
    return found[np.isfinite(found).all(axis=(1, 2))]


def _ends_of(found: Array) -> Array:
    """Sizes vary by factors, so their tails are those of their logarithms."""
    sizes, means, limits = found[:, :, :2], found[:, :, 2], np.finfo(float)
    logs = np.log(sizes.clip(limits.tiny))
    (least, low), (most, high) = -upper_tail(-logs), upper_tail(logs)
    with np.errstate(over="ignore", under="ignore"):
        low = np.exp(np.minimum(low, least - np.log(FACTORS))) * (least > np.log(limits.tiny))
        high = np.exp(np.maximum(high, most + np.log(FACTORS)))
        lowest, highest = -upper_tail(-means)[0], upper_tail(means)[0]
        room = np.exp(most[:, 0]) + MEAN_ROOM * (highest - lowest)
        ends = np.array([np.c_[low, lowest - room], np.c_[high, highest + room]])
    # Nothing was learnt from a channel that never changed, so it may hold anything.
    is_idle = ~sizes[:, :, 0].any(axis=0) & (lowest == highest)
    ends[0, is_idle], ends[1, is_idle] = -np.inf, np.inf
    return ends.clip(-limits.max, limits.max)
