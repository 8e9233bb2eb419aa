"""Margin readouts for some ranked nodes: their rows, their starting points and their factors."""

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._data.rarity import alpha_shares
from srelm._data.rows import Rows
from srelm._data.sources import Source
from srelm._fit.pool import Pool
from srelm._fit.tuning.hard_rows import choose_rows
from srelm._fit.tuning.rounds import Selection
from srelm._network import Network
from srelm._solvers.losses import MARGIN_LOSSES
from srelm._solvers.margin import MAX_STEPS, Preconditioner, solve_margin
from srelm._solvers.ridge import Readout
from srelm._solvers.working_set import WorkingSet
from srelm._typing import Array

# Only about a tenth of the margins curve at the optimum, so the Hessian is near H'H / 10 + alpha I.
PRECONDITIONER_ALPHA = 10  # times alpha
# If ridge may yet be kept instead, the solver gets fewer steps. After rounds it needs no limit,
# since a factor of the hard rows makes it converge in about as many.
STEPS_UNASKED = 20


class MarginSolver:
    """Each prefix of the nodes starts from its last readout, or at first from that of ridge."""

    def __init__(self, pool: Pool, selection: Selection, depth: int, runtime: Runtime) -> None:
        self._plan, self._task, self._runtime = pool.plan, pool.task, runtime
        self._loss, self.selection = MARGIN_LOSSES[pool.plan.loss], selection
        self.layer = selection.layer.select(selection.order[:depth])
        self._latest: dict[int, Readout] = {}
        self._preconditioners: dict[int, Preconditioner] = {}
        self._working_set: WorkingSet | None = None
        is_a_try = pool.may_keep_ridge and not pool.plan.rounds
        self._max_steps = STEPS_UNASKED if is_a_try else MAX_STEPS
        # A given alpha is the same for every output.
        draw = None if pool.plan.alphas else pool.draw
        self._alpha_shares = alpha_shares(draw.sample, pool.task) if draw else 1.0

    def shorten(self, size: int) -> None:
        if size < self.layer.n_nodes:
            self.layer = self.layer.select(np.arange(size))

    def gather(self, source: Source, excluded: Array) -> bool:
        """Take rows from the source, and say whether they are all of its own."""
        self.release()
        coef, intercept, _ = self._start(self.layer.n_nodes)
        network = Network.of(self.layer, np.ascontiguousarray(coef), intercept, self._serving)
        rows, is_whole = choose_rows(
            source, excluded, network, self._task, self._loss, self._plan.precision, self._runtime
        )
        self.use(rows)
        return is_whole

    def use(self, rows: Rows) -> None:
        self.rows, n_threads = rows, self._runtime.n_threads
        self._working_set = WorkingSet.of(
            self.layer, self._task, rows, self._plan.precision, n_threads
        )

    def release(self) -> None:
        self._working_set = None

    def margins(self, readout: Readout) -> Array:
        assert self._working_set
        return self._working_set.margins(readout)

    def solve(self, alpha: float, size: int, max_steps: int | None = None) -> Readout:
        assert self._working_set
        ridge, nodes = self.selection.ridge, self.selection.order[:size]
        if size not in self._preconditioners:
            self._preconditioners[size] = Preconditioner.of(
                ridge, PRECONDITIONER_ALPHA * alpha, nodes, self._plan.fit_intercept
            )
        rows, preconditioner = self._working_set.first(size), self._preconditioners[size]
        start, n_steps = self._start(size), max_steps or self._max_steps
        self._latest[size] = solve_margin(
            rows, self._loss, alpha, start, preconditioner, n_steps, None, self._alpha_shares
        )
        return self._latest[size]

    @property
    def _serving(self) -> str:
        return "float64" if self._plan.precision == "float64" else "float32"

    def _start(self, size: int) -> Readout:
        if size not in self._latest:
            _, order, ridge, alpha = self.selection
            self._latest[size] = ridge.solver(order[:size])(alpha)
        return self._latest[size]
