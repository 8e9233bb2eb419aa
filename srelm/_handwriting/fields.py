"""The kinds of field on which a reader is trained and judged."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from srelm._forms.fields.patterns import Pattern
from srelm._handwriting.composition import (
    APART,
    CROWDED,
    FIELD_HEIGHT,
    MARGIN,
    Writing,
    compose,
    in_two_rows,
    struck_out,
)
from srelm._handwriting.scans import printed_lines, scan, with_print
from srelm._handwriting.sheets import Sheet
from srelm._typing import Array

BILEVEL_SHARE = 0.25
PITCH = 60, 76  # of a comb
LETTERED_SHARE = 0.1  # of training's fields, in which a letter or a sign follows each character


def _digits(sheet: Sheet, rng: np.random.Generator, n: int = 5) -> str:
    return "".join(map(str, rng.choice(sheet.digits, n)))


def _amount(sheet: Sheet, rng: np.random.Generator) -> str:
    sign, mark = "-" * (rng.random() < 0.2), rng.choice([".", ","])
    return f"{sign}{_digits(sheet, rng, int(rng.integers(1, 5)))}{mark}{_digits(sheet, rng, 2)}"


def _date(_: Sheet, rng: np.random.Generator) -> str:
    day, month, year = rng.integers([1, 1, 1930], [29, 13, 2040])
    parts = [f"{day:02}", f"{month:02}", str(year)[2 * rng.integers(2) :]]
    return str(rng.choice([".", "/", "-"])).join(parts)


class Kind(NamedTuple):
    text: Callable[[Sheet, np.random.Generator], str]
    gaps: tuple[float, float] = APART
    pattern: Pattern = None
    rulings: tuple[str, ...] = ("plain", "box", "underline")
    has_cells: bool = False


ONE_DIGIT = "One digit"
KINDS = {
    ONE_DIGIT: Kind(lambda sheet, rng: _digits(sheet, rng, 1), pattern=1),
    "Five digits, apart": Kind(_digits),
    "Five digits, crowded": Kind(_digits, CROWDED),
    "Five digits in cells": Kind(_digits, rulings=("comb", "grid", "boxes"), has_cells=True),
    "Amounts": Kind(_amount, pattern="amount"),
    "Dates": Kind(_date, pattern="date"),
}


def scanned_field(kind: Kind, sheet: Sheet, rng: np.random.Generator) -> tuple[Array, str]:
    """A picture of real digits, as they were written, and its text."""
    pitch = rng.uniform(*PITCH) if kind.has_cells else None
    ink, _, text = compose(kind.text(sheet, rng), sheet, rng, kind.gaps, pitch=pitch)
    walls = [MARGIN + n * pitch for n in range(len(text) + 1)] if pitch else [12, len(ink.T) - 12]
    inset, ruling = rng.uniform(10, 18), str(rng.choice(kind.rulings))
    lines = printed_lines(ruling, walls, inset, FIELD_HEIGHT - inset, rng)
    return scan(with_print(ink, lines, rng), rng, rng.random() < BILEVEL_SHARE), text


def training_field(sheet: Sheet, rng: np.random.Generator, is_varied: bool) -> Writing:
    """Of any kind, with letters and dust too, and at times struck out or in two rows."""
    choice, length = rng.random(), rng.choice([1, 2, 3, 5, 6, 7, 8])
    text = _digits(sheet, rng, length)
    if choice < 0.3:
        text = (_amount if choice < 0.17 else _date)(sheet, rng)
    if rng.random() < LETTERED_SHARE:
        text = "".join(each + "?" for each in text[:4])
    for extra, share in ("?", 0.15), ("?", 0.05), ("*", 0.2), ("-", 0.03), (".", 0.03):
        if rng.random() < share:
            place = rng.integers(len(text) + 1)
            text = text[:place] + extra + text[place:]
    gaps = [APART, CROWDED, CROWDED, (-5, 9), (3, 30)][rng.integers(5)]
    writing = compose(text, sheet, rng, gaps, is_varied)
    if choice > 0.97:
        return struck_out(writing, rng)
    if choice > 0.95:
        return in_two_rows(writing, compose(_digits(sheet, rng, length), sheet, rng), rng)
    return writing
