"""Open a model file as the estimator that saved it."""

from os import PathLike
from typing import Any

from srelm._estimators.classifiers import RELMClassifier, SRELMClassifier
from srelm._estimators.persistence import restore
from srelm._estimators.regressors import RELMRegressor, SRELMRegressor
from srelm._format.file import read_model

ESTIMATORS = {
    cls.__name__: cls for cls in (RELMClassifier, SRELMClassifier, RELMRegressor, SRELMRegressor)
}


def load(path: str | PathLike[str]) -> Any:
    """Read a file written by an estimator's `save` or by `srelm train`.

    Returns
    -------
    estimator
        Fitted, and of the class that was saved. To predict only, `Predictor.load` starts sooner.
    """
    model = read_model(path)
    if model.field_judge:  # An estimator would lose the judge.
        raise ValueError(f"{path} is a reader of fields. Open it with Predictor.load.")
    try:
        return restore(ESTIMATORS[model.training["estimator"]], model)
    except (AttributeError, LookupError, TypeError, ValueError) as error:
        raise ValueError(
            f"{path} holds a network, but its record of the estimator is damaged ({error!r}). "
            "Predictor.load can still run it."
        ) from error
