"""All that a fitted estimator knows, as one value that is replaced whole or not at all."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from srelm._estimators.validation import Targets
from srelm._method.report import Fit
from srelm._method.updates import Learner
from srelm._model.encoders import Encoder, TableEncoder
from srelm._model.model import Model
from srelm._serving.predictor import Predictor
from srelm._serving.rows import row_shapes
from srelm._typing import Array


@dataclass(eq=False)
class State:
    targets: Targets
    feature_names: tuple[str, ...] | None
    image_shape: tuple[int, ...] | None
    learner: Learner | None  # None if there are no statistics to update
    solved: Fit | None = None  # None until a prediction needs it
    encoder: Encoder | None = None
    _predictors: dict[int | None, Predictor] = field(default_factory=dict, init=False)

    @property
    def fit(self) -> Fit:
        assert self.solved
        return self.solved

    @property
    def classes(self) -> Array | None:
        """Those of the model. A stream's only class stands on both sides of its one output."""
        classes = self.targets.classes if self.targets.kind == "classification" else None
        return np.repeat(classes, 2) if classes is not None and len(classes) == 1 else classes

    @cached_property
    def model(self) -> Model:
        """What serving needs, without the record of training."""
        fit, targets = self.fit, self.targets
        return Model(
            fit.network,
            targets.kind,
            self.classes,
            fit.calibration.sharpness if fit.calibration else None,
            targets.flat,
            self.feature_names,
            self.encoder,
            image_shape=self.image_shape,
            ranges=fit.ranges,
            acceptance=fit.calibration.acceptance if fit.calibration else None,
        )

    @cached_property
    def frame_encoder(self) -> TableEncoder | None:
        """The encoder, if it was learnt from a frame: then the user's columns are not features."""
        encoder = self.encoder
        return encoder if isinstance(encoder, TableEncoder) and encoder.frame_columns else None

    @cached_property
    def row_shapes(self) -> tuple[tuple[int, ...], ...]:
        """The shapes that one row may have."""
        return row_shapes(self.model.network.n_features, self.image_shape)

    def predictor(self, n_jobs: int | None) -> Predictor:
        if n_jobs not in self._predictors:
            self._predictors[n_jobs] = Predictor(self.model, n_jobs)
        return self._predictors[n_jobs]
