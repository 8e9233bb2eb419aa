"""Separate the writing in a scan or photo from the paper and what is printed on it."""

from dataclasses import dataclass

import numpy as np

from srelm._core.ink import find_paper, quantile
from srelm._forms.morphology import find_boxes, label
from srelm._forms.ruling.rules import Ruling, erase_rules
from srelm._typing import Array

MIN_CONTRAST = 16  # of 255
OUTLINE = 0.25  # The share of full ink at which a stroke ends.
FAINTEST_LINE = 0.12  # The share at which print ends. It is lower, to keep faint lines unbroken.
DUST = 6  # This many of the darkest pixels are ignored, as they may be dust or noise.
SPECK = 0.04  # A blot with less than this share of the largest one's ink is dirt.
DARK_PAPER = 100  # A picture whose median is below this may be light writing on a dark ground.
# The grain is the lower quartile of the pixels' darkness. In multiples of it:
NO_INK = 1.5  # the darkness at which ink begins
ABOVE_GRAIN = 0.7  # what a line must at least add to that

HALO = 1.5  # Erasing a line leaves traces up to this many times as dark as the faintest line.
FILLED = 0.7  # If writing spans this share of a side and meets an edge, the picture was cropped.
# Shares of the picture's shorter side.
MIN_HEIGHT = 0.1  # of writing among printed lines
RIM = 0.05


@dataclass(frozen=True, eq=False)
class Blots:
    """The connected pieces of some writing."""

    ink: Array  # a byte for each pixel, 255 where the ink is full
    labels: Array  # for each pixel, 1 + the index of its blot, or 0
    masses: Array  # (n_blots,): the sum of its ink, or 0 if it is no writing
    boxes: Array  # (n_blots, 2, 2): [[top, bottom], [left, right]]
    ruling: Ruling | None  # the printed lines that were erased
    faintest: int  # the ink that stands out from the paper's grain, and from traces of those lines

    def box(self, chosen: list[int]) -> tuple[slice, slice]:
        tops, bottoms, lefts, rights = self.boxes[chosen].reshape(-1, 4).T.tolist()
        return slice(min(tops), max(bottoms)), slice(min(lefts), max(rights))

    def crop(self, chosen: list[int]) -> Array:
        """The ink of some blots from 0 to 1, without that of the others."""
        box, scales = self.box(chosen), np.zeros(len(self.masses) + 1, np.float32)
        scales[0] = scales[1:][chosen] = 1 / 255
        return self.ink[box] * scales.take(self.labels[box])

    def around_largest(self) -> list[int]:
        """The largest blot, and those near it that are more than specks."""
        largest = int(self.masses.argmax())
        (top, bottom), (left, right) = self.boxes[largest].tolist()
        reach = max(bottom - top, right - left) / 2
        others = np.flatnonzero(self.masses > SPECK * self.masses[largest]).tolist()
        return [
            blot
            for blot, (rows, columns) in zip(others, self.boxes[others].tolist(), strict=True)
            if max(rows[0] - bottom, top - rows[1], columns[0] - right, left - columns[1]) < reach
        ]


def find_writing(grey: Array) -> Blots | None:
    """The writing in an array of bytes, or None if the paper is blank."""
    sample = grey[::2, ::2]
    usual = quantile(sample, 0.5)
    if usual < DARK_PAPER and quantile(sample, 1) - usual > 2 * (usual - quantile(sample, 0)):
        grey = 255 - grey  # It was light on dark.
    rim = int(RIM * min(grey.shape))
    blots = find_blots(_paper(grey, rim) - grey, rim)
    if blots and blots.ruling is None and _is_cropped(blots):
        # In a cropped picture, dark corners and edges are strokes and not shadows.
        blots = find_blots(grey.max() - grey, 0)
    return blots


def _paper(grey: Array, rim: int) -> Array:
    """Each pixel's brightness without ink.

    Ink has paper between it and every corner of the picture. Shadows, dim corners and a table's
    edge do not: towards some corner, nothing is lighter than they are. A printed line that the
    edge cuts would pass for a shadow too, so the rim takes its paper from just inside it.
    """
    paper = find_paper(grey)
    paper[:rim], paper[~rim:] = paper[rim], paper[~rim]
    paper[:, :rim], paper[:, ~rim:] = paper[:, rim, None], paper[:, ~rim, None]
    return np.maximum(paper, grey, out=paper)


def find_blots(darkness: Array, rim: int, may_be_ruled: bool = True) -> Blots | None:
    """The writing in bytes of darkness. Within `rim` pixels of an edge, ink need not be writing."""
    grain = quantile(darkness[::2, ::2], 0.25)
    if not (levels := _levels(darkness, grain)):
        return None
    floor, full = levels
    faintest = int(floor + max(FAINTEST_LINE * (full - floor), ABOVE_GRAIN * grain))
    darkness, ruling = erase_rules(darkness, faintest, rim) if may_be_ruled else (darkness, None)
    is_ruled, height, width = ruling is not None, *darkness.shape
    inside = np.s_[rim : height - rim, rim : width - rim]
    levels = _levels(darkness[inside], grain)
    if not levels or (is_ruled and levels[1] < HALO * faintest):
        return None
    floor, full = levels
    shades = np.minimum(np.maximum(np.arange(256) - floor, 0) * (255 / (full - floor)) + 0.5, 255)
    ink = shades.astype(np.uint8).take(darkness)
    labels = label(is_ink := ink > int(255 * OUTLINE))
    masses, boxes = np.bincount(labels[is_ink], ink[is_ink])[1:], find_boxes(labels)
    if boxes.min(initial=rim) < rim or (boxes[:, :, 1] > (height - rim, width - rim)).any():
        inner = np.bincount(labels[inside].ravel(), ink[inside].ravel(), len(masses) + 1)[1:]
        masses[inner < masses / 3] = 0  # What is left of a line that the edge cuts.
    if not masses.any():
        return None
    tallest = max(bottom - top for top, bottom in boxes[masses > masses.max() / 4, 0].tolist())
    if is_ruled and tallest < MIN_HEIGHT * min(height, width):  # It is what is left of a line.
        return None
    faintest = min(255, int(HALO * faintest)) if is_ruled else faintest
    return Blots(ink, labels, masses, boxes, ruling, int(shades[faintest]))


def pen_width(ink: Array) -> float:
    """The mean width of the strokes, in ink from 0 to 1."""
    padded = np.pad(ink, 2)
    down, across = padded[2:, 1:-1] - padded[:-2, 1:-1], padded[1:-1, 2:] - padded[1:-1, :-2]
    outline = np.sqrt(down * down + across * across).sum() / 2  # the sum of |gradient|
    return float(2 * ink.sum() / outline)  # A stroke has two sides.


def _levels(darkness: Array, grain: int) -> tuple[float, float] | None:
    """The darkness of no ink and of full ink, if any stands out from the paper's grain."""
    darkest = quantile(darkness, max(0.98, 1 - DUST / darkness.size))
    if darkest < MIN_CONTRAST + 2 * grain:
        return None
    full = quantile(darkness, 0.9, (darkest + 2 * grain) / 3)
    return min(NO_INK * grain, full / 2), full


def _is_cropped(blots: Blots) -> bool:
    """Whether the writing takes up most of the picture, and reaches an edge."""
    box = list(zip(blots.box(blots.around_largest()), blots.ink.shape, strict=True))
    reaches = any(span.start == 0 or span.stop == side for span, side in box)
    return reaches and any(span.stop - span.start > FILLED * side for span, side in box)
