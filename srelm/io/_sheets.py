"""Tables as people save them, with titles, totals and ragged rows: delimited text and workbooks.

The `csv` module splits the text. Arrow's and DuckDB's readers need rows of one width, and Arrow's
takes a quotation mark after a space for part of the cell.
"""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from srelm._model.cells import as_amount, as_text
from srelm._model.encoders import listing
from srelm._model.frames import typed_column
from srelm.io._grids import Block, Grid
from srelm.io._header import Row, find_header
from srelm.io._reading import Options, note

HEAD_ROWS = 100
MAX_LINE_LENGTH = 2**24
DELIMITERS = ",;\t|"
# What Excel writes. Left to choose among all code pages, the guess often garbles a few letters.
ENCODINGS = ["utf_8", "utf_16", "cp1252"]
SAMPLE_BYTES = 2**16
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class Sheet(Grid):
    """Finds the table among rows of cells, which a subclass gives."""

    def __init__(self, path: Path, options: Options) -> None:
        self._path, self._options = path, options
        self._skipped, self._first_row = set(options.skip_rows), options.header or 1

    def find_table(self, names: Sequence[str], presume: bool, words: Collection[object]) -> None:
        """`words` are a model's categories and classes. For the rest, see `find_header`."""
        self._words = {str(word).casefold() for word in words}
        head = [(n, list(map(as_text, row))) for n, row in islice(self._rows(), HEAD_ROWS)]
        if not head:
            raise ValueError("It has no rows.")
        if self._options.header is None:
            index = find_header(head, names, presume)
        else:
            index = 0 if self._options.header else None
        if index:
            note(f"{self._path}: the header is row {head[index][0]}; what is above it is left out.")
        head = head[index or 0 :]
        # Trailing separators add columns that are empty throughout.
        self.used_width = max(j for _, row in head for j, cell in enumerate(row, 1) if cell)
        self.width = Counter(len(row) for _, row in head).most_common()[0][0]
        if index is not None:
            (number, header), *body = head
            self.header, self._first_row = header[: self.used_width], number + 1
            self.width = len(self.header)
            if body and not "".join(body[0][1]).strip("- ") and set(body[0][1]) != {"-"}:
                self._leave_out(body[0][0], "a ruler or a row of units")

    def blocks(self, n_rows: int) -> Iterator[Block]:
        # Cells go straight into one list: rows that were kept would busy the garbage collector.
        cells: list[Any] = []
        numbers: list[int] = []
        width, rows = self.width, self._rows()
        last = next(rows, None)
        for following in rows:
            number, row = last  # type: ignore[misc]
            if len(numbers) == n_rows:
                yield self._block(cells, numbers)
                cells, numbers = [], []
            cells += row if len(row) == width else self._fit(number, row)
            numbers.append(number)
            last = following
        if last and numbers and self._is_total(last[1], cells):
            self._leave_out(last[0], "a total")
        elif last:
            cells += last[1] if len(last[1]) == width else self._fit(*last)
            numbers.append(last[0])
        if numbers:
            yield self._block(cells, numbers)

    def _block(self, cells: list[Any], numbers: list[int]) -> Block:
        return Block(list(typed_column(cells).reshape(-1, self.width).T), np.array(numbers))

    def _all_rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def _rows(self) -> Iterator[Row]:
        """Those that hold anything, and that have not been left out."""
        first, skipped = self._first_row, self._skipped
        for row in self._all_rows():
            if row[0] >= first and row[0] not in skipped:
                for cell in row[1]:
                    if type(cell) is not str or cell.strip():
                        yield row
                        break

    def _fit(self, number: int, row: list[Any]) -> list[Any]:
        """Bear with a trailing separator, but not with cells that may have shifted."""
        if len(row) > self.width and not any(map(as_text, row[self.width :])):
            return row[: self.width]
        split = f", when split at {self.delimiter!r}" if self.delimiter else ""
        raise ValueError(
            f"Row {number} ({listing(row, 4)}) has a width of {len(row)}, not {self.width}{split}. "
            f"Correct the row, or leave it out with --skip-row {number}. "
            f"If all rows are affected, give {'--delimiter or ' * bool(split)}--header."
        )

    def _is_total(self, row: list[Any], above: list[Any]) -> bool:
        place, word = next((j, as_text(cell)) for j, cell in enumerate(row) if as_text(cell))
        is_category = word.casefold() in self._words or word in above[place :: self.width]
        return bool(TOTAL.fullmatch(word)) and not is_category

    def _leave_out(self, number: int, what: str) -> None:
        note(f"{self._path}: row {number} looks like {what}, and is left out.")
        self._skipped.add(number)


class Workbook(Sheet):
    """The largest visible sheet, since the first is often a cover. Its cells have types."""

    def __init__(self, path: Path, options: Options) -> None:
        import python_calamine as calamine

        super().__init__(path, options)
        try:
            with path.open("rb") as file, calamine.CalamineWorkbook.from_filelike(file) as book:
                shown = calamine.SheetVisibleEnum.Visible
                names = [each.name for each in book.sheets_metadata if each.visible == shown]
                sheets = (sheet for sheet in map(book.get_sheet_by_name, names) if sheet.height)
                self._sheet = max(
                    sheets, key=lambda sheet: sheet.height * sheet.width, default=None
                )
        except calamine.CalamineError as error:
            raise ValueError(f"It is damaged, locked or not a workbook ({error}).") from None
        if self._sheet and len(names) > 1:
            note(f"{path}: of the sheets {listing(names, 6)}, only {self._sheet.name!r} is read.")

    def _all_rows(self) -> Iterator[Row]:
        for number, row in enumerate(self._sheet.iter_rows() if self._sheet else (), 1):
            # A workbook stores the id 7 as 7.0.
            yield number, [int(c) if type(c) is float and c.is_integer() else c for c in row]


class DelimitedText(Sheet):
    delimiter: str

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self._open: Any = gzip.open if path.suffix.lower() == ".gz" else open
        self._encoding, self._has_swallowed = options.encoding, False
        self.delimiter = options.delimiter or self._find_delimiter()
        if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
            raise ValueError(f"The delimiter must be one character, not {self.delimiter!r}.")

    def _lines(self) -> Iterator[str]:
        try:
            self._encoding = self._encoding or self._guess_encoding()
            with self._open(self._path, "rt", encoding=self._encoding) as file:
                line = file.readline(MAX_LINE_LENGTH).removeprefix("\N{BYTE ORDER MARK}")
                if "\0" in line:
                    raise UnicodeError("it holds zero bytes")
                while line:
                    if len(line) == MAX_LINE_LENGTH:
                        raise ValueError(f"A line is longer than {MAX_LINE_LENGTH:,} characters.")
                    yield line
                    line = file.readline(MAX_LINE_LENGTH)
        except UnicodeError:
            raise ValueError(
                f"It is not {self._encoding} text. Name its encoding, as in --encoding cp1250."
            ) from None
        except LookupError:
            raise ValueError(f"There is no text encoding named {self._encoding!r}.") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"It is cut off or damaged ({error}).") from None

    def _guess_encoding(self) -> str:
        """From the first piece that is not ASCII, which may lie anywhere."""
        with self._open(self._path, "rb") as file:
            while (sample := file.read(SAMPLE_BYTES)).isascii():
                if not sample:
                    return "utf-8"
            sample += b"" if b"\0" in sample else file.readline(MAX_LINE_LENGTH)
        from charset_normalizer import from_bytes

        # A table is no prose, so how messy it looks says little: the first that can read it wins.
        found = from_bytes(sample, cp_isolation=ENCODINGS, threshold=np.inf)
        name = min((match.encoding for match in found), key=ENCODINGS.index, default="utf_8")
        if name == "cp1252":
            note(f"{self._path}: it is read as {name}. If letters look wrong, give --encoding.")
        return name.replace("_", "-")

    def _all_rows(self) -> Iterator[Row]:
        reader = csv.reader(
            self._lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        number = n_extra_lines = 0
        try:
            for row in enumerate(reader, 1):
                if reader.line_num != (number := row[0]) + n_extra_lines:
                    n_extra_lines = reader.line_num - number
                    self._note_swallowed_rows(*row)
                yield row
        except csv.Error as error:
            raise ValueError(
                f"Row {number + 1} has a stray or unclosed quotation mark, or its cells are not "
                f"separated by {self.delimiter!r} ({error}). Correct it, or give --delimiter."
            ) from None

    def _note_swallowed_rows(self, number: int, cells: list[str]) -> None:
        most = max((cell.count(self.delimiter) for cell in cells if "\n" in cell), default=0)
        if most >= len(cells) - 1 and not self._has_swallowed:
            self._has_swallowed = True
            note(
                f"{self._path}: row {number} has a quoted cell whose lines look like rows. "
                "If its quotation mark is a stray one, remove it: those rows are lost."
            )

    def _find_delimiter(self) -> str:
        numbered = islice(enumerate(self._lines(), 1), self._first_row - 1, None)
        lines = (line for number, line in numbered if number not in self._skipped)
        head = list(islice(filter(str.strip, lines), HEAD_ROWS))
        scores = {delimiter: _score_split(head, delimiter) for delimiter in DELIMITERS}
        best, rival, *_ = sorted(scores, key=scores.__getitem__, reverse=True)
        if scores[best] == scores[rival] > (0, 0):
            raise ValueError(
                f"Its cells could be separated by {best!r} or by {rival!r}. "
                "Say which with --delimiter."
            )
        return best


def _score_split(lines: list[str], delimiter: str) -> tuple[int, float]:
    """How many lines split evenly, and the share of their cells that no other mark could split."""
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(csv.reader(lines, delimiter=delimiter, skipinitialspace=True))
    split = [row for row in rows if len(row) > 1]
    width, n_even = max(Counter(map(len, split)).items(), key=lambda n: n[1], default=(0, 0))
    cells = [cell.strip() for row in split if len(row) == width for cell in row[:HEAD_ROWS]]
    n_whole = sum(set(DELIMITERS).isdisjoint(c) or bool(as_amount(c, ",")) for c in cells)
    return n_even, n_whole / max(1, len(cells))
