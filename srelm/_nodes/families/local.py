"""Nodes that each read a small window of an image."""

import numpy as np
from scipy.ndimage import gaussian_filter

from srelm._nodes.families import pairs
from srelm._nodes.families.adapted import AdaptedFamily, probe
from srelm._nodes.family import Draw
from srelm._typing import Array

# A window's sides, as shares of the image's. Smaller windows cost less, and are less accurate.
SIDES = (0.3, 0.5)
NOISY_SHARE = 0.5  # of the nodes, which take blurred noise for their weights
BLUR = 1 / 20  # of the image's side: that noise's standard deviation
CONTRAST_SHARE = 0.8  # of the nodes, whose weights sum to zero.


class Local(AdaptedFamily):
    name = "local"
    needs_images = True
    n_rounds = 6

    def __init__(self, noisy_share: float = NOISY_SHARE) -> None:
        self._noisy_share = noisy_share

    def directions(self, draw: Draw) -> tuple[Array, Array]:
        """The directions of pairs, cut down to a window each, and varied."""
        directions, anchors = pairs.FAMILY.directions(draw)
        shape, windows = draw.context.images.shape, _windows(draw)
        directions *= windows
        # Blurred noise widens the choice, and stands in wherever the two images agree.
        noisy = ~directions.any(axis=1) | (draw.rng.random(draw.n_nodes) < self._noisy_share)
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
        return np.where(_windows(draw) > 0, draw.blends(), mean)


def _windows(draw: Draw) -> Array:
    """A rectangle for each node, centred where the images vary, under a sine window's taper."""
    height, width, channels = draw.context.images.shape
    variation = probe(draw).std(axis=0, dtype=float).reshape(-1, channels).sum(axis=1) + 1e-30
    middles = draw.rng.choice(len(variation), draw.n_nodes, p=variation / variation.sum())
    inside = []
    for side, middle in zip((height, width), np.divmod(middles, width), strict=True):
        shortest, longest = (min(side, max(2, int(share * side))) for share in SIDES)
        length = draw.rng.integers(shortest, longest + 1, draw.n_nodes)
        start = np.clip(middle - length // 2, 0, side - length)
        offsets = np.arange(side) - start[:, None]
        phases = (offsets + 0.5) / length[:, None]
        inside.append(np.where((phases > 0) & (phases < 1), np.sin(np.pi * phases, dtype="f"), 0))
    masks = inside[0][:, :, None] * inside[1][:, None, :]
    return masks.reshape(draw.n_nodes, -1).repeat(channels, axis=1)


FAMILY = Local()
