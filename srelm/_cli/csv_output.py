"""The CSV that `predict` writes. Whatever a text holds, it stays one cell and is no formula."""

import re
from collections.abc import Collection, Iterable, Sequence

from srelm._encoding.cells import as_number
from srelm._format.outputs import Kind
from srelm._model.labels import portable_labels
from srelm._typing import Array

NOT_CSV = ".xlsx", ".xls", ".ods", ".parquet"
# Spreadsheets skip blank and invisible characters before a formula, and take full-width signs.
_FORMULA = r"[\s\x01-\x1f\u200b-\u200f\ufeff]*+[-=+@\uff0d\uff1d\uff0b\uff20]"
# All that some reader takes for the end of a cell or a row. Python 3.11's csv leaves \r unquoted.
_BREAK = re.compile(r'[,;"\t\n\r\v\f\x1c-\x1e\x85\u2028\u2029]')
_IS_FORMULA, _MAY_HOLD_FORMULA = re.compile(_FORMULA), re.compile(rf"\0{_FORMULA}")
_HEADER = re.compile(
    rb'(?P<ids>(?:(?:(?:"[^"]*+")++|[^",\n]*+),)*?)prediction(?:_1(?:,prediction_\d++)++)?'
    rb'(?:,probability_[^",\n]*+|,"probability_[^"]*+"(?:"[^"]*+")*+)*+(?:,confidence,accepted)?'
    rb"(?:,lower(?:_\d++)?,upper(?:_\d++)?)*+(?:,reason_\d,share_\d)*+\n"
)


def predictions_kind(features: Collection[str], ids: Collection[str]) -> Kind:
    """Recognise predictions by their header. A table with all the model's columns is data."""

    def recognises(head: bytes) -> bool:
        if not (match := _HEADER.match(head)):
            return False
        leading = set(match["ids"].decode(errors="replace").split(","))
        return not leading.issuperset(map(text_cell, features)) or set(features) <= set(ids)

    return Kind("a table of predictions", recognises, NOT_CSV)


def text_cell(text: str) -> str:
    """Put an apostrophe before what a spreadsheet would run, and quote what could be split."""
    if _IS_FORMULA.match(text.replace("\0", "")):
        is_number = (as_number(text), as_number(text, ",")) != (None, None)
        text = text if is_number or len(text.strip()) == 1 else f"'{text}"
    return '"' + text.replace('"', '""') + '"' if _BREAK.search(text) else text


def as_cells(column: Array) -> list[str]:
    if column.dtype.kind in "biuf":
        return list(map(str, column.tolist()))
    values = (portable_labels(column) if column.dtype.kind in "SM" else column).tolist()
    texts = ["" if value is None else str(value) for value in values]
    joined = "\0".join(["", *texts])  # Two searches spare a look at each cell.
    is_plain = not (_BREAK.search(joined) or _MAY_HOLD_FORMULA.search(joined))
    return texts if is_plain else list(map(text_cell, texts))


def as_shares(rows: Array) -> list[str]:
    """For each row of a matrix, its cells joined."""
    line = ",".join(["%.6g"] * rows.shape[1]) + " "
    return (line * len(rows) % tuple(rows.ravel().tolist())).split()


def as_lines(rows: Iterable[Sequence[str]]) -> bytes:
    lines = [",".join(row) or '""' for row in rows]  # Readers skip an empty line.
    # File names need not be UTF-8.
    return "\n".join([*lines, ""]).encode(errors="surrogateescape")
