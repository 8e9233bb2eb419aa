import csv
import io
import json
import re
import sys

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from sklearn import metrics

from srelm import Predictor, RELMClassifier, RELMRegressor, SRELMClassifier, load
from srelm._core.kernel import current_kernel
from srelm._format.file import read_model
from srelm.io import load_dataset, read_pictures, read_table


def parse(text):
    return list(csv.DictReader(io.StringIO(text)))


def predictions(result):
    return [row["prediction"] for row in parse(result.stdout)]


@pytest.fixture(scope="module")
def digits_model(srelm, tmp_path_factory):
    path = tmp_path_factory.mktemp("digits") / "digits.srelm"
    srelm("train", "digits", "-o", path, "--hidden", "pairs", "--pool", 120, "--alpha", 1)
    return path


def test_evaluate_agrees_with_scikit_learn(srelm, digits_model):
    report = json.loads(srelm("evaluate", digits_model, "digits", "--json").stdout)
    truth = load_dataset("digits", "test").y
    predicted = list(map(int, predictions(srelm("predict", digits_model, "digits"))))
    assert report["n_samples"] == 449
    assert 0.9 < report["accuracy"] == metrics.accuracy_score(truth, predicted) < 1
    assert report["confusion_matrix"] == metrics.confusion_matrix(truth, predicted).tolist()
    figures = [
        [c[k] for c in report["classes"]] for k in ("precision", "recall", "f1", "n_samples")
    ]
    expected = metrics.precision_recall_fscore_support(truth, predicted, average=None)
    np.testing.assert_allclose(figures, expected)
    text = srelm("evaluate", digits_model, "digits").stdout
    assert f"{report['accuracy']:.2%} on 449 rows" in text
    assert text.split()[-10:] == list(map(str, report["confusion_matrix"][-1]))


@pytest.mark.parametrize("n_classes", [2, 3])
def test_evaluate_scores_the_probabilities(srelm, tmp_path, n_classes):
    X = np.random.default_rng(0).normal(size=(200, 3))
    y = np.digitize(X.sum(axis=1), [0, 1][: n_classes - 1])
    frame = pd.DataFrame({"a": X[:, 0], "b": np.where(X[:, 1] > 0, "up", "down")})
    model = RELMClassifier(10, random_state=0).fit(frame, y)
    model.save(tmp_path / "m")
    frame.assign(y=y).to_csv(tmp_path / "a.csv", index=False)
    report = json.loads(srelm("evaluate", tmp_path / "m", tmp_path / "a.csv", "--json").stdout)
    probabilities = model.predict_proba(frame)
    scores = probabilities[:, 1] if n_classes == 2 else probabilities
    assert report["auc"] == pytest.approx(metrics.roc_auc_score(y, scores, multi_class="ovr"))
    assert report["average_precision"] == pytest.approx(metrics.average_precision_score(y, scores))
    assert report["log_loss"] == pytest.approx(metrics.log_loss(y, probabilities))
    frame.assign(y=0).to_csv(tmp_path / "a.csv", index=False)
    text = " ".join(srelm("evaluate", tmp_path / "m", tmp_path / "a.csv").stdout.split())
    assert "AUC undefined" in text


def test_info_says_what_a_model_of_images_is(srelm, tmp_path):
    digits = load_dataset("digits")
    model = RELMClassifier(24, hidden="conv", activation="relu", image_shape=(8, 8), alpha=1)
    model.fit(digits.X[:100], digits.y[:100]).save(tmp_path / "m")
    text = " ".join(srelm("info", tmp_path / "m").stdout.split())
    assert "Input images of 8 x 8 " in text
    assert re.search(r"24 weighted sums of the responses of \d+ filters of \d x \d pixels", text)


def test_training_says_what_it_used_and_repeats(srelm, table, model, tmp_path):
    result = srelm("train", table, "-o", tmp_path / "again", "--pool", 40)
    assert "Target 'kind'" in " ".join(result.stdout.split())
    assert (tmp_path / "again").read_bytes() == model.read_bytes()


@pytest.mark.parametrize("n_classes", [0, 2, 3])
def test_info_gives_the_score_on_held_out_rows(srelm, tmp_path, n_classes):
    X = np.random.default_rng(0).normal(size=(400, 3))
    y = X.sum(axis=1).astype(int) % n_classes if n_classes else X.prod(axis=1)
    model = SRELMClassifier(30, random_state=0) if n_classes else RELMRegressor(30, random_state=0)
    model.fit(X[:200], y[:200], X_val=X[200:], y_val=y[200:]).save(tmp_path / "m")
    score = model.score(X[200:], y[200:])
    figure = f"accuracy {score:.1%}" if n_classes else f"R2 {score:.3f}"
    assert figure in srelm("info", tmp_path / "m").stdout


def test_flags_reach_the_estimator(srelm, table, tmp_path):
    flags = "--hidden gaussian --activation tanh --pool 20 --keep 7 --alpha .5 --alpha 2 --seed 3"
    srelm(
        "train", table, "-o", tmp_path / "m", *flags.split(), "--ranking=sensitivity", "--balanced"
    )
    fitted = load(tmp_path / "m")
    assert (fitted.n_hidden_, sorted(fitted.alphas_), fitted.random_state) == (7, [0.5, 2], 3)
    assert (fitted.hidden, fitted.activation) == ("gaussian", "tanh")
    assert (fitted.ranking, fitted.class_weight) == ("sensitivity", "balanced")
    srelm("train", table, "-o", tmp_path / "m", "--pool", 20, "--ranking", "none")
    assert isinstance(load(tmp_path / "m"), RELMClassifier)


def test_predict_keeps_labels_and_ids_as_typed_but_runs_no_formula(srelm, model, tmp_path):
    new = tmp_path / "new.csv"
    new.write_text("id;COLOUR;noise;size\n001;red;;1,1\n-5;red;3;4,9\n@SUM(A1);blue;?;5\n")
    srelm("predict", model, new, new, "--id", "id", "--proba", "-o", tmp_path / "out.csv")
    rows = parse((tmp_path / "out.csv").read_text())
    expected = [("001", "007"), ("-5", "NA"), ("'@SUM(A1)", "'=1+1")]
    assert [(row["id"], row["prediction"]) for row in rows] == expected * 2
    assert list(rows[0])[2:] == ["probability_007", "probability_=1+1", "probability_NA"]
    assert float(rows[0]["probability_007"]) > 0.5


def test_python_treats_rows_as_the_command_line_does(srelm, table, model):
    rows = parse(srelm("predict", model, table, "--proba").stdout)
    expected = [[float(value) for value in list(row.values())[1:]] for row in rows]
    frame = pd.read_csv(table).iloc[:, ::-1]
    for served in Predictor.load(model), load(model):
        for X in frame, read_table(table, like=served).X, read_table(table, like=model).X:
            np.testing.assert_allclose(served.predict_proba(X), expected, rtol=1e-5)


def test_a_table_too_large_for_memory_is_streamed(srelm, table, tmp_path, monkeypatch):
    monkeypatch.setattr(sys.modules["srelm._cli.train"], "bytes_available", lambda: 0)
    monkeypatch.setattr(SRELMClassifier, "fit", None)
    srelm("train", table, "-o", tmp_path / "m", "--pool", 40)
    assert json.loads(srelm("evaluate", tmp_path / "m", table, "--json").stdout)["accuracy"] == 1


def test_regression(srelm, table, tmp_path):
    flags = "--target size --regression --text kind --pool 20"
    srelm("train", table, "-o", tmp_path / "m", *flags.split())
    report = json.loads(srelm("evaluate", tmp_path / "m", table, "--json").stdout)
    pair = (
        pd.read_csv(table)["size"],
        list(map(float, predictions(srelm("predict", tmp_path / "m", table)))),
    )
    assert report["r2"] == pytest.approx(metrics.r2_score(*pair))
    assert report["rmse"] == pytest.approx(metrics.root_mean_squared_error(*pair))
    assert report["mae"] == pytest.approx(metrics.mean_absolute_error(*pair))
    assert report["r2"] > 0.9
    assert "R2 0.9" in srelm("info", tmp_path / "m").stdout
    assert (
        "needs a classifier" in srelm("predict", tmp_path / "m", table, "--proba", status=2).stderr
    )


def test_labels_that_the_model_lacks(srelm, model, tmp_path):
    (tmp_path / "a.csv").write_text("size,colour,noise,kind\n1,red,1,007\n1,red,1,fern\n")
    result = srelm("evaluate", model, tmp_path / "a.csv", "--json")
    assert json.loads(result.stdout)["confusions"] == [
        {"true": "fern", "predicted": "007", "n_samples": 1}
    ]
    assert "does not have the classes 'fern'" in result.stderr
    result = srelm("evaluate", model, tmp_path / "a.csv", "--target", "colour", status=1)
    assert "None of its labels ('red')" in result.stderr


def test_models_fitted_in_python_take_tables(srelm, tmp_path):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["a", "b"])
    y, path, data = (frame["a"] > 0).to_numpy(), tmp_path / "m", tmp_path / "a.csv"
    settings = {"n_hidden": 10, "random_state": 0}
    for X, columns in (frame, ["b", "a", "y"]), (frame.to_numpy(), ["a", "b", "y"]):
        fitted = RELMClassifier(**settings).fit(X, y)
        fitted.save(path)
        frame.assign(y=y)[columns].to_csv(data, index=False)
        assert json.loads(srelm("evaluate", path, data, "--json").stdout)[
            "accuracy"
        ] == fitted.score(X, y)
    assert "takes 2 numbers in order" in srelm("predict", path, data, status=1).stderr
    RELMRegressor(**settings).fit(frame, frame.to_numpy().tolist()).save(path)
    assert list(parse(srelm("predict", path, data).stdout)[0]) == ["prediction_1", "prediction_2"]
    assert "several targets" in srelm("evaluate", path, data, status=1).stderr
    data.write_text("a,b\n1,\n")
    assert len(parse(srelm("predict", path, data).stdout)) == 1


def test_pictures(srelm, tmp_path):
    digits = load_dataset("digits")
    for number in np.flatnonzero(digits.y < 2)[:40]:
        path = tmp_path / "set" / ("zero", "one")[digits.y[number]] / f"{number}.bmp"
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(15 * digits.X[number].reshape(8, 8)).save(path)
    srelm("train", tmp_path / "set", "-o", tmp_path / "m", "--hidden", "local", "--pool", 30)
    assert "100.00% on 40 rows" in srelm("evaluate", tmp_path / "m", tmp_path / "set").stdout
    expected = [{"file": str(path), "prediction": path.parent.name}]
    assert parse(srelm("predict", tmp_path / "m", path).stdout) == expected
    np.save(arrays := tmp_path / "a.npy", 15 * digits.X[:9].reshape(-1, 8, 8))
    assert "separate runs" in srelm("predict", tmp_path / "m", path, arrays, status=1).stderr

    in_python = RELMClassifier(30, hidden="pairs", image_shape=(8, 8), random_state=0)
    data = read_pictures(tmp_path / "set")
    in_python.fit(data.X, data.y).save(tmp_path / "m")
    assert parse(srelm("predict", tmp_path / "m", path).stdout) == expected


def test_info(srelm, model):
    text = " ".join(srelm("info", model).stdout.split())
    for fact in (
        "on 90 rows",
        "text columns 'colour'",
        f"Kernel {current_kernel().name}",
        "n_hidden 40",
    ):
        assert fact in text
    fitted = load(model)
    shares = fitted._model.table.importances(
        fitted.feature_importances_, ["size", "colour", "noise"]
    )
    assert re.search(r"matter most (size \S+ colour|colour \S+ size) ", text)
    assert min(shares[:2]) > 3 * shares[2]
    assert f"size {shares[0]:.1%}" in text


def test_export_to_c(srelm, digits_model, tmp_path):
    srelm("export", digits_model, "-o", tmp_path / "reader.c")
    assert '#include "reader.h"' in (tmp_path / "reader.c").read_text()
    assert "#define READER_N_FEATURES 64" in (tmp_path / "reader.h").read_text()


def test_export_to_onnx(srelm, digits_model, tmp_path):
    onnxruntime = pytest.importorskip("onnxruntime")
    srelm("export", digits_model, "-o", tmp_path / "m.onnx")
    (given,) = onnxruntime.InferenceSession(tmp_path / "m.onnx").get_inputs()
    assert given.shape[1] == 64


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("train minst -o new", "minst: No such file or folder, and not one of digits"),
        ("train {table} -o nowhere/new --target absent", "nowhere/new: No such file"),
        ("train {table} -o {table}", "would destroy an input"),
        ("train {table} -o new --target absent", "missing or repeated: 'absent'"),
        ("train {table} -o new --digit", "--digit does not apply to a table"),
        ("train {table} -o new --image-shape 3x3", "has 4 features"),
        ("train {table} -o new --encoding klingon", "no text encoding"),
        ("train digits -o new --target kind", "--target does not apply"),
        ("train . -o new", "no BMP, GIF, JPEG"),
        ("train {model} -o new", "check the order"),
        ("evaluate {table} {model}", "plants.csv"),
        ("evaluate absent {table}", "absent: No such file"),
        ("predict {model} digits -o new", "the model takes (5,)"),
        ("predict {model} {table} absent.csv -o new", "absent.csv: No such file"),
    ],
)
def test_mistakes_get_a_message_and_leave_no_file(
    srelm, table, model, tmp_path, monkeypatch, command, message
):
    monkeypatch.chdir(tmp_path)
    arguments = [word.format(table=table, model=model) for word in command.split()]
    assert message in srelm(*arguments, status=1).stderr.replace("\\", "/")
    assert not list(tmp_path.iterdir())


def test_a_loss_and_early_exits_are_trained_and_shown(srelm, table, tmp_path):
    path = tmp_path / "m.srelm"
    options = "--loss", "log_loss", "--early-exit", "--hidden", "pairs", "--ranking", "none"
    assert "Early exits" in srelm("train", "digits", "-o", path, "--pool", 160, *options).stdout
    lines = [line.split() for line in srelm("info", path).stdout.splitlines()]
    assert ["loss", "log_loss"] in lines
    exits = [line for line in lines if len(line) == 4 and line[0].isdigit()]
    assert exits[-1][1:3] == ["160", f"{read_model(path).network.multiply_adds(-1):,}"]
    assert sum(float(line[3].rstrip("%")) for line in exits) == pytest.approx(100, abs=0.2)
    refusal = srelm("train", table, "-o", path, "--regression", "--early-exit", status=2)
    assert "for classifiers" in refusal.stderr
