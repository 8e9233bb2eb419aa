"""`srelm export`."""

from pathlib import Path

import click

from srelm._cli.data import FILE, model_argument
from srelm._format.file import read_model


@click.command()
@model_argument
@click.option("-o", "--output", type=FILE, required=True, help="The .c or .onnx file to write.")
def export(model_path: Path, output: Path) -> None:
    """Write a model as C, or in the ONNX format.

    A name that ends in .c gives C99 source, with its header beside it. Any other gives ONNX.
    """
    from srelm._export.c import export_c
    from srelm._export.onnx import export_onnx

    write = export_c if output.suffix == ".c" else export_onnx
    write(read_model(model_path), output)  # which replaces no model file, and so not the input
