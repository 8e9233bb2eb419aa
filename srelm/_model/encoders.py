"""How the rows of a table, or pictures, become a network's input.

These records are saved with a model. The command line, `Predictor` and loaded estimators all
encode through them, so a row means the same wherever it comes from.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import Any

import numpy as np

from srelm._model.cells import Vocabulary, as_days, as_number, as_text, is_date_format, is_missing
from srelm._typing import Array

KINDS = ("number", "date", "text")
MAX_CATEGORIES = 2_000
MAX_PICTURE_VALUES = 2**20


class CellError(ValueError):
    """A cell that does not suit its column. A reader of files adds the row's place in the file."""

    def __init__(self, column: str, index: int, complaint: str, is_usual: bool = False) -> None:
        super().__init__(column, index, complaint)
        self.column, self.index, self.complaint = column, index, complaint
        self.is_usual = is_usual  # whether most of the column's values are at fault too

    def __str__(self) -> str:
        return f"Column {self.column!r}, position {self.index}: {self.complaint}"


@dataclass(frozen=True)
class Notation:
    """How a table spells its values."""

    decimal: str | None = None  # None if no cell showed it
    missing: tuple[str, ...] = ()  # beyond the usual spellings
    date_format: str | None = None  # as for `strptime`, beside ISO 8601

    def __post_init__(self) -> None:
        _require(self.decimal in (None, ".", ","), "The decimal mark must be '.' or ','.")
        _require(_are_words(self.missing), "The spellings of a missing value must be text.")
        _require(
            self.date_format is None or is_date_format(self.date_format),
            f"A date format must be like '%d/%m/%Y' or '%b %d, %Y', not {self.date_format!r}. "
            "It needs a year, and its dates must not look like numbers.",
        )

    def word(self, cell: object) -> str:
        """The cell as text, which is empty if the value is missing."""
        text = as_text(cell)
        return "" if is_missing(text) or text in self.missing else text

    def numbers(self, name: str, cells: Array) -> Array:
        """A column as float64, with NaN where a value is missing."""
        decimal = self.decimal or "."
        values = _plain_numbers(cells, decimal)
        if values is None:
            parse = partial(as_number, decimal=decimal)
            values = self._parse(name, cells, parse, f"a number such as 1234{decimal}5")
        for text in self.missing:
            values[values == as_number(text, decimal)] = np.nan
        if (infinite := np.flatnonzero(np.isinf(values))).size:
            raise self._refusal(name, cells, int(infinite[0]), "a finite number")
        return values

    def days(self, name: str, cells: Array) -> Array:
        """A column of dates as days since 1970, with NaN where a value is missing."""
        form = self.date_format
        if cells.dtype.kind == "M":
            cells, form = cells.astype(str), None
        wanted = f"a date of the form {form}" if form else "a date such as 2024-01-31"
        return self._parse(name, cells, partial(as_days, date_format=form), wanted)

    def _parse(
        self, name: str, cells: Array, parse: Callable[[Any], float | None], wanted: str
    ) -> Array:
        column = cells.tolist()
        values = {cell: parse(cell) for cell in dict.fromkeys(column)}
        for cell, value in values.items():
            if value is None and self.word(cell):
                n_read = sum(value is not None for value in values.values())
                n_filled = sum(bool(self.word(other)) for other in values)
                is_usual = n_filled > max(2, 2 * n_read)
                raise self._refusal(name, cells, column.index(cell), wanted, is_usual)
        return np.array([values[cell] for cell in column], dtype=float)  # None becomes NaN.

    def _refusal(
        self, name: str, cells: Array, index: int, wanted: str, is_usual: bool = False
    ) -> CellError:
        complaint = f"{as_text(cells[index])[:60]!r} is not {wanted}."
        return CellError(name, index, complaint, is_usual)


@dataclass(frozen=True)
class Column:
    """One column of a table: a feature if numbers or dates, and one for each category if text."""

    name: str
    kind: str
    fill: float | None = None  # what a missing number or date becomes; with None it is refused
    categories: tuple[str, ...] = ()  # "" stands for a missing value

    def __post_init__(self) -> None:
        _require(isinstance(self.name, str), "A column's name must be text.")
        _require(self.kind in KINDS, f"A column's kind must be one of {KINDS}.")
        _require(self.fill is None or _is_finite(self.fill), "A column's fill must be a number.")
        _require(
            _are_words(self.categories)
            and bool(self.categories) == (self.kind == "text")
            and len(set(self.categories)) == len(self.categories) <= MAX_CATEGORIES,
            f"Text columns, and no others, have 1 to {MAX_CATEGORIES:,} distinct categories.",
        )

    @property
    def width(self) -> int:
        return len(self.categories) or 1

    def encode(self, cells: Array, notation: Notation, out: Array) -> None:
        """Write the features into `out`, which is zero and of shape (len(cells), width)."""
        if self.kind != "text":
            read = notation.numbers if self.kind == "number" else notation.days
            values = read(self.name, cells)
            if (gaps := np.flatnonzero(np.isnan(values))).size and self.fill is None:
                complaint = "the value is missing, and the model has none to put in its place."
                raise CellError(self.name, int(gaps[0]), complaint)
            values[gaps] = self.fill
            out[:, 0] = values
            return
        column = cells.tolist()
        found = {cell: self._vocabulary.find(notation.word(cell)) for cell in set(column)}
        known = {cell: -1 if code is None else code for cell, code in found.items()}
        codes = np.fromiter(map(known.__getitem__, column), int, len(column))
        out[codes >= 0, codes[codes >= 0]] = 1  # A rare or unseen category is none of these.

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.categories)


@dataclass(frozen=True)
class TableEncoder:
    """How the columns of a table become features."""

    columns: tuple[Column, ...]
    target: str | None = None
    notation: Notation = field(default_factory=Notation)
    # The training file's form, which settles what a later file leaves open.
    layout: tuple[str, ...] = ()  # all its columns, in order
    has_header: bool = True
    delimiter: str | None = None

    def __post_init__(self) -> None:
        names = [*self.names, self.target]
        _require(1 < len(names) == len(set(names)), "A table needs columns with distinct names.")
        _require(
            _are_words(self.layout)
            and isinstance(self.has_header, bool)
            and all(isinstance(text, str | None) for text in (self.target, self.delimiter)),
            "The target, the layout and the delimiter must be text.",
        )

    @property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @property
    def n_features(self) -> int:
        return sum(column.width for column in self.columns)

    @property
    def feature_names(self) -> list[str]:
        return [
            f"{column.name}={category}" if column.categories else column.name
            for column in self.columns
            for category in column.categories or ("",)
        ]

    def encode(self, frame: Any) -> Array:
        """The float64 features of a data frame, or of a mapping from names to columns."""
        is_arrow = hasattr(type(frame), "column_names")
        present = list(frame.column_names if is_arrow else getattr(frame, "columns", frame))
        cells = [np.asarray(frame[name]) for name in match_columns(self.names, present)]
        if any(column.ndim != 1 or len(column) != len(cells[0]) for column in cells):
            raise ValueError("The columns must be one-dimensional, and of one length.")
        X = np.zeros((len(cells[0]), self.n_features))
        for column, values, out in zip(self.columns, cells, self.split(X), strict=True):
            column.encode(values, self.notation, out)
        return X

    def split(self, X: Array) -> list[Array]:
        """Views of the features of each column."""
        return np.hsplit(X, np.cumsum([column.width for column in self.columns[:-1]], dtype=int))

    def to_record(self) -> dict[str, Any]:
        return {"table": _as_json(asdict(self))}


@dataclass(frozen=True)
class PictureEncoder:
    """The form that pictures are brought to."""

    image_shape: tuple[int, ...]  # (height, width) or (height, width, channels)
    digit: bool = False  # whether each is a scan of one digit, to be redrawn as MNIST's are
    white: float = 255.0  # the value of a white pixel
    on_black: bool = False  # whether the training images had black borders

    def __post_init__(self) -> None:
        shape = self.image_shape
        _require(
            isinstance(shape, tuple)
            and len(shape) in (2, 3)
            and all(type(size) is int and size > 0 for size in shape)
            and math.prod(shape) <= MAX_PICTURE_VALUES,
            f"An image must have two or three sizes, and at most {MAX_PICTURE_VALUES:,} values.",
        )
        _require(_is_finite(self.white) and self.white > 0, "White must be a positive number.")
        _require(type(self.digit) is type(self.on_black) is bool, "Flags must be true or false.")

    @property
    def n_features(self) -> int:
        return math.prod(self.image_shape)

    def encode(self, frame: Any) -> Array:
        """A data frame's rows, which are flattened images already."""
        return np.asarray(frame)

    def to_record(self) -> dict[str, Any]:
        return {"pictures": _as_json(asdict(self))}


Encoder = TableEncoder | PictureEncoder


def encoder_from_record(record: Any) -> Encoder:
    """Undo `to_record`, raising ValueError for anything that it could not have written."""
    try:
        ((kind, fields),) = record.items()
        fields = _with_tuples(fields)
        if kind == "pictures":
            return PictureEncoder(**fields)
        _require(kind == "table", f"There is no encoder of the kind {kind!r}.")
        fields["columns"] = tuple(Column(**_with_tuples(column)) for column in fields["columns"])
        fields["notation"] = Notation(**_with_tuples(fields["notation"]))
        return TableEncoder(**fields)
    except (AttributeError, KeyError, TypeError, OverflowError) as error:
        raise ValueError(f"The intake is malformed: {error!r}.") from error


def match_columns(wanted: Sequence[str], present: Sequence[Any]) -> list[Any]:
    """The name under which each wanted column is present, whatever its case and spaces."""
    vocabulary, rivals = Vocabulary(present), Vocabulary(wanted)
    matched, absent = [], []
    for position, name in enumerate(wanted):
        index = vocabulary.find(name)
        # Where "a" and "A" are both wanted, neither may stand in for the other.
        if index is None or rivals.find(present[index]) != position:
            absent.append(name)
        else:
            matched.append(present[index])
    if absent:
        raise ValueError(
            f"These columns are needed, but missing or repeated: {listing(absent)}. "
            f"The table has {listing(present)}."
        )
    return matched


def listing(words: Iterable[object], most: int = 20) -> str:
    """Quote some words for a message."""
    quoted = [repr(str(word)[:60]) for word in words]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def _plain_numbers(cells: Array, decimal: str) -> Array | None:
    """The column as float64 if Python's own `float` reads all of it rightly, which is quick."""
    if cells.dtype.kind in "biuf":
        return cells.astype(float)
    column = cells.tolist()
    with suppress(TypeError, ValueError, OverflowError):
        if not isinstance(next(iter(column), ""), str):
            is_typed = set(map(type, column)) <= {float, int, type(None)}
            return np.array(column, dtype=float) if is_typed else None
        text = "".join(column)
        if "_" not in text and (decimal == "." or "." not in text):  # It would read 1_2 as 12.
            return np.fromiter(map(float, column), float, len(column))
    return None


def _as_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _as_json(item) for key, item in value.items()}
    return [_as_json(item) for item in value] if isinstance(value, tuple) else value


def _with_tuples(fields: Any) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in fields.items()}


def _are_words(words: object) -> bool:
    return isinstance(words, tuple) and all(isinstance(word, str) for word in words)


def _is_finite(value: object) -> bool:
    return isinstance(value, int | float) and math.isfinite(value)


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)
