"""Points that lie among the rows but are none of them, so that a model stores no training row."""

import numpy as np

from srelm._compute.linalg import multiply
from srelm._compute.threads import spans
from srelm._typing import Array

N_BLENDED = 4  # rows in a blend
CHUNK_DISTANCES = 2**20


def blend(points: Array, rows: Array, rng: np.random.Generator, n_threads: int) -> Array:
    """For each point, a weighted mean of the distinct rows that are nearest to it.

    The nearest row has half of the weight, and the others share the rest at random. Equal weights
    would give the rows of a tight cluster one blend between them, which costs accuracy. Columns
    with few distinct values do get equal weights, since rounding would undo any others.
    """
    hashes = np.einsum("ij,j->i", rows, rng.random(rows.shape[1]))
    rows = rows[np.sort(np.unique(hashes, return_index=True)[1])]
    mean = rows.mean(axis=0)
    if len(rows) < N_BLENDED:
        return (points + mean) / 2
    n_values = 1 + np.count_nonzero(np.diff(np.sort(rows, axis=0), axis=0), axis=0)
    is_discrete = N_BLENDED * n_values <= len(rows)
    others = rng.dirichlet(np.full(N_BLENDED - 1, 0.5), len(points))
    shares = np.column_stack([np.ones(len(points)), others]) / 2

    rows -= mean  # This keeps the distances exact enough in float32.
    blends, half_squares = np.tile(mean, (len(points), 1)), np.square(rows).sum(axis=1) / 2
    for span in spans(len(points), max(1, CHUNK_DISTANCES // len(rows))):
        nearness = multiply(points[span] - mean, rows, n_threads, transpose_b=True) - half_squares
        for share in shares[span].T:
            nearest = nearness.argmax(axis=1)
            blends[span] += np.where(is_discrete, 1 / N_BLENDED, share[:, None]) * rows[nearest]
            nearness[np.arange(len(nearest)), nearest] = -np.inf
    return blends
