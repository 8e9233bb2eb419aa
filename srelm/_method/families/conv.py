"""A convolution's pooled features as the nodes or, given rows enough, under nodes that read them.

Those read bytes, through integer weights, each in a window of the pooled grid.
"""

from dataclasses import replace

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.linalg import solve

from srelm._method.families import identity
from srelm._method.families.adapted import through_anchors
from srelm._method.families.base import Draw, Recipe
from srelm._method.families.context import Context
from srelm._method.families.filters import (
    Geometry,
    draw_clusters,
    draw_patches,
    with_byte_features,
)
from srelm._method.families.pairs import Pairs, unlike_rows
from srelm._model.network import AffineNodes, Convolution, Layer, Stage
from srelm._typing import Array

# The figures below are held-out accuracies on Fashion-MNIST. On MNIST these choices hardly matter.
FILTERS_IN_A_PANEL = 32
NODES_PER_PANEL = 4_000  # of the pool. At that size 64 filters gain only 0.3 points.
N_GRID_PLACES = 36  # about
WINDOW_SIDES = (2, 3)  # in the pooled grid. Either alone is as good; together they let cost decide.
# A node's direction is a difference of two rows times (covariance + damping * mean variance)^-1, as
# in Fisher's discriminant: 92.6%, against 92.1% for normal weights.
DAMPING = 2.0
N_COVARIANCE_ROWS = 2_000
MAX_LINEAR_SHARE = 1 / 3  # of a pool, for features that pass as they are: 92.6%, against 92.1%
MAX_SAMPLE_VALUES = 2**21  # of the images that filters are drawn from


class Conv(Pairs):
    name = "conv"
    needs_images = True
    needs_targets = False
    n_rounds = 2
    cheaper = "local"

    def default_size(self, context: Context) -> int:
        if not context.is_large:
            return min(max(4 * context.n_rows, 500), 3_000)
        if context.settings.n_keep:
            return super().default_size(context)
        # With rounds, 4,000 are no more accurate than 3,400, of which few enough are kept for their
        # weights to stay in the L2 cache. Without, each node does less.
        return 3_400 if context.has_rounds else 6_000

    def count_weights(self, n_nodes: int, n_features: int) -> int:
        return n_nodes * N_GRID_PLACES * _count_filters(n_nodes)

    def for_images(self, context: Context, n_nodes: int, rng: np.random.Generator) -> Recipe:
        settings, sample, rounded = context.settings, context.sample, context.columns.are_bytes
        assert settings.image_shape
        has_nodes = context.is_large or settings.activation is not None
        geometry = Geometry.of(settings.image_shape, padded=has_nodes)
        stages: tuple[Stage, ...] = ()
        if not rounded:  # Padding is zero, so that must be the darkest value, as it is for bytes.
            stages = (
                context.columns.from_least()
                if has_nodes
                else context.columns.common(one_offset=True),
            )
        n_images = max(1, MAX_SAMPLE_VALUES // context.n_features)
        images = sample.X[rng.permutation(len(sample))[:n_images]]
        pixels = Recipe(self, "identity", stages).inputs(images, context.n_threads)
        if not has_nodes:
            convolution = draw_patches(
                geometry, pixels, -(-n_nodes // geometry.n_windows), rounded, rng
            )
            return Recipe(self, "identity", (*stages, convolution))
        convolution = draw_clusters(geometry, pixels, _count_filters(n_nodes), rounded, rng)
        convolution = with_byte_features(convolution, pixels, context.n_threads)
        return Recipe(self, settings.activation or "relu", (*stages, convolution), rounded=True)

    def draw(self, draw: Draw) -> Layer:
        recipe = draw.recipe
        if recipe.activation == "identity":
            return identity.FAMILY.draw(draw)
        if recipe.activation != "relu":
            return super().draw(draw)
        n_linear = (
            min(draw.n_inputs, int(MAX_LINEAR_SHARE * draw.n_nodes)) if recipe.is_first else 0
        )
        windowed = replace(draw, n_nodes=draw.n_nodes - n_linear)
        nodes = through_anchors(windowed, *self.directions(windowed))
        both = _features_as_nodes(draw, n_linear).followed_by(nodes) if n_linear else nodes
        assert both
        return Layer.of(both, recipe.stages)

    def directions(self, draw: Draw) -> tuple[Array, Array]:
        first, second = map(draw.inputs, unlike_rows(draw))
        differences = second - first
        features = draw.inputs(draw.rng.permutation(len(draw.sample))[:N_COVARIANCE_ROWS])
        features -= features.mean(axis=0)
        directions, windows = np.zeros_like(differences), _windows(draw.recipe.stages[-1])
        for nodes, inputs in zip(
            np.array_split(np.arange(draw.n_nodes), len(windows)), windows, strict=True
        ):
            part, seen = differences[np.ix_(nodes, inputs)], features[:, inputs]
            alike = ~part.any(axis=1)  # Noise stands in where the two rows agree.
            part[alike] = draw.rng.standard_normal(part[alike].shape)
            scatter = seen.T @ seen
            scatter += np.eye(len(inputs), dtype="f") * (DAMPING * scatter.diagonal().mean() or 1)
            directions[np.ix_(nodes, inputs)] = (
                solve(scatter, part.T, assume_a="pos").T if len(nodes) else 0
            )
        return directions, (first + second) / 2

    def centres(self, draw: Draw, mean: Array, deviation: Array) -> Array:
        return draw.inputs(draw.rows())


def _count_filters(n_nodes: int) -> int:
    return FILTERS_IN_A_PANEL * max(1, n_nodes // NODES_PER_PANEL)


def _windows(convolution: Stage) -> list[Array]:
    """The inputs in each window of the pooled grid."""
    assert isinstance(convolution, Convolution)
    rows, columns, n_filters = convolution.output_shape
    grid = np.arange(convolution.n_outputs).reshape(rows, columns, n_filters)
    shapes = sorted({(min(side, rows), min(side, columns), n_filters) for side in WINDOW_SIDES})
    return [
        w for shape in shapes for w in sliding_window_view(grid, shape).reshape(-1, np.prod(shape))
    ]


def _features_as_nodes(draw: Draw, count: int) -> AffineNodes:
    """ReLU leaves a feature as it is, so these share a block, and a pass, with the others."""
    chosen = np.sort(draw.rng.permutation(draw.n_inputs)[:count])
    weights = np.zeros((count, draw.n_inputs), np.int8)
    weights[np.arange(count), chosen] = 1
    spread = (
        draw.inputs(draw.rng.permutation(len(draw.sample))[:N_COVARIANCE_ROWS]).var(axis=0).mean()
        ** 0.5
    )
    return AffineNodes(weights, np.full(count, 1 / (float(spread) or 1)), np.zeros(count), "relu")


FAMILY = Conv()
