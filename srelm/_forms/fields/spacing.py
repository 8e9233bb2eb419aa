"""Where a field's characters stand: in the cells of a comb, or with spaces between them."""

from statistics import median
from typing import NamedTuple

import numpy as np

from srelm._forms.fields.cuts import ink_left_of
from srelm._forms.fields.pieces import Pieces
from srelm._forms.fields.strip import HEIGHT, Strip
from srelm._forms.ruling.rules import Ruling
from srelm._typing import Array

PITCHES = 0.6 * HEIGHT, 3.2 * HEIGHT  # of cells that are each meant for one character
UNEVENNESS = 0.2  # of a pitch, by which a divider may be out of its place
OF_ITS_CELL, IN_ITS_CELL = 0.5, 0.7  # the least shares of the cell's ink and of a digit's own
TRACE = 3.5  # pixels of the picture from a line, within which erasing it may leave something
# A space is wider than MIN_SPACE heights, and than SPACE_RATIO times the field's other gaps.
MIN_SPACE, SPACE_RATIO, USUAL_GAP = 0.7, 2.4, 0.25
BESIDE_MARKS = 1.6  # times as wide, since a mark is given room
SPACE_SHARPNESS = 40  # the log odds of a space, for each unit of the log of its relative width


class Spaces(NamedTuple):
    places: list[int]  # of the characters that have one before them
    lead: float  # the log odds that the least clear gap is judged rightly; 0 if digits share a cell


def find_cells(strip: Strip, dividers: list[float]) -> Array | None:
    """The edges of evenly spaced cells, all along the strip, from the picture's upright lines."""
    columns = np.sort(strip.zoom * (np.array(dividers) - strip.origin[1]))
    # Boxes in a row have two lines between them.
    groups = np.split(columns, np.flatnonzero(np.diff(columns) > PITCHES[0]) + 1)
    if len(groups) < 3:
        return None
    edges = np.array([group.mean() for group in groups])
    pitch = float(np.sort(np.diff(edges))[(len(edges) - 2) // 2])
    counts = np.diff(edges) / pitch
    if pitch > PITCHES[1] or np.abs(counts - counts.round()).max() > UNEVENNESS:
        return None
    numbers = np.r_[0, counts.round().cumsum()]
    first, last = np.floor(-edges[0] / pitch), np.ceil((strip.ink.shape[1] - edges[0]) / pitch)
    every = np.arange(first - 1, last + 2)
    return np.interp(every, numbers, edges - pitch * numbers) + pitch * every


def fill_their_cells(pieces: Pieces, cells: Array) -> Array:
    """Whether each piece is most of one cell's ink, and little else."""
    strip, home = pieces.strip, cells.searchsorted(pieces.shapes.x)
    at_edges = strip.ink_to_left[:, cells.round().clip(0, strip.ink.shape[1]).astype(int)].T
    start, stop = ink_left_of(strip, pieces.cuts)[pieces.ends.T]
    shared = np.minimum(stop, at_edges[home]) - np.maximum(start, at_edges[home - 1])
    shared, in_cell = shared.clip(0).sum(axis=1), np.diff(at_edges.sum(axis=1))[home - 1]
    return (shared > OF_ITS_CELL * in_cell) & (shared > IN_ITS_CELL * pieces.shapes.mass)


def lie_on_lines(pieces: Pieces, ruling: Ruling) -> Array:
    """Whether each piece is a speck that is wholly where a printed line was."""
    strip, shapes = pieces.strip, pieces.shapes
    top, bottom = (edge / strip.zoom + strip.origin[0] for edge in shapes[:2])
    left, right = (edge / strip.zoom + strip.origin[1] for edge in shapes[2:4])
    is_on = np.zeros(len(pieces), bool)
    for line in ruling.rules:
        y = line.level + line.slope * left
        is_on |= np.maximum(y - top, bottom - y) < line.thickness / 2 + TRACE
    for x in ruling.dividers:
        is_on |= np.maximum(x - left, right - x) < 1.5 * TRACE
    return is_on & ~pieces.may_be_digits


def find_spaces(pieces: Pieces, chosen: list[int], text: str, cells: Array | None) -> Spaces:
    shapes = pieces.shapes
    if cells is not None:
        homes = cells.searchsorted(shapes.x[chosen])
        is_shared = 0 in np.diff(homes[[each.isdigit() for each in text]])
        return Spaces((np.flatnonzero(np.diff(homes) > 1) + 1).tolist(), 0 if is_shared else np.inf)
    gaps = ((shapes.left[chosen[1:]] - shapes.right[chosen[:-1]]) / HEIGHT).clip(0.01).tolist()
    odds = []
    for place, gap in enumerate(gaps):
        others = gaps[:place] + gaps[place + 1 :] or [2 * USUAL_GAP]
        least = max(MIN_SPACE, SPACE_RATIO * median(others + [USUAL_GAP] * (len(others) > 2)))
        least *= 1 if text[place : place + 2].isdigit() else BESIDE_MARKS
        odds.append(SPACE_SHARPNESS * np.log(gap / least))
    places = [place + 1 for place, each in enumerate(odds) if each > 0]
    return Spaces(places, min(map(abs, odds), default=np.inf))
