"""Rows with their distorted copies, which are made whenever they are needed and never kept.

A copy depends on its source's values and the seed alone. So the copies of held-out or forgotten
rows can be made again and subtracted, and it does not matter how rows are batched.
"""

from dataclasses import replace

import numpy as np

from srelm._compute.threads import for_each, spans
from srelm._data.distortions import DISTORTIONS, Dice, decoys
from srelm._data.duplicates import fingerprints
from srelm._data.rows import Rows
from srelm._data.task import NO_CLASS, Augmentation, Task
from srelm._serving.rows import to_matrix
from srelm._typing import Array

N_EXAMPLES = 300_000  # that copies bring the rows up to, within the limits of their kind
MIN_COPIES = 1
DECOY_SHARE = 0.1  # of the rows and their copies
POSITION_STRIDE = 2**40  # Copy k of the row at position p stands at p + k * this.
PIECE_VALUES = 2**18  # that one thread distorts at a time, in its cache


def count_copies(kind: str, n_rows: int | None) -> int:
    """Of each row. None stands for more rows than were counted."""
    wanted = round(N_EXAMPLES / n_rows) - 1 if n_rows else 0
    return min(max(wanted, MIN_COPIES), DISTORTIONS[kind].max_copies)


def with_copies(rows: Rows, task: Task, n_threads: int, with_decoys: bool = True) -> Rows:
    """The rows, then a copy of each, then another; and last, decoys of some."""
    if (augmentation := task.augmentation) is None or not len(rows):
        return rows
    X = to_matrix(rows.X)
    is_bytes = augmentation.are_bytes and (
        X.dtype == np.uint8 or (X.round().clip(0, 255) == X).all()
    )
    X = np.ascontiguousarray(X, np.uint8 if is_bytes else float)
    keys = fingerprints(replace(rows, X=X)).view(np.uint64) + np.uint64(augmentation.seed)
    counts, n_copies = [len(rows)] * (1 + augmentation.n_copies), augmentation.n_copies
    sources = np.tile(np.arange(len(rows)), 1 + n_copies)
    if with_decoys and augmentation.has_decoys:
        chosen = np.flatnonzero(Dice(keys).uniform(0, 1) < DECOY_SHARE * (1 + n_copies))
        sources, counts = np.r_[sources, chosen], [*counts, len(chosen)]
    numbers = np.repeat(np.arange(len(counts)), counts)
    y, is_decoy = rows.y[sources], numbers > n_copies
    if is_decoy.any():
        y[is_decoy] = NO_CLASS
    # The multiplier is odd and large, so that the states of a row's copies lie far apart.
    keys = keys[sources] + numbers.astype(np.uint64) * np.uint64(0x6A09E667F3BCC909)
    made = _distort(X[sources], keys, len(rows), augmentation, n_threads)
    positions = rows.positions[sources] + numbers * POSITION_STRIDE
    return Rows(made, y, rows.weights[sources], positions, rows.group_ids[sources])


def are_originals(rows: Rows) -> Array:
    return rows.positions < POSITION_STRIDE


def _distort(X: Array, keys: Array, n_rows: int, how: Augmentation, n_threads: int) -> Array:
    images, distortion = X.reshape(len(X), *how.image_shape), DISTORTIONS[how.kind]
    first_decoy, step = n_rows * (1 + how.n_copies), max(1, PIECE_VALUES // X.shape[1])

    def work(piece: slice) -> None:
        own, dice = images[piece], Dice(keys[piece])
        if piece.start < first_decoy:
            distortion.apply(own.copy(), dice, own)
        else:
            decoys(own.copy(), dice, own, distortion.are_written)

    parts = ((n_rows, first_decoy), (first_decoy, len(X)))
    pieces = [slice(a + s.start, a + s.stop) for a, b in parts for s in spans(b - a, step)]
    for_each(work, pieces, n_threads)
    return X
