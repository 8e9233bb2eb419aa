"""Cut one field out of an aligned page, and take the form's print away from its writing."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import product

import numpy as np
from PIL import Image
from scipy import ndimage

from srelm._forms.fields.reader import MIN_HEIGHT
from srelm._forms.ink import MIN_CONTRAST, Blots, find_blots
from srelm._forms.morphology import find_boxes, label
from srelm._forms.pages.alignment import translation, warped
from srelm._forms.ruling.rules import Ruling, erase_rules
from srelm._typing import Array

Edges = tuple[float, float, float, float]  # left, top, right, bottom

# In heights of the box. Writing strays over its edges.
MARGINS = 1.0, 0.3  # to each side; above and below
NEAR = 0.4  # Ink beside the box belongs to it if it is this near to the box's own ink.
MIN_CHARACTER = 0.25  # A lower blot beside the box is no sign that the writing goes on.
MAX_ZOOM = 2
# In pixels of the cutting.
PAPER = 19  # A dark patch that is wider is a tint or a shadow, unless it is very dark.
DARKEST_PAPER = 0.6
MAX_SHIFT = 3  # Paper stretches, so each field is aligned again by the print around it.
HALO = 5  # the side of the square around each pixel of print, in which ink may be print
BRIDGE = 11  # the widest gap in a stroke that is closed, where it crossed print


class Box:
    """A field's place on the blank form. `others` are the other fields' edges."""

    def __init__(self, blank: Image.Image, edges: Edges, others: Sequence[Edges]) -> None:
        left, top, right, bottom = self._edges = edges
        side, above = ((bottom - top) * share for share in MARGINS)
        self.corner = left - side, top - above
        self.scale = max(1 / MAX_ZOOM, (bottom - top + 2 * above) / (1.2 * MIN_HEIGHT))
        lengths = right - left + 2 * side, bottom - top + 2 * above
        self._size = [max(1, round(length / self.scale)) for length in lengths]
        self._own, self._others = self._mask([edges]), self._mask(others)
        printed = _darkness(self.cut(blank, np.eye(3)))
        is_print = printed > max(MIN_CONTRAST, 0.15 * printed.max())
        self._near_print = ndimage.maximum_filter(is_print, HALO)
        self._most_print = ndimage.maximum_filter(printed, HALO)
        inner = np.s_[MAX_SHIFT:-MAX_SHIFT, MAX_SHIFT:-MAX_SHIFT]
        self._printed_at = tuple(each + MAX_SHIFT for each in np.nonzero(is_print[inner]))
        self._print = printed[self._printed_at].astype(float)
        around = ndimage.maximum_filter(self._own, 4 * HALO)
        _, ruling = erase_rules(printed * around, max(MIN_CONTRAST, printed.max() // 6), 0)
        self._ruling = ruling and Ruling(None, [], ruling.dividers)

    def is_on(self, page: Image.Image, placement: Array) -> bool:
        corners = np.array([*product(self._edges[::2], self._edges[1::2], [1])]) @ placement[:2].T
        return bool(((corners > -2) & (corners < np.add(page.size, 2))).all())

    def cut(self, page: Image.Image, placement: Array) -> Array:
        """The box and its margins, upright."""
        n = max(1, int(self.scale))  # Sampling alone would break thin strokes.
        matrix = placement @ translation(*self.corner) @ np.diag([self.scale / n] * 2 + [1])
        fine = warped(page, matrix, [n * side for side in self._size], 255)
        return np.asarray(Image.fromarray(fine).reduce(n))

    def writing(self, cutting: Array) -> tuple[Blots | None, bool]:
        """The box's ink, and whether there may be more of it beyond what was taken."""
        darkness = self._without_print(self._shifted(_darkness(cutting)))
        grain = int(np.median(darkness[::2, ::2]))
        is_stray, runs_on = self._find_strays(darkness > 2 * grain + MIN_CONTRAST // 2)
        darkness[is_stray] = grain
        blots = find_blots(darkness, 0, may_be_ruled=False)
        return blots and replace(blots, ruling=self._ruling), runs_on

    def _mask(self, boxes: Sequence[Edges]) -> Array:
        mask = np.zeros(self._size[::-1], bool)
        for edges in boxes:
            left, top, right, bottom = np.rint(np.subtract(edges, 2 * self.corner) / self.scale)
            mask[int(max(top, 0)) : int(max(bottom, 0)), int(max(left, 0)) : int(max(right, 0))] = 1
        return mask

    def _shifted(self, darkness: Array) -> Array:
        rows, columns = self._printed_at
        shifts = sorted(product(range(-MAX_SHIFT, MAX_SHIFT + 1), repeat=2), key=np.linalg.norm)
        places, offsets = rows * darkness.shape[1] + columns, np.dot(shifts, [darkness.shape[1], 1])
        scores = darkness.ravel()[places + offsets[:, None]] @ self._print
        down, across = shifts[np.argmax(scores >= 0.98 * scores.max())]
        return ndimage.shift(darkness, (-down, -across), order=0) if down or across else darkness

    def _without_print(self, darkness: Array) -> Array:
        """Near print, only ink stays that joins two strokes, or that is clearly darker than it."""
        grain = np.median(darkness[::2, ::2])
        clear = np.where(self._near_print, grain, darkness).astype(np.uint8)
        down, across = (ndimage.grey_closing(clear, size) for size in [(BRIDGE, 3), (3, BRIDGE)])
        kept = np.minimum(darkness, np.maximum(down, across))
        if len(self._print):
            at = self._printed_at
            gain = np.quantile(darkness[at] / self._most_print[at], 0.8)
            is_darker = darkness > 1.3 * gain * self._most_print + 2 * grain + MIN_CONTRAST
            kept = np.where(is_darker, darkness, kept)
        return np.where(self._near_print, kept, darkness)

    def _find_strays(self, is_ink: Array) -> tuple[Array, bool]:
        """The pixels of blots that are not the box's writing, and whether that may run on."""
        labels, height = label(is_ink), (self._edges[3] - self._edges[1]) / self.scale
        boxes, sizes = find_boxes(labels), np.bincount(labels.ravel())[1:]
        inside, in_others = (
            np.bincount(labels[mask], minlength=len(sizes) + 1)[1:] / sizes
            for mask in (self._own, self._others & ~self._own)
        )
        (tops, bottoms), (lefts, rights) = boxes.transpose(1, 2, 0)
        is_own, is_free = inside > 1 / 3, (tops > 0) & (bottoms < len(labels)) & (in_others < 0.5)
        is_level = abs(tops + bottoms - len(labels)) < height
        to_end = np.minimum(lefts, labels.shape[1] - rights)
        is_tall = (bottoms - tops > MIN_CHARACTER * height) & (sizes > HALO**2)
        is_character = is_level & (is_tall | ((to_end == 0) & (sizes > HALO)))  # or a part of one
        start, stop = 0, labels.shape[1]  # In an empty box, any writing beside it may be its own.
        if (is_large := is_own & (sizes > HALO**2)).any():
            start, stop = lefts[is_large].min(), rights[is_large].max()
            is_own |= is_free & (rights > start - NEAR * height) & (lefts < stop + NEAR * height)
            is_large |= is_own & is_character
            start, stop = lefts[is_large].min(), rights[is_large].max()
        is_left_out = ~is_own & is_free & is_character
        is_left_out &= (rights > start - height) & (lefts < stop + height)
        is_at_end = is_large & (to_end < NEAR / 2 * height)
        is_stray = ndimage.maximum_filter(np.append(False, ~is_own)[labels], 3)
        return is_stray, bool((is_left_out | is_at_end).any())


def _darkness(grey: Array) -> Array:
    paper = ndimage.grey_closing(grey, PAPER)
    return np.maximum(paper, np.uint8(DARKEST_PAPER * np.median(paper[::4, ::4]))) - grey
