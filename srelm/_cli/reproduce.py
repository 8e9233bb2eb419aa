"""`srelm reproduce`."""

import sys
from pathlib import Path

import click

from srelm._cli.data import threads_option
from srelm._cli.messages import echo_table
from srelm._cli.plot import FOLDER, prepare_folder
from srelm._compute.runtime import Runtime
from srelm._compute.threads import count_threads
from srelm._extras import require
from srelm._notices import notify
from srelm.io import load_dataset


@click.command()
@click.option(
    "--data", default="mnist", show_default=True, metavar="DIR", help="A folder of IDX files."
)
@click.option(
    "-o", "--out", type=FOLDER, default="reproduction", show_default=True, help="For the figures."
)
@click.option("--quick", is_flag=True, help="Thin the grids and make 3 runs, not 20.")
@threads_option
def reproduce(data: str, out: Path, quick: bool, threads: int | None) -> None:
    """Repeat the paper's experiment on MNIST.

    Search the grids of an SVM, RELM and SRELM, test each in 20 runs, print tables 1 and 2 beside
    the paper's, and draw figures 1 to 3. It takes a few minutes.
    """
    from srelm._paper import experiment, figures, protocol, report
    from srelm.plots._files import save_figure

    chosen = protocol.QUICK if quick else protocol.FULL
    train, test = load_dataset(data, "train"), load_dataset(data, "test")
    chosen.check(train, test)
    names = [f"figure-{number}.png" for number in (1, 2, 3)]
    paths = prepare_folder(out, names, [data]) if _can_draw() else []

    click.echo(click.wrap_text(report.describe(chosen)))
    runtime = Runtime(count_threads(threads), verbose=sys.stderr.isatty())
    results = experiment.run(train, test, chosen, runtime)
    for table in report.tables(results):
        click.echo(f"\n{table.title}")
        echo_table([table.header, *table.rows])

    if paths:
        drawn = figures.digits(train), figures.surfaces(results), figures.runs(results)
        for figure, path in zip(drawn, paths, strict=True):
            save_figure(figure, path)
        click.echo(f"\nFigures 1 to 3 are in {out}")


def _can_draw() -> bool:
    try:
        require("matplotlib", "plot")
    except ModuleNotFoundError as error:
        notify(f"The figures are left out. {error}")
        return False
    return True
