"""A script that pickles a workbook's cells to standard output. Its arguments: PATH [SHEET].

calamine allocates the whole rectangle that a sheet's cells span, and aborts its process if that
fails. So it gets a process of its own, which imports nothing from srelm and starts quickly. The
answer is a dict from each sheet's name to its rows and merged ranges, or else a complaint.
"""

import pickle
import sys
import zipfile
from collections import defaultdict
from io import BytesIO
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

MAX_CELLS = 100_000_000  # calamine's own limit
TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Rows = dict[int, list[Any]]  # by index, without empty rows and without the gaps that end a row
Merge = tuple[tuple[int, int], tuple[int, int]]  # the row and column of its first and last cells
Sheets = dict[str, tuple[Rows, list[Merge]]]


def read_sheets(path: str, wanted: str | None = None) -> Sheets | str:
    """The wanted sheet, or else all that are visible."""
    import python_calamine as calamine

    try:
        content = Path(path).read_bytes()
        try:  # By its content, since workbooks are often misnamed.
            book = calamine.CalamineWorkbook.from_filelike(BytesIO(content))
        except calamine.CalamineError:  # By its suffix, for an error that names the cause.
            book = calamine.CalamineWorkbook.from_path(path)
        visible = calamine.SheetVisibleEnum.Visible
        names = [each.name for each in book.sheets_metadata if each.visible == visible]
        if wanted is not None:
            key = wanted.strip().casefold()
            names = [name for name in book.sheet_names if name.strip().casefold() == key]
            if not names:
                return f"It has no sheet {wanted!r}, only {', '.join(map(repr, book.sheet_names))}."
        merges = _opendocument_merges(content)
        return {
            sheet.name: (_filled_rows(sheet), sheet.merged_cell_ranges or merges[sheet.name])
            for sheet in map(book.get_sheet_by_name, names)
        }
    except (calamine.CalamineError, zipfile.BadZipFile, ElementTree.ParseError) as error:
        if "Cell limit" in str(error):
            return (
                f"A sheet spans more than {MAX_CELLS:,} cells, which is the limit. "
                "Delete any cells far from the table, or save the table as CSV."
            )
        return f"It is damaged, locked or not a workbook ({error})."


def _filled_rows(sheet: Any) -> Rows:
    rows: Rows = {}
    # calamine starts at the first row, but at the first column that is in use.
    for index, row in enumerate(sheet.iter_rows() if sheet.height else ()):
        if row.count("") < len(row):
            while row and type(row[-1]) is str and not row[-1].strip():
                row.pop()
            if row:  # A workbook stores the id 7 as 7.0.
                cells = [int(c) if type(c) is float and c.is_integer() else c for c in row]
                rows[index] = [""] * sheet.start[1] + cells
    return rows


def _opendocument_merges(content: bytes) -> dict[str, list[Merge]]:
    """The merged ranges in each sheet of an .ods file, which calamine does not report."""
    merges: dict[str, list[Merge]] = defaultdict(list)
    if b"opendocument.spreadsheet" not in content[:128]:
        return merges
    name, row, column = "", 0, 0
    with zipfile.ZipFile(BytesIO(content)).open("content.xml") as file:
        for event, element in ElementTree.iterparse(file, ("start", "end")):
            tag = element.tag.removeprefix(TABLE)
            if event == "start":
                if tag == "table":
                    name, row = element.get(f"{TABLE}name"), 0
            elif tag == "table-row":
                row, column = row + _count(element, "rows-repeated"), 0
                element.clear()
            elif tag in ("table-cell", "covered-table-cell"):
                height, width = _count(element, "rows-spanned"), _count(element, "columns-spanned")
                if height * width > 1:
                    merges[name].append(((row, column), (row + height - 1, column + width - 1)))
                column += _count(element, "columns-repeated")
    return merges


def _count(element: ElementTree.Element, what: str) -> int:
    return int(element.get(f"{TABLE}number-{what}", 1))


if __name__ == "__main__":
    pickle.dump(read_sheets(*sys.argv[1:]), sys.stdout.buffer)
