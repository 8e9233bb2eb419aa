"""Recordings, cut into rows in memory and from files."""

import io

import numpy as np
import pandas as pd
import pytest
from click.testing import CliRunner
from numpy.testing import assert_array_equal

from srelm import Predictor
from srelm._cli import main
from srelm._encoding.intake import SignalIntake, TableIntake
from srelm.io import Dataset, read_table, windows
from srelm.io._tables import recording as recordings


@pytest.mark.parametrize("seed", range(10))
def test_no_window_spans_a_change(seed):
    rng = np.random.default_rng(seed)
    y, groups = (rng.integers(3, size=40).repeat(rng.integers(1, 40, 40))[:400] for _ in range(2))
    length, step, samples = rng.integers(1, 9), rng.integers(1, 12), rng.random((400, 2))
    expected, start = [], 0
    for t in range(400):
        start = t if t and (y[t], groups[t]) != (y[t - 1], groups[t - 1]) else start
        if t + 1 - length >= start and (t + 1 - length - start) % step == 0:
            expected.append(t + 1 - length)
    X, labels, own = cut = windows(samples, length, step, y, groups)
    assert_array_equal(cut.starts, expected)
    assert_array_equal(X, [samples[t : t + length].T for t in expected])
    assert_array_equal([labels, own], [y[expected], groups[expected]])


def test_gaps_and_quantities():
    samples = np.arange(40.0)
    samples[3], samples[16:24] = np.nan, np.nan
    cut = windows(samples, 8, 8, np.arange(40) / 3)
    assert cut.starts.tolist() == [0, 8, 24, 32] and cut.X[0, 0, 3] == 2
    assert_array_equal(cut.y, (cut.starts + 7) / 3)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ((np.ones((3, 50)), 10, 5), "swapped"),
        ((np.ones(50), 0, 5), "positive integer"),
        ((np.ones(50), 10, 5, np.ones(49)), "50 samples"),
        ((np.ones(50), 10, 5, np.arange(50) // 5), "shorter length"),
        ((np.array(["a"] * 50), 10, 5), "numbers"),
    ],
)
def test_what_cannot_be_cut_is_refused(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        windows(*arguments)


@pytest.mark.parametrize("seed", range(30))
def test_a_stream_is_cut_as_the_whole_is_wherever_its_blocks_end(seed):
    rng = np.random.default_rng(seed)
    length, step, n = int(rng.integers(2, 13)), int(rng.integers(1, 20)), 600
    samples, y = rng.random((n, 1)), rng.integers(3, size=40).repeat(rng.integers(10, 60, 40))[:n]
    for start in rng.integers(n, size=8):
        samples[start : start + rng.integers(1, 8)] = np.nan
    intake = SignalIntake(TableIntake.of_numbers("x"), (1, length), step)
    cutter, parts = recordings._Cutter(intake, None, [], True), []
    for rows in np.split(np.arange(n), np.unique(rng.integers(1, n, rng.choice([3, 150])))):
        ids = {recordings.FIRST_ROW: rows, recordings._PLACE: rows}
        parts += cutter.add(Dataset(samples[rows], y[rows], ids=ids))
    whole = windows(samples, length, step, y)
    assert_array_equal(np.hstack([part.ids["first_row"] for part in parts]), whole.starts)
    assert_array_equal(np.vstack([part.X for part in parts]), whole.X[:, 0])


def walk(subjects, seed=0):
    """A logger's table: a clock, two channels, and who did what."""
    rng, parts = np.random.default_rng(seed), []
    for subject in subjects:
        for activity, period in ("walk", 5), ("run", 2), ("walk", 5), ("run", 2):
            x = np.sin(np.arange(200) / period) + rng.normal(0, 0.2, 200)
            columns = {"subject": subject, "x": x.round(3), "z": rng.normal(9.8, 1, 200).round(3)}
            parts.append(pd.DataFrame(columns | {"activity": activity}))
    frame = pd.concat(parts, ignore_index=True)
    frame.insert(0, "time", np.arange(len(frame)) / 50)
    return frame


def test_from_a_table_of_samples_to_a_row_for_each_window(tmp_path, monkeypatch):
    def srelm(command, status=0):
        result = CliRunner().invoke(main, command.split(), catch_exceptions=False)
        assert result.exit_code == status, result.output
        return result

    monkeypatch.chdir(tmp_path)
    walk(range(1, 7)).to_csv("walk.csv", index=False)
    notes = srelm(
        "train walk.csv --window 32 --step 16 --group subject --pool 300 -o m.srelm"
    ).stderr
    assert "'time' is no channel" in notes
    info = srelm("info m.srelm").stdout
    assert info.split("channels that matter most")[1].split()[0] == "x" and "time scales" in info

    new = walk([9], seed=1)
    new.to_csv("labelled.csv", index=False)
    assert "100.00% on 44 rows" in srelm("evaluate m.srelm labelled.csv").stdout
    new[["z", "x"]].to_csv("new.csv", index=False)
    out = pd.read_csv(io.StringIO(srelm("predict m.srelm new.csv --explain").stdout))
    X = windows(new[["x", "z"]], 32, 16).X
    assert_array_equal(out.prediction, Predictor.load("m.srelm").predict(X))
    assert (out.last_row - out.first_row == 31).all() and (out.reason_1 == "x").mean() > 0.9

    new.assign(time=new.time * 2).to_csv("slow.csv", index=False)
    assert "2 times as far apart" in srelm("predict m.srelm slow.csv", 1).stderr
    new[:20].to_csv("short.csv", index=False)
    assert "No 32 of its rows" in srelm("predict m.srelm short.csv", 1).stderr
    with pytest.warns(UserWarning, match="no channel"):
        data = read_table("walk.csv", window=32, step=16)
    assert data.X.reshape(-1, 2, 32).shape == (6 * 44, 2, 32)
