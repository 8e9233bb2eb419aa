"""Read an estimator's parameters."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from srelm._compute.runtime import Runtime
from srelm._compute.threads import count_threads
from srelm._data.task import Task
from srelm._encoding.intake import Intake
from srelm._estimators.targets import with_class_weights
from srelm._fit.plan import choose_family
from srelm._fit.settings import Settings
from srelm._fit.updates.learner import Learner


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
    params, knows_rows = estimator.get_params(deep=False), False
    if hasattr(params["hidden"], "fit"):
        if not hasattr(params["hidden"], "layer_"):
            raise ValueError(
                "A layer given as hidden must be a fitted HiddenLayer. To keep it fitted through "
                "cross-validation, wrap it in sklearn.frozen.FrozenEstimator."
            )
        params["hidden"], knows_rows = params["hidden"].layer_, params["hidden"]._knows_rows
    if seed is None:
        seed = int(check_random_state(estimator.random_state).randint(2**31 - 1))
    return replace(Settings.parse(params, seed), layer_knows_rows=knows_rows)


def with_inputs(
    estimator: BaseEstimator,
    settings: Settings,
    names: tuple[str, ...] | None,
    intake: Intake | None,
) -> Settings:
    """With what is known of the rows beyond their values.

    `srelm train` encodes and reorders a file's rows itself, so it tells the estimator of those.
    """
    settings = replace(settings, feature_names=names, intake=intake)
    return replace(settings, **getattr(estimator, "_known_of_rows", {}))


def check_settings(
    estimator: BaseEstimator, settings: Settings, task: Task, intake: Intake | None
) -> None:
    """Refuse settings that do not suit the data, before any work is done."""
    choose_family(settings, task, intake.n_features if intake else estimator.n_features_in_)


def check_unchanged(estimator: BaseEstimator, learner: Learner, task: Task) -> None:
    """Refuse an update under parameters other than those that its statistics were made with."""
    now, then = vars(read_settings(estimator, learner.settings.seed)), vars(learner.settings)
    of_data = "layer", "layer_knows_rows", "feature_names", "intake", "is_shuffled_series"
    changed = any(now[name] != then[name] for name in now if name not in of_data)
    if not learner.settings.balanced:
        weights = with_class_weights(estimator, task, is_complete=False).class_weights
        changed |= not np.array_equal(np.asarray(weights), np.asarray(learner.task.class_weights))
    if changed:
        raise ValueError(
            "The parameters have changed since the model was begun. Set them back, or call fit."
        )


def read_runtime(estimator: BaseEstimator) -> Runtime:
    return Runtime(count_threads(estimator.n_jobs), bool(getattr(estimator, "verbose", 0)))
