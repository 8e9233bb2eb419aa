"""Read a field of handwritten digits."""

from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from srelm._encoding.columns import listing
from srelm._encoding.pictures import as_grey
from srelm._forms.cuts import cut_in_two
from srelm._forms.digit import SIDE, WORKING_SIDE, draw, shrink
from srelm._forms.ink import find_writing
from srelm._forms.marks import find_marks
from srelm._model.acceptance import DEFAULT_MAX_ERROR
from srelm._model.model import Model
from srelm._typing import Array

EPSILON = float(np.finfo(float).eps)
HEIGHTS = 100, WORKING_SIDE  # Fields are resized to this range, so a comb's teeth can be measured.
DUST_HEIGHT = 8  # pixels. Marks no taller than this are dust.
MAX_ZOOM = 3
MAX_WIDTH = 4 * WORKING_SIDE
# A mark is one digit or two, whichever reading has the higher score:
#   one   logit(confidence)
#   two   min(logit(confidence) of each, MAX_LOGIT) + SIZE_WEIGHT (size - PAIR_SIZE)
# The size is the mark's width, plus any height beyond the usual, in usual heights of a digit. The
# weight sets how far size outweighs the model's confidence: see benchmarks/forms.py.
SIZE_WEIGHT = 18
PAIR_SIZE = 1.2
MAX_LOGIT = 10
MIN_LEAD = 4  # A reading is clear if it outscores every reading of other digits by this much.
MAX_PART = 1.3  # A side of a cut that is wider, in usual heights, may itself be two digits.


class Field(NamedTuple):
    """What `read_digits` returns."""

    text: str
    confidence: float
    accepted: bool


def read_digits(picture: Any, model: Any, max_error: float | None = DEFAULT_MAX_ERROR) -> Field:
    """Read a scan or photo of one row of handwritten digits, from left to right.

    Boxes, combs and ruled lines are removed, as by `redraw_digit`.

    Parameters
    ----------
    picture : PIL.Image.Image or array-like
        As for `redraw_digit`.
    model : Predictor or fitted classifier
        A model of 28 x 28 digits in MNIST's form.
    max_error : float or None, default=0.01
        The rate at which an accepted digit may be wrong: see `Predictor.classify`.

    Returns
    -------
    text : str
        The digits, with any leading zeros. It is empty if the field is blank.
    confidence : float
        That of the least sure digit; or 0 if the field is blank, has other marks such as a point,
        or has digits that touch and cannot be parted with certainty.
    accepted : bool
        Whether the confidence is above 0, and every digit is accepted.
    """
    reader = _Reader(model)
    blots = find_writing(_resize(as_grey(picture)))
    if blots is None or (marks := find_marks(blots)).height <= DUST_HEIGHT:
        return Field("", 0.0, False)
    digits: list[Array] = []
    is_clear = not marks.has_strays
    logits = _logit(reader.classify(marks.inks).confidence)
    for ink, logit in zip(marks.inks, logits, strict=True):
        parts, are_clear = _part(ink, logit, marks.height, reader)
        digits, is_clear = digits + parts, is_clear and bool(are_clear)
    labels, confidence, accepted = reader.classify(digits, max_error)
    text = "".join(map(_as_character, labels.tolist()))
    return Field(text, is_clear * float(confidence.min()), is_clear and bool(accepted.all()))


def _resize(grey: Array) -> Array:
    height, width = grey.shape
    if (scale := min(HEIGHTS[0] / height, MAX_WIDTH / width, MAX_ZOOM)) <= 1:
        return shrink(grey, HEIGHTS[1], MAX_WIDTH)
    size = round(scale * width), round(scale * height)
    return np.asarray(Image.fromarray(grey).resize(size, Image.Resampling.BICUBIC))


class _Reader:
    """A classifier of pieces of ink."""

    def __init__(self, classifier: Any) -> None:
        model = getattr(classifier, "_model", None)
        if not isinstance(model, Model):
            raise TypeError("model must be a Predictor or a fitted classifier.")
        if (classes := model.head.classes) is None:
            raise ValueError("Reading digits needs a classifier with one label for each image.")
        if model.network.n_features != SIDE * SIDE:
            raise ValueError(
                f"Reading digits needs a model of 28 x 28 grey images, as MNIST's are. "
                f"This one takes {model.network.n_features:,} values."
            )
        if any(len(_as_character(label)) != 1 for label in classes.tolist()):
            raise ValueError(f"The model's classes are not digits: {listing(classes, 5)}.")
        self._classifier, self._white = classifier, 255.0
        if model.pictures:
            self._white = model.pictures.white
        elif model.ranges is not None:
            self._white = float(model.ranges.ends.max())

    def classify(self, inks: list[Array], max_error: float | None = None) -> Any:
        X = np.array([draw(ink).ravel() for ink in inks])
        X = X if self._white == 255 else X * (self._white / 255)
        return self._classifier.classify(X, max_error)


def _logit(confidence: Array) -> Array:
    shares = confidence.clip(EPSILON, 1 - EPSILON)
    return np.log(shares / (1 - shares))


def _part(ink: Array, one: float, height: float, reader: _Reader) -> tuple[list[Array], bool]:
    """The digits in a mark that scores `one` as a whole, and whether that reading is clear."""
    size = (ink.shape[1] + max(0, len(ink) - height)) / height
    for_size = SIZE_WEIGHT * (size - PAIR_SIZE)
    if one > MAX_LOGIT + for_size + MIN_LEAD or not (cuts := cut_in_two(ink)):
        return [ink], one > for_size
    labels, confidence, _ = reader.classify([side for cut in cuts for side in cut])
    pairs, logits = labels.reshape(-1, 2), _logit(confidence).reshape(-1, 2).min(axis=1)
    best = logits.argmax()
    two = min(logits[best], MAX_LOGIT) + for_size
    if two - one <= MIN_LEAD:
        return [ink], one - two > MIN_LEAD
    rival = logits[(pairs != pairs[best]).any(axis=1)].max(initial=-np.inf)
    fits = all(side.shape[1] <= MAX_PART * height for side in cuts[best])
    return list(cuts[best]), fits and logits[best] - rival > MIN_LEAD


def _as_character(label: object) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label)
