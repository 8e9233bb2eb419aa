"""List the texts that a row of pieces can spell, best first."""

import heapq
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from srelm._typing import Array

MAX_STEPS = 10_000  # of the search, for a field whose pattern fits none of its likely readings


class Path(NamedTuple):
    score: float
    text: str
    steps: tuple[tuple[int, int], ...]  # each piece and its symbol


def best_paths(ends: Array, scores: Array, symbols: Sequence[str], depth: float) -> Iterator[Path]:
    """The best path for each text, from the first cut to the last, down to `depth` below the best.

    `ends` has each piece's two cuts, sorted by the first, and `scores` is (n_pieces, n_symbols).
    This is A* search, with the exact best score from each cut onwards as its estimate.
    """
    if not len(ends):
        return
    last, edges = int(ends.max()), list(zip(*ends.T.tolist(), scores.max(1).tolist(), strict=True))
    before, after = [0.0] + [-np.inf] * last, [-np.inf] * last + [0.0]
    for start, stop, score in edges:
        before[stop] = max(before[stop], before[start] + score)
    for start, stop, score in reversed(edges):
        after[start] = max(after[start], after[stop] + score)
    least = after[0] - depth
    around = np.take(before, ends[:, 0]) + np.take(after, ends[:, 1])
    pieces, kinds = np.nonzero(scores + around[:, None] > least)
    gains = scores[pieces, kinds] + np.take(after, ends[pieces, 1])
    order = np.lexsort([-gains, ends[pieces, 0]])
    firsts = ends[pieces[order], 0].searchsorted(np.arange(last + 2)).tolist()
    moves = list(zip(*(each[order].tolist() for each in (gains, pieces, kinds)), strict=True))
    queue: list[tuple[float, int, int, Path]] = []

    def offer(path: Path, cut: int, move: int) -> None:
        """A cut's moves are in order, so each need wait only until the one before it is taken."""
        if move < firsts[cut + 1] and (best := path.score + moves[move][0]) > least:
            heapq.heappush(queue, (-best, cut, move, path))

    seen = set()
    offer(Path(0.0, "", ()), 0, 0)
    for _ in range(MAX_STEPS):
        if not queue:
            return
        _, cut, move, path = heapq.heappop(queue)
        offer(path, cut, move + 1)
        _, piece, symbol = moves[move]
        if (state := (edges[piece][1], path.text + symbols[symbol])) not in seen:
            seen.add(state)
            stop, text = state
            path = Path(
                path.score + scores.item(piece, symbol), text, (*path.steps, (piece, symbol))
            )
            if stop == last:
                yield path
            offer(path, stop, firsts[stop])
    if queue:  # The texts that were not reached may be as good as this.
        yield Path(-queue[0][0], symbols[-1], ())
