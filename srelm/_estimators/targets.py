"""Check y, weights and groups, and turn them into a task and its `Rows`."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length

from srelm._data.rows import Matrix, Rows
from srelm._data.task import ClassTask, LabelTask, QuantityTask, Task
from srelm._encoding.frames import is_frame, label_array, typed_column
from srelm._typing import Array

_MIXED_LABELS = "y mixes labels of several types, or has missing labels."


def check_weights(weights: Any, name: str) -> Array:
    """Weights as an array, once they are known to be finite and not negative."""
    options = {"ensure_2d": False, "ensure_non_negative": True}
    return check_array(np.array(weights, ndmin=1), dtype=float, input_name=name, **options)


def read_groups(groups: Any, rows: Rows, task: Task) -> Array:
    numbers = number_groups(groups, len(rows))
    if task.has_classes and len(np.unique(np.c_[numbers, rows.y], axis=0)) == task.n_columns > 1:
        raise ValueError(
            "Each class lies in a single group, so no held-out group could be recognised. Give "
            "each class several groups, or give no groups."
        )
    return numbers


def number_groups(groups: Any, n_rows: int) -> Array:
    """Each row's group as a number from zero."""
    is_text = isinstance(groups, list) and all(isinstance(group, str) for group in groups)
    labels = label_array(groups) if is_text else np.asarray(groups)
    if labels.shape != (n_rows,):
        raise ValueError(f"groups has shape {labels.shape}, but X has {n_rows} rows.")
    try:
        is_whole = bool((labels == labels).all())
        distinct, numbers = np.unique(labels, return_inverse=True)
    except TypeError:
        is_whole = False
    if not is_whole:
        raise ValueError("groups mixes labels of several types, or has missing labels.")
    if len(distinct) < 2:
        raise ValueError("All rows are in one group, so none could be held out.")
    return numbers.astype(np.int64)


def _sample_weights(sample_weight: Any, n_rows: int) -> Array:
    if sample_weight is None:
        return np.ones(n_rows)
    if (shape := np.asarray(sample_weight).shape) not in ((), (n_rows,)):
        raise ValueError(f"sample_weight has shape {shape}, but X has {n_rows} rows.")
    return np.full(n_rows, check_weights(sample_weight, "sample_weight"))


def read_targets(y: Any, is_regression: bool) -> tuple[Task, Array]:
    """The task that y sets, and y as a checked array."""
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = y.toarray() if sparse.issparse(y) else y
    y, dtype = (y, float) if is_regression else (_as_labels(y), None)
    y = check_array(y, dtype=dtype, order="C", ensure_2d=False, input_name="y")
    if is_regression:
        return QuantityTask(y[0].size, flat=y.ndim == 1), y.reshape(len(y), -1)
    if y.ndim == 2 and y.shape[1] > 1:
        if not np.isin(y, (0, 1)).all():
            raise ValueError("A y of several columns must hold 0 and 1: a column for a label.")
        return LabelTask(y.shape[1], np.arange(y.shape[1])), y.astype(np.int8)
    y = column_or_1d(y, warn=True)
    try:
        classes = np.unique(y)
    except TypeError as error:
        raise ValueError(_MIXED_LABELS) from error
    check_classification_targets(classes[:1] if classes.dtype.kind != "f" else y)
    return ClassTask(len(classes), classes), y


def make_rows(task: Task, X: Matrix, y: Array, sample_weight: Any = None) -> Rows:
    check_consistent_length(X, y)
    return Rows(X, task.indices(y), _sample_weights(sample_weight, len(y)), np.arange(len(y)))


def known_rows(task: Task, name: str, X: Matrix, y: Any, sample_weight: Any = None) -> Rows:
    """`make_rows` for a y that is not checked yet, and may have no class that the task lacks."""
    found, y = read_targets(y, not task.has_signs)
    if (merged := task.merge(found)) is not task:
        unknown = np.setdiff1d(np.asarray(merged.classes), np.asarray(task.classes))
        raise ValueError(f"{name} has classes that were not fitted: {unknown.tolist()[:10]}.")
    return make_rows(task, X, y, sample_weight)


def with_class_weights(estimator: BaseEstimator, task: Task, is_complete: bool) -> Task:
    """The task with any class weights that were spelt out. "balanced" is settled by the fit.

    Unless the classes are complete, the weights may name some that are still to come.
    """
    given = getattr(estimator, "class_weight", None)
    if given is None or (isinstance(given, str) and given == "balanced"):
        return task
    if task.has_classes:
        weights = _look_up(given, np.asarray(task.classes).tolist(), is_complete)
    elif isinstance(given, list) and len(given) == task.n_columns:
        weights = np.array([_look_up(table, [0, 1], True) for table in given])
    else:
        raise ValueError("class_weight must be 'balanced' or a list with a dict for each label.")
    return replace(task, class_weights=weights)


def _as_labels(y: Any) -> Array:
    """Labels as an array, with none of the quiet changes of type that NumPy and pandas make."""
    if hasattr(y, "null_count") and not is_frame(y):  # Arrow's or polars'
        y = typed_column(y)
    is_native = isinstance(getattr(y, "dtype", None), np.dtype) and y.dtype.kind not in "OT"
    if is_native or not (hasattr(y, "tolist") or isinstance(y, list | tuple)):
        return np.asarray(y)
    values = y.tolist() if hasattr(y, "tolist") else y
    if len({isinstance(label, str) for label in values}) > 1:
        raise ValueError(_MIXED_LABELS)
    if len(values) and isinstance(values[0], str):
        return label_array(values) if values is y else np.array(values, object)
    labels = np.asarray(values)
    if labels.dtype == object and not all(type(label) is type(values[0]) for label in values):
        raise ValueError(_MIXED_LABELS)
    return labels


def _look_up(class_weight: Any, classes: list[Any], complete: bool) -> Array:
    if not isinstance(class_weight, dict):
        raise ValueError(f"class_weight must be None, 'balanced' or a dict, not {class_weight!r}.")
    # As in scikit-learn, spare keys are a mistake only if some class is left without a weight.
    unknown = [label for label in class_weight if label not in classes]
    if complete and unknown and not all(label in class_weight for label in classes):
        raise ValueError(f"class_weight names classes that are not in y: {unknown}.")
    # Its compute_class_weight will not do, since that looks the label "007" up as 7.
    return check_weights([class_weight.get(label, 1) for label in classes], "class_weight")
