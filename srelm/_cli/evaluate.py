"""`srelm evaluate`."""

import json
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np

from srelm._cli.data import (
    in_pieces,
    interval_option,
    model_argument,
    read_data,
    reading_options,
    threads_option,
)
from srelm._cli.messages import echo_fields, echo_table
from srelm._encoding.columns import listing
from srelm._format.file import read_model
from srelm._model.acceptance import Acceptance
from srelm._model.intervals import DEFAULT_COVERAGE
from srelm._notices import naming, notify
from srelm._serving.predictor import Predictor
from srelm._typing import Array
from srelm.io._dataset import Dataset
from srelm.io._labels import check_class_count
from srelm.io._reading import Options

MAX_PRINTED_MATRIX = 30  # classes
MAX_JSON_MATRIX = 1_000
N_CONFUSIONS = 20
MAX_PROBABILITIES = 2**25  # that are kept for ranking rows: 256 MB
ERROR_RATES = (0.001, 0.003, 0.01, 0.03, 0.1)


@click.command()
@model_argument
@click.argument("data")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@interval_option(f"the coverage of the intervals to check.  [default: {DEFAULT_COVERAGE}]")
@reading_options()
@threads_option
def evaluate(
    model_path: Path,
    data: str,
    as_json: bool,
    coverage: float | None,
    options: Options,
    threads: int | None,
) -> None:
    """Score a model on labelled DATA."""
    model = read_model(model_path).compacted()
    predictor = Predictor(model, threads)
    batches = in_pieces(read_data(model, data, options, labelled=True), model.network.n_outputs)
    with naming(data):
        if (classes := model.head.classes) is None:
            intervals = model.intervals.get()
            if not coverage and intervals and intervals.most_coverage >= DEFAULT_COVERAGE:
                coverage = DEFAULT_COVERAGE
            report, show = _score_regression(predictor, batches, coverage), _show_regression
        elif coverage:
            raise click.UsageError("--interval needs a regression, and the model is a classifier.")
        else:
            tally = _Tally(predictor, classes.tolist(), model.head.acceptance)
            for batch in batches:
                tally.add(batch)
            report, show = tally.report(), _show_classes
    if as_json:
        click.echo(json.dumps(report, default=str))
    else:
        show(report)


def _score_regression(
    predictor: Predictor, batches: Iterable[Dataset], coverage: float | None
) -> dict[str, Any]:
    from sklearn import metrics

    def measure(batch: Dataset) -> Array:
        ends = predictor.predict_interval(batch.X, coverage) if coverage else np.zeros(2)
        columns = np.asarray(batch.y), predictor.predict(batch.X).ravel(), *ends.reshape(-1, 2).T
        return np.array(np.broadcast_arrays(*columns), float)

    truth, predicted, lower, upper = np.hstack([np.empty((4, 0)), *map(measure, batches)])
    with np.errstate(over="ignore", invalid="ignore"):
        if not len(truth) or not np.isfinite(np.square([truth, predicted]).sum()):
            raise ValueError("It has no answers to compare with, or they are not finite.")
    covered, widths = np.mean((lower <= truth) & (truth <= upper)), upper - lower
    n_unbounded = int(np.isinf(widths).sum())
    width = widths[np.isfinite(widths)].sum() / max(1, len(widths) - n_unbounded)
    bands = {"covered": covered, "mean_width": width, "unbounded": n_unbounded}
    return {
        "n_samples": len(truth),
        "r2": metrics.r2_score(truth, predicted) if np.ptp(truth) else None,
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "mae": metrics.mean_absolute_error(truth, predicted),
        "interval": coverage and {"coverage": coverage} | bands,
    }


def _show_regression(report: dict[str, Any]) -> None:
    r2 = "undefined" if report["r2"] is None else f"{report['r2']:.4f}"
    fields = [
        ("R2", f"{r2} on {report['n_samples']:,} rows"),
        ("Root mean squared error", f"{report['rmse']:.6g}"),
        ("Mean absolute error", f"{report['mae']:.6g}"),
    ]
    if bands := report["interval"]:
        result = (
            f"cover {bands['covered']:.1%} of rows, at a mean width of {bands['mean_width']:.6g}"
            + f", but for {bands['unbounded']:,} unfamiliar rows" * bool(bands["unbounded"])
        )
        fields.append((f"{100 * bands['coverage']:g}% intervals", result))
    echo_fields(fields)


class _Tally:
    """Counts a classifier's results, batch by batch."""

    def __init__(
        self, predictor: Predictor, classes: list[Any], acceptance: Acceptance | None
    ) -> None:
        self._predictor, self._n_classes = predictor, len(classes)
        # The model's classes come first, and then any other labels in the data.
        self._places = {label: place for place, label in enumerate(classes)}
        self._pairs: Counter[tuple[int, int]] = Counter()  # of a true and a predicted place
        self._kept: list[tuple[Array, Array]] = []  # true places and probabilities, for ranking
        self._n_known, self._loss = 0, 0.0  # on the rows of the model's classes
        found = {rate: acceptance.threshold(rate) for rate in ERROR_RATES} if acceptance else {}
        self._thresholds = {rate: value for rate, value in found.items() if value is not None}
        self._n_accepted = np.zeros((2, len(self._thresholds)), int)  # in all, and wrongly

    def add(self, batch: Dataset) -> None:
        places, (labels, confidence, _) = self._places, self._predictor.classify(batch.X, None)
        truth, predicted = (
            np.array([places.setdefault(label, len(places)) for label in column.tolist()], int)
            for column in (np.asarray(batch.y), labels)
        )
        check_class_count(len(places) - self._n_classes)
        self._pairs.update(zip(truth.tolist(), predicted.tolist(), strict=True))
        accepted = confidence[:, None] > list(self._thresholds.values())
        self._n_accepted += [accepted.sum(axis=0), accepted[truth != predicted].sum(axis=0)]

        is_known = truth < self._n_classes
        truth, probabilities = truth[is_known], self._predictor.predict_proba(batch.X)[is_known]
        of_truth = probabilities[np.arange(len(truth)), truth]
        self._loss -= np.log(of_truth.clip(np.finfo(float).eps)).sum()  # as scikit-learn clips
        self._n_known += len(truth)
        self._kept.append((truth, probabilities))
        if self._n_known * self._n_classes > MAX_PROBABILITIES:
            self._kept.clear()

    def report(self) -> dict[str, Any]:
        labels, n_rows = list(self._places), self._pairs.total()
        unknown = listing(labels[self._n_classes :], 6)
        if not self._n_known:
            raise ValueError(
                f"None of its labels ({unknown or 'it has none'}) is among the model's classes "
                f"({listing(labels[: self._n_classes], 6)}). Is --target the right column?"
            )
        if unknown:
            notify(
                f"The model does not have the classes {unknown}, so their rows count as mistakes."
            )
        rates = zip(self._thresholds, *self._n_accepted.tolist(), strict=True)
        return {
            **_score_labels(self._pairs, labels),
            **self._score_ranking(),
            "log_loss": self._loss / self._n_known,
            "acceptance": [
                {"max_error": rate, "accepted": n / n_rows, "error": _share(n_wrong, n)}
                for rate, n, n_wrong in rates
            ],
        }

    def _score_ranking(self) -> dict[str, float | None]:
        """Of two classes, the second is ranked. Of more, each is, and the scores are averaged."""
        from sklearn import metrics

        scorers = {
            "auc": metrics.roc_auc_score,
            "average_precision": metrics.average_precision_score,
        }
        if not self._kept:
            notify("There are too many rows to rank, so AUC and average precision are left out.")
            return dict.fromkeys(scorers)
        truth, probabilities = map(np.concatenate, zip(*self._kept, strict=True))
        if len(present := np.unique(truth)) < 2:
            return dict.fromkeys(scorers)
        ranked = present[1:] if self._n_classes == 2 else present
        return {
            name: float(np.mean([score(truth == i, probabilities[:, i]) for i in ranked]))
            for name, score in scorers.items()
        }


def _score_labels(pairs: Counter[tuple[int, int]], labels: list[Any]) -> dict[str, Any]:
    """From how often each true class met each prediction, both given by their place in `labels`."""
    every, counts = range(len(labels)), list(pairs.values())
    n_true, n_chosen = (np.bincount(side, counts, len(labels)) for side in zip(*pairs, strict=True))
    classes = [
        {
            "label": label,
            "n_samples": int(n_true[i]),
            "precision": _share(pairs[i, i], n_chosen[i]),
            "recall": _share(pairs[i, i], n_true[i]),
            "f1": _share(2 * pairs[i, i], n_true[i] + n_chosen[i]),
        }
        for i, label in enumerate(labels)
    ]
    confusions = [(i, j, n) for (i, j), n in pairs.most_common() if i != j][:N_CONFUSIONS]
    is_small = len(labels) <= MAX_JSON_MATRIX
    return {
        "n_samples": pairs.total(),
        "accuracy": sum(pairs[i, i] for i in every) / pairs.total(),
        "balanced_accuracy": np.mean([row["recall"] for row in classes if row["n_samples"]]),
        "classes": classes,
        "confusions": [
            {"true": labels[i], "predicted": labels[j], "n_samples": n} for i, j, n in confusions
        ],
        "confusion_matrix": [[pairs[i, j] for j in every] for i in every] if is_small else None,
    }


def _share(part: float, whole: float) -> float | None:
    return part / whole if whole else None


def _show_classes(report: dict[str, Any]) -> None:
    classes, matrix = report["classes"], report["confusion_matrix"]
    labels = [row["label"] for row in classes]
    auc, precision, loss = (
        "undefined" if report[key] is None else f"{report[key]:.4f}"
        for key in ("auc", "average_precision", "log_loss")
    )
    whose = f"for {listing(labels[1:])}" if len(labels) == 2 else "the mean of the classes'"
    echo_fields(
        [
            ("Accuracy", f"{report['accuracy']:.2%} on {report['n_samples']:,} rows"),
            ("Balanced accuracy", f"{report['balanced_accuracy']:.2%}"),
            ("AUC", auc),
            ("Average precision", precision if report["auc"] is None else f"{precision}, {whose}"),
            ("Log loss", loss),
        ]
    )
    click.echo()
    table = [["Class", "Rows", "Precision", "Recall", "F1"]]
    for row in classes:
        shares = ["-" if row[k] is None else f"{row[k]:.2%}" for k in ("precision", "recall", "f1")]
        table.append([row["label"], f"{row['n_samples']:,}", *shares])
    echo_table(table)
    if report["acceptance"]:
        click.echo()
        rows = [
            ["-" if x is None else f"{x:.2%}" for x in r.values()] for r in report["acceptance"]
        ]
        echo_table([["Max error", "Accepted", "Wrong among those"], *rows])
    if len(labels) <= MAX_PRINTED_MATRIX:
        click.echo("\nConfusion matrix: a row for each true class, a column for each prediction")
        counts = [[label, *row] for label, row in zip(labels, matrix, strict=True)]
        echo_table([["", *labels], *counts])
    elif report["confusions"]:
        click.echo("\nThe most frequent confusions")
        confusions = [list(confusion.values()) for confusion in report["confusions"]]
        echo_table([["True", "Predicted", "Rows"], *confusions])
