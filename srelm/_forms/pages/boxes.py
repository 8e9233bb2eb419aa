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
MARGINS = 0.7, 0.3  # to each side; above and below
NEAR = 0.4  # Ink beside the box belongs to it if it is this near to the ink inside.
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

    def writing(self, cutting: Array) -> Blots | None:
        darkness = self._without_print(self._shifted(_darkness(cutting)))
        grain = int(np.median(darkness[::2, ::2]))
        darkness[self._are_strays(darkness > 2 * grain + MIN_CONTRAST // 2)] = grain
        blots = find_blots(darkness, 0, may_be_ruled=False)
        return blots and replace(blots, ruling=self._ruling)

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

    def _are_strays(self, is_ink: Array) -> Array:
        """The pixels of blots that are mostly outside the box, and are not its writing."""
        labels = label(is_ink)
        boxes, sizes = find_boxes(labels), np.bincount(labels.ravel())[1:]
        inside, in_others = (
            np.bincount(labels[mask], minlength=len(sizes) + 1)[1:] / sizes
            for mask in (self._own, self._others & ~self._own)
        )
        is_own = inside > 1 / 3
        if (is_large := is_own & (sizes > HALO**2)).any():
            (start, _), (_, stop) = boxes[is_large, 1].min(axis=0), boxes[is_large, 1].max(axis=0)
            reach = NEAR * (self._edges[3] - self._edges[1]) / self.scale
            is_near = (boxes[:, 1, 1] > start - reach) & (boxes[:, 1, 0] < stop + reach)
            is_whole = (boxes[:, 0, 0] > 0) & (boxes[:, 0, 1] < len(labels))
            is_own |= is_near & is_whole & (in_others < 0.5)
        return ndimage.maximum_filter(np.append(False, ~is_own)[labels], 3)


def _darkness(grey: Array) -> Array:
    paper = ndimage.grey_closing(grey, PAPER)
    return np.maximum(paper, np.uint8(DARKEST_PAPER * np.median(paper[::4, ::4]))) - grey
