"""Redraw a scan or photo of one digit as MNIST's digits are drawn."""

from typing import Any

import numpy as np
from PIL import Image

from srelm._encoding.pictures import as_grey
from srelm._forms.ink import find_writing, pen_width
from srelm._forms.morphology import dilate
from srelm._typing import Array

SIDE = 28
BOX = 20  # The digit's longer side.
WORKING_SIDE = 640
MIN_STROKE = 2.0  # Strokes are thickened to this many final pixels; in a large photo they are thin.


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
        picture.thumbnail((width, height), Image.Resampling.BILINEAR)  # Bilinear leaves no halos.
        grey = np.asarray(picture)
    return np.ascontiguousarray(grey)


def draw(ink: Array) -> Array:
    """28 x 28 bytes: light on black, 20 pixels long, with the centre of mass in the middle."""
    ink = _thicken(ink)
    height, width = (max(1, round(BOX * side / max(ink.shape))) for side in ink.shape)
    small = np.asarray(Image.fromarray(ink).resize((width, height), Image.Resampling.LANCZOS))
    small = np.clip(small / min(1.0, small.max()), 0, 1)
    top, left = _centring(small.sum(axis=1)), _centring(small.sum(axis=0))
    digit = np.zeros((SIDE, SIDE), np.uint8)
    digit[top : top + height, left : left + width] = np.rint(255 * small)
    return digit


def _centring(masses: Array) -> int:
    """The offset at which this profile of ink has its centre of mass in the middle."""
    centre = float(masses @ np.arange(len(masses)) / masses.sum())
    return min(max(round(SIDE / 2 - centre), 0), SIDE - len(masses))


def _thicken(ink: Array) -> Array:
    radius = round((MIN_STROKE * max(ink.shape) / BOX - pen_width(ink)) / 2)
    return ink if radius < 1 else dilate(ink, radius)
