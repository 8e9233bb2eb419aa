"""Excel and OpenDocument workbooks, whose sheets are read as one table."""

import os
import pickle
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice
from pathlib import Path

from srelm._encoding.cells import loosen
from srelm._encoding.columns import listing
from srelm._encoding.intake import match_columns
from srelm._notices import Remark, notify
from srelm.io._reading import Options
from srelm.io._tables import calamine
from srelm.io._tables.calamine import MAX_CELLS, Merge, Rows, Sheets
from srelm.io._tables.grid import Block
from srelm.io._tables.header import Row
from srelm.io._tables.sheets import HEAD_ROWS, Sheet


class Workbook(Sheet):
    """The rows of each sheet that holds a table, in turn. Their numbers run on across sheets."""

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        sheets = {name: s for name, s in _read_sheets(path, options.sheet).items() if s[0]}
        if not sheets:
            raise ValueError("It has no rows.")
        tables = [name for name, (rows, _) in sheets.items() if _is_table(rows)] or list(sheets)
        if others := [name for name in sheets if name not in tables]:
            notify(
                Remark(
                    f"{path}: these sheets hold no table, and are left out: {listing(others, 6)}."
                )
            )
        self._sheets: dict[str, _Worksheet] = {}
        start = 0
        for name in tables:
            self._sheets[name] = _Worksheet(path, options, *sheets[name], start)
            start = self._sheets[name].stop

    def find_table(self, names: Sequence[str], presume: bool, is_training: bool) -> None:
        first, *others = self._sheets.values()
        try:
            for sheet in self._sheets.values():
                sheet.find_table(names, presume, is_training)
            self._orders = [_column_order(sheet, first) for sheet in others]
        except ValueError as error:
            if not others:
                raise
            raise ValueError(
                f"Its sheets {listing(self._sheets, 6)} are not one table. {error} "
                "Choose a sheet with --sheet."
            ) from None
        self.header, self.width, self.used_width = first.header, first.width, first.used_width
        if others:
            starts = (f"{name!r} from row {s.start + 1}" for name, s in self._sheets.items())
            notify(
                Remark(f"{self._path}: its sheets are counted as one table: {', '.join(starts)}.")
            )

    def blocks(self, n_rows: int) -> Iterator[Block]:
        first, *others = self._sheets.values()
        first.width = self.width
        yield from first.blocks(n_rows)
        for sheet, order in zip(others, self._orders, strict=True):
            sheet.width = self.width
            for block in sheet.blocks(n_rows):
                yield replace(block, columns=[block.columns[j] for j in order])


class _Worksheet(Sheet):
    """One sheet, whose rows are numbered from `start` + 1. Its cells have types."""

    def __init__(
        self, path: Path, options: Options, rows: Rows, merges: list[Merge], start: int
    ) -> None:
        super().__init__(path, options)
        self._first_row += start
        self._cells = rows
        self._left = min(next(j for j, c in enumerate(row) if c != "") for row in rows.values())
        self._merges = [
            (top, left, bottom, right, rows[top][left])
            for (top, left), (bottom, right) in merges
            if len(rows.get(top, ())) > left >= self._left
        ]
        self.start, self.stop = start, start + max(rows) + 1
        self._right = max(map(len, islice(rows.values(), HEAD_ROWS)))
        if (self.stop - start) * (self._right - self._left) > MAX_CELLS:
            raise ValueError(f"A sheet spans more than {MAX_CELLS:,} cells, which is the limit.")
        for top, left, bottom, _, value in self._merges:
            self._fill(top, left, bottom, left, value)

    def find_table(self, names: Sequence[str], presume: bool, is_training: bool) -> None:
        super().find_table(names, presume, is_training)
        # Not before now: a title that was copied across its columns would look like a header.
        for top, left, bottom, right, value in self._merges:
            self._fill(top, left, bottom, min(right, self._left + self.used_width - 1), value)

    def _fill(self, top: int, left: int, bottom: int, right: int, value: object) -> None:
        for index in range(top, min(bottom + 1, self.stop - self.start)):
            row = self._cells.setdefault(index, [])
            row += [""] * (right + 1 - len(row))
            row[left : right + 1] = [value] * (right + 1 - left)

    def _all_rows(self) -> Iterator[Row]:
        for index in range(min(self._cells), self.stop - self.start):
            row = self._cells.get(index, [])
            yield self.start + index + 1, (row + [""] * (self._right - len(row)))[self._left :]


def _read_sheets(path: Path, wanted: str | None) -> Sheets:
    command = [sys.executable, "-P", calamine.__file__, str(path)]
    command += [] if wanted is None else [wanted]
    settings = {"PYTHONPATH": os.pathsep.join(map(str, sys.path)), "RUST_BACKTRACE": "0"}
    run = subprocess.run(command, input=b"", capture_output=True, env=os.environ | settings)
    if run.returncode:
        cause = run.stderr.decode(errors="replace").strip()
        if cause and "memory" not in cause.lower():  # A process that runs out may be killed.
            raise ValueError(f"It could not be read as a workbook ({cause.splitlines()[-1]}).")
        raise ValueError(
            "A sheet spans more cells than fit in memory, counting the empty ones. Delete any "
            "cells far from the table, choose a sheet with --sheet, or save the table as CSV."
        )
    if isinstance(answer := pickle.loads(run.stdout), str):
        raise ValueError(answer)
    return answer


def _is_table(rows: Rows) -> bool:
    """Whether a sheet is more than a cover or notes, by the cells that are filled."""
    filled = [[cell for cell in row if cell != ""] for row in islice(rows.values(), HEAD_ROWS)]
    n_numbers = sum(type(cell) in (int, float) for row in filled for cell in row)
    return n_numbers > 1 or sum(len(row) > 1 for row in filled) > 1


def _column_order(sheet: Sheet, first: Sheet) -> list[int]:
    """Where a sheet has each column of the first."""
    if sheet.used_width != first.used_width or (sheet.header is None) != (first.header is None):
        raise ValueError("Their columns differ.")
    wanted, present = first.header or [], sheet.header or []
    if list(map(loosen, wanted)) == list(map(loosen, present)):
        return list(range(first.used_width))
    return [present.index(name) for name in match_columns(wanted, present, "Another sheet")]
