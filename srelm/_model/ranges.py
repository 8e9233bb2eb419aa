"""The values that a model's inputs had in training, and whether new rows are like them."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from srelm._model.inputs import InputKind
from srelm._network.parts import check_array
from srelm._typing import Array

N_CHECKED_ROWS = 16  # of a batch, for its units
MIN_CHECKED_ROWS = 8  # of a table: fewer may simply be odd ones
MIN_WHITE = 16  # the lowest usual maximum of whole-number pixels, as in scikit-learn's digits


@dataclass(frozen=True, eq=False)
class Ranges:
    """Pixels, and other columns that share their units, have one range between them."""

    ends: Array  # (2, n_features) or (2, 1) float64: the least values, and the greatest

    def __post_init__(self) -> None:
        check_array("ranges", self.ends, (2, None), "float64")
        if (self.ends[0] > self.ends[1]).any():
            raise ValueError("A range ends before it begins.")

    @classmethod
    def of_bytes(cls) -> Self:
        return cls(np.array([[0.0], [255.0]]))

    def to_record(self) -> Any:
        return self.ends

    @classmethod
    def from_record(cls, record: Any) -> Self:
        return cls(record)

    def with_sample(self, X: Any, kind: InputKind) -> Self:
        """These ranges, and what a sample of training's rows shows of whole rows."""
        return self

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

    def doubt_units(self, X: Array) -> str | None:
        """Why these few rows seem to be in other units than training's, if they do."""
        low, high = self.ends
        if not np.isfinite(X).all():
            return None  # They are about to be refused.
        if len(low) < X.shape[1]:
            are_shares = X.min() >= 0 and X.max() <= 1 and (X % 1).any()
            if are_shares and high[0] >= MIN_WHITE:
                return f"X runs from 0 to 1, but the model learnt values {self.describe(0)}"
            if self.are_far(X).any(axis=1).mean() > 0.5:
                return f"X has values far outside those that the model learnt, {self.describe(0)}"
        elif len(X) >= MIN_CHECKED_ROWS:
            is_far = self.are_far(X).mean(axis=0) > 0.5
            is_outside = self.are_far(X, 0).all(axis=0)
            is_odd = is_outside if is_outside.sum() > max(1, np.sum(high > low) / 4) else is_far
            if is_odd.any():
                column = int(is_odd.argmax())
                return (
                    f"Most of X lies outside the values that the model learnt in column {column}, "
                    f"{self.describe(column)}"
                )
        return None
