"""Order nodes so that those of a panel share their zeros, which the kernels then skip."""

import numpy as np

from srelm._model.network.layout import pad
from srelm._threads import spans
from srelm._typing import Array

# The greedy search is quadratic, so it runs within this many panels' worth of nodes at a time.
PANELS_IN_A_SEARCH = 64
NODES_IN_A_STEP = 4  # that join a panel together, which makes the search as many times faster
# Of two nodes that widen a panel about equally the larger goes first: the other fits elsewhere.
SIZE_PREFERENCE = 0.1


def as_words(flags: Array) -> Array:
    """Each row of flags as the bits of 64-bit words."""
    octets = np.packbits(flags, axis=1, bitorder="little")
    return pad(octets, 8, np.uint8).view("<u8").astype(np.uint64)


def group_by_support(steps: Array, panel_width: int) -> Array | None:
    """The order for nodes with these weights, or None if they have few zeros."""
    sample = steps[:: max(1, len(steps) // 64)]
    if len(steps) <= panel_width or np.count_nonzero(sample) > sample.size / 2:
        return None
    support = steps != 0
    by_start = np.argsort(support.argmax(axis=1), kind="stable")
    groups = (by_start[span] for span in spans(len(by_start), PANELS_IN_A_SEARCH * panel_width))
    return np.concatenate([group[_fill_panels(support[group], panel_width)] for group in groups])


def _fill_panels(support: Array, panel_width: int) -> Array:
    """Start each panel with the node whose steps fewest others use; add those that add fewest."""
    words, sizes = as_words(support).T.copy(), support.sum(axis=1)
    n_users = support.sum(axis=0, dtype=np.float32)
    left, order = np.arange(len(support)), []
    while len(left):
        rarity = np.einsum("ij,j->i", support[left], 1 / np.maximum(n_users, 1))
        union = words[:, left[rarity.argmax()], None]
        for _ in range(0, min(panel_width, len(left)), NODES_IN_A_STEP):
            growth = np.bitwise_count(words.take(left, axis=1) & ~union).sum(axis=0)
            ranks = growth - SIZE_PREFERENCE * sizes[left]
            best = np.argsort(ranks, kind="stable")[:NODES_IN_A_STEP]
            order.append(chosen := left[best])
            union = union | np.bitwise_or.reduce(words[:, chosen], axis=1, keepdims=True)
            n_users -= support[chosen].sum(axis=0)
            left = np.delete(left, best)
    return np.concatenate(order)
