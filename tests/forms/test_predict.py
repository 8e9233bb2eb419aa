"""`srelm predict` on pictures of cells and fields."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from PIL import Image

from benchmarks import forms
from srelm import Predictor, RELMRegressor
from srelm.io import read_digits
from tests.forms.typeface import cell, field, run

predict = partial(run, "predict")


def save(folder, *pictures):
    for name, picture in zip("abc", pictures, strict=False):
        Image.fromarray(picture).save(folder / f"{name}.png")
    return folder


def test_the_command_reads_fields(model, tmp_path):
    pictures = field("007", "comb"), field("", "box"), field("52")
    header, *rows = predict(model, save(tmp_path, *pictures), "--digits", "--max-error", 0.05)
    assert header == ["file", "prediction", "confidence", "accepted"]
    assert [row[1::2] for row in rows] == [["007", "true"], ["", "false"], ["52", "true"]]
    expected = [read_digits(each, Predictor.load(model)).confidence for each in pictures]
    assert [float(row[2]) for row in rows] == pytest.approx(expected, rel=1e-5)


def test_a_blank_cell_stops_the_command_only_without_max_error(model, tmp_path):
    blank = forms.cell(None, "box", np.random.default_rng(0))
    folder = save(tmp_path, cell(4, "box"), blank, cell(0, "ruled"))
    assert "b.png: No digit" in predict(model, folder, "--digit", status=1)
    header, *rows = predict(model, folder, "--digit", "--max-error", 0.05, "--proba")
    assert header[-3:] == ["probability_9", "confidence", "accepted"]
    assert [(row[1], row[-1]) for row in rows] == [("4", "true"), ("", "false"), ("0", "true")]
    assert rows[1][1:] == [""] * 11 + ["0", "false"]


def test_max_error_gives_the_verdicts_of_classify(model, examples, tmp_path):
    X = np.vstack([examples[0][:5], np.random.default_rng(0).integers(256, size=(5, 784))])
    np.save(tmp_path / "rows.npy", X)
    _, *rows = predict(model, tmp_path / "rows.npy", "--max-error", 0.05)
    labels, confidence, accepted = np.transpose(rows)
    expected = Predictor.load(model).classify(X, 0.05)
    assert_array_equal(labels.astype(int), expected.labels)
    assert confidence.astype(float) == pytest.approx(expected.confidence, rel=1e-5)
    assert_array_equal(accepted == "true", expected.accepted)
    assert 0 < expected.accepted.sum() < len(X)


def test_flags_that_do_not_apply_are_refused(model, examples, tmp_path):
    (table := tmp_path / "table.csv").touch()
    RELMRegressor(5, hidden="gaussian").fit(*examples).save(
        regression := tmp_path / "regression.srelm"
    )
    for arguments, status, message in [
        ((model, table, "--digits"), 1, "only to pictures"),
        ((model, tmp_path / "absent", "--digits"), 1, "absent: "),
        ((model, tmp_path, "--digits", "--id", "a"), 1, "does not apply to pictures"),
        ((model, tmp_path, "--digits", "--proba"), 2, "do not go with --digits"),
        ((model, tmp_path, "--pattern", 5), 2, "only with --digits"),
        ((tmp_path, "--digits", "--pattern", "data"), 1, "none of 'digits'"),
        ((model,), 2, "MODEL and DATA"),
        ((model, table, "--max-error", 1), 2, "--max-error"),
        ((regression, table, "--max-error", 0.1), 2, "needs a classifier"),
    ]:
        assert message in predict(*arguments, status=status)


def test_with_no_model_the_reader_that_ships_is_used(tmp_path):
    folder = save(tmp_path, field("207", "box"), cell(4, "box"))
    for options, expected in [
        (["--digits"], [["207", "true"], ["4", "true"]]),
        (["--digits", "--pattern", 3], [["207", "true"], ["4", "false"]]),
        (["--digit"], [["207", "false"], ["4", "true"]]),
    ]:
        assert [row[1::2] for row in predict(folder, *options)[1:]] == expected
