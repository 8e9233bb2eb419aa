"""Nodes that bend a line along one column."""

import numpy as np

from srelm._network import ColumnNodes
from srelm._typing import Array


def numeric_columns(U: Array) -> Array:
    """Those with more than two values."""
    return np.flatnonzero(((U.min(axis=0) < U) & (U.max(axis=0) > U)).any(axis=0))


def draw_ramps(U: Array, n_nodes: int, from_least: bool = False) -> ColumnNodes:
    """max(0, u - knot), with each column's knots at evenly spaced quantiles.

    `from_least` puts the first at the least value, where the ramp is the column's linear term.
    """
    numeric = numeric_columns(U) if len(numeric_columns(U)) else np.arange(U.shape[1])
    (turns, places), skipped = np.divmod(np.arange(n_nodes), len(numeric)), int(not from_least)
    columns, levels = numeric[places], (turns + skipped) / (np.bincount(places)[places] + skipped)
    knots = np.sort(U, axis=0)[(levels * len(U)).astype(int), columns]
    return ColumnNodes(U.shape[1], columns.astype(np.int64), np.ones(n_nodes), -knots, "relu")
