"""Rows of cells from Parquet files and NumPy arrays, and what all kinds of table share."""

import glob
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from srelm._threads import spans
from srelm._typing import Array

# Enough for each column's work to be vectorised, in an array of any width.
MIN_ARRAY_BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of a table."""

    cells: Array  # (n_rows, n_columns)
    rows: Array  # (n_rows,) the number of each, as a spreadsheet would show it

    def take(self, which: Array | slice) -> "Block":
        return Block(self.cells[which], self.rows[which])


class Grid(Protocol):
    """A table whose cells have no meaning yet. It can be read any number of times."""

    header: list[str] | None
    width: int
    used_width: int  # without any last columns that are empty in the first rows

    def blocks(self, n_rows: int) -> Iterator[Block]: ...


def connect() -> Any:
    """A DuckDB that keeps to one thread, and never fetches an extension or draws a progress bar."""
    import duckdb

    settings = {"autoinstall_known_extensions": False, "autoload_known_extensions": False}
    connection = duckdb.connect(config={**settings, "threads": 1})
    connection.execute("SET enable_progress_bar = false").fetchall()
    return connection


class ParquetGrid:
    SOURCE = "read_parquet(?, hive_partitioning = false)"
    NUMERIC = ("DOUBLE", "FLOAT", "TINYINT", "SMALLINT", "INTEGER", "BIGINT")

    def __init__(self, path: Path) -> None:
        self._pattern = glob.escape(str(path.resolve()))
        (schema,) = self._fetch(f"DESCRIBE SELECT * FROM {self.SOURCE}", 2**20)
        places = [  # pandas stores an unnamed index as a last column, where the target would be.
            (place, name, kind)
            for place, (name, kind, *_) in enumerate(schema, 1)
            if not name.startswith("__index_level_")
        ]
        # What is not a number comes as text, and means what it would in a CSV file.
        self._selection = ", ".join(
            f"#{place}" + ("" if kind.removeprefix("U") in self.NUMERIC else "::VARCHAR")
            for place, _, kind in places
        )
        self.header: list[str] | None = [name for _, name, _ in places]
        self.width = self.used_width = len(places)

    def blocks(self, n_rows: int) -> Iterator[Block]:
        start = 1
        for rows in self._fetch(f"SELECT {self._selection} FROM {self.SOURCE}", n_rows):
            yield Block(np.array(rows, dtype=object), np.arange(start, start + len(rows)))
            start += len(rows)

    def _fetch(self, query: str, n_rows: int) -> Iterator[list[Any]]:
        import duckdb

        try:
            with connect() as connection:
                result = connection.execute(query, [self._pattern])
                while rows := result.fetchmany(n_rows):
                    yield rows
        except duckdb.Error as error:
            cause = str(error).splitlines()[0]
            raise ValueError(f"It is damaged, or is not a Parquet file ({cause}).") from None


class ArrayGrid:
    """A matrix or an array of records, with any labels as one more column."""

    def __init__(self, X: Array, y: Array | None) -> None:
        fields = X.dtype.names
        if X.ndim != (1 if fields else 2):
            raise ValueError(f"Its array has shape {X.shape}, but a table has rows and columns.")
        if y is not None and y.shape not in ((len(X),), (len(X), 1)):
            raise ValueError(f"It has {len(X):,} rows, but labels of shape {y.shape}.")
        kinds = {X.dtype[name].kind for name in fields} if fields else {X.dtype.kind}
        if not kinds <= set("biufUSM"):
            raise ValueError(f"It holds {X.dtype}, not real numbers, text or dates.")
        self._X, self._y = X, y
        self.has_labels = y is not None
        self.header = [*fields, *["y"] * self.has_labels] if fields else None
        self.width = self.used_width = (len(fields) if fields else X.shape[1]) + self.has_labels

    def blocks(self, n_rows: int) -> Iterator[Block]:
        for span in spans(len(self._X), max(n_rows, MIN_ARRAY_BLOCK_ROWS)):
            X = self._X[span]
            parts = [X[name] for name in X.dtype.names] if X.dtype.names else [X]
            parts += [] if self._y is None else [self._y[span]]
            parts = [part.astype(str) if part.dtype.kind in "SM" else part for part in parts]
            if not all(part.dtype.kind in "biuf" and _fits_a_float(part) for part in parts):
                parts = [part.astype(object) for part in parts]
            yield Block(np.column_stack(parts), np.arange(span.start, span.stop) + 1)


def _fits_a_float(numbers: Array) -> bool:
    """Whether stacking these beside floats would leave every value as it is."""
    return numbers.dtype.kind == "f" or bool(np.all(np.abs(numbers.astype(float)) < 2**53))
