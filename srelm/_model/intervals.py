"""How far a regression may be off, on each row. docs/method.md#intervals has the method."""

import math
from dataclasses import dataclass
from numbers import Real
from typing import Self

import numpy as np

from srelm._network import Layer, Network
from srelm._network.parts import check_array, read_fields
from srelm._typing import Array, Record

DEFAULT_COVERAGE = 0.9


@dataclass(frozen=True, eq=False)
class Intervals:
    """A band reaches `quantile * side * spread` below a prediction, and above it.

    The spread is the exponential of a second readout: of the network's first nodes, and of ramps on
    the columns, since pruning drops a column that moves only the noise. Each side's factor
    follows the prediction. The quantile is that of the held-out rows' errors in these units.
    """

    ramps: Layer | None
    coef: Array  # (n_outputs, n_nodes) float64, as are all the others
    intercept: Array  # (n_outputs,)
    limits: Array  # (n_outputs, 2) of that readout
    knots: Array  # (n_outputs, n_knots) ascending predictions
    sides: Array  # (n_outputs, 2, n_knots) the factors there, below and above
    ranks: Array  # (n_ranks,) ascending to the number of held-out rows
    quantiles: Array  # (n_outputs, n_ranks) the errors that have these ranks

    def check(self, network: Network) -> None:
        n = network.n_outputs
        check_array("coef", self.coef, (n, None), "float64")
        check_array("knots", self.knots, (n, None), "float64")
        check_array("ranks", self.ranks, (None,), "float64")
        for name, shape in (
            ("intercept", (n,)),
            ("limits", (n, 2)),
            ("sides", (n, 2, self.knots.shape[1])),
            ("quantiles", (n, len(self.ranks))),
        ):
            check_array(name, getattr(self, name), shape, "float64")
        self.spread(network)  # It checks itself.

    def spread(self, network: Network) -> Network:
        """Whose outputs are the logarithms of the spreads."""
        n_own = self.coef.shape[1] - (self.ramps.n_nodes if self.ramps else 0)
        layer = spread_layer(network.layer, n_own, self.ramps)
        return Network.of(layer, self.coef, self.intercept, "float64")

    @property
    def most_coverage(self) -> float:
        """That the held-out rows can vouch for, rounded down."""
        return math.floor(1e4 * self.ranks[-1] / (self.ranks[-1] + 1)) / 1e4

    def quantile(self, coverage: float) -> Array:
        """For each output."""
        if not isinstance(coverage, Real) or not 0 < coverage < 1:
            raise ValueError(f"coverage must lie between 0 and 1, such as 0.9, not {coverage!r}.")
        n_rows = self.ranks[-1]
        if (rank := math.ceil(coverage * (n_rows + 1) - 1e-9)) > n_rows:
            raise ValueError(
                f"The model's {n_rows:,.0f} held-out rows are too few for a coverage of "
                f"{coverage:g}. The most is {self.most_coverage:g}."
            )
        return np.array([np.interp(rank, self.ranks, own) for own in self.quantiles])

    def reaches(self, predictions: Array, readouts: Array) -> Array:
        """(rows, outputs, 2): `side * spread`, given the outputs of the two readouts."""
        sides = [
            [np.interp(own, knots, side) for side in pair]
            for own, knots, pair in zip(predictions.T, self.knots, self.sides, strict=True)
        ]
        return np.transpose(sides, (2, 0, 1)) * np.exp(readouts.clip(*self.limits.T))[:, :, None]

    def to_record(self) -> Record:
        return vars(self) | {"ramps": self.ramps and self.ramps.to_record()}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        ramps, *arrays = read_fields(record, "intervals", *cls.__dataclass_fields__)
        return cls(None if ramps is None else Layer.from_record(ramps), *arrays)


def spread_layer(layer: Layer, n_nodes: int, ramps: Layer | None) -> Layer:
    return Layer.join([layer.take(np.arange(layer.n_nodes)[:n_nodes]), *filter(None, [ramps])])
