"""Tell what kind of data a path or a name stands for, and hand it to its reader."""

import errno
import os
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from srelm._encoding.intake import PictureIntake, SignalIntake, TableIntake
from srelm._notices import naming
from srelm._typing import Array
from srelm.io import _pictures
from srelm.io._arrays import read_arrays
from srelm.io._dataset import Dataset, from_arrays, usual_white
from srelm.io._idx import find_idx_files, is_idx_name, read_idx
from srelm.io._labels import check_class_count, match_classes
from srelm.io._named import NAMES, load_dataset
from srelm.io._reading import Expectation, Options
from srelm.io._tables.grid import Arrays
from srelm.io._tables.parquet import Parquet, find_parquet_parts
from srelm.io._tables.recording import read_signals, read_signals_for_training
from srelm.io._tables.sheets import DelimitedText
from srelm.io._tables.table import Table, encode_for_model
from srelm.io._tables.training import TrainingTable
from srelm.io._tables.workbooks import Workbook

Source = str | os.PathLike[str]

CELL_OPTIONS = ("text", "missing", "decimal", "date_format")
SHAPE_OPTIONS = ("image_shape", "signal_shape", "window", "step")
COLUMN_OPTIONS = (*CELL_OPTIONS, *SHAPE_OPTIONS, "target", "regression", "drop", "ids")
SHEET_OPTIONS = (*COLUMN_OPTIONS, "header", "skip_rows")
WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
NO_LABELS = "It has no labels. Give an IDX folder, or an .npz file with X and y."
FOREIGN = {
    ".numbers": "Export the sheet as CSV.",
    **dict.fromkeys((".json", ".jsonl", ".arff", ".feather", ".h5"), "Convert it to CSV."),
    **dict.fromkeys((".zip", ".7z", ".tar", ".tgz", ".bz2", ".xz", ".zst"), "Unpack it first."),
    **dict.fromkeys((".heic", ".pdf"), "Convert it to PNG."),
    ".srelm": "It is a model: check the order of the arguments.",
}


def open_for_training(source: Source, options: Options) -> Dataset | TrainingTable:
    """The training part of a source. A table has been sampled, but is not yet loaded."""
    if sum(map(bool, (options.image_shape, options.signal_shape, options.window))) > 1:
        raise ValueError("Give only one of --image-shape, --signal-shape and --window.")
    if options.step and not options.window:
        raise ValueError("--step goes with --window.")
    with naming(source):
        opened = _open(source, "train", options, None)
        if isinstance(opened, Table):
            table = TrainingTable(opened)
            return (
                read_signals_for_training(table)
                if options.signal_shape or options.window
                else table
            )
        if isinstance(opened, Path):
            return _pictures.read_for_training(opened, options)
        if opened.y is None:
            raise ValueError(NO_LABELS)
        if not options.regression:
            check_class_count(len(np.unique(opened.y)))
        return opened


def read_for_model(
    source: Source, expected: Expectation, options: Options, needs_labels: bool | None
) -> Iterator[Dataset]:
    """The test part of a source in batches. If `needs_labels` is None, labels are optional."""
    with naming(source):
        opened = _open(source, "test", options, expected)
        signals = expected.intake if isinstance(expected.intake, SignalIntake) else None
        if options.step and not (signals and signals.step and isinstance(opened, Table)):
            raise ValueError(
                "--step needs a recording, and a model that was trained with --window."
            )
        if isinstance(opened, Table) and signals:
            signals = replace(signals, step=options.step or signals.step)
            yield from read_signals(opened, signals, expected, needs_labels)
        elif isinstance(opened, Table):
            yield from encode_for_model(opened, expected, needs_labels)
        elif isinstance(opened, Path):
            yield from _pictures.read_for_model(opened, expected, options, needs_labels)
        else:
            yield _check_arrays(opened, expected, needs_labels)


def _open(
    source: Source, part: str, options: Options, expected: Expectation | None
) -> Dataset | Table | Path:
    """Images in arrays, a table, or the place of some pictures."""
    path = Path(source)
    suffix = path.suffix.lower()
    if source in NAMES and path.exists() and not _has_idx_files(path):
        raise ValueError(f"It names both a data set and a path here. For the path: ./{source}")
    if source in NAMES or _has_idx_files(path):
        options.allow_only("regression", kind="IDX files and named data sets")
        return load_dataset(path if path.exists() else source, part)
    if not path.exists():
        cause = f"No such file or folder, and not one of {', '.join(NAMES)}"
        raise FileNotFoundError(errno.ENOENT, cause, str(source))
    intake = expected and expected.intake
    intake = intake.table if isinstance(intake, SignalIntake) else intake
    known = intake if isinstance(intake, TableIntake) else None
    if parts := find_parquet_parts(path):
        options.allow_only(*COLUMN_OPTIONS, kind="Parquet files")
        return Table(path, Parquet(path, parts), options, known)
    if path.is_dir() or suffix in _pictures.SUFFIXES:
        options.allow_only("image_shape", "digit", kind="pictures")
        return path
    if not path.is_file():
        raise ValueError("It is a pipe or a device, which cannot be read twice. Save it to a file.")
    if suffix in FOREIGN:
        raise ValueError(f"srelm takes no {suffix} files as data. {FOREIGN[suffix]}")

    if suffix in (".npy", ".npz") or is_idx_name(path):
        X, y = (read_idx(path), None) if is_idx_name(path) else read_arrays(path, part)
        if X.ndim > 2:
            options.allow_only("regression", "signal_shape", kind="an array of images or signals")
            return from_arrays(X, y, source, (expected or options).signal_shape)
        options.allow_only(*COLUMN_OPTIONS, kind=f"{suffix} files")
        return Table(path, Arrays(X, y), options, known)
    if is_workbook := suffix in WORKBOOK_SUFFIXES:
        options.allow_only(*SHEET_OPTIONS, "sheet", kind="a workbook")
    else:
        options.allow_only(*SHEET_OPTIONS, "delimiter", "encoding", kind="a table")
    sheet = Workbook(path, options) if is_workbook else DelimitedText(path, options)
    names = known.names if known else expected.feature_names if expected else None
    has_header = not known or known.has_header
    sheet.find_table(names if names and has_header else (), has_header, expected is None)
    return Table(path, sheet, options, known)


def _has_idx_files(path: Path) -> bool:
    return path.is_dir() and any(find_idx_files(path, part, "images") for part in ("train", "test"))


def _check_arrays(data: Dataset, expected: Expectation, needs_labels: bool | None) -> Dataset:
    shapes = {(*shape, 1)[:3] for shape in (data.image_shape, expected.image_shape) if shape}
    if data.X.shape[1] != expected.n_features or len(shapes) > 1:
        raise ValueError(
            f"Its rows have shape {data.image_shape or data.X.shape[1:]}, "
            f"but the model takes {expected.image_shape or (expected.n_features,)}."
        )
    if isinstance(expected.intake, PictureIntake):
        _check_units(float(data.X.max()), expected.intake.white)
    if needs_labels and data.y is None:
        raise ValueError(NO_LABELS)
    y: Array | None = None if needs_labels is False else data.y
    if y is not None and expected.classes is not None:
        y = match_classes(y, expected.classes)
    return replace(data, y=y)


def _check_units(brightest: float, white: float) -> None:
    """An array does not state its units, so it cannot be rescaled. Usual ones differ 16-fold."""
    is_far = brightest > 2 * white or 0 < 15 * brightest <= white
    if is_far and usual_white(brightest) != usual_white(white):
        raise ValueError(
            f"Its pixels run up to {brightest:g}, but the model's ran to {white:g}. "
            "Scale them as the training images were."
        )
