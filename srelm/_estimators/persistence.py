"""An estimator's own part of a model file: its parameters, its report and its statistics."""

from dataclasses import fields, replace
from os import PathLike
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from srelm._estimators.state import State
from srelm._estimators.transformer import HiddenLayer
from srelm._estimators.validation import Targets, read_runtime
from srelm._method.calibration import Calibration
from srelm._method.fit import Fit, Report
from srelm._method.learner import Learner
from srelm._method.plan import Plan, Pool
from srelm._method.search import Scores
from srelm._method.settings import Settings
from srelm._model.file import write_model
from srelm._model.model import Model
from srelm._model.network import Convolution, Layer, Network, Scaling
from srelm._statistics.rows import Rows
from srelm._statistics.sums import Statistics, Units
from srelm._statistics.task import Task

# These names, and those of the records' fields, are part of the file format.
RECORDS: dict[str, Any] = {
    "calibration": Calibration,
    "convolution": Convolution,
    "fit": Fit,
    "layer": Layer,
    "learner": Learner,
    "network": Network,
    "plan": Plan,
    "pool": Pool,
    "report": Report,
    "rows": Rows,
    "scaling": Scaling,
    "scores": Scores,
    "settings": Settings,
    "statistics": Statistics,
    "task": Task,
    "units": Units,
}
_TAGS = {record: tag for tag, record in RECORDS.items()}


def save(
    estimator: BaseEstimator,
    state: State,
    path: str | PathLike[str],
    learner: Learner | None,
    intake: Any,
) -> None:
    params = estimator.get_params(deep=False)
    if isinstance(params["random_state"], np.random.RandomState):
        params["random_state"] = None
    if np.ndim(params["alpha"]) and not isinstance(params["alpha"], list | tuple | range):
        params["alpha"] = np.asarray(params["alpha"])
    public = next(cls for cls in type(estimator).__mro__ if cls.__module__.startswith("srelm."))
    training = {
        **state.model.training,
        "estimator": public.__name__,
        "params": {name: _pack(value) for name, value in params.items()},
        "calibration": _pack(state.fit.calibration),
        "report": _pack(state.fit.report),
        "learner": _pack(learner and learner.compacted()),
    }
    write_model(replace(state.model, intake=intake or state.intake, training=training), path)


def restore(cls: type[BaseEstimator], model: Model) -> BaseEstimator:
    """The estimator that `save` wrote as this model."""
    training = model.training
    params = {name: _unpack(value) for name, value in training["params"].items()}
    estimator = cls(**{name: params[name] for name in cls().get_params() if name in params})
    estimator.n_features_in_ = model.network.layer.n_features
    if model.feature_names:
        estimator.feature_names_in_ = np.array(model.feature_names, dtype=object)

    n_columns, classes = len(model.network.intercept), None
    if model.task == "multilabel":
        classes = np.arange(n_columns)
    elif model.classes is not None:
        classes = np.unique(model.classes)
        n_columns = len(classes)
    estimator._state = State(
        Targets(model.task, n_columns, classes, model.flat),
        model.feature_names,
        model.image_shape,
        read_runtime(estimator),
        _unpack(training["learner"]),
        Fit(model.network, _unpack(training["calibration"]), _unpack(training["report"])),
        model.intake,
    )
    return estimator


def _pack(value: Any) -> Any:
    """The value as JSON and numeric arrays. Anything else is a dict that says what it "is"."""
    if type(value) in _TAGS:
        packed = {field.name: _pack(getattr(value, field.name)) for field in fields(value)}
        return {"is": _TAGS[type(value)], **packed}
    if hasattr(value, "layer_"):
        return {"is": "hidden layer", "layer": _pack(value.layer_)}
    if sparse.issparse(value):
        parts = [value.data, value.indices, value.indptr]
        return {"is": "sparse", "parts": parts, "shape": list(value.shape)}
    if isinstance(value, dict):
        return {"is": "dict", "items": [[_pack(part) for part in item] for item in value.items()]}
    if isinstance(value, tuple | range):
        return {"is": "tuple", "items": [_pack(item) for item in value]}
    return [_pack(item) for item in value] if isinstance(value, list) else value


def _unpack(value: Any) -> Any:
    if isinstance(value, list):
        return [_unpack(item) for item in value]
    if not isinstance(value, dict):
        return value
    parts = {name: _unpack(part) for name, part in value.items() if name != "is"}
    match value["is"]:
        case "hidden layer":
            return HiddenLayer._holding(parts["layer"])
        case "sparse":
            matrix = sparse.csr_array(tuple(parts["parts"]), shape=tuple(parts["shape"]))
            matrix.check_format()
            return matrix
        case "dict":
            return dict(parts["items"])
        case "tuple":
            return tuple(parts["items"])
    return RECORDS[value["is"]](**parts)
