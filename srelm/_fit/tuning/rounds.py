"""Choose the nodes again, among those kept so far and fresh ones drawn from the hardest rows."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._data.rows import Rows
from srelm._data.sources import InMemory
from srelm._data.task import QuantityTask
from srelm._fit.pool import Pool
from srelm._fit.tuning.tuned import NODE_OVERHEAD
from srelm._network import Layer
from srelm._solvers.losses import MARGIN_LOSSES
from srelm._solvers.ranking import forward
from srelm._solvers.ridge import GramRidge, Ridge
from srelm._statistics.accumulate import sum_rows
from srelm._typing import Array

# More hard rows choose better nodes, and take longer: see the `frontier` benchmark.
MIN_HARD_ROWS = 16_000
HARD_ROWS_PER_NODE = 3  # of the pool, so that a large one cannot just learn them by heart
MIN_CURVATURE = 0.01  # which bounds the step of a readout that has all but no rows near its margin


class Selection(NamedTuple):
    """A pool in order, with the ridge problem that ranked it."""

    layer: Layer
    order: Array
    ridge: Ridge
    alpha: float


def run_round(
    pool: Pool,
    kept: Layer,
    rows: Rows,
    margins: Array,
    alpha: float,
    is_last: bool,
    runtime: Runtime,
) -> Selection:
    """`margins` are those of `rows`, of shape (n_outputs, n_rows), under the kept nodes."""
    plan, task, loss = pool.plan, pool.task, MARGIN_LOSSES[pool.plan.loss]
    assert pool.draw
    n_hard = max(MIN_HARD_ROWS, HARD_ROWS_PER_NODE * plan.n_hidden)
    hard = np.sort(np.argsort(margins.min(axis=0), kind="stable")[:n_hard])
    rows, margins = rows[hard], margins[:, hard].T
    draw = replace(pool.draw, sample=rows, n_nodes=plan.n_hidden - kept.n_nodes, is_first=False)
    layer = Layer.join([kept, draw.layer()]).merged()

    # A Newton step, with the loss's mean curvature c for every row's own: it is ridge regression
    # towards o + y pull / c, under alpha / c. With c = 1, the targets would mostly be the old
    # outputs again, and fresh nodes would have little to gain.
    pulls = loss.pull(margins)
    curvature = max(float(loss.curvature(pulls).mean()), MIN_CURVATURE)
    targets = task.targets(rows.y) * (margins + pulls / curvature)
    relaxed = replace(rows, y=targets, weights=task.weigh(rows.y, rows.weights))
    regression = QuantityTask(targets.shape[1])
    sums = sum_rows(InMemory(relaxed), layer, regression, plan.precision, runtime.quiet())
    ridge = GramRidge(sums, regression, plan.fit_intercept, runtime.n_threads)

    costs = pool.flash_costs(layer) if pool.purse else layer.node_costs + float(NODE_OVERHEAD)
    depth = plan.depth if pool.purse else kept.n_nodes
    order = forward(ridge, alpha / curvature, depth, is_last, costs).order
    return Selection(layer, order, ridge, alpha / curvature)
