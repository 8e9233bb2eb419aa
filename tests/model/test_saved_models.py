"""Files that earlier versions wrote still give the answers that they gave then."""

from pathlib import Path

import numpy as np
import pytest

from srelm import Predictor, load

SAVED = Path(__file__).with_name("saved")
each_model = pytest.mark.parametrize(
    "path", sorted(SAVED.glob("*.srelm")), ids=lambda path: path.stem
)


def expectations(path):
    with np.load(path.with_suffix(".npz")) as arrays:
        return dict(arrays)


def assert_close(actual, expected):
    assert actual.shape == expected.shape
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, atol=1e-4 * np.abs(expected).max())
    else:
        assert actual.tolist() == expected.tolist()


@each_model
@pytest.mark.parametrize("read", [Predictor.load, load], ids=["Predictor", "estimator"])
def test_it_predicts_as_it_did(path, read):
    model, expected = read(path), expectations(path)
    X = expected["X"]
    assert_close(model.predict(X), expected["prediction"])
    if "probabilities" in expected:
        assert_close(model.predict_proba(X), expected["probabilities"])
        assert_close(model.decision_function(X).reshape(len(X), -1), expected["outputs"])


@each_model
def test_its_export_to_onnx_does_too(path, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    Predictor.load(path).export_onnx(tmp_path / "m.onnx")
    session, expected = onnxruntime.InferenceSession(tmp_path / "m.onnx"), expectations(path)
    X = expected["X"].astype("f8" if "double" in session.get_inputs()[0].type else "f4")
    for name in expected.keys() & {"prediction", "probabilities"}:
        assert_close(session.run([name], {"X": X})[0], expected[name])


def test_a_table_is_encoded_as_it_was():
    pandas = pytest.importorskip("pandas")
    cells = {"cask": ["steel", None], "bottled": ["1970-02-01", "1971-01-01"], "hue": [0.5, None]}
    model = Predictor.load(SAVED / "table.srelm")
    features = np.array([[0.5, 31, 0, 1, 0], [1, 365, 0, 0, 1]])
    assert_close(
        model.decision_function(pandas.DataFrame(cells)), model.decision_function(features)
    )


def test_training_resumes_from_its_statistics():
    path = SAVED / "statistics.srelm"
    model, expected = load(path), expectations(path)
    X, y = expected["X"], expected["y"]
    changed = model.partial_fit(X, y).decision_function(X)
    assert np.abs(changed - expected["outputs"]).max() > 1e-3
    assert_close(model.forget(X, y).decision_function(X), expected["outputs"])
