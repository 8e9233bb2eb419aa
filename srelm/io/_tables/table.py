"""A table with named columns, read in blocks, and its encoding for a model."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from srelm._data.expansion import expand
from srelm._encoding.cells import Vocabulary, as_text, is_missing
from srelm._encoding.columns import UNSEEN, CellError, Column, Notation, listing
from srelm._encoding.frames import as_objects
from srelm._encoding.intake import TableIntake, match_columns
from srelm._encoding.learning import adapt_column, learn_quantity
from srelm._encoding.notation import find_decimal_mark
from srelm._notices import notify
from srelm._typing import Array
from srelm.io._dataset import Dataset, join
from srelm.io._labels import label_texts, match_classes
from srelm.io._reading import Expectation, Options, progress
from srelm.io._tables.grid import Block, Grid
from srelm.io._tables.sheets import Sheet

BLOCK_CELLS = 2**15  # Their strings stay in the cache: 2**14 and 2**16 were both slower on `adult`.
MIN_BLOCK_ROWS = 256
MIN_EMPTY_ROWS = 20  # With this many rows, a column that is all gaps is refused.


class Table:
    def __init__(
        self, path: Path, grid: Grid, options: Options, known: TableIntake | None = None
    ) -> None:
        """`known` describes the file that a model was trained on."""
        self.path, self.grid, self.options = path, grid, options
        self.is_sheet = isinstance(grid, Sheet)
        self._quantity: Column | None = None
        self.names = self._name_columns(known)
        self._places = {name: place for place, name in enumerate(self.names)}
        trained = known.notation if known else Notation()
        self.notation = replace(
            trained,
            decimal=options.decimal,
            missing=(*trained.missing, *map(as_text, options.missing)),
            date_format=options.date_format or trained.date_format,
        )
        is_alike = known and known.delimiter == grid.delimiter
        self._presumed_decimal = trained.decimal if is_alike else None

    def find(self, names: Sequence[str]) -> list[str]:
        """The columns that the user means by these names."""
        if self.grid.header is None and self.names[0] == "column 1":
            names = [f"column {name}" if name.isdecimal() else name for name in names]
        return [match_columns([name], self.names)[0] for name in names]

    def other_than(self, names: Sequence[str]) -> list[str]:
        aside = set(names)
        return [name for name in self.names if name not in aside]

    def column(self, block: Block, name: str) -> Array:
        return block.columns[self._places[name]]

    def blocks(self, numeric: Sequence[str], n_features: int = 0) -> Iterator[Block]:
        """Read the rows. The first of the `numeric` columns to show a decimal mark settles it."""
        n_rows = max(MIN_BLOCK_ROWS, BLOCK_CELLS // max(self.grid.width, n_features // 8))
        block = None
        with progress(self.path, "rows") as bar:
            for block in self.grid.blocks(n_rows):
                if self.notation.decimal is None:
                    columns = {name: self.column(block, name) for name in numeric}
                    with self.locating(block):
                        mark = find_decimal_mark(
                            columns, self._presumed_decimal, self.grid.delimiter
                        )
                    self.notation = replace(self.notation, decimal=mark)
                yield block
                bar.update(len(block.rows))
        if block is None:
            raise ValueError("It has no rows of data.")

    def labelled(
        self, block: Block, target: str, is_quantity: bool, classes: Array | None = None
    ) -> tuple[Block, Array]:
        """The rows that have a target, and their targets as numbers or as text.

        Once the `classes` are known, a word such as NA that is none of them is a gap.
        """
        cells = self.column(block, target)
        if is_quantity:
            with self.locating(block):
                if not self._quantity and any(map(self.notation.word, cells)):
                    self._quantity = learn_quantity(target, cells, self.notation)
                y = (self._quantity or Column(target, "number", 0)).read(cells, self.notation)[:, 0]
            kept = ~np.isnan(y)
        else:
            y = label_texts(cells)
            gaps = {"", *self.notation.missing}
            if classes is not None and (doubtful := set(filter(is_missing, set(y))) - gaps):
                known = Vocabulary(classes.tolist())
                gaps |= {word for word in doubtful if known.find(word) is None}
            kept = np.array([word not in gaps for word in y], bool)
        return (block, y) if kept.all() else (block.take(kept), y[kept])

    def note_unlabelled(self, target: str | None, n_rows: int) -> None:
        if n_rows:
            notify(f"{self.path}: rows left out for having no {target!r}: {n_rows:,}.")

    def read(self, block: Block, intake: TableIntake) -> Array:
        with self.locating(block):
            return intake.read_columns(self.column(block, name) for name in intake.names)

    def ids(self, block: Block, more: Sequence[str] = ()) -> dict[str, Array]:
        names = [*self.find(self.options.ids), *more]
        return {name: as_objects(self.column(block, name)) for name in names}

    @contextmanager
    def locating(self, block: Block, is_learning: bool = False) -> Iterator[None]:
        """Turn a complaint about a cell into one about its place in the file."""
        try:
            yield
        except CellError as error:
            row, name = block.rows[error.index], repr(error.column)
            skip = f", or leave out a row of units or notes with --skip-row {row}" * self.is_sheet
            advice = error.advice or (
                f"Correct the cell, or name its text with --missing if it means no value{skip}. "
                "Dates may need a --date-format, and numbers need one unit throughout."
            )
            if is_learning:
                advice += (
                    f" To read categories, give --text {name}; to leave it out, --drop {name}."
                )
            raise ValueError(f"Row {row}, column {name}: {error.complaint} {advice}") from None

    def _name_columns(self, known: TableIntake | None) -> list[str]:
        grid = self.grid
        if known and known.layout and (grid.header is None or not known.has_header):
            return self._name_by_position(known)
        grid.width = min(grid.width, grid.used_width)
        names = [as_text(name) for name in grid.header or [""] * grid.width]
        return [name or f"column {place}" for place, name in enumerate(names, 1)]

    def _name_by_position(self, known: TableIntake) -> list[str]:
        if known.has_header and self.is_sheet and self.options.header is None:
            raise ValueError(
                f"It has no header, so its columns cannot be matched to {listing(known.names)}. "
                "If they are in the order of the training file, give --header 0."
            )
        if not known.has_header and self.is_sheet and self.grid.header:
            notify(f"{self.path}: the model knows no column names, so it goes by their order.")
        others = [name for name in known.layout if name != known.target]
        layouts = [list(known.layout), others]
        if self.grid.has_labels:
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
    """The table's rows as the model needs them.

    If `needs_labels` is None, as for `read_table`, they come in one batch with any labels.
    """
    intake = _intake_for(table, expected, needs_labels)
    parts = (part.data for part in read_values(table, intake, expected, needs_labels))
    for part in [join(parts)] if needs_labels is None else parts:
        yield replace(part, X=expand(intake, part.X))


class Values(NamedTuple):
    data: Dataset  # with values in place of features
    rows: Array  # in the file
    places: Array  # among the table's rows of data, which include those with no label


def read_values(
    table: Table,
    intake: TableIntake,
    expected: Expectation,
    needs_labels: bool | None,
    more_ids: Sequence[str] = (),
) -> Iterator[Values]:
    """Each block of the table."""
    names = match_columns(intake.names, table.names)  # as this table spells them
    target = _find_target(table, intake, names, needs_labels)
    is_quantity = expected.classes is None
    columns = [replace(old, name=name) for old, name in zip(intake.columns, names, strict=True)]
    if table.options.date_format:
        columns = [replace(column, date_format=None) for column in columns]
    numeric = [column.name for column in columns if column.kind == "number"]
    numeric += [target] if target and is_quantity else []
    n_unlabelled, n_unseen, n_filled = 0, *np.zeros((2, len(intake.value_columns)), int)
    n_rows = 0
    # Where names are withheld, an unknown word may well be one of them.
    is_text = np.array(
        [c.kind == "text" and None not in c.categories for c in intake.value_columns]
    )
    for index, block in enumerate(table.blocks(numeric, intake.n_features)):
        if not index:
            with table.locating(block):
                columns = [
                    adapt_column(table.path, c, table.column(block, c.name), table.notation)
                    for c in columns
                ]
        if not index or intake.notation != table.notation:
            intake = TableIntake(tuple(columns), None, table.notation)
        y, every_row, first_place = None, block.rows, n_rows + n_unlabelled
        if target:
            n_unlabelled += len(block.rows)
            block, y = table.labelled(block, target, is_quantity, expected.classes)
            n_unlabelled -= len(block.rows)
            y = y if expected.classes is None else match_classes(y, expected.classes)
        values = table.read(block, intake)
        n_rows += len(values)
        n_unseen += is_text * (values == UNSEEN).sum(axis=0)
        n_filled += (~np.isnan(values)).sum(axis=0)
        ids, shape = table.ids(block, more_ids), expected.signal_shape
        data = Dataset(values, y, expected.image_shape, expected.intake, ids, shape)
        yield Values(data, block.rows, first_place + every_row.searchsorted(block.rows))
    names = [column.name for column in intake.value_columns]
    for name, count in zip(names, n_unseen, strict=True):
        if count:
            notify(f"{table.path}: rows whose {name!r} was rare or absent in training: {count:,}.")
    empty = {c.name: c for c, n in zip(intake.value_columns, n_filled, strict=True) if not n}
    empty = {} if expected.signal_shape else empty  # Short signals end in gaps.
    lost = [name for name, column in empty.items() if "missing" not in column.extras]
    if lost and n_rows >= MIN_EMPTY_ROWS:
        raise ValueError(
            f"These columns are empty in all {n_rows:,} rows, though they were filled in "
            f"training: {listing(lost)}. Fill them in, or train a model without them."
        )
    if empty and n_rows:
        notify(f"{table.path}: these columns are empty, and get their medians: {listing(empty)}.")
    table.note_unlabelled(target, n_unlabelled)


def _intake_for(table: Table, expected: Expectation, needs_labels: bool | None) -> TableIntake:
    """The model's intake or, for one that was fitted on bare numbers, an equivalent."""
    if isinstance(expected.intake, TableIntake):
        return expected.intake
    options = table.options
    names = list(expected.feature_names or ())
    if not names:
        target = [options.target] if options.target else []
        names = table.other_than(table.find([*options.drop, *options.ids, *target]))
        if not target and (needs_labels or table.grid.has_labels):
            names = names[:-1]
    if len(names) != expected.n_features:
        raise ValueError(
            f"The model takes {expected.n_features} numbers in order, but {len(names)} columns "
            "are left for them. Set the others aside with --target and --drop."
        )
    return TableIntake.of_numbers(names)


def _find_target(
    table: Table, intake: TableIntake, names: list[str], needs_labels: bool | None
) -> str | None:
    """A model that was fitted in Python does not know its target's name, and takes the last."""
    if needs_labels is False:
        return None
    if table.options.target:
        return table.find([table.options.target])[0]
    trained = intake.target
    others = table.other_than([*names, *(() if trained else intake.layout)])
    index = Vocabulary(others).find(trained) if trained else None
    if index is None and needs_labels and (trained or not others):
        wanted = f"column {trained!r}" if trained else "column"
        raise ValueError(f"It has no {wanted} with the true answers. Name one with --target.")
    return others[index] if index is not None else others[-1] if needs_labels else None
