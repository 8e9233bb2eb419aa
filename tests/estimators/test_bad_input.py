"""Bad input gets an error that names the cause, and leaves the earlier model whole."""

import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.datasets import load_iris

from srelm import HiddenLayer, RELMRegressor, SRELMClassifier, load
from srelm._estimators.classifiers import RELMClassifier

X, Y = load_iris(return_X_y=True)


def with_value(value):
    spoilt = X.copy()
    spoilt[-1, -1] = value
    return spoilt


@pytest.fixture
def model():
    """A fitted model, which must come through the test unchanged."""
    model = SRELMClassifier(20, random_state=0).fit(X, Y)
    before = model.predict_proba(X)
    yield model
    assert_array_equal(model.set_params(n_jobs=None, image_shape=None).predict_proba(X), before)


@pytest.mark.parametrize(
    ("params", "cause"),
    [
        *[
            ({"alpha": a}, "alpha must be")
            for a in (0, -1, np.nan, np.inf, [], [1, 0], "big", None)
        ],
        *[({"n_hidden": n}, "n_hidden must be") for n in (0, 2.5, True, None)],
        ({"hidden": "dense"}, "hidden must be one of"),
        ({"hidden": "conv"}, "give image_shape"),
        ({"hidden": HiddenLayer()}, "must be a fitted"),
        ({"hidden": HiddenLayer(20).fit(X[:, :2])}, "takes 2 features"),
        ({"hidden": "identity"}, "has 3 nodes"),
        ({"hidden": "identity", "activation": "relu"}, "takes no activation"),
        ({"activation": "swish"}, "activation must be"),
        ({"ranking": "auto"}, "ranking must be"),
        ({"n_keep": 21}, "more than the pool"),
        ({"tol": -1}, "tol must be"),
        ({"image_shape": (2, 2)}, "X has 3 features"),
        ({"image_shape": 3}, "image_shape must be"),
        ({"scale": "no"}, "scale must be"),
        ({"n_jobs": 0}, "non-zero integer"),
        ({"keep_statistics": "yes"}, "keep_statistics must be"),
        ({"class_weight": {7: 1}}, "not in y"),
        ({"class_weight": {0: -1}}, "Negative values .* class_weight"),
        ({"class_weight": "even"}, "class_weight must be"),
        ({"class_weight": dict.fromkeys(range(3), 0)}, "weight of zero"),
    ],
)
def test_parameters(model, params, cause):
    with pytest.raises(ValueError, match=cause):
        model.set_params(**params).fit(X[:, :3], Y)


@pytest.mark.parametrize("method", ["fit", "partial_fit", "forget"])
@pytest.mark.parametrize(
    ("X_bad", "y_bad", "weights", "cause"),
    [
        (with_value(np.nan), Y, None, "NaN"),
        (with_value(np.inf), Y, None, "infinity"),
        (with_value(1e200), Y, None, "so large"),
        (np.ma.masked_greater(X, 7), Y, None, "masked"),
        (X[:0], Y[:0], None, "0 sample"),
        (X, Y[1:], None, "inconsistent numbers"),
        (X, Y + 0.5, None, "continuous"),
        (X, np.where(Y, Y, np.nan), None, "NaN"),
        (X, np.array([None, *"ab" * 74, "a"]), None, "missing labels"),
        (X, pd.Series(["a", None] * 75, dtype="string"), None, "missing labels"),
        (X, pd.Series([1, None] * 75, dtype="Int64"), None, "missing labels"),
        (X, ["a", 1] * 75, None, "mixes"),
        (X, np.column_stack([Y, Y]), None, "0 and 1"),
        (X, Y, -np.ones(150), "Negative values .* sample_weight"),
        (X, Y, np.ones(3), "shape"),
    ],
)
def test_data(model, method, X_bad, y_bad, weights, cause):
    with pytest.raises(ValueError, match=cause):
        getattr(model, method)(X_bad, y_bad, sample_weight=weights)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda m: m.fit(X[:9], Y[:9]), "only one class"),
        (lambda m: m.fit(X, Y, X_val=X), "given together"),
        (lambda m: m.fit(X[:99], Y[:99], X_val=X, y_val=Y), r"not fitted: \[2\]"),
        (lambda m: m.fit(X, Y, X_val=X[:, :2], y_val=Y), "2 features"),
        (lambda m: m.fit_batches([]), "no rows"),
        (lambda m: m.fit_batches([X]), "Each batch"),
        (lambda m: m.fit_batches([(X[:, :2], Y), (X, Y)]), "4 features"),
        (lambda m: m.partial_fit(X, Y.astype(str)), "text and numbers"),
        (lambda m: m.partial_fit(X, np.eye(3)[Y]), "has changed"),
        (lambda m: m.partial_fit(with_value(1e130), Y), "so large"),
        (lambda m: m.forget(X, Y), "cannot be forgotten"),
        (lambda m: m.forget(X[:60], 0 * Y[:60]), "cannot be forgotten"),
        (lambda m: m.set_params(alpha=5).partial_fit(X, Y), "parameters have changed"),
        (lambda m: m.set_params(class_weight={0: 2}).forget(X[:9], Y[:9]), "have changed"),
        (lambda m: m.set_params(class_weight={"0": 2}).fit_batches([(X, Y)]), "not in y"),
        (lambda m: m.predict(X[:, :3]), "3 features"),
        (lambda m: m.predict(with_value(np.nan)), "NaN"),
    ],
)
def test_calls(model, call, cause):
    with pytest.raises(ValueError, match=cause):
        call(model)


def test_a_shared_layer_knows_its_columns():
    frame = pd.DataFrame(X, columns=list("abcd"))
    model = RELMRegressor(hidden=HiddenLayer(5).fit(frame), random_state=0)
    expected = model.fit(frame, Y).predict(frame)
    assert np.allclose(model.fit(frame[list("dcba")], Y).predict(frame), expected)
    pixels = HiddenLayer(5, hidden="gaussian", image_shape=(2, 2)).fit(frame)
    with pytest.raises(ValueError, match="in its order"):
        RELMRegressor(hidden=pixels).fit(frame[list("dcba")], Y)


@pytest.mark.parametrize(("x", "y"), [(1e10, 1), (1, 1e20)])
def test_an_update_with_an_outlier_is_refused_if_the_rows_are_gone(x, y, tmp_path):
    RELMRegressor(hidden="identity", alpha=1).fit(X, Y).save(tmp_path / "m.srelm", statistics=True)
    model = load(tmp_path / "m.srelm")
    before = model.predict(X)
    with pytest.raises(ValueError, match=r"Row 0 has .* would spoil the model"):
        model.partial_fit([[x, 1, 1, 1]], [y])
    assert_array_equal(model.predict(X), before)


def test_a_row_whose_weight_has_swamped_the_sums_cannot_be_forgotten():
    model = RELMRegressor(hidden="identity", alpha=1).fit(X, Y).partial_fit(X[:1], Y[:1], 1e14)
    with pytest.raises(ValueError, match=r"Fit again|cannot be forgotten"):
        model.forget(X[:1], Y[:1], 1e14)


def test_a_regression_has_no_accuracy():
    with pytest.raises(ValueError, match="for classifiers"):
        RELMRegressor(scoring="accuracy").fit(X, Y)


def test_a_fit_beyond_memory_is_refused_with_its_size(model):
    with pytest.raises(MemoryError, match=r"needs about [\d,.]+ GB.*Lower n_hidden"):
        model.set_params(n_hidden=10**10).fit(X, Y)


INTERRUPTED = """
import numpy as np
from srelm import RELMRegressor

X = np.broadcast_to(np.arange(4.0), (3_000_000, 4))
model = RELMRegressor(5, hidden="uniform").fit(X[:9], X[:9, 0])
try:
    model.set_params(n_hidden=5000, verbose=1).fit(X, X[:, 0])
except KeyboardInterrupt:
    print(model.n_hidden_)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_stops_a_fit_of_many_minutes(tmp_path):
    code = f"import signal; signal.signal(signal.SIGINT, signal.default_int_handler)\n{INTERRUPTED}"
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code], cwd=tmp_path, **pipes) as child:
        try:
            seen = b""
            while b"Statistics" not in seen and child.poll() is None:
                seen += child.stderr.read1()
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0].strip() == b"5"
        finally:
            child.kill()


@pytest.mark.parametrize("column", [["a", "b"], [1, np.nan]])
def test_an_array_of_raw_columns_is_told_to_be_a_frame(column):
    with pytest.raises(ValueError, match="in a data frame"):
        SRELMClassifier().fit(np.c_[column, [1.0, 2.0]], [0, 1])


def test_images_with_no_shape_are_told_to_give_it():
    with pytest.raises(ValueError, match="give image_shape"):
        SRELMClassifier().fit(np.ones((2, 3, 3)), [0, 1])


def test_plain_arrays_with_nan_are_refused_even_where_no_node_reads_them():
    rows = np.random.default_rng(0).standard_normal((50, 6))
    model = SRELMClassifier(hidden="identity", n_keep=1).fit(rows, rows[:, 0] > 0)
    rows[7, 5] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        model.predict(rows)
    with pytest.raises(ValueError, match="NaN"):
        RELMClassifier().fit(rows, rows[:, 0] > 0)
