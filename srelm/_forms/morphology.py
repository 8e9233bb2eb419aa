"""Label and dilate ink. SciPy is imported on first use, so that reading a table starts quickly."""

import math
from functools import reduce

import numpy as np

from srelm._typing import Array


def label(mask: Array) -> Array:
    """Each pixel's blot, counted from 1 or else 0. Pixels touch by sides or corners."""
    from scipy import ndimage

    return ndimage.label(mask, np.ones((3, 3)))[0]


def find_boxes(labels: Array) -> Array:
    """For each blot, [[top, bottom], [left, right]]."""
    from scipy import ndimage

    ends = [(span.start, span.stop) for box in ndimage.find_objects(labels) for span in box]
    return np.array(ends, np.intp).reshape(-1, 2, 2)


def dilate(ink: Array, radius: int) -> Array:
    """Each pixel's maximum over a disc, in a picture that is larger by `radius` on every side.

    The disc is a union of rectangles, which SciPy filters an axis at a time. With the disc itself
    as the footprint, a photo takes six times as long.
    """
    from scipy import ndimage

    padded = np.pad(ink, radius)
    corners = {int(math.sqrt((radius + 0.25) ** 2 - x * x)): x for x in range(radius + 1)}
    sizes = [(2 * y + 1, 2 * x + 1) for y, x in corners.items()]
    return reduce(np.maximum, (ndimage.maximum_filter(padded, s, mode="constant") for s in sizes))
