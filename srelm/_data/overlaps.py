"""Tell windows that were cut from one recording and share samples, in whatever order they come.

With some of them on each side of a split, a model is scored on samples that it has learnt.
"""

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from srelm._compute.threads import spans
from srelm._data.rows import Matrix, Rows, dense
from srelm._data.splits import N_FOLDS
from srelm._model.inputs import Signals
from srelm._typing import Array

N_MATCHED = 8  # samples, at each end of an overlap
N_PROBES = 100  # rows. If none of these overlaps another, the rest are not looked at.
MIN_BLOCK = 4  # lengths of a window
CHUNK_VALUES = 2**18


def with_overlaps_grouped(rows: Rows, kind: Signals) -> Rows | None:
    """The rows with a group for each chain of overlapping windows, or None if none overlap.

    A chain that holds most of its class could not be held out, so it is cut into blocks. The
    windows that span a cut get no weight: their samples are in the windows on either side.
    """
    if (links := _find_links(rows.X, kind)) is None:
        return None
    following, distance = links
    n, length = len(rows), kind.length
    graph = sparse.coo_array((np.ones(n), (np.arange(n), following)), (n, n))
    chains = connected_components(graph, directed=False)[1]
    for _ in range(n.bit_length()):  # Now the distance to the chain's last window.
        following, distance = following[following], distance + distance[following]

    classes = rows.y if rows.y.ndim == 1 else np.zeros(n, int)
    _, pairs, sizes = np.unique(chains * n + classes, return_inverse=True, return_counts=True)
    groups, weights = N_FOLDS * chains.astype(np.int64), rows.weights.copy()
    for chain in np.unique(chains[2 * sizes[pairs] > np.bincount(classes)[classes]]):
        own = np.flatnonzero(chains == chain)
        starts = distance[own] - distance[own].min()
        extent = starts.max() + length
        n_blocks = np.clip(extent // (MIN_BLOCK * length), 1, N_FOLDS)
        first, last = (ends * n_blocks // extent for ends in (starts, starts + length - 1))
        groups[own], weights[own] = groups[own] + first, weights[own] * (first == last)
    return replace(rows, groups=groups, weights=weights)


def _find_links(X: Matrix, kind: Signals) -> tuple[Array, Array] | None:
    """For each row, the nearest that begins inside it and how far in; or else itself and 0."""
    n, width = X.shape[0], min(N_MATCHED, kind.length // 2)
    if width < 2 or n < 2:
        return None
    pieces = spans(n, max(1, CHUNK_VALUES // X.shape[1]))
    heads = np.concatenate([_hashes(X[rows], kind, width, width)[:, 0] for rows in pieces])
    known, owners = np.unique(heads, return_index=True)

    def links(rows: Array) -> Array:
        hashes = _hashes(X[rows], kind, width, kind.length)
        places = known.searchsorted(hashes).clip(max=len(known) - 1)
        is_head = (known[places] == hashes) & (hashes != 0) & (owners[places] != rows[:, None])
        is_head[:, 0] = False  # That would be a copy of the row.
        own = np.flatnonzero(is_head.any(axis=1))
        steps = is_head[own].argmax(axis=1)
        others = owners[places[own, steps]]
        tails = _hashes(X[others], kind, width, kind.length)[np.arange(len(own)), ~steps]
        is_whole, found = tails == hashes[own, -1], np.array([rows, 0 * rows])
        found[:, own[is_whole]] = others[is_whole], steps[is_whole]
        return found

    probes = np.unique(np.random.default_rng(0).integers(n, size=N_PROBES))
    if not any(links(probes[some])[1].any() for some in spans(len(probes), pieces[0].stop)):
        return None
    following, distance = np.hstack([links(np.arange(s.start, s.stop)) for s in pieces])
    # Signals of few levels match by chance, but then hardly ever at one step.
    is_usual = np.bincount(distance)[1:].max() > max(1, 0.05 * n)
    return (following, distance) if is_usual else None


def _hashes(X: Matrix, kind: Signals, width: int, stop: int) -> Array:
    """Of each run of `width` samples before `stop`. It is 0 for a run that hardly changes."""
    bits = np.ascontiguousarray(dense(X).reshape(-1, *kind.shape)[:, :, :stop] + 0.0).view("u8")
    factors = np.random.default_rng(0).integers(2**63, size=kind.channels + width, dtype="u8") | 1
    samples = ((bits ^ bits >> 32) * factors[width:, None]).sum(axis=1)
    samples ^= samples >> 29
    runs = [samples[:, k : stop - width + 1 + k] for k in range(width)]
    n_changes = sum(a != b for a, b in pairwise(runs))
    hashes = sum(run * factor for run, factor in zip(runs, factors, strict=False))
    return np.where(n_changes >= width // 2, hashes, 0)
