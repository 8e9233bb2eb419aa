"""Tell a row of totals from a row of data, by its numbers."""

import math
import re
from collections.abc import Iterable
from typing import Any

import numpy as np

from srelm._encoding.cells import as_amount, as_text
from srelm._typing import Array

LABEL = re.compile(r"\b((sub)?totals?|sum)\b")
MAX_COLUMNS = 16  # Testing more columns would rarely change the verdict.
ROUNDING = 0.005  # by which a labelled total may miss the sum of cells that were rounded for show
MIN_TERMS = 5  # A row can be the sum of fewer by chance.


def is_total(row: list[Any], some: list[list[Any]], above: Iterable[list[Any]]) -> bool:
    """Whether a row's numbers are the sums of those `above`, of which `some` are at hand."""
    is_labelled = has_label(row)
    if not is_labelled and not _stands_out(row, some):  # This spares most tables a second pass.
        return False
    places = _number_places(row)
    sums, n_terms = np.zeros((2, len(places), 2))
    for other in above:
        terms = _numbers(other, places)
        sums, n_terms = sums + terms, n_terms + (terms != 0)
    tolerance, min_terms = (ROUNDING, 2) if is_labelled else (1e-6, MIN_TERMS)
    is_sum = np.isclose(_numbers(row, places), sums, tolerance, 0) & (n_terms >= min_terms)
    # The other numbers may be means or counts. Half will do, if the sums are too long for chance.
    lead = 2 * is_sum.any(axis=1).sum() - len(places)
    return bool(lead > 0 or (lead == 0 and (n_terms[is_sum] >= MIN_TERMS).any()))


def resembles_total(row: list[Any], some: list[list[Any]]) -> bool:
    """Whether a row has a total's label and size, as when rows were deleted after summing."""
    is_category = any(cell in other for cell in row if has_label([cell]) for other in some)
    return has_label(row) and not is_category and _stands_out(row, some)


def has_label(row: list[Any]) -> bool:
    for cell in row:  # Most cells are spared the search, which takes several times as long.
        if (
            type(cell) is str
            and ("total" in (text := cell.lower()) or "sum" in text)
            and LABEL.search(text)
        ):
            return True
    return False


def _stands_out(row: list[Any], some: list[list[Any]]) -> bool:
    """Whether half of a row's numbers are larger than any in their columns."""
    if not some or not (places := _number_places(row)):
        return False
    largest = np.abs([_numbers(other, places) for other in some]).max(axis=0)
    return 2 * (np.abs(_numbers(row, places)) > largest).any(axis=1).sum() >= len(places)


def _number_places(row: list[Any]) -> list[int]:
    return [j for j, cell in enumerate(row) if any(_readings(cell))][:MAX_COLUMNS]


def _numbers(row: list[Any], places: list[int]) -> Array:
    return np.array([_readings(row[j] if j < len(row) else "") for j in places]).reshape(-1, 2)


def _readings(cell: Any) -> list[float]:
    """The cell's value with a decimal point and with a decimal comma, or 0 where it has none."""
    values = [(as_amount(as_text(cell), mark) or [0.0])[0] for mark in ".,"]
    return [value if math.fabs(value) < 1e100 else 0.0 for value in values]
