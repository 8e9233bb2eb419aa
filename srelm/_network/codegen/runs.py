"""For exported C: lay out weights as runs of neighbouring inputs, without the zeros between."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np

from srelm._typing import Array

RUN_LENGTH = 16  # inputs: a vector of bytes, and about a row of a local node's window
RUN_BYTES = 3  # that a run's start and length take


class RunGroup(NamedTuple):
    """Nodes whose non-zero weights all lie in the same runs of inputs."""

    shape: tuple[int, int]  # the number of runs, and their length
    starts: Array  # (n_runs,)
    nodes: Array
    weights: Array  # (n_nodes, n_runs * length)


def group_by_runs(weights: Array) -> list[RunGroup]:
    """The groups, in the order of their shapes. No node gains a run by joining one."""
    n_inputs, support = weights.shape[1], weights != 0
    usual = RUN_LENGTH if support.mean() < 0.5 and n_inputs > RUN_LENGTH else n_inputs
    members: dict[tuple[int, int, tuple[int, ...]], list[int]] = defaultdict(list)
    # The runs so far, by their shape, each with a bit for every input that they leave out.
    covers: dict[tuple[int, int], dict[tuple[int, ...], int]] = defaultdict(dict)
    for node in np.argsort(-support.sum(axis=1), kind="stable"):
        bits = int.from_bytes(np.packbits(support[node], bitorder="little").tobytes(), "little")
        length = usual if bits.bit_count() > 1 else 1
        own, covered = _cover(bits, length)
        rivals = covers[len(own), length]
        starts = next((starts for starts, left_out in rivals.items() if not bits & left_out), own)
        rivals.setdefault(starts, ~covered)
        members[len(own), length, starts].append(node)

    groups = []
    for (n_runs, length, starts), nodes in sorted(members.items()):
        # The last run moves back to end within the row. What it then reads again counts as zero.
        firsts = np.array(starts)[:, None]
        inputs = np.minimum(firsts, n_inputs - length) + np.arange(length)
        own_weights = (weights[nodes][:, inputs] * (inputs >= firsts)).reshape(len(nodes), -1)
        groups.append(RunGroup((n_runs, length), inputs[:, 0], np.array(nodes), own_weights))
    return groups


def own_runs(weights: Array) -> tuple[Array, Array, Array]:
    """The node, start and length of runs that each serve one node, in the fewest bytes."""
    support = weights != 0
    support[:, 0] |= ~support.any(axis=1)
    nodes, inputs = np.nonzero(support)
    is_far = (np.diff(inputs) - 1) * weights.itemsize > RUN_BYTES
    firsts = np.flatnonzero(np.r_[True, (np.diff(nodes) > 0) | is_far])
    lasts = np.r_[firsts[1:], len(nodes)] - 1
    return nodes[firsts], inputs[firsts], inputs[lasts] + 1 - inputs[firsts]


def _cover(bits: int, length: int) -> tuple[tuple[int, ...], int]:
    """The starts of the fewest runs, and at least one, that hold these bits; and the runs' bits."""
    starts, covered = [], 0
    while left := (bits or 1) & ~covered:
        starts.append((left & -left).bit_length() - 1)
        covered |= (2**length - 1) << starts[-1]
    return tuple(starts), covered
