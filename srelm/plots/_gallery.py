"""Many small images in one pair of axes."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from srelm._typing import Array
from srelm.plots._display import model_of

N_IMAGES = 24  # that are drawn unless more are asked for
GAP = 0.12  # between images, each of which fills a square of side 1
LINE = 0.19  # the height of a line of caption


def image_shape_of(estimator: Any, given: Sequence[int] | None) -> tuple[int, ...] | None:
    """The shape of the images that the estimator's rows are, or None if they are not images."""
    model = model_of(estimator)
    if given is None:
        shape = model.image_shape
        return shape[:2] if shape and shape[2] == 1 else shape
    n_features = model.network.n_features
    if len(given) not in (2, 3) or min(given) < 1 or math.prod(given) != n_features:
        raise ValueError(
            "image_shape must be (height, width) or (height, width, channels) with "
            f"{n_features} values in all, not {given}."
        )
    return tuple(given)


def gallery_inches(n_images: int, n_lines: int) -> tuple[float, float]:
    """A figure size for images with this many lines of caption, and a title."""
    n_rows, n_columns = _arrange(n_images)
    return max(5, n_columns * (1 + GAP)), n_rows * (1 + GAP + n_lines * LINE) + 0.4


def draw_gallery(ax: Any, images: Array, captions: Sequence[str], colours: str) -> None:
    """Draw (n, height, width[, channels]) values from 0 to 1. Three channels are taken as RGB."""
    if images.ndim == 4 and images.shape[3] != 3:
        images = np.concatenate(list(np.moveaxis(images, 3, 0)), axis=2)  # side by side
    n_rows, n_columns = _arrange(len(images))
    height, width = np.divide(images.shape[1:3], max(images.shape[1:3]))
    n_lines = max(len(caption.splitlines()) for caption in captions)
    pitch = 1 + GAP + n_lines * LINE
    for index, (image, caption) in enumerate(zip(images, captions, strict=True)):
        row, column = divmod(index, n_columns)
        middle, bottom = column * (1 + GAP) + 0.5, row * pitch + 1
        left, right, top = middle - width / 2, middle + width / 2, bottom - height
        extent = left, right, bottom, top
        ax.imshow(image, colours, vmin=0, vmax=1, extent=extent, interpolation="nearest")
        ax.plot([left, right, right, left, left], [top, top, bottom, bottom, top], c="0.7", lw=0.6)
        ax.text(middle, bottom + 0.04, caption, ha="center", va="top", fontsize=8.5)
    ax.set(xlim=(-GAP / 2, n_columns * (1 + GAP) - GAP / 2), ylim=(n_rows * pitch - GAP, -GAP / 2))
    ax.set_axis_off()


def _arrange(n_images: int) -> tuple[int, int]:
    """Rows and columns that are about as wide as a page."""
    n_columns = min(n_images, max(8, math.ceil((2.5 * n_images) ** 0.5)))
    return math.ceil(n_images / n_columns), n_columns
