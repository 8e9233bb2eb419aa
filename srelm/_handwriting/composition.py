"""Lay one writer's digits side by side, among drawn marks, as the writing of a field."""

from typing import NamedTuple

import numpy as np
from PIL import Image

from srelm._core.warp import warp
from srelm._forms.ink import pen_width
from srelm._forms.morphology import dilate
from srelm._handwriting.sheets import HEIGHT, Sheet
from srelm._handwriting.strokes import Glyph, draw_in_some_style, draw_mark, draw_strokes
from srelm._typing import Array

FIELD_HEIGHT = 100
MARGIN = 24  # pixels before the first character and after the last
APART, CROWDED = (3, 13), (-7, 1)  # the pixels from one character's ink to the next one's
SPACE = 42, 70
RESTYLED = {1: 0.8, 7: 0.25}  # shares of MNIST's digits, which get the strokes of other countries
DRAWN_SHARE = 0.12  # of the digits in varied fields, for the styles that no writer at hand has
N_KNOTS = 4
# Each is the end of a uniform range, for fields that are varied.
SLANT, TURN, LOG_SIZE, WARP = 0.25, 0.14, 0.13, 0.05


class Writing(NamedTuple):
    ink: Array  # from 0 to 1
    owners: Array  # for each pixel near ink, 1 + the index of its character; otherwise 0
    text: str  # with "?" for what is no character, and "*" for dust. Spaces have no index.


def compose(
    text: str,
    sheet: Sheet,
    rng: np.random.Generator,
    gaps: tuple[float, float] = APART,
    is_varied: bool = False,
    pitch: float | None = None,
) -> Writing:
    """Unless it `is_varied`, the digits are as they were written. `pitch` gives each a cell."""
    slant = is_varied * rng.uniform(-SLANT, SLANT)
    thickening = is_varied * rng.choice([0, 0, rng.uniform(0, 1.6)])
    if sheet.writer is None:  # MNIST's strokes are as thick as a felt pen's.
        thickening = rng.uniform(-0.9, 0.7 if is_varied else 0.2)

    def draw_digit(digit: int) -> Glyph:
        ink = _enlarged(sheet, rng.choice(np.flatnonzero(sheet.digits == digit)))
        if is_varied and sheet.writer is None and rng.random() < RESTYLED.get(digit, 0):
            ink = _restyled(_cropped(ink), digit, rng)
        ink = _cropped(_restroked(_varied(ink, slant, rng) if is_varied else ink, thickening))
        return Glyph(ink, (HEIGHT - len(ink)) * rng.uniform(0.4, 0.8))

    digits = {place: draw_digit(int(c)) for place, c in enumerate(text) if c.isdigit()}
    some = next(iter(digits.values()), None) or draw_digit(sheet.digits[0])
    darkness = float(np.quantile(some.ink[some.ink > 0.25], 0.7))
    pen = max(1.2, pen_width(np.minimum(some.ink / darkness, 1)))
    for place in digits:
        if is_varied and rng.random() < DRAWN_SHARE:
            size = HEIGHT * rng.uniform(0.85, 1.1)
            ink = draw_in_some_style(int(text[place]), size, pen, rng).ink * darkness
            ink = _cropped(_varied(ink, slant, rng))
            digits[place] = Glyph(ink, (HEIGHT - len(ink)) / 2)
    placed, end = [], float(MARGIN)
    jitter, slope = rng.uniform(0.5, 3), rng.uniform(-0.04, 0.04) * min(1, 6 / max(1, len(text)))
    for place, character in enumerate(text):
        if character == " ":
            end += rng.uniform(*SPACE)
            continue
        ink, top = digits.get(place) or _draw_other(character, pen, darkness, rng)
        left = end + rng.uniform(*gaps)
        if pitch:
            left = MARGIN + (place + 0.5) * pitch - ink.shape[1] / 2 + rng.uniform(-7, 7)
        elif not (character.isdigit() and text[place - 1].isdigit()):
            left = end + rng.uniform(max(gaps[0], 1), max(gaps[1], 6))
        top += (FIELD_HEIGHT - HEIGHT) / 2 + slope * (left - 25 * len(text))
        top += rng.normal(0, jitter) * (1 if character.isdigit() else 0.5)
        placed.append((ink, round(np.clip(top, 0, FIELD_HEIGHT - len(ink))), max(0, round(left))))
        if character in ".," and not pitch and place and rng.random() < 0.3:
            placed[-1] = _tucked_under(placed[-2], *placed[-1])
        end = max(end, placed[-1][2] + ink.shape[1])
    width = round(max(end, MARGIN + (pitch or 0) * len(text))) + MARGIN
    return Writing(*_overlay(placed, width), text)


def struck_out(writing: Writing, rng: np.random.Generator) -> Writing:
    """With a line or a zigzag through it, so that nothing in it is a character."""
    n_points, width = rng.choice([3, 4, 12]), writing.ink.shape[1]
    x = np.linspace(rng.uniform(10, 22), width - rng.uniform(10, 22), n_points)
    y = FIELD_HEIGHT / 2 + np.linspace(rng.uniform(-14, 14), rng.uniform(-14, 14), n_points)
    y += rng.uniform(-1, 1, n_points) * (14 if n_points > 4 else 3)
    line, top = draw_strokes([np.column_stack([x, y])], pen_width(writing.ink))
    ink, _ = _overlay([(writing.ink, 0, 0), (line, round(top), int(x[0] // 2))], width + 20)
    return Writing(ink, np.zeros(ink.shape, int), "?")


def in_two_rows(upper: Writing, lower: Writing, rng: np.random.Generator) -> Writing:
    ink = np.zeros((FIELD_HEIGHT + 60, max(upper.ink.shape[1], lower.ink.shape[1])), np.float32)
    for part, top in (upper.ink, 0), (lower.ink, rng.integers(46, 61)):
        place = ink[top : top + FIELD_HEIGHT, : part.shape[1]]
        np.maximum(place, part, out=place)
    return Writing(ink, np.zeros(ink.shape, int), "?")


def _draw_other(character: str, pen: float, darkness: float, rng: np.random.Generator) -> Glyph:
    if character == "*":
        dust, _ = draw_strokes([rng.uniform(0, 1, (2, 2))], rng.uniform(1, max(1.3, 0.75 * pen)))
        return Glyph(dust * darkness * rng.uniform(0.4, 1), HEIGHT * rng.uniform(-0.2, 1.3))
    ink, top = draw_mark(character, HEIGHT, pen, rng)
    return Glyph(_cropped(ink) * darkness * rng.uniform(0.8, 1), top + pen / 2)


def _enlarged(sheet: Sheet, index: int) -> Array:
    picture = Image.fromarray(sheet.inks[index])
    size = [round(sheet.zoom * side) for side in picture.size]
    return np.asarray(picture.resize(size, Image.Resampling.BICUBIC), np.float32) / 255


def _restyled(ink: Array, digit: int, rng: np.random.Generator) -> Array:
    """A plain 1 with a flag and maybe a foot, or a 7 with a bar."""
    u, (height, width), pen = rng.uniform, ink.shape, pen_width(ink)

    def stem_at(row: float) -> Array:
        weights = ink[int(np.clip(row, 0, height - 1))] + 1e-6
        return np.array([weights @ np.arange(width) / weights.sum(), row])

    def bar_at(middle: Array) -> Array:
        return middle + height * u(0.15, 0.3, (2, 1)) * [[-1, 0], [1, 0]]

    if digit == 7:
        strokes = [bar_at(stem_at(u(0.45, 0.65) * height))]
    elif ink.sum() > 1.25 * pen * np.hypot(height, width):  # It has such strokes already.
        return ink
    else:
        top, foot = stem_at(pen / 2), stem_at(height - 1 - pen / 2)
        lean, angle = np.arctan2(top[0] - foot[0], height), u(0.55, 1.3)  # from the stem
        if lean > 0.3:  # With a flag, it would be a 7.
            return ink
        turn = min(lean + angle, 1.2)
        length = height * u(0.2, 0.32 if turn > 0.9 else 0.6)
        strokes = [np.array([top, top + length * np.array([-np.sin(turn), np.cos(turn)])])]
        if rng.random() < 0.25:
            strokes.append(bar_at(foot))
    added, corner = draw_strokes(strokes, 0.9 * pen)[0], np.vstack(strokes).min(axis=0)
    left, above = np.floor(corner - 0.9 * pen).astype(int) + HEIGHT
    both = np.pad(ink, HEIGHT)
    place = both[above : above + added.shape[0], left : left + added.shape[1]]
    np.maximum(place, added, out=place)
    return both


def _varied(ink: Array, slant: float, rng: np.random.Generator) -> Array:
    framed = np.pad(_cropped(ink), 12).astype(float)[None, :, :, None]
    sides, angle = np.array(framed.shape[1:3]) - 1, rng.uniform(-TURN, TURN)
    lines = [np.linspace(-0.5, 0.5, N_KNOTS) * side for side in sides]
    knots = np.stack(np.meshgrid(*lines, indexing="ij"), axis=-1)
    linear = np.array([[1, angle + slant], [-angle, 1]]) * np.exp(rng.uniform(-1, 1, 2) * LOG_SIZE)
    mesh = knots @ linear + sides / 2 + HEIGHT * rng.uniform(-WARP, WARP, knots.shape)
    out = np.empty_like(framed)
    warp(framed, mesh[None].astype(np.float32), np.zeros(1), out)
    return out[0, :, :, 0].astype(np.float32)


def _restroked(ink: Array, pixels: float) -> Array:
    """With strokes thicker on each side by about this many pixels."""
    if pixels < 0:
        level = -0.72 * pixels * ink.max()
        return np.clip((ink - level) / (ink.max() - level) * (1 - 0.3 * pixels), 0, 1)
    for share in np.minimum(pixels - np.arange(np.ceil(pixels)), 1):
        ink = (1 - share) * np.pad(ink, 1) + share * dilate(ink, 1)
    return ink


def _cropped(ink: Array) -> Array:
    rows, columns = (np.flatnonzero((ink > ink.max() / 6).any(axis=axis)) for axis in (1, 0))
    return ink[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1][:FIELD_HEIGHT]


def _tucked_under(
    before: tuple[Array, int, int], ink: Array, top: int, left: int
) -> tuple[Array, int, int]:
    """A point as near to the character before it as it can be without touching, as under a 7."""
    other, other_top, other_left = before
    rows = other[max(0, top - other_top - 4) : max(0, top - other_top + len(ink) + 4)]
    reach = np.flatnonzero((rows > 0.15).any(axis=0))
    return ink, top, min(left, other_left + int(reach[-1]) + 5) if len(reach) else left


def _overlay(placed: list[tuple[Array, int, int]], width: int) -> tuple[Array, Array]:
    ink, nearness = np.zeros((2, FIELD_HEIGHT + 4, width + 4), np.float32)
    owners = np.zeros(ink.shape, int)
    for number, (glyph, top, left) in enumerate(placed, 1):
        box = np.s_[top : top + len(glyph) + 4, left : left + glyph.shape[1] + 4]
        padded = np.pad(glyph, 2)
        near = padded + 0.2 * dilate(glyph, 2)
        owners[box][near > nearness[box]] = number
        ink[box], nearness[box] = np.maximum(ink[box], padded), np.maximum(nearness[box], near)
    return ink[2:-2, 2:-2], owners[2:-2, 2:-2]
