"""Refuse a fit that cannot fit in memory, before it begins."""

from srelm._compute.limits import bytes_available
from srelm._data.rows import MAX_HELD_OUT, MAX_ROWS_FOR_FOLDS
from srelm._data.splits import N_FOLDS
from srelm._solvers.ridge import MAX_WIDE_GRAM
from srelm._statistics.accumulate import CHUNK_ROWS

# A margin solver's rows and their H may take this much, or as much as the Gram matrix does.
MAX_WORKING_BYTES = 200e6
BYTES_PER_WEIGHT = 16  # while nodes are drawn: four arrays of float32


def bytes_needed(n_nodes: int, n_weights: int, n_rows: int | None, has_margin: bool) -> int:
    """About the peak of a fit, for `n_rows` rows in memory or else for statistics alone."""
    n_folds = N_FOLDS if n_rows and n_rows <= MAX_ROWS_FOR_FOLDS else 1
    if n_rows and n_rows < n_nodes:
        gram = min(n_nodes, max(n_rows, MAX_WIDE_GRAM))
        doubles = 2 * n_rows * (n_nodes + gram) + gram**2 + (n_folds + 1) * n_rows**2
    else:
        doubles = (n_folds + 2) * n_nodes**2 + max(MAX_HELD_OUT, CHUNK_ROWS) * n_nodes
    working_set = max(MAX_WORKING_BYTES, 8 * n_nodes**2) if has_margin else 0
    # The working set is copied for its prefixes.
    return int(8 * doubles + BYTES_PER_WEIGHT * n_weights + 2 * working_set)


def check_memory(needed: int, n_nodes: int, remedy: str) -> None:
    available = bytes_available()
    if needed > available:
        raise MemoryError(
            f"A pool of {n_nodes:,} nodes needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is free. {remedy}"
        )
