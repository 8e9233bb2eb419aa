"""Redraw a scan or photo of one digit as MNIST's digits are drawn."""

import numpy as np
from PIL import Image
from scipy import ndimage

from srelm._model.network import Array

SIDE = 28
BOX = 20  # The digit's longer side.
WORKING_SIDE = 640
MIN_CONTRAST = 16  # of 255
OUTLINE = 0.3  # The share of full ink at which a stroke ends.
MIN_STROKE = 2.0  # in final pixels; a pen's line in a large photo is far thinner


def redraw_digit(picture: Image.Image) -> Array:
    """28 x 28 bytes: light on black, 20 pixels long, with the centre of mass in the middle."""
    grey = picture.convert("L")
    grey.thumbnail((WORKING_SIDE, WORKING_SIDE))
    ink = _thicken(_isolate(_find_ink(np.asarray(grey, dtype=np.float32))))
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


def _find_ink(grey: Array) -> Array:
    """How much ink each pixel has, from 0 to 1, whether it is darker or lighter than the paper."""
    ink = grey - _fit_paper(grey)
    smooth = ndimage.median_filter(ink, 3) if min(ink.shape) > 2 * SIDE else ink
    sign = 1 if np.sum(smooth**3) > 0 else -1
    ink, smooth = sign * ink, sign * smooth
    # Paper's grain is measured on the side away from the ink.
    grain = 2 * float(np.sqrt(np.mean(np.minimum(smooth, 0) ** 2)))
    if smooth.max() < max(MIN_CONTRAST, 3 * grain):
        raise ValueError("No digit stands out from its background.")
    full = np.quantile(smooth[smooth > smooth.max() / 3], 0.9)
    floor = min(grain, full / 4)
    return np.clip((ink - floor) / (full - floor), 0, 1).astype(np.float32)


def _fit_paper(grey: Array) -> Array:
    """The paper's brightness, as a quadratic surface: a photo is seldom evenly lit."""
    y, x = np.ix_(*(np.linspace(-1, 1, side, dtype=np.float32) for side in grey.shape))
    terms = np.broadcast_arrays(np.float32(1), x, y, x * y, x * x, y * y)
    step = max(1, min(grey.shape) // 48)
    design = np.stack([term[::step, ::step].ravel() for term in terms], axis=1)
    levels = grey[::step, ::step].ravel()
    edges = np.concatenate([grey[0], grey[-1], grey[:, 0], grey[:, -1]])
    weights = np.array([np.median(edges), 0, 0, 0, 0, 0])
    for _ in range(5):  # Fit to the half of the pixels that fit best, which holds no ink.
        misfit = np.abs(levels - design @ weights)
        is_paper = misfit <= np.median(misfit) + 1
        weights = np.linalg.lstsq(design[is_paper], levels[is_paper])[0]
    return np.tensordot(weights.astype(np.float32), np.stack(terms), 1)


def _isolate(ink: Array) -> Array:
    """Crop to the digit: the largest blot, and those near it that are more than specks."""
    blots, n_blots = ndimage.label(ink > OUTLINE, np.ones((3, 3)))
    masses = ndimage.sum_labels(ink, blots, np.arange(1, n_blots + 1))
    boxes = np.array([[(s.start, s.stop) for s in box] for box in ndimage.find_objects(blots)])
    main = boxes[masses.argmax()]
    gaps = np.maximum(boxes[:, :, 0] - main[:, 1], main[:, 0] - boxes[:, :, 1]).max(axis=1)
    is_kept = (masses > 0.04 * masses.max()) & (gaps < 0.5 * np.ptp(main, axis=1).max())
    ink = np.where(np.append(True, is_kept)[blots], ink, np.float32(0))
    starts, stops = boxes[is_kept, :, 0].min(axis=0), boxes[is_kept, :, 1].max(axis=0)
    return ink[starts[0] : stops[0], starts[1] : stops[1]]


def _thicken(ink: Array) -> Array:
    padded = np.pad(ink, 1)
    outline = np.hypot(*np.gradient(padded)).sum()
    stroke = 2 * ink.sum() / outline  # A stroke has two sides.
    radius = round((MIN_STROKE * max(ink.shape) / BOX - stroke) / 2)
    if radius < 1:
        return ink
    y, x = np.ogrid[-radius : radius + 1, -radius : radius + 1]
    return ndimage.grey_dilation(np.pad(ink, radius), footprint=np.hypot(x, y) <= radius + 0.25)
