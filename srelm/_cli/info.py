"""`srelm info`."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from srelm._cli.data import model_argument
from srelm._cli.messages import echo_fields
from srelm._model.file import read_model
from srelm._model.intake import KINDS, PictureIntake, TableIntake, listing
from srelm._model.model import Model
from srelm._serving.engine import kernel_name

Field = tuple[str, object]


@click.command()
@model_argument
def info(model_path: Path) -> None:
    """Show what a model takes, how it was fitted, and the kernel that runs it here."""
    model = read_model(model_path)
    network, plan = model.network, model.training.get("plan")
    weights = network.layer.weights
    stored = "" if weights is None else f"{weights.dtype} weights, "
    echo_fields(
        [
            *describe(model),
            ("File", f"{model_path}, {model_path.stat().st_size:,} bytes"),
            ("Kernel", f"{kernel_name()} ({stored}{network.precision} arithmetic)"),
        ]
    )
    if isinstance(plan, dict) and plan:
        click.echo("\nPlan")
        echo_fields(
            (f"  {name}", _brief(value)) for name, value in plan.items() if value is not None
        )


def describe(model: Model) -> Iterator[Field]:
    layer, intake, training = model.network.layer, model.intake, model.training
    rows = f", fitted on {n:,} rows" if isinstance(n := training.get("n_samples"), int) else ""
    yield "Model", f"{training.get('estimator', 'network')}{rows}"
    if isinstance(intake, TableIntake) and intake.target:
        yield "Target", repr(intake.target)
    if model.classes is None or model.task != "classification":
        yield "Task", f"{model.task}, outputs: {len(model.network.intercept)}"
    else:
        yield "Classes", f"{len(model.classes):,}: {listing(model.classes, 12)}"
    yield from _describe_input(model)
    convolution = layer.convolution
    filters = f", after {len(convolution.filters)} filters" if convolution else ""
    yield "Nodes", f"{layer.n_nodes:,} {layer.activation}{filters}"
    if "alpha" in training:
        yield "Alpha", _brief(training["alpha"])
    if isinstance(score := training.get("held_out_score"), float):
        figure = f"R2 {score:.3f}" if model.task == "regression" else f"accuracy {score:.1%}"
        yield "Held out", f"{figure}, on the rows that chose the settings"


def _describe_input(model: Model) -> Iterator[Field]:
    intake = model.intake
    if isinstance(intake, PictureIntake):
        redrawn = ", redrawn from scans of digits" if intake.digit else ""
        yield "Input", f"images of {' x '.join(map(str, intake.image_shape))}{redrawn}"
        return
    yield "Input", f"{model.network.layer.n_features:,} features"
    if intake is None:
        if model.feature_names:
            yield "  columns", listing(model.feature_names, 8)
        return
    for kind in KINDS:
        if names := [column.name for column in intake.columns if column.kind == kind]:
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
