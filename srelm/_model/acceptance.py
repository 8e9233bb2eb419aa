"""How sure a classifier must be of a row, for its accepted rows to keep under a rate of errors."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from srelm._network.parts import check_array, check_counts, read_fields
from srelm._typing import Array, Record


@dataclass(frozen=True, eq=False)
class Acceptance:
    """Thresholds, strictest first, each with what it did on the held-out rows.

    `_core/probabilities.pyx` gives the formula of a confidence, and the part of `cutoffs` in it.
    """

    cutoffs: Array | None  # (2,) for images
    thresholds: Array  # (n,) that a confidence must pass
    error_rates: Array  # (n,) ascending, among the accepted rows
    shares: Array  # (n,) of the rows that were accepted
    n_rows: int

    def __post_init__(self) -> None:
        check_array("thresholds", self.thresholds, (None,), "float64")
        check_array("error_rates", self.error_rates, self.thresholds.shape, "float64")
        check_array("shares", self.shares, self.thresholds.shape, "float64")
        check_counts("n_rows", self.n_rows)
        if self.cutoffs is not None:
            check_array("cutoffs", self.cutoffs, (2,), "float64")

    def threshold(self, max_error: float) -> float | None:
        """The lowest that keeps to this rate, if any does."""
        allowed = self.thresholds[self.error_rates <= max_error]
        return float(allowed.min()) if len(allowed) else None

    @property
    def least_error(self) -> float:
        """The strictest rate that has a threshold, rounded up."""
        return float(np.ceil(self.error_rates.min() * 1e4) / 1e4)

    def describe_limit(self, max_error: float) -> str:
        """Why there is no threshold for this rate."""
        if self.n_rows + 1 < 2 / max_error:
            cause = f"The model's {self.n_rows:,} held-out rows are too few to vouch for"
        else:
            cause = f"Even the surest of the model's {self.n_rows:,} held-out rows do not keep to"
        return (
            f"{cause} an error rate of {max_error:g}, so no row is accepted. "
            f"The least that they show is {self.least_error:g}."
        )

    def to_record(self) -> Record:
        return {key: getattr(self, key) for key in _KEYS}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(*read_fields(record, "acceptance", *_KEYS))


_KEYS = ("cutoffs", "thresholds", "error_rates", "shares", "n_rows")
