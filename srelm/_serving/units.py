"""Tell rows that come in other units than training's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from srelm._core.envelope import Sieve, count_outside
from srelm._model.envelope import Envelope
from srelm._model.ranges import Ranges
from srelm._notices import notify
from srelm._serving.rows import to_matrix
from srelm._typing import Array

MIN_WHITE = 16  # the lowest usual maximum of whole-number pixels, as in scikit-learn's digits
# In widths of training's range. They lie short of -1 for a model of 0 to 1, and of twice its white.
ROOM_BELOW, ROOM_ABOVE = 0.75, 1
MAX_HOT_SHARE = 0.1  # of the pixels that are not black. Fewer far values are flaws, not units.
MIN_BRIGHTNESS = 0.1  # A picture that is all but black in either unit is no mistake.
BLACK_SHARE = 0.05  # of the range. If every image of training was this dark somewhere, all are.
N_CHECKED_ROWS = 16  # of a table's batch
MIN_CHECKED_ROWS = 8  # Fewer may simply be odd ones.


class PixelUnits:
    """Refuses an image whose values are in another of the usual units. Each is judged alone.

    A compiled pass over the images' extremes finds the suspects, and only those are looked into.
    """

    def __init__(self, ranges: Ranges, n_features: int) -> None:
        self._black, white = ranges.ends.min(), ranges.ends.max()
        self._learnt = f"from {self._black:,.6g} to {white:,.6g}"
        envelope = ranges.envelope if isinstance(ranges.envelope, Envelope) else None
        self._n_channels = envelope.image_shape[2] if envelope else 1
        width = (white - self._black) or math.inf
        self._low, self._high = self._black - ROOM_BELOW * width, white + ROOM_ABOVE * width
        # An image is too narrow only if none of training's came near to being so.
        darkest, lightest = envelope.span if envelope else (0, white)
        self._narrow: dict[str, tuple[float, ...]] = {}  # by its unit, as `Sieve` takes them
        if white >= MIN_WHITE and lightest > 2:
            self._narrow["-1 to 1"] = -1, -MIN_BRIGHTNESS, -1, 1
            self._narrow["0 to 1"] = -MIN_BRIGHTNESS, 1, MIN_BRIGHTNESS, 1
        if white >= MIN_WHITE * 255 and lightest > 2 * 255:
            self._narrow["0 to 255"] = 0, 255, MIN_BRIGHTNESS * 255, 255
        if self._black < -MIN_BRIGHTNESS * width and darkest < self._black + BLACK_SHARE * width:
            self._narrow["0 to 1"] = 0, MIN_BRIGHTNESS, 0.5, 1
        far = (-np.inf, self._low, -np.inf, np.inf), (-np.inf, np.inf, self._high, np.inf)
        self._sieve = Sieve(np.array([*far, *self._narrow.values()], float), n_features)
        spans_bytes = self._low <= 0 <= self._black and self._high >= 255
        self.admits_bytes = bool(spans_bytes) and "0 to 255" not in self._narrow

    def check(self, X: Array, first_row: int) -> None:
        if self.admits_bytes and X.itemsize == 1:
            return
        for row in self._sieve(X):
            if complaint := self._complaint(X[row].astype(float)):
                raise ValueError(
                    f"Row {first_row + row} of X runs {complaint}, but the model learnt pixels "
                    f"{self._learnt}. Scale the images as the training images were."
                )

    def _complaint(self, image: Array) -> str | None:
        least, most = image.min(), image.max()
        if not np.isfinite([least, most]).all():
            return None  # The kernels refuse it.
        n_far = np.count_nonzero((image < self._low) | (image > self._high))
        n_lit = np.count_nonzero((image != 0) & (image != self._black))
        if n_far > max(1, MAX_HOT_SHARE * n_lit):
            return f"from {least:,.6g} to {most:,.6g}"
        is_blank = not np.ptp(image.reshape(-1, self._n_channels), axis=0).any()
        if is_blank or (self.admits_bytes and least >= 0 and not (image % 1).any()):
            return None
        for unit, (a, b, c, d) in self._narrow.items():
            if a <= least <= b and c <= most <= d:
                return f"from {unit}"
        return None


class ColumnUnits:
    """Gives notice of a batch that lies outside training's values.

    Columns have no usual units, so nothing tells a change of unit from a trend that a model is
    meant to follow. Such a batch is therefore answered.
    """

    def __init__(self, ranges: Ranges, n_features: int, name: Callable[[int], str]) -> None:
        self._ranges, self._name = ranges, name
        self._is_shared = ranges.ends.shape[1] < n_features
        ends = ranges.widened(1) if self._is_shared else ranges.ends
        self._ends = np.broadcast_to(ends, (2, n_features)).copy()

    def check(self, X: Any) -> None:
        if X.shape[0] < MIN_CHECKED_ROWS or hasattr(X, "tocsr"):
            return
        some = to_matrix(X[:: math.ceil(X.shape[0] / N_CHECKED_ROWS)])
        if 2 * count_outside(some, self._ends) <= len(some) or not np.isfinite(some).all():
            return
        ranges = self._ranges
        is_odd = ranges.are_far(some).mean(axis=0) > (0 if self._is_shared else 0.5)
        is_outside = ranges.are_far(some, 0).all(axis=0)
        if is_outside.sum() > max(1, np.sum(self._ends[1] > self._ends[0]) / 4):
            is_odd = is_outside
        if is_odd.any():
            column = int(is_odd.argmax())
            notify(
                "Most of X lies outside the values that the model learnt in "
                f"{self._name(column)}, {ranges.describe(column)}. Check its units."
            )
