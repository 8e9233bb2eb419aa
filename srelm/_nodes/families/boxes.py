"""Boxes: rules of a few conditions, from small random trees."""

from dataclasses import replace

import numpy as np

from srelm._data.rows import Rows
from srelm._network import BoxNodes, Layer
from srelm._nodes.context import Context, NodeSettings
from srelm._nodes.family import Draw, Family, Recipe, Traits
from srelm._nodes.trees import MAX_COURSE, find_course, grow_boxes
from srelm._typing import Array

# More boxes are a little more accurate in the `mixed` benchmark, and far slower to fit.
ROWS_PER_BOX, BOX_RANGE = 6, (50, 1_400)
MAX_TREE_ROWS, MAX_TREE_VALUES = 50_000, 2**24  # of the sample that trees are grown on
NOISE_RATIO = 1.0  # Boxes are made to fit their rows, so they need more of a penalty than others.


class Boxes(Family):
    name = "boxes"
    needs_targets = True

    def check(self, settings: NodeSettings, n_features: int) -> None:
        super().check(settings, n_features)
        if settings.activation:
            raise ValueError("Boxes take no activation: leave it 'auto'.")

    def default_size(self, context: Context) -> int:
        return int(np.clip(context.n_rows // ROWS_PER_BOX, *BOX_RANGE))

    def knows_its_rows(self, recipe: Recipe) -> bool:
        return True

    def count_weights(self, n_nodes: int, n_features: int) -> int:
        return n_nodes

    def choose(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        # Cuts are float32, so a large offset must come off first. The scale changes nothing else.
        stages = (context.columns.standard(unit_flags=True),)
        recipe = Recipe(self, "step", stages, noise_ratio=NOISE_RATIO, traits=TRAITS)
        return with_course(recipe, context, rng)

    def draw(self, draw: Draw) -> Layer:
        return Layer.of(draw_boxes(draw), draw.recipe.stages)


def with_course(recipe: Recipe, context: Context, rng: np.random.Generator) -> Recipe:
    rows = context.sample.at_most(count_tree_rows(context.n_features))
    return replace(recipe, course=find_course(*_lesson(recipe, context, rows), rows.group_ids, rng))


def draw_boxes(draw: Draw) -> BoxNodes:
    recipe, rows = draw.recipe, draw.sample.at_most(count_tree_rows(draw.context.n_features))
    # More rows than the course was found on can bear a longer one.
    course = min(MAX_COURSE, recipe.course * max(1, len(rows) / len(draw.context.sample)) ** 0.5)
    lesson = _lesson(recipe, draw.context, rows)
    return grow_boxes(*lesson, draw.n_nodes, recipe.traits.n_draws, course, draw.rng)


def _lesson(recipe: Recipe, context: Context, rows: Rows) -> tuple[Array, Array, Array, bool]:
    task, U = context.task, recipe.inputs(rows.X, context.n_threads)
    weights = task.weigh(rows.y, rows.weights)
    return U, task.targets(rows.y), weights if weights.any() else rows.weights, task.has_signs


def count_tree_rows(n_features: int) -> int:
    return min(MAX_TREE_ROWS, max(100, MAX_TREE_VALUES // n_features))


TRAITS = Traits(
    relative_tol=0.0005,  # Boxes cost little, and on noisy tables most of the error is noise.
    # Boxes level off at the edge of the data. Without a bound, the nodes beside them would turn one
    # mistyped cell into a prediction far beyond any target.
    reach=0.25,
    is_noisy=True,
    count_rows=count_tree_rows,
)
FAMILY = Boxes()
