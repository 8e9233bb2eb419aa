import multiprocessing
import pickle
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special

from benchmarks import twin
from srelm import Predictor
from srelm._core.kernel import current_kernel
from srelm._format.file import write_model
from srelm._model.heads import ClassHead, LabelHead, QuantityHead
from srelm._model.model import Model
from srelm._network import AffineNodes, Convolution, Layer, Network
from tests.network.networks import with_readout

X = np.random.default_rng(0).integers(0, 256, (3_001, 48), np.uint8)
FEW = X[:50]


def make_model(head=None, n_outputs=3, n_nodes=400, **extras):
    rng = np.random.default_rng(1)
    weights = rng.integers(-63, 64, (n_nodes, 48)).astype(np.int8)
    layer = Layer.of(
        AffineNodes(weights, np.full(n_nodes, 1e-4), -0.01275 * weights.sum(axis=1), "tanh")
    )
    network = Network.of(
        layer, rng.normal(0, 0.1, (n_outputs, n_nodes)), rng.normal(size=n_outputs)
    )
    classes = np.array(["ant", "bee", "cat"][: max(2, n_outputs)])
    return Model(network, head or ClassHead(np.full(n_outputs, 2.0), classes=classes), **extras)


def near(expected):
    return pytest.approx(expected, abs=1e-4)


def test_several_classes():
    model = make_model()
    predictor, outputs = Predictor(model), twin.outputs(model.network, FEW)
    assert predictor.decision_function(FEW) == near(outputs)
    assert predictor.predict(FEW).tolist() == model.head.classes[outputs.argmax(axis=1)].tolist()
    assert predictor.predict_proba(FEW) == near(special.softmax(2 * outputs, axis=1))


def test_two_classes():
    model = make_model(n_outputs=1)
    predictor, scores = Predictor(model), twin.outputs(model.network, FEW)[:, 0]
    assert predictor.decision_function(FEW) == near(scores)
    assert predictor.predict(FEW).tolist() == np.where(scores > 0, "bee", "ant").tolist()
    assert predictor.predict_proba(FEW) == near(special.expit(2 * np.c_[-scores, scores]))


def test_multilabel():
    model = make_model(LabelHead(np.array([1.0, 2.0, 3.0])))
    predictor, outputs = Predictor(model), twin.outputs(model.network, FEW)
    assert predictor.predict(FEW).dtype == int
    np.testing.assert_array_equal(predictor.predict(FEW), outputs > 0)
    assert predictor.predict_proba(FEW) == near(special.expit(outputs * [1, 2, 3]))


@pytest.mark.parametrize("flat", [False, True])
def test_regression(flat):
    model = make_model(QuantityHead(flat), 1)
    outputs = twin.outputs(model.network, FEW)
    assert Predictor(model).predict(FEW) == near(outputs[:, 0] if flat else outputs)
    with pytest.raises(ValueError, match="no probabilities"):
        Predictor(model).predict_proba(FEW)


@pytest.mark.parametrize(
    ("outputs", "winner"),
    [
        ([0, 1e-30, 0], 1),
        ([1, 1, 0], 0),
        ([-1.7e308, 0, 1.7e308], 2),
        ([1e-30], 1),
        ([0], 0),
        ([-1e-30], 0),
        ([1.7e308], 1),
    ],
)
def test_probabilities_agree_with_predict_at_the_edges(outputs, winner):
    model = make_model(n_outputs=len(outputs))
    network = with_readout(model.network, np.zeros((len(outputs), 400)), np.array(outputs, float))
    predictor = Predictor(replace(model, network=network))
    (probabilities,) = predictor.predict_proba(X[:1])
    assert predictor.predict(X[:1])[0] == model.head.classes[winner]
    assert probabilities.argmax() == winner
    assert probabilities.sum() == pytest.approx(1, abs=1e-15)


@pytest.mark.parametrize("method", ["predict", "decision_function", "predict_proba"])
def test_results_do_not_depend_on_threads_or_batches(method):
    model = make_model()
    single = getattr(Predictor(model), method)
    expected = single(X)
    for n_threads in (2, 3, None):
        np.testing.assert_array_equal(getattr(Predictor(model, n_threads), method)(X), expected)
    np.testing.assert_array_equal([single(row[None])[0] for row in FEW], expected[:50])
    for empty in (X[:0], X[:0].astype(int)):
        assert single(empty).shape == (0, *expected.shape[1:])


def test_one_predictor_serves_many_threads():
    batches = [X[i :: 1 + i] / (1 + i % 2) for i in range(24)]  # Half need a second packing.
    expected = list(map(Predictor(make_model()).decision_function, batches))
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(Predictor(make_model(), 2).decision_function, batches)
    np.testing.assert_array_equal(np.vstack(list(results)), np.vstack(expected))


@pytest.mark.skipif(sys.platform != "linux", reason="fork is only safe on Linux")
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_works_after_a_fork():
    predictor = Predictor(make_model(), 2)
    expected = predictor.predict(X)
    child = multiprocessing.get_context("fork").Process(
        target=lambda: np.testing.assert_array_equal(predictor.predict(X), expected), daemon=True
    )
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_pickles():
    predictor = Predictor(make_model())
    copy = pickle.loads(pickle.dumps(predictor))
    np.testing.assert_array_equal(copy.decision_function(FEW), predictor.decision_function(FEW))


def test_loads_and_predicts_without_scikit_learn(tmp_path):
    write_model(make_model(), tmp_path / "m.srelm")
    code = (
        "import sys, srelm; print(srelm.Predictor.load('m.srelm').predict([[7] * 48])[0]);"
        "assert not {'sklearn', 'scipy', 'pandas'} & set(sys.modules)"
    )
    printed = subprocess.check_output([sys.executable, "-c", code], cwd=tmp_path, text=True)
    assert printed.strip() == Predictor(make_model()).predict([[7] * 48])[0]


def test_memory_does_not_grow_with_the_batch():
    predictor = Predictor(make_model(n_nodes=8))

    def peak_beyond_result(n_rows):
        rows = np.broadcast_to(X[0].astype(np.int16), (n_rows, 48))
        tracemalloc.start()
        result = predictor.predict(rows)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return peak - result.nbytes

    assert peak_beyond_result(500_000) < 1.2 * peak_beyond_result(43_000)


@pytest.mark.parametrize(
    "convert",
    [
        sparse.csr_array,
        sparse.coo_matrix,
        np.ndarray.tolist,
        pd.DataFrame,
        np.ma.array,
        lambda X: X.astype(object),
        lambda X: X.reshape(-1, 6, 8),
        lambda X: np.asfortranarray(X.reshape(-1, 4, 4, 3)),
    ],
)
def test_other_forms_of_the_same_rows(convert):
    scores = Predictor(make_model()).decision_function
    np.testing.assert_array_equal(scores(convert(FEW)), scores(FEW))


def test_columns_of_a_frame_are_taken_by_name():
    names = tuple(f"x{i}" for i in range(48))
    scores = Predictor(make_model(feature_names=names)).decision_function
    frame = pd.DataFrame(FEW, columns=names).iloc[:, ::-1].assign(note="extra")
    np.testing.assert_array_equal(scores(frame), scores(FEW))
    with pytest.raises(ValueError, match=r"lacks columns.*\['x3', 'x9'\]"):
        scores(frame.drop(columns=["x3", "x9"]))


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        (X[0], r"X.reshape\(1, -1\)"),
        (None, "a row for each sample"),
        (FEW[:, 1:], "47 features, but the model needs 48"),
        (FEW + 0j, "real numbers, not complex128"),
        (FEW.astype(str), "real numbers"),
        (np.full((1, 48), "seven", object), "real numbers.*seven"),
        ([[None] * 48], "NaN or infinity"),
        (np.ma.masked_equal(FEW, 7), "masked"),
        (np.where(np.arange(3_001)[:, None] == 2_900, np.nan, X), "nan in row 2900, column 0"),
    ],
)
def test_bad_rows_are_refused(rows, message):
    with pytest.raises(ValueError, match=message):
        Predictor(make_model(), 2).predict(rows)


def test_images_with_channels_first_are_refused():
    convolution = Convolution((4, 4, 3), np.ones((1, 4, 4, 3), np.int8), np.ones(1), 1, 1)
    layer = Layer.of(
        AffineNodes(np.ones((1, 1), "f"), np.ones(1), np.ones(1), "relu"), [convolution]
    )
    predictor = Predictor(Model(Network.of(layer, np.ones((1, 1)), np.ones(1)), QuantityHead()))
    assert predictor.predict(FEW.reshape(-1, 4, 4, 3)).shape == (50, 1)
    with pytest.raises(ValueError, match=r"\(height, width, channels\) = \(4, 4, 3\)"):
        predictor.predict(FEW.reshape(-1, 3, 4, 4))


def test_an_unknown_kernel_is_refused(monkeypatch):
    monkeypatch.setenv("SRELM_KERNEL", "abacus")
    with pytest.raises(ValueError, match=r"SRELM_KERNEL is 'abacus'.*portable"):
        current_kernel()
