"""An estimator to a model's record and back, for files and for pickles alike."""

from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator

from srelm._compute.runtime import Runtime
from srelm._compute.threads import count_threads
from srelm._data.task import TASKS
from srelm._encoding.intake import Intake, intake_from_record
from srelm._encoding.kept_frame import Cells
from srelm._estimators.features import name_columns
from srelm._estimators.schema import (
    BACKGROUND,
    BUDGET,
    CALIBRATION,
    INTERVALS,
    LAYER,
    LEARNER,
    RANGES,
    REPORT,
    TUPLE,
)
from srelm._estimators.state import FirstRows, State
from srelm._estimators.transformer import HiddenLayer
from srelm._fit.report import Fit
from srelm._fit.updates.learner import Learner
from srelm._fit.updates.readout_only import ReadoutOnly
from srelm._format.old_pickles import estimator_record
from srelm._format.upgrade import VERSION, upgrade
from srelm._model.model import Model
from srelm._network import Network
from srelm._typing import Record

_OF_A_FIT = {"ranges": RANGES, "budget": BUDGET, "background": BACKGROUND, "intervals": INTERVALS}


def model_to_save(
    estimator: BaseEstimator, state: State, learner: Learner | None, intake: Intake | None
) -> Model:
    params = estimator.get_params(deep=False)
    if isinstance(params["random_state"], np.random.RandomState):
        params["random_state"] = None
    if np.ndim(params["alpha"]) and not isinstance(params["alpha"], list | tuple | range):
        params["alpha"] = np.asarray(params["alpha"])
    public = next(cls for cls in type(estimator).__mro__ if cls.__module__ == "srelm")
    training = {
        "estimator": public.__name__,
        "params": {name: _write_parameter(value) for name, value in params.items()},
        **_write_training(state.fit, learner),
    }
    return _to_share(replace(state.model, intake=intake or state.intake), training, learner)


def restore(cls: type[BaseEstimator], model: Model) -> BaseEstimator:
    """The estimator whose `model_to_save` this was."""
    params = {name: _read_parameter(value) for name, value in model.training["params"].items()}
    estimator = cls(**{name: params[name] for name in cls().get_params() if name in params})
    estimator.n_features_in_ = model.network.n_features
    if model.feature_names:
        estimator.feature_names_in_ = np.array(model.feature_names, dtype=object)
    name_columns(estimator, model.intake)
    parts = {key: codec.write(getattr(model, key)) for key, codec in _OF_A_FIT.items()}
    record = vars(model) | model.head.to_record() | parts
    estimator._state = _read_state(record, model.network, model.intake)
    return estimator


def to_pickle(attributes: dict[str, Any]) -> dict[str, Any]:
    """An estimator's attributes, with its state as a record. Pickle itself keeps the parameters."""
    if (state := attributes.get("_state")) is None:
        return attributes
    if state.learner and attributes["keep_statistics"] is not True:
        runtime = Runtime(count_threads(attributes["n_jobs"]))
        learner, fit = state.learner.without_rows(state.solved, runtime)
        state = replace(state, learner=learner, solved=fit, first_rows=None)
    training = _write_training(state.solved, state.learner)
    if state.solved:
        record = _to_share(state.model, training, state.learner).to_record()
    else:  # An update is not solved just to be pickled.
        record = {
            "network": None,
            **state.head.to_record(),
            "feature_names": TUPLE.write(state.feature_names),
            "intake": state.intake and state.intake.to_record(),
            "training": training,
            "image_shape": TUPLE.write(state.image_shape),
            **dict.fromkeys(_OF_A_FIT),
        }
    saved = {"version": VERSION, "model": record}
    if rows := state.first_rows:
        saved["first_rows"] = [rows.cells.columns, rows.cells.declared, rows.y, rows.weights]
    return attributes | {"_state": saved}


def from_pickle(attributes: dict[str, Any]) -> dict[str, Any]:
    if (saved := attributes.get("_state")) is None:
        return attributes
    saved = saved if isinstance(saved, dict) else {"version": 1, "model": estimator_record(saved)}
    record = upgrade(saved["model"], saved["version"])
    network = record["network"] and Network.from_record(record["network"])
    intake = record["intake"] and intake_from_record(record["intake"])
    state = _read_state(record, network, intake)
    if rows := saved.get("first_rows"):
        state.first_rows = FirstRows(Cells(*rows[:2]), *rows[2:])
    return attributes | {"_state": state}


def _to_share(model: Model, training: Record, learner: Learner | None) -> Model:
    """The model without the categories that no node reads, unless updates may choose others."""
    is_final = learner is None or isinstance(learner, ReadoutOnly)
    return replace(model.without_unread_names() if is_final else model, training=training)


def _write_training(fit: Fit | None, learner: Learner | None) -> Record:
    return {
        "report": REPORT.write(fit and fit.report),
        "calibration": CALIBRATION.write(fit and fit.calibration),
        "updates": LEARNER.write(learner),
    }


def _read_state(model: Record, network: Network | None, intake: Intake | None) -> State:
    training, fit = model["training"], None
    learner = LEARNER.read(training["updates"])
    if network:
        parts = {key: codec.read(model[key]) for key, codec in _OF_A_FIT.items()}
        calibration = CALIBRATION.read(training["calibration"])
        fit = Fit(network, calibration, REPORT.read(training["report"]), **parts)
    kind, n_columns = TASKS[model["task"]], network.n_outputs if network else learner.task.n_columns
    classes = np.unique(model["classes"]) if kind.has_classes else np.arange(n_columns)
    task = kind(len(classes), classes if kind.has_signs else None, model["flat"])
    names, shape = TUPLE.read(model["feature_names"]), TUPLE.read(model["image_shape"])
    if learner and learner.settings.budget:  # Its later fits will measure these again.
        settings = replace(learner.settings, feature_names=names, intake=intake)
        learner = replace(
            learner, settings=settings, task=replace(learner.task, classes=task.classes)
        )
    return State(task, names, shape, learner, fit, intake)


def _write_parameter(value: Any) -> Any:
    """The value as JSON and numeric arrays. Anything else is a dict that says what it "is"."""
    if hasattr(value, "layer_"):
        intake = value.intake_ and value.intake_.withholding(value.layer_.reads).to_record()
        return {"is": "hidden layer", "layer": LAYER.write(value.layer_), "intake": intake}
    if isinstance(value, dict):
        return {"is": "dict", "items": [_write_parameter(list(item)) for item in value.items()]}
    if isinstance(value, tuple | range):
        return {"is": "tuple", "items": _write_parameter(list(value))}
    return list(map(_write_parameter, value)) if isinstance(value, list) else value


def _read_parameter(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_read_parameter, value))
    if not isinstance(value, dict):
        return value
    if value["is"] == "hidden layer":
        intake = (record := value.get("intake")) and intake_from_record(record)
        return HiddenLayer._holding(LAYER.read(value["layer"]), None, intake)
    return {"dict": dict, "tuple": tuple}[value["is"]](_read_parameter(value["items"]))
