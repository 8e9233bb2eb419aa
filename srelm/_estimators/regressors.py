"""The two regressors."""

from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from sklearn.base import MultiOutputMixin, RegressorMixin
from sklearn.metrics import r2_score

from srelm._estimators.base import BaseELM, Pruned
from srelm._estimators.public import public
from srelm._model.intervals import DEFAULT_COVERAGE
from srelm._serving.predictor import Predictor
from srelm._typing import Array


class BaseRegressor(MultiOutputMixin, RegressorMixin, BaseELM):
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Learn one more batch, of any size. The solve waits until a prediction needs it.

        A stream that begins here makes every choice afresh at each solve. After `fit`, the nodes
        and alpha stay, and the readout is updated.
        """
        return self._partial_fit(X, y, sample_weight)

    def predict_interval(self, X: Any, coverage: float = DEFAULT_COVERAGE) -> Array:
        """The lower and upper end of each row's band, as `Predictor.predict_interval` gives."""
        return self._serve(partial(Predictor.predict_interval, coverage=coverage), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """R^2, averaged over the outputs. X and y may be Dask collections."""
        y, predicted, weights = self._scorable(X, y, sample_weight)
        return r2_score(y, predicted, sample_weight=weights)


@public
class RELMRegressor(BaseRegressor):
    """Regression on one output or several, by random hidden nodes under a ridge readout.

    Parameters
    ----------
    {layer}
    {readout}

    Attributes
    ----------
    {attributes}
    """


@public
@dataclass(eq=False, repr=False)
class SRELMRegressor(Pruned, BaseRegressor):
    """Regression on one output or several, by the nodes of a random pool that matter.

    Parameters
    ----------
    {layer}
    {readout}
    {pruning}

    Attributes
    ----------
    {attributes}
    {ranked_attributes}
    """
