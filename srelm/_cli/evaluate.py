"""`srelm evaluate`."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np

from srelm._cli.data import model_argument, read_data, reading_options, threads_option
from srelm._cli.messages import echo_fields, echo_table
from srelm._model.file import read_model
from srelm._model.intake import listing
from srelm._model.network import Array
from srelm._serving.predictor import Predictor
from srelm.io._labels import check_class_count
from srelm.io._reading import Options, naming, note

Outcomes = Iterable[tuple[Array, Array]]  # Batches of true and predicted values.

MAX_PRINTED_MATRIX = 30  # classes
MAX_JSON_MATRIX = 1_000
N_CONFUSIONS = 20


@click.command()
@model_argument
@click.argument("data")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@reading_options()
@threads_option
def evaluate(
    model_path: Path, data: str, as_json: bool, options: Options, threads: int | None
) -> None:
    """Score a model on labelled DATA."""
    model = read_model(model_path)
    predictor = Predictor(model, threads)
    outcomes = (
        (np.asarray(batch.y), predictor.predict(batch.X).ravel())
        for batch in read_data(model, data, options, labelled=True)
    )
    with naming(data):
        if model.classes is None or model.task != "classification":
            report, show = _score_regression(outcomes), _show_regression
        else:
            report, show = _score_classes(outcomes, model.classes.tolist()), _show_classes
    if as_json:
        click.echo(json.dumps(report, default=str))
    else:
        show(report)


def _score_regression(outcomes: Outcomes) -> dict[str, Any]:
    n_samples, origin, sums = 0, None, np.zeros(4)
    for truth, predicted in outcomes:
        # Measured from one of its values, a target with a large offset keeps its variance.
        origin = next(iter(truth.astype(float)), None) if origin is None else origin
        errors, spread = predicted - truth, truth - (origin or np.float64(0))
        sums += np.sum([errors**2, np.abs(errors), spread**2, spread], axis=1)
        n_samples += len(truth)
    if not n_samples or not np.isfinite(sums).all():
        raise ValueError("It has no answers to compare with, or they are not finite.")
    squared, absolute, spread_squared, shift = (sums / n_samples).tolist()
    variance = spread_squared - shift**2
    r2 = 1 - squared / variance if variance > 0 else None
    return {"n_samples": n_samples, "r2": r2, "rmse": squared**0.5, "mae": absolute}


def _show_regression(report: dict[str, Any]) -> None:
    r2 = "undefined" if report["r2"] is None else f"{report['r2']:.4f}"
    echo_fields(
        [
            ("R2", f"{r2} on {report['n_samples']:,} rows"),
            ("Root mean squared error", f"{report['rmse']:.6g}"),
            ("Mean absolute error", f"{report['mae']:.6g}"),
        ]
    )


def _score_classes(outcomes: Outcomes, classes: list[Any]) -> dict[str, Any]:
    places = {label: place for place, label in enumerate(classes)}
    pairs: Counter[tuple[int, int]] = Counter()
    for truth, predicted in outcomes:
        rows = [places.setdefault(label, len(places)) for label in truth.tolist()]
        pairs.update(zip(rows, map(places.__getitem__, predicted.tolist()), strict=True))
        check_class_count(len(places) - len(classes))
    labels = list(places)
    unknown = listing(labels[len(classes) :], 6)
    if not any(row < len(classes) for row, _ in pairs):
        raise ValueError(
            f"None of its labels ({unknown or 'it has none'}) is among the model's classes "
            f"({listing(classes, 6)}). Is --target the right column?"
        )
    if unknown:
        note(f"The model does not have the classes {unknown}, so their rows count as mistakes.")
    (true, chosen), counts = np.transpose(list(pairs)), np.array(list(pairs.values()))
    hits, actual, claimed = (
        np.bincount(index, weights, len(labels))
        for index, weights in ((true, counts * (true == chosen)), (true, counts), (chosen, counts))
    )
    confusions = [(i, j, n) for (i, j), n in pairs.most_common() if i != j][:N_CONFUSIONS]
    every = range(len(labels))
    is_small = len(labels) <= MAX_JSON_MATRIX
    return {
        "n_samples": int(actual.sum()),
        "accuracy": hits.sum() / actual.sum(),
        "balanced_accuracy": np.mean(hits[actual > 0] / actual[actual > 0]),
        "classes": [
            {
                "label": label,
                "n_samples": int(actual[i]),
                "precision": _ratio(hits[i], claimed[i]),
                "recall": _ratio(hits[i], actual[i]),
                "f1": _ratio(2 * hits[i], actual[i] + claimed[i]),
            }
            for i, label in enumerate(labels)
        ],
        "confusions": [
            {"true": labels[i], "predicted": labels[j], "n_samples": n} for i, j, n in confusions
        ],
        "confusion_matrix": [[pairs[i, j] for j in every] for i in every] if is_small else None,
    }


def _ratio(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _show_classes(report: dict[str, Any]) -> None:
    classes, matrix = report["classes"], report["confusion_matrix"]
    labels = [row["label"] for row in classes]
    echo_fields(
        [
            ("Accuracy", f"{report['accuracy']:.2%} on {report['n_samples']:,} rows"),
            ("Balanced accuracy", f"{report['balanced_accuracy']:.2%}"),
        ]
    )
    click.echo()
    table = [["Class", "Rows", "Precision", "Recall", "F1"]]
    for row in classes:
        shares = ["-" if row[k] is None else f"{row[k]:.2%}" for k in ("precision", "recall", "f1")]
        table.append([row["label"], f"{row['n_samples']:,}", *shares])
    echo_table(table)
    if len(labels) <= MAX_PRINTED_MATRIX:
        click.echo("\nConfusion matrix: a row for each true class, a column for each prediction")
        counts = [[label, *row] for label, row in zip(labels, matrix, strict=True)]
        echo_table([["", *labels], *counts])
    elif report["confusions"]:
        click.echo("\nThe most frequent confusions")
        confusions = [list(confusion.values()) for confusion in report["confusions"]]
        echo_table([["True", "Predicted", "Rows"], *confusions])
