"""What training's images were like as wholes, so that `classify` can decline anything else.

A network's outputs mean little far from its training rows: noise often gets a clear winner. A few
statistics of the whole image tell most such rows, whatever the network and its classes.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from srelm._compute.threads import spans
from srelm._core.envelope import STATISTICS, Gate, measure
from srelm._network.codegen.c_source import CSource, Vector
from srelm._network.parts import check_array, check_counts, read_fields
from srelm._typing import Array, Record

# The margins trade real images that are declined against others that get through: see the
# `classify` benchmark.
TAIL_SHARE = 1e-4  # of new images, that are expected beyond one end of one statistic
STRAY_SHARE = 1 / 2_000  # of training's images at each end, which may themselves be no images
BLUR = 0.5  # Resampling an image may leave it this share of its roughness, and dimming its spread.
LEVEL_ROOM = 0.1  # of the range of values, by which a move, a bold pen or grey paper shifts a level
CORNER_ROOM = 0.25  # of that range: one corner that is fully lit
CONTRAST_ROOM = 0.08  # in spreads of the image
MAX_COUNTED_PIXELS = 900  # Noise that is resized or sparse varies more than its size would say.
MIN_ROWS = 8  # Fewer say nothing of their spread.
MAX_CHUNK_VALUES = 2**20
# Flat rows are taken for images if they are smooth both ways, and about equally. A signal that is
# folded into a square is far smoother across than down.
MIN_GUESSED_SIDE, MAX_GUESSED_RATIO = 8, 2.5
N_GUESSING_ROWS = 64

_POSITIVE, _ROUGHNESS, _MEAN = slice(0, 3), slice(1, 3), 3  # of STATISTICS


@dataclass(frozen=True, eq=False)
class Envelope:
    image_shape: tuple[int, ...]  # (height, width, channels)
    ends: Array  # (2, len(STATISTICS)) float64: the least that an image may have, and the most
    blanks: Array | None  # (2,) the levels that an image of one colour may have, if any
    span: Array  # (2,) All images but blanks reach down to the first value, and up to the second.

    def __post_init__(self) -> None:
        if len(self.image_shape) != 3:
            raise ValueError("An envelope's image_shape must have three sides.")
        check_counts("image_shape", *self.image_shape)
        check_array("ends", self.ends, (2, len(STATISTICS)), "float64")
        check_array("span", self.span, (2,), "float64")
        if self.blanks is not None:
            check_array("blanks", self.blanks, (2,), "float64")

    @property
    def n_features(self) -> int:
        return math.prod(self.image_shape)

    @classmethod
    def of(cls, X: Any, image_shape: tuple[int, ...], width: float) -> Self | None:
        """From a sample of images, whose values have a range this wide."""
        images, levels = _survey(X, image_shape)
        if len(images) < MIN_ROWS:
            return None
        ends = _ends_of(images[:, :-2], image_shape, width)
        return cls(image_shape, ends, _around(levels, LEVEL_ROOM * width), _span_of(images))

    def including(self, X: Any, width: float) -> Self:
        """The same, widened for a later batch of any size."""
        images, levels = _survey(X, self.image_shape)
        found = images[:, :-2]
        if len(found) >= MIN_ROWS:
            found = _ends_of(found, self.image_shape, width)
        ends = np.vstack([self.ends, found])
        blanks = self.blanks, _around(levels, LEVEL_ROOM * width)
        return replace(
            self,
            ends=np.array([ends.min(axis=0), ends.max(axis=0)]),
            blanks=_around(np.ravel([each for each in blanks if each is not None]), 0),
            span=_span_of(np.vstack([self.span, images[:, -2:]])),
        )

    def gate(self) -> Gate:
        return Gate(self.image_shape, self.ends, self.blanks)

    def to_record(self) -> Record:
        return vars(self) | {"image_shape": list(self.image_shape)}

    @classmethod
    def from_record(cls, record: Record) -> Self:
        shape, *arrays = read_fields(record, "envelope", *cls.__dataclass_fields__)
        return cls(tuple(shape), *arrays)

    def to_c(self, source: CSource, row: Vector) -> str:
        """Define the function that says whether a row lies inside."""
        height, width, channels = self.image_shape
        darkest, lightest = source.wide([1.0, 0.0] if self.blanks is None else self.blanks)
        return source.define(
            "envelope",
            **source.reading(row),
            height=height,
            width=width,
            channels=channels,
            low=source.wide(self.ends[0]),
            high=source.wide(self.ends[1]),
            darkest=darkest,
            lightest=lightest,
        )


def guess_image_shape(X: Array, width: float) -> tuple[int, ...] | None:
    """The shape of the square images that these flat rows are, if their values show that they are.

    `width` is that of the range of all values, most of which a typical image spans.
    """
    for channels in (1, 3):
        side = math.isqrt(X.shape[1] // channels)
        if side >= MIN_GUESSED_SIDE and side * side * channels == X.shape[1]:
            shape = side, side, channels
            images, _ = _survey(X[:: math.ceil(len(X) / N_GUESSING_ROWS)], shape)
            if len(images) < MIN_ROWS:
                return None
            *found, darkest, lightest = np.median(images, axis=0)
            least, mean = found[_ROUGHNESS]
            is_smooth = mean < min(_smoother_than_noise(shape), MAX_GUESSED_RATIO * least)
            return shape if is_smooth and lightest - darkest > width / 2 else None
    return None


def in_chunks(X: Any) -> Iterator[Array]:
    """As the compiled scans take them."""
    for span in spans(X.shape[0], max(1, MAX_CHUNK_VALUES // X.shape[1])):
        rows = X[span].toarray() if hasattr(X, "toarray") else X[span]
        yield np.asarray(rows, rows.dtype if rows.dtype in (np.uint8, np.float32) else float)


def _survey(X: Any, image_shape: tuple[int, ...]) -> tuple[Array, Array]:
    """Each image's STATISTICS, least value and greatest value; and the level of each blank."""
    parts = [np.empty((0, len(STATISTICS) + 2))]
    for rows in in_chunks(X):
        parts.append(np.c_[measure(rows, image_shape), rows.min(axis=1), rows.max(axis=1)])
    found = np.vstack(parts)
    found = found[np.isfinite(found).all(axis=1)]
    is_blank = found[:, 0] == 0
    return found[~is_blank], found[is_blank, _MEAN]


def _around(levels: Array, room: float) -> Array | None:
    return np.array([levels.min() - room, levels.max() + room]) if len(levels) else None


def _span_of(images: Array) -> Array:
    return np.array([images[:, -2].max(), images[:, -1].min()])


def _smoother_than_noise(shape: tuple[int, ...]) -> float:
    """Three standard errors under the roughness of white noise."""
    return 1 - 3 / math.sqrt(min(shape[0] * shape[1], MAX_COUNTED_PIXELS))


def _ends_of(images: Array, shape: tuple[int, ...], width: float) -> Array:
    (least, low), (most, high) = -upper_tail(-images), upper_tail(images)
    level = LEVEL_ROOM * width
    room = np.array([level, 0, 0, level, level, CORNER_ROOM * width, CONTRAST_ROOM])
    low, high = np.minimum(low, least - room), np.maximum(high, most + room)
    # What cannot fall under 0 shrinks by factors.
    logs = np.log(images[:, _POSITIVE].clip(np.finfo(float).tiny))
    low[_POSITIVE] = np.minimum(np.exp(-upper_tail(-logs)[1]), BLUR * least[_POSITIVE])
    # White noise has a roughness of 1 both ways. The margin stops short of that, or half way there.
    limit = np.where(most < 1, np.maximum((1 + most) / 2, _smoother_than_noise(shape)), np.inf)
    high[_ROUGHNESS] = np.minimum(np.maximum(high, most / BLUR), limit)[_ROUGHNESS]
    return np.array([low, high])


def upper_tail(values: Array) -> Array:
    """For each column its greatest value but for strays, and what TAIL_SHARE of new rows exceed.

    The tail is taken to be exponential, so a small sample gets a wide margin.
    """
    n_rows, n_strays = len(values), int(STRAY_SHARE * len(values))
    n_tail = math.isqrt(n_rows) + 1
    tail = -np.sort(-values, axis=0)[n_strays : n_strays + n_tail + 1]
    scale = (tail[:-1] - tail[-1]).mean(axis=0)
    reach = tail[-1] + scale * np.log((n_tail + n_strays) / n_rows / TAIL_SHARE)
    return np.array([tail[0], np.maximum(reach, tail[0] + scale)])
