"""Simulated scans of a form's cells and fields, from digits in MNIST's form."""

from collections.abc import Sequence

import numpy as np
from PIL import Image
from scipy import ndimage

from srelm._handwriting.scans import printed_lines, scan, with_print
from srelm._typing import Array

CELL = 100  # The height of every picture, and the width of a cell.
PITCH = 76  # from one of a comb's teeth to the next
CELL_RULINGS = ("plain", "box", "underline", "comb", "grid", "ruled")
FIELD_RULINGS = ("plain", "box", "underline", "comb", "grid", "boxes")


def cell(digit: Array | None, ruling: str, rng: np.random.Generator, *, low: bool = False) -> Array:
    """A digit, or none, in 100 x 100 pixels. If `low`, it touches or crosses the lowest line.

    The same state of `rng` gives the same writing and paper with every ruling.
    """
    inset = rng.uniform(10, 16) if low else rng.uniform(2, 10)
    writing = np.zeros((CELL, CELL))
    if digit is not None:
        ink = _enlarge(digit, rng.uniform(45, 68))
        room = CELL - np.array(ink.shape)
        top, left = room / 2 + rng.uniform(-1, 1, 2) * (room / 2 - inset).clip(0)
        _write(writing, ink, room[0] - inset + rng.uniform(0, 9) if low else top, left)
    return _scan(writing, ruling, [inset, CELL - inset], inset, rng)


def field(
    digits: Sequence[Array], ruling: str, rng: np.random.Generator, *, touching: bool = False
) -> Array:
    """Digits side by side, which may cross the lines. If `touching`, two neighbours touch."""
    inset, size = rng.uniform(12, 18), rng.uniform(42, 60)
    width = 2 * 14 + PITCH * (len(digits) or 5)
    walls = np.arange(14, width, PITCH)
    writing, end = np.zeros((CELL, width)), rng.uniform(14, 26)
    joined = rng.integers(1, len(digits)) if touching else None
    for place, digit in enumerate(digits):
        ink = _enlarge(digit, size * rng.uniform(0.9, 1.1))
        top = rng.uniform(inset, max(inset, CELL - inset - len(ink)) + 5)
        left = end + rng.uniform(4, 14)
        if ruling in ("comb", "grid", "boxes"):
            centred = walls[place] + (PITCH - ink.shape[1]) / 2
            left = max(end + 4, centred + rng.uniform(-8, 8))
        if place == joined:
            left = _slide_until_touching(writing, ink, top, left) - rng.integers(3)
        _write(writing, ink, top, left)
        end = max(end, left + ink.shape[1])
    return _scan(writing, ruling, walls.tolist(), inset, rng)


def _enlarge(digit: Array, length: float) -> Array:
    """Ink from 0 to 1, cropped, with MNIST's 20 pixels scaled to `length`."""
    side = round(28 * length / 20)
    image = Image.fromarray(digit.reshape(28, 28)).resize((side, side), Image.Resampling.BICUBIC)
    ink = np.asarray(image) / 255
    return ink[ndimage.find_objects((ink > 0.1).astype(int))[0]]


def _write(page: Array, ink: Array, top: float, left: float) -> None:
    place = page[max(0, round(top)) :, max(0, round(left)) :][: ink.shape[0], : ink.shape[1]]
    np.maximum(place, ink[: place.shape[0], : place.shape[1]], out=place)


def _slide_until_touching(page: Array, ink: Array, top: float, left: float) -> int:
    """The first place to the left at which half-strength ink meets that on the page."""
    for place in range(round(left), 0, -1):
        trial = np.zeros_like(page)
        _write(trial, ink, top, place)
        if np.minimum(trial, page).max() > 0.5:
            break
    return place


def _scan(
    writing: Array, ruling: str, walls: list[float], inset: float, rng: np.random.Generator
) -> Array:
    lines = printed_lines(ruling, walls, inset, CELL - inset, rng)
    return scan(with_print(writing, lines, rng), rng)
