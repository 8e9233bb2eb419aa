"""Random changes of images that keep their class, and others that leave them none: decoys.

Images are (n, height, width, channels). Lengths are shares of a side, unless they say otherwise.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from srelm._core.warp import warp
from srelm._typing import Array

N_KNOTS = 4  # along each side of the mesh that an image is resampled on
# Each is the end of a uniform range. docs/settings.md#distorted-copies gives what they earn.
SHIFT = 0.1
ROTATION = np.radians(16)
LOG_SCALE = 0.12  # of each axis
SHEAR = 0.15
WARP = 0.06  # of each knot
THINNING, THICKENING = 0.4, 0.6  # pixels on each side of a stroke
MAX_DECOY_KNOTS = 8


class Dice:
    """Random numbers that depend on each row's key alone, so that no batching changes them."""

    def __init__(self, keys: Array) -> None:
        self.keys = keys  # (n,) uint64

    def __getitem__(self, rows: Array) -> "Dice":
        return Dice(self.keys[rows])

    def uniform(self, low: float, high: float, *shape: int) -> Array:
        """Of shape (n, *shape). Each key is the state of Steele, Lea and Flood's SplitMix64."""
        count, step = math.prod(shape), 0x9E3779B97F4A7C15
        z = self.keys[:, None] + np.arange(1, count + 1, dtype=np.uint64) * np.uint64(step)
        self.keys = z[:, -1].copy()
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
            z = (z ^ z >> np.uint64(shift)) * np.uint64(factor)
        return (low + (high - low) / 2**53 * (z >> np.uint64(11)).view(np.int64)).reshape(
            len(z), *shape
        )


def shifted(images: Array, dice: Dice, out: Array) -> None:
    """By whole pixels, which keeps them sharp."""
    reach = np.maximum(1, np.floor(SHIFT * np.array(images.shape[1:3])))
    shifts = np.floor(dice.uniform(0, 1, 1, 1, 2) * (2 * reach + 1)) - reach
    _resample(images, _knots(images) + shifts / images.shape[1:3], np.zeros(len(images)), out)


def flipped(images: Array, dice: Dice, out: Array) -> None:
    out[...] = images[:, :, ::-1]


def handwritten(images: Array, dice: Dice, out: Array) -> None:
    angle, shear = dice.uniform(-ROTATION, ROTATION), dice.uniform(-SHEAR, SHEAR)
    cos, sin, aspect = np.cos(angle), np.sin(angle), images.shape[2] / images.shape[1]
    turn = np.array([[cos, -sin * aspect], [(sin + shear) / aspect, cos]]).transpose(2, 1, 0)
    linear = turn * np.exp(dice.uniform(-LOG_SCALE, LOG_SCALE, 1, 2))
    knots = _knots(images) + dice.uniform(-SHIFT, SHIFT, 1, 1, 2)
    meshes = knots @ linear[:, None] + dice.uniform(-WARP, WARP, N_KNOTS, N_KNOTS, 2)
    strokes = dice.uniform(-THINNING, THICKENING) * np.where(_has_dark_ink(images), -1, 1)
    _resample(images, meshes, strokes, out)


def decoys(images: Array, dice: Dice, out: Array, are_written: bool) -> None:
    """Each image gives its range of values, and perhaps its strokes, to one of no class."""
    makers = (_noise, _patch, _patch, _scrambled, _doubled) if are_written else (_noise, _scrambled)
    choices = dice.uniform(0, len(makers)).astype(int)
    for choice, make in enumerate(makers):
        if len(rows := np.flatnonzero(choices == choice)):
            own = images[rows].astype(float)
            least, most = own.min((1, 2), keepdims=True), own.max((1, 2), keepdims=True)
            is_dark = _has_dark_ink(own)[:, None, None, None]
            paper, pen = np.where(is_dark, most, least), np.where(is_dark, least, most)
            contrast = np.where(most > least, pen - paper, 1)
            made = paper + make((own - paper) / contrast, dice[rows]).clip(0, 1) * (pen - paper)
            out[rows] = np.rint(made) if out.dtype == np.uint8 else made


# ---- Decoys, from ink of 0 to 1 ----


def _noise(ink: Array, dice: Dice) -> Array:
    """Grain of any strength and density, on any level; a fair share is all but blank."""
    level, strength, gaps = (dice.uniform(-0.5, top, 1, 1, 1).clip(0) for top in (0.7, 1.5, 0.95))
    return level + strength * (dice.uniform(0, 1, *ink.shape[1:]) - gaps).clip(0) / (1 - gaps)


def _patch(ink: Array, dice: Dice) -> Array:
    """A filled shape with an uneven outline and shading, such as a blot or a stamp."""
    down, across = (np.linspace(-1, 1, side) for side in ink.shape[1:3])
    radii, power = dice.uniform(0.25, 1.1, 2, 1, 1, 1), dice.uniform(2, 6, 1, 1, 1)
    distance = (np.abs(down[:, None, None]) / radii[:, 0]) ** power
    distance = distance + (np.abs(across[:, None]) / radii[:, 1]) ** power
    outline = 1 + dice.uniform(0, 1, 1, 1, 1) * _smooth_noise(ink, dice)
    inside = (8 * (outline - distance ** (1 / power))).clip(0, 1)
    shading = _smooth_noise(ink, dice) + dice.uniform(-0.5, 0.5, *ink.shape[1:])
    return inside * dice.uniform(0.25, 1, 1, 1, 1) * (1 + dice.uniform(0, 1, 1, 1, 1) * shading)


def _scrambled(ink: Array, dice: Dice) -> Array:
    """Folded over itself until nothing can be told."""
    out = np.empty_like(ink)
    _resample(ink, dice.uniform(-0.5, 0.5, N_KNOTS, N_KNOTS, 2), np.zeros(len(ink)), out)
    return out


def _doubled(ink: Array, dice: Dice) -> Array:
    """Two characters squeezed into the place of one: it, and itself upside down."""
    halves, zoom = np.empty((2, *ink.shape)), dice.uniform(1, 1.8, 1, 1, 2) * [0.9, 1.2]
    offset = dice.uniform(0.14, 0.22, 1, 1, 1) * [0, 1]
    for half, side in zip(halves, (1, -1), strict=True):
        _resample(ink, side * (_knots(ink) + side * offset) * zoom, np.zeros(len(ink)), half)
    return halves.max(axis=0)


def _smooth_noise(ink: Array, dice: Dice) -> Array:
    coarse = dice.uniform(-1, 1, MAX_DECOY_KNOTS, MAX_DECOY_KNOTS)
    places = (np.linspace(0, MAX_DECOY_KNOTS - 1, side)[:, None] for side in ink.shape[1:3])
    down, across = ((1 - np.abs(each - np.arange(MAX_DECOY_KNOTS))).clip(0) for each in places)
    return (down @ coarse @ across.T)[..., None]


# ---- Their tools ----


def _knots(images: Array) -> Array:
    """The mesh that changes nothing: (N_KNOTS, N_KNOTS, 2), measured from the centre."""
    lines = [np.linspace(-0.5, 0.5, N_KNOTS) * (1 - 1 / side) for side in images.shape[1:3]]
    return np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)


def _resample(images: Array, meshes: Array, strokes: Array, out: Array) -> None:
    sides = np.array(images.shape[1:3])
    warp(images, (meshes * sides + (sides - 1) / 2).astype(np.float32, order="C"), strokes, out)


def _has_dark_ink(images: Array) -> Array:
    """Whether the corners, which are paper, are lighter than the whole."""
    corners = images[:, [0, 0, -1, -1], [0, -1, 0, -1]]
    return np.asarray(corners.mean(axis=(1, 2)) > images.mean(axis=(1, 2, 3)))


class Distortion(NamedTuple):
    apply: Callable[[Array, Dice, Array], None]
    max_copies: int
    are_written: bool = False  # whether the images are strokes on paper


DISTORTIONS = {
    "shifts": Distortion(shifted, 10),
    "flips": Distortion(flipped, 1),
    "handwriting": Distortion(handwritten, 20, are_written=True),
}
