"""`srelm info`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from srelm._cli.data import model_argument
from srelm._cli.messages import echo_fields, echo_table
from srelm._kernel import current_kernel
from srelm._model.encoders import KINDS, PictureEncoder, TableEncoder, listing
from srelm._model.file import read_model
from srelm._model.model import Model
from srelm._model.network import Convolution, Layer
from srelm._typing import Record

Field = tuple[str, object]


@click.command()
@model_argument
def info(model_path: Path) -> None:
    """Show what a model takes, how it was fitted, and the kernel that runs it here."""
    model = read_model(model_path)
    network, plan = model.network, _report(model).get("plan")
    parts = [part for block in network.layer.blocks for part in block.parts]
    stored = "int8 weights, " if any(part.takes_bytes for part in parts) else ""
    echo_fields(
        [
            *describe(model),
            ("File", f"{model_path}, {model_path.stat().st_size:,} bytes"),
            ("Kernel", f"{current_kernel().name} ({stored}{network.precision} arithmetic)"),
        ]
    )
    if len(network.exits) > 1:
        click.echo()
        echo_table(_tabulate_exits(model))
    if isinstance(plan, dict) and plan:
        click.echo("\nPlan")
        echo_fields(
            (f"  {name}", _brief(value)) for name, value in plan.items() if value is not None
        )


def describe(model: Model) -> Iterator[Field]:
    encoder, training, report = model.encoder, model.training, _report(model)
    rows = f", fitted on {n:,} rows" if isinstance(n := report.get("n_samples"), int) else ""
    yield "Model", f"{training.get('estimator', 'network')}{rows}"
    if isinstance(encoder, TableEncoder) and encoder.target:
        yield "Target", repr(encoder.target)
    if model.classes is None or model.task != "classification":
        yield "Task", f"{model.task}, outputs: {model.network.n_outputs}"
    else:
        yield "Classes", f"{len(model.classes):,}: {listing(model.classes, 12)}"
    yield from _describe_input(model)
    yield "Nodes", _describe_nodes(model.network.without_early_exits().layer)
    if (n_early := len(model.network.exits) - 1) > 0:
        yield "Early exits", n_early
    if "alpha" in report:
        yield "Alpha", _brief(report["alpha"])
    if isinstance(score := report.get("held_out_score"), float):
        figure = f"R2 {score:.3f}" if model.task == "regression" else f"accuracy {score:.1%}"
        yield "Held out", f"{figure}, on the rows that chose the settings"


def _report(model: Model) -> Record:
    report = model.training.get("report")
    return report if isinstance(report, dict) else {}


def _tabulate_exits(model: Model) -> list[list[object]]:
    """Multiply-adds are all that a row has cost by then. Shares are of the held-out rows."""
    network, shares = model.network, _report(model).get("exit_shares")
    is_known = isinstance(shares, np.ndarray) and shares.shape == (len(network.exits),)
    table: list[list[object]] = [["Exit", "Nodes", "Multiply-adds", "Share of rows"]]
    for index, each in enumerate(network.exits):
        counts = f"{each.coef.shape[1]:,}", f"{network.multiply_adds(index):,}"
        table.append(
            [index + 1, *counts, f"{shares[index]:.1%}" if is_known and shares is not None else "-"]
        )
    return table


def _describe_nodes(layer: Layer) -> str:
    n_filters = sum(len(stage.filters) for stage in layer.stages if isinstance(stage, Convolution))
    filters = f", after {n_filters} filters" if n_filters else ""
    return f"{layer.n_nodes:,} {layer.activation}{filters}"


def _describe_input(model: Model) -> Iterator[Field]:
    encoder = model.encoder
    if isinstance(encoder, PictureEncoder):
        redrawn = ", redrawn from scans of digits" if encoder.digit else ""
        yield "Input", f"images of {' x '.join(map(str, encoder.image_shape))}{redrawn}"
        return
    yield "Input", f"{model.network.n_features:,} features"
    if encoder is None:
        if model.feature_names:
            yield "  columns", listing(model.feature_names, 8)
        return
    for kind in KINDS:
        if names := [column.name for column in encoder.columns if column.kind == kind]:
            yield f"  {kind} columns", listing(names, 8)


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, dict):
        return ", ".join(f"{name} {_brief(item)}" for name, item in value.items())
    if isinstance(value, list | tuple) or getattr(value, "shape", None):
        items = [_brief(item) for item in value]
        is_long = len(items) > 6
        return f"{items[0]} to {items[-1]} ({len(items)} values)" if is_long else ", ".join(items)
    return str(value)
