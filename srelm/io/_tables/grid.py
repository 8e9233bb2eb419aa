"""What all kinds of table share, and the table that a NumPy array is."""

from collections.abc import Collection, Iterator
from dataclasses import dataclass

import numpy as np

from srelm._compute.threads import spans
from srelm._typing import Array

# Enough for each column's work to be vectorised, in a table of any width.
MIN_TYPED_BLOCK_ROWS = 1024


@dataclass(frozen=True, eq=False)
class Block:
    """Some rows of a table."""

    columns: list[Array]
    rows: Array  # the number of each, as a spreadsheet would show it

    def take(self, which: Array | slice) -> "Block":
        return Block([column[which] for column in self.columns], self.rows[which])


class Grid:
    """A table whose cells have no meaning yet. It can be read any number of times."""

    header: list[str] | None = None
    width: int
    used_width: int  # without any last columns that are empty in the first rows
    delimiter: str | None = None
    categorical: Collection[str] = ()  # the columns whose type says that they are
    has_labels = False  # whether the last column is known to be the target

    def blocks(self, n_rows: int) -> Iterator[Block]:
        raise NotImplementedError


class Arrays(Grid):
    """A matrix or an array of records, with any labels as one more column."""

    def __init__(self, X: Array, y: Array | None) -> None:
        fields = X.dtype.names
        if X.ndim != (1 if fields else 2):
            raise ValueError(f"Its array has shape {X.shape}, but a table has rows and columns.")
        if y is not None and y.shape not in ((len(X),), (len(X), 1)):
            raise ValueError(f"It has {len(X):,} rows, but labels of shape {y.shape}.")
        self._columns = [X[name] for name in fields] if fields else list(X.T)
        if any(cells.dtype.kind not in "biufUSMm" or cells.ndim > 1 for cells in self._columns):
            raise ValueError(f"It holds {X.dtype}, not real numbers, text or dates.")
        self._columns += [] if y is None else [y.ravel()]
        self.has_labels, self._n_rows = y is not None, len(X)
        self.header = [*fields, *["y"] * self.has_labels] if fields else None
        self.width = self.used_width = len(self._columns)

    def blocks(self, n_rows: int) -> Iterator[Block]:
        for span in spans(self._n_rows, max(n_rows, MIN_TYPED_BLOCK_ROWS)):
            parts = (np.asarray(cells[span]) for cells in self._columns)
            columns = [
                np.char.decode(part, errors="backslashreplace") if part.dtype.kind == "S" else part
                for part in parts
            ]
            yield Block(columns, np.arange(span.start, span.stop) + 1)
