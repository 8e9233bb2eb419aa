"""No file or pickle holds a training row, unless it is asked to."""

import copy
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist

from srelm import HiddenLayer, Predictor, RELMClassifier, SRELMClassifier, load
from srelm._network import ColumnNodes, Layer, RadialNodes
from srelm._statistics.hidden import hidden_outputs

RNG = np.random.default_rng(0)
X = RNG.standard_normal((12_000, 6))
Y = (np.square(X[:, :2]).sum(axis=1) > 1.4).astype(int)
WORDS = sparse.random_array((300, 3_000), density=0.005, format="csr", random_state=0)


def centres_and_rows(layer, rows):
    """Both after the layer's scaling."""
    (block,) = (block for block in layer.blocks if isinstance(block.nodes, RadialNodes))
    affine = block.nodes.affine
    centres = affine.weights * affine.gain[:, None] / (2 * block.nodes.metric)
    inputs = Layer.of(ColumnNodes.identity(affine.n_inputs), block.stages)
    return centres, hidden_outputs(inputs, rows, "float64", 1)


@pytest.mark.parametrize("repeats", [1, 5])
@pytest.mark.parametrize("hidden", ["auto", "gaussian", "pairs"])
def test_no_centre_lies_at_a_row(hidden, repeats, tmp_path):
    rows, y = X[:100].repeat(repeats, axis=0), Y[:100].repeat(repeats)
    options = {} if hidden == "auto" else {"activation": "rbf"}
    RELMClassifier(hidden=hidden, random_state=0, **options).fit(rows, y).save(tmp_path / "m")
    centres, rows = centres_and_rows(load(tmp_path / "m").hidden_layer_.layer_, X[:100])
    spacing = np.sort(cdist(rows, rows))[:, 1]
    assert (cdist(rows, centres).min(axis=1) > 0.1 * spacing).all()


def test_rounding_a_centre_does_not_give_back_a_row_of_flags():
    flags = (RNG.random((200, 40)) < 0.5).astype(float)
    layer = HiddenLayer(200, activation="rbf", random_state=0).fit(flags).layer_
    centres, rows = centres_and_rows(layer, flags)
    rounded = centres > (rows.min(axis=0) + rows.max(axis=0)) / 2
    assert cdist(rounded, flags, "hamming").min() > 0


def fitted(how, **params):
    model = SRELMClassifier(random_state=0, **params)
    if how == "sparse":
        return model.fit(WORDS, Y[:300]), WORDS, WORDS.data
    model.set_params(n_hidden=30, activation="relu")
    if how == "update":
        return model.fit(X[:6_000], Y[:6_000]).partial_fit(X[-50:], Y[-50:]), X, X[:, 0]
    n_rows = 200 if how == "short stream" else len(X)
    return model.partial_fit(X[:n_rows], Y[:n_rows]), X, X[:n_rows, 0]


def count_held(values, data):
    words = [np.frombuffer(data, "f8", len(data) // 8 - 1, start) for start in range(8)]
    return np.isin(values, np.concatenate(words)).sum()


@pytest.mark.parametrize("how", ["sparse", "short stream", "long stream", "update"])
def test_a_pickle_holds_rows_only_if_asked(how):
    model, rows, values = fitted(how)
    data = pickle.dumps(model)
    assert count_held(values, data) <= 2  # the ends of the range
    assert_allclose(pickle.loads(data).predict_proba(rows), model.predict_proba(rows))
    assert count_held(values, pickle.dumps(fitted(how, keep_statistics=True)[0])) >= 50


@pytest.mark.parametrize("how", ["sparse", "short stream"])
def test_an_update_that_needs_the_rows_says_so(how):
    model, rows, _ = fitted(how)
    with pytest.raises(ValueError, match="keep_statistics=True"):
        pickle.loads(pickle.dumps(model)).partial_fit(rows[:20], Y[:20])


@pytest.mark.parametrize("how", ["long stream", "update"])
def test_statistics_go_on_without_the_rows(how):
    model = pickle.loads(pickle.dumps(fitted(how)[0]))
    before = model.decision_function(X)
    model.partial_fit(X[:2_000], Y[:2_000])
    assert 0 < np.abs(model.decision_function(X) - before).mean() < 0.1 * np.abs(before).mean()


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy])
def test_a_copy_in_memory_keeps_its_rows(duplicate):
    model = fitted("short stream")[0]
    twin = duplicate(model).partial_fit(X[200:300], Y[200:300])
    model.partial_fit(X[200:300], Y[200:300])
    assert_array_equal(twin.decision_function(X), model.decision_function(X))


def test_a_category_that_no_node_reads_is_stored_nowhere(tmp_path):
    pd = pytest.importorskip("pandas")
    words = np.array(["alpha", "Alpha", "bravo", "charlie", "delta"])[RNG.integers(5, size=400)]
    frame, y = pd.DataFrame({"word": pd.Categorical(words), "x": X[:400, 0]}), words == "alpha"
    model = SRELMClassifier(hidden="identity", n_keep=1).fit(frame, y)
    model.save(tmp_path / "m.srelm")
    predictor = Predictor.load(tmp_path / "m.srelm")
    predictor.export_c(tmp_path / "m.c")
    pickles = [pickle.dumps(each) for each in (model, model.hidden_layer_, predictor)]
    for data in *pickles, (tmp_path / "m.srelm").read_bytes(), (tmp_path / "m.c").read_bytes():
        assert b"alpha" in data
        assert not any(word in data for word in (b"bravo", b"charlie", b"delta"))
    assert_array_equal(predictor.predict(frame), y)
    assert pickle.loads(pickles[0]).partial_fit(frame, y).score(frame, y) == 1
