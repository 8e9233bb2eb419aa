"""Refuse values so large that the sums of their squares would overflow."""

import numpy as np

from srelm._data.rows import Rows, ends_of
from srelm._network import Layer, Scaling, SignalFilters
from srelm._typing import Array

MAX_VALUE = 1e100  # A weight times two such values still fits float64.
MAX_FLOAT32_INPUT = 1e15  # Sums of its squares still fit float32.

_TOO_LARGE = (
    "X, y or the weights hold values so large that their squares overflow. "
    "Rescale them, or remove the outliers."
)


def check_range(rows: Rows, layer: Layer | None) -> None:
    """Refuse, on arrival, rows that would overflow the statistics when their turn came."""
    if not len(rows):
        return
    ends = np.nan_to_num(ends_of(rows.X))
    if max(np.abs(ends).max(), np.abs(rows.y).max(), rows.weights.max()) > MAX_VALUE:
        raise ValueError(_TOO_LARGE)
    for first, *_ in (block.parts for block in layer.blocks) if layer else ():
        inputs = ends
        if isinstance(first, SignalFilters):  # They saturate.
            continue
        if isinstance(first, Scaling):
            inputs = ends[:, first.columns]
            inputs = inputs if first.bounds is None else inputs.clip(*first.bounds)
            inputs = (inputs - first.offset) * first.scale
        if np.abs(inputs).max() > MAX_FLOAT32_INPUT:
            raise ValueError(_TOO_LARGE)


def check_overflow(*sums: Array) -> None:
    if not all(np.isfinite(values).all() for values in sums):
        raise ValueError(_TOO_LARGE)
