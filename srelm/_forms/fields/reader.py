"""Read a field of handwriting, from its picture to a verdict."""

from typing import Any, NamedTuple, Self

import numpy as np
from PIL import Image

from srelm._encoding.pictures import as_grey
from srelm._forms.digit import SIDE, WORKING_SIDE, shrink
from srelm._forms.fields.networks import networks_of
from srelm._forms.fields.patterns import Pattern, Test, as_test
from srelm._forms.fields.pieces import Pieces
from srelm._forms.fields.reading import Reading, choose_reading
from srelm._forms.fields.scores import SYMBOLS, UNKNOWN
from srelm._forms.fields.strip import HEIGHT, Strip, find_strip
from srelm._forms.ink import Blots, find_writing
from srelm._forms.ruling.rules import Ruling
from srelm._model.acceptance import DEFAULT_MAX_ERROR, threshold_for
from srelm._typing import Array

MIN_HEIGHT = 100  # Lower pictures are enlarged, so that a comb's teeth can be measured.
MAX_ZOOM = 3
MAX_SIZE = 320, 4 * WORKING_SIDE
DUST = 8  # pixels. A field with no larger blot is blank.
MAX_BLOTS = 1_000
MIN_PEAK = 0.4  # of full ink. A fainter character may have been rubbed out, or show through.
STRUCK_BAND = 0.35  # heights of a digit from the middle, within which a line strikes it out
MAX_SWAY = 0.35  # pixels by which the middle of a printed line strays from square


class Character(NamedTuple):
    """One of a field's characters."""

    text: str
    box: tuple[int, int, int, int]  # left, top, right and bottom
    confidence: float
    picture: Array  # 28 x 28 bytes in MNIST's form


class _Verdict(NamedTuple):
    text: str
    confidence: float
    accepted: bool


class Field(_Verdict):
    """What `read_digits` returns. It unpacks as text, confidence and accepted."""

    reason: str = ""  # why it was declined
    characters: tuple[Character, ...] = ()

    @classmethod
    def of(
        cls, text: str, confidence: float, reason: str, characters: tuple[Character, ...] = ()
    ) -> Self:
        field = cls(text, confidence, not reason)
        field.reason, field.characters = reason, characters
        return field


def read_digits(
    picture: Any,
    model: Any = None,
    max_error: float | None = DEFAULT_MAX_ERROR,
    pattern: Pattern = None,
) -> Field:
    """Read a scan or photo of one row of handwritten digits, from left to right.

    It may also hold points, commas, minus signs, slashes and spaces. Boxes, combs and ruled lines
    are removed, as by `redraw_digit`.

    Parameters
    ----------
    picture : PIL.Image.Image or array-like
        As for `redraw_digit`.
    model : Predictor or fitted classifier, optional
        A reader from ``srelm train-reader``, or a classifier of 28 x 28 digits in MNIST's form.
        By default, the reader that ships with srelm.
    max_error : float or None, default=0.01
        The share of accepted fields that may be wrong. None accepts all that can be read.
    pattern : int, str or callable, optional
        What the field may hold: a number of digits; "digits", "amount" or "date"; any of those
        with a question mark, as in "6?", if the field may be empty; a regular expression; or a
        test of the text.

    Returns
    -------
    text : str
        With any leading zeros, and "?" for ink that is no character.
    confidence : float
        From 0 to 1. It is 0 if the field cannot be accepted at any rate.
    accepted : bool

    The result also has `reason`, which says why it was declined, and `characters`, each with its
    `text`, its `box` in the picture, its `confidence` and its 28 x 28 `picture`.
    """
    reader, fits, grey = Reader(model, max_error), as_test(pattern), as_grey(picture)
    resized = resize_field(grey)
    return reader.read(find_writing(resized), fits, scale=grey.shape[1] / resized.shape[1])


def resize_field(grey: Array) -> Array:
    height, width = grey.shape
    if (scale := min(MIN_HEIGHT / height, MAX_SIZE[1] / width, MAX_ZOOM)) <= 1:
        return shrink(grey, *MAX_SIZE)
    size = round(scale * width), round(scale * height)
    return np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC))


class Reader:
    """Reads the writing of fields at one rate of errors."""

    def __init__(self, model: Any, max_error: float | None) -> None:
        self._networks, self._own = networks_of(model)
        self._threshold = threshold_for(self._networks.acceptance, max_error)

    def read(
        self,
        blots: Blots | None,
        fits: Test,
        scale: float = 1,
        corner: tuple[float, float] = (0, 0),
    ) -> Field:
        """Characters' boxes are multiplied by `scale`, and moved right and down by `corner`."""
        from scipy.special import expit

        if blots is None or np.ptp(blots.boxes[blots.masses > 0], axis=2).max() <= DUST:
            return Field.of("", 1.0, "") if fits("") else Field.of("", 0.0, "It is blank.")
        if len(blots.masses) > MAX_BLOTS or not (strip := find_strip(blots)):
            return Field.of(UNKNOWN, 0.0, "It has too much ink for one row of writing.")
        pieces = Pieces.of(strip)
        scores = self._networks.scores(pieces, self._own)
        reading = choose_reading(pieces, scores, fits, blots.ruling)

        characters, chosen = [], np.array([piece for piece, _ in reading.steps], int)
        pictures = pieces.in_mnist_form(chosen).reshape(-1, SIDE, SIDE)
        for (piece, symbol), picture in zip(reading.steps, pictures, strict=True):
            box = strip.to_picture(*(edge[piece] for edge in pieces.shapes[:4]))
            left, top, right, bottom = np.rint(scale * box + 2 * corner).astype(int).tolist()
            share = 1 / float(np.exp(scores[piece] - scores[piece, symbol]).sum())
            characters.append(
                Character(SYMBOLS[symbol], (left, top, right, bottom), share, picture)
            )
        veto = _veto(pieces, reading, blots.ruling)
        confidence = 0.0 if veto or reading.lead <= 0 else float(expit(reading.lead))
        if self._threshold is None:
            reason = "The reader cannot vouch for so low a rate of errors."
        else:
            reason = "" if confidence > max(0, self._threshold) else veto or reading.doubt
        return Field.of(reading.text, confidence, reason, tuple(characters))


def _veto(pieces: Pieces, reading: Reading, ruling: Ruling | None) -> str:
    """Why the reading cannot be accepted, however clear its characters are."""
    chosen = [piece for piece, symbol in reading.steps if SYMBOLS[symbol] not in ".,-"]
    if (pieces.shapes.peak[chosen] < 255 * MIN_PEAK).any():
        return "Some of its ink is much fainter than the rest."
    if ruling and _is_struck_out(pieces.strip, ruling):
        return "A line runs through it."
    slope = ruling.slope if ruling else None
    if slope is not None and any(_may_be_print(pieces, piece, slope) for piece in chosen):
        return "A stroke may be a 1 or a printed line."
    return ""


def _is_struck_out(strip: Strip, ruling: Ruling) -> bool:
    """Whether a line that was erased as print ran through the middle of the writing."""
    width = strip.ink.shape[1]
    for rule in ruling.rules:
        start, stop = (strip.zoom * (np.array(rule[:2]) - strip.origin[1])).clip(0, width - 1)
        x = (start + stop) / 2
        y = strip.zoom * (rule.y(strip.origin[1] + x / strip.zoom) - strip.origin[0])
        if stop - start > HEIGHT / 4 and abs(y - strip.middle[int(x)]) < STRUCK_BAND * HEIGHT:
            return True
    return False


def _may_be_print(pieces: Pieces, piece: int, slope: float) -> bool:
    """Whether a piece is as thin, straight and square to the rules as a line of the form."""
    top, bottom, left, right = (int(edge[piece]) for edge in pieces.shapes[:4])
    if right - left > 0.35 * (bottom - top):
        return False
    ink = pieces.strip.ink[top:bottom, left:right].astype(float)
    rows = np.flatnonzero(ink.sum(axis=1) > ink.sum() / len(ink) / 2)
    middles = ink[rows] @ np.arange(right - left) / ink[rows].sum(axis=1)
    return float(np.std(middles + slope * rows)) < MAX_SWAY * pieces.strip.zoom
