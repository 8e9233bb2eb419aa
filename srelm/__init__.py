"""Sensitivity-regularized extreme learning machines."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from srelm._format.old_pickles import stand_in_for_lost_modules

if TYPE_CHECKING:
    from srelm._estimators.classifiers import RELMClassifier, SRELMClassifier
    from srelm._estimators.loading import load
    from srelm._estimators.regressors import RELMRegressor, SRELMRegressor
    from srelm._estimators.transformer import HiddenLayer
    from srelm._serving.predictor import Predictor

__all__ = [
    "HiddenLayer",
    "Predictor",
    "RELMClassifier",
    "RELMRegressor",
    "SRELMClassifier",
    "SRELMRegressor",
    "load",
]

# Names are imported on first use, so that serving never waits for scikit-learn to load.
_HOMES = {
    "HiddenLayer": "_estimators.transformer",
    "Predictor": "_serving.predictor",
    "RELMClassifier": "_estimators.classifiers",
    "RELMRegressor": "_estimators.regressors",
    "SRELMClassifier": "_estimators.classifiers",
    "SRELMRegressor": "_estimators.regressors",
    "load": "_estimators.loading",
}

stand_in_for_lost_modules()


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return import_module("importlib.metadata").version("srelm")
    if name not in _HOMES:
        raise AttributeError(f"module 'srelm' has no attribute {name!r}")
    return getattr(import_module(f"srelm.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return [*__all__, "__version__"]
