"""What columns and labels are taken to mean, alike in a file and in a frame."""

import numpy as np
import pandas as pd
import pytest

from srelm import RELMClassifier, RELMRegressor
from srelm.io import read_table

pytestmark = pytest.mark.usefixtures("notices")

N = 120
SORTED, ALTERNATING = np.repeat([*"abc"], N // 3), np.tile([*"ab"], N // 2)
NOISE = np.random.default_rng(0).normal(size=N)


@pytest.fixture
def write(tmp_path):
    def write(columns, name="a.csv"):
        pd.DataFrame(columns).to_csv(tmp_path / name, index=False)
        return tmp_path / name

    return write


@pytest.fixture
def learn(write):
    """The intake of a file, once it is known to be that of the frame."""

    def learn(columns, y):
        is_quantity = np.asarray(y).dtype.kind == "f"
        intake = read_table(write(columns | {"y": y}), regression=is_quantity).intake
        model = (RELMRegressor if is_quantity else RELMClassifier)(hidden="identity", alpha=1.0)
        assert model.fit(pd.DataFrame(columns), y)._model.intake.columns == intake.columns
        return intake

    return learn


@pytest.mark.parametrize(
    ("first", "last"), [(1948, 2001), (1931, 2019), (1935, 1962), (2021, 2072)]
)
def test_two_digit_years_keep_their_order(learn, first, last):
    days = pd.date_range(f"{first}-01-20", f"{last}-12-20", periods=N).normalize()
    intake = learn({"born": days.strftime("%d/%m/%y")}, ALTERNATING)
    read = intake.encode({"born": days.strftime("%d/%m/%y").tolist()})[:, 0]
    assert (np.diff(read) > 0).all()
    if last < 2020:
        assert read.tolist() == (days - pd.Timestamp(0)).days.tolist()


def test_two_digit_years_that_fill_a_century_are_refused(write):
    with pytest.raises(ValueError, match="all 100 values"):
        read_table(write({"born": [f"25/12/{k % 100:02}" for k in range(N)], "y": ALTERNATING}))


@pytest.mark.parametrize(
    ("cells", "y", "n_features"),
    [
        (["008.5", "008.50", "401.9"], ALTERNATING, 3),
        (["008.5", "012.0", "401.9"], ALTERNATING, 1),
        (["1.1", "1.10", "2.5", "2.5"], ALTERNATING, 3),
        (["1.5", "1.50", "2.5"], ALTERNATING, 1),
        (["BB", "Bb", "bb"], ALTERNATING, 3),
        (["mW", "MW", "kW", "kW"], ALTERNATING, 3),
        (["Oslo", "OSLO", "Rome"], ALTERNATING, 2),
        (["mW", "MW", "kW", "kW"], NOISE + 3 * (ALTERNATING == "a"), 3),
    ],
)
def test_spellings_stay_apart_where_they_differ(learn, cells, y, n_features):
    assert learn({"v": np.resize(cells, N)}, y).n_features == n_features


@pytest.mark.parametrize(
    ("name", "values", "y", "is_kept"),
    [
        ("tube_ID", 20 + NOISE, ALTERNATING, True),
        ("tube_ID", 7 * np.arange(N), ALTERNATING, False),
        ("No", np.arange(N), ALTERNATING, False),
        ("plant", 501 + np.arange(N), SORTED, False),
        ("plant", np.arange(N)[::-1] * 5 // 4, SORTED, False),
        ("house", np.arange(N), np.sort(NOISE), False),
        ("load", np.arange(N), np.arange(N) + 3 * NOISE, True),
        ("load", np.arange(N), np.arange(N) ** 2.0, True),
        ("x", np.arange(N), SORTED, True),
        ("built", 1900 + np.arange(N), SORTED, True),
        ("Unnamed: 0", np.arange(N) % 30, ALTERNATING, False),
        ("Unnamed: 0", NOISE, ALTERNATING, True),
    ],
)
def test_only_what_labels_the_rows_is_left_out(learn, name, values, y, is_kept):
    order = np.random.default_rng(1).permutation(N) if name == "plant" else slice(None)
    assert (name in learn({name: values[order], "other": NOISE}, y[order]).names) == is_kept


def test_a_counter_that_is_the_only_column_stays(learn):
    assert learn({"No": np.arange(N)}, SORTED).names == ["No"]


def test_a_nameless_column_of_measurements_or_categories_stays(write):
    for cells in NOISE, SORTED:
        assert len(read_table(write({"": cells, "x": NOISE, "y": ALTERNATING})).intake.names) == 2


@pytest.mark.parametrize("effect", ["none", "plain", "masked", "one category", "interaction"])
@pytest.mark.parametrize("is_quantity", [False, True])
def test_many_categories_stay_only_if_they_help(learn, effect, is_quantity):
    rng = np.random.default_rng(0)
    codes, (x, noise) = rng.integers(60, size=1_500), rng.normal(size=(2, 1_500))
    own = rng.normal(size=60)[codes]
    effects = {
        "none": x,
        "plain": own / 2,
        "masked": 5 * x + 1.5 * own,
        "one category": 9 * (codes == 7),
        "interaction": 2 * x * own,
    }
    y = effects[effect] + noise
    columns = {"email": [f"user{code}@example.org" for code in codes], "x": x}
    assert ("email" in learn(columns, y if is_quantity else y > 0.5).names) == (effect != "none")


def labelled(write, labels):
    return write({"x": np.arange(len(labels)) % 7 / 2, "y": labels})


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["yes", "yes", "Yes", "no", "no", "NO"], ["no", "yes"]),
        (["1", "1.0", "2"], [1, 2]),
        (["BB", "Bb", "bb"], ["BB", "Bb", "bb"]),
        (["yes", "no", "NA"], ["no", "yes"]),
        (["0", "1", "None"], [0, 1]),
        (["cat", "dog", "?"], ["cat", "dog"]),
        (["EU", "NA", "SA"], ["EU", "NA", "SA"]),
        (["None", "Mild", "Severe"], ["Mild", "None", "Severe"]),
        (["+", "-"], ["+", "-"]),
        (list(range(40)), list(range(40))),
        (list(range(101, 190, 3)), list(range(101, 190, 3))),
    ],
)
def test_labels_that_are_settled(write, labels, classes):
    data = read_table(path := labelled(write, labels * 5))
    assert np.unique(data.y).tolist() == classes
    assert read_table(path, like=data).y.tolist() == data.y.tolist()


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        ([*"aAbB"] * 5, "may be one class or several"),
        (["07", "7", "8"] * 5, "may be one class or several"),
        (["cat", "dog", "NA"] * 5, "may be a class or a gap"),
        (["setosa", "virginica"] * 10 + ["setossa"], "may be 'setosa' misspelt"),
        ([*range(100_000, 400_000, 5_000)] * 5, "--regression"),
        (np.random.default_rng(0).normal(45, 8, 3_000).astype(int).tolist(), "--regression"),
    ],
)
def test_labels_in_doubt_are_refused_unless_they_are_text(write, labels, message):
    with pytest.raises(ValueError, match=message):
        read_table(path := labelled(write, labels))
    assert read_table(path, text="y").y.tolist() == labels


def test_one_long_label_does_not_widen_the_others(write):
    labels = ["a", "b"] * 20 + ["c" * 20_000] * 2
    data = read_table(labelled(write, labels))
    model = RELMClassifier(hidden="identity", alpha=1.0).fit(data.X, labels)
    assert data.y.nbytes == model.predict(data.X).nbytes == 8 * len(labels)


def test_a_new_file_s_percentages_and_empty_columns(write):
    shares = np.linspace(0.1, 0.9, N)
    trained = read_table(write({"rate": shares, "x": NOISE, "y": ALTERNATING}))
    assert read_table(write({"rate": ["40%"], "x": [0]}), like=trained).X[0, 0] == 0.4
    with pytest.raises(ValueError, match=r"'0\.4%' is not a number"):
        read_table(write({"rate": ["0.4%"], "x": [0]}), like=trained)
    with pytest.raises(ValueError, match=r"empty in all 120 rows.*'rate'"):
        read_table(write({"rate": [None] * N, "x": NOISE}), like=trained)
