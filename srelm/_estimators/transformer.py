"""The hidden layer on its own."""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from srelm._compute.blas_threads import serial_blas
from srelm._data.sources import InMemory
from srelm._encoding.intake import Intake, intake_from_record
from srelm._estimators.features import check_features, learn_intake, name_columns, naming_features
from srelm._estimators.parameters import read_runtime, read_settings, transaction
from srelm._estimators.public import public
from srelm._estimators.targets import make_rows, read_targets
from srelm._fit.pool import draw_pool
from srelm._format.old_pickles import plain
from srelm._format.upgrade import VERSION, upgrade_intake, upgrade_layer
from srelm._network import Layer
from srelm._statistics.hidden import hidden_outputs
from srelm._typing import Array


@public
@dataclass(eq=False, repr=False)
class HiddenLayer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """Random hidden nodes as a transformer, for a readout of your own.

    A fitted one can also be an estimator's `hidden`, so that several fits share their nodes.

    Parameters
    ----------
    {layer}

    Attributes
    ----------
    n_hidden_ : int
    """

    n_hidden: int | str = "auto"
    _: KW_ONLY
    hidden: str = "auto"
    activation: str = "auto"
    image_shape: tuple[int, ...] | None = None
    signal_shape: tuple[int, int] | None = None
    scale: bool = True
    n_jobs: int | None = None
    random_state: Any = None

    # Whether the rows that the nodes were drawn from would score too well on them. Only `fit` can
    # tell that they would not.
    _knows_rows = True

    @classmethod
    def _holding(
        cls, layer: Layer, feature_names: tuple[str, ...] | None, intake: Intake | None
    ) -> Self:
        self = cls(layer.n_nodes)
        self.layer_, self.n_features_in_ = layer, layer.n_features
        self.intake_ = intake
        if feature_names:
            self.feature_names_in_ = np.array(feature_names, dtype=object)
        name_columns(self, intake)
        return self

    @property
    def n_hidden_(self) -> int:
        check_is_fitted(self)
        return self.layer_.n_nodes

    _n_features_out = n_hidden_

    def fit(self, X: Any, y: Any = None) -> Self:
        """Draw the nodes. With y, trials choose scaling, activation and width; "pairs" needs it."""
        with transaction(self):
            settings, is_quantity = read_settings(self), y is not None and _are_quantities(y)
            intake = learn_intake(self, [X], None if y is None else [y], is_quantity=is_quantity)
            X = check_features(self, X, intake, reset=True)
            if y is None:
                settings, y = replace(settings, supervised=False), np.zeros(X.shape[0])
            task, y = read_targets(y, is_quantity)
            source = InMemory(make_rows(task, X, y), can_reread=False)
            with serial_blas(), naming_features(self, intake):
                pool = draw_pool(settings, task, source, read_runtime(self))
            assert pool.draw
            self.layer_, recipe = pool.layer, pool.draw.recipe
            self._knows_rows = recipe.family.knows_its_rows(recipe)
            self.intake_: Intake | None = intake
        return self

    def transform(self, X: Any) -> Array:
        """The nodes' outputs, of shape (n_samples, n_hidden_): float32 if X is, else float64."""
        check_is_fitted(self)
        X = check_features(self, X, self.intake_)
        precision = "float32" if X.dtype == np.float32 else "float64"
        return hidden_outputs(self.layer_, X, precision, read_runtime(self).n_threads)

    def __getstate__(self) -> dict[str, Any]:
        attributes = dict(super().__getstate__())
        if "layer_" in attributes:
            attributes["layer_"] = {"version": VERSION, "layer": self.layer_.to_record()}
            intake = self.intake_ and self.intake_.withholding(self.layer_.reads)
            attributes["intake_"] = intake and intake.to_record()
        return attributes

    def __setstate__(self, attributes: dict[str, Any]) -> None:
        if (saved := attributes.get("layer_")) is not None:
            saved = saved if isinstance(saved, dict) else {"version": 1, "layer": plain(saved)}
            layer = Layer.from_record(upgrade_layer(saved["layer"], saved["version"]))
            attributes = dict(attributes)
            record = attributes.pop("intake_" if saved["version"] > 2 else "encoder_", None)
            intake = record and intake_from_record(upgrade_intake(record, saved["version"]))
            attributes = attributes | {"layer_": layer, "intake_": intake}
        super().__setstate__(attributes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _are_quantities(y: Any) -> bool:
    """Whether y is best taken for a regression's. A wrong guess only makes the trials blunter."""
    y = np.asarray(y)
    if y.dtype.kind not in "iuf":
        return y.ndim > 1
    return y.ndim > 1 or bool(np.any(y != y.round())) or len(np.unique(y)) > 100
