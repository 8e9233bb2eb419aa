import json
import sys
from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, softmax

from benchmarks import twin
from srelm._encoding.columns import Column
from srelm._encoding.intake import TableIntake
from srelm._export.onnx import export_onnx, to_onnx
from srelm._model.heads import LabelHead, QuantityHead
from srelm._model.model import Model
from srelm._network import (
    PRECISIONS,
    AffineNodes,
    ColumnNodes,
    Convolution,
    Layer,
    Network,
    RadialNodes,
    Scaling,
)
from srelm._network.codegen import graph
from tests.network.networks import ACTIVATIONS, classifier, draw_cascade, with_readout

onnx = pytest.importorskip("onnx")
onnxruntime = pytest.importorskip("onnxruntime")

IMAGE = (9, 8, 2)
N_FEATURES = 9 * 8 * 2
TOLERANCE = {"float32": 1e-4, "float64": 1e-12}


def make_network(
    rng, nodes="float32", activation="tanh", precision="float32", n_outputs=3, n_nodes=7, stages=()
):
    n_inputs = stages[-1].n_outputs if stages else N_FEATURES
    gain, bias = rng.uniform(0.5, 1, n_nodes), rng.normal(size=n_nodes)
    if nodes == "columns" and activation != "rbf":
        columns = rng.integers(n_inputs, size=n_nodes, dtype=np.int64)
        made = ColumnNodes(n_inputs, columns, gain, bias, activation)
    else:
        weights = rng.uniform(-63, 63, (n_nodes, n_inputs)).astype("i1" if nodes == "int8" else "f")
        made = AffineNodes(weights, gain / (63 * n_inputs**0.5), bias, "identity")
        metric = rng.random(n_inputs) / n_inputs / 4
        made = (
            RadialNodes(made, metric)
            if activation == "rbf"
            else replace(made, activation=activation)
        )
    coef, intercept = rng.normal(size=(n_outputs, n_nodes)), rng.normal(size=n_outputs)
    return Network.of(Layer.of(made, stages), coef, intercept, precision)


def run(model, X):
    proto = to_onnx(model)
    onnx.checker.check_model(proto, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(proto.SerializeToString(), options)
    dtype = {"tensor(float)": np.float32, "tensor(double)": float}[session.get_inputs()[0].type]
    values = session.run(None, {"X": X.astype(dtype)})
    return {output.name: value for output, value in zip(session.get_outputs(), values, strict=True)}


def assert_close(actual, expected, precision):
    assert actual.dtype == precision
    assert actual.shape == expected.shape
    np.testing.assert_allclose(actual, expected, TOLERANCE[precision], TOLERANCE[precision])


def assert_matches_twin(network, X):
    prediction = run(Model(network, QuantityHead()), X)["prediction"]
    assert prediction.dtype == float
    assert_close(prediction.astype(network.precision), twin.outputs(network, X), network.precision)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def X(rng):
    return rng.normal(size=(40, N_FEATURES))


@pytest.fixture(params=PRECISIONS)
def precision(request):
    return request.param


@pytest.mark.parametrize("n_nodes", [1, 7])  # Runtimes fuse a single factor in float32.
@pytest.mark.parametrize("nodes", ["int8", "float32", "columns"])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_every_layer(nodes, activation, precision, n_nodes, rng, X):
    assert_matches_twin(make_network(rng, nodes, activation, precision, n_nodes=n_nodes), X)


@pytest.mark.parametrize("dtype", ["int8", "float32"])
@pytest.mark.parametrize(
    ("n_filters", "size", "window", "stride"),
    [(3, 3, 3, 2), (1, 1, 1, 1), (17, 4, 5, 9), (2, 2, 2, 3)],
)
def test_convolution(dtype, n_filters, size, window, stride, precision, rng):
    filters = rng.uniform(-9, 9, (n_filters, size, size, 2)).astype(dtype)
    convolution = Convolution(IMAGE, filters, rng.normal(size=n_filters), window, stride, size // 2)
    scaling = Scaling.of_all(
        rng.random(N_FEATURES), rng.random(N_FEATURES) / 2000, np.zeros(N_FEATURES, bool)
    )
    network = make_network(rng, "float32", "rbf", precision, stages=(scaling, convolution))
    X = rng.integers(256, size=(5, N_FEATURES))
    assert_matches_twin(network, X)
    assert run(classifier(network), X[:0])["probabilities"].shape == (0, 3)


@pytest.mark.parametrize("seed", range(6))
def test_blocks_and_exits(seed, precision):
    network, X = draw_cascade(seed)
    model, expected = classifier(replace(network, precision=precision)), twin.outputs(network, X)
    first_exit = np.flatnonzero(twin.exits_taken(network, X) == 0)
    for rows in (np.arange(len(X)), first_exit, first_exit[:0]):
        scores = run(model, X[rows])["scores"].reshape(expected[rows].shape)
        # A mean times its count may miss the sum by a bit, and so tip a byte's level.
        is_close = np.isclose(scores, expected[rows], TOLERANCE[precision], TOLERANCE[precision])
        assert np.sum(~is_close.all(axis=1)) <= 1


def test_pruned_columns(precision, rng, X):
    scaling = Scaling.of_all(rng.random(N_FEATURES), rng.random(N_FEATURES))
    network = make_network(rng, "columns", precision=precision, stages=(scaling,))
    assert_matches_twin(replace(network, layer=network.layer.take(np.arange(7))), X)


def test_large_offsets_and_long_tails_survive(precision, rng, X):
    squashed = np.arange(N_FEATURES) % 2 == 0
    offset = np.where(squashed, 0, 1.7e12)
    X = X * np.where(squashed, 10.0 ** rng.integers(-20, 250, X.shape), 1) + offset
    scaling = Scaling.of_all(offset, rng.uniform(0.5, 1, N_FEATURES), squashed)
    assert_matches_twin(make_network(rng, "float32", "identity", precision, stages=(scaling,)), X)


@pytest.mark.parametrize(("offset", "spread"), [(48.1371, 1e-5), (0, 1e-60), (1e70, 1e60)])
def test_targets_of_any_offset_and_units_survive(offset, spread, rng, X):
    coef = spread * rng.normal(size=(1, 7))
    network = with_readout(make_network(rng, n_outputs=1), coef, np.array([offset], float))
    prediction = run(Model(network, QuantityHead()), X)["prediction"]
    np.testing.assert_allclose(prediction, twin.outputs(network, X), rtol=0, atol=1e-4 * spread)


def test_a_row_that_could_overflow_is_refused(rng, X):
    scaling = Scaling.of_all(np.zeros(N_FEATURES), np.ones(N_FEATURES))
    X[3, :2] = 1e50, -1e49
    with pytest.raises(Exception, match="or_overflow"):
        run(classifier(make_network(rng, stages=(scaling,))), X)


@pytest.mark.parametrize("n_outputs", [1, 2, 5])
def test_classification(n_outputs, precision, rng, X):
    network = make_network(rng, precision=precision, n_outputs=n_outputs)
    network = with_readout(
        network, intercept=network.exits[0].intercept - twin.outputs(network, X).mean(axis=0)
    )
    outputs, y = run(classifier(network), X), twin.outputs(network, X)
    assert list(outputs) == ["prediction", "probabilities", "scores"]
    assert_close(outputs["scores"], y.squeeze(), precision)
    if n_outputs == 1:
        labels, probabilities = y[:, 0] > 0, expit(1.7 * np.hstack([-y, y]))
    else:
        labels, probabilities = y.argmax(axis=1), softmax(1.7 * y, axis=1)
    assert len(set(labels)) > 1
    assert np.array_equal(outputs["prediction"], labels)
    assert_close(outputs["probabilities"], probabilities, precision)


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_the_first_class_wins_a_tie(n_outputs, rng, X):
    network = make_network(rng, n_outputs=n_outputs)
    network = with_readout(network, np.zeros((n_outputs, 7)), np.zeros(n_outputs))
    assert not run(classifier(network), X)["prediction"].any()


@pytest.mark.parametrize("n_outputs", [1, 3])
def test_multilabel(n_outputs, precision, rng, X):
    network = make_network(rng, precision=precision, n_outputs=n_outputs)
    sharpness = rng.uniform(1, 3, n_outputs)
    outputs, y = run(Model(network, LabelHead(sharpness)), X), twin.outputs(network, X)
    assert np.array_equal(outputs["prediction"], y > 0)
    assert_close(outputs["probabilities"], expit(sharpness * y), precision)
    assert_close(outputs["scores"], y, precision)


@pytest.mark.parametrize(("flat", "shape"), [(True, (40,)), (False, (40, 1))])
def test_a_regression_keeps_the_shape_of_its_target(flat, shape, rng, X):
    outputs = run(Model(make_network(rng, n_outputs=1), QuantityHead(flat)), X)
    assert {name: value.shape for name, value in outputs.items()} == {"prediction": shape}


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        (np.array([3, 200], np.uint8), [3, 200]),
        (np.array([-1, 2**62 + 1]), [-1, 2**62 + 1]),
        (np.array([False, True]), [False, True]),
        (np.array([1.0, 2.0]), [1.0, 2.0]),
        (np.array(["007", "数字"]), ["007", "数字"]),
        (np.array(["007", "NA"], object), ["007", "NA"]),
        (np.array([1, 2], object), [1, 2]),
        (np.array([-1, 2**63 + 1], object), ["-1", str(2**63 + 1)]),
        (np.array([b"a", b"\xff"]), ["a", r"\xff"]),
        (np.array(["2020-01-02", "2021-03-04"], "M8[D]"), ["2020-01-02", "2021-03-04"]),
    ],
)
def test_labels(classes, expected, rng, X):
    model = classifier(make_network(rng, n_outputs=1), classes)
    outputs = run(model, X)
    wanted = [expected[int(score > 0)] for score in outputs["scores"]]
    assert repr(outputs["prediction"].tolist()) == repr(wanted)
    metadata = {entry.key: entry.value for entry in to_onnx(model).metadata_props}
    assert json.loads(metadata["srelm.classes"]) == expected


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("nodes", ["float32", "columns"])
def test_nan_and_infinity_are_refused(value, nodes, precision, rng, X):
    X[17, 5] = value
    with pytest.raises(Exception, match="X_must_not_hold_NaN_or_infinity"):
        run(classifier(make_network(rng, nodes, "sigmoid", precision)), X)


def test_the_file_names_its_input_and_keeps_integer_weights_small(rng, tmp_path):
    names = tuple(f"pixel {i}" for i in range(N_FEATURES))
    model = Model(make_network(rng, "int8", n_nodes=500), QuantityHead(), feature_names=names)
    export_onnx(model, tmp_path / "m.onnx")
    proto = onnx.load(tmp_path / "m.onnx")
    metadata = {entry.key: json.loads(entry.value) for entry in proto.metadata_props}
    assert metadata == {"srelm.task": "regression", "srelm.feature_names": list(names)}
    assert (tmp_path / "m.onnx").stat().st_size < 1.3 * 500 * N_FEATURES


def test_a_table_is_encoded_outside_the_graph_as_the_metadata_says(rng):
    towns = tuple(f"town {i}" for i in range(N_FEATURES - 1))
    intake = TableIntake((Column("age", "number", 41.5), Column("home", "text", categories=towns)))
    proto = to_onnx(Model(make_network(rng), QuantityHead(), intake=intake))
    metadata = {entry.key: json.loads(entry.value) for entry in proto.metadata_props}
    assert metadata["srelm.feature_names"][:2] == ["age", "home=town 0"]
    age, home = metadata["srelm.intake"]["table"]["columns"]
    assert (age["fill"], home["categories"]) == (41.5, list(towns))
    assert "not part of this graph" in proto.doc_string


def test_a_model_too_large_for_onnx_is_refused(rng, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "MAX_BYTES", 1000)
    with pytest.raises(ValueError, match="2 GiB limit"):
        export_onnx(classifier(make_network(rng)), tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


def test_the_missing_extra_is_named(rng, monkeypatch):
    monkeypatch.setitem(sys.modules, "onnx", None)
    with pytest.raises(ModuleNotFoundError, match=r"\.\[onnx\]"):
        to_onnx(classifier(make_network(rng)))
