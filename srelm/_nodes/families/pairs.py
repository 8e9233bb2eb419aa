"""Nodes that part two rows whose targets differ."""

import numpy as np

from srelm._nodes.families.adapted import AdaptedFamily
from srelm._nodes.family import Draw
from srelm._typing import Array

N_TRIES = 64  # With 95% of the rows in one class, 0.95^64 = 4% of its rows find no other.


class Pairs(AdaptedFamily):
    name = "pairs"
    needs_targets = True

    def directions(self, draw: Draw) -> tuple[Array, Array]:
        first, second = map(draw.inputs, unlike_rows(draw))
        return (second - first) * draw.emphasis**2, (first + second) / 2


def unlike_rows(draw: Draw) -> tuple[Array, Array]:
    """Two rows for each node, whose targets differ if a few tries can find such."""
    y, first = draw.sample.y.reshape(len(draw.sample), -1), draw.rows()
    second = first.copy()
    for _ in range(N_TRIES):
        alike = np.flatnonzero((y[first] == y[second]).all(axis=1))
        second[alike] = draw.rng.integers(len(y), size=len(alike))
    return first, second


FAMILY = Pairs()
