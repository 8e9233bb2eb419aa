"""The layout file of a form: its blank, and each field's name, box and pattern."""

import tomllib
from itertools import combinations
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np

from srelm._encoding.columns import listing
from srelm._forms.fields.patterns import as_test
from srelm._forms.pages.boxes import Edges
from srelm._forms.pages.form import Form, Place
from srelm._notices import naming
from srelm.io._scans import read_scan

PDF_DPI = 200  # at which a blank that is a PDF is measured
MIN_BOX = 12  # pixels
MAX_ELONGATION, MAX_TALLNESS = 60, 2.5
QUOTING = "TOML needs plain spaces and quotes, / in a path, and quotes around any unusual name."
NOUNS: dict[type, str] = {str: "a file's name in quotes", dict: "a table", list: "a list"}


def read_layout(path: Path) -> tuple[Form, Path]:
    """The form, and the file of its blank."""
    with naming(path):
        try:
            layout = tomllib.loads(path.read_text("utf-8-sig"))
        except UnicodeError:
            raise ValueError("It is not in UTF-8, as TOML must be. Save it in that.") from None
        except tomllib.TOMLDecodeError as error:
            raise ValueError(f"{error}. {QUOTING}") from None
        _check_keys(layout, "It", {"blank": str, "fields": dict})
        if not (blank_name := layout["blank"]) or not blank_name.isprintable():  # as by "\b"
            raise ValueError(f"Its blank, {blank_name!r}, is no file's name. {QUOTING}")
        if not layout["fields"]:
            raise ValueError("It has no fields.")
    source = path.parent / blank_name
    pages = read_scan(source, lambda *_: PDF_DPI / 72)
    _, blank = next(pages)
    if next(pages, None):
        raise ValueError(f"{source} has several pages. A layout is of one: save that page alone.")
    with naming(path):
        places = {name: _place(name, each, blank.shape) for name, each in layout["fields"].items()}
        for (name, one), (other_name, other) in combinations(places.items(), 2):
            if _overlap(one.edges, other.edges) > 1 / 2:
                raise ValueError(f"The boxes of {name!r} and {other_name!r} lie on one another.")
        return Form(blank, places), source


def _overlap(one: Edges, other: Edges) -> float:
    """As a share of the smaller box."""
    starts, stops = np.array([one, other]).reshape(2, 2, 2).swapaxes(0, 1)
    shared = (stops.min(axis=0) - starts.max(axis=0)).clip(0).prod()
    return float(shared / (stops - starts).prod(axis=1).min())


def _place(name: str, field: Any, shape: tuple[int, ...]) -> Place:
    subject = f"The field {name!r}"
    _check_keys(field, subject, {"box": list}, optional="pattern")
    box = field["box"]
    if len(box) != 4 or not all(isinstance(edge, Real) for edge in box):
        raise ValueError(f"{subject} needs a box of four numbers: left, top, right and bottom.")
    left, top, right, bottom = box
    if not (0 <= left <= right - MIN_BOX and 0 <= top <= bottom - MIN_BOX):
        raise ValueError(
            f"{subject} has the box {box}. That must be left, top, right and bottom, in pixels "
            f"of the blank, and at least {MIN_BOX} wide and high."
        )
    if right > shape[1] or bottom > shape[0]:
        raise ValueError(f"{subject} is not inside the blank's {shape[1]} x {shape[0]} pixels.")
    if right - left > MAX_ELONGATION * (bottom - top):
        raise ValueError(f"{subject} is over {MAX_ELONGATION} times as wide as it is high.")
    if bottom - top > MAX_TALLNESS * (right - left):
        raise ValueError(
            f"{subject} is too tall for one row of writing. A box is left, top, right and bottom."
        )
    with naming(subject):
        return Place((left, top, right, bottom), as_test(field.get("pattern")))


def _check_keys(table: Any, subject: str, needed: dict[str, type], optional: str = "") -> None:
    for key, kind in needed.items():
        if not (isinstance(table, dict) and isinstance(table.get(key), kind)):
            raise ValueError(f"{subject} needs {key!r}, as {NOUNS[kind]}.")
    if unknown := table.keys() - {*needed, optional}:
        raise ValueError(f"{subject} has the unknown keys {listing(sorted(unknown), 5)}.")
