"""How sure a classifier must be of a row, for its accepted rows to keep under a rate of errors."""

from dataclasses import dataclass, replace
from numbers import Real
from typing import Self

import numpy as np

from srelm._network.parts import check_array, check_counts, read_fields
from srelm._notices import notify
from srelm._typing import Array, Record

DEFAULT_MAX_ERROR = 0.01
USUAL = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1)  # rates that users ask for


@dataclass(frozen=True, eq=False)
class Acceptance:
    """Thresholds, strictest first, each with what it did on the held-out rows.

    `_core/probabilities.pyx` defines a confidence, and how `cutoffs` lower it for odd images.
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
        """The lowest threshold whose rate of errors is within this one, if there is any.

        It is never under 0, so a row with no confidence at all is never accepted.
        """
        allowed = self.thresholds[self.error_rates <= max_error]
        return max(0.0, float(allowed.min())) if len(allowed) else None

    def thinned(self, count: int) -> Self:
        """With at most this many thresholds: the lowest for each of some evenly spread rates."""
        rates = np.geomspace(self.error_rates[0], self.error_rates[-1], max(2, count - len(USUAL)))
        places = self.error_rates.searchsorted(np.r_[rates, USUAL], side="right") - 1
        kept, names = np.unique(places.clip(0)), ("thresholds", "error_rates", "shares")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})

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
        return dict(vars(self))

    @classmethod
    def from_record(cls, record: Record) -> Self:
        return cls(*read_fields(record, "acceptance", *cls.__dataclass_fields__))


def threshold_for(acceptance: Acceptance | None, max_error: float | None) -> float | None:
    """The confidence that a row must pass. None, with a notice, if no row can be accepted."""
    if max_error is None:
        return -1.0
    if not isinstance(max_error, Real) or not 0 < max_error < 1:
        raise ValueError(f"max_error must lie between 0 and 1, not be {max_error!r}.")
    if acceptance is None:
        notify(
            "The model has no thresholds, so no row is accepted: no held-out rows could vouch for "
            "it, it has been updated since, or it is of an older format. Fit it again."
        )
        return None
    if (threshold := acceptance.threshold(max_error)) is None:
        notify(acceptance.describe_limit(max_error))
    return threshold
