"""Lay out weights so that the nodes of a panel share their zeros, which the kernels then skip."""

from itertools import pairwise

import numpy as np

from srelm._compute.threads import spans
from srelm._core.kernel import aligned_zeros
from srelm._network.packing.layout import Layout, pad
from srelm._typing import Array

N_SAMPLED_NODES = 64  # sampled to see whether over half the weights are zero
GROUP_PANELS = 4  # as many as the widest tile has
MAX_GROWTH = 1.1  # Panels share a group only if the stored weights grow by at most this factor.
# The greedy search is quadratic, so it runs within this many panels' worth of nodes at a time.
PANELS_IN_A_SEARCH = 64
NODES_IN_A_STEP = 4  # that join a panel together, which makes the search as many times faster
# Of two nodes that widen a panel about equally the larger goes first: the other fits elsewhere.
SIZE_PREFERENCE = 0.1


def _as_words(flags: Array) -> Array:
    """Each row of flags as the bits of 64-bit words."""
    octets = np.packbits(flags, axis=1, bitorder="little")
    return pad(octets, 8, np.uint8).view("<u8").astype(np.uint64)


def pack_sparsely(steps: Array, layout: Layout) -> dict[str, Array]:
    """The fields of `srelm_affine` that hold the weights, from a row of steps for each node."""
    width = layout.panel_width
    panels = [steps[span] for span in spans(len(steps), width)]
    used = np.array([panel.any(axis=0) for panel in panels])
    groups = _group_panels(used, layout.skips_zeros)
    stored = np.logical_or.reduceat(used, np.unique(groups, return_index=True)[1])
    starts = np.cumsum([0, *stored.sum(axis=1)[groups]], dtype=np.int64)
    weights = aligned_zeros(
        (starts[-1], width), steps.dtype if layout.on_bytes else layout.precision
    )
    for panel, group, (start, stop) in zip(panels, groups, pairwise(starts), strict=True):
        weights[start:stop, : len(panel)] = panel.compress(stored[group], axis=1).T
    return {
        "weights": weights,
        "starts": starts,
        "groups": groups,
        "slots": np.cumsum(stored, axis=1, dtype=np.int32) - stored,
        "used": _as_words(used),
    }


def _group_panels(used: Array, skips_zeros: bool) -> Array:
    """The number of each panel's group. For a single row, one loop computes a whole group.

    Where the row's zeros decide the steps, the ends of loops are mispredicted, and fewer loops are
    worth some zero weights. Otherwise the time is that of fetching weights, so few zeros may join.
    """
    is_first = np.ones(len(used), bool)
    for span in spans(len(used), GROUP_PANELS):
        if skips_zeros or used[span].any(axis=0).mean() <= MAX_GROWTH * used[span].mean():
            is_first[span][1:] = False
    return np.cumsum(is_first, dtype=np.int64) - 1


def group_by_support(steps: Array, panel_width: int) -> Array | None:
    """The order for nodes with these weights, or None if they have few zeros."""
    sample = steps[:: max(1, len(steps) // N_SAMPLED_NODES)]
    if len(steps) <= panel_width or np.count_nonzero(sample) > sample.size / 2:
        return None
    support = steps != 0
    by_start = np.argsort(support.argmax(axis=1), kind="stable")
    searches = (by_start[span] for span in spans(len(by_start), PANELS_IN_A_SEARCH * panel_width))
    order = np.concatenate(
        [each[_fill(support[each], panel_width, NODES_IN_A_STEP)] for each in searches]
    )
    # Whole panels then find their groups in the same way.
    n_whole = len(order) - len(order) % panel_width
    panels = order[:n_whole].reshape(-1, panel_width)
    return np.r_[
        panels[_fill(support[panels].any(axis=1), GROUP_PANELS, 1)].ravel(), order[n_whole:]
    ]


def _fill(support: Array, width: int, n_at_once: int) -> Array:
    """Order the rows of `support` so that each `width` of them use few steps between them.

    A set begins with the row whose steps are rarest, and takes the rows that add the fewest steps.
    """
    words, sizes = _as_words(support).T.copy(), support.sum(axis=1)
    n_users = support.sum(axis=0, dtype=np.float32)
    left, order = np.arange(len(support)), []
    while len(left):
        rarity = np.einsum("ij,j->i", support[left], 1 / np.maximum(n_users, 1))
        union = words[:, left[rarity.argmax()], None]
        for _ in range(0, min(width, len(left)), n_at_once):
            growth = np.bitwise_count(words.take(left, axis=1) & ~union).sum(axis=0)
            ranks = growth - SIZE_PREFERENCE * sizes[left]
            best = np.argsort(ranks, kind="stable")[:n_at_once]
            order.append(chosen := left[best])
            union = union | np.bitwise_or.reduce(words[:, chosen], axis=1, keepdims=True)
            n_users -= support[chosen].sum(axis=0)
            left = np.delete(left, best)
    return np.concatenate(order)
