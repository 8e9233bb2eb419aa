"""All that a fitted estimator knows, as one value that is replaced whole or not at all."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import numpy as np

from srelm._data.task import Task
from srelm._encoding.intake import Intake, TableIntake
from srelm._encoding.kept_frame import Cells
from srelm._fit.calibration import Calibration
from srelm._fit.report import Fit
from srelm._fit.updates.learner import Learner
from srelm._model.heads import Head
from srelm._model.model import Model
from srelm._serving.predictor import Predictor
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class FirstRows:
    """The start of a stream of frames, as it was given."""

    cells: Cells
    y: Array
    weights: Array
    n_learnt: int = 0  # how many of them the state's intake was learnt from

    def followed_by(self, more: Self) -> Self:
        y = np.concatenate([self.y, more.y.reshape(-1, *self.y.shape[1:])])
        cells, weights = self.cells.followed_by(more.cells), np.r_[self.weights, more.weights]
        return replace(self, cells=cells, y=y, weights=weights)

    def take(self, rows: Array) -> Self:
        return type(self)(self.cells.take(rows), self.y[rows], self.weights[rows])


@dataclass(eq=False)
class State:
    task: Task  # as y gave it. The learner's also has what the fit settled.
    feature_names: tuple[str, ...] | None
    image_shape: tuple[int, ...] | None
    learner: Learner | None  # None if there are no statistics to update
    solved: Fit | None = None  # None until a prediction needs it
    intake: Intake | None = None
    first_rows: FirstRows | None = None  # while the intake may yet change
    _predictors: dict[int | None, Predictor] = field(default_factory=dict, init=False)

    @property
    def fit(self) -> Fit:
        assert self.solved
        return self.solved

    @property
    def updatable(self) -> Learner:
        if self.learner is None:
            raise ValueError(
                "This model has no statistics to update. Fit it with keep_statistics=True, "
                "and save it with statistics=True."
            )
        return self.learner

    @property
    def head(self) -> Head:
        """Until the fit is solved, its probabilities are not calibrated."""
        found = self.solved and self.solved.calibration
        calibration = found or Calibration.neutral(self.task.n_outputs)
        return self.task.head(calibration.sharpness, calibration.acceptance)

    @cached_property
    def model(self) -> Model:
        """What serving needs, without the record of training."""
        fit, inputs = self.fit, (self.feature_names, self.intake)
        model = Model(fit.network, self.head, *inputs, {}, self.image_shape, fit.ranges)
        return replace(model, budget=fit.budget, background=fit.background, intervals=fit.intervals)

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
