"""The typed columns of pandas, polars and Arrow frames. What NumPy cannot hold comes through Arrow.

A typed column is a NumPy vector of numbers, Booleans, datetime64, timedelta64 or Python objects.
Timestamps with a zone are in UTC, and name that zone in the metadata of their dtype.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import Any

import numpy as np

from srelm._encoding.cells import find_zone
from srelm._typing import Array

MAX_FIXED_LENGTH = 64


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


def as_matrix(frame: Any, names: list[Any]) -> Array | None:
    """These columns in one array, if all have a dtype of NumPy's for numbers or Booleans."""
    if hasattr(type(frame), "iloc"):  # pandas may hold the matrix already.
        part = frame if names == frame.columns.tolist() else frame.loc[:, names]
        dtypes = set(part.dtypes)
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
            return part.to_numpy(np.result_type(*dtypes))
    columns = [typed_column(frame[name]) for name in names]
    is_numeric = all(cells.dtype.kind in "biuf" and cells.ndim == 1 for cells in columns)
    return np.array(columns).T if is_numeric else None


def typed_columns(frame: Any, names: list[Any]) -> Iterator[Array]:
    """These columns. pandas takes long to hand out thousands of them one by one."""
    if hasattr(type(frame), "iloc") and len(names) > 64:
        dtype, *others = set(frame.dtypes)
        if not others and isinstance(dtype, np.dtype):
            return iter(frame.loc[:, names].to_numpy().T)
    return (typed_column(frame[name]) for name in names)


def typed_column(column: Any) -> Array:
    if isinstance(column, list | tuple):
        return np.fromiter(column, object, len(column))
    if isinstance(getattr(column, "dtype", None), np.dtype):
        return np.asarray(column)
    array = _to_arrow(column)
    return typed_column(list(column)) if array is None else _from_arrow(array)


def label_array(words: Sequence[str]) -> Array:
    """NumPy's own strings, unless one is long: each of those takes the room of the longest."""
    return np.array(words, object if max(map(len, words), default=0) > MAX_FIXED_LENGTH else str)


def zone_of(cells: Array) -> str | None:
    return cells.dtype.metadata.get("zone") if cells.dtype.metadata else None


def concatenate(pieces: Sequence[Array]) -> Array:
    """Of one column. A piece may have another type, as one that is all gaps often has."""
    kinds, zones = {piece.dtype.kind for piece in pieces}, set(map(zone_of, pieces))
    is_alike = (len(kinds) == 1 or kinds <= set("iuf")) and len(zones) == 1
    whole = np.concatenate([piece if is_alike else as_objects(piece) for piece in pieces])
    return _in_zone(whole, zones.pop()) if is_alike else whole


def as_objects(cells: Array) -> Array:
    """As Python's own values, with None for NaN. NumPy would make nanoseconds plain integers."""
    if cells.dtype.kind == "f":
        return np.where(np.isnan(cells), np.array(None), cells)
    is_fine = cells.dtype.kind in "Mm" and np.datetime_data(cells.dtype)[0] == "ns"
    objects = (cells.astype(f"{cells.dtype.kind}8[us]") if is_fine else cells).astype(object)
    if name := zone_of(cells):
        zone = find_zone(name) or UTC
        for index, moment in enumerate(objects):
            if isinstance(moment, datetime):
                objects[index] = moment = moment.replace(tzinfo=UTC)
                with suppress(OverflowError):  # The end of the year 9999 stays in UTC.
                    objects[index] = moment.astimezone(zone)
    return objects


def declared_categories(column: Any) -> list[Any] | None:
    """Those that a categorical column's type lists, or None for any other column."""
    dtype: Any = getattr(column, "dtype", None)
    if hasattr(dtype, "ordered"):
        return dtype.categories.tolist()
    array: Any = None if isinstance(dtype, np.dtype) else _to_arrow(column)
    return array.dictionary.to_pylist() if hasattr(array, "dictionary") else None


def _to_arrow(column: Any) -> Any:
    """One Arrow array, or None for the likes of pandas' periods, which are best read as objects."""
    import pyarrow as pa

    if str(getattr(column, "dtype", "")) == "Object":  # polars would hand over their addresses.
        return None
    try:
        array = column.to_arrow() if hasattr(type(column), "to_arrow") else column
        array = array if isinstance(array, pa.Array | pa.ChunkedArray) else pa.array(array)
    except (pa.ArrowException, TypeError, OverflowError):
        return None
    if "extension<pandas." in str(array.type):
        return None
    return array.combine_chunks() if isinstance(array, pa.ChunkedArray) else array


def _from_arrow(array: Any) -> Array:
    import pyarrow as pa
    from pyarrow import types

    kind = array.type
    if kind in (pa.binary(), pa.large_binary(), pa.binary_view()):
        with suppress(pa.ArrowInvalid):  # Some writers do not mark their text as UTF-8.
            array = array.cast(kind := pa.large_string())
    if kind in (pa.string(), pa.large_string()):  # Each distinct word is made only once.
        array = array.dictionary_encode()
        return _decoded(array, array.dictionary.to_pylist())
    if types.is_dictionary(kind):
        return _decoded(array, as_objects(_from_arrow(array.dictionary)).tolist())
    if types.is_time(kind):
        array = array.cast(pa.time64("us"), safe=False)
    # With a gap, integers would become floats, in which long ids are rounded.
    is_whole = (types.is_integer(kind) or types.is_boolean(kind)) and not array.null_count
    is_list = types.is_list(kind) or types.is_large_list(kind) or types.is_fixed_size_list(kind)
    is_time = types.is_temporal(kind) and not types.is_interval(kind)
    if is_whole or is_list or is_time or types.is_floating(kind):
        return _in_zone(array.to_numpy(zero_copy_only=False), getattr(kind, "tz", None))
    return typed_column(array.to_pylist())


def _decoded(array: Any, distinct: list[Any]) -> Array:
    codes = array.indices.cast("int64").fill_null(-1).to_numpy()
    return typed_column([*distinct, None]).take(codes)


def _in_zone(cells: Array, zone: str | None) -> Array:
    return cells.view(np.dtype(cells.dtype.str, metadata={"zone": zone})) if zone else cells
