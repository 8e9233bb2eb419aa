"""`srelm info`."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import click
import numpy as np

from srelm._cli.data import model_argument
from srelm._cli.messages import echo_fields, echo_table
from srelm._cli.rules import strongest_rules
from srelm._core.kernel import current_kernel
from srelm._encoding.columns import KINDS, Column, listing
from srelm._export.c import default_real, footprint
from srelm._format.file import read_model
from srelm._format.labels import printable
from srelm._model.model import Model
from srelm._network import Block, Convolution, Layer, SignalFilters
from srelm._network.time_scales import filter_importances, name_scale
from srelm._serving.floats import check_floats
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
            *([] if model.budget else _describe_export(model, "double")),
            *([] if model.budget else _describe_export(model, "float")),
        ]
    )
    if model.signal_shape:
        _show_time_scales(model)
    if shares := _importances(model).most_common(N_IMPORTANT_COLUMNS):
        click.echo("\nThe columns that matter most")
        echo_table([f"  {name}", f"{share:.1%}"] for name, share in shares)
    if rules := strongest_rules(model, N_RULES):
        click.echo("\nThe strongest rules, each with all else equal")
        for rule in rules:
            click.echo(f"  {printable(rule)}")
    if len(network.exits) > 1:
        click.echo()
        echo_table(_tabulate_exits(model))
    if isinstance(plan, dict) and plan:
        click.echo("\nPlan")
        echo_fields(
            (f"  {name}", _brief(value)) for name, value in plan.items() if value is not None
        )


def describe(model: Model) -> Iterator[Field]:
    head, training, report = model.head, model.training, _report(model)
    rows = f", fitted on {n:,} rows" if isinstance(n := report.get("n_samples"), int) else ""
    yield "Model", f"{training.get('estimator', 'network')}{rows}"
    if (table := model.signals.table if model.signals else model.table) and table.target:
        yield "Target", repr(table.target)
    if head.classes is None:
        yield "Task", f"{head.TASK}, outputs: {model.network.n_outputs}"
    else:
        yield "Classes", f"{len(head.classes):,}: {listing(head.classes, 12)}"
    yield from _describe_input(model)
    yield from _describe_nodes(model.network.without_early_exits().layer, model)
    if (n_early := len(model.network.exits) - 1) > 0:
        yield "Early exits", n_early
    if "alpha" in report:
        yield "Alpha", _brief(report["alpha"])
    if isinstance(score := report.get("held_out_score"), float):
        yield "Held out", f"{head.SCORE.format(score)}, on the rows that chose the settings"
    if model.budget:
        yield "Budget", model.budget
        yield from _describe_export(model, default_real(model))
    if model.field_judge and (acceptance := model.field_judge.acceptance):
        yield "Fields", f"read at rates of error from {acceptance.least_error:g}"
    if head.link() and not head.acceptance:
        yield "Thresholds", "none, so no row is accepted at any rate of errors"


def _describe_export(model: Model, real: str) -> Iterator[Field]:
    """On a Cortex-M4, unless floats could not serve the model."""
    with suppress(ValueError):
        if real == "float":
            check_floats(model)
        operations = f"{model.network.multiply_adds(-1):,} operations a row"
        yield f"C with {real}s", f"{footprint(model, real)} on a Cortex-M4; {operations}"


def _show_time_scales(model: Model) -> None:
    shares = filter_importances(model.network)
    channels, scales = shares.sum(axis=1), shares.sum(axis=0)
    click.echo("\nThe channels that matter most")
    best = np.argsort(-channels, kind="stable")[:N_IMPORTANT_COLUMNS]
    echo_table([f"  {model.channel_names[c]}", f"{channels[c]:.1%}"] for c in best)
    click.echo("\nThe time scales that matter, in the samples that a filter spans")
    echo_table([f"  {name_scale(k)}", f"{share:.1%}"] for k, share in enumerate(scales))


def _report(model: Model) -> Record:
    report = model.training.get("report")
    return report if isinstance(report, dict) else {}


def _tabulate_exits(model: Model) -> list[list[object]]:
    """For each exit: what a row that stops there costs, and the share of held-out rows that do."""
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
    shares, table = _report(model).get("importances"), model.table
    is_known = isinstance(shares, np.ndarray) and shares.shape == (model.network.n_features,)
    if shares is None or not is_known or not model.kind.has_columns:
        return Counter()
    names = model.feature_names or [f"column {place}" for place in range(1, len(shares) + 1)]
    if table:
        names, shares = table.names, table.importances(shares, table.names)
    return +Counter(dict(zip(names, shares, strict=True)))


def _describe_nodes(layer: Layer, model: Model) -> Iterator[Field]:
    counts: Counter[str] = Counter()
    for block in layer.blocks:
        counts[_describe_block(block, f"the {model.kind.noun}")] += len(block.nodes)
    yield "Nodes", f"{layer.n_nodes:,}. The {model.head.OUTPUT} is a weighted sum of these:"
    yield from (("", f"{count:,} {words}") for words, count in counts.items())


def _describe_block(block: Block, inputs: str) -> str:
    for stage in block.stages:
        if isinstance(stage, Convolution):
            n_filters, size = stage.filters.shape[:2]
            inputs = f"the responses of {n_filters} filters of {size} x {size} pixels"
        elif isinstance(stage, SignalFilters):
            inputs = "the counts and sizes of filters' responses"
    activation = block.nodes.activation
    words = NODE_WORDS.get(block.nodes.TYPE, f"{block.nodes.TYPE} nodes on {{inputs}}")
    if block.nodes.TYPE == "columns" and activation != "identity":
        words = "of {inputs}, each passed through {activation}"
    return words.format(inputs=inputs, activation=activation)


def _describe_input(model: Model) -> Iterator[Field]:
    kind, table = model.kind, model.table
    described = kind.describe(model.network.n_features)
    if table and kind.has_columns:
        yield "Input", f"{len(table.columns):,} columns, as {described}"
        for name in KINDS:
            if columns := [column for column in table.columns if column.kind == name]:
                rest = f" and {len(columns) - 8:,} more" * (len(columns) > 8)
                yield f"  {name} columns", ", ".join(map(_describe_column, columns[:8])) + rest
        return
    is_redrawn = bool(model.pictures and model.pictures.digit)
    yield "Input", described + ", redrawn from scans of digits" * is_redrawn
    if (signals := model.signals) and signals.step:
        yield "  channels", listing(signals.channel_names, 12)
        yield "  step", f"{signals.step:,} samples"
    if model.feature_names and kind.has_columns:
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
