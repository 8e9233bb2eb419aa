"""Redraw a scan or photo of one digit as MNIST's digits are drawn."""

from functools import lru_cache
from typing import Any

import numpy as np
from PIL import Image

from srelm._typing import Array
from srelm.io._decoding import as_grey
from srelm.io._ink import find_writing

SIDE = 28
BOX = 20  # The digit's longer side.
WORKING_SIDE = 640
MIN_STROKE = 2.0  # in final pixels; a pen's line in a large photo is far thinner


def redraw_digit(picture: Any) -> Array | None:
    """Bring a scan or photo of one digit to MNIST's form.

    Shadows, specks, boxes, combs and ruled lines are removed. Strokes that touch a line are kept.

    Parameters
    ----------
    picture : PIL.Image.Image or array-like of shape (height, width[, channels])
        Dark on light or light on dark; grey, RGB or RGBA. White is 1 or 255 in an array with no
        larger value, and otherwise its brightest pixel.

    Returns
    -------
    ndarray of shape (28, 28) and dtype uint8, or None if the picture is blank
    """
    blots = find_writing(shrink(as_grey(picture), WORKING_SIDE, WORKING_SIDE))
    return None if blots is None else draw(blots.crop(blots.around_largest()))


def shrink(grey: Array, height: int, width: int) -> Array:
    """The picture, scaled down if it does not fit this size."""
    if grey.shape[0] > height or grey.shape[1] > width:
        picture = Image.fromarray(grey)
        picture.thumbnail((width, height), Image.Resampling.BILINEAR)  # It has no halos.
        grey = np.asarray(picture)
    return np.ascontiguousarray(grey)


def draw(ink: Array) -> Array:
    """28 x 28 bytes: light on black, 20 pixels long, with the centre of mass in the middle."""
    ink = _thicken(ink)
    height, width = (max(1, round(BOX * side / max(ink.shape))) for side in ink.shape)
    small = _lanczos(ink.shape[0], height) @ ink @ _lanczos(ink.shape[1], width).T
    small = np.minimum(np.maximum(small / min(1.0, small.max()), 0), 1)
    top, left = _centring(small.sum(axis=1)), _centring(small.sum(axis=0))
    digit = np.zeros((SIDE, SIDE), np.uint8)
    digit[top : top + height, left : left + width] = np.rint(255 * small)
    return digit


@lru_cache(1024)
def _lanczos(size: int, new_size: int) -> Array:
    """The matrix by which Pillow's LANCZOS resizes a column, in a tenth of that call's time."""
    scale = size / new_size
    x = (np.arange(size) + 0.5 - scale * (np.arange(new_size)[:, None] + 0.5)) / max(1, scale)
    weights = np.sinc(x) * np.sinc(x / 3) * (np.abs(x) < 3)
    return (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


def _centring(masses: Array) -> int:
    """Where a row of masses must start, for their centre to be in the middle."""
    centre = float(masses @ np.arange(len(masses)) / masses.sum())
    return min(max(round(SIDE / 2 - centre), 0), SIDE - len(masses))


def _thicken(ink: Array) -> Array:
    padded = _pad(ink, 2)
    down, across = padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]
    outline = np.sqrt(down * down + across * across).sum() / 2  # the sum of |gradient|
    stroke = 2 * ink.sum() / outline  # A stroke has two sides.
    radius = round(float(MIN_STROKE * max(ink.shape) / BOX - stroke) / 2)
    return ink if radius < 1 else dilate(ink, radius)


def dilate(ink: Array, radius: int) -> Array:
    """Each pixel's maximum over a disc, which is taken as a row of ever taller columns."""
    column = _pad(ink, radius)
    thick, reach = np.zeros_like(column), 0
    width = column.shape[1]
    for shift in range(radius, -1, -1):
        while (reach + 1) ** 2 + shift**2 <= (radius + 0.25) ** 2:
            column[1:] = np.maximum(column[1:], column[:-1])
            column[:-1] = np.maximum(column[1:], column[:-1])
            reach += 1
        np.maximum(thick[:, shift:], column[:, : width - shift], out=thick[:, shift:])
        np.maximum(thick[:, : width - shift], column[:, shift:], out=thick[:, : width - shift])
    return thick


def _pad(ink: Array, margin: int) -> Array:
    """As np.pad, in a tenth of its time."""
    padded = np.zeros((ink.shape[0] + 2 * margin, ink.shape[1] + 2 * margin), ink.dtype)
    padded[margin:-margin, margin:-margin] = ink
    return padded
