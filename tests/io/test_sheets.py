"""Which rows and sheets of delimited text and workbooks are read, and in what encoding."""

import sys
import zipfile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from srelm.io import read_table
from srelm.io._tables import calamine as _calamine
from srelm.io._tables import sheets as _sheets

pytestmark = pytest.mark.usefixtures("notices")

ROWS = [[f"p{i}", 1.5 * i, i * i, "ab"[i % 2]] for i in range(1, 9)]
HEADER = ["id", "x", "z", "y"]


@pytest.fixture
def write(tmp_path):
    def write(text, encoding="utf-8"):
        (path := tmp_path / "table.csv").write_bytes(text.encode(encoding))
        return path

    return write


@pytest.fixture
def save(tmp_path):
    def save(merged=(), **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
        book.save(path := tmp_path / "book.xlsx")
        return path

    return save


def as_csv(rows):
    return "".join(",".join(map(str, row)) + "\n" for row in rows)


@pytest.fixture
def trained(write):
    return read_table(write("x,z,y\n0,0,a\n5,5,b\n9,9,a\n"))


@pytest.mark.parametrize(
    ("body", "x"),
    [
        ("1,1\n,\n2,2\n", [1, 5, 2]),
        (',\n"",""\n-,-\n2,2\n', [5, 5, 5, 2]),
        ("1,1\n\n  \n2,2\n\n\n", [1, 2]),
        ("1,1\n,\n\n", [1, 5]),
        (",\n,\n", [5, 5]),
        ("1,1\n,\n2,2\n,\n,\n", [1, 5, 2, 5, 5]),
        ("1,1\n2,2\n,\n,\n,\n", [1, 2]),
    ],
)
def test_a_row_of_gaps_is_a_row_but_padding_is_not(write, trained, body, x):
    assert read_table(write("x,z\n" + body), like=trained).X[:, 0].tolist() == x


def test_gaps_in_one_column(write):
    trained = read_table(write("x,y\n0,a\n5,b\n9,a\n"))
    for body, x in [('\n1\n\n""\n2\n\n\n', [5, 1, 5, 5, 2]), ('1\n""\n""\n\n', [1, 5, 5])]:
        assert read_table(write("x\n" + body), like=trained).X[:, 0].tolist() == x


def test_an_empty_row_in_a_workbook(save, trained):
    path = save(new=[["x", "z"], [1, 1], [], [2, 2], [], [" "]])
    assert read_table(path, like=trained).X[:, 0].tolist() == [1, 5, 2]
    assert len(read_table(save(new=[[], [], [1, 1]]), like=trained, header=0).X) == 1


def test_dashes_under_the_header_are_not_guessed_at(write, trained):
    path = write("id,x,z\n,-,-\na,1,1\n")
    with pytest.raises(ValueError, match=r"units, or of gaps.*--skip-row 2.*--header 1"):
        read_table(path, like=trained)
    assert len(read_table(path, like=trained, header=1).X) == 2


@pytest.mark.parametrize("last", ["Total,3,4", "Total,,", "Sum,900,800", "Total,-54,7e9,"])
def test_a_last_row_is_no_total_by_its_name_alone(write, trained, last):
    text = as_csv(row[:3] for row in [HEADER, *ROWS]) + last
    assert read_table(write(text), like=trained, ids="id").ids["id"][-1] == last.split(",")[0]


@pytest.mark.parametrize(
    "last", ["Total,54,204,a", ",,,\nGrand total:,54.1,25.5,a\n,,,", "Summe,54,204,a", ",54,204,b"]
)
def test_a_total_is_known_by_its_sums(write, last):
    clean = read_table(write(as_csv([HEADER, *ROWS])), drop="id")
    data = read_table(write(as_csv([HEADER, *ROWS]) + last), drop="id")
    assert data.X.tolist() == clean.X.tolist()


def test_subtotals_are_not_learnt_from_but_have_their_lines(write):
    first, second = ["Subtotal", 9, 14, "a"], ["Subtotal", 45, 190, "a"]
    path = write(as_csv([HEADER, *ROWS[:3], first, *ROWS[3:], second, ["Total", 54, 204, "a"]]))
    data = read_table(path, drop="id")
    assert data.X.tolist() == [row[1:3] for row in ROWS]
    assert read_table(path, like=data).X[3].tolist() == [9, 14]


def test_total_may_be_a_category(write):
    rows = [["Total" if i % 3 == 2 else "BP", *row[1:]] for i, row in enumerate(ROWS * 3)]
    assert len(read_table(write(as_csv([HEADER, *rows]))).X) == len(rows)


def test_a_stale_total_is_not_learnt_from(write):
    with pytest.raises(ValueError, match=r"Row 10 .*not the sum.*--skip-row 10"):
        read_table(write(as_csv([HEADER, *ROWS, ["Total", 70, 300, "a"]])))


def test_data_above_the_header_is_no_title(write, trained):
    with pytest.raises(ValueError, match=r"Row 1 .*looks like data, but the header is row 3"):
        read_table(write("1,2\n3,4\nx,z\n5,6\n"), like=trained)
    assert len(read_table(write("Exported,2024-01-01\nx,z\n5,6\n"), like=trained).X) == 1


@pytest.mark.parametrize(
    "rows",
    [
        '"Al,1,1\nBo,1,1\n12",1,1\n',
        '",1,1\n",2,2\n',
        '"Al, 1, 1\n\nBo", 1, 1\n',
        'a,"1,1\nb,2",2\n',
    ],
)
def test_rows_between_stray_quotes_are_refused(write, trained, rows):
    with pytest.raises(ValueError, match="Row 3 has a quoted cell whose lines look like rows"):
        read_table(write("name,x,z\nok,1,1\n" + rows), like=trained)


@pytest.mark.parametrize("cell", ["Two\nlines", "Flat 2, Elm St, Leeds\nUK", "a,b,c\nd", "a\n"])
def test_a_cell_may_have_several_lines(write, trained, cell):
    data = read_table(write(f'name,x,z\n"{cell}",1,2\n'), like=trained, ids="name")
    assert (data.X.tolist(), data.ids["name"].tolist()) == ([[1, 2]], [cell])


def test_limits_are_named(write, monkeypatch):
    for quote in "", '"':
        with pytest.raises(ValueError, match=r"Row 3 .* 131,072 characters, which is the limit.$"):
            read_table(write(f"a;b\n1;x\n{quote}{'w' * 131_073}{quote};y\n"))
    monkeypatch.setattr(_sheets, "MAX_LINE_LENGTH", 8)
    assert len(read_table(write("a,b\n1,x\n123456,y\n")).X) == 2
    with pytest.raises(ValueError, match="more than 8 characters, which is the limit"):
        read_table(write("a,b\n1,x\n1234567,y\n"))


WESTERN = ["Málaga", "½", "°C ™", "Ørsta €", "£5 net", "Größe", "Hélène", "très bien", "µg/m³"]


@pytest.mark.parametrize(
    ("word", "encoding"),
    [
        *((word, encoding) for word in WESTERN for encoding in ("utf-8", "cp1252", "utf-16")),
        *(("отклонено", encoding) for encoding in ("cp1251", "utf-8-sig", "utf-16")),
        *[
            ("mężczyzna", "cp1250"),
            ("Θεσσαλονίκη", "cp1253"),
            ("北京的公司", "gbk"),
            ("서울", "cp949"),
        ],
        ("東京都の会社", "shift_jis"),
    ],
)
def test_an_encoding_is_found_far_down_the_file(write, word, encoding):
    text = "a,b\n" + "x,0\nx,1\n" * 99 + f"{word},1\nx,0\n" * 3
    assert word in read_table(write(text, encoding)).intake.columns[0].categories


def test_all_sheets_are_read(save):
    shuffled = [row[::-1] for row in [[name.upper() for name in HEADER], *ROWS[5:]]]
    notes = [["Notes"], *[[]] * 50, [*[None] * 20, "seen"]]
    path = save(notes=notes, May=[HEADER, *ROWS[:5]], empty=[], June=[["June"], *shuffled])
    data = read_table(path, ids="id")
    assert data.ids["id"].tolist() == [row[0] for row in ROWS]
    assert data.X.tolist() == [row[1:3] for row in ROWS]
    assert len(read_table(path, drop="id", sheet="june").X) == 3


@pytest.mark.parametrize("other", [["id", "x", "w", "y"], [*HEADER, "more"], ["id", "x"]])
def test_sheets_that_differ_need_a_name(save, trained, other):
    path = save(May=[HEADER, *ROWS], June=[other, (ROWS[0] * 2)[: len(other)]])
    for like in None, trained:
        with pytest.raises(ValueError, match=r"'May', 'June' are not one table.*--sheet"):
            read_table(path, like=like)
    assert len(read_table(path, sheet="May").X) == 8
    with pytest.raises(ValueError, match="no sheet 'July', only 'May', 'June'"):
        read_table(path, sheet="July")


def test_merged_cells(save):
    rows = [["Title"], ["x", "z", "y"], [1, 2, "a"], [None, 3, "b"], [4, None, "a"], [5, 6]]
    path = save(["B1:D1", "B3:B4", "B5:C5", "D5:D6"], data=[[None, *row] for row in rows])
    data = read_table(path)
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 2], [1, 3], [4, 4], [5, 6]], list("abaa"))


def test_a_multiindex_as_pandas_writes_it(tmp_path):
    frame = pd.DataFrame({"a": [7, 7, 8, 8], "b": [1, 2, 1, 2], "y": list("pqpq")})
    frame.set_index(["a", "b"]).to_excel(tmp_path / "a.xlsx")
    np.testing.assert_array_equal(read_table(tmp_path / "a.xlsx").X, frame[["a", "b"]])


def save_ods(path, *rows):
    """Each row is the XML of its cells, or a number of empty rows."""
    xml = "".join(
        f"<table:table-row>{row}</table:table-row>"
        if isinstance(row, str)
        else f'<table:table-row table:number-rows-repeated="{row}">{gap(1)}</table:table-row>'
        for row in rows
    )
    spaces = f'xmlns:office="office" xmlns:table="{_calamine.TABLE[1:-1]}"'
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("mimetype", "application/vnd.oasis.opendocument.spreadsheet")
        archive.writestr("META-INF/manifest.xml", "<manifest/>")
        table = f'<table:table table:name="data">{xml}</table:table>'
        archive.writestr("content.xml", f"<content {spaces}>{table}</content>")
    return path


def cell(value, height=1):
    span = f'table:number-rows-spanned="{height}"'
    return f'<table:table-cell office:value-type="float" office:value="{value}" {span}/>'


def gap(width):
    return f'<table:table-cell table:number-columns-repeated="{width}"/>'


def test_merged_cells_in_opendocument(tmp_path):
    rows = [cell(7, 2) + cell(0), "<table:covered-table-cell/>" + cell(1), cell(9) + cell(1)]
    path = save_ods(tmp_path / "a.ods", 3, *(gap(2) + row for row in rows))
    assert read_table(path, header=0).X.tolist() == [[7], [7], [9]]


def test_a_sheet_past_the_limit(tmp_path, save):
    ods = save_ods(tmp_path / "a.ods", cell(1), 9000, gap(16_000) + cell(1))
    for path in ods, save(data=[[1], *[[]] * 9000, {"XFD": 1}]):
        with pytest.raises(ValueError, match="more than 100,000,000 cells, which is the limit"):
            read_table(path)


@pytest.mark.skipif(sys.platform != "linux", reason="Other systems do not cap memory in this way.")
def test_a_far_cell_cannot_abort_the_interpreter(tmp_path, save, monkeypatch):
    capped = tmp_path / "capped.py"
    capped.write_text(
        "import resource, runpy\nresource.setrlimit(resource.RLIMIT_AS, (2**29, 2**29))\n"
        f"runpy.run_path({_calamine.__file__!r}, run_name='__main__')"
    )
    monkeypatch.setattr(_calamine, "__file__", str(capped))
    assert len(read_table(save(data=[HEADER, *ROWS])).X) == 8
    ods = save_ods(tmp_path / "a.ods", cell(1), 6000, gap(16_000) + cell(1))
    for path in ods, save(data=[HEADER, *ROWS, *[[]] * 6000, {"XFD": " "}]):
        with pytest.raises(ValueError, match="more cells than fit in memory"):
            read_table(path)
