"""Every type of pandas, polars and Arrow reads as its plain twin does, by every route."""

from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pyarrow import parquet

from srelm._encoding.columns import Column, Notation
from srelm._encoding.intake import TableIntake, intake_from_record
from srelm._encoding.learning import learn_frame
from srelm._format.upgrade import upgrade_intake
from srelm.io import read_table

N = 24
START = datetime(2021, 3, 4, 5, 6)
WORDS = ["Malmö", "Umeå", "Lund"]
UNITS = ["s", "ms", "us", "ns"]
INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]


def word(k):
    return WORDS[k % 3]


# Each Arrow type, with a function from a small integer to a plain value.
TYPES = [
    *((pa.type_for_alias(name), int) for name in INTEGERS),
    *((kind, lambda k: k / 4) for kind in (pa.float16(), pa.float32(), pa.float64())),
    *((make(9, 2), lambda k: Decimal(k) / 4) for make in (pa.decimal128, pa.decimal256)),
    (pa.bool_(), lambda k: k % 2 == 0),
    *((kind, word) for kind in (pa.string(), pa.large_string(), pa.string_view())),
    *((kind, word) for kind in (pa.binary(), pa.large_binary(), pa.binary_view())),
    (pa.dictionary(pa.int8(), pa.string()), word),
    *((kind, lambda k: date(1960 + k, 1 + k % 12, 9)) for kind in (pa.date32(), pa.date64())),
    *((pa.timestamp(unit), lambda k: START + timedelta(hours=99 * k)) for unit in UNITS),
    *(
        (
            pa.timestamp(unit, zone),
            lambda k, z=zone: START.replace(tzinfo=ZoneInfo(z)) + timedelta(k),
        )
        for unit, zone in [("ms", "UTC"), ("ns", "Asia/Tokyo"), ("us", "Europe/Oslo")]
    ),
    *((pa.duration(unit), lambda k: timedelta(minutes=77 * k)) for unit in UNITS),
    *((kind, lambda k: time(k % 24, k)) for kind in (pa.time32("s"), pa.time64("ns"))),
    *(
        (kind, lambda k: [k, k % 3])
        for kind in (pa.list_(pa.int8()), pa.large_list(pa.float32()), pa.list_(pa.float64(), 2))
    ),
]


def frames_of(table):
    yield "Arrow", table
    yield "chunks", pa.concat_tables([table[:5], table[5:]])
    yield "Arrow in pandas", table.to_pandas(types_mapper=pd.ArrowDtype)
    yield "pandas", table.to_pandas()
    yield "nullable", table.to_pandas().convert_dtypes()
    yield "objects", table.to_pandas().astype(object)
    if table.schema.types[0] not in (pa.decimal256(9, 2), pa.float16()):  # polars lacks these.
        yield "polars", pl.from_arrow(table)


def records_of(frame):
    if isinstance(frame, pd.DataFrame):
        return frame.to_dict("records")
    return frame.to_dicts() if isinstance(frame, pl.DataFrame) else frame.to_pylist()


@pytest.mark.parametrize("n_gaps", [0, 6])
@pytest.mark.parametrize(("kind", "make"), TYPES, ids=[str(kind) for kind, _ in TYPES])
def test_a_type_reads_as_its_plain_twin(kind, make, n_gaps, tmp_path):
    rng = np.random.default_rng(len(str(kind)))
    plain = [make(k) for k in rng.integers(50, size=N).tolist()]
    for row in rng.permutation(N)[:n_gaps]:
        plain[row] = None
    twin = learn_frame([pd.DataFrame({"v": pd.Series(plain, dtype=object)})])
    expected = twin.encode({"v": plain})
    cells = pa.array(plain).cast(kind) if kind == pa.float16() else pa.array(plain, kind)
    table = pa.table({"v": cells})
    for name, frame in frames_of(table):
        assert learn_frame([frame]).columns == twin.columns, name
        assert_array_equal(twin.encode(frame), expected, name)
        if not (name == "Arrow in pandas" and "view" in str(kind)):  # pandas cannot list those.
            assert_array_equal(twin.expand(twin.read_records(records_of(frame))), expected, name)

    y = np.arange(N) % 2
    paths = []
    if not (pa.types.is_fixed_size_list(kind) and n_gaps) and "view" not in str(kind):
        parquet.write_table(table.append_column("y", [y]), tmp_path / "a.parquet")
        paths.append(tmp_path / "a.parquet")
        assert read_table(tmp_path / "a.parquet").intake.columns == twin.columns
    if not pa.types.is_nested(kind):
        pd.DataFrame({"v": plain, "y": y}).to_csv(tmp_path / "a.csv", index=False)
        paths.append(tmp_path / "a.csv")
    for path in paths:
        assert_allclose(read_table(path).X, expected, err_msg=path.name)


def test_polars_own_types():
    words = [word(k) for k in range(N)]
    expected = learn_frame([pl.DataFrame({"v": words})]).columns
    for dtype in pl.Categorical, pl.Enum(WORDS), pl.Object:
        assert learn_frame([pl.DataFrame(pl.Series("v", words, dtype))]).columns == expected
    wide = pl.DataFrame(pl.Series("v", [1, None, 3], pl.Int128))
    assert learn_frame([wide]).encode(wide).ravel().tolist() == [1, 1, 3]


def test_parquet_as_other_programs_write_it(tmp_path):
    path, y = tmp_path / "a.parquet", ["a", "b"] * 2
    days = pa.array([datetime(9999, 12, 31), datetime(1970, 1, 2)] * 2)
    parquet.write_table(pa.table({"v": days, "y": y}), path, use_deprecated_int96_timestamps=True)
    assert read_table(path).X[:2, 0].tolist() == [2_932_896, 1]
    pd.DataFrame({"v": pd.Categorical([10, 20, 10, 30]), "y": y}).to_parquet(path)
    assert read_table(path).intake.feature_names == ["v=10", "v=20", "v=30"]
    pd.DataFrame({"v": np.float32([-99.9, 1, 2, 3]), "y": y}).to_parquet(path)
    assert read_table(path, missing="-99.9").X.ravel().tolist() == [2, 1, 2, 3]


def test_partitions_keep_their_text_and_their_gaps(tmp_path):
    table = pa.table({"shop": ["007", "012", None] * 2, "y": [*"ababab"]})
    parquet.write_to_dataset(table, tmp_path, ["shop"])
    assert read_table(tmp_path).intake.feature_names == ["shop is missing", "shop=007", "shop=012"]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "Europe/Oslo", "+09:00"])
def test_a_time_with_no_zone_is_in_training_s(zone):
    naive = pd.DataFrame({"at": pd.date_range("2024-01-01 09:00", periods=9, freq="40D")})
    zoned = naive.assign(at=naive["at"].dt.tz_localize(zone))
    intake = intake_from_record(learn_frame([zoned]).to_record())
    for frame in naive, naive.astype(str), zoned.astype(str):
        assert_array_equal(intake.encode(frame), intake.encode(zoned))
    for frame in zoned, zoned.astype(str):
        with pytest.raises(ValueError, match="has a time zone, and the times in training had none"):
            learn_frame([naive]).encode(frame)
    from_text = learn_frame([zoned.astype(str)])
    if zone == "Europe/Oslo":  # Its text shows two offsets, and not the zone.
        with pytest.raises(ValueError, match="the times in training had several"):
            from_text.encode(naive)
    else:
        assert_array_equal(from_text.encode(naive), intake.encode(zoned))


def test_format_2_reads_cells_as_it_did():
    columns = (
        Column("at", "date", 0.0, date_format="%d/%m/%y"),
        Column("depth", "number", 0.0),
        Column("town", "text", categories=(str("Umeå".encode()),)),
    )
    record = TableIntake(columns, None, Notation(missing=("-99.9",))).to_record()
    for column in record["table"]["columns"]:
        del column["zone"], column["first_year"]
    del record["table"]["notation"]["has_raw_cells"]
    cells = {
        "at": ["01/01/68", "1970-01-02T09:00+09:00"],
        "depth": np.float32([-99.9, 1]),
        "town": ["Umeå".encode(), b"Lund"],
    }
    for frame in cells, pa.table(cells):
        X = intake_from_record(upgrade_intake(record, 2)).encode(frame)
        assert X.tolist() == [[35_794, float(np.float32(-99.9)), 1], [1, 1, 0]]


def test_lists_past_the_limit_or_of_a_stray_length_are_named():
    with pytest.raises(ValueError, match="65,537 values, and the limit is 65,536"):
        learn_frame([pd.DataFrame({"v": [np.zeros(65_537)] * 2})])
    with pytest.raises(ValueError, match=r"position 20: .* is not a list of 2 numbers"):
        learn_frame([pd.DataFrame({"v": [[1, 2]] * 20 + [[1]]})])
