"""What the commands say of outliers, groups, far rows and doubtful rows."""

import json
import re

import numpy as np
import pandas as pd
import pytest

from srelm import Predictor
from srelm._format.file import read_model
from srelm.io import load_dataset


def visits(n_rows=400):
    rng = np.random.default_rng(0)
    patient = rng.integers(40, size=n_rows)
    columns = {"patient": [f"p{number}" for number in patient]}
    columns |= {name: rng.normal(size=40)[patient] + rng.normal(0, 0.01, n_rows) for name in "abc"}
    return pd.DataFrame(columns | {"y": rng.normal(size=40)[patient]})


def test_a_group_is_held_out_whole_and_is_no_feature(srelm, tmp_path):
    data, path, scores = tmp_path / "t.csv", tmp_path / "m.srelm", []
    visits().to_csv(data, index=False)
    for option in ("--drop", "--group"):
        srelm("train", data, "-o", path, "--regression", "--pool", 100, option, "patient")
        model = read_model(path)
        assert model.network.n_features == 3
        scores.append(model.training["report"]["held_out_score"])
    assert scores[0] > 0.8 and scores[1] < 0.4

    command = "train", data, "-o", path, "--regression", "--group", "patient"
    assert "no --stream" in srelm(*command, "--stream", status=2).stderr
    visits().assign(patient=lambda t: t.patient.mask(t.index == 3)).to_csv(data, index=False)
    assert "'patient' is empty in 1 rows" in srelm(*command, status=1).stderr


@pytest.mark.parametrize("options", [(), ("--stream",)])
def test_outliers_and_far_rows_are_named_as_in_the_file(srelm, tmp_path, options):
    data, path, frame = tmp_path / "t.csv", tmp_path / "m.srelm", visits().drop(columns="patient")
    frame.loc[4, "y"] = np.nan  # This row is left out, and still counts in the file.
    frame.loc[10, "b"] = 999_999
    frame.to_csv(data, index=False)
    said = srelm("train", data, "-o", path, "--regression", "--pool", 30, *options).stderr
    assert "row 12 has 999,999 in column 'b'" in said
    assert "far outside training's, in 'b': 1." in srelm("predict", path, data).stderr


@pytest.mark.parametrize("n_rows", [600, 12_000])
def test_a_stream_in_order_of_time_states_no_score(srelm, tmp_path, n_rows):
    data, path = tmp_path / "t.csv", tmp_path / "m.srelm"
    steps = np.random.default_rng(0).normal(size=(n_rows, 5))
    for values, is_scored in (steps.cumsum(axis=0), False), (steps, True):
        pd.DataFrame(values, columns=[*"abcdy"]).to_csv(data, index=False)
        said = srelm("train", data, "-o", path, "--regression", "--pool", 30, "--stream").stdout
        assert ("Held out" in said) == is_scored


def test_evaluate_shows_what_each_rate_accepts(srelm, tmp_path):
    path, test = tmp_path / "m.srelm", load_dataset("digits", "test")
    srelm("train", "digits", "-o", path, "--pool", 100, "--hidden", "local", "--augment", "flips")
    assert read_model(path).training["report"]["plan"]["n_copies"] == 1
    rows = json.loads(srelm("evaluate", path, "digits", "--json").stdout)["acceptance"]
    assert len(rows) >= 3
    for row in rows:
        labels, _, accepted = Predictor.load(path).classify(test.X, row["max_error"])
        assert row["accepted"] == accepted.mean()
        assert row["error"] == (labels != test.y)[accepted].mean()
    assert f"{rows[-1]['accepted']:.2%}" in srelm("evaluate", path, "digits").stdout


def test_info_gives_the_strongest_rules_in_the_table_s_terms(srelm, tmp_path):
    rng, data, path = np.random.default_rng(0), tmp_path / "t.csv", tmp_path / "m.srelm"
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(60, size=900), "D")
    columns = {"age": rng.integers(20, 60, 900), "city": rng.choice(["Oslo", "Rome", "Bern"], 900)}
    frame = pd.DataFrame(columns | {"day": days})
    frame["y"] = 100 * ((frame.age > 41) & (frame.city == "Oslo")) - 30 * (days > "2024-01-20")
    frame.to_csv(data, index=False)
    srelm("train", data, "-o", path, "--regression", "--hidden", "boxes", "--keep", 4)
    first, *others = srelm("info", path).stdout.split("all else equal\n")[1].splitlines()[:4]
    words = r"  If age is at least 42 and city is Oslo \((\d+)% of rows\), y is ([\d.]+) higher\."
    share, effect = map(float, re.fullmatch(words, first).groups())
    assert share == round(100 * (frame.y > 50).mean()) and effect == pytest.approx(100, abs=2)
    assert any("day is 2024-01-20 or earlier" in rule for rule in others)
