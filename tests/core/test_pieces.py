"""Seams and the drawing of pieces, against plain NumPy."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from srelm._core.pieces import add_seams, draw_pieces, sweep

SHAPES = [(1, 1), (1, 9), (7, 1), (2, 3), (13, 31), (45, 70)]
pytestmark = pytest.mark.parametrize("shape", SHAPES, ids=str)


def some_ink(shape):
    rng = np.random.default_rng(shape)
    return (rng.integers(256, size=shape) * (rng.random(shape) < 0.6)).astype(np.uint8), rng


def test_a_sweep_finds_the_cheapest_way_to_each_place(shape):
    ink, _ = some_ink(shape)
    costs, origins = sweep(ink, 7, 20)
    ink, places = ink.astype(int), np.arange(shape[1] + 1)
    steps, before = places - places[:, None], np.zeros(len(places), int)
    for y, row in enumerate(ink):
        parted = np.r_[0, np.minimum(row[:-1], row[1:]), 0]
        passed = np.r_[0, np.minimum(ink[y - 1], row).cumsum()]
        ways = before[:, None] + abs(passed - passed[:, None]) + np.maximum(20 * steps, -7 * steps)
        before = ways.min(axis=0) + parted
        assert_array_equal(costs[y], before)
        assert_array_equal(ways[origins[y], places], ways.min(axis=0))


@pytest.mark.parametrize(("tolerance", "limit"), [(0, 1_000), (300, 1_000), (300, 4)])
def test_only_seams_that_differ_are_added(shape, tolerance, limit):
    (ink, rng), (height, width) = some_ink(shape), shape
    ups, downs = rng.integers(width + 1, size=(2, height, width + 1), dtype=np.int32)
    to_left = np.pad(ink.cumsum(axis=1), [(0, 0), (1, 0)]).astype(np.int32)
    known, anchors = np.zeros((1, height), np.int32), rng.integers(ups.size, size=40)
    expected, rows = [known[0]], np.arange(height)
    for row, column in zip(*np.divmod(anchors, width + 1), strict=True):
        seam = np.full(height, column)
        for y in range(row, 0, -1):
            seam[y - 1] = ups[y, seam[y]]
        for y in range(row, height - 1):
            seam[y + 1] = downs[y, seam[y]]
        if abs(to_left[rows, expected] - to_left[rows, seam]).sum(axis=1).min() > tolerance:
            expected.append(seam)
    found = add_seams(known, anchors, ups, downs, to_left, tolerance, limit)
    assert_array_equal(found, expected[:limit])


def drawn(piece, upright):
    if not piece.any():
        return np.zeros(784), np.zeros(11)
    y, x = (each.ravel() for each in np.indices(piece.shape))
    centre = np.average([y, x], axis=1, weights=piece.ravel())
    moments = np.cov([y, x], aweights=piece.ravel(), bias=True).ravel()[[0, 1, 3]]
    spans = [(at.min(), at.max() + 1) for at in np.nonzero(4 * piece >= piece.max())]
    scale, weights = 20 / np.ptp(spans, axis=1).max(), []
    for (start, stop), middle in zip(spans, centre, strict=True):
        offset = min(max(14 - scale * middle, 0.5 - scale * start), 26.5 - scale * (stop - 1))
        distances = abs(np.arange(28)[:, None] - offset - scale * np.arange(start, stop))
        weights.append((max(1.15, scale) - distances).clip(0))
    picture = weights[0] @ piece[slice(*spans[0]), slice(*spans[1])] @ weights[1].T
    if upright:
        picture = drawn_upright(piece, spans, centre, *moments)
    picture *= 255 * 0.9 * picture.sum() / np.square(picture).sum()
    shape = *spans[0], *spans[1], piece.max(), piece.sum(), *centre, *moments
    return picture.clip(0, 255).ravel(), shape


def drawn_upright(piece, spans, centre, yy, xy, xx):
    slant = np.clip(xy / (yy + 0.25), -1, 1)
    deviations = np.sqrt(np.array([yy, xx - 2 * slant * xy + slant**2 * yy]) + 0.25)
    scales = 5.6 / np.sqrt(deviations * deviations.max())
    y, x = np.mgrid[slice(*spans[0]), slice(*spans[1])].reshape(2, -1)
    places = y - centre[0], x - centre[1] - slant * (y - centre[0])
    down, across = (
        (max(1.15, scale) - abs(np.arange(28)[:, None] - 13.5 - scale * at)).clip(0)
        for scale, at in zip(scales, places, strict=True)
    )
    return (down * piece[y, x]) @ across.T


@pytest.mark.parametrize("upright", [False, True])
def test_pieces_are_measured_and_drawn_as_by_numpy(shape, upright):
    ink, rng = some_ink(shape)
    seams = rng.integers(shape[1] + 1, size=(6, shape[0]), dtype=np.int32)
    seams[0], seams[1], columns = 0, shape[1], np.arange(shape[1])
    ends = np.ascontiguousarray(np.argwhere(np.ones((6, 6))), np.int64)
    results = draw_pieces(ink, seams, ends, upright)
    for (start, stop), picture, found in zip(ends, *results, strict=True):
        is_between = (seams[start, :, None] <= columns) & (columns < seams[stop, :, None])
        expected_picture, expected_shape = drawn(ink.astype(float) * is_between, upright)
        assert_allclose(found, expected_shape, atol=1e-8)
        assert_allclose(picture, expected_picture, atol=0.55)


def test_indices_out_of_range_are_refused(shape):
    (ink, _), (height, width) = some_ink(shape), shape
    seams, places = np.zeros((1, height), np.int32), np.zeros((height, width + 1), np.int32)
    for work in (
        lambda: draw_pieces(ink, seams + width + 1, np.zeros((1, 2), np.int64), True),
        lambda: draw_pieces(ink, seams, np.ones((1, 2), np.int64), True),
        lambda: add_seams(seams, np.array([places.size]), places, places, places, 0, 9),
        lambda: add_seams(seams, np.array([0]), places - 1, places, places, 0, 9),
        lambda: sweep(ink, -1, 0),
    ):
        with pytest.raises(ValueError, match="out of range"):
            work()
