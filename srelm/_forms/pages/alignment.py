"""Find where a blank form lies on a scanned page, and whether it is that form at all.

A *placement* is a 3 x 3 matrix that takes x, y and 1 on the blank to those on the page. The
correlation of small pictures finds it roughly, and Lucas and Kanade's method refines it.
"""

import math
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

import numpy as np
from PIL import Image
from scipy import fft, ndimage

from srelm._typing import Array

COARSE_SIDE = 150  # pixels, at most, of the smallest picture's longer side
FINE_SIDE = 1_300  # and of the largest one's
ANGLES = np.radians(np.arange(-6, 7, 2))
SCALES = 0.9, 0.95, 1, 1.05  # Printers shrink a page to fit.
N_POINTS = 6_000  # on the edges of the print, by which a placement is refined
MAX_STEPS, SETTLED = 12, 0.03  # pixels
# The page is compared with the blank in tiles, of this many pixels of the largest picture.
TILE = 32
MIN_PRINT = 0.02  # the least deviation of darkness in a tile that has print
MIN_CORRELATION = 0.6
MIN_MATCHED = 0.88  # of the tiles with print. Stamps and notes spoil a few.
# Nothing that is written on a page takes print away, so a form with another title is another form.
SOLID, ABSENT = 0.2, 0.2  # the darkness of print that any scan shows; the share of that in a gap
MAX_GAPS, MAX_GAPPY_TILES = 0.25, 0.015  # shares of a tile's solid print, and of the tiles
TIE = 0.02  # A form that matches this nearly as well upside down is symmetric.


class _Level(NamedTuple):
    factor: int  # the blank's pixels for each of its own
    points: Array  # (3, n): x, y and 1 on the blank
    solver: Array  # (8, n): from the page's darkness there, to a gain, a level and a correction


class Aligner:
    """`is_print` is false where a page may differ from the blank, as it does inside a field."""

    def __init__(self, blank: Image.Image, is_print: Array) -> None:
        self._size, longest = blank.size, max(blank.size)
        finest = 2 ** max(0, math.ceil(math.log2(longest / FINE_SIDE)))
        self._factors = [finest << n for n in range(5) if longest / (finest << n) > COARSE_SIDE / 2]
        self._factors = self._factors or [finest]
        pyramid = _pyramid(blank, self._factors)
        self._levels = [_level(*each) for each in zip(self._factors, pyramid, strict=True)][::-1]
        self._darkest = [np.quantile(each[each >= each.max() / 10], 0.9) for each in pyramid]
        self._side = fft.next_fast_len(int(1.3 * max(pyramid[-1].shape)), real=True)
        self._poses = [self._pose(*each) for each in product(ANGLES, SCALES)]
        coarse = np.diag([1 / self._factors[-1]] * 2 + [1])
        turned = (
            warped(pyramid[-1], coarse @ np.linalg.inv(coarse @ pose), (self._side,) * 2)
            for pose in self._poses
        )
        self._spectra = np.array([self._spectrum(each).conj() for each in turned])

        near_print = ndimage.maximum_filter(pyramid[0], 3) > 5 * MIN_PRINT
        counts = np.asarray(Image.fromarray(is_print).resize(pyramid[0].shape[::-1])) | near_print
        self._weights = _tiles(counts.astype(np.float32))
        self._print = self._centred(pyramid[0])
        self._has_print = np.sqrt(np.square(self._print).mean(axis=1)) > MIN_PRINT
        self._blank = _tiles(pyramid[0])[self._has_print]
        if self._has_print.sum() < 4:
            raise ValueError("The blank form has too little print for pages to be aligned by it.")

    def placements(self, page: Image.Image) -> list[Array]:
        """None if the page is another form, and two if the form looks the same upside down.

        The page must have about as many pixels as the blank.
        """
        # Heavy writing or a blot must not outweigh the print.
        pyramid = list(map(np.minimum, _pyramid(page, self._factors), self._darkest))
        width, height = page.size
        is_sideways = (width > height) != (self._size[0] > self._size[1])
        turns = range(4) if 0.9 < width / height < 1.1 else (1, 3) if is_sideways else (0, 2)
        found = [self._refine(self._locate(pyramid[-1], turn), pyramid) for turn in turns]
        shares = [self._match(each, pyramid[0]) for each in found]
        least = max(MIN_MATCHED, max(shares) - TIE)
        return [each for each, share in zip(found, shares, strict=True) if share >= least]

    def _pose(self, angle: float, scale: float) -> Array:
        """The placement that turns and scales the blank about its centre."""
        linear = scale * np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
        centre = np.array(self._size) / 2
        return np.block([[linear, (centre - linear @ centre)[:, None]], [0, 0, 1]])

    def _spectrum(self, darkness: Array) -> Array:
        detail = darkness - ndimage.gaussian_filter(darkness, 3)
        return fft.rfft2(detail / (np.linalg.norm(detail) or 1), (self._side, self._side))

    def _locate(self, darkness: Array, n_turns: int) -> Array:
        """The rough placement, on a page that needs this many quarter turns to the left."""
        factor, back = self._factors[-1], np.eye(3)
        for _ in range(n_turns):
            back = back @ [[0, -1, factor * darkness.shape[1]], [1, 0, 0], [0, 0, 1]]
            darkness = np.rot90(darkness)
        scores = fft.irfft2(self._spectra * self._spectrum(darkness), (self._side, self._side))
        pose, *place = np.unravel_index(scores.argmax(), scores.shape)
        down, across = factor * ((np.array(place) + self._side // 2) % self._side - self._side // 2)
        return back @ translation(across, down) @ self._poses[pose]

    def _refine(self, placement: Array, pyramid: list[Array]) -> Array:
        for (factor, points, solver), darkness in zip(self._levels, pyramid[::-1], strict=True):
            for _ in range(MAX_STEPS):
                places = (placement @ points)[1::-1] / factor - 0.5
                gain, _, *error = solver @ ndimage.map_coordinates(darkness, places, order=1)
                if gain < 0.05:  # The page has nothing where the blank has print.
                    return placement
                step = np.vstack([np.reshape(error, (2, 3)) / gain, np.zeros(3)])
                placement = placement @ (np.eye(3) - step)
                if np.abs(step @ points[:, ::50]).max() < SETTLED * factor:
                    break
        return placement

    def _match(self, placement: Array, darkness: Array) -> float:
        """The share of the blank's print that is on the page."""
        factor = self._factors[0]
        scale, size = np.diag([factor, factor, 1]), [-(-side // factor) for side in self._size]
        upright = warped(darkness, np.linalg.inv(scale) @ placement @ scale, size, fill=1)
        is_solid = self._blank > SOLID
        gaps = np.sum(is_solid & (_tiles(upright)[self._has_print] < ABSENT * self._blank), axis=1)
        n_gappy = np.sum(gaps > MAX_GAPS * np.maximum(is_solid.sum(axis=1), 2 * TILE))
        if n_gappy > max(2, MAX_GAPPY_TILES * len(gaps)):
            return 0.0
        seen, own = self._centred(upright)[self._has_print], self._print[self._has_print]
        norms = np.linalg.norm(seen, axis=1) * np.linalg.norm(own, axis=1)
        return float(np.mean(np.sum(seen * own, axis=1) > MIN_CORRELATION * norms))

    def _centred(self, darkness: Array) -> Array:
        tiles, weights = _tiles(darkness), self._weights
        means = np.sum(tiles * weights, axis=1) / np.maximum(weights.sum(axis=1), 1)
        return (tiles - means[:, None]) * weights


def translation(across: float, down: float) -> Array:
    return np.array([[1, 0, across], [0, 1, down], [0, 0, 1]], float)


def warped(
    picture: Array | Image.Image, matrix: Array, size: Sequence[int], fill: int = 0
) -> Array:
    """A picture of this width and height, whose pixels come from where `matrix` takes them."""
    source = picture if isinstance(picture, Image.Image) else Image.fromarray(picture)
    width, height = size
    how = Image.Transform.AFFINE, matrix[:2].ravel().tolist(), Image.Resampling.BILINEAR
    return np.asarray(source.transform((width, height), *how, fillcolor=fill))


def _pyramid(page: Image.Image, factors: list[int]) -> list[Array]:
    """The darkness from 0 to 1 against the paper nearby, shrunk by each factor and blurred."""
    finest = page.reduce(factors[0])
    paper = ndimage.grey_closing(np.asarray(finest.reduce(8)), 7, mode="nearest")
    paper = np.asarray(Image.fromarray(paper).resize(finest.size, Image.Resampling.BILINEAR))
    darkness = Image.fromarray((paper - np.asarray(finest, np.float32)) / np.maximum(paper, 100))
    shrunk = (np.asarray(darkness.reduce(factor // factors[0])) for factor in factors)
    return [ndimage.gaussian_filter(each.clip(0), 1, truncate=2) for each in shrunk]


def _level(factor: int, darkness: Array) -> _Level:
    down, across = np.gradient(darkness, factor) if min(darkness.shape) > 1 else 2 * [0 * darkness]
    steepness = np.hypot(down, across)
    rows, columns = np.nonzero(steepness >= 0.1 * steepness.max())
    chosen = np.random.default_rng(0).permutation(len(rows))[:N_POINTS]
    at = rows[chosen], columns[chosen]
    points = np.array([factor * (at[1] + 0.5), factor * (at[0] + 0.5), np.ones(len(chosen))])
    design = np.vstack([darkness[at], points[2], across[at] * points, down[at] * points]).T
    norms = np.linalg.norm(design, axis=0) + 1e-12
    return _Level(factor, points, np.linalg.pinv(design / norms, 1e-3) / norms[:, None])


def _tiles(picture: Array) -> Array:
    padded = np.pad(picture, [(0, -side % TILE) for side in picture.shape])
    return padded.reshape(len(padded) // TILE, TILE, -1, TILE).swapaxes(1, 2).reshape(-1, TILE**2)
