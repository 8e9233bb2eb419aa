"""The compiled loops of a table's intake, against plain twins."""

import pickle
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pytest

from srelm._core import table as core
from srelm._encoding.columns import CellError, Column, Notation
from srelm._encoding.frames import typed_column
from srelm._encoding.intake import TableIntake

COLUMNS = (
    Column("number", "number", 2.5, extras=("missing",), unit="$"),
    Column("strict", "number"),
    Column("flag", "boolean", 0.0),
    Column("date", "date", 3.0, extras=("hour", "weekday", "month", "missing")),
    Column("time", "time", 60.0),
    Column("text", "text", categories=("", "1", "NA", "Oslo")),
    Column("vector", "vector", 0.5, extras=("missing",), length=2),
)
CELLS = [
    *(None, np.nan, np.inf, 0, 1, 1.0, True, -999, 10**30, 10**400, 1j, b"1", "\ud800", "1\0"),
    *("", " ", "-", ".", "-.5", "5.", "-0", "1,5", "1.234", "1e3", "$3", "NA", "OSLO", "true"),
    *("-999", "0.1234567890123456789", "2024-02-29", "9:30", "x" * 999, "١٢"),
    *(np.float32(0.1), np.float64(2), np.int8(1), np.True_, np.str_("Oslo"), Decimal("1.25")),
    *(Decimal("sNaN"), date(1, 1, 1), datetime(1969, 7, 20, 20, 17), time(1), timedelta(1)),
    *(np.datetime64("2020-01-01", "ns"), np.timedelta64(5, "s"), np.datetime64("NaT", "s")),
    *([1, 2], (1, None), [1], [1, np.inf], ["a", 1], [[1, 2]], np.ones(2), {"a": 1}, object()),
]


@pytest.mark.parametrize("notation", [Notation(), Notation(",", ("-999",))], ids=["point", "comma"])
@pytest.mark.parametrize("column", COLUMNS, ids=lambda column: column.name)
def test_a_reader_gives_what_parsing_does(column, notation):
    intake = TableIntake((column,), None, notation)
    for cell in CELLS * 2:  # The second time, it has met them.
        expected = column.parse(notation, cell)
        for read, given in (
            (intake.read_records, {column.name: cell}),
            (intake.read, {column.name: [cell]}),
        ):
            if expected is None:
                with pytest.raises(CellError, match=f"Column '{column.name}', position 0"):
                    read(given)
            else:
                np.testing.assert_array_equal(read(given)[0], expected)


def test_plain_numbers_are_rounded_as_python_rounds_them():
    rng = np.random.default_rng(0)
    numbers = rng.normal(size=20_000) * 10.0 ** rng.integers(-3, 16, 20_000)
    texts = [f"{x:.{n}f}" for x, n in zip(numbers, rng.integers(0, 16, 20_000), strict=True)]
    values = COLUMNS[0].read(typed_column(texts), Notation())
    assert values.ravel().tolist() == list(map(float, texts))


def twin(values):
    number, strict, flag, days, seconds, text, *vector = values
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(seconds=round(86_400 * fill(days, 3)))
    return [
        *(fill(number, 2.5), np.isnan(number), strict, fill(flag, 0)),
        *(fill(days, 3), moment.hour, moment.weekday(), moment.month, np.isnan(days)),
        fill(seconds, 60),
        *(text == index for index in range(4)),
        *(fill(vector[0], 0.5), fill(vector[1], 0.5), np.isnan(vector[1])),
    ]


def fill(value, default):
    return default if np.isnan(value) else value


@pytest.mark.parametrize("order", "CF")
def test_features_are_those_of_the_twin(order):
    rng, intake = np.random.default_rng(0), pickle.loads(pickle.dumps(TableIntake(COLUMNS)))
    values = np.where(rng.random((3000, 8)) < 0.1, np.nan, rng.normal(size=(3000, 8)))
    values[:, 1], values[:, 5] = 1, rng.choice([-1, 0, 1, 2, 3, 4, np.nan, 1e300], 3000)
    values[100:, 3] = rng.integers(-700_000 * 24, 2_900_000 * 24, 2900) / 24
    X = intake.expand(np.asarray(values, order=order))
    np.testing.assert_array_equal(X, list(map(twin, values)))
    assert X.shape[1] == intake.n_features == len(set(intake.feature_names))


def test_any_mapping_is_a_record():
    intake = TableIntake(COLUMNS[:2])
    records = [MappingProxyType({"number": 1, "strict": 2}), {"STRICT": 4, "number": 3, 5: []}]
    assert intake.read_records(records).tolist() == [[1, 2], [3, 4]]


def test_arrays_that_do_not_fit_are_refused():
    reader, one = COLUMNS[0].reader(Notation()), np.ones(1, np.int64)
    for call in (
        lambda: reader.read([1, 2], np.empty((1, 1))),
        lambda: reader.read([1], None),
        lambda: core.read_records([{}], ("a",), (reader,), dict, np.empty((1, 0))),
        lambda: core.read_records([{}], ("a",), (None,), dict, np.empty((1, 1))),
        lambda: core.read_records([None], ("a",), (reader,), lambda *_: None, np.empty((1, 1))),
        lambda: core.Expander(-one, np.ones(1), one),
        lambda: core.Expander(one, np.ones(2), one),
        lambda: core.Expander(one, np.ones(1), one).expand(np.ones((1, 1)), np.empty((1, 0))),
    ):
        with pytest.raises((TypeError, ValueError)):
            call()
