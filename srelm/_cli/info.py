"""`srelm info`."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click
import numpy as np

from srelm._cli.data import model_argument
from srelm._cli.messages import echo_fields, echo_table
from srelm._cli.rules import strongest_rules
from srelm._core.kernel import current_kernel
from srelm._encoding.columns import KINDS, Column, listing
from srelm._encoding.intake import PictureIntake, TableIntake
from srelm._format.file import read_model
from srelm._model.model import Model
from srelm._network import Block, Convolution, Layer
from srelm._typing import Record

Field = tuple[str, object]

N_IMPORTANT_COLUMNS = N_RULES = 10
# What a node of each type does.
NODE_WORDS = {
    "affine": "weighted sums of {inputs}, each passed through {activation}",
    "radial": "measures of how near {inputs} are to a centre (rbf)",
    "columns": "of {inputs}, taken as they are",
    "boxes": "yes-or-no rules on {inputs}",
}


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
    if shares := _importances(model).most_common(N_IMPORTANT_COLUMNS):
        click.echo("\nThe columns that matter most")
        echo_table([f"  {name}", f"{share:.1%}"] for name, share in shares)
    if rules := strongest_rules(model, N_RULES):
        click.echo("\nThe strongest rules, and what each adds where it holds")
        echo_fields((f"  {effect}", conditions) for effect, conditions in rules)
    if len(network.exits) > 1:
        click.echo()
        echo_table(_tabulate_exits(model))
    if isinstance(plan, dict) and plan:
        click.echo("\nPlan")
        echo_fields(
            (f"  {name}", _brief(value)) for name, value in plan.items() if value is not None
        )


def describe(model: Model) -> Iterator[Field]:
    intake, training, report = model.intake, model.training, _report(model)
    rows = f", fitted on {n:,} rows" if isinstance(n := report.get("n_samples"), int) else ""
    yield "Model", f"{training.get('estimator', 'network')}{rows}"
    if isinstance(intake, TableIntake) and intake.target:
        yield "Target", repr(intake.target)
    if model.classes is None or model.task != "classification":
        yield "Task", f"{model.task}, outputs: {model.network.n_outputs}"
    else:
        yield "Classes", f"{len(model.classes):,}: {listing(model.classes, 12)}"
    yield from _describe_input(model)
    yield from _describe_nodes(model.network.without_early_exits().layer, model)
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


def _importances(model: Model) -> Counter[str]:
    shares, intake = _report(model).get("importances"), model.intake
    is_known = isinstance(shares, np.ndarray) and shares.shape == (model.network.n_features,)
    if shares is None or not is_known or model.image_shape:
        return Counter()
    names = model.feature_names or [f"column {place}" for place in range(1, len(shares) + 1)]
    if isinstance(intake, TableIntake):
        names, shares = intake.names, intake.importances(shares, intake.names)
    return +Counter(dict(zip(names, shares, strict=True)))


def _describe_nodes(layer: Layer, model: Model) -> Iterator[Field]:
    counts: Counter[str] = Counter()
    for block in layer.blocks:
        counts[_describe_block(block, bool(model.image_shape))] += len(block.nodes)
    result = "prediction" if model.task == "regression" else "score of each class"
    yield "Nodes", f"{layer.n_nodes:,}. The {result} is a weighted sum of these:"
    yield from (("", f"{count:,} {words}") for words, count in counts.items())


def _describe_block(block: Block, are_images: bool) -> str:
    inputs = "the pixels" if are_images else "the features"
    for stage in block.stages:
        if isinstance(stage, Convolution):
            n_filters, size = stage.filters.shape[:2]
            inputs = f"the responses of {n_filters} filters of {size} x {size} pixels"
    activation = block.nodes.activation
    words = NODE_WORDS.get(block.nodes.TYPE, f"{block.nodes.TYPE} nodes on {{inputs}}")
    if block.nodes.TYPE == "columns" and activation != "identity":
        words = "of {inputs}, each passed through {activation}"
    return words.format(inputs=inputs, activation=activation)


def _describe_input(model: Model) -> Iterator[Field]:
    intake, n_features = model.intake, model.network.n_features
    if shape := model.image_shape:
        is_redrawn = isinstance(intake, PictureIntake) and intake.digit
        sizes = " x ".join(map(str, shape[:2] if shape[2] == 1 else shape))
        yield "Input", f"images of {sizes}{', redrawn from scans of digits' * is_redrawn}"
    elif isinstance(intake, TableIntake):
        yield "Input", f"{len(intake.columns):,} columns, as {n_features:,} features"
        for kind in KINDS:
            if columns := [column for column in intake.columns if column.kind == kind]:
                rest = f" and {len(columns) - 8:,} more" * (len(columns) > 8)
                yield f"  {kind} columns", ", ".join(map(_describe_column, columns[:8])) + rest
    else:
        yield "Input", f"{n_features:,} features"
        if model.feature_names:
            yield "  columns", listing(model.feature_names, 8)


def _describe_column(column: Column) -> str:
    form = column.unit or column.date_format
    return listing([column.name]) + (f" ({form})" if form else "")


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
