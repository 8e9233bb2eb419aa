import csv
import gzip
import re
from datetime import date, time, timedelta
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
from pyarrow import parquet

from srelm._encoding import categories
from srelm._encoding import learning as encoding
from srelm.io import read_table
from srelm.io._reading import Options
from srelm.io._sources import open_for_training
from srelm.io._tables import table as _table

pytestmark = pytest.mark.usefixtures("notices")

CLEAN = """\
city,income,rate,kind
Zürich,1234.5,0.25,007
Köln,23456.75,,NA
Zürich,345.25,-0.125,None
"Paris, FR",4567.5,0.75,007
Köln,1567890.5,0.5,NA
"""
X = [
    [0, 0, 1, 1234.5, 0.25],
    [1, 0, 0, 23456.75, 0.25],
    [0, 0, 1, 345.25, -0.125],
    [0, 1, 0, 4567.5, 0.75],
    [1, 0, 0, 1567890.5, 0.5],
]
Y = ["007", "NA", "None", "007", "NA"]

HEADER, BODY = CLEAN.split("\n", 1)
SEMICOLONS = re.sub(",(?! )", ";", CLEAN).replace('"', "")
DECIMAL_COMMAS = SEMICOLONS.replace(".", ",")


def grouped(text, mark):
    return re.sub(r"(?<=\d)(?=(\d{3})+[.,]\d)", mark, text)


FORMS = {
    "clean": CLEAN,
    "semicolons": SEMICOLONS,
    "tabs": SEMICOLONS.replace(";", "\t"),
    "bars": SEMICOLONS.replace(";", "|"),
    "decimal commas": DECIMAL_COMMAS,
    "thousands commas": grouped(SEMICOLONS, ","),
    "thousands points": grouped(DECIMAL_COMMAS, "."),
    "thousands spaces": grouped(DECIMAL_COMMAS, "\N{NARROW NO-BREAK SPACE}"),
    "thousands apostrophes": grouped(CLEAN, "'"),
    "byte-order mark": '\ufeff"city"' + CLEAN.removeprefix("city"),
    "cp1252": CLEAN.encode("cp1252"),
    "UTF-16": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "dollars": re.sub(r",(\d{3,}\.)", r",$\1", CLEAN),
    "euros": re.sub(r"(\d{3},\d+);", r"\1 €;", DECIMAL_COMMAS),
    "percent": re.sub(r"\b0\.(\d\d?)(\d?),", lambda n: f"{n[1]:0<2}.{n[2]}0%,", CLEAN),
    "parentheses": CLEAN.replace("-0.125", "(0.125)"),
    "letter case": CLEAN.replace("Zürich", "ZÜRICH", 1),
    "a space before a quote": re.sub("(?m)^", " ", CLEAN),
    "title with a comma": "May, June\n" + DECIMAL_COMMAS,
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "mixed line ends": CLEAN.replace("\n", "\r\n", 2),
    "no last line end": CLEAN.strip(),
    "empty rows": "\n" + CLEAN.replace("NA\n", "NA\n\n  \n,,,\n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing the header": CLEAN.replace("\n", ",\n", 1),
    "trailing the rows": HEADER + "\n" + BODY.replace("\n", ",\n"),
    "spaces": re.sub(",(?! )", ", ", CLEAN),
    "title": "RangeScan\n\n" + CLEAN,
    "title over semicolons": "RangeScan\n\n" + DECIMAL_COMMAS,
    "padded title": "RangeScan of 2024,,,\n,,,\n" + CLEAN,
    "Excel's hint": "sep=;\n" + SEMICOLONS,
    "comments": "# Exported: today\n# By: me\n" + CLEAN,
    "ruler": f"{HEADER}\n----,------,---,\n{BODY}",
    "total": CLEAN + "Total,1597494.5,1.375,\n",
    "header in capitals": HEADER.upper().replace(",", " ,") + "\n" + BODY,
    "decomposed accents": CLEAN.replace("ü", "u\N{COMBINING DIAERESIS}"),
    "typographic minus": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "pandas' index": "".join(f"{i or ''},{row}\n" for i, row in enumerate(CLEAN.splitlines())),
    **{
        f"missing as {word}": CLEAN.replace(",,", f",{word},")
        for word in ("NA", "n/a", "NaN", "NULL", "None", "?", "-", "#N/A", " ")
    },
}

# A file, the start of the complaint about it, and the option that it names, which settles it.
SETTLED = {
    "UTF-16 BE": (CLEAN.encode("utf-16-be"), "not .*--encoding", {"encoding": "utf-16-be"}),
    "units": (
        f"{HEADER}\n,EUR,%,x\n{BODY}",
        "Row 2, column 'income'.*--skip-row 2",
        {"skip_rows": [2]},
    ),
    "footer": (CLEAN + "Source: us\n", "Row 7 .*width of 1.*--skip-row 7", {"skip_rows": [7]}),
    "odd missing": (
        CLEAN.replace(",,", ",unknown,"),
        "Row 3, column 'rate': 'unknown'.*--missing",
        {"missing": "unknown"},
    ),
}


@pytest.fixture
def write(tmp_path):
    def write(content, name="table.csv"):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def trained(write):
    return read_table(write(CLEAN, "clean.csv"))


def assert_clean(data):
    assert (data.X.tolist(), data.y.tolist()) == (X, Y)


@pytest.mark.parametrize("form", FORMS)
def test_forms_that_read_as_the_clean_file(write, trained, form):
    assert_clean(read_table(write(FORMS[form])))
    assert_clean(read_table(write(FORMS[form]), like=trained))


@pytest.mark.parametrize("form", SETTLED)
def test_forms_that_an_option_settles(write, trained, form):
    content, message, option = SETTLED[form]
    for like in None, trained:
        with pytest.raises(ValueError, match=f"table.csv: .*{message}"):
            read_table(write(content), like=like)
        assert_clean(read_table(write(content), like=like, **option))


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "no rows"),
        (HEADER, "no rows of data"),
        (CLEAN.replace("345.25", "ca. 345"), "Row 4, column 'income': 'ca. 345'"),
        (CLEAN.replace("\nZürich,345.25", "\n\nZürich,inf"), "Row 5, column 'income': 'inf'"),
        (SEMICOLONS.replace("345.25", "345,25"), "Row 4, column 'income': '345,25'"),
        (CLEAN.replace("345.25", "345,25"), "Row 4 .*width of 5, not 4"),
        (CLEAN[:-8], "Row 6 .*width of 2"),
        (CLEAN.replace("None", '"None').replace('"Paris, FR"', "Paris"), "Row 4 .* unclosed"),
        (CLEAN + CLEAN, "Row 7, column 'income': 'income'"),
        ("a,b\n$5,x\n€7,y\n", r"Row 2, column 'a': '\$5'.*--text 'a'"),
        ("a,b\n'5,x\n'7,y\n", "Row 2, column 'a'"),
        ('a,b\n1.234,x\n"2,5",y\n3.456,x\n', "Row 2, column 'a'.*--decimal"),
        ("a,b\n5%,x\n7,y\n", "'5%' is not a number"),
        ("a,b\n1.5 kg,x\n2.5 lb,y\n", "'1.5 kg' is not a number"),
        ("a,b\n1,x\n2,y\n" + "tbd,x\n" * 9, "Row 4, column 'a': 'tbd'"),
        ("a,b\n01/02/2024,x\n03/04/2024,y\n", "Row 2.*fits both %d/%m/%Y and %m/%d/%Y.*--date-f"),
        ("a,b\n23/07/28,x\n23/08/02,y\n", "fits both %d/%m/%y and %y/%m/%d"),
        ("a,b\n13/02/2024,x\n14/02/2024,x\n02/15/2024,y\n", "Row 4.*of the form %d/%m/%Y"),
        ("a,b\n1.2.10,x\n1.3.11,y\n", "'1.2.10' is not a date.*--text 'a'"),
        ("a,b\n59:30,x\n1:02:03,y\n", "Row 2.*hours or minutes"),
        ("a,A,a\n1,2,x\n3,4,y\n", "Several columns are named 'a'"),
        ("a,b\n1,x\n2,x\n", "always 'x'"),
        ("a,b\n1,\n2,\n", "'b', is empty"),
        ("a b\n1 x\n2 y\n", "--delimiter"),
        ("a,b;c\nd,e;f\n", "--delimiter"),
        ("a,b\n" + "".join(f"{i % 7},{i / 3}\n" for i in range(30)), "--regression"),
        ("a,b\n" + "".join(f"1,w{i}\n" for i in range(10_001)), "more than 10,000 classes"),
    ],
    ids=lambda value: value[:24] if "\n" not in value else "",
)
def test_refusals_name_the_cause(write, content, message):
    with pytest.raises(ValueError, match=message):
        read_table(write(content))


@pytest.mark.parametrize(
    ("cell", "delimiter", "with_point", "with_comma"),
    [("1.234", ";", 1.234, 1234), ("1,234", ";", 1234, 1.234), ('"1,234"', ",", 1234, 1.234)],
)
def test_a_doubtful_mark_is_never_guessed(
    write, monkeypatch, cell, delimiter, with_point, with_comma
):
    monkeypatch.setattr(_table, "BLOCK_CELLS", 1)  # It comes long after the first block.
    path = write(f"a{delimiter}b\n" + f"5{delimiter}x\n" * 200 + f"{cell}{delimiter}y\n")
    with pytest.raises(ValueError, match=r"Row 202, column 'a'.*--decimal"):
        read_table(path)
    assert read_table(path, decimal=".").X[-1, 0] == with_point
    assert read_table(path, decimal=",").X[-1, 0] == with_comma


def test_the_training_file_settles_the_mark_of_files_like_it(write):
    german = read_table(write(DECIMAL_COMMAS))
    row = "city;income;rate\nKöln;1.234;1\n"
    assert read_table(write(row), like=german).X[0, 3] == 1234
    assert read_table(write(row.replace(";", ",")), like=german).X[0, 3] == 1.234


def test_no_header(write, trained):
    bare = read_table(write(BODY))
    assert_clean(bare)
    assert bare.intake.target == "column 4"
    assert_clean(read_table(write(BODY.replace("\n", ",\n"))))
    assert_clean(read_table(write(CLEAN), like=bare))
    with pytest.raises(ValueError, match="--header 0"):
        read_table(write(BODY), like=trained)
    assert_clean(read_table(write(BODY), like=trained, header=0))


def test_no_header_and_the_target_first(write):
    bare = read_table(write("x,1.5,20\ny,3.5,4\nx,9,6\n"), "1")
    for row in "y,8,7", "8,7", "y,8,7,":
        assert read_table(write(row), like=bare).X.tolist() == [[8, 7]]
    with pytest.raises(ValueError, match="unclear whether it has the target"):
        read_table(write("8,7,"), like=bare)
    with pytest.raises(ValueError, match="matched by their order"):
        read_table(write("8"), like=bare)


@pytest.mark.parametrize("header", ["0,1,2,3", "400,410,420,kind", "id,2019,2020,kind"])
def test_a_header_of_numbers_is_not_taken_for_data(write, header):
    path = write(header + "\n" + "5,1,3,0\n2,9,4,1\n" * 3)
    with pytest.raises(ValueError, match=r"unclear whether row 1.*--header"):
        read_table(path)
    assert len(read_table(path, header=1).X) == 6


def test_a_table_of_words(write):
    body = "red,big,x\nblue,small,y\n" * 4
    assert len(read_table(write(body)).X) == len(read_table(write("hue,size,kind\n" + body)).X) == 8


def test_new_rows_are_matched_by_name(write, trained, notices):
    new = read_table(
        write("Rate,x,INCOME,City,id,x\n,hi,5,Rom,01,\n1,,6,KÖLN,02,"), like=trained, ids="ID"
    )
    assert new.X.tolist() == [[0, 0, 0, 5, 0.25], [1, 0, 0, 6, 1]]
    assert new.y is None
    assert new.ids["id"].tolist() == ["01", "02"]
    assert "'City' was rare or absent in training: 1" in "\n".join(notices)
    with pytest.raises(ValueError, match="missing or repeated: 'income', 'rate'"):
        read_table(write("city,x\nRom,1\n"), like=trained)


def test_a_column_that_is_empty_in_new_rows_gets_a_note(write, trained, notices):
    read_table(write("city,income,rate\nKöln,,1\nKöln,NA,\n"), like=trained)
    assert "are empty, and get their medians: 'income'." in "\n".join(notices)


def test_rare_categories_are_encoded_as_unseen_ones(write, notices):
    towns = [*"abcdefghijk", "k", *"xyz" * 3]
    rows = "".join(f"{town},name {chr(97 + i % 20)},{i % 2}\n" for i, town in enumerate(towns))
    data = read_table(write("town,name,y\n" + rows))
    assert data.intake.feature_names == ["town=x", "town=y", "town=z"]
    assert data.X.sum(axis=1).tolist() == [0] * 12 + [1] * 9
    assert "'name' is left out, because hardly any of its values repeat" in "\n".join(notices)


@pytest.mark.parametrize(
    ("name", "is_left_out"),
    [("Id", True), ("customer_id", True), ("CustomerID", True), ("paid", False), ("GRID", False)],
)
def test_numbers_that_are_named_ids_and_never_repeat_are_left_out(write, name, is_left_out):
    def names(n_values):
        rows = "".join(f"{7 * (i % n_values)},{i % 3},{i % 2}\n" for i in range(24))
        return read_table(write(f"{name},x,y\n{rows}")).intake.names

    assert names(24) == (["x"] if is_left_out else [name, "x"])
    assert names(12) == [name, "x"]


def test_true_and_false_match_one_and_zero(write):
    trained = read_table(write("paid,y\nTrue,a\nFalse,b\n"))
    assert read_table(write("paid,y\n1,a\n0,b\n"), like=trained).X.tolist() == trained.X.tolist()


DATES = pd.to_datetime(["2023-01-14", "2023-02-01", "2024-05-25", "2023-11-30"])
DATE_FEATURES = [[19_371, 5, 1], [19_389, 2, 2], [19_868, 5, 5], [19_691, 3, 11]]


def dated(form, dates=DATES):
    return "when,y\n" + "".join(f'"{day:{form}}",{i % 2}\n' for i, day in enumerate(dates))


@pytest.mark.parametrize(
    "form",
    [
        *("%d/%m/%Y", "%m/%d/%y", "%Y/%m/%d", "%d-%b-%y", "%b %d, %Y", "%A, %B %d, %Y"),
        *("%d.%m.%Y %H:%M", "%m/%d/%Y %I:%M:%S %p", "%Y-%m-%d %H:%M:%S UTC"),
    ],
)
def test_a_date_format_is_found_and_remembered(write, form):
    data, iso = read_table(write(dated(form))), read_table(write(dated("%Y-%m-%d")))
    assert data.intake.feature_names == ["when", "weekday of when", "month of when"]
    assert data.X.tolist() == iso.X.tolist() == DATE_FEATURES
    if "UTC" in form:
        iso = read_table(write(dated("%Y-%m-%dT%H:%MZ")))
    assert read_table(write(dated(form)), like=iso).X.tolist() == DATE_FEATURES
    assert read_table(write(dated(form, DATES[1:2])), like=data).X.tolist() == DATE_FEATURES[1:2]
    assert data.intake.encode(pd.DataFrame({"when": DATES})).tolist() == DATE_FEATURES


def test_a_date_format_that_is_given_stands(write):
    data = read_table(write(dated("%Y-%d-%m")), date_format="%Y-%d-%m")
    assert data.X.tolist() == DATE_FEATURES
    for like in None, data:
        with pytest.raises(ValueError, match="'01/14/2023' is not a date of the form %d/%m/%Y"):
            read_table(write(dated("%m/%d/%Y")), like=like, date_format="%d/%m/%Y")


def test_a_doubtful_date_in_new_rows_is_not_guessed(write):
    iso = read_table(write(dated("%Y-%m-%d")))
    with pytest.raises(ValueError, match=r"Row 2.*fits both"):
        read_table(write(dated("%d/%m/%Y", DATES[1:2])), like=iso)


@pytest.mark.parametrize("form", ["%Y-%m", "%m/%Y", "%b-%y", "%B %Y"])
def test_months_are_dates(write, form):
    data = read_table(write(dated(form)))
    later = read_table(write(dated(form, pd.to_datetime(["2025-03-09"]))), like=data)
    assert later.X.tolist() == [[20_148, 3]]


@pytest.mark.parametrize(
    "words",
    [
        "2010-11 2011-12 2012-13",
        "007 012 150",
        "1st 2nd 3rd",
        "Jan Feb May",
        "1-5 6-9 0-0",
        "16:10 16:10 4:3",
        "Q1-2020 Q2-2020 Q1-2021",
        "1001-1 1001-2 1002-1",
    ],
)
def test_words_that_stay_categories(write, words):
    data = read_table(
        write("a,y\n" + "".join(f"{word},{i % 2}\n" for i, word in enumerate(words.split() * 2)))
    )
    assert data.intake.feature_names == [f"a={word}" for word in sorted(set(words.split()))]


def test_one_leading_zero_leaves_a_quantity_as_it_is(write):
    rows = "".join(f"{10 + i % 80},{i % 2}\n" for i in range(300))
    assert read_table(write(f"age,y\n{rows}05,1\n")).X[-1].tolist() == [5]


def test_times_and_hours(write):
    data = read_table(write("at,on,y\n12:30,2024-01-01 23:59,a\n1:05 AM,2024-01-01 06:00,b\n"))
    assert data.intake.feature_names == ["at", "on", "hour of on"]
    assert data.X[:, ::2].tolist() == [[45_000, 23], [3_900, 6]]


def test_a_unit_is_remembered_and_no_other_is_taken(write):
    weights, bare = (read_table(write(f"w,y\n1.5{u},a\n20{u},b\n30{u},b\n")) for u in (" kg", ""))
    assert read_table(write("w\n3.5kg\n4\n"), like=weights).X.tolist() == [[3.5], [4]]
    for like, cell in (weights, "3 lb"), (bare, "3k"), (bare, "3%"):
        with pytest.raises(ValueError, match=f"Row 2, column 'w': '{cell}' is not a number"):
            read_table(write(f"w\n{cell}\n"), like=like)


def test_a_target_may_be_money(write):
    data = read_table(write('x,y\n1,"$1,200"\n2,($35)\n'), regression=True)
    assert data.y.tolist() == [1200, -35]


def test_declared_categories_stand_as_they_are_spelt(write):
    path = write("region,y\nNA,a\n,b\nAa,a\naa,b\n")
    data = read_table(path, text="region")
    assert data.intake.columns[0].categories == ("", "Aa", "aa", "NA")
    assert data.X.argmax(axis=1).tolist() == [3, 0, 1, 2]
    assert read_table(path, like=data).X.tolist() == data.X.tolist()
    assert read_table(path).intake.feature_names == ["region is missing", "region=Aa"]


def test_the_commonest_categories_get_features(write, monkeypatch):
    monkeypatch.setattr(categories, "MAX_CATEGORIES", 3)
    words = [*"aaaaabbbccccddddddeee" * 20, *(f"once{i}x" for i in range(2377))]
    data = read_table(write("w,y\n" + "".join(f"{w},{i % 2}\n" for i, w in enumerate(words))))
    assert data.intake.feature_names == ["w=a", "w=c", "w=d"]


def test_decimal_commas_between_semicolons_with_no_header(write):
    assert read_table(write("1,5;2,5;x\n3,5;4,5;y\n")).X.tolist() == [[1.5, 2.5], [3.5, 4.5]]


@pytest.mark.parametrize("form", ["DD/MM/YYYY", "%Y%Y", "%Q", "%d%m%Y", "%m.%Y"])
def test_a_date_format_must_be_one(write, form):
    with pytest.raises(ValueError, match="A date format must be like"):
        read_table(write(CLEAN), date_format=form)


def test_choosing_columns(write):
    data = read_table(write(CLEAN), "income", regression=True, drop="kind", text="rate")
    assert data.y.tolist() == [row[3] for row in X]
    assert data.intake.columns[1].categories == ("", "-0.125", "0.25", "0.5", "0.75")


def test_labels(write, notices):
    assert read_table(write("a,b\n1,10\n2,-2\n3,\n")).y.tolist() == [10, -2]
    assert "having no 'b': 1" in "\n".join(notices)
    assert read_table(write("a,b\n1,07\n2,7\n3,?\n"), text="b").y.tolist() == ["07", "7", "?"]
    assert read_table(write("a,b\n1,x\n2,y\n3,?\n"), missing="?").y.tolist() == ["x", "y"]


def test_columns_with_nothing_to_teach(write, notices):
    rows = "".join(f"{i},name {i},,ok,2024-01-{i + 1:02},{i % 2}\n" for i in range(30))
    data = read_table(write("line,name,blank,same,day,kind\n" + rows))
    assert data.X[1].tolist() == [19_724, 1]
    for name in "line", "name", "blank", "same":
        assert f"'{name}' is left out" in "\n".join(notices)


def test_gzip(write):
    packed = gzip.compress(CLEAN.encode())
    assert_clean(read_table(write(packed, "table.CSV.GZ")))
    with pytest.raises(ValueError, match="cut off"):
        read_table(write(packed[:-9], "table.csv.gz"))


def test_parquet(tmp_path, write, trained):
    frame = pd.read_csv(write(CLEAN), dtype={"kind": str}, keep_default_na=False, na_values=[""])
    frame.index = [5, 3, 8, 1, 0]
    folder = tmp_path / "kind=x [1]"  # It is neither a partition nor a pattern.
    folder.mkdir()
    frame.to_parquet(folder / "a.parquet")
    assert_clean(read_table(folder / "a.parquet"))
    assert_clean(read_table(folder / "a.parquet", like=trained))
    days = pd.to_datetime(["1970-01-02 01:00+01:00", None])
    pd.DataFrame({"at": days, "on": [True, False], "y": [1.0, 2.0]}).to_parquet(folder / "b.pq")
    typed = read_table(folder / "b.pq")
    assert (typed.X.tolist(), typed.y.tolist()) == ([[1, 1], [1, 0]], [1, 2])
    with pytest.raises(ValueError, match="not a Parquet file"):
        read_table(write(CLEAN, "c.parquet"))


def test_parquet_keeps_each_type_s_own_value(tmp_path):
    columns = {
        "price": [Decimal("1.250"), Decimal("2.500")],
        "size": ["1,5", "2,5"],
        **{unit: pa.array([timedelta(hours=1), None], pa.duration(unit)) for unit in ("s", "ns")},
        "at": [time(0, 1), time(0, 2)],
        "place": [[1.0, 2.0], None],
        "T": [7, 8],
        "t": [True, False],
    }
    parquet.write_table(pa.table(columns), path := tmp_path / "a.parquet")
    data = read_table(path)
    assert data.X.tolist() == [
        [1.25, 1.5, 3600, 3600, 60, 1, 2, 7],
        [2.5, 2.5, 3600, 3600, 120, 1, 1, 8],
    ]
    assert (data.y.dtype, data.y.tolist()) == (bool, [True, False])
    assert read_table(path, like=data).y.tolist() == [True, False]
    assert read_table(path, "T").y.tolist() == [7, 8]


def test_a_named_index_is_not_the_target(tmp_path):
    frame = pd.DataFrame({"key": [2**60 + 1, None], "x": [1, 2], "y": ["a", "b"]}, dtype=object)
    frame.astype({"key": "Int64"}).set_index("key").to_parquet(tmp_path / "a.parquet")
    data = read_table(tmp_path / "a.parquet", ids="key")
    assert (data.y.tolist(), data.ids["key"].tolist()) == (["a", "b"], [2**60 + 1, None])


def test_a_folder_of_parquet_parts(tmp_path):
    for number, city in enumerate(["Oslo"] * 11 + ["S%C3%A3o%20Paulo"]):
        (folder := tmp_path / f"city={city}").mkdir(exist_ok=True)
        part = pa.table({"x": [number], "y": [number % 2]})
        parquet.write_table(part, folder / f"part.{number}.parquet")
    (tmp_path / "_SUCCESS").touch()
    data = read_table(tmp_path)
    assert data.intake.feature_names == ["city=Oslo", "city=São Paulo", "x"]
    assert data.X[:, 2].tolist() == list(range(12))
    parquet.write_table(part.drop_columns("x"), folder / "z.parquet")
    with pytest.raises(ValueError, match=r"z\.parquet lacks a column"):
        read_table(tmp_path)


def test_a_workbook(tmp_path, write, trained, notices):
    book = openpyxl.Workbook()
    book.active.append(["Exported", "today"])
    sheet = book.create_sheet("Loans")
    rows = [
        [*row[:1], *(c and float(c) for c in row[1:3]), row[3]]
        for row in csv.reader(BODY.splitlines())
    ]
    for row in [["RangeScan"], [], HEADER.split(","), *rows, ["Total", 1597494.5]]:
        sheet.append([None, *row])
    book.save(path := tmp_path / "a.xlsx")
    assert_clean(read_table(path))
    assert_clean(read_table(path, like=trained))
    assert "hold no table, and are left out: 'Sheet'" in "\n".join(notices)
    sheet["C5"], sheet["C9"] = "about 3", None
    book.save(path)
    with pytest.raises(ValueError, match="Row 5, column 'income'"):
        read_table(path)
    with pytest.raises(ValueError, match="not a workbook"):
        read_table(write(CLEAN, "b.xlsx"))


def test_a_workbook_s_cells_have_types(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(["id", "day", "at", "paid", "y"])
    book.active.append([7, date(1970, 1, 2), time(0, 1), True, 1])
    book.active.append([8, date(1970, 1, 9), time(0, 2), False, 2])
    book.save(tmp_path / "a.xlsx")
    data = read_table(tmp_path / "a.xlsx", ids="id")
    assert (data.X.tolist(), data.y.tolist()) == ([[1, 60, 1], [8, 120, 0]], [1, 2])
    assert list(map(str, data.ids["id"])) == ["7", "8"]


def test_numpy_files(tmp_path):
    matrix = np.array([[1.5, np.nan, 0], [2.5, 4, 1]])
    np.save(tmp_path / "a.npy", matrix)
    np.save(tmp_path / "rows.npy", matrix[:, :2])
    np.save(tmp_path / "records.npy", np.rec.fromarrays(matrix.T, names="a,b,y"))
    np.savez(tmp_path / "a.npz", X=matrix[:, :2], y=[b"0", b"1"])
    np.savez_compressed(tmp_path / "b.npz", x_train=matrix[:, :2], y_train=[0, 1], x_test=matrix)
    for name in "records.npy", "a.npy", "a.npz", "b.npz":
        data = read_table(tmp_path / name)
        assert (data.X.tolist(), data.y.tolist()) == ([[1.5, 4], [2.5, 4]], [0, 1])
        assert read_table(tmp_path / "rows.npy", like=data).X.tolist() == data.X.tolist()
    np.savez(tmp_path / "objects.npz", X=np.array([[{}]]))
    with pytest.raises(ValueError, match="not safe to load"):
        read_table(tmp_path / "objects.npz")
    np.savez(tmp_path / "other.npz", weights=matrix)
    with pytest.raises(ValueError, match="holds 'weights'"):
        read_table(tmp_path / "other.npz")


def test_a_large_sorted_table_is_led_by_a_spread_out_sample(write, monkeypatch):
    monkeypatch.setattr(encoding, "MIN_SAMPLE_ROWS", 100)
    for module, name in (encoding, "SAMPLE_CELLS"), (_table, "BLOCK_CELLS"):
        monkeypatch.setattr(module, name, 1)
    path = write("a,b\n" + "".join(f"{2 * i},{i // 500}\n" for i in range(2000)))
    batches = list(open_for_training(path, Options()).batches(sample_first=True))
    assert 100 <= len(batches[0].y) <= 125
    assert np.bincount(batches[0].y, minlength=4).min() > 15
    rows = np.vstack([np.column_stack([batch.X, batch.y]) for batch in batches])
    assert sorted(rows.tolist()) == [[2 * i, i // 500] for i in range(2000)]
    assert read_table(path).X.ravel().tolist() == list(range(0, 4000, 2))


@pytest.mark.parametrize("name", ["a.csv", "a.npy", "a.npz", "a.parquet", "a.xlsx"])
@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::SyntaxWarning")
def test_damaged_files_raise_only_value_errors(tmp_path, name):
    rng, path = np.random.default_rng(0), tmp_path / name
    (tmp_path / "a.csv").write_text(CLEAN, "utf-8")
    np.save(tmp_path / "a.npy", np.eye(3))
    np.savez_compressed(tmp_path / "a.npz", X=np.eye(3), y=[0, 1, 1])
    pd.DataFrame(np.eye(3), columns=list("abc")).to_parquet(tmp_path / "a.parquet")
    pd.DataFrame(np.eye(3), columns=list("abc")).to_excel(tmp_path / "a.xlsx")
    sound, n_refused = path.read_bytes(), 0
    for _ in range(N_FUZZED := 40):
        content = bytearray(sound)
        start = rng.integers(len(content))
        content[start : start + rng.integers(1, 3)] = rng.choice(list(b'\0\n",;9e\xff'), 1).tolist()
        path.write_bytes(content)
        try:
            assert np.isfinite(read_table(path).X).all()
        except ValueError:
            n_refused += 1
    assert 0 < n_refused < N_FUZZED
