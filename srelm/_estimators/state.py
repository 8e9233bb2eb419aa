"""All that a fitted estimator knows, as one value that is replaced whole or not at all."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from srelm._encoding.intake import Intake, TableIntake
from srelm._estimators.features import Targets
from srelm._fit.report import Fit
from srelm._fit.updates.learner import Learner
from srelm._model.heads import head_from_record
from srelm._model.model import Model
from srelm._serving.predictor import Predictor
from srelm._typing import Array


@dataclass(eq=False)
class State:
    targets: Targets
    feature_names: tuple[str, ...] | None
    image_shape: tuple[int, ...] | None
    learner: Learner | None  # None if there are no statistics to update
    solved: Fit | None = None  # None until a prediction needs it
    intake: Intake | None = None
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
            head_from_record(
                {
                    "task": targets.kind,
                    "classes": self.classes,
                    "flat": targets.flat,
                    "sharpness": fit.calibration and fit.calibration.sharpness,
                    "acceptance": fit.calibration
                    and fit.calibration.acceptance
                    and fit.calibration.acceptance.to_record(),
                }
            ),
            self.feature_names,
            self.intake,
            image_shape=self.image_shape,
            ranges=fit.ranges,
        )

    @cached_property
    def frame_intake(self) -> TableIntake | None:
        """The intake, if it was learnt from a frame: then the user's columns are not features."""
        intake = self.intake
        return intake if isinstance(intake, TableIntake) and intake.frame_columns else None

    @cached_property
    def row_shapes(self) -> tuple[tuple[int, ...], ...]:
        """The shapes that one row may have."""
        return self.model.kind.row_shapes(self.model.network.n_features)

    def predictor(self, n_jobs: int | None) -> Predictor:
        if n_jobs not in self._predictors:
            self._predictors[n_jobs] = Predictor(self.model, n_jobs)
        return self._predictors[n_jobs]
