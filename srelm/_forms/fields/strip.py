"""A field's writing alone, without dust, at one size."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from PIL import Image

from srelm._core.ink import quantile
from srelm._forms.ink import OUTLINE, Blots, pen_width
from srelm._forms.morphology import dilate, find_boxes, label
from srelm._typing import Array

HEIGHT = 36  # pixels, of a usual digit in a strip
HEIGHT_IN_DEVIATIONS = 3.6  # of the ink's distance from the middle of the line
MAX_ZOOM = 4
MAX_SHAPE = 6 * HEIGHT, 120 * HEIGHT
LARGE = 0.05  # Blots with this share of the largest one's ink give the line's place and height.
MARGIN = 3  # pixels
# In heights of a digit.
MIN_FAINT = 0.4  # the least size of faint ink that is writing, and no smudge
MAX_DUST, MAX_SPECK = 0.12, 0.45  # A speck may be a point, a comma or a piece of a digit.
POINT_ZONE = 0.05, 0.85  # below the middle
MIN_POINT = 0.3  # in squared widths of the pen, of ink


@dataclass(frozen=True, eq=False)
class Strip:
    ink: Array  # bytes, 255 where the ink is full
    middle: Array  # (width,): the row about which the writing lies, in each column
    pen: float  # a stroke's width in pixels
    specks: Array  # (n, 3): the row, column and size of each small blot that stands apart
    origin: tuple[float, float]  # the row and column of its corner in the picture
    zoom: float  # its pixels for each of the picture's

    @cached_property
    def ink_to_left(self) -> Array:
        """(height, width + 1): the running sum of each row."""
        sums = np.zeros((len(self.ink), self.ink.shape[1] + 1), np.int32)
        np.cumsum(self.ink, axis=1, out=sums[:, 1:])
        return sums

    @property
    def stroke_ink(self) -> float:
        """The ink in a stroke as long as a digit is high. A digit has two or three times that."""
        return 255 * self.pen * HEIGHT

    def to_picture(self, top: float, bottom: float, left: float, right: float) -> Array:
        """A box as left, top, right and bottom in the picture."""
        return np.array([left, top, right, bottom]) / self.zoom + np.tile(self.origin[::-1], 2)


def find_strip(blots: Blots) -> Strip | None:
    """None if the writing is too long or too high for one row."""
    is_large = np.append(False, blots.masses > LARGE * blots.masses.max())
    middle, height = _follow_line(blots.ink * is_large[blots.labels])
    ink = blots.ink * _is_writing(blots, height)
    rows, columns = (np.flatnonzero(ink.any(axis=axis)) for axis in (1, 0))
    ink, zoom = ink[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], HEIGHT / height
    shape = np.maximum(1, np.rint(zoom * np.array(ink.shape))).astype(int)
    if (shape > MAX_SHAPE).any():
        return None
    small = (
        Image.fromarray(ink).convert("F").resize(shape[::-1].tolist(), Image.Resampling.BILINEAR)
    )
    ink = np.pad(np.asarray(small), MARGIN)
    ink = (ink * (255 / ink.max())).astype(np.uint8)
    ink = np.minimum(255, ink * np.float32(255 / quantile(ink, 0.8, 255 / 4))).astype(np.uint8)
    origin = rows[0] - MARGIN / zoom, columns[0] - MARGIN / zoom
    in_picture = origin[1] + np.arange(ink.shape[1]) / zoom
    middle = zoom * (np.interp(in_picture, np.arange(len(middle)), middle) - origin[0])
    pen = max(1.0, pen_width(ink / np.float32(255)))
    ink, specks = _sweep_up_dust(ink, middle, pen)
    return Strip(ink, middle, pen, specks, origin, zoom)


def _follow_line(ink: Array) -> tuple[Array, float]:
    """The middle of the writing in each column, and a digit's height."""
    from scipy.ndimage import uniform_filter1d

    powers = np.arange(len(ink), dtype=float) ** np.arange(3)[:, None]
    mass, moment, square = powers @ ink
    level = moment.sum() / mass.sum()
    reach = 2 * HEIGHT_IN_DEVIATIONS * np.sqrt(max(square.sum() / mass.sum() - level**2, 1))
    near = np.array([mass, moment - level * mass])
    for _ in range(2):
        near = uniform_filter1d(near, int(reach) | 1, mode="constant")
    middle = level + near[1] / (near[0] + 0.05 * near[0].max())
    variance = np.sum(square - 2 * middle * moment + middle**2 * mass) / mass.sum()
    return middle, max(HEIGHT / MAX_ZOOM, HEIGHT_IN_DEVIATIONS * np.sqrt(max(variance, 0)))


def _is_writing(blots: Blots, height: float) -> Array:
    """The blots with their faint edges, and any large marks that are faint all over."""
    labels = label(blots.ink > min(blots.faintest, int(255 * OUTLINE)))
    boxes = find_boxes(labels)
    is_inside = (boxes[:, :, 0] > 0).all(axis=1) & (boxes[:, :, 1] < labels.shape).all(axis=1)
    is_kept = np.append(False, is_inside & (np.ptp(boxes, axis=2)[:, 0] > MIN_FAINT * height))
    is_dark = blots.labels > 0
    owners, are_writing = labels[is_dark], blots.masses[blots.labels[is_dark] - 1] > 0
    is_kept[owners] = False
    is_kept[owners[are_writing]] = True
    return is_kept[labels]


def _sweep_up_dust(ink: Array, middle: Array, pen: float) -> tuple[Array, Array]:
    """The ink without specks that cannot be points, and the specks that are left."""
    labels = label(dilate(ink > 255 / 8, 1)[1:-1, 1:-1])
    boxes, masses = find_boxes(labels), np.bincount(labels.ravel(), ink.ravel())[1:] / 255
    (y, x), size = boxes.mean(axis=2).T, (np.ptp(boxes, axis=2).max(axis=1) - 2) / HEIGHT
    below = (y - middle[x.astype(int)]) / HEIGHT
    may_be_point = (POINT_ZONE[0] < below) & (below < POINT_ZONE[1]) & (masses > MIN_POINT * pen**2)
    is_dust = ~may_be_point & (size < MAX_DUST * np.where(np.abs(below) > 1, 2, 1))
    is_dust[masses.argmax()] = False
    specks = np.column_stack([y, x, size])[~is_dust & (size < MAX_SPECK)]
    return ink * np.append(False, ~is_dust)[labels], specks
