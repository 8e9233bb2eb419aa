"""Check what the user hands over, and turn it into `Rows`."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any, Self

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_random_state, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, validate_data

from srelm._compute.runtime import Runtime
from srelm._compute.threads import count_threads
from srelm._data.expansion import features_of
from srelm._data.outliers import naming_columns
from srelm._data.rows import Matrix, Rows, TableFeatures, dense
from srelm._data.task import Task
from srelm._encoding.frames import column_names, is_frame, is_records, label_array, typed_column
from srelm._encoding.intake import Intake, TableIntake, match_columns
from srelm._encoding.learning import learn_frame
from srelm._encoding.relevance import Target
from srelm._fit.settings import Settings
from srelm._fit.updates.learner import Learner
from srelm._typing import Array

_MIXED_LABELS = "y mixes labels of several types, or has missing labels."
_MASKED = "X has masked values. Fill them first."
_RAW_COLUMNS = "An array must hold finite numbers. Pass text, dates and gaps in a data frame."


@contextmanager
def transaction(estimator: BaseEstimator) -> Iterator[None]:
    """Undo, on any failure, what scikit-learn's validation has noted on the estimator."""
    before = vars(estimator).copy()
    try:
        yield
    except BaseException:
        estimator.__dict__ = before
        raise


def read_settings(estimator: BaseEstimator, seed: int | None = None) -> Settings:
    """The parameters, checked, with a new seed unless one is given."""
    params = estimator.get_params(deep=False)
    if hasattr(params["hidden"], "fit"):
        if not hasattr(params["hidden"], "layer_"):
            raise ValueError(
                "A layer given as hidden must be a fitted HiddenLayer. To keep it fitted through "
                "cross-validation, wrap it in sklearn.frozen.FrozenEstimator."
            )
        params["hidden"] = params["hidden"].layer_
    if seed is None:
        seed = int(check_random_state(estimator.random_state).randint(2**31 - 1))
    return Settings.parse(params, seed)


def check_unchanged(estimator: BaseEstimator, learner: Learner, targets: "Targets") -> None:
    """Refuse an update under parameters other than those that its statistics were made with."""
    now, then = vars(read_settings(estimator, learner.settings.seed)), vars(learner.settings)
    changed = any(now[name] != then[name] for name in now if name != "layer")
    if not learner.settings.balanced:
        weights = targets.task(getattr(estimator, "class_weight", None), False).class_weights
        changed |= not np.array_equal(np.asarray(weights), np.asarray(learner.task.class_weights))
    if changed:
        raise ValueError(
            "The parameters have changed since the model was begun. Set them back, or call fit."
        )


def read_runtime(estimator: BaseEstimator) -> Runtime:
    return Runtime(count_threads(estimator.n_jobs), bool(getattr(estimator, "verbose", 0)))


def is_table(estimator: BaseEstimator, X: Any) -> bool:
    """Whether X is a frame whose encoding is to be learnt. Pixels and sparse frames have none."""
    is_sparse = hasattr(type(X), "sparse") and hasattr(X, "sparse")
    is_own = isinstance(estimator.hidden, str) and estimator.image_shape is None
    return is_own and is_frame(X) and not is_sparse


def learn_intake(
    estimator: BaseEstimator,
    parts: list[Any],
    y_parts: list[Any] | None = None,
    *,
    is_quantity: bool = False,
    is_whole: bool = True,
    n_rows: int | None = None,
) -> TableIntake | None:
    """That of a layer that was given, or a new one if X's parts are tables.

    `n_rows` is the size of the table, if the parts are only a sample of it.
    """
    if not parts or not all(is_table(estimator, part) for part in parts):
        return getattr(estimator.hidden, "intake_", None)
    target = None
    if y_parts and all(map(len, parts)):
        found = [Targets.of(y, is_quantity) for y in y_parts]
        reduce(Targets.merge, (targets for targets, _ in found))  # This refuses a change of form.
        for part, (_, y) in zip(parts, found, strict=True):
            check_consistent_length(part, y)
        y = np.concatenate([y for _, y in found])
        target = Target.of(y, is_quantity, n_rows or len(y))
    return learn_frame(parts, target, is_whole)


def check_names(estimator: BaseEstimator, X: Any, intake: TableIntake) -> None:
    """Refuse, as scikit-learn asks, a frame of numbers that lacks columns or reorders them."""
    names, layout = column_names(X), list(intake.frame_columns)
    if not intake.is_numeric or names == layout or not layout:
        return
    with suppress(ValueError):
        match_columns(intake.names, names)
        if set(names) != set(layout) or all(name.isdecimal() for name in layout):
            return
    if all(isinstance(name, str) for name in names):
        validate_data(estimator, X, reset=False, skip_check_array=True)


def name_columns(estimator: BaseEstimator, intake: Intake | None) -> None:
    """Make scikit-learn's attributes those of the user's frame, and not of its features."""
    if isinstance(intake, TableIntake) and intake.frame_columns:
        estimator.feature_names_in_ = np.array(intake.frame_columns, dtype=object)
        estimator.n_features_in_ = len(intake.frame_columns)


def naming_features(
    estimator: BaseEstimator, intake: Intake | None
) -> AbstractContextManager[None]:
    """For warnings, by the user's columns."""
    own = list(getattr(estimator, "feature_names_in_", ()))
    return naming_columns(intake.feature_columns if isinstance(intake, TableIntake) else own)


def check_features(
    estimator: BaseEstimator, X: Any, intake: Intake | None, reset: bool = False
) -> Matrix:
    """X as a matrix, in its own dtype and uncopied if it can be. Images are flattened."""
    if isinstance(intake, TableIntake):
        if is_frame(X):
            if not reset:
                check_names(estimator, X, intake)
            X, is_encoded = features_of(intake, X), True
        elif is_encoded := is_records(X):
            X = intake.expand(intake.read_records(X))
        if intake.frame_columns:
            if reset:
                name_columns(estimator, intake)
            return X if is_encoded and X.shape[0] else _check_encoded(X, intake)
    elif intake and is_frame(X):
        X = np.asarray(X)  # Its rows are flattened pictures.
    shape = estimator.image_shape
    if shape is not None and isinstance(X, list):
        X = np.asarray(X)
    if shape is not None and getattr(X, "ndim", 2) > 2:
        if (*X.shape[1:], 1)[:3] != (*shape, 1)[:3]:
            raise ValueError(f"X holds images of shape {X.shape[1:]}, but image_shape is {shape}.")
        X = X.reshape(len(X), -1)
    if np.ma.is_masked(X):
        raise ValueError(_MASKED)
    try:
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr")
    except (TypeError, ValueError) as error:
        if getattr(X, "ndim", 2) > 2:
            error.add_note("If the rows are images, give image_shape.")
        elif reset and not is_frame(X):
            error.add_note(_RAW_COLUMNS)
        raise
    given = getattr(estimator.hidden, "feature_names_in_", None) if reset else None
    names = getattr(estimator, "feature_names_in_", None)
    if given is not None and names is not None and list(given) != list(names):
        raise ValueError("X's columns must be those of the layer given as hidden, in its order.")
    if X.dtype.kind not in "biuf":  # a list of objects, which scikit-learn lets through
        X = check_array(X, dtype=np.float64, input_name="X")
    return _canonical(X) if sparse.issparse(X) else X


def _check_encoded(X: Any, intake: TableIntake) -> Matrix:
    """An array for a model of a raw frame holds features, as `read_table` gives them."""
    advice = (
        f"The model was fitted on a data frame of {len(intake.layout)} columns, which it encodes "
        f"as {intake.n_features} features. Pass a data frame."
    )
    if np.ma.is_masked(X):
        raise ValueError(_MASKED)
    try:
        X = check_array(intake.from_layout(X), accept_sparse="csr", input_name="X")
    except (TypeError, ValueError) as error:
        error.add_note(advice)
        raise
    if X.shape[1] != intake.n_features:
        raise ValueError(f"X has {X.shape[1]} features, in unnamed columns. {advice}")
    if X.shape[1] == len(intake.layout) and intake.feature_names != list(intake.layout):
        # The frame's own columns would be as many, but would not have 0 and 1 in these places.
        flags = dense(X[:, intake.indicators])
        if ((flags != 0) & (flags != 1)).any():
            raise ValueError(f"X holds the frame's columns, and not their features. {advice}")
    return _canonical(X) if sparse.issparse(X) else X


def _canonical(X: Matrix) -> Matrix:
    """SciPy sorts and sums a matrix in place whenever it sees fit, and this one is the caller's."""
    if isinstance(X, TableFeatures):
        return X
    X = sparse.csr_array(X, copy=not X.has_canonical_format)
    X.sum_duplicates()
    return X


def check_weights(weights: Any, name: str) -> Array:
    """Weights as an array, once they are known to be finite and not negative."""
    options = {"ensure_2d": False, "ensure_non_negative": True}
    return check_array(np.array(weights, ndmin=1), dtype=float, input_name=name, **options)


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


@dataclass(frozen=True, eq=False)
class Targets:
    """The form that y has: its task, and the labels of its classes."""

    kind: str
    n_columns: int
    classes: Array | None = None
    flat: bool = False  # whether a regression's y is a vector

    @classmethod
    def of(cls, y: Any, regression: bool) -> tuple[Self, Array]:
        """The form of y, and y as a checked array."""
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        y = y.toarray() if sparse.issparse(y) else y
        y, dtype = (y, float) if regression else (_as_labels(y), None)
        y = check_array(y, dtype=dtype, order="C", ensure_2d=False, input_name="y")
        if regression:
            return cls("regression", y[0].size, flat=y.ndim == 1), y.reshape(len(y), -1)
        if y.ndim == 2 and y.shape[1] > 1:
            if not np.isin(y, (0, 1)).all():
                raise ValueError("A y of several columns must hold 0 and 1: a column for a label.")
            return cls("multilabel", y.shape[1], np.arange(y.shape[1])), y.astype(np.int8)
        y = column_or_1d(y, warn=True)
        try:
            classes = np.unique(y)
        except TypeError as error:
            raise ValueError(_MIXED_LABELS) from error
        check_classification_targets(classes[:1] if classes.dtype.kind != "f" else y)
        return cls("classification", len(classes), classes), y

    def merge(self, other: Self) -> Self:
        """The form of both together, in which classes add up."""
        if other.kind != self.kind or (
            self.kind != "classification" and other.n_columns != self.n_columns
        ):
            raise ValueError(f"y has changed from {self._describe()} to {other._describe()}.")
        if self.kind != "classification":
            return self
        assert self.classes is not None and other.classes is not None
        if isinstance(self.classes[0], str) != isinstance(other.classes[0], str):
            raise ValueError(
                f"y mixes text and numbers: labels such as {other.classes.tolist()[0]!r} follow "
                f"{self.classes.tolist()[0]!r}."
            )
        classes = np.union1d(self.classes, other.classes)
        if len(classes) == self.n_columns:
            return self
        return replace(self, n_columns=len(classes), classes=classes)

    def require(self, other: Self, name: str) -> None:
        """Refuse targets with a form or a class that these lack."""
        if (merged := self.merge(other)) is not self:
            unknown = np.setdiff1d(np.asarray(merged.classes), np.asarray(self.classes))
            raise ValueError(f"{name} has classes that were not fitted: {unknown.tolist()[:10]}.")

    def rows(self, X: Matrix, y: Array, sample_weight: Any = None) -> Rows:
        check_consistent_length(X, y)
        if self.kind == "classification":
            y = np.searchsorted(np.asarray(self.classes), y)
        return Rows(X, y, _sample_weights(sample_weight, len(y)), np.arange(len(y)))

    def task(self, class_weight: Any, complete: bool) -> Task:
        """The task, with any class weights that were spelt out. "balanced" is settled later.

        Unless the classes are `complete`, weights may name some that are still to come.
        """
        if class_weight is None or (isinstance(class_weight, str) and class_weight == "balanced"):
            return Task(self.kind, self.n_columns)
        if self.kind == "multilabel":
            if not isinstance(class_weight, list) or len(class_weight) != self.n_columns:
                raise ValueError(
                    "class_weight must be 'balanced' or a list with a dict for each label."
                )
            weights = np.array([_look_up(table, [0, 1], True) for table in class_weight])
        else:
            weights = _look_up(class_weight, np.asarray(self.classes).tolist(), complete)
        return Task(self.kind, self.n_columns, weights)

    def _describe(self) -> str:
        return "one label a row" if self.kind == "classification" else f"{self.n_columns} columns"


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
