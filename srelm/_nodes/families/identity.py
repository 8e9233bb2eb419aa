"""The columns themselves as the nodes, which makes a linear model."""

import numpy as np

from srelm._data.scaling import Columns
from srelm._network import Layer
from srelm._nodes.context import Context, NodeSettings
from srelm._nodes.family import Draw, Family, Recipe


class Identity(Family):
    name = "identity"
    is_linear = True
    remedy_for_memory = "Use fewer columns."

    def check(self, settings: NodeSettings, n_features: int) -> None:
        if settings.activation:
            raise ValueError("This hidden layer takes no activation: leave it 'auto'.")

    def fixed_size(self, n_features: int) -> int:
        return n_features

    def count_weights(self, n_nodes: int, n_features: int) -> int:
        return n_nodes

    def choose(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        settings = context.settings
        if not settings.scale:
            return Recipe(self, "identity")
        # A linear model loses nothing by keeping a constant column, which updates may yet vary.
        columns = Columns(context.sample, is_partial=True)
        if settings.kind.shares_scale:
            return Recipe(self, "identity", (columns.peak(),))
        return Recipe(self, "identity", (columns.standard(centred=settings.fit_intercept),))

    def draw(self, draw: Draw) -> Layer:
        inputs = Layer.identity(draw.recipe.stages, draw.sample.X.shape[1])
        return inputs.take(np.sort(draw.rng.permutation(inputs.n_nodes)[: draw.n_nodes]))


class SparseColumns(Identity):
    """The same for wide sparse rows, which no scaling may make dense."""

    is_sparse = True

    def choose(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        # For rows of length 1, that first guess at alpha is the SVM's usual C = 1.
        return Recipe(self, "identity", noise_ratio=0.5)


FAMILY = Identity()
