"""`srelm predict`."""

import csv
import io
import re
import sys
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import click
import numpy as np

from srelm._cli.data import (
    FILE,
    check_distinct,
    model_argument,
    read_data,
    reading_options,
    threads_option,
)
from srelm._model.cells import as_number
from srelm._model.encoders import PictureEncoder
from srelm._model.file import read_model, write_atomically
from srelm._model.model import Model
from srelm._serving.predictor import Predictor
from srelm._typing import Array
from srelm.io._dataset import Dataset
from srelm.io._field import read_digits
from srelm.io._pictures import SUFFIXES, read_greys
from srelm.io._reading import Options, naming

FORMULA_STARTS = ("=", "+", "-", "@")
_MAY_HOLD_FORMULA = re.compile(r"\0\s*[-=+@]")  # One search spares a look at each cell.


@click.command()
@model_argument
@click.argument("data", nargs=-1, required=True)
@click.option(
    "-o", "--output", type=FILE, help="The CSV file to write.  [default: standard output]"
)
@click.option("--proba", is_flag=True, help="Add the probability of each class.")
@click.option(
    "--max-error",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    metavar="RATE",
    help="Add a confidence, and accept only rows of which at most this share should be wrong.",
)
@click.option("--digits", is_flag=True, help="Read each picture as a row of handwritten digits.")
@reading_options("ids")
@threads_option
def predict(
    model_path: Path,
    data: tuple[str, ...],
    output: Path | None,
    proba: bool,
    max_error: float | None,
    digits: bool,
    options: Options,
    threads: int | None,
) -> None:
    """Write a row of CSV for each row or picture in DATA."""
    model = read_model(model_path)
    for flag, is_given in {"proba": proba, "max-error": max_error, "digits": digits}.items():
        if is_given and model.task == "regression":
            raise click.UsageError(f"--{flag} needs a classifier, and the model is a regression.")
    if proba and digits:
        raise click.UsageError("--proba does not go with --digits, which gives a confidence.")
    if output:
        check_distinct(output, [model_path, *data])
    predictor, header = Predictor(model, threads), None
    with write_atomically(output) if output else nullcontext(sys.stdout.buffer) as file:
        for source in data:
            with naming(source):
                if digits:
                    tables = _read_fields(Path(source), predictor, options, max_error)
                else:
                    batches = read_data(
                        model, source, options, labelled=False, takes_blanks=bool(max_error)
                    )
                    tables = (_tabulate(b, predictor, model, proba, max_error) for b in batches)
                for columns in tables:
                    if header is None:
                        header = list(columns)
                        file.write(_as_csv([[_defuse(name)] for name in header]))
                    elif len(columns) != len(header):
                        raise ValueError("Pictures and other data need separate runs.")
                    file.write(_as_csv(list(columns.values())))
        file.flush()


def _read_fields(
    path: Path, predictor: Predictor, options: Options, max_error: float | None
) -> Iterator[dict[str, Any]]:
    path.stat()  # If it is missing, this says so.
    if not path.is_dir() and path.suffix.lower() not in SUFFIXES:
        raise ValueError("--digits applies only to pictures, and folders of them.")
    options.allow_only("digit", kind="pictures")
    for file, grey in read_greys(path):
        text, confidence, accepted = read_digits(grey, predictor, max_error)
        cells = {"file": [_defuse(str(file))], "prediction": [_defuse(text)]}
        yield cells | _verdicts(np.array([confidence]), np.array([accepted]))


def _tabulate(
    batch: Dataset, predictor: Predictor, model: Model, proba: bool, max_error: float | None
) -> dict[str, Any]:
    judged = predictor.classify(batch.X, max_error) if max_error else None
    probabilities = predictor.predict_proba(batch.X) if proba else None
    classes = model.classes if model.task == "classification" else None
    if probabilities is not None and classes is not None:
        labels = classes[probabilities.argmax(axis=1)]  # which spares a second pass
    else:
        labels = judged.labels if judged else predictor.predict(batch.X)
    predictions = labels.reshape(len(batch.X), -1)
    places = [f"_{place}" for place in range(1, model.network.n_outputs + 1)]
    suffixes = places if predictions.shape[1] > 1 else [""]
    results = {f"prediction{s}": _cells(c) for s, c in zip(suffixes, predictions.T, strict=True)}
    if probabilities is not None:
        suffixes = places if classes is None else [f"_{label}" for label in classes]
        for suffix, column in zip(suffixes, probabilities.T, strict=True):
            results[f"probability{suffix}"] = _shares(column)
    if judged:
        is_blank = np.zeros(len(batch.X), bool)
        if isinstance(batch.intake, PictureEncoder) and batch.intake.digit:
            is_blank |= ~batch.X.any(axis=1)
            for name, cells in results.items():
                results[name] = np.where(is_blank, "", np.array(cells, object)).tolist()
        results |= _verdicts(judged.confidence * ~is_blank, judged.accepted & ~is_blank)
    if clashes := batch.ids.keys() & results.keys():
        raise ValueError(f"--id {clashes.pop()} has the name of an output column. Rename it.")
    return {name: _cells(column) for name, column in batch.ids.items()} | results


def _verdicts(confidence: Array, accepted: Array) -> dict[str, Any]:
    words = np.where(accepted, "true", "false").tolist()
    return {"confidence": _shares(confidence), "accepted": words}


def _shares(column: Array) -> list[str]:
    return ("%.6g " * len(column) % tuple(column.tolist())).split()


def _cells(column: Array) -> list[Any]:
    cells = (column.astype(str) if column.dtype.kind in "SM" else column).tolist()
    if column.dtype.kind in "biuf" or not _MAY_HOLD_FORMULA.search(
        "\0".join(["", *map(str, cells)])
    ):
        return cells
    return [_defuse(cell) for cell in cells]


def _defuse(cell: Any) -> Any:
    """Put an apostrophe before text that a spreadsheet would run as a formula."""
    if not isinstance(cell, str) or not (text := cell.strip()).startswith(FORMULA_STARTS):
        return cell
    is_harmless = len(text) == 1 or (as_number(text), as_number(text, ",")) != (None, None)
    return cell if is_harmless else f"'{cell}"


def _as_csv(columns: list[list[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(zip(*columns, strict=True))
    return text.getvalue().encode(errors="surrogateescape")  # File names need not be UTF-8.
