"""Dask, on worker processes that these tests start on the loopback interface."""

import os

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import make_classification

from srelm import HiddenLayer, RELMRegressor, SRELMClassifier
from srelm._data.rows import MAX_HELD_OUT, SAMPLE_SIZE, Rows
from srelm._nodes.families import boxes

da = pytest.importorskip("dask.array")
dd = pytest.importorskip("dask.dataframe")
pd = pytest.importorskip("pandas")
distributed = pytest.importorskip("distributed")

# The data here travels in the graph. Dask leaves sockets to the collector when a worker dies, and
# has deprecations of its own.
pytestmark = pytest.mark.filterwarnings(
    "ignore:Sending large graph",
    "ignore::ResourceWarning",
    "ignore::pytest.PytestUnraisableExceptionWarning",
    "ignore::DeprecationWarning:(dask|distributed|tornado)",
)

X, Y = make_classification(70_000, 6, n_informative=4, n_classes=3, random_state=0)


def model():
    return SRELMClassifier(40, random_state=0)


@pytest.fixture(scope="module")
def expected():
    return model().fit(X, Y)


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "threads_per_worker": 1}
    options["scheduler_kwargs"] = {"dashboard": False}
    with (
        distributed.LocalCluster(n_workers=2, **options) as cluster,
        cluster.get_client() as client,
    ):
        yield client


def assert_same(found, expected):
    assert_array_equal(found.node_order_[:9], expected.node_order_[:9])
    assert_allclose(found.output_weights_, expected.output_weights_, atol=1e-7)
    assert_allclose(found.validation_scores_, expected.validation_scores_)


def test_arrays_give_the_model_of_one_fit_in_memory(client, expected):
    lazy = da.from_array(X, chunks=(9_000, 4))
    fitted = model().fit(lazy, da.from_array(Y, chunks=13_000))
    assert_same(fitted, expected)
    predicted = fitted.predict(lazy)
    assert isinstance(predicted, da.Array) and predicted.shape == (70_000,)
    assert_array_equal(predicted.compute(), fitted.predict(X))
    assert_array_equal(fitted.predict_proba(lazy).compute(), fitted.predict_proba(X))


def test_data_frames_with_an_empty_partition_and_sorted_text_labels(client):
    frame = pd.DataFrame(X, columns=list("abcdef")).assign(label=np.array(list("xyz"))[Y], w=Y + 1)
    frame = frame.sort_values("label", ignore_index=True)
    lazy = dd.from_pandas(frame, npartitions=7).query("index < 10000 or index >= 20000")
    frame, columns = lazy.compute(), list("abcdef")
    fitted = model().fit(lazy[columns], lazy["label"], lazy["w"])
    assert_same(fitted, model().fit(frame[columns], frame["label"], frame["w"]))
    assert_array_equal(fitted.predict(lazy[columns]).compute(), fitted.predict(frame[columns]))
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(lazy[columns[::-1]])


@pytest.mark.parametrize("n", [300, 30_000])
def test_regression(client, n):
    regressor = RELMRegressor(hidden=HiddenLayer(30, random_state=0).fit(X[:300]), alpha=1)
    found = regressor.fit(
        da.from_array(X[:n], chunks=(7_000, 6)), np.sin(X[:n, :2])
    ).output_weights_
    assert_allclose(found, regressor.fit(X[:n], np.sin(X[:n, :2])).output_weights_, atol=1e-7)


def test_only_a_bounded_sample_reaches_the_client(client, monkeypatch):
    sizes, keys = [], Rows.keys
    monkeypatch.setattr(
        Rows, "keys", lambda rows, **kw: sizes.append(len(rows)) or keys(rows, **kw)
    )
    model().set_params(hidden="gaussian").fit(da.from_array(X, chunks=(9_000, 6)), Y)
    assert max(sizes) == SAMPLE_SIZE + MAX_HELD_OUT
    grow = boxes.grow_boxes
    monkeypatch.setattr(
        boxes, "grow_boxes", lambda U, *rest: sizes.append(len(U)) or grow(U, *rest)
    )
    model().set_params(hidden="boxes").fit(da.from_array(X, chunks=(9_000, 6)), Y)
    assert max(sizes) == boxes.MAX_TREE_ROWS


def test_bad_blocks_are_named_and_change_nothing(client, expected):
    spoilt, before = X.copy(), expected.output_weights_
    spoilt[-1, 0] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        expected.fit(da.from_array(spoilt, chunks=(9_000, 6)), Y)
    with pytest.raises(ValueError, match="but y has 69999"):
        expected.fit(da.from_array(X), Y[1:])
    assert expected.output_weights_ is before


def test_a_worker_dies_while_it_makes_statistics(client, expected, tmp_path):
    visits = tmp_path / "visits"

    def die_on_second_visit(block, block_id=None):  # The first is for the sample.
        if block_id[0] == 5:
            with visits.open("a") as file:
                file.write("x")
            if visits.read_text() == "xx":
                os._exit(1)
        return block

    lazy = da.from_array(X, chunks=(9_000, 6)).map_blocks(die_on_second_visit, meta=X[:0])
    assert_same(model().fit(lazy, Y), expected)
    assert visits.read_text().startswith("xxx")


def test_columns_of_a_merged_frame_stay_with_their_labels(client):
    rng, n = np.random.default_rng(0), 24_000
    left = pd.DataFrame({"key": rng.permutation(n), "chunks": rng.random(n)}).eval("y = chunks")
    right = pd.DataFrame({"key": rng.permutation(n), "other": rng.random(n)})
    merged = dd.from_pandas(left, npartitions=6).merge(
        dd.from_pandas(right, npartitions=5), on="key", broadcast=False
    )
    rows, y = merged[["chunks"]], merged["y"]
    fitted = RELMRegressor(hidden="identity", alpha=1e-6).fit(rows, y)
    assert fitted.score(left[["chunks"]], left["y"]) > 0.9999
    assert fitted.score(rows, y, merged["other"]) > 0.9999
    assert len(fitted.predict(rows).compute()) == n


def test_scores_equal_those_in_memory(client, expected):
    lazy, weights = da.from_array(X, chunks=(9_000, 6)), Y + 1
    assert expected.score(lazy, Y, weights) == pytest.approx(expected.score(X, Y, weights))
