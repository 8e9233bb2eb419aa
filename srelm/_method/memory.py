"""Refuse a fit that cannot fit in memory, before it begins."""

from contextlib import suppress
from pathlib import Path

import psutil

from srelm._method.ridge import MAX_WIDE_GRAM
from srelm._method.working_set import MAX_WORKING_BYTES
from srelm._statistics.accumulate import CHUNK_ROWS
from srelm._statistics.rows import MAX_HELD_OUT, MAX_ROWS_FOR_FOLDS, N_FOLDS

CONTAINER_LIMIT = Path("/sys/fs/cgroup/memory.max")  # psutil reports the host's memory.


def bytes_needed(n_nodes: int, n_weights: int, n_rows: int | None, has_margin: bool) -> int:
    """About the peak of a fit, for `n_rows` rows in memory or else for statistics alone."""
    n_folds = N_FOLDS if n_rows and n_rows <= MAX_ROWS_FOR_FOLDS else 1
    if n_rows and n_rows < n_nodes:
        gram = min(n_nodes, max(n_rows, MAX_WIDE_GRAM))
        doubles = 2 * n_rows * (n_nodes + gram) + gram**2 + (n_folds + 1) * n_rows**2
    else:
        doubles = (n_folds + 2) * n_nodes**2 + max(MAX_HELD_OUT, CHUNK_ROWS) * n_nodes
    working_set = max(MAX_WORKING_BYTES, 8 * n_nodes**2) if has_margin else 0
    return int(8 * doubles + 16 * n_weights + 2 * working_set)  # It is copied for its prefixes.


def bytes_available() -> int:
    available = psutil.virtual_memory().available
    with suppress(OSError, ValueError):
        available = min(available, int(CONTAINER_LIMIT.read_text()))
    return int(available)


def check_memory(
    n_nodes: int, n_weights: int, n_rows: int | None, has_margin: bool, remedy: str
) -> None:
    needed, available = bytes_needed(n_nodes, n_weights, n_rows, has_margin), bytes_available()
    if needed > available:
        raise MemoryError(
            f"A pool of {n_nodes:,} nodes needs about {needed / 1e9:,.1f} GB of memory, "
            f"and {available / 1e9:,.1f} GB is free. {remedy}"
        )
