"""`srelm plot`."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import click

from srelm._cli.data import model_argument, read_data, reading_options
from srelm._cli.messages import echo_fields
from srelm._extras import require
from srelm.io._reading import Options, naming, note

FOLDER = click.Path(file_okay=False, path_type=Path)


def prepare_folder(folder: Path) -> None:
    """Make a folder for pictures, and fail now if they could not be written."""
    folder.mkdir(parents=True, exist_ok=True)
    TemporaryFile(dir=folder).close()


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

    With labelled DATA, draw its most confident mistakes too.
    """
    from srelm import load, plots

    require("matplotlib", "plot").use("agg")  # No window, and no need of a screen.
    estimator = load(model_path)
    prepare_folder(out)

    def save(display: Any, name: str) -> None:
        path = out / f"{name}.{suffix}"
        display.figure_.savefig(path, dpi=130)
        require("matplotlib.pyplot", "plot").close(display.figure_)
        click.echo(path)

    kinds: dict[str, Any] = {
        "curve": plots.ScoreCurveDisplay,
        "surface": plots.ScoreSurfaceDisplay,
        "sensitivities": plots.SensitivityDisplay,
        "weights": plots.WeightsDisplay,
    }
    if estimator._model.task != "regression":
        kinds["acceptance"] = plots.AcceptanceDisplay
    for name, kind in kinds.items():
        try:
            display = kind.from_estimator(estimator)
        except ValueError as refusal:
            note(f"Left out {name}.{suffix}. {refusal}")
        else:
            save(display, name)

    if data is not None and estimator._model.task != "classification":
        note(f"Left out mistakes.{suffix}. It needs a model that gives each row one class.")
    elif data is not None:
        save(_find_mistakes(estimator, data, options).plot(), "mistakes")


def _find_mistakes(estimator: Any, data: str, options: Options) -> Any:
    """The display. Rows of a folder have no numbers of their own, so their files are listed."""
    from srelm.plots._gallery import N_IMAGES, image_shape_of
    from srelm.plots._mistakes import MistakesDisplay

    files: list[str] = []

    def batches() -> Iterator[tuple[Any, Any]]:
        for batch in read_data(estimator._model, data, options, labelled=True):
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
