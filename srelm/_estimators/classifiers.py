"""The two classifiers."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.metrics import accuracy_score
from sklearn.utils import Tags

from srelm._estimators import distributed
from srelm._estimators.base import BaseELM, Pruned
from srelm._estimators.public import public
from srelm._model.acceptance import DEFAULT_MAX_ERROR
from srelm._model.heads import Classification
from srelm._serving.predictor import Predictor
from srelm._typing import Array


@dataclass(eq=False, repr=False, kw_only=True)
class BaseClassifier(ClassifierMixin, BaseELM):
    class_weight: dict[Any, float] | list[dict[int, float]] | str | None = None
    loss: str = "auto"
    early_exit: bool | str = "auto"
    augment: str | None = None

    @classmethod
    def from_paper(cls, n_hidden: int = 2800, alpha: Any = 2.0**7, **params: Any) -> Self:
        """The algorithm of Zhang and Li, by default at their setting for SRELM on MNIST.

        Fit it on pixels / 255, with `X_val` and `y_val`. `params` override the recipe.
        """
        recipe = {
            "hidden": "uniform",
            "activation": "sigmoid",
            "scoring": "accuracy",
            "scale": False,
            "fit_intercept": False,
        }
        pruning = {"ranking": "sensitivity", "tol": 0} if issubclass(cls, Pruned) else {}
        return cls(n_hidden, alpha=alpha, **{**recipe, **pruning, **params})

    @property
    def classes_(self) -> Array:
        return np.asarray(self._checked_state().task.classes)

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn one more batch, of any size. The solve waits until a prediction needs it.

        A stream that begins here makes every choice afresh at each solve. After `fit`, the nodes
        and alpha stay, and the readout is updated.

        Parameters
        ----------
        X, y, sample_weight
            As for `fit`.
        classes : array, optional
            Classes to know of already. Others may still appear in any batch.
        """
        return self._partial_fit(X, y, sample_weight, classes)

    def decision_function(self, X: Any) -> Array:
        """Outputs trained towards +1 and -1: a vector for two classes, or else a column each."""
        return self._serve(Predictor.decision_function, X)

    def predict_proba(self, X: Any) -> Array:
        """Probabilities of shape (n_samples, n_classes), calibrated on held-out rows."""
        probabilities = self._serve(Predictor.predict_proba, X)
        only_class = len(self.classes_) == 1
        return np.ones_like(probabilities[:, :1]) if only_class else probabilities

    def classify(self, X: Any, max_error: float | None = DEFAULT_MAX_ERROR) -> Classification:
        """Labels, the confidence in each, and whether it is accepted: see `Predictor.classify`."""
        if distributed.is_lazy(X):
            raise TypeError("classify takes rows in memory. Apply it to each block of X.")
        return self._serve(lambda predictor, rows: predictor.classify(rows, max_error), X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The share of rows that are predicted rightly. X and y may be Dask collections."""
        y, predicted, weights = self._scorable(X, y, sample_weight)
        return accuracy_score(y, predicted, sample_weight=weights)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags


@public
class RELMClassifier(BaseClassifier):
    """A regularized extreme learning machine: random hidden nodes under a ridge readout.

    Parameters
    ----------
    {layer}
    {readout}
    {classifier}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    {attributes}
    """


@public
@dataclass(eq=False, repr=False)
class SRELMClassifier(Pruned, BaseClassifier):
    """An extreme learning machine that ranks its pool of nodes, and keeps those that matter.

    Parameters
    ----------
    {layer}
    {readout}
    {pruning}
    {classifier}

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
    {attributes}
    {ranked_attributes}
    """
