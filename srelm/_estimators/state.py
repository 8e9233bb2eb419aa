"""All that a fitted estimator knows, as one value that is replaced whole or not at all."""

from dataclasses import asdict, dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from srelm._estimators.validation import Targets
from srelm._method.fit import Fit
from srelm._method.learner import Learner
from srelm._model.model import Model
from srelm._runtime import Runtime
from srelm._serving.predictor import Predictor


@dataclass(eq=False)
class State:
    targets: Targets
    feature_names: tuple[str, ...] | None
    image_shape: tuple[int, ...] | None
    runtime: Runtime
    learner: Learner | None  # None if there are no statistics to update
    solved: Fit | None = None  # None until a prediction needs it
    intake: Any = None
    _predictors: dict[int | None, Predictor] = field(default_factory=dict, init=False)

    @property
    def fit(self) -> Fit:
        if self.solved is None:
            assert self.learner
            self.solved = self.learner.solve(self.runtime)
        return self.solved

    @cached_property
    def model(self) -> Model:
        fit, targets = self.fit, self.targets
        classes = targets.classes if targets.kind == "classification" else None
        if classes is not None and len(classes) == 1:  # A stream's only class wins either way.
            classes = np.repeat(classes, 2)
        summary = {
            "plan": asdict(fit.report.plan),
            "alpha": fit.report.alpha,
            "n_samples": fit.report.n_rows,
            "held_out_score": fit.report.held_out_score,
        }
        return Model(
            fit.network,
            targets.kind,
            classes,
            fit.calibration.sharpness if fit.calibration else None,
            targets.flat,
            self.feature_names,
            self.intake,
            summary,
            self.image_shape,
        )

    def predictor(self, n_jobs: int | None) -> Predictor:
        if n_jobs not in self._predictors:
            self._predictors[n_jobs] = Predictor(self.model, n_jobs)
        return self._predictors[n_jobs]
