"""The values that a model's inputs had in training, and whether new rows are like them."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from srelm._model.envelope import Envelope, guess_image_shape
from srelm._model.inputs import InputKind, Signals
from srelm._model.signal_envelope import SignalEnvelope
from srelm._network.parts import check_array, read_fields
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class Ranges:
    """Pixels, and other columns that share their units, have one range between them."""

    ends: Array  # (2, n_features) or (2, 1) float64: the least values, and the greatest
    envelope: Envelope | SignalEnvelope | None = None  # of whole images or signals

    def __post_init__(self) -> None:
        check_array("ranges", self.ends, (2, None), "float64")
        if (self.ends[0] > self.ends[1]).any():
            raise ValueError("A range ends before it begins.")

    @classmethod
    def of_bytes(cls) -> Self:
        return cls(np.array([[0.0], [255.0]]))

    def to_record(self) -> Any:
        if self.envelope is None:
            return self.ends
        return {"ends": self.ends, "envelope": self.envelope.to_record()}

    @classmethod
    def from_record(cls, record: Any) -> Self:
        if type(record) is not dict:
            return cls(record)
        ends, envelope = read_fields(record, "ranges", "ends", "envelope")
        is_signal = type(envelope) is dict and "signal_shape" in envelope
        return cls(ends, (SignalEnvelope if is_signal else Envelope).from_record(envelope))

    def with_sample(self, X: Any, kind: InputKind) -> Self:
        """These ranges, and what a sample of training's rows shows of whole rows."""
        if isinstance(kind, Signals):
            return replace(self, envelope=SignalEnvelope.of(X, kind.shape))
        shape, width = kind.shape, float(np.ptp(self.ends))
        if not shape and isinstance(X, np.ndarray):
            shape = guess_image_shape(X, width)
        return replace(self, envelope=Envelope.of(X, shape, width)) if shape else self

    def with_batch(self, X: Any) -> Self:
        """These ranges, with an envelope that also holds the rows of an update."""
        if self.envelope is None:
            return self
        if isinstance(self.envelope, SignalEnvelope):
            return replace(self, envelope=self.envelope.including(X))
        return replace(self, envelope=self.envelope.including(X, float(np.ptp(self.ends))))

    def are_pixels(self, kind: InputKind, may_be_counts: bool) -> bool:
        """Whether the rows are images, by their kind, their looks, or one range of all bytes."""
        are_bytes = self.ends.tolist() == [[0], [255]] and not may_be_counts
        return kind.may_be_pixels and (bool(kind.shape or self.envelope) or are_bytes)

    def check_width(self, n_features: int) -> None:
        n_enveloped = self.envelope.n_features if self.envelope else n_features
        if self.ends.shape[1] not in (1, n_features) or n_enveloped != n_features:
            raise ValueError("The ranges do not match the network's input.")

    def widened(self, n_widths: float) -> Array:
        """The ranges, extended by this many widths each way. One of no width becomes infinite."""
        low, high = self.ends
        room = np.where(high > low, n_widths * (high - low), np.inf)
        return np.array([low - room, high + room])

    def are_far(self, X: Array, n_widths: float = 1) -> Array:
        """The mask of the values that lie further outside their range than it is wide."""
        low, high = self.widened(n_widths)
        return (low > X) | (high < X)

    def describe(self, column: int) -> str:
        low, high = self.ends[:, column % self.ends.shape[1]]
        return f"from {low:,.6g} to {high:,.6g}"
