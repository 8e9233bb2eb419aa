"""A frame of any library, copied into a form that can be kept, joined and pickled."""

from collections import Counter
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from srelm._encoding.columns import listing
from srelm._encoding.frames import column_names, concatenate, declared_categories, typed_columns
from srelm._encoding.intake import match_columns
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class Cells:
    """A copy of a frame, as typed columns. It can stand in for that frame."""

    columns: dict[Any, Array]
    declared: dict[Any, list[Any]]  # the categories that the columns' types list

    @classmethod
    def of(cls, frame: Any, rows: Array | None = None) -> Self:
        """Of these rows, or by default of all."""
        rows = np.arange(len(frame)) if rows is None else rows
        if isinstance(frame, cls):
            return frame.take(rows)
        names = column_names(frame)
        require_distinct(list(map(str, names)))
        columns = dict(
            zip(names, (cells[rows] for cells in typed_columns(frame, names)), strict=True)
        )
        found = ((n, declared_categories(frame[n])) for n in names if columns[n].dtype == object)
        return cls(columns, {name: words for name, words in found if words is not None})

    def __len__(self) -> int:
        return len(next(iter(self.columns.values()), ()))

    def __getitem__(self, name: Any) -> Array:
        return self.columns[name]

    def take(self, rows: Array) -> Self:
        return replace(self, columns={name: cells[rows] for name, cells in self.columns.items()})

    def followed_by(self, more: Self) -> Self:
        pairs = zip(
            self.columns, match_columns(list(self.columns), list(more.columns)), strict=True
        )
        return replace(self, columns={a: concatenate([self[a], more[b]]) for a, b in pairs})


def require_distinct(names: list[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"Several columns are named {listing(repeated)}. Rename them.")
