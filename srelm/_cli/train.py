"""`srelm train`."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import click
import numpy as np

from srelm._cli.data import FILE, reading_options, threads_option
from srelm._cli.info import describe
from srelm._cli.messages import echo_fields
from srelm._compute.limits import bytes_available
from srelm._data.distortions import DISTORTIONS
from srelm._data.order import time_blocks
from srelm._data.outliers import OutlierWarning
from srelm._data.rows import SAMPLE_SIZE
from srelm._encoding.frames import label_array
from srelm._fit.settings import LOSSES, NONLINEARITIES
from srelm._format.file import MODEL
from srelm._format.outputs import check_output
from srelm._nodes import families
from srelm._notices import listening, naming, notify
from srelm._typing import Array
from srelm.io._dataset import Dataset, join
from srelm.io._labels import label_text
from srelm.io._reading import Options
from srelm.io._sources import open_for_training
from srelm.io._tables.training import TrainingTable

# Reading a table whole takes twice its size for a moment, and the fit needs room as well.
MEMORY_SHARE = 1 / 8
MAX_OUTLIER_NOTES = 4  # A stream may have one for each batch.


@click.command()
@click.argument("data")
@click.option("-o", "--output", type=FILE, required=True, help="The model file to write.")
@reading_options("regression", "text", "image_shape", "signal_shape", "window")
@click.option("--hidden", type=click.Choice(families.NAMES), help="How nodes are drawn.")
@click.option("--activation", type=click.Choice(NONLINEARITIES))
@click.option("--pool", "n_hidden", type=click.IntRange(1), metavar="N", help="Draw N nodes.")
@click.option("--keep", "n_keep", type=click.IntRange(1), metavar="N", help="Keep the best N.")
@click.option(
    "--ranking",
    type=click.Choice(["forward", "sensitivity", "none"]),
    help="How nodes are ranked; none keeps them all.  [default: forward]",
)
@click.option(
    "--alpha",
    type=click.FloatRange(0, min_open=True),
    multiple=True,
    metavar="X",
    help="The ridge penalty. Repeat it to search among several.",
)
@click.option("--loss", type=click.Choice(LOSSES), help="What a classifier's readout minimises.")
@click.option(
    "--early-exit/--no-early-exit",
    default=None,
    help="Let rows that a small first model is sure of stop there.  [default: where it pays]",
)
@click.option(
    "--augment", type=click.Choice(list(DISTORTIONS)), help="Also learn distorted copies of images."
)
@click.option(
    "--max-flash",
    type=click.IntRange(1),
    metavar="BYTES",
    help="For the exported C, on a Cortex-M4.",
)
@click.option("--max-ram", type=click.IntRange(1), metavar="BYTES", help="Its workspace and stack.")
@click.option("--balanced", is_flag=True, help="Give every class the same total weight.")
@click.option("--group", metavar="COLUMN", help="Hold out together the rows that agree in this.")
@click.option("--stream", is_flag=True, help="Train on a table in batches, even if it fits.")
@click.option(
    "--seed", type=click.IntRange(0, 2**32 - 1), metavar="N", default=0, help="[default: 0]"
)
@threads_option
def train(
    data: str,
    output: Path,
    options: Options,
    alpha: tuple[float, ...],
    balanced: bool,
    group: str | None,
    stream: bool,
    seed: int,
    threads: int | None,
    **settings: Any,
) -> None:
    """Fit a model to DATA, and save it.

    Settings that are not given are chosen from the data.
    """
    from srelm._estimators.persistence import model_to_save

    settings["alpha"] = list(alpha) if len(alpha) > 1 else next(iter(alpha), None)
    settings["class_weight"] = "balanced" if balanced else None
    settings = {name: value for name, value in settings.items() if value is not None}
    if balanced and options.regression:
        raise click.UsageError("--balanced weighs classes, and a regression has none.")
    if options.regression and settings.keys() & {"loss", "early_exit", "augment"}:
        raise click.UsageError("--loss, --early-exit and --augment are for classifiers alone.")
    if settings.get("ranking") == "none" and "n_keep" in settings:
        raise click.UsageError("--keep needs a ranking. With --ranking none, give --pool.")
    check_output(output, MODEL, [data])

    source = open_for_training(data, replace(options, ids=(group,)) if group else options)
    if stream and not isinstance(source, TrainingTable):
        raise click.UsageError("--stream applies only to tables, and not to signals.")
    stream = isinstance(source, TrainingTable) and (stream or not _fits_in_memory(source))
    if stream and group:
        raise click.UsageError("--group needs a table that fits in memory, and no --stream.")
    estimator = _make_estimator(options.regression, settings).set_params(
        image_shape=source.image_shape,
        signal_shape=source.signal_shape if isinstance(source, Dataset) else None,
        random_state=seed,
        n_jobs=threads,
        verbose=int(sys.stderr.isatty()),
    )
    estimator._known_of_rows = {"intake": source.intake}
    start = time.perf_counter()
    with naming(data), _locating_outliers(data, source, stream):
        if isinstance(source, TrainingTable) and stream:
            estimator._known_of_rows["is_shuffled_series"] = _is_series(source)
            estimator.fit_batches((b.X, b.y) for b in source.batches(sample_first=True))
        else:
            whole = source if isinstance(source, Dataset) else join(source.batches())
            assert whole.y is not None
            estimator.fit(whole.X, whole.y, groups=_read_groups(whole) if group else None)
    seconds = time.perf_counter() - start
    estimator.save(output, intake=source.intake)
    saved = model_to_save(estimator, estimator._state, None, source.intake)
    echo_fields([*describe(saved), ("Saved", f"{output}, after {seconds:.1f} s")])


def _make_estimator(is_regression: bool, settings: dict[str, Any]) -> Any:
    import srelm

    if settings.get("ranking") == "none":
        unranked = {name: value for name, value in settings.items() if name != "ranking"}
        return (srelm.RELMRegressor if is_regression else srelm.RELMClassifier)(**unranked)
    return (srelm.SRELMRegressor if is_regression else srelm.SRELMClassifier)(**settings)


def _read_groups(data: Dataset) -> Array:
    name, cells = next(iter(data.ids.items()))
    groups = label_array([label_text(cell) for cell in cells.tolist()])
    if n_empty := np.count_nonzero(groups == ""):
        raise ValueError(f"--group {name!r} is empty in {n_empty:,} rows. Give each row a group.")
    return groups


@contextmanager
def _locating_outliers(
    data: str, source: Dataset | TrainingTable, is_streamed: bool
) -> Iterator[None]:
    """Hold notices of outliers until the fit ends, to name the file's own rows and columns."""
    found: list[OutlierWarning] = []
    with listening(lambda n: found.append(n) if isinstance(n, OutlierWarning) else notify(n)):
        yield
    for each in found[:MAX_OUTLIER_NOTES]:
        if isinstance(source, TrainingTable):
            table, row = source.intake, source.row_in_file(each.position, is_streamed)
            name = table.target if each.column is None else table.feature_columns[each.column]
            notify(f"{data}: {each.naming(f'row {row}', f'column {name!r}')}")
        else:
            notify(f"{data}: {each}")


def _fits_in_memory(table: TrainingTable) -> bool:
    from srelm._data.expansion import is_too_wide

    width = table.intake.n_features
    if is_too_wide(table.intake, table.n_samples):  # It is stored sparsely, with its indices.
        width = 4 * len(table.intake.value_columns)
    n_bytes = table.n_samples * width * np.dtype(float).itemsize
    return n_bytes < MEMORY_SHARE * bytes_available()


def _is_series(table: TrainingTable) -> bool:
    """Whether the file begins in order of time, which the sample that leads a stream would hide."""
    first = table.first_rows(SAMPLE_SIZE)
    assert first.y is not None
    return time_blocks(first.X, first.y, table.intake) is not None
