"""What a fit leaves behind."""

from dataclasses import dataclass

from srelm._compute.on_demand import OnDemand
from srelm._fit.calibration import Calibration
from srelm._fit.plan import Plan
from srelm._fit.tuning.search import Scores
from srelm._model.background import Background
from srelm._model.budget import Budget
from srelm._model.intervals import Intervals
from srelm._model.ranges import Ranges
from srelm._network import Network
from srelm._typing import Array


@dataclass(frozen=True, eq=False)
class Report:
    """What a fit chose, and on what evidence."""

    plan: Plan
    alpha: float
    n_rows: int
    order: Array  # (n_pool,)
    scores: OnDemand[Scores]
    held_out_score: OnDemand[float | None]  # accuracy or R^2, weighted as the rows are
    sensitivities: OnDemand[Array | None]  # (n_pool,), if the nodes were ranked
    importances: OnDemand[Array | None]  # (n_features,), unless the model is of format 1
    exit_shares: Array | None = None  # (n_exits,) of the held-out rows, if there are early exits


@dataclass(frozen=True, eq=False)
class Fit:
    network: Network
    calibration: Calibration | None  # The network's intercept includes its offsets.
    report: Report
    ranges: Ranges | None  # None for a model of format 1
    budget: Budget | None
    background: OnDemand[Background | None]
    intervals: OnDemand[Intervals | None]
