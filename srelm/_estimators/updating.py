"""Add a batch to an estimator's state. Each function returns a new state, and changes none.

A stream of frames keeps its first rows' cells, and learns its intake from all of them, so that it
ends as `fit` would. In between, a provisional intake checks each batch as it arrives.
"""

from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_regressor

from srelm._data.rows import SAMPLE_SIZE
from srelm._data.task import Task
from srelm._encoding.columns import CellError, Column, Undecided
from srelm._encoding.frames import is_frame
from srelm._encoding.intake import Intake, TableIntake
from srelm._encoding.kept_frame import Cells
from srelm._encoding.learning import refuse_new_categories
from srelm._estimators.features import (
    check_features,
    check_names,
    is_table,
    learn_intake,
    name_columns,
    naming_features,
    own_feature_names,
)
from srelm._estimators.parameters import (
    check_settings,
    check_unchanged,
    read_runtime,
    read_settings,
    with_inputs,
)
from srelm._estimators.state import FirstRows, State
from srelm._estimators.targets import known_rows, make_rows, read_targets, with_class_weights
from srelm._fit.settings import Settings
from srelm._fit.streams import Buffering
from srelm._notices import listening


def with_batch(
    estimator: BaseEstimator,
    state: State | None,
    X: Any,
    y: Any,
    weights: Any = None,
    classes: Any = None,
) -> State:
    if not is_table(estimator, X) or (state and not state.first_rows):
        state = state and replace(settled(estimator, state), first_rows=None)
        intake = state.intake if state else learn_intake(estimator, [X])
        if state and isinstance(intake, TableIntake) and is_frame(X):
            refuse_new_categories(intake, X)
        return _added(estimator, state, intake, X, y, weights, classes)

    task, checked = read_targets(y, is_regressor(estimator))
    weights = make_rows(task, X, checked, weights).weights
    first_rows = FirstRows(Cells.of(X), np.array(checked[:, 0] if task.flat else checked), weights)
    if state and state.first_rows:
        assert isinstance(state.intake, TableIntake)
        check_names(estimator, X, state.intake)
        state.task.merge(task)  # This refuses a change of form.
        first_rows = state.first_rows.followed_by(first_rows)
        if len(first_rows.y) <= min(SAMPLE_SIZE, 2 * first_rows.n_learnt):
            with suppress(CellError), listening(lambda _: None):  # Else a new intake may read it.
                grown = _added(estimator, state, state.intake, X, y, weights, classes)
                return replace(grown, first_rows=first_rows)
    if len(first_rows.y) > SAMPLE_SIZE:
        return replace(_begun(estimator, state, first_rows, classes), first_rows=None)
    with listening(lambda _: None):
        return _begun(estimator, state, first_rows, classes, is_provisional=True)


def settled(estimator: BaseEstimator, state: State) -> State:
    """The state with an intake that all its rows have shaped."""
    if state.first_rows is None or state.solved:
        return state
    return _begun(estimator, state, state.first_rows, None)


def without_batch(estimator: BaseEstimator, state: State, X: Any, y: Any, weights: Any) -> State:
    state = settled(estimator, state)
    check_unchanged(estimator, state.updatable, state.task)
    rows = known_rows(state.task, "y", check_features(estimator, X, state.intake), y, weights)
    learner, first_rows = state.updatable.remove(rows, read_runtime(estimator)), state.first_rows
    first_rows = first_rows and first_rows.take(learner.pending[0].positions)
    return replace(state, learner=learner, solved=None, first_rows=first_rows)


def _begun(
    estimator: BaseEstimator,
    state: State | None,
    rows: FirstRows,
    classes: Any,
    is_provisional: bool = False,
) -> State:
    """Begin again from these rows, with the seed and the classes of any earlier state."""
    is_quantity = is_regressor(estimator)
    task = read_targets(rows.y, is_quantity)[0]
    task = state.task.merge(task) if state else task
    try:
        intake = learn_intake(
            estimator, [rows.cells], [rows.y], is_quantity=is_quantity, is_whole=False
        )
    except Undecided:
        if not is_provisional:
            raise
        names = tuple(map(str, rows.cells.columns))
        intake = TableIntake(
            tuple(Column(name, "text", None, ("",)) for name in names), layout=names
        )
    name_columns(estimator, intake)
    if state:
        check_unchanged(estimator, state.updatable, state.task)
    settings = state.updatable.settings if state else read_settings(estimator)
    empty = _empty(estimator, settings, task, intake)
    begun = _added(estimator, empty, intake, rows.cells, rows.y, rows.weights, classes)
    return replace(begun, first_rows=replace(rows, n_learnt=len(rows.y)))


def _empty(
    estimator: BaseEstimator, settings: Settings, task: Task, intake: Intake | None
) -> State:
    check_settings(estimator, settings, task, intake)
    names = own_feature_names(estimator, intake)
    settings = with_inputs(estimator, settings, names, intake)
    learner = Buffering(settings, with_class_weights(estimator, task, is_complete=False))
    return State(task, names, settings.image_shape, learner, None, intake)


def _added(
    estimator: BaseEstimator,
    state: State | None,
    intake: Intake | None,
    X: Any,
    y: Any,
    weights: Any,
    classes: Any,
) -> State:
    X = check_features(estimator, X, intake, reset=state is None)
    task, y = read_targets(y, is_regressor(estimator))
    if classes is not None and task.has_classes:
        task = read_targets(np.asarray(classes), False)[0].merge(task)
    state = state or _empty(estimator, read_settings(estimator), task, intake)
    learner, task = state.updatable, state.task.merge(task)
    check_unchanged(estimator, learner, state.task)
    if task is not state.task:
        places = task.indices(np.asarray(state.task.classes))
        learner = learner.with_classes(
            places, with_class_weights(estimator, task, is_complete=False)
        )
    with naming_features(estimator, intake):
        learner = learner.add(make_rows(task, X, y, weights), read_runtime(estimator))
    return replace(state, task=task, learner=learner, solved=None)
