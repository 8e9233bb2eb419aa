"""How the cells of one column become values, under the notation of their table."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property, partial
from typing import Any

import numpy as np

from srelm._core import table as core
from srelm._encoding import cells
from srelm._encoding.cells import Vocabulary, as_text
from srelm._encoding.frames import as_objects, zone_of
from srelm._typing import Array

# Each kind of column, and the NumPy dtypes whose values are its own.
KINDS = {"number": "biuf", "boolean": "b", "date": "M", "time": "m", "vector": "", "text": ""}
# The features that may follow a column's value, in this order.
EXTRAS = {"hour": core.HOUR, "weekday": core.WEEKDAY, "month": core.MONTH, "missing": core.IS_GAP}
MAX_CATEGORIES = 2_000
MAX_VECTOR_LENGTH = 2**16
UNSEEN = -1.0  # the value of a category that has no feature
SEVERAL_ZONES = "several"  # the zone of a column whose times had no single one


class CellError(ValueError):
    """A cell that does not suit its column. A reader of files adds the row's place and `advice`."""

    def __init__(self, column: str, index: int, complaint: str, advice: str = "") -> None:
        super().__init__(column, index, complaint, advice)
        self.column, self.index, self.complaint, self.advice = self.args

    def __str__(self) -> str:
        return f"Column {self.column!r}, position {self.index}: {self.complaint}"


class Undecided(ValueError):
    """The rows so far do not show how to read a table. More rows might."""


class AmbiguousCell(CellError, Undecided):
    pass


@dataclass(frozen=True)
class Notation:
    """How a table spells its values."""

    decimal: str | None = None  # None if no cell showed it
    missing: tuple[str, ...] = ()  # beyond the usual spellings
    date_format: str | None = None  # as for `strptime`, in columns that have none of their own
    # Models of older formats set these, to read cells as they always did.
    has_ticks: bool = False  # A column of numbers takes a duration, as a count of its dtype's unit.
    has_raw_cells: bool = False  # Bytes match their repr, and no marker matches as float32.

    def __post_init__(self) -> None:
        require(self.decimal in (None, ".", ","), "The decimal mark must be '.' or ','.")
        require(are_words(self.missing), "The spellings of a missing value must be text.")
        require(
            type(self.has_ticks) is type(self.has_raw_cells) is bool, "Flags must be true or false."
        )
        _require_date_format(self.date_format)

    @property
    def mark(self) -> str:
        return self.decimal or "."

    @cached_property
    def missing_numbers(self) -> list[float]:
        """The markers that are numbers, and what each becomes when it is stored as float32."""
        found = (cells.as_number(text, self.mark) for text in self.missing)
        numbers = [number for number in found if number is not None]
        with np.errstate(over="ignore"):
            rounded = [] if self.has_raw_cells else map(np.float32, numbers)
            twins = [float(single) for single in rounded if float(str(single)) in numbers]
        return list(dict.fromkeys(numbers + twins))

    def word(self, cell: object) -> str:
        """The cell as text, which is empty if the value is missing."""
        text = as_text(cell)
        return "" if cells.is_missing(text) or text in self.missing else text


@dataclass(frozen=True)
class Column:
    """How a cell becomes a value, and that value features. docs/model-format.md has the rules."""

    name: str
    kind: str
    fill: float | None = None  # what a missing value becomes; with None it is refused
    # "" stands for a missing value, and None for a name that is withheld since no node reads it.
    categories: tuple[str | None, ...] = ()
    extras: tuple[str, ...] = ()
    unit: str = ""  # which a number's text may have
    date_format: str | None = None  # which a date's text may have, beside ISO 8601
    length: int = 0  # of a vector
    zone: str | None = "UTC"  # of a time that names none. With None, no time may name one.
    first_year: int = 1969  # of the hundred that a year of two digits can mean

    def __post_init__(self) -> None:
        require(are_words((self.name, self.unit)), "A column's name and unit must be text.")
        require(self.kind in KINDS, f"A column's kind must be one of {list(KINDS)}.")
        require(self.fill is None or is_finite(self.fill), "A column's fill must be a number.")
        require(
            type(self.categories) is tuple
            and are_words(named := tuple(word for word in self.categories if word is not None))
            and bool(self.categories) == (self.kind == "text")
            and len(set(named)) == len(named) <= len(self.categories) <= MAX_CATEGORIES,
            f"Text columns, and no others, have 1 to {MAX_CATEGORIES:,} distinct categories.",
        )
        allowed = {"date": EXTRAS, "text": ()}.get(self.kind, ["missing"])
        require(
            self.extras == tuple(extra for extra in allowed if extra in self.extras),
            f"The extras of a {self.kind} column may be {list(allowed) or 'none'}.",
        )
        require(
            type(self.length) is int
            and 0 <= self.length <= MAX_VECTOR_LENGTH
            and bool(self.length) == (self.kind == "vector"),
            f"Vectors, and no other columns, have a length, of at most {MAX_VECTOR_LENGTH:,}.",
        )
        _require_date_format(self.date_format)
        require(isinstance(self.zone, str | None), "A column's zone must be text.")
        require(
            type(self.first_year) is int and 0 < self.first_year < 10_000,
            "A column's first year must be from 1 to 9999.",
        )

    @property
    def n_features(self) -> int:
        return (len(self.categories) or self.length or 1) + len(self.extras)

    @property
    def feature_names(self) -> list[str]:
        name, missing = self.name, f"{self.name} is missing"
        own = [
            f"{name}[{place}]" if word is None else f"{name}={word}" if word else missing
            for place, word in enumerate(self.categories)
        ]
        own += [f"{name}[{place}]" for place in range(self.length)]
        extras = [missing if extra == "missing" else f"{extra} of {name}" for extra in self.extras]
        return (own or [name]) + extras

    def withholding(self, is_read: Array, notation: Notation) -> "Column":
        """A copy that omits the names of unread categories, where no result changes by that."""
        # Of two or three categories, a rule against one is a rule for the others, and names them.
        if not self.categories or is_read.all() or (len(is_read) <= 3 and is_read.any()):
            return self
        pairs = list(zip(self.categories, is_read, strict=True))
        bare = replace(self, categories=tuple(w if read or not w else None for w, read in pairs))
        # A name stays if it would otherwise be taken for another spelling of one that is read.
        kept = (None if w and bare.parse(notation, w) == UNSEEN else w for w in self.categories)
        return replace(self, categories=tuple(kept))

    def read(self, column: Array, notation: Notation, reader: core.Reader | None = None) -> Array:
        """The values of a typed column, of shape (n_rows, 1) or (n_rows, length)."""
        if column.dtype.kind == "m" and self.kind == "number" and notation.has_ticks:
            column = np.where(np.isnat(column), np.nan, column.astype(np.int64))
        if column.dtype.kind in KINDS[self.kind] and self._shares_clock(column):
            if column.dtype.kind in "Mm":
                ticks = column.astype(f"{column.dtype.kind}8[us]").astype(np.int64)
                values = np.where(np.isnat(column), np.nan, ticks / 1e6)
                values /= cells.SECONDS_IN_A_DAY if self.kind == "date" else 1
            else:
                values = column.astype(float)
                for number in notation.missing_numbers:
                    values[values == number] = np.nan
            if not (~np.isfinite(values) if self.fill is None else np.isinf(values)).any():
                return values[:, None]
        values = np.empty((len(column), self.length or 1))
        column = as_objects(column) if column.dtype.kind in "Mm" else column
        (reader or self.reader(notation)).read(column.tolist(), values)
        return values

    def _shares_clock(self, column: Array) -> bool:
        """Whether any timestamps can be taken as they are stored, with no change of zone."""
        if column.dtype.kind != "M":
            return True
        return self.zone is not None if zone_of(column) else self.zone in (None, "UTC")

    def reader(self, notation: Notation) -> core.Reader:
        parse, refusal = partial(self.parse, notation), partial(self._refusal, notation)
        mark = notation.mark if self.kind == "number" else ""
        return core.Reader(parse, refusal, mark, notation.missing_numbers, self.length)

    def parse(self, notation: Notation, cell: Any) -> Any:
        """One cell's value, or None if it has none. The compiled readers must agree with this."""
        if isinstance(cell, np.datetime64 | np.timedelta64):
            cell = as_objects(np.array([cell]))[0]
        if self.kind == "vector" and isinstance(cell, list | tuple | np.ndarray):
            with suppress(TypeError, ValueError, OverflowError):
                vector = np.array(cell, float)
                is_sound = np.isfinite(vector) | (np.isnan(vector) & (self.fill is not None))
                return vector if vector.shape == (self.length,) and is_sound.all() else None
        word = notation.word(cell)
        if self.kind == "text":
            if isinstance(cell, list | dict | np.ndarray):
                return None
            if isinstance(cell, str | bytes) and (text := as_text(cell)) not in notation.missing:
                word = text if text in self.categories else word  # NA may be a category.
            index = self._vocabulary.find(word)
            if index is None and notation.has_raw_cells and isinstance(cell, str | bytes):
                raw = cell if isinstance(cell, bytes) else cell.encode(errors="replace")
                index = self._vocabulary.find(repr(raw))
            return UNSEEN if index is None else float(index)
        value = self._parse_value(notation, cell, word) if word else math.nan
        if value is not None and math.isnan(value) and self.fill is not None:
            return np.full(self.length, value) if self.length else value
        return value if value is not None and math.isfinite(value) else None

    def moment(self, notation: Notation, cell: object) -> datetime | None:
        """The date and time in a cell, with a zone only if the cell has one."""
        return cells.as_moment(cell, self.date_format or notation.date_format, self.first_year)

    def _parse_value(self, notation: Notation, cell: Any, word: str) -> float | None:
        if self.kind == "date":
            moment = self.moment(notation, cell)
            if moment is None or (moment.tzinfo and self.zone is None):
                return None
            zone = moment.tzinfo or cells.find_zone(self.zone or "UTC")
            return None if zone is None else cells.days_of(moment.replace(tzinfo=zone))
        if self.kind == "time":
            return cells.as_seconds(cell)
        if self.kind == "boolean":
            return {0: 0.0, 1: 1.0}.get(cells.loosen(word))  # type: ignore[call-overload]
        if self.kind == "vector":
            return None
        if isinstance(cell, str | bytes):
            value, unit = cells.as_amount(word, notation.mark) or (None, "")
        else:
            value, unit = cells.as_number(bool(cell) if type(cell) is np.bool_ else cell), ""
        if unit not in ("", self.unit):  # mW is not MW.
            return None
        return math.nan if value in notation.missing_numbers else value

    def _refusal(self, notation: Notation, index: int, cell: object) -> CellError:
        if self.fill is None and self.kind != "text" and not notation.word(cell):
            complaint = "the value is missing, and the model has none to put in its place."
            return CellError(self.name, index, complaint, "Fill it in.")
        if self.kind == "date" and self.moment(notation, cell):
            advice = "Write its offset from UTC, as in 2024-01-31 13:45+09:00."
            if self.zone is None:
                cause = "has a time zone, and the times in training had none"
                advice = "Write the local time, with no zone."
            elif self.zone == SEVERAL_ZONES:
                cause = "has no time zone, and the times in training had several"
            else:
                cause = f"has no time zone, and training's, {self.zone}, is unknown to this system"
            return CellError(self.name, index, f"{as_text(cell)[:60]!r} {cause}.", advice)
        form = self.date_format or notation.date_format
        wanted = {
            "number": f"a number such as 1234{notation.mark}5 {self.unit}".strip(),
            "boolean": "true or false",
            "date": f"a date of the form {form}" if form else "a date such as 2024-01-31",
            "time": "a time such as 13:45:00",
            "vector": f"a list of {self.length:,} numbers",
            "text": "one category",
        }
        return CellError(self.name, index, f"{as_text(cell)[:60]!r} is not {wanted[self.kind]}.")

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.categories)


def listing(words: Iterable[object], most: int = 20) -> str:
    """Quote some words for a message."""
    quoted = [repr(str(word)[:60]) for word in words]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def are_words(words: object) -> bool:
    return isinstance(words, tuple) and all(isinstance(word, str) for word in words)


def is_finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _require_date_format(text: object) -> None:
    require(
        text is None or cells.is_date_format(text),
        f"A date format must be like '%d/%m/%Y' or '%b %d, %Y', not {text!r}. "
        "It needs a year, and its dates must not look like numbers.",
    )


def require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)
