"""The arguments and options by which commands are given models, data and output files."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial, wraps
from pathlib import Path
from typing import Any

import click
import numpy as np

from srelm._compute.threads import spans
from srelm._encoding.columns import listing
from srelm._model.model import Model
from srelm._notices import notify
from srelm.io._dataset import Dataset
from srelm.io._reading import Expectation, Options
from srelm.io._sources import read_for_model

Command = Callable[..., Any]

MAX_VALUES = 2**20  # in the results of one piece: as Python's floats and text, about 60 MB
FILE = click.Path(dir_okay=False, readable=False, path_type=Path)
model_argument = click.argument("model_path", metavar="MODEL", type=FILE)
threads_option = click.option(
    "--threads", type=click.IntRange(1), metavar="N", help="Use at most N threads.  [default: all]"
)


def max_error_option(things: str, default: str) -> Command:
    return click.option(
        "--max-error",
        type=click.FloatRange(0, 1, min_open=True, max_open=True),
        metavar="RATE",
        help=f"Accept only {things} of which at most this share should be wrong.{default}",
    )


def _parse_shape(
    max_sides: int, form: str, _: click.Context, __: click.Parameter, text: str | None
) -> tuple[int, ...] | None:
    if text is None:
        return None
    sides = re.split("[xX,]", text)
    if not (2 <= len(sides) <= max_sides and all(re.fullmatch(r"[1-9]\d{0,7}", n) for n in sides)):
        raise click.BadParameter(f"Write {form}.")
    return tuple(map(int, sides))


def _parse_delimiter(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    return {"tab": "\t", "\\t": "\t", "space": " "}.get(text or "", text)


def _repeatable(*names: str, metavar: str, help: str, **settings: Any) -> Command:
    return click.option(
        *names, metavar=metavar, multiple=True, help=f"{help} Repeatable.", **settings
    )


_OPTIONS = {
    "target": click.option(
        "--target",
        metavar="COLUMN",
        help="The column with the answers.  [default: the last; for a model, the one it learnt]",
    ),
    "regression": click.option(
        "--regression", is_flag=True, help="The target is a quantity, not a class."
    ),
    "drop": _repeatable("--drop", metavar="COLUMN", help="Leave a column out."),
    "text": _repeatable("--text", metavar="COLUMN", help="Read a column as categories."),
    "ids": _repeatable("--id", "ids", metavar="COLUMN", help="Copy a column to the output."),
    "image_shape": click.option(
        "--image-shape",
        metavar="HxW[xC]",
        callback=partial(_parse_shape, 3, "HEIGHTxWIDTH or HEIGHTxWIDTHxCHANNELS, such as 28x28"),
        help="The shape to resize pictures to, or that a table's rows have.",
    ),
    "signal_shape": click.option(
        "--signal-shape",
        metavar="CxL",
        callback=partial(_parse_shape, 2, "CHANNELSxLENGTH, such as 6x128"),
        help="Each row is a signal, of C channels and up to L samples.",
    ),
    "window": click.option(
        "--window",
        type=click.IntRange(1, 2**24),
        metavar="N",
        help="Each row is a sample of a recording. Cut that into windows of N.",
    ),
    "step": click.option(
        "--step",
        type=click.IntRange(1, 2**30),
        metavar="N",
        help="From one window to the next.  [default: half a window; for a model, training's]",
    ),
    "digit": click.option(
        "--digit", is_flag=True, help="Redraw scans or photos of single digits as MNIST's."
    ),
    "missing": _repeatable("--missing", metavar="TEXT", help="A spelling of a missing value."),
    "delimiter": click.option(
        "--delimiter",
        metavar="CHAR",
        callback=_parse_delimiter,
        help="What separates cells: a character, tab or space.  [default: detected]",
    ),
    "decimal": click.option(
        "--decimal", type=click.Choice(".,"), help="The decimal mark.  [default: detected]"
    ),
    "date_format": click.option(
        "--date-format", metavar="FORMAT", help="Such as %d/%m/%Y.  [default: detected]"
    ),
    "encoding": click.option(
        "--encoding", metavar="NAME", help="Such as cp1250 or shift_jis.  [default: detected]"
    ),
    "sheet": click.option(
        "--sheet", metavar="NAME", help="The sheet of a workbook to read.  [default: all]"
    ),
    "header": click.option(
        "--header",
        type=click.IntRange(0),
        metavar="ROW",
        help="The row that names the columns, or 0 for none.  [default: detected]",
    ),
    "skip_rows": _repeatable(
        "--skip-row", "skip_rows", metavar="ROW", type=click.IntRange(1), help="Leave a row out."
    ),
}
_OCCASIONAL = ("regression", "text", "ids", "image_shape", "signal_shape", "window")


def interval_option(purpose: str) -> Callable[[Command], Command]:
    shares = click.FloatRange(0, 1, min_open=True, max_open=True)
    text = f"For a regression: {purpose}"
    return click.option("--interval", "coverage", type=shares, metavar="COVERAGE", help=text)


def reading_options(*extras: str) -> Callable[[Command], Command]:
    """Give a command the options for reading DATA, gathered in its `options` parameter."""
    names = [name for name in _OPTIONS if name in extras or name not in _OCCASIONAL]

    def decorate(command: Command) -> Command:
        @wraps(command)
        def gather(**values: Any) -> Any:
            options = Options(**{name: values.pop(name) for name in names})
            return command(options=options, **values)

        for name in reversed(names):
            _OPTIONS[name](gather)
        return gather

    return decorate


def read_data(
    model: Model, data: str, options: Options, *, labelled: bool, takes_blanks: bool = False
) -> Iterator[Dataset]:
    """DATA in batches, as the model needs it. `y` holds the model's own classes where it can."""
    if labelled and model.head.classes is None and model.network.n_outputs > 1:
        raise ValueError("The model has several targets, and DATA can give only one.")
    expected = replace(Expectation.of_model(model), takes_blanks=takes_blanks)
    ranges = None if model.pictures else model.ranges  # Pictures are scaled to the model's range.
    n_rows, columns = 0, np.zeros(model.network.n_features, bool)
    for batch in read_for_model(data, expected, options, labelled):
        if ranges and (is_far := ranges.are_far(batch.X)).any():
            n_rows, columns = n_rows + int(is_far.any(axis=1).sum()), columns | is_far.any(axis=0)
        yield batch
    if n_rows:
        names = model.table.feature_columns if model.table else model.feature_names
        if shape := model.signal_shape:
            names, columns = model.channel_names, np.asarray(columns.reshape(shape).any(axis=1))
        listed = listing({names[i] if names else i + 1: None for i in np.flatnonzero(columns)}, 6)
        notify(f"{data}: rows with a value far outside training's, in {listed}: {n_rows:,}.")


def in_pieces(batches: Iterable[Dataset], values_per_row: int) -> Iterator[Dataset]:
    """Cut batches, so that the results of each take little memory."""
    for batch in batches:
        for rows in spans(len(batch.X), max(1, MAX_VALUES // values_per_row)):
            y, ids = batch.y, {name: column[rows] for name, column in batch.ids.items()}
            yield replace(batch, X=batch.X[rows], y=None if y is None else y[rows], ids=ids)
