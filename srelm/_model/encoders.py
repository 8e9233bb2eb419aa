"""How the rows of a table, or pictures, become a network's input.

These records are saved with a model. The command line, `Predictor` and loaded estimators all
encode through them, so a row means the same wherever it comes from.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from srelm._core import table as core
from srelm._model import cells
from srelm._model.cells import Vocabulary, as_text
from srelm._model.frames import as_objects, column_names, typed_column
from srelm._typing import Array

# Each kind of column, and the NumPy dtypes whose values are its own.
KINDS = {"number": "biuf", "boolean": "b", "date": "M", "time": "m", "vector": "", "text": ""}
# The features that may follow a column's value, in this order.
EXTRAS = {"hour": core.HOUR, "weekday": core.WEEKDAY, "month": core.MONTH, "missing": core.IS_GAP}
MAX_CATEGORIES = 2_000
MAX_VECTOR_LENGTH = 2**16
MAX_PICTURE_VALUES = 2**20
UNSEEN = -1.0  # the value of a category that has no feature


class CellError(ValueError):
    """A cell that does not suit its column. A reader of files adds the row's place and `advice`."""

    def __init__(self, column: str, index: int, complaint: str, advice: str = "") -> None:
        super().__init__(column, index, complaint, advice)
        self.column, self.index, self.complaint, self.advice = self.args

    def __str__(self) -> str:
        return f"Column {self.column!r}, position {self.index}: {self.complaint}"


@dataclass(frozen=True)
class Notation:
    """How a table spells its values."""

    decimal: str | None = None  # None if no cell showed it
    missing: tuple[str, ...] = ()  # beyond the usual spellings
    date_format: str | None = None  # as for `strptime`, in columns that have none of their own
    has_ticks: bool = False  # whether a duration may stand for a count of its type's unit

    def __post_init__(self) -> None:
        _require(self.decimal in (None, ".", ","), "The decimal mark must be '.' or ','.")
        _require(_are_words(self.missing), "The spellings of a missing value must be text.")
        _require(type(self.has_ticks) is bool, "Flags must be true or false.")
        _require_date_format(self.date_format)

    @property
    def mark(self) -> str:
        return self.decimal or "."

    @property
    def missing_numbers(self) -> list[float]:
        numbers = (cells.as_number(text, self.mark) for text in self.missing)
        return [number for number in numbers if number is not None]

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
    categories: tuple[str, ...] = ()  # "" stands for a missing value
    extras: tuple[str, ...] = ()
    unit: str = ""  # which a number's text may have
    date_format: str | None = None  # which a date's text may have, beside ISO 8601
    length: int = 0  # of a vector

    def __post_init__(self) -> None:
        _require(_are_words((self.name, self.unit)), "A column's name and unit must be text.")
        _require(self.kind in KINDS, f"A column's kind must be one of {listing(KINDS)}.")
        _require(self.fill is None or _is_finite(self.fill), "A column's fill must be a number.")
        _require(
            _are_words(self.categories)
            and bool(self.categories) == (self.kind == "text")
            and len(set(self.categories)) == len(self.categories) <= MAX_CATEGORIES,
            f"Text columns, and no others, have 1 to {MAX_CATEGORIES:,} distinct categories.",
        )
        allowed = {"date": EXTRAS, "text": ()}.get(self.kind, ["missing"])
        _require(
            self.extras == tuple(extra for extra in allowed if extra in self.extras),
            f"The extras of a {self.kind} column may be {listing(allowed) or 'none'}.",
        )
        _require(
            type(self.length) is int
            and 0 <= self.length <= MAX_VECTOR_LENGTH
            and bool(self.length) == (self.kind == "vector"),
            f"Vectors, and no other columns, have a length, of at most {MAX_VECTOR_LENGTH:,}.",
        )
        _require_date_format(self.date_format)

    @property
    def feature_names(self) -> list[str]:
        name, missing = self.name, f"{self.name} is missing"
        own = [f"{name}={word}" if word else missing for word in self.categories]
        own += [f"{name}[{place}]" for place in range(self.length)]
        extras = [missing if extra == "missing" else f"{extra} of {name}" for extra in self.extras]
        return (own or [name]) + extras

    def read(self, column: Array, notation: Notation, reader: core.Reader | None = None) -> Array:
        """The values of a typed column, of shape (n_rows, 1) or (n_rows, length)."""
        if column.dtype.kind == "m" and self.kind == "number" and notation.has_ticks:
            column = np.where(np.isnat(column), np.nan, column.astype(np.int64))
        if column.dtype.kind in KINDS[self.kind]:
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
            if isinstance(cell, str) and (text := as_text(cell)) not in notation.missing:
                word = text if text in self.categories else word  # NA may be a category.
            index = self._vocabulary.find(word)
            return UNSEEN if index is None else float(index)
        value = self._parse_value(notation, cell, word) if word else math.nan
        if value is not None and math.isnan(value) and self.fill is not None:
            return np.full(self.length, value) if self.length else value
        return value if value is not None and math.isfinite(value) else None

    def _parse_value(self, notation: Notation, cell: Any, word: str) -> float | None:
        if self.kind == "date":
            return cells.as_days(cell, self.date_format or notation.date_format)
        if self.kind == "time":
            return cells.as_seconds(cell)
        if self.kind == "boolean":
            return {0: 0.0, 1: 1.0}.get(cells.loosen(word))  # type: ignore[call-overload]
        if self.kind == "vector":
            return None
        if isinstance(cell, str):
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


@dataclass(frozen=True)
class TableEncoder:
    """How the columns of a table become features: `read` to values, and `expand` from there."""

    columns: tuple[Column, ...]
    target: str | None = None  # None if it was learnt from a frame
    notation: Notation = field(default_factory=Notation)
    # The training table's form, which settles what a later file leaves open.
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

    @classmethod
    def of_numbers(cls, names: Iterable[str]) -> Self:
        """For a model that was fitted on bare numbers."""
        return cls(tuple(Column(name, "number") for name in names))

    @cached_property
    def names(self) -> list[str]:
        return [column.name for column in self.columns]

    @cached_property
    def n_features(self) -> int:
        return sum((len(c.categories) or c.length or 1) + len(c.extras) for c in self.columns)

    @property
    def frame_columns(self) -> tuple[str, ...]:
        """All columns of the frame that it was learnt from, if it was."""
        return () if self.target else self.layout

    @property
    def feature_names(self) -> list[str]:
        return [name for column in self.columns for name in column.feature_names]

    @property
    def feature_columns(self) -> list[str]:
        """The name of the column that each feature comes from."""
        return [column.name for column in self.columns for _ in column.feature_names]

    def importances(self, of_features: Array, names: Sequence[str]) -> Array:
        """Of these columns: the root of the sum of their features' squares, scaled to sum to 1."""
        squares = dict.fromkeys([*names, *self.names], 0.0)
        for name, share in zip(self.feature_columns, of_features, strict=True):
            squares[name] += share**2
        roots = np.sqrt([squares[name] for name in names])
        return roots / (roots.sum() or 1)

    def encode(self, frame: Any) -> Array:
        """The float64 features of a data frame, or of a mapping from names to columns."""
        return self.expand(self.read(frame))

    def read(self, frame: Any) -> Array:
        names = match_columns(self.names, column_names(frame))
        return self.read_columns(typed_column(frame[name]) for name in names)

    def read_columns(self, typed: Iterable[Array]) -> Array:
        """A row of values for each row: one for each column, or for each place in a vector."""
        parts: list[Array] = []
        for column, reader, given in zip(self.columns, self._readers, typed, strict=True):
            if given.ndim != 1 or (parts and len(given) != parts[0].shape[1]):
                raise ValueError("The columns must be one-dimensional, and of one length.")
            parts.append(column.read(given, self.notation, reader).T)
        return np.concatenate(parts).T

    def read_records(self, records: Any) -> Array:
        """As `read`, of one mapping from names to cells or of a list of them."""
        records = records if isinstance(records, list | tuple) else (records,)
        values = np.empty((len(records), len(self.value_columns)))
        core.read_records(records, self._keys, self._readers, self._renamed, values)
        return values

    def expand(self, values: Array) -> Array:
        X = np.empty((len(values), self._expander.width))
        self._expander.expand(values, X)
        return X

    def to_record(self) -> dict[str, Any]:
        return {"table": _as_json(asdict(self))}

    def __reduce__(self) -> tuple[Any, ...]:
        return encoder_from_record, (self.to_record(),)  # The compiled parts are made again.

    @cached_property
    def value_columns(self) -> list[Column]:
        """The column that each value comes from."""
        return [column for column in self.columns for _ in range(column.length or 1)]

    @property
    def extra_flags(self) -> Array:
        """The sum of each value's EXTRAS. A vector's follow its last value."""
        flags = []
        for column in self.columns:
            flags += [0] * (column.length - 1) + [sum(EXTRAS[extra] for extra in column.extras)]
        return np.array(flags, np.int64)

    @cached_property
    def _keys(self) -> tuple[str, ...]:
        return tuple(self.names)

    @cached_property
    def _readers(self) -> tuple[core.Reader, ...]:
        return tuple(column.reader(self.notation) for column in self.columns)

    @cached_property
    def _expander(self) -> core.Expander:
        counts = [len(column.categories) for column in self.value_columns]
        fills = np.array([column.fill for column in self.value_columns], float)
        return core.Expander(np.array(counts, np.int64), fills, self.extra_flags)

    def _renamed(self, index: int, record: Any) -> dict[str, Any]:
        if not isinstance(record, Mapping):
            raise ValueError(f"Record {index} is a {type(record).__name__}, not a dict.")
        keys = match_columns(self.names, list(record), f"Record {index}")
        return {name: record[key] for name, key in zip(self.names, keys, strict=True)}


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


def match_columns(
    wanted: Sequence[str], present: Sequence[Any], holder: str = "The table"
) -> list[Any]:
    """The name under which each wanted column is present, whatever its case and spaces."""
    if len(distinct := set(present)) == len(present) and distinct.issuperset(wanted):
        return list(wanted)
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
            f"{holder} has {listing(present)}."
        )
    return matched


def listing(words: Iterable[object], most: int = 20) -> str:
    """Quote some words for a message."""
    quoted = [repr(str(word)[:60]) for word in words]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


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


def _require_date_format(text: object) -> None:
    _require(
        text is None or cells.is_date_format(text),
        f"A date format must be like '%d/%m/%Y' or '%b %d, %Y', not {text!r}. "
        "It needs a year, and its dates must not look like numbers.",
    )


def _require(condition: bool, message: str) -> None:
    if not condition:
        raise ValueError(message)
