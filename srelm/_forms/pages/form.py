"""A blank form and its fields, which reads scanned pages of itself."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from PIL import Image

from srelm._forms.fields.patterns import Test
from srelm._forms.fields.reader import Field, Reader
from srelm._forms.pages.alignment import Aligner
from srelm._forms.pages.boxes import Box, Edges
from srelm._typing import Array

ANOTHER_FORM = "It does not match the blank form."
RUNS_ON = "There is more writing beside its box."
MAX_ASPECT_RATIO = 1.5  # between a page's proportions and the blank's


class Place(NamedTuple):
    edges: Edges  # in the blank's pixels
    fits: Test


class Page(NamedTuple):
    """What `read_form` gives for each page."""

    name: str
    fields: dict[str, Field]  # none, if there is a problem
    problem: str
    pictures: dict[str, Array]  # of each field, upright and with a margin

    @property
    def accepted(self) -> bool:
        """Whether the page was read, and all its fields were accepted."""
        return not self.problem and all(field.accepted for field in self.fields.values())


class Form:
    def __init__(self, blank: Array, places: Mapping[str, Place]) -> None:
        picture, is_print = Image.fromarray(blank), np.ones(blank.shape, bool)
        self.blank, self.size, self.places, self._boxes = picture, picture.size, places, {}
        for name, place in places.items():
            left, top, right, bottom = map(round, place.edges)
            is_print[top:bottom, left:right] = False
            others = [other.edges for other in places.values() if other is not place]
            self._boxes[name] = Box(picture, place.edges, others)
        self._aligner = Aligner(picture, is_print)

    def read(self, name: str, grey: Array, reader: Reader) -> Page:
        page = Image.fromarray(grey)
        ratios = np.sort(self.size) / np.sort(page.size)
        if ratios.max() > MAX_ASPECT_RATIO * ratios.min():
            return Page(name, {}, ANOTHER_FORM, {})
        if abs((zoom := np.sqrt(ratios.prod())) - 1) > 0.01:
            size = [round(zoom * side) for side in page.size]
            page = page.resize(size, Image.Resampling.BILINEAR)
        pages = [self._read_at(name, page, at, reader) for at in self._aligner.placements(page)]
        # The writing says which way up a symmetric form is.
        return max(
            pages,
            key=lambda each: sum(field.confidence for field in each.fields.values() if field.text),
            default=Page(name, {}, ANOTHER_FORM, {}),
        )

    def _read_at(self, name: str, page: Image.Image, placement: Array, reader: Reader) -> Page:
        fields, pictures = {}, {}
        for key, box in self._boxes.items():
            pictures[key] = box.cut(page, placement)
            if not box.is_on(page, placement):
                fields[key] = Field.of("", 0.0, "Part of it is off the page.")
                continue
            blots, runs_on = box.writing(pictures[key])
            field = reader.read(blots, self.places[key].fits, box.scale, box.corner)
            fields[key] = Field.of(field.text, 0.0, RUNS_ON, field.characters) if runs_on else field
        return Page(name, fields, "", pictures)
