"""What commands replace, and what they write into CSV."""

import csv
import io
import json
import os
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from srelm import Predictor, RELMClassifier, load
from srelm._cli.csv_output import as_cells, as_lines, predictions_kind, text_cell

WRITERS = {
    "m.srelm": "train {table} --pool 5 -o m.srelm",
    "out.csv": "predict {model} {table} --proba --id size -o out.csv",
    "m.c": "export {model} -o m.c",
    "m.h": "export {model} -o m.c",
    "m.onnx": "export {model} -o m.onnx",
}


@pytest.fixture
def run(srelm, table, model, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda command, status=0: srelm(
        *(word.format(table=table, model=model) for word in command.split()), status=status
    )


@pytest.mark.parametrize("name", WRITERS)
def test_only_an_empty_file_or_an_earlier_output_is_replaced(name, run, tmp_path):
    (path := Path(name)).write_text("size,kind\n1,mine\n")
    assert "is not replaced" in run(WRITERS[name], status=1).stderr
    assert [each.read_text() for each in tmp_path.iterdir()] == ["size,kind\n1,mine\n"]
    path.write_text("")
    run(WRITERS[name])
    path.write_bytes((written := path.read_bytes()) + b"stale")
    run(WRITERS[name])
    assert path.read_bytes() == written


def test_an_output_of_another_kind_is_kept(run, model):
    run("export {model} -o other")
    before = Path("other").read_bytes(), model.read_bytes()
    run("predict {model} {table} -o other", status=1)
    run("export {model} -o {model}", status=1)
    with pytest.raises(FileExistsError, match="not a model"):
        load(model).save("other")
    assert (Path("other").read_bytes(), model.read_bytes()) == before


@pytest.mark.skipif(os.name != "posix", reason="needs links")
@pytest.mark.parametrize("data", ["out.csv", "soft.csv", "hard.csv", ".", "folder"])
def test_an_input_is_kept_though_it_is_an_earlier_output(data, run, tmp_path):
    run("predict {model} {table} -o out.csv")
    Path("soft.csv").symlink_to("out.csv")
    Path("hard.csv").hardlink_to("out.csv")
    Path("folder").mkdir()
    for name, target in {"broken": "absent", "circle": ".", "up": ".."}.items():
        Path("folder", name).symlink_to(target)
    assert "destroy an input" in run(f"predict {{model}} {data} -o out.csv", status=1).stderr


@pytest.mark.parametrize(
    ("header", "is_output"),
    [
        ("prediction", True),
        ("file,prediction,confidence,accepted", True),
        ('"a,""\n",prediction,probability_x,"probability_""y,"', True),
        ("a,prediction_1,prediction_2", True),
        ("a,b,prediction", False),
        ("prediction,checked by", False),
        ("id,last_prediction", False),
        ("a,b\n1,prediction", False),
    ],
)
def test_predictions_are_told_from_data(header, is_output):
    assert predictions_kind(["a", "b"], []).recognises(f"{header}\n1\n".encode()) == is_output


def test_a_pair_is_put_back_if_its_second_file_fails(model, tmp_path, monkeypatch):
    (tmp_path / "m.c").write_text(old := "/* Exported by srelm 0. */")
    rename = Path.replace

    def fail_on_header(source, target):
        if target.suffix == ".h":
            raise PermissionError
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", fail_on_header)
    for name in ("m.c", "new.c"):
        with pytest.raises(PermissionError):
            Predictor.load(model).export_c(tmp_path / name)
    assert [path.read_text() for path in tmp_path.iterdir()] == [old]


def test_any_text_stays_one_cell():
    texts = ["a\r=1+1", "a\nb", '"', "a;=1", "a\t=1", "a\u2028b", "", "-5", "+", "Łódź"]
    written = as_lines(zip(as_cells(np.array(texts, object)))).decode()
    for delimiter in ",;\t":
        rows = csv.reader(io.StringIO(written, newline=""), delimiter=delimiter)
        assert list(rows) == [[text] for text in texts]


@pytest.mark.parametrize("text", ["=A1", " @A1", "\0=A1", "\ufeff-A1", "\uff1dA1", "\x01+A1"])
def test_no_text_is_a_formula(text):
    assert [text_cell(text)] == as_cells(np.array([text], object)) == [f"'{text}"]


def test_a_carriage_return_splits_neither_a_row_nor_the_header(run):
    X, labels = np.arange(20.0)[:, None], ["a\r=1+1"] * 10 + ["b"] * 10
    RELMClassifier(hidden="identity").fit(X, labels).save("m")
    Path("a.csv").write_bytes(b'id,x\n"p\r=2+2",0\n')
    run("predict m a.csv --id id --proba -o out.csv")
    with Path("out.csv").open(newline="") as file:
        header, row = csv.reader(file)
    assert (header[2], row[1]) == ("probability_a\r=1+1", "a\r=1+1")
    assert row[0].splitlines() == ["p", "=2+2"]


def test_pieces_change_no_result(run, monkeypatch):
    commands = "predict {model} {table} --proba --id size", "evaluate {model} {table}"
    whole = [run(command).stdout for command in commands]
    monkeypatch.setattr("srelm._cli.data.MAX_VALUES", 20)
    assert [run(command).stdout for command in commands] == whole


def test_one_long_label_does_not_make_every_row_long(run):
    X = np.arange(30.0)[:, None]
    RELMClassifier(hidden="identity").fit(X, ["a"] * 15 + ["b" * 20_000] * 15).save("m")
    np.savez("a.npz", X=np.zeros((3_000, 1)))
    Path("a.csv").write_text("x,y\n" + "0,a\n" * 3_000)
    assert len(run("evaluate m a.csv").stdout) < 4 * 20_000
    tracemalloc.start()
    try:
        assert json.loads(run("evaluate m a.csv --json").stdout)["accuracy"] == 1
        assert run("predict m a.npz").stdout == "prediction\n" + "a\n" * 3_000
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()


def test_running_out_of_memory_is_said_plainly(run, monkeypatch):
    too_large = lambda _: np.empty(2**60, np.uint8)  # noqa: E731
    monkeypatch.setattr(sys.modules["srelm._cli.info"], "read_model", too_large)
    assert "There is not enough memory" in run("info {model}", status=1).stderr
