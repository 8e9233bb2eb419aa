"""A convolution's pooled features as the nodes or, given rows enough, under random nodes."""

import numpy as np

from srelm._method.families import identity
from srelm._method.families.base import CANDIDATES_PER_KEPT_NODE, MAX_POOL, Draw, Recipe
from srelm._method.families.context import Context
from srelm._method.families.filters import Geometry, draw_filters
from srelm._method.families.gaussian import Gaussian
from srelm._model.network import Layer

NODES_PER_FEATURE = 4


class Conv(Gaussian):
    name = "conv"
    needs_images = True

    def default_size(self, context: Context) -> int:
        if not context.is_large:
            return min(max(4 * context.n_rows, 500), 3_000)
        return min(max(6_000, CANDIDATES_PER_KEPT_NODE * (context.settings.n_keep or 0)), MAX_POOL)

    def count_weights(self, n_nodes: int, n_features: int) -> int:
        return n_nodes * n_nodes // NODES_PER_FEATURE

    def for_images(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        settings, sample, rounded = context.settings, context.sample, context.columns.are_bytes
        assert settings.image_shape
        geometry = Geometry.of(settings.image_shape)
        stages = () if rounded else (context.columns.common(one_offset=True),)
        images = sample.X[rng.permutation(len(sample))[: max(1, 2**21 // context.n_features)]]
        pixels = Recipe(self, "identity", stages).inputs(images, context.n_threads)
        n_filters, activation = -(-n_nodes // geometry.n_windows), "identity"
        if context.is_large or settings.activation:
            n_filters = max(8, n_filters // NODES_PER_FEATURE)
            activation = settings.activation or "relu"
        convolution = draw_filters(geometry, pixels, n_filters, rounded, rng)
        return Recipe(self, activation, (*stages, convolution))

    def draw(self, draw: Draw) -> Layer:
        if draw.recipe.activation == "identity":
            return identity.FAMILY.draw(draw)
        return super().draw(draw)


FAMILY = Conv()
