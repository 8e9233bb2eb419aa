"""A column's values and ranges as a person would say them, in the column's own units."""

import math
from collections.abc import Sequence

import numpy as np

from srelm._encoding.cells import CURRENCY, SECONDS_IN_A_DAY
from srelm._encoding.columns import Column
from srelm._typing import Array

DAYS = "Monday Tuesday Wednesday Thursday Friday Saturday Sunday"
MONTHS = "January February March April May June July August September October November December"
PART_NAMES = {"weekday": dict(enumerate(DAYS.split())), "month": dict(enumerate(MONTHS.split(), 1))}
WHOLE_SLACK = 0.01  # A cut halfway between two values may be whole, but for its rounding.


def number_text(value: float, digits: int = 4) -> str:
    """With this many significant digits, or all of those before the point."""
    if not 1e-4 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    text = f"{value:,.{max(0, digits - 1 - math.floor(math.log10(abs(value))))}f}"
    text = text.rstrip("0").rstrip(".") if "." in text else text
    return text.replace(",", "") if abs(value) < 1e4 else text  # A year has no comma.


def value_text(column: Column, value: float, digits: int = 6) -> str:
    """Of a column that has one number for each row."""
    if column.kind == "boolean":
        return "true" if value > 0.5 else "false"
    if column.kind == "date":
        moment = str(np.datetime64(round(value * SECONDS_IN_A_DAY / 60), "m"))
        is_utc = column.zone not in (None, "UTC")
        return moment.replace("T", " ").removesuffix(" 00:00" * (not is_utc)) + " UTC" * is_utc
    if column.kind == "time":
        minutes, seconds = divmod(abs(round(value, 3)), 60)
        text = f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}".removesuffix(".000")
        return "-" * bool(value < 0) + text
    if column.unit == "%":
        return f"{number_text(100 * value, digits)}%"
    number = number_text(value, digits)
    return (
        column.unit + number
        if CURRENCY.fullmatch(column.unit)
        else f"{number} {column.unit}".strip()
    )


def cell_text(column: Column, features: Array) -> str:
    """What a row with these of the column's features has in it."""
    if column.kind == "text":
        word = column.categories[int(features.argmax())] if features.any() else None
        return "another value" if word is None else word or "missing"
    if "missing" in column.extras and features[-1]:
        return "missing"
    return "a list" if column.length else value_text(column, float(features[0]))


def categories_text(column: Column, wanted: Sequence[int], refused: Sequence[int]) -> str:
    """What follows "is", for a cell that must be in one category, or in none of some."""

    def either(places: Sequence[int]) -> str:
        *others, last = (column.categories[place] or "missing" for place in sorted(places))
        return f"{', '.join(others)} or {last}" if others else last

    left = sorted(set(range(len(column.categories))) - set(refused))
    if wanted or (
        0 < len(left) <= max(2, len(refused))
        and None not in map(column.categories.__getitem__, left)
    ):
        return either(wanted or left)
    return "given" if either(refused) == "missing" else f"anything but {either(refused)}"


def range_text(
    column: Column, part: str, low: float, high: float, is_whole: bool, digits: int
) -> str:
    """What follows "is", for low < value <= high. `part` is one of the column's extras, if any."""
    if part == "missing":
        return "missing" if low > -math.inf else "given"
    if column.kind == "boolean":
        return value_text(column, low > -math.inf)
    if names := PART_NAMES.get(part):
        inside = [name for number, name in names.items() if low < number <= high]
        return " to ".join(dict.fromkeys(inside[:1] + inside[-1:]))
    if part == "hour":
        column, is_whole = Column("", "number"), True
    is_whole &= column.kind in ("number", "date") and column.unit != "%"
    ends = (
        np.floor([low + 1 + WHOLE_SLACK, high + WHOLE_SLACK]) if is_whole else np.array([low, high])
    )
    first, last = (value_text(column, end, digits) if math.isfinite(end) else "" for end in ends)
    if first and last:
        return first if first == last and is_whole else f"from {first} to {last}"
    if column.kind == "date":
        return f"{first} or later" if first else f"{last} or earlier"
    return f"at most {last}" if last else f"at least {first}" if is_whole else f"over {first}"
