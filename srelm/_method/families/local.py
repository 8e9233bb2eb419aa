"""Nodes that each read a small window of an image."""

import numpy as np
from scipy.ndimage import gaussian_filter

from srelm._method.families import pairs
from srelm._method.families.adapted import AdaptedFamily, probe
from srelm._method.families.base import Draw
from srelm._typing import Array

NOISY_SHARE = 0.5
BLUR = 1 / 20
CONTRAST_SHARE = 0.8


class Local(AdaptedFamily):
    name = "local"
    needs_images = True

    def directions(self, draw: Draw) -> tuple[Array, Array]:
        """The directions of pairs, cut down to a window each, and varied."""
        directions, anchors = pairs.FAMILY.directions(draw)
        shape, windows = _image_shape(draw), _windows(draw)
        directions *= windows
        # Blurred noise widens the choice, and stands in wherever the two images agree.
        noisy = ~directions.any(axis=1) | (draw.rng.random(draw.n_nodes) < NOISY_SHARE)
        blur = BLUR * min(shape[:2])
        noise = gaussian_filter(draw.normal()[noisy].reshape(-1, *shape), (0, blur, blur, 0))
        directions[noisy] = noise.reshape(-1, windows.shape[1]) * windows[noisy]
        # Most nodes see contrast alone: their weights sum to zero, and a flat image is their zero.
        contrast = draw.rng.random(draw.n_nodes) < CONTRAST_SHARE
        means = directions.sum(axis=1) / windows.sum(axis=1, dtype=np.float32)
        directions -= windows * (means * contrast)[:, None]
        anchors[contrast] = 0
        return directions, anchors

    def centres(self, draw: Draw, mean: Array, deviation: Array) -> Array:
        centres = draw.inputs(draw.rows())
        return np.where(_windows(draw), centres, mean)


def _image_shape(draw: Draw) -> tuple[int, int, int]:
    assert draw.recipe.image_shape
    return draw.recipe.image_shape


def _windows(draw: Draw) -> Array:
    """A mask of a rectangle for each node, centred where the images vary."""
    height, width, channels = _image_shape(draw)
    variation = probe(draw).std(axis=0, dtype=float).reshape(-1, channels).sum(axis=1) + 1e-30
    middles = draw.rng.choice(len(variation), draw.n_nodes, p=variation / variation.sum())
    inside = []
    for side, middle in zip((height, width), np.divmod(middles, width), strict=True):
        shortest = min(side, max(2, side // 6))
        length = draw.rng.integers(shortest, max(shortest, side // 2) + 1, draw.n_nodes)
        start = np.clip(middle - length // 2, 0, side - length)
        offsets = np.arange(side) - start[:, None]
        inside.append((offsets >= 0) & (offsets < length[:, None]))
    masks = inside[0][:, :, None] & inside[1][:, None, :]
    return masks.reshape(draw.n_nodes, -1).repeat(channels, axis=1)


FAMILY = Local()
