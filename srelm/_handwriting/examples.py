"""The pieces of composed fields, each with what it truly is."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from srelm._core.ink import find_paper
from srelm._forms.fields.cuts import ink_left_of
from srelm._forms.fields.pieces import Pieces
from srelm._forms.fields.scores import DIGIT, DUST, MARKS, UNKNOWN, UNKNOWN_KIND
from srelm._forms.fields.strip import find_strip
from srelm._forms.ink import find_blots
from srelm._handwriting.composition import Writing
from srelm._handwriting.fields import BILEVEL_SHARE, training_field
from srelm._handwriting.scans import scan
from srelm._handwriting.sheets import Sheet
from srelm._typing import Array

# A piece is a character if it lacks, and has of others, at most the first share of its ink. From
# the second share on it is none, and between the two it is no example.
LACKING, FOREIGN = (0.12, 0.27), (0.14, 0.33)
NEAR_BEST = 0.2  # of the second share, by which it may be worse than the best piece
WRONG, UNCLEAR, RIGHT = range(3)
KINDS = {UNKNOWN: UNKNOWN_KIND, "*": DUST} | {mark: 2 + n for n, mark in enumerate(MARKS)}


class Example(NamedTuple):
    pieces: Pieces
    grades: Array  # for each piece: WRONG, UNCLEAR or RIGHT
    places: Array  # of the character that has most of its ink, in `text`
    text: str
    sheet: int

    @property
    def kinds(self) -> Array:
        """The judge's class of each piece's character."""
        return np.array([KINDS.get(each, DIGIT) for each in self.text])[self.places]


def examples(
    sheets: list[Sheet], odds: Array, n: int, rng: np.random.Generator, varied_share: float
) -> Iterator[Example]:
    for index in rng.choice(len(sheets), n, p=odds / odds.sum()):
        writing = training_field(sheets[index], rng, rng.random() < varied_share)
        grey = scan(writing.ink, rng, rng.random() < BILEVEL_SHARE)
        blots = find_blots(find_paper(grey) - grey, 0, may_be_ruled=False)
        if blots and (strip := find_strip(blots)) and len(pieces := Pieces.of(strip)):
            yield Example(pieces, *_identify(pieces, writing), writing.text, index)


def _identify(pieces: Pieces, writing: Writing) -> tuple[Array, Array]:
    strip, n_characters = pieces.strip, len(writing.text)
    rows, columns = (
        (start + (np.arange(n) + 0.5) / strip.zoom).astype(int).clip(0, most - 1)
        for start, n, most in zip(strip.origin, strip.ink.shape, writing.ink.shape, strict=True)
    )
    owners = writing.owners[np.ix_(rows, columns)]
    held, wholes = np.zeros((len(pieces), n_characters)), np.ones(n_characters)
    for place in range(n_characters):
        sums = np.pad(
            (strip.ink * (owners == place + 1)).cumsum(axis=1, dtype=int), [(0, 0), (1, 0)]
        )
        held[:, place] = pieces.ink_of(sums[np.arange(len(sums)), pieces.cuts])
        wholes[place] += sums[:, -1].sum()
    places, shares = held.argmax(axis=1), held / wholes
    lacking = 1 - shares[np.arange(len(places)), places]
    foreign = (pieces.ink_of(ink_left_of(strip, pieces.cuts)) - held.max(axis=1)) / wholes[places]
    # A point has little ink, but a piece that takes one in is no digit. Dust does not matter.
    is_other = (np.arange(n_characters) != places[:, None]) & [c != "*" for c in writing.text]
    swallowed = (shares * is_other).max(axis=1)
    flaw = np.max([lacking / LACKING[1], foreign / FOREIGN[1], swallowed / 0.55], axis=0)
    is_whole = (lacking < LACKING[0]) & (foreign < FOREIGN[0]) & (swallowed < 0.35)
    for place in np.unique(places):  # Where digits cross, the best piece has to do.
        own = np.flatnonzero(places == place)
        is_whole[own] &= flaw[own] < flaw[own].min() + NEAR_BEST
        is_whole[own[flaw[own].argmin()]] |= flaw[own].min() < 1
    return np.where(is_whole, RIGHT, np.where(flaw < 1, UNCLEAR, WRONG)), places
