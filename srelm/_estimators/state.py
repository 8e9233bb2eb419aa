"""All that a fitted estimator knows, as one value that is replaced whole or not at all."""

from dataclasses import dataclass, field
from functools import cached_property

from srelm._data.task import Task
from srelm._encoding.intake import Intake, TableIntake
from srelm._fit.calibration import Calibration
from srelm._fit.report import Fit
from srelm._fit.updates.learner import Learner
from srelm._model.heads import Head
from srelm._model.model import Model
from srelm._serving.predictor import Predictor


@dataclass(eq=False)
class State:
    task: Task  # as y gave it. The learner's also has what the fit settled.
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
    def head(self) -> Head:
        """Until the fit is solved, its probabilities are not calibrated."""
        found = self.solved and self.solved.calibration
        calibration = found or Calibration.neutral(self.task.n_outputs)
        return self.task.head(calibration.sharpness, calibration.acceptance)

    @cached_property
    def model(self) -> Model:
        """What serving needs, without the record of training."""
        inputs = self.feature_names, self.intake
        return Model(self.fit.network, self.head, *inputs, {}, self.image_shape, self.fit.ranges)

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
