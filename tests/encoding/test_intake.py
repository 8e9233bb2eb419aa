import copy
import json
from datetime import time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from srelm._encoding.cells import as_amount, as_number, as_seconds
from srelm._encoding.columns import Column, Notation
from srelm._encoding.intake import PictureIntake, TableIntake, intake_from_record, match_columns

INTAKE = TableIntake(
    (
        Column("petal width", "number", fill=2.5),
        Column("code", "text", categories=("", "007", "Zürich")),
        Column("seen", "date", fill=1.0),
    ),
    target="kind",
    notation=Notation(".", ("-999",)),
)


@pytest.mark.parametrize(
    ("text", "with_point", "with_comma"),
    [
        ("12", 12, 12),
        (" -1.5 ", -1.5, None),
        ("\N{MINUS SIGN},5", None, -0.5),
        ("1,234", 1234, 1.234),
        ("0,234", None, 0.234),
        ("1,234.5", 1234.5, None),
        ("1.234.567", None, 1234567),
        ("12,34,567", 1234567, None),
        ("1\N{NO-BREAK SPACE}234,5", None, 1234.5),
        ("1'234.5", 1234.5, None),
        ("1,5E+03", None, 1500),
        *((text, None, None) for text in ["", "e5", ".", "1_000", "1 2", "1,2,3", "0x10", "5%"]),
    ],
)
def test_numbers(text, with_point, with_comma):
    assert (as_number(text, "."), as_number(text, ",")) == (with_point, with_comma)


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("$1,200.50", (1200.5, "$")),
        *((text, (-5, "$")) for text in ["-$5", "$-5", "($5)", "$ (5)", "\N{MINUS SIGN}$5"]),
        ("$ -", (0, "$")),
        ("(1.43)", (-1.43, "")),
        ("12-", (-12, "")),
        ("R$ 7", (7, "R$")),
        ("EUR 7", (7, "EUR")),
        ("7 €", (7, "€")),
        ("1.8%", (0.018, "%")),
        ("16.72 kg", (16.72, "kg")),
        ("-3°C", (-3, "°C")),
        ("40 m2", (40, "m2")),
        ("5km/h", (5, "km/h")),
        *((text, None) for text in ["(5", "--5", "-5-", "$5k", "<5", "5+", "SKU 5", "1-2", "$"]),
    ],
)
def test_amounts(text, amount):
    assert as_amount(text) == amount


@pytest.mark.parametrize(
    ("cell", "hours"),
    [
        ("9:30", 9.5),
        ("09:30:36", 9.51),
        ("12:30 AM", 0.5),
        ("12:30pm", 12.5),
        ("1:30 PM", 13.5),
        ("26:00:00", 26),
        (time(9, 30), 9.5),
        *((form(pd.Timedelta(hours=n)), n) for form in (str, lambda x: x) for n in (-1.5, 49)),
        (str(timedelta(hours=-1.5)), -1.5),
    ],
)
def test_times(cell, hours):
    assert as_seconds(cell) == pytest.approx(3600 * hours)


def test_text_and_typed_frames_encode_alike():
    expected = [[1.5, 0, 1, 0, 2], [2.5, 1, 0, 0, 1], [2.5, 0, 0, 0, 0.5]]
    text = {
        "extra": ["a", "b", "c"],
        "seen": ["1970-01-03", "n/a", "1970-01-01T14:00+02:00"],
        "Petal_Width ": ["1.5", "?", "-999.0"],
        "code": ["007", "NULL", "unseen"],
    }
    typed = pd.DataFrame(
        {
            "petal width": pd.array([1.5, None, -999], dtype="Float64"),
            "code": [7, np.nan, 8],
            "seen": pd.to_datetime(["1970-01-03 00:00", None, "1970-01-01 12:00"]),
        }
    )
    for frame in text, pd.DataFrame(text), typed, typed.astype(object):
        assert INTAKE.encode(frame).tolist() == expected


def test_a_decimal_comma_leaves_typed_numbers_alone():
    cells = np.array([1.234, "1.234", "1,234", Decimal("1.234")], dtype=object)
    values = Column("x", "number").read(cells, Notation(","))
    assert values.ravel().tolist() == [1.234, 1234, 1.234, 1.234]


@pytest.mark.parametrize("cell", ["about 3", "1,5", "inf", "1e999", "1_0", "#DIV/0!"])
def test_a_stray_cell_is_named(cell):
    frame = {"petal width": ["1", cell], "code": ["", ""], "seen": ["", ""]}
    with pytest.raises(ValueError, match=f"'petal width', position 1: '{cell}' is not"):
        INTAKE.encode(frame)


def test_columns_are_matched_only_where_it_is_certain():
    assert match_columns(["a", "A", "b c"], ["A", "BC", "a"]) == ["a", "A", "BC"]
    for wanted, present in (["A", "a"], ["A"]), (["a"], ["a", "a"]), (["a"], ["b"]):
        with pytest.raises(ValueError, match="missing or repeated: 'a'"):
            match_columns(wanted, present)


@pytest.mark.parametrize("intake", [INTAKE, PictureIntake((4, 5, 3), white=16.0)])
def test_damaged_records_are_refused_or_still_work(intake):
    record = intake.to_record()
    assert json.loads(json.dumps(record)) == record
    assert intake_from_record(record) == intake

    def places(value, path=()):
        keys = value if isinstance(value, dict) else range(len(value))
        for key in keys:
            yield (*path, key)
            if isinstance(value[key], dict | list):
                yield from places(value[key], (*path, key))

    n_refused = 0
    for *parents, key in places(record):
        for junk in None, -1, 10**400, float("nan"), "x", [], [[]], {}, {"a": 1}, True:
            damaged = holder = copy.deepcopy(record)
            for parent in parents:
                holder = holder[parent]
            holder[key] = junk
            try:
                read = intake_from_record(damaged)
            except ValueError:
                n_refused += 1
                continue
            if isinstance(read, TableIntake) and read.columns[2].zone is not None:
                frame = {
                    c.name: ["2024-01-31T00:00Z" if c.kind == "date" else "1"] for c in read.columns
                }
                assert np.isfinite(read.encode(frame)).sum() == read.n_features
    assert n_refused > 50
