"""Reading the handwriting of writers who were held out, in composed cells, fields and pages."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from benchmarks import forms, pages
from benchmarks.harness import data_folder, table
from srelm import Predictor
from srelm._compute.runtime import Runtime
from srelm._compute.threads import count_threads
from srelm._forms.fields.networks import shipped_reader
from srelm._forms.fields.pieces import draw_upright
from srelm._handwriting.fields import KINDS
from srelm._handwriting.sheets import writers_sheets
from srelm._handwriting.training import EFFORT, N_FOLDS, Training, fit_thresholds
from srelm._typing import Array
from srelm.io import Dataset, load_dataset, read_digits, read_form, redraw_digit

PEERS = ("pillow",)
MAX_ERROR = 0.01
N_PAGES = 15  # of each fold
N_CELLS = 500  # of each ruling


def row(name: str, is_right: Array, accepted: Array) -> list[str]:
    wrong = f"{np.mean(~is_right[accepted]):.2%} ({np.sum(accepted & ~is_right)})"
    return [name, f"{len(is_right):,}", f"{is_right.mean():.1%}", f"{accepted.mean():.1%}", wrong]


def held_out_readers(training: Training) -> list[Predictor]:
    """Each fold's reader, with the thresholds that the other folds' fields give."""
    readers = []
    for fold, model in enumerate(training.fold_readers):
        acceptance = fit_thresholds(training.trials[:fold] + training.trials[fold + 1 :])
        judge = replace(model.field_judge, acceptance=acceptance)
        readers.append(Predictor(replace(model, field_judge=judge)))
    return readers


def field_rows(training: Training, readers: list[Predictor]) -> list[list[str]]:
    thresholds = [each._model.field_judge.acceptance.threshold(MAX_ERROR) or 1 for each in readers]
    accepted = np.concatenate(
        [each.confidence > least for each, least in zip(training.trials, thresholds, strict=True)]
    )
    kinds, writers, _, is_right = map(np.concatenate, zip(*training.trials, strict=True))
    chosen = {name: (kinds == name) & (writers != "") for name in KINDS}
    return [row(name, is_right[rows], accepted[rows]) for name, rows in chosen.items()]


def page_row(training: Training, readers: list[Predictor], folder: Path) -> list[str]:
    layout, rng, results = pages.write_layout(folder), np.random.default_rng(0), []
    for fold, number in np.ndindex(N_FOLDS, N_PAGES):
        sheets = training.writers_in(fold)
        ink, texts = pages.filled(sheets[rng.integers(len(sheets))], rng)
        pages.scanned(ink, rng, is_bilevel=number % 4 == 0).save(folder / "scan.tif")
        (page,) = read_form(folder / "scan.tif", layout, readers[fold], MAX_ERROR)
        for name, text in texts.items():
            found, _, accepted = page.fields.get(name, (None, 0, False))
            results.append((found == text, accepted))
    return row(f"The fields of {N_FOLDS * N_PAGES} pages", *np.transpose(results))


def real_cells(training: Training, readers: list[Predictor]) -> list[str]:
    """The writers' own scans, with nothing composed or simulated."""
    with np.load(data_folder() / "handwriting" / "swiss.npz") as arrays:
        X, y, writers = (arrays[name] for name in ("X", "y", "writer"))
    results = []
    for fold, reader in enumerate(readers):
        names = [sheet.writer.split()[-1] for sheet in training.writers_in(fold)]
        for index in np.flatnonzero(np.isin(writers.astype(str), names)):
            text, _, accepted = read_digits(X[index], reader, MAX_ERROR, pattern=1)
            results.append((text == str(y[index]), accepted))
    return row("Cells, as they were scanned", *np.transpose(results))


def best_digits(X: Array) -> Array:
    X = np.array([draw_upright(x.reshape(28, 28).astype(np.uint8)) for x in X])
    return shipped_reader().decision_function(X)[:, :10].argmax(axis=1)


def cell_table(test: Dataset) -> str:
    rows = []
    for ruling in forms.CELL_RULINGS:
        shares = []
        for low in False, True:
            rngs = map(np.random.default_rng, range(N_CELLS))
            scans = (
                forms.cell(x, ruling, rng, low=low) for x, rng in zip(test.X, rngs, strict=False)
            )
            X = [np.zeros((28, 28)) if x is None else x for x in map(redraw_digit, scans)]
            shares.append(np.mean(best_digits(np.array(X)) == test.y[:N_CELLS]))
        blanks = (forms.cell(None, ruling, np.random.default_rng(i)) for i in range(N_CELLS))
        shares.append(np.mean([redraw_digit(scan) is None for scan in blanks]))
        rows.append([ruling, *(f"{share:.1%}" for share in shares)])
    header = f"`redraw_digit`, {N_CELLS} cells", "Right", "Right if written low", "Blanks found"
    return table(header, rows)


def report(training: Training) -> str:
    readers, test = held_out_readers(training), load_dataset("mnist", "test")
    with tempfile.TemporaryDirectory() as folder:
        rows = [real_cells(training, readers), *field_rows(training, readers)]
        rows.append(page_row(training, readers, Path(folder)))
    header = "Held-out writers", "Fields", "Right", f"Accepted at {MAX_ERROR}", "Wrong among those"
    found = [read_digits(255 - x.reshape(28, 28), None, None, 1).text for x in test.X]
    whole, alone = np.mean(found == test.y.astype(str)), np.mean(best_digits(test.X) == test.y)
    mnist = (
        f"Of MNIST's test digits, the reader that ships gets {whole:.2%} right by `read_digits`, "
        f"and its network of pictures {alone:.2%}."
    )
    return "\n\n".join([table(header, rows), mnist, cell_table(test)])


def run() -> str:
    sheets, mnist = (
        writers_sheets(data_folder() / "handwriting" / "swiss.npz"),
        load_dataset("mnist"),
    )
    return report(Training(sheets, (mnist.X, mnist.y), EFFORT, 0, Runtime(count_threads(None))))
