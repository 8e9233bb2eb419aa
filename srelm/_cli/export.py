"""`srelm export`."""

from pathlib import Path

import click

from srelm._cli.data import FILE, check_distinct, model_argument
from srelm._model.file import read_model


@click.command()
@model_argument
@click.option("-o", "--output", type=FILE, required=True, help="The .onnx file to write.")
def export(model_path: Path, output: Path) -> None:
    """Write a model in the ONNX format."""
    from srelm._serving.onnx import export_onnx

    check_distinct(output, [model_path])
    export_onnx(read_model(model_path), output)
