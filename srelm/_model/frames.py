"""The typed columns of pandas, polars and Arrow frames, with none of those libraries imported.

A typed column is a NumPy vector of numbers, Booleans, datetime64, timedelta64 or Python objects.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from srelm._typing import Array


def is_frame(X: Any) -> bool:
    return hasattr(X, "columns")


def is_records(X: Any) -> bool:
    """Whether X is one mapping from names to cells, or a list of them."""
    first = X[0] if isinstance(X, list | tuple) and X else X
    # SciPy's DOK matrices are mappings too.
    return type(first) is dict or (isinstance(first, Mapping) and not hasattr(first, "tocsr"))


def column_names(frame: Any) -> list[Any]:
    is_arrow = hasattr(type(frame), "column_names")
    return list(frame.column_names if is_arrow else getattr(frame, "columns", frame))


def typed_column(column: Any) -> Array:
    if isinstance(column, list | tuple):
        return np.fromiter(column, object, len(column))
    if isinstance(getattr(column, "dtype", None), np.dtype):
        return np.asarray(column)
    if hasattr(column, "factorize"):  # One of pandas' own dtypes.
        if column.dtype.kind == "M":
            return column.to_numpy("datetime64[us]")  # in UTC
        if column.dtype.kind == "f":
            return column.to_numpy(float, na_value=np.nan)
        codes, distinct = column.factorize()
        return _decoded(codes, distinct.tolist())
    return _from_arrow(column.to_arrow() if hasattr(column, "to_arrow") else column)


def concatenate(pieces: Sequence[Array]) -> Array:
    """Of one column. A piece may have another type, as one that is all gaps often has."""
    kinds = {piece.dtype.kind for piece in pieces}
    is_alike = len(kinds) == 1 or kinds <= set("iuf")
    return np.concatenate([piece if is_alike else as_objects(piece) for piece in pieces])


def as_objects(cells: Array) -> Array:
    """As Python's own values, with None for NaN. NumPy would make nanoseconds plain integers."""
    if cells.dtype.kind == "f":
        return np.where(np.isnan(cells), np.array(None), cells)
    is_fine = cells.dtype.kind in "Mm" and np.datetime_data(cells.dtype)[0] == "ns"
    return (cells.astype(f"{cells.dtype.kind}8[us]") if is_fine else cells).astype(object)


def declared_categories(column: Any) -> list[Any] | None:
    """Those that a categorical column's type lists, or None for any other column."""
    if hasattr(getattr(column, "dtype", None), "ordered"):
        return column.dtype.categories.tolist()
    column = column.to_arrow() if hasattr(type(column), "to_arrow") else column
    if hasattr(getattr(column, "type", None), "index_type"):
        return _whole(column).dictionary.to_pylist()
    return None


def is_plain(frame: Any) -> bool:
    """Whether the frame is a matrix already: all numbers or Booleans, with no gap."""
    if hasattr(frame, "isna"):
        return all(dtype.kind in "biuf" for dtype in frame.dtypes) and not frame.isna().any(
            axis=None
        )
    columns = (typed_column(frame[name]) for name in column_names(frame))
    return all(cells.dtype.kind in "biuf" and not np.isnan(cells).any() for cells in columns)


def _from_arrow(column: Any) -> Array:
    from pyarrow import types

    column = _whole(column)
    if types.is_string(column.type) or types.is_large_string(column.type):
        column = column.dictionary_encode()  # Each distinct word is then made only once.
    if types.is_dictionary(column.type):
        codes = column.indices.cast("int64").fill_null(-1).to_numpy()
        return _decoded(codes, column.dictionary.to_pylist())
    if types.is_integer(column.type) and column.null_count:
        return typed_column(column.to_pylist())  # As floats, long ids would be rounded.
    return column.to_numpy(zero_copy_only=False)


def _whole(column: Any) -> Any:
    return column.combine_chunks() if hasattr(column, "combine_chunks") else column


def _decoded(codes: Array, distinct: list[Any]) -> Array:
    return typed_column([*distinct, None]).take(codes)  # A gap's code is -1.
