"""Find where a blot might be cut into two digits that touch."""

import numpy as np

from srelm._forms.ink import OUTLINE
from srelm._typing import Array

SLANTS = (-0.2, 0, 0.2, 0.4, 0.6)  # Columns to the right for each row up. Most writing leans right.
MAX_CUTS = 20  # More cuts part more pairs correctly, but take longer: see benchmarks/forms.py.
MIN_SHARE = 0.15  # Each side of a cut needs this share of the ink. A 1 beside an 8 has that much.
MIN_CHANGE = 0.02  # Cuts that differ by a smaller share of the pixels are the same.
MIN_HEIGHT = 0.55  # Each side needs this share of the blot's height.


def cut_in_two(ink: Array) -> list[tuple[Array, Array]]:
    """The left and right sides of the straight cuts that cross the least ink, cropped."""
    rows, columns = np.nonzero(ink > OUTLINE)
    amounts, cuts = ink[rows, columns], []
    for slant in SLANTS:
        places = np.rint(columns + slant * rows + len(ink)).astype(np.intp)
        crossed = np.bincount(places, amounts)
        share = crossed.cumsum() / crossed.sum()
        is_dip = (crossed <= np.roll(crossed, 1)) & (crossed < np.roll(crossed, -1))
        for place in np.flatnonzero(is_dip & (np.abs(share - 0.5) < 0.5 - MIN_SHARE)):
            cuts.append((crossed[place], places < place))
    sides: list[tuple[Array, Array]] = []
    tried: list[Array] = []
    for _, is_left in sorted(cuts, key=lambda cut: cut[0]):
        if not is_left.any() or any(np.mean(is_left != other) < MIN_CHANGE for other in tried):
            continue
        tried.append(is_left)
        left, right = (_crop(rows[s], columns[s], amounts[s]) for s in (is_left, ~is_left))
        if min(len(left), len(right)) >= MIN_HEIGHT * len(ink):
            sides.append((left, right))
        if len(sides) == MAX_CUTS:
            break
    return sides


def _crop(rows: Array, columns: Array, amounts: Array) -> Array:
    rows, columns = rows - rows.min(), columns - columns.min()
    ink = np.zeros((rows.max() + 1, columns.max() + 1), np.float32)
    ink[rows, columns] = amounts
    return ink
