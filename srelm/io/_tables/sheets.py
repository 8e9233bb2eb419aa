"""Tables as people save them, with titles, totals and ragged rows, and delimited text.

The `csv` module splits the text. Arrow's and DuckDB's readers need rows of one width, and Arrow's
takes a quotation mark after a space for part of the cell.
"""

import csv
import gzip
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import filterfalse, islice, takewhile
from pathlib import Path
from typing import Any

import numpy as np

from srelm._encoding.cells import as_amount, as_text, is_missing
from srelm._encoding.columns import listing
from srelm._encoding.frames import typed_column
from srelm._notices import Remark, notify
from srelm.io._reading import Options
from srelm.io._tables.grid import Block, Grid
from srelm.io._tables.header import Row, find_header, is_value
from srelm.io._tables.totals import has_label, is_total, resembles_total

HEAD_ROWS = 100
MAX_LINE_LENGTH = 2**24
DELIMITERS = ",;\t|"
# What spreadsheets write. Among all that it knows, chardet often picks one of DOS or the Mac.
ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "gb18030", "big5hkscs"),
    *(f"cp{page}" for page in (874, 932, 949, *range(1250, 1259))),
]
RULER = re.compile(r"[-=+: ]*[-=]{3}[-=+: ]*")


class Sheet(Grid):
    """Finds the table among rows of cells, which a subclass gives."""

    def __init__(self, path: Path, options: Options) -> None:
        self._path, self._options = path, options
        self._skipped, self._first_row = set(options.skip_rows), options.header or 1

    def find_table(self, names: Sequence[str], presume: bool, is_training: bool) -> None:
        """See `find_header` for `names` and `presume`."""
        self._is_training = self._seeks_subtotals = is_training
        filled = (row for row in self._rows() if _is_filled(row[1]))
        head = [(n, list(map(as_text, row))) for n, row in islice(filled, HEAD_ROWS)]
        if not head:
            raise ValueError("It has no rows.")
        if self._options.header is None:
            index = find_header(head, names, presume)
        else:
            index = 0 if self._options.header else None
        if index:
            notify(Remark(f"{self._path}: the header is row {head[index][0]}, below a title."))
        head = head[index or 0 :]
        # Trailing separators add columns that are empty throughout.
        self.used_width = max(j for _, row in head for j, cell in enumerate(row, 1) if cell)
        self.width = Counter(len(row) for _, row in head).most_common()[0][0]
        if index is not None:
            (number, header), *head = head
            self.header, self._first_row = header[: self.used_width], number + 1
            self.width = len(self.header)
            if head and _is_ruler(head[0][1]):
                self._first_row = head.pop(0)[0] + 1
            if head and not is_training and not self._options.header:
                _check_units(*head[0], number)
        self._head = head

    def blocks(self, n_rows: int) -> Iterator[Block]:
        # Cells go straight into one list: rows that were kept would busy the garbage collector.
        cells: list[Any] = []
        numbers: list[int] = []
        width = self.width
        for number, row in self._body():
            cells += row if len(row) == width else self._fit(number, row)
            numbers.append(number)
            if len(numbers) == n_rows:
                yield self._block(cells, numbers)
                cells, numbers = [], []
        if numbers:
            yield self._block(cells, numbers)

    def _body(self) -> Iterator[Row]:
        """The rows of data, including rows of gaps, but without padding or a total at the end."""
        gaps = [""] * self.width
        last: Row | None = None  # the latest row that holds anything, which may prove a total
        before: list[int] = []  # the rows of gaps on each side of it
        after: list[int] = []
        n_marked = 0  # of those after it, up to the last that is more than an empty line
        has_gaps = False  # whether any lies between rows of data
        for row in self._without_subtotals() if self._seeks_subtotals else self._rows():
            if _is_filled(row[1]):
                if before:
                    yield from ((number, gaps) for number in before)
                if last:
                    yield last
                last = row
                if before or after:
                    before, after, n_marked, has_gaps = after, [], 0, True
            elif len(row[1]) > 1 or self.width == 1:
                after.append(row[0])
                n_marked = len(after) if row[1] else n_marked
        if last and self._is_total(*last):
            notify(Remark(f"{self._path}: row {last[0]} is a total, and is left out."))
            return
        yield from ((number, gaps) for number in before)
        yield from [last] if last else []
        # Editors pad a file with empty lines, and Excel with a run of rows of bare separators.
        if has_gaps or n_marked < 2 or self.width == 1 or not last:
            yield from ((number, gaps) for number in after[:n_marked])
        else:
            notify(Remark(f"{self._path}: the empty rows from {after[0]} on are left out."))

    def _without_subtotals(self) -> Iterator[Row]:
        """Find the rows labelled as totals that do sum earlier rows, and skip them from now on."""
        rows, behind = self._rows(), self._rows()
        for number, row in rows:
            if not has_label(row[:2]):
                yield number, row
            elif any(is_total(row, [], _above(number, each)) for each in (behind, self._rows())):
                notify(Remark(f"{self._path}: row {number} is a total, and is left out."))
                self._skipped.add(number)
            else:  # The label is data, then, and a later row that had it could be a sum by chance.
                yield number, row
                yield from rows
        self._seeks_subtotals = False

    def _block(self, cells: list[Any], numbers: list[int]) -> Block:
        return Block(list(typed_column(cells).reshape(-1, self.width).T), np.array(numbers))

    def _all_rows(self) -> Iterator[Row]:
        raise NotImplementedError

    def _rows(self) -> Iterator[Row]:
        """Those that have not been left out."""
        first, skipped = self._first_row, self._skipped
        return (row for row in self._all_rows() if row[0] >= first and row[0] not in skipped)

    def _fit(self, number: int, row: list[Any]) -> list[Any]:
        """Allow trailing separators, but refuse any other row of the wrong width."""
        if len(row) > self.width and not any(map(as_text, row[self.width :])):
            return row[: self.width]
        split = f", when split at {self.delimiter!r}" if self.delimiter else ""
        raise ValueError(
            f"Row {number} ({listing(row, 4)}) has a width of {len(row)}, not {self.width}{split}. "
            f"Correct the row, or leave it out with --skip-row {number}. "
            f"If all rows are affected, give {'--delimiter or ' * bool(split)}--header."
        )

    def _is_total(self, number: int, row: list[Any]) -> bool:
        some = [cells for n, cells in self._head if n < number]
        if is_total(row, some, _above(number, self._rows())):
            return True
        if self._is_training and resembles_total(row, some):
            raise ValueError(
                f"Row {number} ({listing(row, 4)}) looks like a total, but is not the sum of the "
                f"rows above. Leave it out with --skip-row {number}, or move it up if it is data."
            )
        return False


def _above(number: int, rows: Iterator[Row]) -> Iterator[list[Any]]:
    return (cells for _, cells in takewhile(lambda row: row[0] < number, rows))


def _is_filled(row: list[Any]) -> bool:
    for cell in row:  # noqa: SIM110, as `any` takes twice as long
        if type(cell) is not str or cell.strip():
            return True
    return False


def _check_units(number: int, row: list[str], header: int) -> None:
    """Refuse a first row of dashes and blanks, which could be units or missing values."""
    if number == header + 1 and set(row) == {"", "-"}:
        raise ValueError(
            f"Row {number} ({listing(row, 4)}) may be a row of units, or of gaps. "
            f"Leave it out with --skip-row {number}, or keep it with --header {header}."
        )


def _is_ruler(row: list[str]) -> bool:
    """Whether it underlines the header. One or two dashes in each cell are gaps."""
    return any(map(RULER.fullmatch, row)) and not "".join(row).strip("-=+: ")


class DelimitedText(Sheet):
    delimiter: str

    def __init__(self, path: Path, options: Options) -> None:
        super().__init__(path, options)
        self._open: Any = gzip.open if path.suffix.lower() == ".gz" else open
        self._encoding = options.encoding
        self.delimiter = options.delimiter or self._find_delimiter()
        if len(self.delimiter) != 1 or self.delimiter in '"\r\n':
            raise ValueError(f"The delimiter must be one character, not {self.delimiter!r}.")

    def _lines(self) -> Iterator[str]:
        try:
            self._encoding = self._encoding or self._detect_encoding()
            with self._open(self._path, "rt", encoding=self._encoding) as file:
                line = file.readline(MAX_LINE_LENGTH + 2).removeprefix("\N{BYTE ORDER MARK}")
                if "\0" in line:
                    raise UnicodeError("it holds zero bytes")
                while line:
                    if len(line) - line.endswith("\n") > MAX_LINE_LENGTH:
                        raise ValueError(
                            f"A line has more than {MAX_LINE_LENGTH:,} characters, which is the "
                            "limit. Save the table as Parquet."
                        )
                    yield line
                    line = file.readline(MAX_LINE_LENGTH + 2)
        except UnicodeError:
            raise ValueError(
                f"It is not {self._encoding} text. Name its encoding, as in --encoding cp1250."
            ) from None
        except LookupError:
            raise ValueError(f"There is no text encoding named {self._encoding!r}.") from None
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise ValueError(f"It is cut off or damaged ({error}).") from None

    def _detect_encoding(self) -> str:
        """From the first line, and the first that are not ASCII, which may lie anywhere."""
        import chardet

        with self._open(self._path, "rb") as file:
            lines = iter(lambda: file.readline(2**16), b"")
            sample = b"".join([*islice(lines, 1), *islice(filterfalse(bytes.isascii, lines), 99)])
        found = chardet.detect_all(sample, ignore_threshold=True, include_encodings=ENCODINGS)
        return max(found, key=_likelihood)["encoding"] or "utf-8"

    def _all_rows(self) -> Iterator[Row]:
        reader = csv.reader(
            self._lines(), delimiter=self.delimiter, skipinitialspace=True, strict=True
        )
        number = n_extra_lines = 0
        try:
            for row in enumerate(reader, 1):
                if reader.line_num != (number := row[0]) + n_extra_lines:
                    n_extra_lines = reader.line_num - number
                    self._check_quotes(*row)
                yield row
        except csv.Error as error:
            if "field limit" in str(error):
                n_lines = reader.line_num - number - n_extra_lines
                raise ValueError(
                    f"Row {number + 1} has a cell of more than {csv.field_size_limit():,} "
                    "characters, which is the limit."
                    + f" Its quotes enclose {n_lines:,} lines or more."
                    * (n_lines > 1)
                ) from None
            raise ValueError(
                f"Row {number + 1} has a stray or unclosed quotation mark, or its cells are not "
                f"separated by {self.delimiter!r} ({error}). Correct it, or give --delimiter."
            ) from None

    def _check_quotes(self, number: int, row: list[str]) -> None:
        """Refuse a row that two stray quotation marks have made out of several."""
        if number < self._first_row or number in self._skipped:
            return
        for place, cell in enumerate(row):
            if "\n" in cell and _holds_rows(row, place, self.delimiter):
                raise ValueError(
                    f"Row {number} has a quoted cell whose lines look like rows: {cell[:60]!r}. "
                    "Remove the stray quotation mark at its start. If it is one cell, save the "
                    "table as a workbook or as Parquet."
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


def _likelihood(guess: Mapping[str, Any]) -> float:
    """A pound sign or one accent shows no language, so favour the commonest code page."""
    confidence = guess["confidence"]
    return confidence + (min(confidence, 0.1) + 0.02) * (guess["encoding"] == "Windows-1252")


def _holds_rows(row: list[str], place: int, delimiter: str) -> bool:
    """Whether a cell's lines, without its quotes, would be rows like the one that it is in."""
    text = delimiter.join(cell if j == place else "" for j, cell in enumerate(row))
    lines = [line.split(delimiter) for line in text.split("\n") if line.strip()]
    if len(row) == 1:
        return len(lines) > 1 and all(is_value(line[0].strip()) for line in lines)
    even = [line for line in lines if len(line) == len(row)]
    if len(even) < 2 or 4 * len(even) < 3 * len(lines):
        return False
    numeric = [j for j, cell in enumerate(row) if j != place and is_value(cell.strip())]
    if cells := [cell for line in even for j in numeric if not is_missing(cell := line[j].strip())]:
        return 2 * sum(map(is_value, cells)) > len(cells)
    return f"{delimiter} " not in row[place]  # Prose has a space after each comma.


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
