"""What a family may look at when it draws nodes: the user's wishes, and a sample of the rows."""

from dataclasses import dataclass
from functools import cached_property

from srelm._data.rarity import case_control
from srelm._data.rows import MAX_ROWS_FOR_FOLDS, Rows
from srelm._data.scaling import Columns
from srelm._data.task import Task
from srelm._model.budget import Budget
from srelm._model.inputs import Images, InputKind, input_kind


@dataclass(frozen=True, eq=False)
class NodeSettings:
    """The part of the user's settings that bears on the nodes. None stands for "auto"."""

    seed: int
    n_hidden: int | None = None
    n_keep: int | None = None
    tol: float | None = None
    activation: str | None = None
    image_shape: tuple[int, int, int] | None = None
    signal_shape: tuple[int, int] | None = None
    budget: Budget | None = None
    scale: bool = True
    fit_intercept: bool = True
    supervised: bool = True  # whether there are targets for trials to go by

    @property
    def kind(self) -> InputKind:
        return input_kind(self.image_shape, self.signal_shape)

    @property
    def is_pruned(self) -> bool:
        """Whether the fit will choose among the nodes."""
        return False

    @property
    def may_average(self) -> bool:
        """Whether the fit is free to select its nodes against the mean of several models."""
        return False


@dataclass(frozen=True, eq=False)
class Context:
    settings: NodeSettings
    task: Task
    sample: Rows
    n_rows: int  # of the whole data, capped at SAMPLE_SIZE + 1 so that large fits plan alike
    has_rounds: bool
    n_threads: int

    @property
    def n_features(self) -> int:
        return int(self.sample.X.shape[1])

    @property
    def is_large(self) -> bool:
        """Whether there are too many rows for folds, so that one holdout scores the fit."""
        return self.n_rows > MAX_ROWS_FOR_FOLDS

    @property
    def images(self) -> Images:
        """The kind of input, for the families that have checked that it is this."""
        kind = self.settings.kind
        assert isinstance(kind, Images)
        return kind

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.sample, is_partial=self.is_large)

    @cached_property
    def trial_rows(self) -> Rows:
        return case_control(self.sample, self.task)
