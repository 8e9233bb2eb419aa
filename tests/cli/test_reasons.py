"""Reasons, intervals and rules, as the commands write them."""

import io
import json
import math

import numpy as np
import pandas as pd
import pytest

from srelm import Predictor
from srelm._encoding.columns import Column
from srelm._encoding.wording import categories_text, cell_text, range_text

INF = math.inf


@pytest.fixture(scope="module")
def prices(srelm, tmp_path_factory):
    rng, path = np.random.default_rng(0), tmp_path_factory.mktemp("prices") / "prices.csv"
    frame = pd.DataFrame(
        {"=area": rng.integers(20, 90, 600), "lift": rng.choice(["Yes", "No"], 600)}
    )
    frame["price"] = frame["=area"] * (1 + (frame.lift == "Yes")) * rng.normal(1, 0.1, 600)
    frame.to_csv(path, index=False)
    srelm("train", path, "--regression", "-o", path.with_suffix(".srelm"), "--hidden", "boxes")
    return path.with_suffix(".srelm"), path


def test_predict_writes_bands_and_reasons_and_may_replace_them(srelm, prices, tmp_path):
    for _ in range(2):
        srelm("predict", *prices, "--explain", "--interval", 0.8, "-o", tmp_path / "out.csv")
    out, data = pd.read_csv(tmp_path / "out.csv"), pd.read_csv(prices[1])
    assert data.price.between(out.lower, out.upper).mean() == pytest.approx(0.82, abs=0.05)
    base = Predictor.load(prices[0]).explain(data[:1]).base
    np.testing.assert_allclose(base + out.share_1 + out.share_2, out.prediction, rtol=1e-4)
    assert (out.share_1.abs() >= out.share_2.abs()).all()
    assert {out.reason_1[0], out.reason_2[0]} == {
        f"'=area is {data['=area'][0]}",
        f"lift is {data.lift[0]}",
    }


def test_a_class_s_reasons_speak_for_it(srelm, model, table):
    out = pd.read_csv(io.StringIO(srelm("predict", model, table, "--explain").stdout))
    assert (out.share_1 > 0).all() and out.reason_1.iloc[-1] == "colour is blue"
    for command in "predict", "evaluate":
        assert "a regression" in srelm(command, model, table, "--interval", 0.9, status=2).stderr


def test_evaluate_reports_the_coverage(srelm, prices):
    assert "90% intervals" in srelm("evaluate", *prices).stdout
    bands = json.loads(srelm("evaluate", *prices, "--json", "--interval", 0.5).stdout)["interval"]
    assert bands["covered"] == pytest.approx(0.53, abs=0.07) and 2 < bands["mean_width"] < 20


def test_rules_name_the_other_of_two_categories(srelm, prices):
    text = srelm("info", prices[0]).stdout.split("all else equal\n")[1].split("\n\n")[0]
    assert "lift is Yes" in text and "anything but" not in text and "price is" in text
    assert len(set(text.splitlines())) == 10


def test_the_plots_of_reasons(srelm, prices, tmp_path):
    srelm("plot", *prices, "-o", tmp_path, "--format", "svg")
    assert "lift is" in (tmp_path / "reasons.svg").read_text(encoding="utf-8")
    assert "The effect of" in (tmp_path / "effect.svg").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("column", "part", "ends", "is_whole", "text"),
    [
        (Column("", "number"), "", (5.5, 12.5), True, "from 6 to 12"),
        (Column("", "number"), "", (2.5, 3.5), True, "3"),
        (Column("", "number"), "", (1_999.9999, INF), True, "at least 2001"),
        (Column("", "number", unit="$"), "", (12_345.6, INF), False, "over $12,346"),
        (Column("", "number", unit="%"), "", (-INF, 0.125), False, "at most 12.5%"),
        (Column("", "number", unit="kg"), "", (-INF, 0.25), False, "at most 0.25 kg"),
        (Column("", "number"), "missing", (-INF, 0.5), True, "given"),
        (Column("", "boolean"), "", (-INF, 0.5), True, "false"),
        (Column("", "time"), "", (3_725.0, INF), True, "over 1:02:05"),
        (Column("", "date"), "", (0.5, INF), True, "1970-01-02 or later"),
        (Column("", "date"), "", (-INF, 0.5), False, "1970-01-01 12:00 or earlier"),
        (Column("", "date"), "weekday", (4.5, INF), True, "Saturday to Sunday"),
        (Column("", "date"), "month", (-INF, 1.5), True, "January"),
        (Column("", "date"), "hour", (6.5, 9.5), True, "from 7 to 9"),
    ],
)
def test_a_range_is_in_the_column_s_units(column, part, ends, is_whole, text):
    assert range_text(column, part, *ends, is_whole, 4) == text


def test_categories_are_named_the_short_way():
    column = Column("", "text", categories=("", "a", "b", "c", "d"))
    assert categories_text(column, [], [1]) == "anything but a"
    assert categories_text(column, [], [0]) == "given"
    assert categories_text(column, [], [0, 1, 2]) == "c or d"
    assert categories_text(column, [2], [1, 2]) == "b"
    assert cell_text(column, np.zeros(5)) == "another value"
