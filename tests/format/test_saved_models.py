"""Files and pickles that releases wrote still give the answers that they gave then."""

import hashlib
import pickle
from pathlib import Path

import numpy as np
import pytest
from sklearn.base import clone

from srelm import Predictor, load
from srelm._encoding.intake import TableIntake
from srelm._fit.streams import Buffering
from srelm.io import read_digits

SAVED = Path(__file__).with_name("saved")
FILES, PICKLES = sorted(SAVED.glob("*.srelm")), sorted(SAVED.glob("*.pickle"))
RENAMED = {"coef_": "output_weights_", "intercept_": "output_bias_"}  # since they were recorded


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda path: path.stem)


def expectations(path):
    with np.load(path.with_suffix(".npz")) as arrays:
        return dict(arrays)


def assert_close(actual, expected):
    actual = np.asarray(actual)
    assert actual.shape == expected.shape
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.nanmax(np.abs(expected)))
    else:
        assert actual.tolist() == expected.tolist()


def assert_as_it_was(model, expected):
    X = expected["X"]
    if "hidden" in expected:
        assert_close(model.transform(X), expected["hidden"])
        return
    # A young stream is its rows alone, which each version solves by its own rules.
    state = vars(model).get("_state")
    is_young = bool(state) and isinstance(state.learner, Buffering)
    is_unsolved = is_young and state.solved is None
    assert_close(model.predict(X), expected["prediction"])
    if is_unsolved:
        return
    if "probabilities" in expected:
        assert_close(model.predict_proba(X), expected["probabilities"])
        assert_close(model.decision_function(X).reshape(len(X), -1), expected["outputs"])
    if "shares" in expected and not model._model.table:  # A table's go by its own columns.
        assert_close(model.explain(X).shares, expected["shares"])
    if "intervals" in expected:
        assert_close(model.predict_interval(X), expected["intervals"])
    if isinstance(model, Predictor):
        return
    for name in filter(lambda name: name.endswith("_"), expected):
        assert_close(getattr(model, RENAMED.get(name, name)), expected[name])
    if "updated" in expected:
        model.partial_fit(X, expected["y"])
        updated = getattr(model, "decision_function", model.predict)(X)
        if is_young:
            (rows,), classes = state.learner.compacted().pending, model.classes_
            twin = clone(model).partial_fit(rows.X, classes[rows.y]).partial_fit(X, expected["y"])
            assert_close(updated, twin.decision_function(X))
            assert model._state.fit.report.n_rows == state.fit.report.n_rows + len(X)
        else:
            assert_close(updated, expected["updated"])


def test_no_saved_model_has_been_remade():
    pinned = dict(line.split()[::-1] for line in (SAVED / "SHA256SUMS").read_text().splitlines())
    found = [*FILES, *PICKLES, *SAVED.glob("*.npz"), *SAVED.glob("readers/*")]
    assert {path.name: hashlib.sha256(path.read_bytes()).hexdigest() for path in found} == pinned


@each(FILES)
@pytest.mark.parametrize("read", [Predictor.load, load], ids=["Predictor", "estimator"])
def test_a_file_opens_whole(path, read):
    assert_as_it_was(read(path), expectations(path))


@each(FILES)
def test_a_file_survives_being_saved_again(path, tmp_path):
    expected = expectations(path)
    load(path).save(tmp_path / "m.srelm", statistics="updated" in expected)
    assert_as_it_was(load(tmp_path / "m.srelm"), expected)


@each(PICKLES)
@pytest.mark.parametrize("again", [False, True])
def test_a_pickle_opens_whole(path, again):
    model = pickle.loads(path.read_bytes())
    if again and "stream" in path.stem:
        model.set_params(keep_statistics=True)  # Otherwise a new pickle leaves its rows out.
    assert_as_it_was(pickle.loads(pickle.dumps(model)) if again else model, expectations(path))


@each(FILES)
def test_its_export_to_onnx_predicts_as_it_did(path, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    Predictor.load(path).export_onnx(tmp_path / "m.onnx")
    session, expected = onnxruntime.InferenceSession(tmp_path / "m.onnx"), expectations(path)
    X = expected["X"].astype("f8" if "double" in session.get_inputs()[0].type else "f4")
    for name in expected.keys() & {"prediction", "probabilities"}:
        assert_close(session.run([name], {"X": X})[0], expected[name])


@pytest.mark.parametrize("pickled", [False, True])
def test_a_table_is_encoded_as_it_was(pickled):
    pandas = pytest.importorskip("pandas")
    cells = {"cask": ["steel", None], "bottled": ["1970-02-01", "1971-01-01"], "hue": [0.5, None]}
    model = Predictor.load(SAVED / "table.srelm")
    if pickled:
        model = pickle.loads((SAVED / "pickled-predictor.pickle").read_bytes())
    features = np.array([[0.5, 31, 0, 1, 0], [1, 365, 0, 0, 1]])
    assert_close(
        model.decision_function(pandas.DataFrame(cells)), model.decision_function(features)
    )


@each(sorted(SAVED.glob("readers/*.srelm")))
@pytest.mark.parametrize("pickled", [False, True])
def test_a_reader_of_fields_reads_as_it_did(path, pickled):
    reader, expected = Predictor.load(path), expectations(path)
    reader = pickle.loads(pickle.dumps(reader)) if pickled else reader
    text, confidence, _ = read_digits(expected["picture"], reader, 0.2)
    assert (text, confidence) == (expected["text"], pytest.approx(expected["confidence"], abs=0.02))


def test_format_1_still_reads_a_duration_as_a_count_of_its_unit():
    row = {"cask": ["oak"], "bottled": ["1970-02-01"], "hue": np.array([7], "m8[ms]")}
    assert Predictor.load(SAVED / "table.srelm")._model.intake.encode(row)[0, 0] == 7
    with pytest.raises(ValueError, match="is not a number"):
        TableIntake.of_numbers(["hue"]).encode(row)


def test_training_resumes_from_its_statistics():
    path = SAVED / "statistics.srelm"
    model, expected = load(path), expectations(path)
    X, y = expected["X"], expected["y"]
    changed = model.partial_fit(X, y).decision_function(X)
    assert np.abs(changed - expected["outputs"]).max() > 1e-3
    assert_close(model.forget(X, y).decision_function(X), expected["outputs"])
