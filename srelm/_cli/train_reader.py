"""`srelm train-reader`."""

import sys
import time
from pathlib import Path

import click

from srelm._cli.data import FILE, threads_option
from srelm._cli.info import describe
from srelm._cli.messages import echo_fields
from srelm._compute.runtime import Runtime
from srelm._compute.threads import count_threads
from srelm._format.file import MODEL, write_model
from srelm._format.outputs import check_output
from srelm.io._named import load_dataset


@click.command("train-reader")
@click.argument("writers", nargs=-1, required=True, type=click.Path(path_type=Path, readable=False))
@click.option("-o", "--output", type=FILE, required=True, help="The model file to write.")
@click.option(
    "--mnist", default="mnist", metavar="FOLDER", help="MNIST's files.  [default: download them]"
)
@click.option("--seed", type=click.IntRange(0, 2**32 - 1), default=0, show_default=True)
@threads_option
def train_reader(
    writers: tuple[Path, ...], output: Path, mnist: str, seed: int, threads: int | None
) -> None:
    """Train a reader of handwritten fields on MNIST and on WRITERS, and save it.

    Each of WRITERS is a folder of pictures at WRITER/DIGIT/PICTURE, or an .npz file of X, y and
    writer. It takes about 25 minutes on one core.
    """
    from srelm._handwriting.sheets import writers_sheets
    from srelm._handwriting.training import EFFORT, Training

    check_output(output, MODEL, [*writers, mnist])
    start = time.perf_counter()
    sheets = [sheet for source in writers for sheet in writers_sheets(source)]
    digits = load_dataset(mnist)
    if digits.X.shape[1] != 28 * 28 or digits.y is None or set(digits.y) != set(range(10)):
        raise ValueError(f"{mnist} does not hold the ten digits in 28 x 28 pixels.")
    runtime = Runtime(count_threads(threads), sys.stderr.isatty())
    model = Training(sheets, (digits.X, digits.y), EFFORT, seed, runtime).reader()
    write_model(model, output)
    seconds = time.perf_counter() - start
    echo_fields([*describe(model), ("Saved", f"{output}, after {seconds:.0f} s")])
