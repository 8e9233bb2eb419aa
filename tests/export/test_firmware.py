"""Exports, linked for a Cortex-M and run in QEMU. The `microcontroller` stage of CI runs these."""

import os
import re

import numpy as np
import pytest

from benchmarks import firmware
from srelm import Predictor
from srelm._export.c import to_c
from srelm._format.file import read_model
from tests.fit.test_budget import fit, problem
from tests.format.test_saved_models import FILES, each, expectations

pytestmark = pytest.mark.skipif(
    "SRELM_FIRMWARE" not in os.environ, reason="SRELM_FIRMWARE is not set"
)
# The bytes of flash and RAM by which the header may pass a tiny model's, beyond 10%: the estimates
# of code are each template's largest.
SLACK = {"float": (500, 200), "double": (2_000, 600)}


def assert_near(stated, found, slack):
    assert found <= stated <= max(1.1 * found, found + slack)


def stated(folder):
    return map(
        int, re.findall(r"MODEL_(?:FLASH|RAM)_BYTES (\d+)", (folder / "model.h").read_text())
    )


@pytest.mark.parametrize("kind", ["images", "signals", "classes", "unpruned"])
def test_a_model_with_a_budget_fits_and_gives_predictor_s_labels(kind, tmp_path):
    model, X = fit(kind), problem(kind)[1][:200]
    model.export_c(tmp_path / "model.c")
    X = model._model.table.encode(X).astype(np.float32) if model._model.table else X
    firmware.write_caller(tmp_path, X.dtype)
    expected = Predictor(model._model).predict(X)
    runs = [firmware.run(tmp_path, "caller.c model.c", X, board) for board in firmware.BOARDS]
    for run in runs:
        np.testing.assert_array_equal(model.classes_[run.labels], expected)
    (flash, ram), (most_flash, most_ram) = firmware.link_model(tmp_path), stated(tmp_path)
    assert_near(most_flash, flash, SLACK["float"][0])
    assert_near(most_ram, ram + runs[0].stack, SLACK["float"][1])
    assert most_flash <= 8_000 and most_ram <= 1_500
    symbols = firmware.shell("arm-none-eabi-nm linked", tmp_path)
    assert "model_run" in symbols and "__aeabi_d" not in symbols


@each(FILES)
@pytest.mark.parametrize("real", ["float", "double"])
def test_the_header_never_understates(path, real, tmp_path):
    model = read_model(path)
    for suffix, text in zip("ch", to_c(model, "model", real), strict=True):
        (tmp_path / f"model.{suffix}").write_text(text)
    (flash, ram), (most_flash, most_ram) = firmware.link_model(tmp_path), stated(tmp_path)
    if model.head.classes is not None and model.network.n_features < 1_000:
        X = expectations(path)["X"].astype(np.float32 if real == "float" else float)
        firmware.write_caller(tmp_path, X.dtype, real)
        ram += firmware.run(tmp_path, "caller.c model.c", X).stack
        assert_near(most_ram, ram, SLACK[real][1])
    assert_near(most_flash, flash, SLACK[real][0])
    assert ram <= most_ram
