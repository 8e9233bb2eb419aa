"""`srelm export`."""

from pathlib import Path

import click

from srelm._cli.data import FILE, model_argument
from srelm._format.file import read_model


@click.command()
@model_argument
@click.option("-o", "--output", type=FILE, required=True, help="The .c or .onnx file to write.")
@click.option(
    "--real",
    type=click.Choice(["double", "float"]),
    help="For C: float suits a microcontroller.  [default: float if the model has a budget]",
)
def export(model_path: Path, output: Path, real: str | None) -> None:
    """Write a model as C, or in the ONNX format.

    A name that ends in .c gives C99 source, with its header beside it. Any other gives ONNX.
    """
    from srelm._export.onnx import export_onnx
    from srelm._serving.c_files import export_c

    # Neither replaces a model file, and so not the input.
    if output.suffix == ".c":
        export_c(read_model(model_path), output, real)
    elif real:
        raise click.UsageError("--real is for C, whose file's name ends in .c.")
    else:
        export_onnx(read_model(model_path), output)
