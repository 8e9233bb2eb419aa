"""A table with named columns, read in blocks, and its encoding for a model."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np

from srelm._model.cells import Vocabulary, as_text
from srelm._model.encoders import CellError, Column, Notation, TableEncoder, listing, match_columns
from srelm._typing import Array
from srelm.io._columns import find_decimal_mark
from srelm.io._dataset import Dataset
from srelm.io._delimited import DelimitedGrid
from srelm.io._grids import ArrayGrid, Block, Grid
from srelm.io._labels import label_text, match_classes
from srelm.io._reading import Expectation, Options, note, progress

BLOCK_CELLS = 2**17
MIN_BLOCK_ROWS = 64


class Table:
    def __init__(
        self, path: Path, grid: Grid, options: Options, known: TableEncoder | None = None
    ) -> None:
        """`known` describes the file that a model was trained on."""
        self.path, self.grid, self.options = path, grid, options
        self.delimiter = grid.delimiter if isinstance(grid, DelimitedGrid) else None
        self.names = self._name_columns(known)
        self._places = {name: place for place, name in enumerate(self.names)}
        missing = (*(known.notation.missing if known else ()), *map(as_text, options.missing))
        date_format = options.date_format or (known.notation.date_format if known else None)
        self.notation = Notation(options.decimal, missing, date_format)
        is_alike = known and known.delimiter == self.delimiter
        self._presumed_decimal = known.notation.decimal if known and is_alike else None

    def find(self, names: Sequence[str]) -> list[str]:
        """The columns that the user means by these names."""
        if self.grid.header is None and self.names[0] == "column 1":
            names = [f"column {name}" if name.isdecimal() else name for name in names]
        return [match_columns([name], self.names)[0] for name in names]

    def other_than(self, names: Sequence[str]) -> list[str]:
        aside = set(names)
        return [name for name in self.names if name not in aside]

    def column(self, block: Block, name: str) -> Array:
        return block.cells[:, self._places[name]]

    def blocks(self, numeric: Sequence[str], n_features: int = 0) -> Iterator[Block]:
        """Read the rows. The first of the `numeric` columns to show a decimal mark settles it."""
        n_rows = max(MIN_BLOCK_ROWS, BLOCK_CELLS // max(self.grid.width, n_features // 8))
        block = None
        with progress(self.path, "rows") as bar:
            for block in self.grid.blocks(n_rows):
                if self.notation.decimal is None and block.cells.dtype == object:
                    columns = {name: self.column(block, name) for name in numeric}
                    with self.locating(block, advise=False):
                        mark = find_decimal_mark(columns, self._presumed_decimal, self.delimiter)
                    self.notation = replace(self.notation, decimal=mark)
                yield block
                bar.update(len(block.rows))
        if block is None:
            raise ValueError("It has no rows of data.")

    def labelled(self, block: Block, target: str, is_quantity: bool) -> tuple[Block, Array]:
        """The rows that have a target, and their targets as numbers or as text."""
        cells = self.column(block, target)
        if is_quantity:
            with self.locating(block):
                y = self.notation.numbers(target, cells)
            kept = ~np.isnan(y)
        else:
            y = np.array([label_text(cell) for cell in cells.tolist()], dtype=object)
            kept = ~np.isin(y, ["", *self.notation.missing])
        return (block, y) if kept.all() else (block.take(kept), y[kept])

    def note_unlabelled(self, target: str | None, n_rows: int) -> None:
        if n_rows:
            note(f"{self.path}: rows left out for having no {target!r}: {n_rows:,}.")

    def encode(self, block: Block, encoder: TableEncoder) -> Array:
        frame = {name: self.column(block, name) for name in encoder.names}
        with self.locating(block):
            return replace(encoder, notation=self.notation).encode(frame)

    def ids(self, block: Block) -> dict[str, Array]:
        return {name: self.column(block, name).copy() for name in self.find(self.options.ids)}

    @contextmanager
    def locating(self, block: Block, advise: bool = True, advice: str = "") -> Iterator[None]:
        """Turn a complaint about a cell into one about its place in the file."""
        try:
            yield
        except CellError as error:
            row = block.rows[error.index]
            message = f"Row {row}, column {error.column!r}: {error.complaint}"
            if advise and error.is_usual:
                message += (
                    " Nor are most of its values. For dates, give their form, as in --date-format "
                    f"%d/%m/%Y. Numbers must be saved with no unit or currency sign.{advice}"
                )
            elif advise:
                message += " Correct the cell, or name its text with --missing if it means no value"
                skip = f", or leave out a row of units or notes with --skip-row {row}"
                message += f"{skip if self.delimiter else ''}.{advice}"
            raise ValueError(message) from None

    def _name_columns(self, known: TableEncoder | None) -> list[str]:
        grid = self.grid
        if known and known.layout and (grid.header is None or not known.has_header):
            return self._name_by_position(known)
        grid.width = min(grid.width, grid.used_width)
        names = [as_text(name) for name in grid.header or [""] * grid.width]
        return [name or f"column {place}" for place, name in enumerate(names, 1)]

    def _name_by_position(self, known: TableEncoder) -> list[str]:
        if known.has_header and self.delimiter and self.options.header is None:
            raise ValueError(
                f"It has no header, so its columns cannot be matched to {listing(known.names)}. "
                "If they are in the order of the training file, give --header 0."
            )
        if not known.has_header and self.delimiter and self.grid.header:
            note(f"{self.path}: the model knows no column names, so it goes by their order.")
        others = [name for name in known.layout if name != known.target]
        layouts = [list(known.layout), others]
        if isinstance(self.grid, ArrayGrid) and self.grid.has_labels:
            layouts = [[*others, known.target or "y"]]
        narrowest, widest = sorted((self.grid.used_width, self.grid.width))
        layouts = [layout for layout in layouts if narrowest <= len(layout) <= widest]
        if not layouts:
            raise ValueError(
                f"It has {self.grid.width} columns, which are matched by their order. There must "
                f"be {len(known.layout)} as in the training file, or {len(others)} with no target."
            )
        if layouts[0][: len(layouts[-1])] != layouts[-1]:
            raise ValueError(
                f"Its last column is empty, so it is unclear whether it has the target, "
                f"{known.target!r}. Remove the trailing separators, or write NA for no value."
            )
        self.grid.width = len(layouts[0])
        return layouts[0]


def encode_for_model(
    table: Table, expected: Expectation, needs_labels: bool | None
) -> Iterator[Dataset]:
    """The table's rows as the model needs them. With None, labels come if there are any."""
    encoder = _rename(_encoder_for(table, expected, needs_labels), table)
    target = _find_target(table, encoder, needs_labels)
    is_quantity = expected.classes is None
    numeric = [column.name for column in encoder.columns if column.kind == "number"]
    numeric += [target] if target and is_quantity else []
    n_unlabelled = 0
    unseen: Counter[str] = Counter()
    empty = [column.name for column in encoder.columns if not column.categories]
    for block in table.blocks(numeric, encoder.n_features):
        y = None
        if target:
            n_unlabelled += len(block.rows)
            block, y = table.labelled(block, target, is_quantity)
            n_unlabelled -= len(block.rows)
            y = y if expected.classes is None else match_classes(y, expected.classes)
        X = table.encode(block, encoder)
        for column, features in zip(encoder.columns, encoder.split(X), strict=True):
            if column.categories:
                unseen[column.name] += len(X) - int(features.sum())
        empty = [n for n in empty if not any(map(table.notation.word, table.column(block, n)))]
        yield Dataset(X, y, expected.image_shape, expected.encoder, table.ids(block))
    for name, count in (+unseen).items():
        note(f"{table.path}: rows whose {name!r} was rare or absent in training: {count:,}.")
    if empty:
        note(f"{table.path}: these columns are empty, and get their medians: {listing(empty)}.")
    table.note_unlabelled(target, n_unlabelled)


def _encoder_for(table: Table, expected: Expectation, needs_labels: bool | None) -> TableEncoder:
    """The model's encoder or, for one that was fitted on bare numbers, an equivalent."""
    if isinstance(expected.encoder, TableEncoder):
        return expected.encoder
    options = table.options
    names = list(expected.feature_names or ())
    if not names:
        target = [options.target] if options.target else []
        names = table.other_than(table.find([*options.drop, *options.ids, *target]))
        has_labels = isinstance(table.grid, ArrayGrid) and table.grid.has_labels
        if not target and (needs_labels or has_labels):
            names = names[:-1]
    if len(names) != expected.n_features:
        raise ValueError(
            f"The model takes {expected.n_features} numbers in order, but {len(names)} columns "
            "are left for them. Set the others aside with --target and --drop."
        )
    columns = tuple(Column(name, "number") for name in names)
    others = table.other_than(match_columns(names, table.names))
    return TableEncoder(columns, others[-1] if others and needs_labels else None)


def _rename(encoder: TableEncoder, table: Table) -> TableEncoder:
    """The encoder, with its columns named as this table spells them."""
    names = match_columns(encoder.names, table.names)
    columns = (replace(old, name=name) for old, name in zip(encoder.columns, names, strict=True))
    target = None if encoder.target in names else encoder.target
    return replace(encoder, columns=tuple(columns), target=target)


def _find_target(table: Table, encoder: TableEncoder, needs_labels: bool | None) -> str | None:
    if needs_labels is False:
        return None
    if table.options.target:
        return table.find([table.options.target])[0]
    others = table.other_than(encoder.names)
    index = Vocabulary(others).find(encoder.target) if encoder.target else None
    if index is None and needs_labels:
        wanted = f"column {encoder.target!r}" if encoder.target else "column"
        raise ValueError(f"It has no {wanted} with the true answers. Name one with --target.")
    return None if index is None else others[index]
