"""Frames of raw columns, and records."""

import pickle
import subprocess
import sys

import dask.dataframe as dd
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.inspection import permutation_importance
from sklearn.model_selection import GridSearchCV, cross_val_score

from srelm import HiddenLayer, Predictor, RELMClassifier, RELMRegressor, load
from srelm._data import expansion, rows
from srelm._model.inputs import InputKind, SparseRows
from srelm._network import Layer
from srelm._serving import engine, predictor
from srelm.io import read_table

N = 300
RNG = np.random.default_rng(0)
FRAME = pd.DataFrame(
    {
        "customer_id": np.arange(N),
        "city": RNG.choice(np.array(["Oslo", "Rome", None]), N),
        "plan": pd.Categorical(RNG.choice(["a", "b"], N)),
        "age": pd.array(np.where(RNG.random(N) < 0.3, None, RNG.integers(20, 70, N)), "Int64"),
        "owner": RNG.random(N) < 0.5,
        "seen": pd.to_datetime(RNG.integers(10**9, 10**9 + 10**8, N), unit="s", utc=True),
        "wait": pd.to_timedelta(RNG.integers(10**6, size=N), unit="s"),
    }
)
Y = np.asarray((FRAME.city.fillna("") == "Oslo") | FRAME.age.isna(), int)
FEATURES = [
    *("city is missing", "city=Oslo", "city=Rome", "plan=a", "plan=b", "age", "age is missing"),
    *("owner", "seen", "hour of seen", "weekday of seen", "month of seen", "wait"),
]


def make(cls=RELMClassifier, **params):
    return cls(**{"hidden": "identity", "alpha": 1.0, "random_state": 0} | params)


@pytest.fixture(scope="module")
def fitted():
    return make().fit(FRAME, Y)


def test_a_frame_is_encoded_as_its_file_is(fitted, tmp_path):
    FRAME.assign(y=Y).to_csv(tmp_path / "a.csv", index=False)
    FRAME.assign(y=Y).to_parquet(tmp_path / "a.parquet")
    intake = fitted._model.intake
    assert intake.feature_names == FEATURES
    for path in tmp_path.iterdir():
        data = read_table(path)
        assert data.intake.columns == intake.columns
        assert_array_equal(data.X, intake.encode(FRAME))
        assert_array_equal(fitted.predict(read_table(path, like=fitted).X), fitted.predict(FRAME))


def test_a_gap_can_tell_the_class(fitted):
    assert fitted.score(FRAME, Y) == 1


@pytest.mark.parametrize(
    "convert",
    [
        pa.Table.from_pandas,
        pl.from_pandas,
        lambda frame: frame.astype(object),
        lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
        lambda frame: frame.assign(seen=frame.seen.dt.tz_convert("+09:00")),
    ],
    ids=["Arrow", "polars", "objects", "Arrow in pandas", "another zone"],
)
def test_every_kind_of_frame_gives_one_model(fitted, convert):
    table = convert(FRAME.assign(y=Y))
    X = table.select(list(FRAME)) if hasattr(table, "select") else table[list(FRAME)]
    assert_array_equal(
        make().fit(X, table["y"] if hasattr(table, "select") else Y).output_weights_,
        fitted.output_weights_,
    )
    assert_array_equal(fitted.decision_function(table), fitted.decision_function(FRAME))


def test_attributes_go_by_the_frame_s_columns(fitted, tmp_path):
    fitted.save(tmp_path / "m")
    for model in fitted, load(tmp_path / "m"), pickle.loads(pickle.dumps(fitted)):
        assert (model.n_features_in_, list(model.feature_names_in_)) == (7, list(FRAME))
        shares = dict(zip(FRAME, model.feature_importances_, strict=True))
        assert shares["city"] + shares["age"] > 0.75 and shares["customer_id"] == 0
        assert sum(shares.values()) == pytest.approx(1)
        outputs = (
            model.hidden_layer_.transform(FRAME) @ model.output_weights_.T + model.output_bias_
        )
        assert_allclose(outputs.ravel(), fitted.decision_function(FRAME), atol=1e-4)


def test_scikit_learn_s_tools(fitted):
    assert cross_val_score(make(), FRAME, Y, cv=2, error_score="raise").min() > 0.95
    search = GridSearchCV(make(), {"alpha": [1.0, 1e9]}, cv=2, error_score="raise").fit(FRAME, Y)
    assert search.best_score_ > 0.95
    drops = permutation_importance(fitted, FRAME, Y, n_repeats=1, random_state=0).importances_mean
    assert list(FRAME.columns[drops > 0.1]) == ["city", "age"]


def test_updates_take_frames(fitted):
    model = make().partial_fit(FRAME[:100], Y[:100]).partial_fit(FRAME[100:], Y[100:])
    assert pickle.loads(pickle.dumps(model)).score(FRAME, Y) == 1
    model = make().fit(FRAME[:200], Y[:200], X_val=FRAME[200:], y_val=Y[200:])
    before = model.output_weights_
    model.partial_fit(FRAME[200:], Y[200:]).forget(FRAME[200:], Y[200:])
    assert_allclose(model.output_weights_, before, atol=1e-8)
    batches = ((FRAME[start : start + 3], Y[start : start + 3]) for start in range(0, 90, 3))
    assert make().fit_batches(batches)._model.intake.feature_names == FEATURES


@pytest.mark.parametrize("size", [1, 20])
def test_a_stream_learns_a_category_that_comes_late(size):
    frame = pd.DataFrame({"x": np.arange(40.0) % 7, "city": [*"ab" * 10, *"ac" * 10]})
    y, model = frame.city == "c", make()
    for start in range(0, 40, size):
        model.partial_fit(frame[start : start + size], y[start : start + size])
    assert_allclose(model.decision_function(frame), make().fit(frame, y).decision_function(frame))
    assert model.score(frame, y) == 1


def test_a_common_category_that_a_finished_fit_lacks_is_refused():
    frame = pd.DataFrame({"x": np.arange(80.0) % 7, "city": [*"ab" * 20, *"ac" * 20]})
    y = frame.city == "a"
    model = make().fit(frame[:40], y[:40])
    with pytest.raises(ValueError, match="'c' is common in column 'city'"):
        model.partial_fit(frame[40:], y[40:])
    assert model.score(frame[:40], y[:40]) == 1


@pytest.mark.parametrize("columns", [list(FRAME), ["age", "owner"]], ids=["raw", "gaps"])
def test_dask_frames(columns):
    lazy = dd.from_pandas(FRAME.assign(y=Y), npartitions=3)
    model, local = make().fit(lazy[columns], lazy.y), make().fit(FRAME[columns], Y)
    assert_allclose(model.output_weights_, local.output_weights_, atol=1e-8)
    assert_array_equal(model.predict(lazy[columns]).compute(), local.predict(FRAME))
    assert model.score(lazy[columns], lazy.y) == local.score(FRAME, Y)


def test_a_shared_layer_brings_its_encoding(tmp_path):
    layer = pickle.loads(pickle.dumps(HiddenLayer(hidden="identity").fit(FRAME)))
    some = FRAME.city.fillna("") != "Rome"
    make(hidden=layer).fit(FRAME[some], Y[some]).save(tmp_path / "m")
    assert load(tmp_path / "m").fit(FRAME[some], Y[some])._model.intake.feature_names == FEATURES


def test_records_are_served_as_their_frame_is(fitted, tmp_path, monkeypatch):
    fitted.save(tmp_path / "m")
    expected, records = fitted.predict_proba(FRAME), FRAME.to_dict("records")
    as_json = FRAME.astype({"seen": str, "wait": str}).to_dict("records")
    for model in fitted, Predictor.load(tmp_path / "m"):
        assert_array_equal(model.predict_proba(records), expected)
        assert_array_equal(model.predict_proba(as_json[7]), expected[7:8])
        assert model.classify(records[0]).labels == Y[:1]
    assert model.predict_proba([]).shape == (0, 2)
    monkeypatch.setattr(predictor, "MAX_WHOLE_FEATURES", 0)
    assert_array_equal(model.predict_proba(FRAME), expected)
    monkeypatch.setattr(engine, "MAX_PIECE_VALUES", 500)
    assert_array_equal(Predictor.load(tmp_path / "m").predict_proba(FRAME), expected)


def test_a_wide_linear_model_serves_a_frame(monkeypatch):
    model = make(scale=False).fit(frame := FRAME[["city", "age"]], Y)
    expected = model.decision_function(frame)
    monkeypatch.setattr(Layer, "is_wide_and_plain", True)
    monkeypatch.setattr(predictor, "MAX_WHOLE_FEATURES", 0)
    assert_allclose(Predictor(model._model).decision_function(frame), expected, atol=1e-4)


def test_a_record_is_served_with_no_library_of_frames(fitted, tmp_path):
    fitted.save(tmp_path / "m")
    record = dict.fromkeys(FRAME) | {"city": "Oslo", "seen": "2002-01-31"}
    script = f"""
import sys
from srelm import Predictor
print(*Predictor.load(sys.argv[1]).predict({record}), *sys.modules)
"""
    command = [sys.executable, "-P", "-c", script, tmp_path / "m"]
    label, *modules = subprocess.check_output(command, text=True).split()
    assert label == "1"
    assert not {"pandas", "polars", "pyarrow", "sklearn"} & set(modules)


pytestmark = pytest.mark.filterwarnings("ignore:.* column .* is left out")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda record: record | {"age": "old"}, "'age', position 1: 'old' is not a number"),
        (lambda record: record | {"age": np.inf}, "'inf' is not a number"),
        (lambda record: record | {"owner": 2}, "'2' is not true or false"),
        (lambda record: record | {"seen": 1_700_000_000}, "is not a date"),
        (lambda record: record | {"city": ["Oslo"]}, "is not one category"),
        (lambda record: {"town": "Oslo"}, "missing or repeated: 'city', .*Record 1 has 'town'"),
        (list, "Record 1 is a list"),
    ],
)
def test_a_bad_record_is_named(fitted, change, message):
    record = FRAME.iloc[0].to_dict()
    with pytest.raises(ValueError, match=message):
        fitted.predict([record, change(record)])


@pytest.mark.parametrize("names", [["a", "b", "c"], [2, 0, 1]])
def test_a_frame_of_numbers_is_read_as_it_is_beside_text(names, tmp_path):
    a, b, c = names
    frame = pd.DataFrame({a: RNG.normal(size=30), b: np.arange(30) % 7, c: RNG.random(30) < 0.5})
    model, y = make(RELMRegressor).fit(frame, frame[a]), frame[a]
    beside = make(RELMRegressor).fit(frame.assign(word="same"), y)
    assert model._model.intake.columns == beside._model.intake.columns
    expected = model.predict(frame)
    frame.to_csv(tmp_path / "a.csv", index=False)
    own_file = read_table(tmp_path / "a.csv", like=model).X
    for X in frame.to_dict("records"), frame.to_numpy(), own_file, frame.assign(y=y).iloc[:, ::-1]:
        assert_allclose(model.predict(X), expected)
    assert_array_equal(Predictor(model._model).predict(frame.iloc[:, ::-1]), expected)
    gappy = frame.mask(np.eye(30, 3, dtype=bool))
    assert_allclose(model.predict(gappy), beside.predict(gappy))
    with pytest.raises(ValueError, match="knows no column names"):
        model.fit(frame.to_numpy(float), y).predict({a: 1, b: 2, c: True})


@pytest.mark.parametrize("dtype", ["uint8", "float32"])
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.Table.from_pandas])
def test_a_frame_of_one_dtype_keeps_it(dtype, convert):
    X = RNG.integers(256, size=(40, 70)).astype(dtype)
    frame, y = convert(pd.DataFrame(X).add_prefix("p")), X[:, 0] > 99
    model = make().fit(frame, y)
    assert model._model.intake.as_features(frame).dtype == dtype
    assert_allclose(model.decision_function(frame), make().fit(X, y).decision_function(X))


def test_an_array_may_hold_a_column_that_was_left_out():
    frame = pd.DataFrame({"id": np.arange(N), "x": RNG.normal(size=N)})
    model = make().fit(frame, frame.x > 0)
    assert model._model.intake.names == ["x"]
    for served in model, Predictor(model._model):
        assert_array_equal(served.predict(frame.to_numpy()), model.predict(frame))


def test_a_sparse_frame_stays_a_matrix():
    frame = pd.DataFrame(np.eye(20), columns=[*"abcdefghijklmnopqrst"])
    assert make().fit(frame.astype(pd.SparseDtype(float, 0)), Y[:20])._model.intake is None


def test_very_many_categories_are_never_all_expanded(monkeypatch, tmp_path):
    codes = RNG.integers(60, size=900)
    frame, y = pd.DataFrame({"shop": [f"s{code}x" for code in codes]}), codes % 2
    expected = make().fit(frame, y).decision_function(frame)
    monkeypatch.setattr(expansion, "MAX_DENSE_FEATURES", 0)
    monkeypatch.setattr(rows, "MIN_WIDE_FEATURES", 50)
    monkeypatch.setattr(expansion, "PIECE_FEATURES", 6_000)
    assert_allclose(make().fit(frame, y).decision_function(frame), expected, atol=1e-5)
    frame.assign(y=y).to_csv(tmp_path / "a.csv", index=False)
    data = read_table(tmp_path / "a.csv")
    assert data.X.nnz == 900
    for X in data.X, read_table(tmp_path / "a.csv", like=data).X:
        assert_array_equal(X.toarray(), data.intake.encode(frame))
    assert rows.kind_of(data.X, InputKind()) == InputKind()
    monkeypatch.setattr(expansion, "MAX_MIXED_COLUMNS", 50)
    assert rows.kind_of(read_table(tmp_path / "a.csv").X, InputKind()) == SparseRows()


def test_an_array_is_not_taken_for_the_frame(fitted):
    with pytest.raises((TypeError, ValueError), match="Pass a data frame"):
        fitted.predict(FRAME.to_numpy())
    frame = FRAME[["customer_id", "age"]].astype(float)  # One feature is lost, and one gained.
    with pytest.raises(ValueError, match="not their features"):
        make().fit(frame, Y).predict(frame.dropna().to_numpy()[:1])


def test_pandas_own_types():
    frame = pd.DataFrame(
        {
            "band": pd.cut([1, 9, 9, 1], [0, 5, 10]),
            "code": pd.Categorical([7, 8, 8, None]),
            "month": pd.period_range("2024-01", periods=4, freq="M"),
            "paid": pd.array([True, None, False, True], "boolean"),
            "place": [np.array([1.0, 2.0]), [3, 4], None, (5, 6)],
            "tags": [["a"], [], ["b"], ["a"]],
        }
    )
    intake = make().fit(frame, [0, 1, 1, 0])._model.intake
    assert dict(zip(intake.feature_names, intake.encode(frame)[1], strict=True)) == {
        **{"band=(0, 5]": 0, "band=(5, 10]": 1, "code is missing": 0, "code=7": 0, "code=8": 1},
        **{"month": 19_754, "month of month": 2, "paid": 1, "place[0]": 3, "place[1]": 4},
    }


def test_a_failed_fit_names_the_cell_and_leaves_the_model_whole():
    model = make().fit(FRAME, Y)
    with pytest.raises(ValueError, match=r"'size', position 2: 'big' is not a number.*categorical"):
        model.fit(pd.DataFrame({"size": ["1", "2", "big", "4"]}), [0, 1, 0, 1])
    assert (model.n_features_in_, model.score(FRAME, Y)) == (7, 1)


@pytest.mark.parametrize("columns", [["city", "size"], ["owner", "size"]], ids=["raw", "numbers"])
def test_a_gross_value_is_named_by_its_column(columns):
    frame = FRAME.assign(size=np.where(np.arange(N) == 9, 999_999, RNG.normal(size=N)))
    with pytest.warns(UserWarning, match="Row 9 has 999,999 in column 'size'"):
        make().fit(frame[columns], Y)
