"""What a family may look at when it chooses its recipe."""

from dataclasses import dataclass
from functools import cached_property

from srelm._data.rarity import case_control
from srelm._data.rows import MAX_ROWS_FOR_FOLDS, Rows
from srelm._data.scaling import Columns
from srelm._data.task import Task
from srelm._fit.settings import Settings
from srelm._nodes.trials import MAX_NODES, Trials


@dataclass(frozen=True, eq=False)
class Context:
    settings: Settings
    task: Task
    sample: Rows
    n_rows: int  # of the whole data, or one more than a sample if they are more
    has_rounds: bool
    n_threads: int
    max_trial_nodes: int = MAX_NODES

    @property
    def n_features(self) -> int:
        return int(self.sample.X.shape[1])

    @property
    def is_large(self) -> bool:
        """Whether there are rows beyond the sample."""
        return self.n_rows > MAX_ROWS_FOR_FOLDS

    @cached_property
    def columns(self) -> Columns:
        return Columns(self.sample, is_partial=self.is_large)

    @cached_property
    def trial_rows(self) -> Rows:
        return case_control(self.sample, self.task)

    def trials(self, n_nodes: int) -> Trials:
        """Small models that stand in for one of this many nodes."""
        rows, seed = self.trial_rows, self.settings.seed
        return Trials(rows, self.task, n_nodes, self.max_trial_nodes, seed, self.n_threads)
