"""`srelm predict`."""

import sys
from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import click
import numpy as np

from srelm._cli.csv_output import as_cells, as_lines, as_shares, predictions_kind, text_cell
from srelm._cli.data import (
    FILE,
    in_pieces,
    interval_option,
    max_error_option,
    read_data,
    reading_options,
    threads_option,
)
from srelm._encoding.intake import PictureIntake
from srelm._format.file import read_model
from srelm._format.outputs import check_output, open_output
from srelm._forms.fields.networks import shipped_reader
from srelm._forms.fields.patterns import as_test
from srelm._forms.fields.reader import read_digits
from srelm._model.acceptance import DEFAULT_MAX_ERROR
from srelm._model.heads import ClassHead
from srelm._model.labels import portable_labels
from srelm._model.model import Model
from srelm._notices import naming
from srelm._serving.predictor import Predictor
from srelm._serving.rows import to_matrix
from srelm._typing import Array
from srelm.io._dataset import Dataset
from srelm.io._pictures import SUFFIXES, read_greys
from srelm.io._reading import Options

VERDICTS = ["confidence", "accepted"]
N_REASONS = 3


class Piece(NamedTuple):
    """Some rows of the output. One of its columns may hold several cells, joined already."""

    names: list[str]
    columns: list[list[str]]


@click.command()
@click.argument("data", nargs=-1, required=True, metavar="[MODEL] DATA...")
@click.option(
    "-o", "--output", type=FILE, help="The CSV file to write.  [default: standard output]"
)
@click.option("--proba", is_flag=True, help="Add the probability of each class.")
@max_error_option("rows", f" It adds a confidence.  [default with --digits: {DEFAULT_MAX_ERROR}]")
@click.option("--explain", is_flag=True, help="Add the leading reasons, and the share of each.")
@interval_option("add the ends of a band that holds this share of targets, such as 0.9.")
@click.option("--digits", is_flag=True, help="Read each picture as a row of handwritten digits.")
@click.option(
    "--pattern",
    metavar="PATTERN",
    help="With --digits: a length, digits, amount, date or a regular expression.",
)
@reading_options("ids")
@threads_option
def predict(
    data: tuple[str, ...],
    output: Path | None,
    proba: bool,
    max_error: float | None,
    explain: bool,
    coverage: float | None,
    digits: bool,
    pattern: str | None,
    options: Options,
    threads: int | None,
) -> None:
    """Write a row of CSV for each row or picture in DATA.

    With --digits or --digit, MODEL may be left out: srelm's own reader of handwriting is used.
    """
    inputs = data
    if (digits or options.digit) and _are_pictures(Path(data[0])):
        model = shipped_reader()._model
    elif len(data) == 1:
        raise click.UsageError("Give a MODEL and DATA.")
    else:
        model, data = read_model(data[0]), data[1:]
    if pattern is not None and not digits:
        raise click.UsageError("--pattern goes only with --digits.")
    if options.digit and model.field_judge and not digits:
        digits, pattern = True, "1"
    for flag, is_given in {"proba": proba, "max-error": max_error, "digits": digits}.items():
        if is_given and not model.head.link():
            raise click.UsageError(f"--{flag} needs a classifier, and the model is a regression.")
    if (proba or explain) and digits:
        raise click.UsageError("--proba and --explain do not go with --digits or its reader.")
    if coverage and model.head.link():
        raise click.UsageError("--interval needs a regression, and the model is a classifier.")
    if explain and model.head.classes is None and model.network.n_outputs > 1:
        raise click.UsageError("--explain needs one target. For several, use explain in Python.")
    features = model.table.names if model.table else model.feature_names
    kind = predictions_kind(features or (), options.ids)
    if output:
        check_output(output, kind, inputs)
    settings, header = (model, threads, max_error), None
    tabulator = (
        _Fields(*settings, pattern) if digits else _Rows(*settings, proba, explain, coverage)
    )
    with open_output(output, kind) if output else nullcontext(sys.stdout.buffer) as file:
        for source in data:
            with naming(source):
                for names, columns in tabulator.read(source, options):
                    if header is None:
                        header = names
                        file.write(as_lines([list(map(text_cell, header))]))
                    elif len(names) != len(header):
                        raise ValueError("Pictures and other data need separate runs.")
                    file.write(as_lines(zip(*columns, strict=True)))
        file.flush()


def _are_pictures(path: Path) -> bool:
    return path.is_dir() or path.suffix.lower() in SUFFIXES


class _Fields:
    """Tabulates pictures that each hold a row of digits."""

    def __init__(
        self, model: Model, threads: int | None, max_error: float | None, pattern: str | None
    ) -> None:
        self._predictor, self._max_error = Predictor(model, threads), max_error or DEFAULT_MAX_ERROR
        self._fits = as_test(int(pattern) if pattern and pattern.isdecimal() else pattern)

    def read(self, source: str, options: Options) -> Iterator[Piece]:
        (path := Path(source)).stat()  # If it is missing, this says so.
        if not _are_pictures(path):
            raise ValueError("--digits applies only to pictures, and folders of them.")
        options.allow_only("digit", kind="pictures")
        for file, grey in read_greys(path):
            text, confidence, accepted = read_digits(
                grey, self._predictor, self._max_error, self._fits
            )
            verdicts = _verdicts(np.array([confidence]), np.array([accepted]))
            cells = [text_cell(str(file))], [text_cell(text)]
            yield Piece(["file", "prediction", *VERDICTS], [*cells, *verdicts])


class _Rows:
    """Tabulates rows, or pictures of one thing each."""

    def __init__(
        self,
        model: Model,
        threads: int | None,
        max_error: float | None,
        proba: bool,
        explain: bool,
        coverage: float | None,
    ) -> None:
        self._model, self._max_error, self._proba = model.compacted(), max_error, proba
        places = labels = list(range(1, model.network.n_outputs + 1))
        self._names = [f"prediction_{n}" for n in places] if len(places) > 1 else ["prediction"]
        self._cells, longest = None, 0
        if isinstance(head := model.head, ClassHead):
            # Each label is quoted once, and the predictor returns indices into those cells.
            self._names, labels = ["prediction"], portable_labels(head.classes).tolist()
            self._cells = np.array([text_cell(str(label)) for label in labels], object)
            longest = max(map(len, self._cells))
            model = replace(model, head=replace(head, classes=np.arange(len(labels))))
        self._n_shares = len(labels) * proba
        self._names += [f"probability_{label}" for label in labels if proba]
        self._names += VERDICTS if max_error else []
        suffixes = [f"_{n}" for n in places] if len(places) > 1 else [""]
        self._names += [end + n for n in suffixes for end in ("lower", "upper") if coverage]
        self._coverage, self._columns = coverage, model.own_columns[0] if explain else []
        ranks = range(1, min(N_REASONS, len(self._columns)) + 1)
        self._names += [f"{word}_{n}" for n in ranks for word in ("reason", "share")]
        self._values_per_row = len(self._names) + longest // 8 + len(self._columns) * len(places)
        self._predictor = Predictor(model, threads)

    def read(self, source: str, options: Options) -> Iterator[Piece]:
        takes_blanks = bool(self._max_error)
        batches = read_data(self._model, source, options, labelled=False, takes_blanks=takes_blanks)
        for batch in in_pieces(batches, self._values_per_row):
            if clashes := batch.ids.keys() & self._names:
                raise ValueError(
                    f"--id {clashes.pop()} has the name of an output column. Rename it."
                )
            ids = map(as_cells, batch.ids.values())
            yield Piece(
                [*batch.ids, *self._names], [*ids, *self._results(batch), *self._more(batch.X)]
            )

    def _more(self, X: Any) -> Iterator[list[str]]:
        """The columns of intervals and of reasons."""
        n_rows = X.shape[0]
        if self._coverage:
            ends = self._predictor.predict_interval(X, self._coverage)
            yield from map(as_cells, ends.reshape(n_rows, -1).T)
        if not self._columns:
            return
        shares = self._predictor.explain(X).shares
        if self._cells is not None:  # A share is positive if it speaks for the predicted class.
            labels = self._predictor.predict(X)
            is_one = shares.ndim == 2
            shares = (
                shares * (2 * labels[:, None] - 1) if is_one else shares[range(n_rows), :, labels]
            )
        shares = shares.reshape(n_rows, -1)
        leading = np.argsort(-np.abs(shares), kind="stable")[:, :N_REASONS]
        texts = [
            [
                "" if not own[place] else self._columns[place] + (f" is {text}" if text else "")
                for place, text in zip(places, self._model.cell_texts(row, places), strict=True)
            ]
            for row, own, places in zip(to_matrix(X), shares, leading.tolist(), strict=True)
        ]
        for rank, places in enumerate(leading.T):
            yield [text_cell(row[rank]) for row in texts]
            yield as_shares(shares[range(n_rows), places, None] + 0.0)

    def _results(self, batch: Dataset) -> list[list[str]]:
        X, predictor = batch.X, self._predictor
        judged = predictor.classify(X, self._max_error) if self._max_error else None
        probabilities = predictor.predict_proba(X) if self._proba else None
        if probabilities is not None and self._cells is not None:
            labels = probabilities.argmax(axis=1)  # which spares a second pass
        else:
            labels = judged.labels if judged else predictor.predict(X)
        if self._cells is None:
            columns = list(map(as_cells, labels.reshape(len(X), -1).T))
        else:
            columns = [self._cells[labels].tolist()]
        columns += [] if probabilities is None else [as_shares(probabilities)]
        if not judged:
            return columns

        is_redrawn = isinstance(batch.intake, PictureIntake) and batch.intake.digit
        is_blank = ~X.any(axis=1) if is_redrawn else np.zeros(len(X), bool)
        for row in np.flatnonzero(is_blank):
            for column in columns:
                column[row] = ""
            columns[-1][row] = "," * (self._n_shares - 1)
        return columns + _verdicts(judged.confidence * ~is_blank, judged.accepted & ~is_blank)


def _verdicts(confidence: Array, accepted: Array) -> list[list[str]]:
    return [as_shares(confidence[:, None]), np.where(accepted, "true", "false").tolist()]
