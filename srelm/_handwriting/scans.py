"""Simulated scans of writing among a form's printed lines."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from scipy import ndimage

from srelm._typing import Array

MAX_SKEW = 3.0  # degrees

Segment = tuple[float, float, float, float]  # The top, bottom, left and right of a line's axis.


def printed_lines(
    ruling: str, walls: Sequence[float], top: float, bottom: float, rng: np.random.Generator
) -> list[Segment]:
    """Around cells with these walls. Infinite lines run off the picture."""
    left, right = walls[0], walls[-1]
    tooth, runs_off = rng.uniform(0.2, 0.5) * (bottom - top), rng.random() < 0.5
    gap = rng.uniform(2, 7)  # on each side of a box of its own
    ends = (-np.inf, np.inf) if runs_off else (left, right)

    def box(left: float, right: float) -> list[Segment]:
        across = [(y, y, left, right) for y in (top, bottom)]
        return across + [(top, bottom, x, x) for x in (left, right)]

    cells = pairwise(walls)
    return {
        "plain": [],
        "box": box(left, right),
        "boxes": [side for start, stop in cells for side in box(start + gap, stop - gap)],
        "underline": [(bottom, bottom, *ends)],
        "comb": [(bottom, bottom, *ends), *((bottom - tooth, bottom, x, x) for x in walls)],
        "grid": [(y, y, *ends) for y in (top, bottom)]
        + [(-np.inf, np.inf, x, x) if runs_off else (top, bottom, x, x) for x in walls],
        "ruled": [(y, y, -np.inf, np.inf) for y in (top, (top + bottom) / 2, bottom)],
    }[ruling]


def with_print(writing: Array, lines: list[Segment], rng: np.random.Generator) -> Array:
    """The writing among the lines, from 0 to 1, and all of it skewed."""
    height, width = writing.shape
    skew = np.radians(rng.uniform(-MAX_SKEW, MAX_SKEW)) * min(1, 4 * height / width)
    cos, sin, thickness = np.cos(skew), np.sin(skew), rng.uniform(1, 3)
    down, across = np.mgrid[:height, :width] - np.array([height, width])[:, None, None] / 2
    y, x = cos * down + sin * across + height / 2, cos * across - sin * down + width / 2
    distance = np.full(writing.shape, np.inf)
    for top, bottom, left, right in lines:
        own = np.maximum(np.maximum(top - y, y - bottom), np.maximum(left - x, x - right))
        np.minimum(distance, own, out=distance)
    printed = ((thickness + 1) / 2 - distance).clip(0, 1) * rng.uniform(0.45, 1.05)
    return np.maximum(ndimage.map_coordinates(writing, [y, x], order=1), printed)


def scan(ink: Array, rng: np.random.Generator, is_bilevel: bool = False) -> Array:
    """Bytes of dark ink on unevenly lit paper, blurred and grainy; or in black and white."""
    height, width = ink.shape
    blurred = ndimage.gaussian_filter(ink, rng.uniform(0.3, 0.9))
    grain = rng.uniform(1, 4) * rng.standard_normal(ink.shape, np.float32)
    if is_bilevel:
        return np.where(blurred + grain / 150 > rng.uniform(0.2, 0.42), 0, 255).astype(np.uint8)
    down, across = np.ogrid[-0.5 : 0.5 : height * 1j, -0.5 : 0.5 : width * 1j]
    paper = rng.uniform(190, 230) + rng.uniform(-25, 25) * down + rng.uniform(-25, 25) * across
    light = 1 - rng.uniform(0.55, 0.92) * blurred
    return (paper * light + grain).clip(0, 255).astype(np.uint8)
