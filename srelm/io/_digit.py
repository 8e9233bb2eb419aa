"""Redraw a scan or photo of one digit as MNIST's digits are drawn."""

import numpy as np
from PIL import Image
from scipy import ndimage

from srelm._typing import Array

SIDE = 28
BOX = 20  # The digit's longer side.
WORKING_SIDE = 640
MIN_CONTRAST = 16  # of 255
OUTLINE = 0.25  # The share of full ink at which a stroke ends.
MIN_STROKE = 2.0  # in final pixels; a pen's line in a large photo is far thinner


def redraw_digit(picture: Image.Image) -> Array:
    """28 x 28 bytes: light on black, 20 pixels long, with the centre of mass in the middle."""
    grey = picture.convert("L")
    grey.thumbnail((WORKING_SIDE, WORKING_SIDE), Image.Resampling.BILINEAR)  # It has no halos.
    ink = _thicken(_crop_ink(np.asarray(grey)))
    height, width = (max(1, round(BOX * side / max(ink.shape))) for side in ink.shape)
    small = np.asarray(Image.fromarray(ink).resize((width, height), Image.Resampling.LANCZOS))
    small = np.clip(small / min(1.0, small.max()), 0, 1)
    top, left = (
        int(np.clip(round(SIDE / 2 - centre), 0, SIDE - side))
        for centre, side in zip(ndimage.center_of_mass(small), small.shape, strict=True)
    )
    digit = np.zeros((SIDE, SIDE), np.uint8)
    digit[top : top + height, left : left + width] = np.rint(255 * small)
    return digit


def _crop_ink(grey: Array) -> Array:
    """The digit alone, as an amount of ink from 0 to 1."""
    darkest, usual, lightest = np.quantile(grey[::2, ::2], [0, 0.5, 1])
    if usual < 100 and lightest - usual > 2 * (usual - darkest):  # It is light on dark already.
        grey = 255 - grey
    ink, box = _isolate(_find_paper(grey) - grey)
    if any(
        span.start == 0 or span.stop == side for span, side in zip(box, grey.shape, strict=True)
    ):
        # The picture is cropped to the digit, so what is dark in a corner is a stroke after all.
        ink, _ = _isolate(grey.max() - grey)
    return ink


def _find_paper(grey: Array) -> Array:
    """Each pixel's brightness without ink.

    Ink has paper between it and every corner of the picture. Shadows, dim corners and a table's
    edge do not: towards some corner, nothing is lighter than they are.
    """
    paper = np.full_like(grey, 255)
    for down in 1, -1:
        lightest = np.maximum.accumulate(grey[::down], axis=0)
        for across in 1, -1:
            in_quadrant = np.maximum.accumulate(lightest[:, ::across], axis=1)
            np.minimum(paper, in_quadrant[::down, ::across], out=paper)
    return paper


def _isolate(darkness: Array) -> tuple[Array, tuple[slice, ...]]:
    """The largest blot and those near it that are more than specks, and where they lie."""
    grain = float(np.quantile(darkness[::2, ::2], 0.25))
    if darkness.max() < MIN_CONTRAST + 2 * grain:
        raise ValueError("No digit stands out from its background.")
    full = float(np.quantile(darkness[darkness > (darkness.max() + 2 * grain) / 3], 0.9))
    floor = min(1.5 * grain, full / 2)
    ink = np.clip((darkness.astype(np.float32) - floor) / (full - floor), 0, 1)

    is_inked = ink > OUTLINE
    blots, _ = ndimage.label(is_inked, np.ones((3, 3)))
    masses = np.bincount(blots[is_inked], ink[is_inked])[1:]
    boxes = np.array([[(s.start, s.stop) for s in box] for box in ndimage.find_objects(blots)])
    main = boxes[masses.argmax()]
    gaps = np.maximum(boxes[:, :, 0] - main[:, 1], main[:, 0] - boxes[:, :, 1]).max(axis=1)
    is_kept = (masses > 0.04 * masses.max()) & (gaps < 0.5 * np.ptp(main, axis=1).max())
    box = tuple(map(slice, boxes[is_kept, :, 0].min(axis=0), boxes[is_kept, :, 1].max(axis=0)))
    return ink[box] * np.append(True, is_kept)[blots[box]], box


def _thicken(ink: Array) -> Array:
    padded = np.pad(ink, 1)
    outline = np.hypot(*np.gradient(padded)).sum()
    stroke = 2 * ink.sum() / outline  # A stroke has two sides.
    radius = round((MIN_STROKE * max(ink.shape) / BOX - stroke) / 2)
    if radius < 1:
        return ink
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return ndimage.grey_dilation(np.pad(ink, radius), footprint=np.hypot(x, y) <= radius + 0.25)
