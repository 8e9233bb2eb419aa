"""The first step of a fit: look at a sample of the rows, and draw the candidate nodes."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from srelm._compute.runtime import Runtime
from srelm._data.copies import count_copies, with_copies
from srelm._data.outliers import RangeScan
from srelm._data.rarity import are_rare_rows_few
from srelm._data.rows import MAX_ROWS_FOR_FOLDS, SAMPLE_SIZE, Rows
from srelm._data.scaling import Columns
from srelm._data.sources import Source
from srelm._data.splits import are_folded
from srelm._data.task import Augmentation, Task
from srelm._fit.budget import OverBudget, Purse
from srelm._fit.memory import bytes_needed, check_memory
from srelm._fit.plan import (
    Plan,
    choose_family,
    count_rounds,
    first_loss,
    linear_rivals,
    make_plan,
    stays_sparse,
)
from srelm._fit.settings import Settings
from srelm._model.ranges import Ranges
from srelm._network import Layer
from srelm._nodes.context import Context
from srelm._nodes.family import Draw, Family, Recipe
from srelm._typing import Array

MAX_SPREAD_RATIO = 4  # between a regression's outputs, beyond which each gets units of its own
# With early exits, a model of this many cheap nodes may go before a convolution. It is sure of four
# MNIST rows in five.
N_FRONT_NODES = 256
FRONT_POOL = 1_024  # A larger one makes the fit slower, and stops hardly any more rows.


@dataclass(frozen=True, eq=False)
class Pool:
    """The candidate nodes, with all else that is fixed before the statistics are summed."""

    settings: Settings
    plan: Plan
    task: Task
    layer: Layer
    ranges: Ranges | None
    draw: Draw | None = None  # how to get more such nodes, which a stream never needs
    front: "Pool | None" = None  # cheaper nodes for the first early exits
    rivals: tuple["Pool", ...] = ()  # simpler models, which the nodes must beat

    @cached_property
    def purse(self) -> Purse | None:
        return Purse(self.settings, self.task, self.ranges) if self.settings.budget else None

    def flash_costs(self, layer: Layer) -> Array | None:
        """Of each node, if there is a budget."""
        return self.purse.costs(layer) if self.purse else None

    def affordable(self, layer: Layer, nodes: Array) -> int:
        """How many of these nodes, from the first, fit any budget. A given `n_keep` stands."""
        return self.purse.most(layer, nodes) if self.purse and not self.plan.n_keep else len(nodes)

    @property
    def may_keep_ridge(self) -> bool:
        """Whether the ridge solution is kept if it scores better than that of the plan's loss."""
        draw = self.draw
        are_few = draw and are_rare_rows_few(draw.sample, self.task, draw.context.n_rows)
        return self.settings.loss is None and not are_few


def draw_pool(
    settings: Settings, task: Task, source: Source, runtime: Runtime, is_whole: bool = True
) -> Pool:
    """Unless the source `is_whole`, it is the start of a stream with many more rows to come."""
    if settings.balanced and source.rows is not None:  # Otherwise the sample gives the weights.
        task = task.balanced(source.rows.y, source.rows.weights)
    scan = RangeScan.of(
        source, replace(task, units=None, bounds=None), settings.kind, runtime, is_whole
    )
    for attempt in (attempts := _with_cheaper_families(settings)):
        try:
            pool = replace(_draw(attempt, task, source, scan, runtime), settings=settings)
            break
        except OverBudget:
            if attempt is attempts[-1]:
                raise
    scan.warn(pool.layer.is_bounded)
    assert pool.draw
    context, family = pool.draw.context, pool.draw.recipe.family
    if is_whole and not family.is_linear:
        with suppress(MemoryError, OverBudget):
            for linear in linear_rivals(settings, context.n_rows, context.n_features):
                rival = _draw(linear, task, source, scan, runtime)
                pool = replace(pool, rivals=(*pool.rivals, rival))
    if pool.plan.early_exit and source.can_reread and (cheaper := family.cheaper):
        # It is no larger than the main pool, unless that is too small to choose from.
        size = int(np.clip(pool.plan.n_hidden, 2 * N_FRONT_NODES, FRONT_POOL))
        nodes = replace(settings, activation=None, n_hidden=size)
        cheap = replace(nodes, ranking="forward", n_keep=N_FRONT_NODES)
        return replace(pool, front=_draw(cheap, task, source, scan, runtime, cheaper))
    return pool


def _with_cheaper_families(settings: Settings) -> list[Settings]:
    """The settings, and those to fall back on if a budget cannot afford their nodes."""
    if settings.asks_for_nodes or settings.signal_shape:
        return [settings]
    names = ["boxes", "identity"] if settings.kind.has_columns else ["identity"]
    return [settings, *(replace(settings, hidden=name) for name in names)]


def _draw(
    settings: Settings,
    task: Task,
    source: Source,
    scan: RangeScan,
    runtime: Runtime,
    family: Family | None = None,
) -> Pool:
    sample = scan.without_outliers(source.sample())
    is_sparse = stays_sparse(settings, source)
    family = family or choose_family(settings, task, sample.X.shape[1], is_sparse)
    n_rows = source.n_rows if scan.is_whole else None
    task = replace(_settle_task(settings, task, sample, n_rows), bounds=scan.target_bounds)
    n_rows = n_rows and n_rows * task.examples_per_row
    # Every large fit is planned alike, so that it does not matter how its rows arrive.
    n_planned = min(n_rows or SAMPLE_SIZE + 1, SAMPLE_SIZE + 1)
    if task.augmentation:
        sample = sample.sample() if n_planned > MAX_ROWS_FOR_FOLDS else sample
        originals = sample.at_most(SAMPLE_SIZE // task.examples_per_row)
        sample = with_copies(originals, task, runtime.n_threads, with_decoys=False)
    loss = first_loss(settings, task, family, n_planned, source.can_reread)
    rounds = count_rounds(settings, family, loss, not are_folded(source.rows, task))
    context = Context(settings, task, sample, n_planned, rounds > 0, runtime.n_threads)

    n_nodes = family.first_size(context)
    n_solved = n_nodes if settings.has_readout and not family.is_sparse else 0
    n_weights = family.count_weights(n_nodes, context.n_features)
    needed = bytes_needed(n_solved, n_weights, n_rows, has_margin=loss != "squared_error")
    check_memory(needed, n_nodes, family.remedy_for_memory)

    with runtime.progress("Drawing nodes", "nodes", n_nodes):
        draw = family.prepare(context, n_nodes)
        recipe, has_more_rows = draw.recipe, n_planned > SAMPLE_SIZE and scan.is_whole
        stages = scan.bound(recipe.stages, _reach(settings, task, recipe))
        if recipe.traits.count_rows and has_more_rows and not task.augmentation:
            larger = source.large_sample(recipe.traits.count_rows(context.n_features), runtime)
            sample = scan.without_outliers(larger)
        draw = replace(draw, recipe=replace(recipe, stages=stages), sample=sample)
        layer = draw.layer()
    plan = make_plan(settings, draw, layer, loss, rounds, source)
    pool = Pool(settings, plan, task, layer, scan.ranges.with_sample(sample.X, settings.kind), draw)
    return _within_budget(pool, pool.purse) if pool.purse else pool


def _within_budget(pool: Pool, purse: Purse) -> Pool:
    """Refuse a pool that is too costly, and spare the search the sizes that cannot fit."""
    layer, plan = pool.layer, pool.plan
    purse.check_least(layer)
    if plan.ranking:
        return replace(pool, plan=replace(plan, max_keep=min(plan.depth, purse.ceiling(layer))))
    if pool.settings.n_hidden or pool.settings.layer:
        return pool
    assert pool.draw
    n_nodes = purse.most(layer, np.arange(layer.n_nodes))
    while True:  # A smaller draw has its share of each type of node.
        draw = replace(pool.draw, n_nodes=n_nodes)
        layer = draw.layer().pruned()
        if (n_fitting := purse.most(layer, np.arange(n_nodes))) == n_nodes:
            return replace(pool, layer=layer, draw=draw, plan=replace(plan, n_hidden=n_nodes))
        n_nodes = n_fitting


def _settle_task(settings: Settings, task: Task, sample: Rows, n_rows: int | None) -> Task:
    """Add what the sample shows: class weights, the targets' spread, and the copies to make."""
    if settings.balanced and task.class_weights is None:
        task = task.balanced(sample.y, sample.weights)
    if not task.weigh(sample.y, sample.weights).any():
        raise ValueError("Every row has a weight of zero. Check sample_weight and class_weight.")
    if (kind := settings.augment) and settings.image_shape:
        n_copies, are_bytes = count_copies(kind, n_rows), Columns(sample).are_bytes
        copies = Augmentation(
            kind, settings.image_shape, n_copies, task.has_many_classes, are_bytes, settings.seed
        )
        task = replace(task, augmentation=copies)
    if task.has_signs:
        return task
    spreads = Columns(replace(sample, X=sample.y)).deviations
    largest = float(spreads.max()) or 1.0
    spreads = np.where(spreads > 0, spreads, largest)
    # Left as they are, outputs in large units would choose the nodes for all the others.
    units = spreads / largest if largest > MAX_SPREAD_RATIO * spreads.min() else None
    return replace(task, units=units, spread=largest)


def _reach(settings: Settings, task: Task, recipe: Recipe) -> float | None:
    """How far past an input's range the model still follows it, in widths of that range."""
    if not settings.has_readout or recipe.family.is_linear:
        return None
    # Past the range, nodes fade or overtake each other, and a class would flip.
    return 0 if task.has_signs else recipe.traits.reach
