"""`srelm plot`."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

import click

from srelm._cli.data import in_pieces, model_argument, read_data, reading_options
from srelm._cli.messages import echo_fields
from srelm._extras import require
from srelm._format.labels import printable
from srelm._format.outputs import PathLike, check_output
from srelm._notices import naming, notify
from srelm.io._reading import Options

N_EXPLAINED = 2_000  # rows
FOLDER = click.Path(file_okay=False, path_type=Path)


def prepare_folder(folder: Path, names: Iterable[str], inputs: list[PathLike]) -> list[Path]:
    """Make a folder for figures, and return their paths. Fail now if one could not be written."""
    from srelm.plots._files import FIGURE

    folder.mkdir(parents=True, exist_ok=True)
    paths = [folder / name for name in names]
    for path in paths:
        check_output(path, FIGURE, inputs)
    return paths


@click.command()
@model_argument
@click.argument("data", required=False)
@click.option(
    "-o", "--out", type=FOLDER, default="plots", show_default=True, help="For the pictures."
)
@click.option(
    "--format", "suffix", type=click.Choice(["png", "svg", "pdf"]), default="png", show_default=True
)
@reading_options()
def plot(model_path: Path, data: str | None, out: Path, suffix: str, options: Options) -> None:
    """Draw a model's scores, sensitivities, weights and acceptance.

    With labelled DATA, draw its most confident mistakes too. For a table, also draw the reasons of
    its first row, and the effect of the column that matters most.
    """
    from srelm import load, plots
    from srelm.plots._files import save_figure

    require("matplotlib", "plot").use("agg")  # No window, and no need of a screen.
    estimator = load(model_path)
    kinds: dict[str, Any] = {
        "curve": plots.ScoreCurveDisplay,
        "surface": plots.ScoreSurfaceDisplay,
        "sensitivities": plots.SensitivityDisplay,
        "weights": plots.WeightsDisplay,
    }
    if estimator._model.signal_shape:
        del kinds["weights"]
        kinds["time-scales"] = plots.TimeScaleDisplay
    if estimator._model.head.link():
        kinds["acceptance"] = plots.AcceptanceDisplay
    displays = {}
    for name, kind in kinds.items():
        try:
            displays[name] = kind.from_estimator(estimator)
        except ValueError as refusal:
            notify(f"Left out {name}.{suffix}. {refusal}")
    inputs: list[PathLike] = [model_path, data] if data else [model_path]
    model = estimator._model
    if data is not None and model.kind.has_columns and model.background.get():
        # The data is read again for the mistakes, and its warnings should come only once.
        with naming(data), warnings.catch_warnings(action="ignore"):
            batches = in_pieces(
                read_data(model, data, options, labelled=False),
                model.network.n_features * model.network.n_outputs,
            )
            for batch in islice(batches, 1):
                displays["reasons"] = plots.ReasonsDisplay.from_estimator(estimator, batch.X[:1])
                with suppress(ValueError):  # A vector has no one value to draw.
                    X = batch.X[:N_EXPLAINED]
                    displays["effect"] = plots.EffectDisplay.from_estimator(estimator, X)
    if data is not None and model.head.classes is None:
        notify(f"Left out mistakes.{suffix}. It needs a model that gives each row one class.")
        data = None

    try:
        names = [f"{name}.{suffix}" for name in [*displays, *["mistakes"] * (data is not None)]]
        paths = prepare_folder(out, names, inputs)
        if data is not None:  # It is read before any figure is saved, perhaps into its folder.
            displays["mistakes"] = _find_mistakes(estimator, data, options).plot()
        for path, display in zip(paths, displays.values(), strict=True):
            save_figure(display.figure_, path)
            click.echo(printable(path))
    finally:
        for display in displays.values():
            require("matplotlib.pyplot", "plot").close(display.figure_)


def _find_mistakes(estimator: Any, data: str, options: Options) -> Any:
    """The display of mistakes. For pictures, also print the file that each row number means."""
    from srelm.plots._gallery import N_IMAGES, image_shape_of
    from srelm.plots._mistakes import MistakesDisplay

    files: list[str] = []

    def batches() -> Iterator[tuple[Any, Any]]:
        model = estimator._model.compacted()
        read = read_data(model, data, options, labelled=True)
        for batch in in_pieces(read, model.network.n_outputs):
            files.extend(batch.ids.get("file", ()))
            yield batch.X, batch.y

    shape = image_shape_of(estimator, None)
    with naming(data), warnings.catch_warnings():
        # The reader has matched the columns by name already.
        warnings.filterwarnings("ignore", "X does not have valid feature names")
        display = MistakesDisplay._from_batches(estimator, batches(), N_IMAGES, shape)
    if files and display.n_wrong:
        echo_fields((f"#{row}", files[row]) for row in display.rows)
    return display
