"""The paper's nodes: weights from U(-1, 1) and biases from U(0, 1), whatever the data."""

import numpy as np

from srelm._network import AffineNodes, Layer, Stage
from srelm._nodes.context import Context
from srelm._nodes.families.adapted import around_centres
from srelm._nodes.family import Draw, Family, Recipe


class Uniform(Family):
    name = "uniform"

    def choose(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        settings, columns = context.settings, context.columns
        stages: tuple[Stage, ...] = ()
        if settings.scale:
            stages = (columns.peak() if settings.kind.shares_scale else columns.standard(),)
        return Recipe(self, settings.activation or "sigmoid", stages)

    def draw(self, draw: Draw) -> Layer:
        activation, stages, n_inputs = draw.recipe.activation, draw.recipe.stages, draw.n_inputs
        weights = 2 * draw.rng.random((draw.n_nodes, n_inputs), np.float32) - 1
        if activation == "rbf":
            return Layer.of(around_centres(weights, 1 / n_inputs, np.ones(n_inputs)), stages)
        bias = draw.rng.random(draw.n_nodes)
        return Layer.of(AffineNodes(weights, np.ones(draw.n_nodes), bias, activation), stages)


FAMILY = Uniform()
