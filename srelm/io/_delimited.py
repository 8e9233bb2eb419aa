"""Rows of cells from CSV and TSV files.

DuckDB's sniffer finds the delimiter, and the `csv` module splits the rows. DuckDB's own reader
either refuses the short rows of a title, or, told to pad them, silently drops all that follows an
unclosed quote.
"""

import csv
import glob
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from srelm._model.encoders import listing
from srelm.io._grids import Block, connect
from srelm.io._header import Row, find_header
from srelm.io._reading import Options, note

HEAD_ROWS = 100
MAX_LINE_LENGTH = 2**24
TOTAL = re.compile(r"(grand )?(totals?|sum):?", re.IGNORECASE)


class DelimitedGrid:
    def __init__(self, path: Path, options: Options, names: Sequence[str], presume: bool) -> None:
        """`names` and `presume` are what a model knows about the header: see `find_header`."""
        self._path, self._options = path, options
        self._skipped = set(options.skip_rows)
        self._first_row = options.header or 1
        self.delimiter = options.delimiter or self._sniff()
        if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
            raise ValueError(f"The delimiter must be one character, not {self.delimiter!r}.")
        head = list(islice(self._rows(), HEAD_ROWS))
        if not head:
            raise ValueError("It has no rows.")
        if options.header is None:
            index = find_header(head, names, presume)
        else:
            index = 0 if options.header else None
        if index:
            note(f"{path}: the header is row {head[index][0]}; what is above it is left out.")
        head = head[index or 0 :]
        self._check_delimiter(head)
        self.header = None if index is None else self._take_header(head)
        # Trailing separators add columns that are empty throughout.
        self.used_width = max(j for _, row in head for j, cell in enumerate(row, 1) if cell.strip())
        if self.header is None:
            self.width = Counter(len(row) for _, row in head).most_common()[0][0]
        else:
            self.header = self.header[: self.used_width]
            self.width = len(self.header)

    def blocks(self, n_rows: int) -> Iterator[Block]:
        width, rows = self.width, self._rows()
        batch = list(islice(rows, n_rows))
        while batch:
            following = list(islice(rows, n_rows))
            if not following and self._is_total(batch):
                self._leave_out(batch.pop()[0], "a total")
            cells = [row if len(row) == width else self._fit(number, row) for number, row in batch]
            if batch:
                yield Block(np.array(cells, dtype=object), np.array([row[0] for row in batch]))
            batch = following

    def _lines(self) -> Iterator[str]:
        opener = gzip.open if self._path.suffix.lower() == ".gz" else open
        encoding = self._options.encoding or "utf-8"
        try:
            with opener(self._path, "rt", encoding=encoding) as file:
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
                f"It is not {encoding} text. Name its encoding, as in --encoding cp1252 (Excel's "
                '"CSV" in Western Europe and the Americas) or --encoding utf-16 ("Unicode Text").'
            ) from None
        except LookupError:
            raise ValueError(f"There is no text encoding named {encoding!r}.") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"It is cut off or damaged ({error}).") from None

    def _rows(self) -> Iterator[Row]:
        """The rows that hold anything, and that have not been left out."""
        reader = csv.reader(
            self._lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        number = 0
        try:
            for number, cells in enumerate(reader, 1):
                if self._is_wanted(number) and "".join(cells).strip():
                    yield number, cells
        except csv.Error as error:
            raise ValueError(
                f"Row {number + 1} has a stray or unclosed quotation mark, or its cells are not "
                f"separated by {self.delimiter!r} ({error}). Correct it, or give --delimiter."
            ) from None

    def _is_wanted(self, number: int) -> bool:
        return number >= self._first_row and number not in self._skipped

    def _sniff(self) -> str:
        import duckdb

        wanted = (line for number, line in enumerate(self._lines(), 1) if self._is_wanted(number))
        # The sniffer would take a title's one cell for the width of the table.
        lines = filter(re.compile("[,;\t|]").search, islice(wanted, HEAD_ROWS))
        query = (
            "SELECT Delimiter FROM sniff_csv(?, all_varchar = true, ignore_errors = true, "
            f"comment = '', max_line_size = {MAX_LINE_LENGTH})"
        )
        with TemporaryDirectory() as folder, connect() as connection:
            sample = Path(folder, "sample.csv")
            sample.write_text("".join(islice(lines, 20)), "utf-8")
            try:
                return connection.execute(query, [glob.escape(str(sample))]).fetchall()[0][0]
            except duckdb.Error:
                raise ValueError("Its delimiter is unclear. Name it with --delimiter.") from None

    def _check_delimiter(self, head: list[Row]) -> None:
        """A row such as `1,5;2,5` splits evenly at either mark."""
        for rival in () if self._options.delimiter else ";\t,":
            if rival != self.delimiter and all(rival in "".join(cells) for _, cells in head):
                if rival == "," and len(head[0][1]) > 1:
                    continue  # Nobody puts semicolons or tabs in the place of decimal commas.
                raise ValueError(
                    f"Its cells could be separated by {self.delimiter!r} or by {rival!r}. "
                    "Say which with --delimiter."
                )

    def _take_header(self, head: list[Row]) -> list[str]:
        (number, header), *body = head
        self._first_row = number + 1
        if body and not "".join(body[0][1]).strip("- ") and set(body[0][1]) != {"-"}:
            self._leave_out(body[0][0], "a ruler or a row of units")
        return header

    def _fit(self, number: int, row: list[str]) -> list[str]:
        """Bear with a trailing separator, but not with cells that may have shifted."""
        if len(row) > self.width and not "".join(row[self.width :]).strip():
            return row[: self.width]
        raise ValueError(
            f"Row {number} ({listing(row, 4)}) has a width of {len(row)}, not {self.width}, when "
            f"split at {self.delimiter!r}. Correct the row, or leave it out with "
            f"--skip-row {number}. If all rows are affected, give --delimiter or --header."
        )

    def _is_total(self, batch: list[Row]) -> bool:
        *others, (number, last) = batch
        place, word = next((j, cell) for j, cell in enumerate(last) if cell.strip())
        is_unique = all(row[place : place + 1] != [word] for _, row in others)
        return bool(TOTAL.fullmatch(word.strip())) and is_unique and number > self._first_row

    def _leave_out(self, number: int, what: str) -> None:
        note(f"{self._path}: row {number} looks like {what}, and is left out.")
        self._skipped.add(number)
