"""The public readers of tables and pictures."""

from collections.abc import Sequence
from os import PathLike
from typing import Any

from srelm._format.file import read_model
from srelm._model.model import Model
from srelm.io._dataset import Dataset, join
from srelm.io._reading import Expectation, Options
from srelm.io._sources import Source, open_for_training, read_for_model


def read_table(
    path: Source,
    target: str | None = None,
    *,
    like: Any = None,
    regression: bool = False,
    drop: Sequence[str] = (),
    text: Sequence[str] = (),
    ids: Sequence[str] = (),
    missing: Sequence[str] = (),
    delimiter: str | None = None,
    decimal: str | None = None,
    date_format: str | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    header: int | None = None,
    skip_rows: Sequence[int] = (),
    window: int | None = None,
    step: int | None = None,
) -> Dataset:
    """Read a CSV or TSV file (gzipped or not), a workbook, or a Parquet, .npy or .npz file.

    Text columns become one 0/1 feature for each category, dates become days, and missing numbers
    become the column's median. Where a file is ambiguous, the ValueError names the command line's
    option that settles it; the parameters here have the same names.

    Parameters
    ----------
    path : str or path-like
    target : str, optional
        The column to predict: by default the last one, or that of `like`.
    like : Dataset, Predictor, fitted estimator or path of a model file, optional
        Encode the rows as that was encoded, matching columns by name. `y` is then None if the
        file has no target.
    regression : bool
        Whether the target is a quantity. Otherwise its labels are kept as they are typed.
    drop, text, ids : sequence of str
        Columns to leave out, to read as categories whatever they hold, and to return in `ids`.
    missing : sequence of str
        More spellings of a missing value.
    delimiter : str, optional
        The character between cells. By default it is detected.
    decimal : {".", ","}, optional
        The decimal mark. By default it is detected.
    date_format : str, optional
        The form of dates that are not ISO 8601, as for `strptime`: "%d/%m/%Y", say.
    encoding : str, optional
        That of delimited text. By default it is detected.
    sheet : str, optional
        The sheet of a workbook. By default all are read, and must have the same columns.
    header : int, optional
        The row that names the columns, counting from 1, or 0 for none. By default it is detected.
    skip_rows : sequence of int
        Rows to leave out, counting from 1.
    window, step : int, optional
        Read the table as a recording, with a row for each sample, and cut it into windows of this
        length, this far apart: by default half a window. No window spans a change in `ids`.

    Returns
    -------
    Dataset
    """
    options = Options(
        target=target,
        regression=regression,
        drop=_as_tuple(drop),
        text=_as_tuple(text),
        ids=_as_tuple(ids),
        missing=_as_tuple(missing),
        delimiter=delimiter,
        decimal=decimal,
        date_format=date_format,
        encoding=encoding,
        sheet=sheet,
        header=header,
        skip_rows=tuple(skip_rows),
        window=window,
        step=step,
    )
    return _read(path, options, like)


def read_pictures(
    path: Source,
    *,
    like: Any = None,
    image_shape: Sequence[int] | None = None,
    digit: bool = False,
) -> Dataset:
    """Read a folder of BMP, GIF, JPEG, PNG, TIFF and WebP files with a subfolder for each class.

    Parameters
    ----------
    path : str or path-like
    like : Dataset, Predictor, fitted estimator or path of a model file, optional
        Bring the pictures to the form of that one's images. `path` may then also be one picture,
        or a folder without classes, for which `y` is None.
    image_shape : (height, width) or (height, width, 3), optional
        The grey or colour shape that pictures are resized to. By default it is their median size,
        scaled down to at most 64 pixels a side, and in colour if any picture is.
    digit : bool
        Whether each picture is a scan or photo of one digit, to be redrawn as MNIST's are.

    Returns
    -------
    Dataset
    """
    shape = None if image_shape is None else tuple(map(int, image_shape))
    return _read(path, Options(image_shape=shape, digit=digit), like)


def _read(path: Source, options: Options, like: Any) -> Dataset:
    if like is None:
        opened = open_for_training(path, options)
        return opened if isinstance(opened, Dataset) else join(opened.batches())
    if options.text or options.image_shape or options.window:
        raise ValueError(
            "text, image_shape and window cannot come with like, which has settled them."
        )
    return join(read_for_model(path, _expectation(like), options, needs_labels=None))


def _as_tuple(words: Sequence[str]) -> tuple[str, ...]:
    return (words,) if isinstance(words, str) else tuple(words)


def _expectation(like: Any) -> Expectation:
    if isinstance(like, Dataset):
        return Expectation.of_dataset(like)
    model = read_model(like) if isinstance(like, str | PathLike) else getattr(like, "_model", None)
    if not isinstance(model, Model):
        raise TypeError("like must be a Dataset, a Predictor, a fitted estimator or a model file.")
    return Expectation.of_model(model)
