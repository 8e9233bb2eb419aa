"""The loops over a scan's bytes, against their twins in NumPy."""

import math
from itertools import groupby

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from srelm._core.ink import find_paper, quantile
from srelm._core.lines import clear_band, erase_band, fit_line, longest_run, rises

SHAPES = [(1, 1), (1, 9), (9, 1), (2, 3), (13, 17), (31, 8), (20, 45)]
each_shape = pytest.mark.parametrize("shape", SHAPES, ids=str)


def pictures(shape, strided=False):
    """Bytes from sparse to full, each with a line that may leave the picture."""
    rng = np.random.default_rng(shape)
    for density in np.linspace(0, 1, 12):
        picture = (rng.integers(1, 256, shape) * (rng.random(shape) < density)).astype(np.uint8)
        if strided:
            picture = [picture, np.asfortranarray(picture), picture[::-1, ::-1]][rng.integers(3)]
        start, stop = sorted(rng.choice(shape[1] + 1, 2, replace=False))
        yield picture, (start, stop, rng.uniform(-1, shape[0]), rng.uniform(-0.3, 0.3)), rng


def pixel(picture, y, x):
    return picture[y, x] if 0 <= y < picture.shape[0] and 0 <= x < picture.shape[1] else 0


def points(start, stop, level, slope):
    return [(math.floor(level + slope * x + 0.5), x) for x in range(start, stop)]


def runs(values):
    """The start and stop of each run that is not zero."""
    groups = (list(g) for on, g in groupby(range(len(values)), lambda i: values[i] > 0) if on)
    return [(group[0], group[-1] + 1) for group in groups]


def band(y, half):
    return slice(max(0, y - half), max(0, y + half + 1))


def at_share(values, share):
    return sorted(values)[int(share * len(values))]


@each_shape
def test_find_paper(shape):
    for grey, _, _ in pictures(shape):
        flips = [np.s_[::down, ::across] for down in (1, -1) for across in (1, -1)]
        running = np.maximum.accumulate
        maxima = [running(running(grey[flip], axis=0), axis=1)[flip] for flip in flips]
        assert_array_equal(find_paper(grey), np.min(maxima, axis=0))


@each_shape
def test_quantile(shape):
    for values, _, rng in pictures(shape, strided=True):
        for share in 0, rng.random(), 1:
            above = rng.uniform(-50, 260)
            kept = values[values > above]
            expected = np.quantile(kept, share, method="lower") if kept.size else 0
            assert quantile(values, share, above) == expected


@each_shape
def test_longest_run(shape):
    height, width = shape
    paths = np.floor(np.outer([0, 0.2, -0.35], np.arange(width)) + 0.5).astype(np.intc)
    for mask, _, rng in pictures(shape, strided=True):
        min_length = rng.integers(1, 7)
        found = [
            (start, stop, row, path)
            for path, drops in enumerate(paths)
            for row in range(-drops.max(), height - drops.min())
            for start, stop in runs([pixel(mask, row + d, x) for x, d in enumerate(drops)])
            if stop - start >= min_length
        ]
        expected = max(found, key=lambda run: run[1] - run[0], default=None)
        assert longest_run(mask, paths, min_length) == expected


@each_shape
def test_rises(shape):
    for mask, line, _ in pictures(shape, strided=True):
        expected = [
            np.argmin([pixel(mask, y - k, u) > 0 for u, k in points(0, shape[0] + 1, x, line[3])])
            for y, x in points(*line)
        ]
        assert_array_equal(rises(mask, *line), expected)


@each_shape
def test_fit_line(shape):
    for mask, line, _ in pictures(shape, strided=True):
        sections = [
            (x, (top + bottom - 1) / 2, bottom - top)
            for y, x in points(*line)
            for top, bottom in runs(mask[:, x])
            if top <= y < bottom
        ]
        usual = at_share([length for *_, length in sections], 0.2) if sections else 0
        bare = [section for section in sections if abs(section[2] - usual) <= 1]
        if len(bare) < max(3, 0.2 * (line[1] - line[0])):
            assert fit_line(mask, *line, 0.2) is None
            continue
        x, y, lengths = np.transpose(bare)
        slope, level = np.polyfit(x, y, 1)
        expected = level, slope, lengths.mean(), np.std(y - slope * x)
        assert_allclose(fit_line(mask, *line, 0.2), expected, atol=1e-6)


@each_shape
def test_clear_band(shape):
    for mask, line, rng in pictures(shape, strided=True):
        half, expected = rng.integers(4), mask.copy()
        for y, x in points(*line):
            expected[band(y, half), x] = 0
        clear_band(mask, *line, half)
        assert_array_equal(mask, expected)


@each_shape
def test_erase_band(shape):
    for ink, line, rng in pictures(shape, strided=True):
        half, expected = rng.integers(4), ink.copy()
        usual = at_share([ink[band(y, half), x].max(initial=0) for y, x in points(*line)], 0.2)
        for y, x in points(*line):
            column = ink[band(y, half), x]
            capped = np.minimum(column, max(pixel(ink, y - half, x), pixel(ink, y + half, x)))
            expected[band(y, half), x] = np.where(column <= 1.5 * usual, capped, column)
        erase_band(ink, *line, half, 0.2, 1.5)
        assert_array_equal(ink, expected)


@pytest.mark.parametrize("shape", [(0, 0), (0, 4), (4, 0)], ids=str)
def test_pictures_without_pixels(shape):
    empty = np.zeros(shape, np.uint8)
    assert find_paper(empty).shape == shape
    assert quantile(empty, 0.5) == 0


@pytest.mark.parametrize(
    "line", [(-1, 3, 0, 0), (2, 2, 0, 0), (0, 6, 0, 0), (0, 5, np.nan, 0), (0, 5, 0, np.inf)]
)
def test_lines_outside_the_picture_are_refused(line):
    mask = np.ones((4, 5), np.uint8)
    for function, rest in (
        (rises, ()),
        (fit_line, [0.2]),
        (clear_band, [1]),
        (erase_band, [1, 0, 2]),
    ):
        with pytest.raises(ValueError, match="does not lie in the picture"):
            function(mask, *line, *rest)
    with pytest.raises(ValueError, match="must span the mask"):
        longest_run(mask, np.zeros((1, 4), np.intc), 1)
