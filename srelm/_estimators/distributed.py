"""Dask collections as the estimators' input. Blocks are checked where they lie."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import compress
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from srelm._data.cluster import OnCluster
from srelm._data.order import in_blocks
from srelm._data.rows import SAMPLE_SIZE, Matrix, Rows
from srelm._data.sources import InMemory, Source
from srelm._data.task import Task, merge_tasks
from srelm._encoding.frames import is_frame
from srelm._encoding.intake import Intake, TableIntake, match_columns
from srelm._encoding.learning import sample_size
from srelm._estimators.features import (
    check_features,
    check_names,
    is_table,
    kind_of_rows,
    learn_intake,
)
from srelm._estimators.targets import make_rows, number_groups, read_targets
from srelm._extras import require
from srelm._serving.predictor import Predictor
from srelm._typing import Array

Checker = Callable[[Any], Matrix]


def is_lazy(data: Any) -> bool:
    return hasattr(data, "__dask_graph__") and hasattr(data, "to_delayed")


def read(
    estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any, groups: Any
) -> tuple[Intake | None, Task, Source]:
    """Find the form of X and of y. Data no larger than a sample is simply fetched."""
    dask = require("dask", "dask")
    X_parts, y_parts, weight_parts, lengths = _paired_blocks(X, y, sample_weight)
    group_parts, labels = [None] * len(lengths), None
    if groups is not None:
        group_parts = _paired_blocks(X, groups, None, "groups")[1]
        found = np.concatenate(dask.compute(*map(dask.delayed(_distinct), group_parts)))
        labels = found[np.unique(number_groups(found, len(found)), return_index=True)[1]]
    form_of = partial(_form_of, regression=is_regressor(estimator))
    task = merge_tasks(dask.compute(*map(dask.delayed(form_of), y_parts)))
    samples = []
    if is_table(estimator, getattr(X, "_meta", None)):
        draw = partial(_sample, min(1, sample_size(len(X.columns)) / sum(lengths)))
        samples = dask.compute(*map(dask.delayed(draw), X_parts, y_parts))
    intake = learn_intake(
        estimator,
        [part for part, _ in samples],
        [y for _, y in samples],
        is_quantity=is_regressor(estimator),
        n_rows=sum(lengths),
    )
    check_features(estimator, _blank_row(X, intake), intake, reset=True)
    checker = _checker(estimator, intake)
    starts = np.cumsum([0, *lengths])
    to_rows = dask.delayed(partial(_to_rows, checker, task, labels))
    parts = list(map(to_rows, X_parts, y_parts, weight_parts, group_parts, starts))
    blocks = OnCluster(parts, lengths, None if labels is None else len(labels))
    kind = kind_of_rows(estimator)
    if starts[-1] <= SAMPLE_SIZE:
        rows = blocks.gather()
        return intake, task, InMemory(in_blocks(rows, kind, intake) if labels is None else rows)
    return intake, task, blocks.with_duplicates_grouped(kind) if labels is None else blocks


def serve(estimator: BaseEstimator, method: Callable[[Predictor, Any], Array], X: Any) -> Any:
    """A lazy Dask array of what `method` gives for each block."""
    dask, array = require("dask", "dask"), require("dask.array", "dask")
    predictor = Predictor(estimator._model)
    checker = _checker(estimator, intake := estimator._model.intake)
    if isinstance(intake, TableIntake) and is_frame(X):
        check_names(estimator, X._meta, intake)
    example = method(predictor, checker(_blank_row(X, intake)))[:0]
    shared, parts = dask.delayed(predictor), _blocks(X)
    apply = dask.delayed(partial(_apply, checker, method, example))
    lengths = X.chunks[0] if _is_array(X) else [np.nan] * len(parts)
    return array.concatenate(
        [
            array.from_delayed(apply(shared, part), (length, *example.shape[1:]), meta=example)
            for part, length in zip(parts, lengths, strict=True)
        ]
    )


def predict_beside(
    estimator: BaseEstimator, X: Any, y: Any, sample_weight: Any
) -> tuple[Array, Array, Array]:
    """y, the predictions and the weights, computed together so that their rows stay paired."""
    dask = require("dask", "dask")
    shared = dask.delayed(Predictor(estimator._model))
    work = dask.delayed(partial(_predict_beside, _checker(estimator, estimator._model.intake)))
    *parts, _ = _paired_blocks(X, y, sample_weight)
    results = dask.compute(*(work(shared, *blocks) for blocks in zip(*parts, strict=True)))
    truth, predicted, weights = map(np.concatenate, zip(*results, strict=True))
    return truth, predicted, weights


def _is_array(data: Any) -> bool:
    return hasattr(type(data), "chunks")  # A frame's own attributes include its columns.


def _paired_blocks(
    X: Any, y: Any, sample_weight: Any, y_name: str = "y"
) -> tuple[list[Any], list[Any], list[Any], list[int]]:
    """Delayed blocks of X, y and the weights that hold the same rows, and how many. None is empty.

    Optimised apart, two selections from one merged frame would each get a shuffle of their own, and
    so an order of their own. Left as they are, they share one.
    """
    X_parts = _blocks(X) if _is_array(X) else X.to_delayed(optimize_graph=False)
    lengths = _lengths(X, X_parts)

    def beside(data: Any, name: str) -> list[Any]:
        if is_lazy(data) and not _is_array(data) and data.npartitions == len(lengths):
            parts = data.to_delayed(optimize_graph=False)
            if _lengths(data, parts) == lengths:
                return parts
        return _aligned(data, name, lengths)

    y_parts, weight_parts = beside(y, y_name), [sample_weight] * len(lengths)
    if is_lazy(sample_weight) or np.ndim(sample_weight):
        weight_parts = beside(sample_weight, "sample_weight")
    if not any(lengths):
        raise ValueError("X has no rows.")
    X_parts, y_parts, weight_parts = (
        list(compress(parts, lengths)) for parts in (X_parts, y_parts, weight_parts)
    )
    return X_parts, y_parts, weight_parts, list(filter(None, lengths))


def _sample(share: float, part: Any, y: Any) -> tuple[Any, Any]:
    """Some of a partition's rows, and one with a gap in each column that has any."""
    is_drawn = np.random.default_rng(len(part)).random(len(part)) < share
    is_drawn[part.isna().to_numpy().argmax(axis=0)] = True
    return part[is_drawn], y[is_drawn]


def _blank_row(X: Any, intake: Intake | None) -> Any:
    """A row with X's columns, on which their names and number can be checked here."""
    if not is_frame(X):
        return np.zeros((1, *X.shape[1:]))
    if isinstance(intake, TableIntake):
        match_columns(intake.names, list(X.columns))
        return {c.name: 0 if c.kind == "number" else None for c in intake.columns}
    return type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns)


def _checker(estimator: BaseEstimator, intake: Intake | None) -> Checker:
    """`check_features`, by an estimator that knows only the columns, and so is light to send."""
    light = type(estimator)(image_shape=estimator.image_shape, signal_shape=estimator.signal_shape)
    for name in {"n_features_in_", "feature_names_in_"} & vars(estimator).keys():
        setattr(light, name, getattr(estimator, name))
    return partial(check_features, light, intake=intake)


def _blocks(data: Any) -> list[Any]:
    """Delayed blocks of whole rows."""
    if _is_array(data):
        data = data.rechunk(dict.fromkeys(range(1, data.ndim), -1))
        return list(data.to_delayed().ravel())
    return list(data.to_delayed())


def _lengths(data: Any, parts: list[Any]) -> list[int]:
    if _is_array(data) and not np.isnan(data.shape[0]):
        return list(data.chunks[0])
    dask = require("dask", "dask")
    return list(dask.compute(*(part.shape[0] for part in parts)))


def _aligned(data: Any, name: str, lengths: list[int]) -> list[Any]:
    """Delayed blocks of these lengths."""
    array = require("dask.array", "dask")
    if data is None:
        raise ValueError(f"This estimator requires {name} to be passed, but it is None.")
    if not is_lazy(data):
        data = array.from_array(np.asarray(data))
    elif not _is_array(data):
        data = data.map_partitions(np.asarray)
    if np.isnan(data.shape[0]):
        data = data.copy().compute_chunk_sizes()
    if len(data) != sum(lengths):
        raise ValueError(f"X has {sum(lengths)} rows, but {name} has {len(data)}.")
    return _blocks(data.rechunk({0: tuple(lengths)}))


def _form_of(y: Any, regression: bool) -> Task:
    return read_targets(y, regression)[0]


def _distinct(labels: Any) -> Array:
    return np.array(list(dict.fromkeys(np.asarray(labels).tolist())), np.asarray(labels).dtype)


def _to_rows(
    checker: Checker,
    task: Task,
    labels: Array | None,
    X: Any,
    y: Any,
    weights: Any,
    groups: Any,
    start: int,
) -> Rows:
    y = read_targets(y, not task.has_signs)[1]
    rows = make_rows(task, checker(X), y, weights)
    numbers = None if labels is None else np.searchsorted(labels, np.asarray(groups))
    return replace(rows, positions=rows.positions + start, groups=numbers)


def _predict_beside(
    checker: Checker, predictor: Predictor, X: Any, y: Any, weights: Any
) -> tuple[Array, Array, Array]:
    predicted = predictor.predict(checker(X))
    return (
        np.asarray(y),
        predicted,
        np.full(len(predicted), 1 if weights is None else weights, float),
    )


def _apply(
    checker: Checker,
    method: Callable[[Predictor, Any], Array],
    nothing: Array,
    predictor: Predictor,
    X: Any,
) -> Array:
    return method(predictor, checker(X)) if X.shape[0] else nothing
