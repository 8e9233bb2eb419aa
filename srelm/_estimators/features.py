"""Check the X that a user hands over, and turn it into a matrix of features."""

import math
from contextlib import AbstractContextManager, suppress
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_consistent_length, validate_data

from srelm._compute.threads import spans
from srelm._data.expansion import features_of
from srelm._data.outliers import OutlierWarning
from srelm._data.rows import Matrix, TableFeatures, dense
from srelm._data.task import merge_tasks
from srelm._encoding.frames import column_names, is_frame, is_records
from srelm._encoding.intake import Intake, TableIntake, match_columns
from srelm._encoding.learning import learn_frame
from srelm._encoding.relevance import Target
from srelm._estimators.targets import read_targets
from srelm._fit.settings import read_shapes
from srelm._model.inputs import InputKind, Signals, input_kind
from srelm._network.signal_filters import padding_fault
from srelm._notices import listening, notify

CHUNK_VALUES = 2**20
_MASKED = "X has masked values. Fill them first."
_RAW_COLUMNS = "An array must hold finite numbers. Pass text, dates and gaps in a data frame."


def kind_of_rows(estimator: BaseEstimator) -> InputKind:
    return input_kind(**read_shapes(estimator.image_shape, estimator.signal_shape))


def is_table(estimator: BaseEstimator, X: Any) -> bool:
    """Whether X is a frame whose encoding is to be learnt. Pixels and samples have none."""
    is_sparse = hasattr(type(X), "sparse") and hasattr(X, "sparse")
    is_own = isinstance(estimator.hidden, str) and not kind_of_rows(estimator).shape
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
    """Learn an intake if X's parts are tables. Otherwise return any given layer's, or None.

    `n_rows` is the size of the table, if the parts are only a sample of it.
    """
    if not parts or not all(is_table(estimator, part) for part in parts):
        return getattr(estimator.hidden, "intake_", None)
    target = None
    if y_parts and all(map(len, parts)):
        found = [read_targets(y, is_quantity) for y in y_parts]
        merge_tasks(task for task, _ in found)  # This refuses a change of form.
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


def own_feature_names(estimator: BaseEstimator, intake: Intake | None) -> tuple[str, ...] | None:
    """The column names, if there is no intake to hold them."""
    is_named = intake is None and hasattr(estimator, "feature_names_in_")
    return tuple(estimator.feature_names_in_) if is_named else None


def naming_features(
    estimator: BaseEstimator, intake: Intake | None
) -> AbstractContextManager[None]:
    """Have this block's notices of outliers call each column by the user's name for it."""

    def pass_on(notice: Warning) -> None:
        if isinstance(notice, OutlierWarning) and notice.column is not None:
            own = list(getattr(estimator, "feature_names_in_", ()))
            if names := intake.feature_columns if isinstance(intake, TableIntake) else own:
                notice.name = names[notice.column]
        notify(notice)

    return listening(pass_on)


def check_features(
    estimator: BaseEstimator, X: Any, intake: Intake | None, reset: bool = False
) -> Matrix:
    """X as a matrix, in its own dtype and uncopied if it can be. Rows are flattened."""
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
        X = np.asarray(X)  # Its rows are flattened pictures or signals.
    if (kind := kind_of_rows(estimator)).shape:
        X = kind.arranged(X)
        X = np.asarray(X) if isinstance(X, list) else X
        if getattr(X, "ndim", 2) > 2:
            kind.check_shape(X.shape[1:])
            X = X.reshape(len(X), math.prod(X.shape[1:]))
    if np.ma.is_masked(X):
        raise ValueError(_MASKED)
    try:
        finite = "allow-nan" if isinstance(kind, Signals) else True
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=finite)
    except (TypeError, ValueError) as error:
        if getattr(X, "ndim", 2) > 2:
            error.add_note("If the rows are images, give image_shape; if signals, signal_shape.")
        elif reset and not is_frame(X) and not kind.shape:
            error.add_note(_RAW_COLUMNS)
        raise
    given = getattr(estimator.hidden, "feature_names_in_", None) if reset else None
    names = getattr(estimator, "feature_names_in_", None)
    if given is not None and names is not None and list(given) != list(names):
        raise ValueError("X's columns must be those of the layer given as hidden, in its order.")
    if X.dtype.kind not in "biuf":  # a list of objects, which scikit-learn lets through
        X = check_array(X, dtype=np.float64, input_name="X")
    if isinstance(kind, Signals):
        _check_padding(X, kind)
    return _canonical(X) if sparse.issparse(X) else X


def _check_padding(X: Matrix, kind: Signals) -> None:
    kind.check_width(X.shape[1])
    for rows in spans(X.shape[0] * (X.dtype.kind == "f"), max(1, CHUNK_VALUES // X.shape[1])):
        are_gaps = np.isnan(X[rows].toarray() if sparse.issparse(X) else X[rows])
        for row in np.flatnonzero(are_gaps.any(axis=1)):
            if fault := padding_fault(are_gaps[row].reshape(kind.shape)):
                raise ValueError(f"Row {rows.start + row} of X {fault}.")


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
