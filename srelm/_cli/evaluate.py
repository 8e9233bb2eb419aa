"""`srelm evaluate`."""

import json
import warnings
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import click
import numpy as np

from srelm._cli.data import model_argument, read_data, reading_options, threads_option
from srelm._cli.messages import echo_fields, echo_table
from srelm._cli.pieces import in_pieces, with_compact_labels
from srelm._encoding.columns import listing
from srelm._format.file import read_model
from srelm._model.acceptance import Acceptance
from srelm._notices import naming
from srelm._serving.predictor import Predictor
from srelm._typing import Array
from srelm.io._dataset import Dataset
from srelm.io._labels import check_class_count
from srelm.io._reading import Options, note

Outcomes = Iterable[tuple[Array, Array]]  # Batches of true and predicted values.

MAX_PRINTED_MATRIX = 30  # classes
MAX_JSON_MATRIX = 1_000
N_CONFUSIONS = 20
MAX_PROBABILITIES = 2**25  # that are kept for ranking rows: 256 MB
ERROR_RATES = (0.001, 0.003, 0.01, 0.03, 0.1)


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
    model = with_compact_labels(read_model(model_path))
    predictor = Predictor(model, threads)
    batches = in_pieces(read_data(model, data, options, labelled=True), model.network.n_outputs)
    with naming(data):
        if model.classes is None or model.task != "classification":
            outcomes = ((np.asarray(b.y), predictor.predict(b.X).ravel()) for b in batches)
            report, show = _score_regression(outcomes), _show_regression
        else:
            tally = _Tally(predictor, model.classes.tolist(), model.acceptance)
            report, show = _score_classes(map(tally, batches), tally.classes), _show_classes
            report |= tally.score_probabilities()
            report["acceptance"] = tally.score_acceptance(report["n_samples"])
    if as_json:
        click.echo(json.dumps(report, default=str))
    else:
        show(report)


def _score_regression(outcomes: Outcomes) -> dict[str, Any]:
    from sklearn import metrics

    truth, predicted = np.hstack([np.empty((2, 0)), *(np.array(pair, float) for pair in outcomes)])
    with np.errstate(over="ignore", invalid="ignore"):
        if not len(truth) or not np.isfinite(np.square([truth, predicted]).sum()):
            raise ValueError("It has no answers to compare with, or they are not finite.")
    return {
        "n_samples": len(truth),
        "r2": metrics.r2_score(truth, predicted) if np.ptp(truth) else None,
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "mae": metrics.mean_absolute_error(truth, predicted),
    }


def _show_regression(report: dict[str, Any]) -> None:
    r2 = "undefined" if report["r2"] is None else f"{report['r2']:.4f}"
    echo_fields(
        [
            ("R2", f"{r2} on {report['n_samples']:,} rows"),
            ("Root mean squared error", f"{report['rmse']:.6g}"),
            ("Mean absolute error", f"{report['mae']:.6g}"),
        ]
    )


class _Tally:
    """Predicts each batch, and keeps what the scores of its probabilities and confidence need."""

    def __init__(
        self, predictor: Predictor, classes: list[Any], acceptance: Acceptance | None
    ) -> None:
        self.classes, self._places = classes, {label: i for i, label in enumerate(classes)}
        self._kept: list[tuple[Array, Array]] = []
        self._n_known, self._loss = 0, 0.0
        found = {rate: acceptance.threshold(rate) for rate in ERROR_RATES} if acceptance else {}
        self._thresholds = {rate: value for rate, value in found.items() if value is not None}
        self._predictor, self._counts = predictor, np.zeros((2, len(self._thresholds)), int)

    def __call__(self, batch: Dataset) -> tuple[Array, Array]:
        truth, (labels, confidence, _) = np.asarray(batch.y), self._predictor.classify(batch.X)
        accepted = confidence[:, None] > list(self._thresholds.values())
        is_wrong = truth.astype(object) != labels.astype(object)
        self._counts += [accepted.sum(axis=0), accepted[is_wrong].sum(axis=0)]
        places = np.array([self._places.get(label, -1) for label in truth.tolist()], int)
        places, probabilities = (
            places[places >= 0],
            self._predictor.predict_proba(batch.X)[places >= 0],
        )
        of_truth = probabilities[np.arange(len(places)), places]
        self._loss -= np.log(of_truth.clip(np.finfo(float).eps)).sum()  # as scikit-learn clips
        self._n_known += len(places)
        if self._n_known * len(self.classes) <= MAX_PROBABILITIES:
            self._kept.append((places, probabilities))
        else:
            self._kept.clear()
        return truth, labels

    def score_probabilities(self) -> dict[str, float | None]:
        """On rows of the model's classes. Of two, the second is ranked; of more, each in turn."""
        from sklearn import metrics

        report = {"auc": None, "average_precision": None, "log_loss": self._loss / self._n_known}
        if self._n_known * len(self.classes) > MAX_PROBABILITIES:
            note("There are too many rows to rank, so AUC and average precision are left out.")
            return report
        places, probabilities = map(np.concatenate, zip(*self._kept, strict=True))
        if len(present := np.unique(places)) > 1:
            pairs = [
                (places == i, probabilities[:, i])
                for i in (present[1:] if len(self.classes) == 2 else present)
            ]
            report["auc"] = np.mean([metrics.roc_auc_score(*pair) for pair in pairs])
            report["average_precision"] = np.mean(
                [metrics.average_precision_score(*p) for p in pairs]
            )
        return report

    def score_acceptance(self, n_rows: int) -> list[dict[str, Any]]:
        return [
            {"max_error": rate, "accepted": n / n_rows, "error": n_wrong / n if n else None}
            for rate, n, n_wrong in zip(self._thresholds, *self._counts.tolist(), strict=True)
        ]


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
    return _report_classes(pairs, labels)


def _report_classes(pairs: Counter[tuple[int, int]], labels: list[Any]) -> dict[str, Any]:
    """From how often each true class met each prediction, both given by their place in `labels`."""
    from sklearn import metrics

    (true, chosen), counts, every = (
        np.transpose(list(pairs)),
        list(pairs.values()),
        range(len(labels)),
    )
    # With an entry for each pair rather than each row, classes look suspiciously many.
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        accuracy = metrics.accuracy_score(true, chosen, sample_weight=counts)
        *figures, supports = metrics.precision_recall_fscore_support(
            true, chosen, labels=every, average=None, sample_weight=counts, zero_division=np.nan
        )
    precision, recall, f1 = ([None if np.isnan(x) else float(x) for x in row] for row in figures)
    confusions = [(i, j, n) for (i, j), n in pairs.most_common() if i != j][:N_CONFUSIONS]
    is_small = len(labels) <= MAX_JSON_MATRIX
    return {
        "n_samples": pairs.total(),
        "accuracy": accuracy,
        "balanced_accuracy": np.nanmean(figures[1]),
        "classes": [
            {
                "label": label,
                "n_samples": int(supports[i]),
                "precision": precision[i],
                "recall": recall[i],
                "f1": f1[i],
            }
            for i, label in enumerate(labels)
        ],
        "confusions": [
            {"true": labels[i], "predicted": labels[j], "n_samples": n} for i, j, n in confusions
        ],
        "confusion_matrix": [[pairs[i, j] for j in every] for i in every] if is_small else None,
    }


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
