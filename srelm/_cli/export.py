"""`srelm export`."""

from pathlib import Path

import click

from srelm._cli.data import FILE, check_distinct, model_argument
from srelm._model.file import read_model


@click.command()
@model_argument
@click.option("-o", "--output", type=FILE, required=True, help="The .c or .onnx file to write.")
def export(model_path: Path, output: Path) -> None:
    """Write a model as C, or in the ONNX format.

    A name that ends in .c gives C99 source, with its header beside it. Any other gives ONNX.
    """
    from srelm._serving.c import export_c, header_path
    from srelm._serving.onnx import export_onnx

    check_distinct(output, [model_path])
    if output.suffix == ".c":
        check_distinct(header_path(output), [model_path])
        export_c(read_model(model_path), output)
    else:
        export_onnx(read_model(model_path), output)
