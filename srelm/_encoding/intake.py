"""How the rows of a table, pictures or a recording become a network's input.

An intake is saved with its model. The command line, `Predictor` and loaded estimators all
encode through it, so a row means the same wherever it comes from.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from srelm._core import table as core
from srelm._encoding.cells import Vocabulary
from srelm._encoding.columns import (
    EXTRAS,
    Column,
    Notation,
    are_words,
    is_finite,
    listing,
    require,
)
from srelm._encoding.frames import as_matrix, column_names, typed_columns
from srelm._typing import Array

MAX_PICTURE_VALUES = 2**20


@dataclass(frozen=True)
class TableIntake:
    """How the columns of a table become features: `read` to values, and `expand` from there."""

    columns: tuple[Column, ...]
    target: str | None = None  # None if it was learnt from a frame
    notation: Notation = field(default_factory=Notation)
    # The training file's form, which is assumed of a later file that does not show its own.
    layout: tuple[str, ...] = ()  # all its columns, in order
    has_header: bool = True
    delimiter: str | None = None

    def __post_init__(self) -> None:
        names = [*self.names, self.target]
        require(1 < len(names) == len(set(names)), "A table needs columns with distinct names.")
        require(
            are_words(self.layout)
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
        return sum(column.n_features for column in self.columns)

    @cached_property
    def is_numeric(self) -> bool:
        """Whether every column holds numbers or Booleans, so that an array could hold them all."""
        return all(column.kind in ("number", "boolean") for column in self.columns)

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

    @property
    def date_features(self) -> list[int]:
        """The places of the features that count days."""
        starts = np.cumsum([0, *(column.n_features for column in self.columns)])
        return [int(starts[j]) for j, column in enumerate(self.columns) if column.kind == "date"]

    @property
    def indicators(self) -> Array:
        """Whether each feature marks a category or a gap, and so is 0 or 1."""
        flags = []
        for column in self.columns:
            flags += [column.kind == "text"] * (column.n_features - len(column.extras))
            flags += [extra == "missing" for extra in column.extras]
        return np.array(flags)

    def importances(self, of_features: Array, names: Sequence[str]) -> Array:
        """Each named column's importance: the norm of its features', scaled so all sum to 1."""
        squares = dict.fromkeys([*names, *self.names], 0.0)
        for name, share in zip(self.feature_columns, of_features, strict=True):
            squares[name] += share**2
        roots = np.sqrt([squares[name] for name in names])
        return roots / (roots.sum() or 1)

    def withholding(self, is_read: Array) -> Self:
        """A copy that omits the name of each category whose feature no node reads."""
        masks = np.split(is_read, np.cumsum([column.n_features for column in self.columns])[:-1])
        pairs = zip(self.columns, masks, strict=True)
        return replace(self, columns=tuple(c.withholding(mask, self.notation) for c, mask in pairs))

    def encode(self, frame: Any) -> Array:
        """The float64 features of a data frame, or of a mapping from names to columns."""
        return self.expand(self.read(frame))

    def read(self, frame: Any) -> Array:
        names = match_columns(self.names, column_names(frame))
        return self.read_columns(typed_columns(frame, names))

    def as_features(self, frame: Any) -> Array | None:
        """The frame's own matrix, in its own dtype, if encoding would change no value."""
        if self._booleans is None:
            return None
        X = as_matrix(frame, match_columns(self.names, column_names(frame)))
        if X is None or (X.dtype.kind == "f" and not np.isfinite(X).all()):
            return None
        flags = X[:, self._booleans]
        return X if ((flags == 0) | (flags == 1)).all() else None

    @cached_property
    def has_numeric_layout(self) -> bool:
        """Whether an array of the frame's own columns can be told, by its width, from features."""
        return self.is_numeric and len(self.frame_columns) not in (0, self.n_features)

    def from_layout(self, X: Any) -> Any:
        """An array of the frame's columns as features. Anything else stays as it is."""
        if not self.has_numeric_layout or np.shape(X)[1:] != (len(self.layout),):
            return X
        matrix = X.toarray() if hasattr(X, "toarray") else np.asarray(X)
        return self.encode(dict(zip(self.layout, matrix.T, strict=True)))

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
        return {"table": _as_json(self)}

    def __reduce__(self) -> tuple[Any, ...]:
        return intake_from_record, (self.to_record(),)  # The compiled parts are made again.

    @cached_property
    def value_columns(self) -> list[Column]:
        """The column that each value comes from."""
        return [column for column in self.columns for _ in range(column.length or 1)]

    @property
    def extra_flags(self) -> Array:
        """For each value, its EXTRAS as bit flags. Those of a vector go with its last value."""
        flags = []
        for column in self.columns:
            flags += [0] * (column.length - 1) + [sum(EXTRAS[extra] for extra in column.extras)]
        return np.array(flags, np.int64)

    @cached_property
    def _booleans(self) -> Array | None:
        """The places of the Boolean columns, or None unless each column is its own feature."""
        if not self.is_numeric or self.n_features > len(self.columns) or self.notation.missing:
            return None
        return np.flatnonzero([column.kind == "boolean" for column in self.columns])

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
class PictureIntake:
    """The form that pictures are brought to."""

    image_shape: tuple[int, ...]  # (height, width) or (height, width, channels)
    digit: bool = False  # whether each is a scan of one digit, to be redrawn as MNIST's are
    white: float = 255.0  # the value of a white pixel
    on_black: bool = False  # whether the training images had black borders

    def __post_init__(self) -> None:
        shape = self.image_shape
        require(
            isinstance(shape, tuple)
            and len(shape) in (2, 3)
            and all(type(size) is int and size > 0 for size in shape)
            and math.prod(shape) <= MAX_PICTURE_VALUES,
            f"An image must have two or three sizes, and at most {MAX_PICTURE_VALUES:,} values.",
        )
        require(is_finite(self.white) and self.white > 0, "White must be a positive number.")
        require(type(self.digit) is type(self.on_black) is bool, "Flags must be true or false.")

    @property
    def n_features(self) -> int:
        return math.prod(self.image_shape)

    def withholding(self, is_read: Array) -> Self:
        return self  # Pixels have no names.

    def to_record(self) -> dict[str, Any]:
        return {"pictures": _as_json(self)}


@dataclass(frozen=True)
class SignalIntake:
    """How the rows of a table become signals.

    With a `step`, the table is a recording: a row for each sample, and a column for each channel.
    Without, each row is a whole signal, and may end in gaps.
    """

    table: TableIntake  # Its last column is the clock, if there is one.
    signal_shape: tuple[int, int]
    step: int | None = None  # samples from each window to the next
    breaks: tuple[str, ...] = ()  # columns at whose changes the recording breaks
    # The clock's usual step from one sample to the next, and the least step that is a break.
    clock: tuple[float, float] | None = None

    def __post_init__(self) -> None:
        counts = *self.signal_shape, self.step or 1
        require(
            len(counts) == 3 and all(type(n) is int and 0 < n < 2**31 for n in counts),
            "A signal's channels, length and step must be positive integers.",
        )
        require(are_words(self.breaks), "The columns that break a recording must be named.")
        require(
            self.clock is None or (len(self.clock) == 2 and all(map(is_finite, self.clock))),
            "A clock needs two steps.",
        )
        width = self.signal_shape[0] + bool(self.clock) if self.step else self.n_features
        require(len(self.table.value_columns) == width, "The columns do not match the signals.")

    @property
    def n_features(self) -> int:
        return math.prod(self.signal_shape)

    @property
    def channel_names(self) -> list[str]:
        return self.table.names[: self.signal_shape[0]] if self.step else []

    def withholding(self, is_read: Array) -> Self:
        return self  # Channels have no categories.

    def to_record(self) -> dict[str, Any]:
        return {"signals": _as_json(self)}


Intake = TableIntake | PictureIntake | SignalIntake


def intake_from_record(record: Any) -> Intake:
    """Undo `to_record`, raising ValueError for anything that it could not have written."""
    try:
        ((kind, given),) = record.items()
        given = _with_tuples(given)
        if kind == "pictures":
            return PictureIntake(**given)
        if kind == "signals":
            table = intake_from_record({"table": given.pop("table")})
            assert isinstance(table, TableIntake)
            return SignalIntake(table, **given)
        require(kind == "table", f"There is no intake of the kind {kind!r}.")
        given["columns"] = tuple(Column(**_with_tuples(column)) for column in given["columns"])
        given["notation"] = Notation(**_with_tuples(given["notation"]))
        return TableIntake(**given)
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


def _as_json(value: Any) -> Any:
    if is_dataclass(value):
        return {each.name: _as_json(getattr(value, each.name)) for each in fields(value)}
    return [_as_json(item) for item in value] if isinstance(value, tuple) else value


def _with_tuples(record: Any) -> dict[str, Any]:
    return {key: tuple(item) if isinstance(item, list) else item for key, item in record.items()}
